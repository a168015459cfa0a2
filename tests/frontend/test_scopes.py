"""Globals, closures, comprehensions and generators."""

import types

import tensorflow as tf
from oracle import agrees, agrees_merging, agrees_with_breaks, assert_agrees, c

GAIN = 2
TOTAL = 0


@agrees
def test_global_written_in_branch(jit):
    global TOTAL
    TOTAL = c(0)

    @jit
    def f(x):
        global TOTAL
        if x > 0:
            TOTAL = TOTAL + x
        return TOTAL

    return [f(c(2)), f(c(-1)), f(c(5)), int(TOTAL)]


@agrees
def test_global_changes_between_calls(jit):
    global GAIN

    @jit
    def f(x):
        return x * GAIN if x > 0 else x

    GAIN = 2
    before = f(c(3))
    GAIN = 5
    return [before, f(c(3)), f(c(-3))]


@agrees
def test_nonlocal_written_by_helper_in_loop(jit):
    @jit
    def f(n):
        total = c(0)

        def add(value):
            nonlocal total
            total += value

        for i in tf.range(n):
            add(i)
        return total

    return [f(c(5)), f(c(0))]


@agrees
def test_closure_sees_later_binding(jit):
    @jit
    def f(n):
        scale = c(1)
        scaled = lambda v: v * scale
        total = c(0)
        for i in tf.range(n):
            scale = i + 2
            total += scaled(10)
        return total, scaled(1)

    return [f(c(3)), f(c(0))]


@agrees
def test_function_chosen_by_tensor_branch(jit):
    @jit
    def f(x):
        if x > 0:
            step = lambda v: v + 1
        else:
            step = lambda v: v * 10
        return step(x)

    return [f(c(2)), f(c(-2))]


@agrees
def test_two_lambdas_on_one_line(jit):
    clamp, flip = jit(lambda x: x if x > 0 else 0 * x), jit(lambda x: -x if x > 0 else x)
    return [clamp(c(2)), clamp(c(-2)), flip(c(2)), flip(c(-2))]


@agrees
def test_list_comprehension_with_tensor_filter(jit):
    @jit
    def f(xs):
        x = c(100)
        kept = [x * x for x in xs if x > 0]
        return tf.stack(kept), x

    return [f(c([1, -2, 3])), f(c([-1, 2, -3]))]


@agrees
def test_dict_and_set_comprehensions_in_loop(jit):
    @jit
    def f(n):
        state = {name: c(1) for name in ("a", "bb", "ccc")}
        for i in tf.range(n):
            odd = {len(name) for name in state if len(name) % 2}
            state = {k: v + i if len(k) in odd and v < 4 else v * 2 for k, v in state.items()}
        return state

    return [f(c(5)), f(c(0))]


@agrees_merging
def test_generator_expression_over_tensor_range(jit):
    @jit
    def f(n):
        return sum(i * i for i in tf.range(n) if i % 2 == 1)

    return [f(c(6)), f(c(0))]


@agrees_merging
def test_generator_with_tensor_while(jit):
    def digits(n):
        while n > 0:
            yield n % 10
            n //= 10

    @jit
    def f(n):
        total = 0
        for digit in digits(n):
            total += digit
        return total

    return [f(c(9071)), f(c(0))]


@agrees_with_breaks
def test_python_iterator_advanced_in_tensor_loop(jit):
    @jit
    def f(n):
        source = iter([3, 1, 4, 1, 5])
        total = c(0)
        for _ in tf.range(n):
            total += next(source)
        return total

    return [f(c(3)), f(c(5))]


@agrees
def test_names_that_generated_code_might_use(jit):
    @jit
    def f(n):
        do_return, retval_, break_, continue_, fscope, get_state, loop_body = 1, 2, 3, 4, 5, 6, 7
        ag__ = ac__ = if_body = itr = 1
        for i in tf.range(n):
            if i == 1:
                continue
            if i == 3:
                break
            break_ += continue_ + ag__ + ac__ + if_body + itr
        return do_return + retval_ + break_ + fscope + get_state + loop_body

    return [f(c(0)), f(c(9))]


@agrees
def test_every_kind_of_parameter(jit):
    @jit
    def f(x, /, step=2, *extra, limit=10, **named):
        while x < limit:
            x += step + sum(extra) + named.get("x", 0)
        return x

    return [f(c(0)), f(c(20)), f(c(0), 3, 1, 2), f(c(0), limit=c(30), x=5)]


def test_comprehension_reuses_a_name_that_may_be_unset():
    def f(xs):
        for x in xs:
            pass
        return [x * 2 for x in xs if x > 0], x

    assert_agrees(f, (c([1, -1, 2]),))


@agrees
def test_decorator_of_a_nested_function_reads_state(jit):
    settings = types.SimpleNamespace(scale=2)

    def scaled(factor):
        return lambda function: lambda x: factor * function(x)

    @jit
    def f(x):
        @scaled(settings.scale)
        def inner(x):
            return x + 1

        return inner(x)

    first, settings.scale = f(c(1)), 3
    return first, f(c(1))


def test_generator_returns_a_value_or_raises_half_way():
    def positive(xs):
        for x in xs:
            if x < 0:
                raise ValueError
            yield x
        return 7

    def with_footer(xs):
        yield 100 * (yield from positive(xs))

    def f(xs):
        items = []
        try:
            items.extend(with_footer(xs))
        except ValueError:
            items.append(-1)
        return items

    assert_agrees(f, (c([1, 5, 2]),), (c([1, 5, -2]),), numbers_merge=True)
