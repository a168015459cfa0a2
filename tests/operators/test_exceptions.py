"""`with`, `try`, `raise`, `assert`, `match` and `del` under tensor conditions."""

import contextlib

import tensorflow as tf
from oracle import agrees, agrees_merging, agrees_with_breaks, assert_agrees, c, outcome, raised_or_returned


@agrees
def test_with_exits_on_break(jit):
    level = tf.Variable(0)

    @contextlib.contextmanager
    def nested():
        level.assign_add(10)
        yield
        level.assign_sub(9)

    @jit
    def f(n):
        for i in tf.range(5):
            with nested():
                if i == n:
                    break
        return level.read_value()

    return [f(c(1)), f(c(9))]


@agrees
def test_finally_runs_on_continue_and_break(jit):
    @jit
    def f(n):
        work, cleanups = 0, 0
        for i in tf.range(6):
            try:
                if i == 1:
                    continue
                if i == n:
                    break
                work += i
            finally:
                cleanups += 1
        return work, cleanups

    return [f(c(3)), f(c(9))]


@agrees_merging
def test_try_else_skipped_by_continue(jit):
    @jit
    def f(xs):
        kept = 0
        for x in xs:
            try:
                if x < 0:
                    continue
            except KeyError:
                pass
            else:
                kept += x
        return kept

    return [f(c([1, -2, 3])), f(c([-1, -2, -3]))]


@agrees
def test_raise_in_branch_caught_outside(jit):
    @jit
    def f(x):
        try:
            if x < 0:
                raise ValueError("negative")
            y = x * 2
        except ValueError:
            y = x * 0 - 1
        return y

    return [f(c(4)), f(c(-4))]


@agrees
def test_raise_in_loop_propagates(jit):
    @jit
    def f(xs):
        total = 0
        for x in xs:
            if x < 0:
                raise ValueError("negative")
            total += x
        return total

    return [f(c([1, 2, 3])), outcome(f, c([1, -2, 3]))]


@agrees_with_breaks
def test_kernel_error_caught(jit):
    @jit
    def f(xs, i):
        try:
            return tf.gather(xs, i)
        except tf.errors.InvalidArgumentError:
            return c(-1)

    return [f(c([5, 6]), c(1)), f(c([5, 6]), c(7))]


@agrees
def test_assert_in_branch(jit):
    @jit
    def f(x):
        if x > 0:
            assert x % 2 == 0, "must be even"
        return x // 2

    return [f(c(4)), f(c(-3)), outcome(f, c(3))]


@agrees
def test_match_tensor_against_literals(jit):
    @jit
    def f(op, x):
        match op:
            case 0:
                y = x + 1
            case 1 | 2 if x > 0:
                y = x * 10
            case other:
                y = -other
        return y

    return [f(c(op), c(x)) for op, x in ((0, 5), (2, 5), (2, -5), (7, 5))]


@agrees
def test_del_in_branch_then_read(jit):
    @jit
    def f(x):
        y = x + 1
        if x < 0:
            del y
        return y

    return [f(c(1)), outcome(f, c(-1))]


@agrees
def test_saved_exception_is_raised_or_is_a_cause(jit):
    @jit
    def f(x, is_chained):
        last = None
        for limit in (1, 10):
            try:
                if x > limit:
                    raise ValueError(limit) if x < 99 else KeyError(limit)
                return x
            except (ValueError, KeyError) as error:
                last = error
        if is_chained:
            raise RuntimeError("gave up") from last
        raise last

    return [raised_or_returned(f, c(x), is_chained) for x in (0, 5, 50, 500) for is_chained in (False, True)]


@agrees_with_breaks
def test_exit_stack_that_would_suppress(jit):
    @jit
    def f(x):
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.suppress(ValueError))
            if x > 5:
                raise ValueError
        return x

    return f(c(1)), f(c(7))


def test_handler_raises_the_same_error_for_several_that_it_catches():
    def f(x):
        try:
            try:
                assert x > 0
                raise KeyError
            except Exception:
                raise IndexError  # noqa: B904
        except IndexError as error:
            return type(error.__context__).__name__

    assert_agrees(f, (c(0),), (c(1),), may_break=True)
