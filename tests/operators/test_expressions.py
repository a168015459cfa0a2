"""Expressions on tensors."""

import pytest
import tensorflow as tf
from oracle import agrees, agrees_merging, agrees_with_breaks, assert_agrees, c, outcome, printed


@agrees_merging
def test_walrus_in_while_test(jit):
    @jit
    def f(n):
        total = 0
        while (half := n // 2) > 0:
            total += half
            n = half
        return total, half

    return [f(c(20)), f(c(-3))]


@agrees
def test_walrus_in_short_circuited_operand(jit):
    @jit
    def f(x):
        y = x * 0
        ok = x > 0 and (y := x * 3) > 10
        return ok, y

    return [f(c(5)), f(c(1)), f(c(-1))]


@agrees
def test_and_or_return_operands(jit):
    @jit
    def f(a, b):
        return a or b, a and b, not a

    return [f(c(0), c(7)), f(c(3), c(7)), f(c(-3), c(0))]


@agrees
def test_short_circuit_protects_index(jit):
    @jit
    def f(xs):
        i = 0
        while i < len(xs) and xs[i] > 0:
            i += 1
        return i

    return [f(c([1, 2, 3])), f(c([1, -2, 3]))]


@agrees
def test_truthiness_of_numbers_and_single_elements(jit):
    @jit
    def f(count, weight, cell):
        score = 0
        if count:
            score += 1
        if weight:
            score += 10
        if cell:
            score += 100
        return score

    return [f(c(-2), c(0.0), c([[0]])), f(c(0), c(0.25), c([[3]])), f(c(0), c(float("nan")), c([[0]]))]


@agrees
def test_chained_comparison_evaluates_middle_once(jit):
    calls = tf.Variable(0)

    def middle(x):
        calls.assign_add(1)
        return x

    @jit
    def f(x):
        return 1 if 0 < middle(x) < 10 else 0

    return [f(c(5)), f(c(-5)), f(c(50)), calls]


@agrees
def test_in_and_not_in(jit):
    @jit
    def f(x, allowed):
        if x in (1, 2, 3):
            return 1
        if x not in allowed:
            return 2
        return 3

    return [f(c(v), c([7, 8])) for v in (2, 5, 8)]


@agrees_with_breaks
def test_is_after_tensor_branch(jit):
    @jit
    def f(a, b):
        larger = a if a > b else b
        return 1 if larger is a else 2

    return [f(c(5), c(3)), f(c(3), c(5))]


@agrees
def test_star_unpacking_in_loop(jit):
    @jit
    def f(rows):
        total = 0
        for head, *rest in rows:
            if head > 0:
                total += tf.add_n([*rest, head])
        return total

    return [f(c([[1, 2, 3], [-1, 5, 6]])), f(c([[-1, 2, 3], [1, 5, 6]]))]


@agrees
def test_augmented_assignment_operators(jit):
    @jit
    def f(n):
        a, bits = c(3), c(1)
        for i in tf.range(n):
            a **= 2
            a %= 101
            a -= i
            a //= -2
            bits ^= i
            bits |= 8
        return a, bits

    return [f(c(0)), f(c(6))]


@agrees
def test_augmented_assignment_extends_aliased_list(jit):
    @jit
    def f(x):
        items = [x]
        alias = items
        if x > 0:
            items += [x * 2]
        else:
            items += [x * 3]
        return tf.add_n(alias)

    return [f(c(1)), f(c(-1))]


@agrees
def test_f_string_of_converted_tensor(jit):
    @jit
    def f(n):
        label = "none"
        if n > 0:
            label = f"n={int(n)}"
        return label

    return [f(c(3)), f(c(-3))]


@agrees
def test_print_in_loop_and_branch(jit):
    @jit
    def f(n):
        for i in tf.range(n):
            if i % 2 == 0:
                print("even", int(i))
            else:
                print("odd")

    return [printed(f, c(3)), printed(f, c(0)), printed(f, c(1))]


@agrees
def test_chained_comparison(jit):
    """A chained comparison on a tensor can be a condition."""

    @jit
    def window(x):
        if -1.0 <= x < 1.0:
            return 1.0 - tf.abs(x)
        return c(0.0)

    return [window(c(0.25)), window(c(3.0)), window(c(-3.0))]


@agrees
def test_membership_in_tuple(jit):
    """A scalar tensor can be tested for membership in a tuple."""

    @jit
    def weight(label):
        return c(2.0) if label in (3, 5, 8) else c(1.0)

    return [weight(c(5)), weight(c(4))]


@agrees
def test_walrus_in_while(jit):
    """A name bound in a while condition is visible in the body and after the loop."""

    @jit
    def halvings(n):
        count = c(0)
        while (n := n // 2) > 0:
            count += n
        return count, n

    return [halvings(c(20)), halvings(c(1))]


@agrees
def test_match_on_python_string(jit):
    """A match on a Python value may hold tensor conditions in its arms."""

    @jit
    def activate(x, kind):
        match kind:
            case "relu":
                return x if x > 0 else c(0.0)
            case "flip":
                return -x
        return x

    return [activate(c(2.0), "relu"), activate(c(-2.0), "relu"), activate(c(2.0), "flip")]


@agrees
def test_finally_after_tensor_return(jit):
    """A finally block runs once whichever return is taken."""
    exits = tf.Variable(0)

    @jit
    def invert(x):
        try:
            if x == 0:
                return c(0.0)
            return 1.0 / x
        finally:
            exits.assign_add(1)

    return [invert(c(0.0)), invert(c(4.0)), exits]


@agrees_with_breaks
def test_catch_kernel_error(jit):
    """An except block handles an error raised by a kernel."""

    @jit
    def parse(text):
        try:
            return tf.strings.to_number(text)
        except tf.errors.InvalidArgumentError:
            return c(-1.0)

    return [parse(c("2.5")), parse(c("oops"))]


@agrees
def test_assert_on_tensor(jit):
    """An assert on a tensor fails only for the inputs that break it."""

    @jit
    def root(x):
        assert x >= 0, "negative"
        return tf.sqrt(x)

    return [outcome(root, c(x), kind=AssertionError) for x in (9.0, -9.0, 4.0)]


@agrees
def test_print_in_tensor_branch(jit):
    """A print under a tensor condition runs only when that branch is taken."""

    @jit
    def check(load):
        if load > 3:
            print("overloaded")
        else:
            print("fine")
        return load

    return [printed(check, c(5)), printed(check, c(1))]


def test_membership_of_a_tensor_from_outside():
    label, nan = c(3), float("nan")
    assert_agrees(lambda x: (label in (1, 3), [label] == [3], [x, nan] == [x, nan]), (c(1),))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [(y := tf.squeeze(tf.where(x > 0))).shape.rank, y.ndim, len(y.shape), tf.zeros(y.shape)],
        lambda x: x[x > 0].shape.is_compatible_with([2]),
        lambda x: 1 if x[x > 1] else 0,
    ],
)
def test_rank_and_size_that_a_mask_decides(function):
    assert_agrees(function, (c([1, 0, 0]),), (c([1, 2, 0]),), (c([3, 2, 1]),))


@pytest.mark.parametrize("shape", [None, [None]])
def test_unknown_shape_as_a_static_one(shape):
    def f(x):
        y = tf.identity(x)
        y.set_shape(x.shape)
        x.shape.assert_has_rank(1)
        return (
            tf.ensure_shape(y, x.shape) + tf.reshape(x, x.shape) + tf.ones(x.shape),
            x.shape[-1],
            len(f"{x.shape}") > 0,
        )

    assert_agrees(f, (c([1.0, 2.0]),), input_signature=[tf.TensorSpec(shape)])
