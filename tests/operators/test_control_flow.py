"""Branches, loops and jumps under tensor conditions."""

import dataclasses

import pytest
import tensorflow as tf
from oracle import (
    agrees,
    agrees_merging,
    agrees_with_breaks,
    assert_agrees,
    assert_same,
    c,
    define,
    outcome,
)

import autoconvert

slices = tf.data.Dataset.from_tensor_slices


@agrees
def test_elif_chain_with_early_returns(jit):
    @jit
    def f(x):
        if x < 0:
            return -x
        elif x == 0:
            x += 100
        elif x < 10:
            return x * 2
        return x + 1

    return [f(c(v)) for v in (-4, 0, 3, 50)]


@agrees_merging
def test_nested_break_continue_return(jit):
    @jit
    def f(n, limit):
        total = 0
        for i in tf.range(n):
            if i % 3 == 1:
                continue
            for j in tf.range(n):
                if j > i:
                    break
                total += i * j
                if total > limit:
                    return -total
        return total

    return [f(c(6), c(1000)), f(c(6), c(20)), f(c(0), c(0))]


@agrees
def test_for_else(jit):
    @jit
    def f(xs, wanted):
        position = 0
        for x in xs:
            if x == wanted:
                break
            position += 1
        else:
            position = -1
        return position

    return [f(c([4, 5, 6]), c(v)) for v in (4, 6, 9)]


@agrees
def test_while_else_continues_outer_loop(jit):
    @jit
    def count_composites(limit):
        count = 0
        for n in tf.range(2, limit):
            d = 2
            while d * d <= n:
                if n % d == 0:
                    break
                d += 1
            else:
                continue
            count += 1
        return count

    return [count_composites(c(4)), count_composites(c(20))]


@agrees
def test_while_true_with_tensor_break(jit):
    @jit
    def f(n):
        steps = 0
        while True:
            if n == 1:
                break
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    return [f(c(1)), f(c(6)), f(c(27))]


@agrees
def test_python_loop_with_tensor_break(jit):
    @jit
    def f(x):
        for step in (1, 10, 100, 1000):
            x += step
            if x > 50:
                break
        return x, step

    return [f(c(60)), f(c(0)), f(c(-5000))]


@agrees_merging
def test_loop_variable_after_loop(jit):
    @jit
    def f(n):
        i = -1
        for i in tf.range(n):
            pass
        return i

    return [f(c(4)), f(c(0))]


@agrees
def test_assigning_loop_variable_does_not_skip(jit):
    @jit
    def f(n):
        total = 0
        for i in range(n):
            if i % 2 == 0:
                i += 10
            n -= 1
            total += i
        return total, n

    return [f(c(5)), f(c(0))]


@agrees
def test_name_first_bound_in_zero_trip_loop(jit):
    @jit
    def f(n):
        for i in tf.range(n):
            last = i * i
        return last

    return [f(c(4)), outcome(f, c(0)), f(c(2))]


@agrees
def test_name_bound_under_correlated_conditions(jit):
    @jit
    def f(x):
        if x > 0:
            y = x * 2
        if x > 5:
            return y
        return x

    return [f(c(7)), f(c(2)), f(c(-1))]


@agrees
def test_recursion_on_python_depth_in_tensor_branch(jit):
    def halve(x, depth):
        if depth == 0 or x % 2 == 1:
            return x
        return halve(x // 2, depth - 1)

    f = jit(lambda x: halve(x, 3))
    return [f(c(7)), f(c(12)), f(c(64))]


@agrees_with_breaks
def test_recursion_on_tensor(jit):
    @jit
    def depth(n):
        if n <= 1:
            return 0
        return 1 + depth(n // 2)

    return [depth(c(1)), depth(c(9))]


@agrees_with_breaks
def test_result_type_depends_on_branch(jit):
    @jit
    def f(x):
        if x > 0:
            y = 1
        else:
            y = "negative"
        return y * 2

    return [f(c(1)), f(c(-1))]


@agrees
def test_return_from_dataset_loop(jit):
    """A return inside a loop over a dataset leaves the function."""

    @jit
    def first_above(values, limit):
        for value in slices(values):
            if value > limit:
                return value
        return c(-1)

    return [first_above(c([2, 7, 9]), c(5)), first_above(c([2, 7, 9]), c(10))]


@agrees
def test_guard_clause_return(jit):
    """Statements after a taken early return do not run."""
    misses = tf.Variable(0)

    @jit
    def shrink(x):
        if x < 1.0:
            return x
        misses.assign_add(1)
        return tf.sqrt(x)

    return [shrink(c(0.25)), shrink(c(9.0)), misses]


@agrees
def test_python_loop_tensor_break(jit):
    """A loop over a Python range can stop on a tensor condition."""

    @jit
    def decode(token):
        total = c(0)
        for _ in range(6):
            token = token * 3 % 7
            if token == 1:
                break
            total += token
        return total

    return [decode(c(5)), decode(c(3))]


@agrees
def test_for_else_with_tensor_result(jit):
    """The else block of a tensor loop runs only when there was no break."""

    @jit
    def smallest_factor(n):
        factor = c(0)
        for candidate in tf.range(2, n):
            if n % candidate == 0:
                factor = candidate
                break
        else:
            factor = n
        return factor

    return [smallest_factor(c(15)), smallest_factor(c(7))]


@agrees
def test_loop_target_after_loop(jit):
    """The loop variable keeps its last value after a tensor loop."""

    @jit
    def stop_index(costs, budget):
        for at in tf.range(4):
            budget -= costs[at]
            if budget < 0:
                break
        return at

    return [stop_index(c([3, 3, 3, 3]), c(4)), stop_index(c([1, 1, 1, 1]), c(9))]


@agrees
def test_none_from_one_branch(jit):
    """One branch may return a tensor and the other None."""

    @jit
    def safe_log(x):
        if x > 0:
            return tf.math.log(x)
        return None

    return [safe_log(c(2.0)), safe_log(c(-2.0))]


@agrees
def test_flag_tested_with_is(jit):
    """A Python bool set under a tensor condition can be tested with `is`."""

    @jit
    def count_rises(levels):
        high = False
        rises = c(0)
        for level in levels:
            if level > 0.5:
                if high is False:
                    rises += 1
                high = True
            else:
                high = False
        return rises

    return [count_rises(c([0.9, 0.1, 0.8, 0.7])), count_rises(c([0.1, 0.2, 0.3, 0.9]))]


@agrees
def test_branch_invalid_for_this_shape(jit):
    """A branch that would fail for this shape does no harm when it is not taken."""

    @jit
    def pick(values):
        if tf.size(values) > 2:
            return values[2]
        return values[0] if values[0] > values[1] else values[1]

    return [pick(c([4, 1])), pick(c([1, 6])), pick(c([1, 2, 3]))]


def test_variables_assigned_after_a_break_in_while_true_are_carried():
    def bisect(target):
        low, high = c(0.0), c(16.0)
        while True:
            middle = (low + high) / 2
            if abs(middle - target) < 0.1:
                break
            if middle < target:
                low = middle
            else:
                high = middle
        return middle

    assert_agrees(bisect, (c(8.0),), (c(3.3),))


def test_variable_reassigned_between_early_returns():
    def f(x):
        index = x + 1
        if index > 5:
            return index
        if x < 0:
            return -x
        index = x * 7
        return index

    assert_agrees(f, (c(9),), (c(-2),), (c(2),))


def test_loop_whose_body_needs_the_python_index_is_unrolled():
    table = {f"k{i}": c(i) for i in range(20)}

    def f(limit):
        total = c(0)
        for i in range(20):
            total += table["k" + "%d".replace("%d", str(i))]
            if total > limit:
                break
        return total

    assert_agrees(f, (c(4),), (c(1000),))


def test_choice_of_ranks_meets_a_tensor():
    def f(rows, n):
        mean = 0.0
        for i in tf.range(n):
            mean += (rows[i] - mean) / 2
        return mean

    assert_agrees(f, (tf.eye(3), c(0)), (tf.eye(3), c(3)))


@pytest.mark.parametrize("decorate", [autoconvert, tf.autograph.experimental], ids=["ours", "tensorflow's"])
def test_maximum_iterations_bounds_a_staged_loop(decorate):
    @autoconvert.convert
    def f(n):
        while n < 100:
            decorate.set_loop_options(maximum_iterations=3)
            n += 1
        return n

    assert f(c(0)) == 3


@pytest.mark.parametrize(
    "statement",
    ["total += x", "seen.append(x)", "box.total += x", "box.log.append(i0)", "table['n'] += 1", "pair = Box(x, [i0])"],
)
def test_tracing_nested_loops_is_not_exponential(statement):
    depth, traced = 7, []
    lines = ["total, seen, box, table, pair = 0, [], Box(0, []), {'n': 0}, None"]
    lines += ["    " * level + f"for i{level} in tf.range(2):" for level in range(depth)]
    lines += ["    " * depth + f"note(); {statement}", "return total, len(seen), box.total, len(box.log), table, pair"]
    namespace = define(
        "def f(x):\n" + "".join(f"    {line}\n" for line in lines),
        Box=dataclasses.make_dataclass("Box", ["total", "log"]),
        note=autoconvert.do_not_convert(lambda: traced.append(1)),
    )
    want = namespace["f"](c(1.0))
    traced.clear()
    assert_same(want, autoconvert.convert(namespace["f"])(c(1.0)))
    assert len(traced) <= 2 * depth


def test_long_python_loop_is_staged():
    def f(x):
        history = []
        for step in range(30_000):
            x = x * 0.5 + step % 3
            history.append(x)
        return x, history[-2], len(history), step

    assert_agrees(f, (c(1.0),))
    assert [(entry.staged, entry.unrolled) for entry in autoconvert.explain(f, c(1.0)).statements] == [(True, 4)]


def test_long_python_loop_stays_in_python_if_later_code_needs_that():
    def f(x):
        names = []
        for step in range(1500):
            x = tf.sin(x) + tf.cos(x) * 0.5
            names.append(step)
        return x, len(set(names))

    assert_agrees(f, (c(1.0),))


def test_long_python_loop_stays_in_python_if_a_library_needs_a_static_shape():
    def f(x):
        for step in range(1300):
            x += tf.unstack(tf.ones([2, step % 2 + 1]), axis=1)[0]
        return x

    assert_agrees(f, (c([1.0, 2.0]),))
