"""Python numbers that meet tensors, and dtypes and shapes that change."""

import math

import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_same, c

from autoconvert import convert

slices = tf.data.Dataset.from_tensor_slices


@agrees
def test_literal_initial_values_meet_wide_tensors(jit):
    @jit
    def f(xs, ids):
        total, checksum, positive = 0.0, 0, True
        for i in tf.range(len(xs)):
            total += xs[i]
            checksum += ids[i]
            positive = positive and xs[i] > 0
        return total - 1e9, checksum, positive

    ids = c([2**40, 1], tf.int64)
    return [f(c([1e9, 0.5], tf.float64), ids), f(c([1e9, -0.5], tf.float64), ids)]


@agrees
def test_none_initial_value(jit):
    @jit
    def f(xs):
        best = None
        for x in xs:
            if best is None or x > best:
                best = x
        return best

    return [f(c([-3, -1, -2])), f(c([5, 1, 2]))]


@agrees
def test_python_int_outgrows_int32_in_tensor_loop(jit):
    @jit
    def f(n):
        power = 1
        for _ in tf.range(n):
            power *= 10
        return power

    return [f(c(3)), f(c(12))]


@agrees_with_breaks
def test_python_int_outgrows_int64_in_tensor_loop(jit):
    @jit
    def f(n):
        power = 1
        for _ in tf.range(n):
            power *= 10
        return power % 1009

    return [f(c(3)), f(c(30))]


@agrees
def test_python_float_keeps_double_precision(jit):
    @jit
    def f(n):
        clock = 1e8
        for _ in tf.range(n):
            clock += 1.0
        return clock - 1e8

    return [f(c(3)), f(c(0))]


@agrees
def test_shape_grows_in_loop(jit):
    @jit
    def f(n):
        row = c([1])
        for _ in tf.range(n):
            row = tf.concat([[0], row], 0) + tf.concat([row, [0]], 0)
        return row, len(row)

    return [f(c(4)), f(c(0))]


@agrees
def test_int_literal_assigned_in_float_loop(jit):
    """A float loop variable may be reset to an integer literal."""

    @jit
    def leaky_sum(values):
        level = 0
        for value in values:
            level = level + value
            if level > 4.0:
                level = 0
        return level

    return [leaky_sum(c([3.0, 2.5, 1.5])), leaky_sum(c([0.5, 1.0, 0.25]))]


@agrees
def test_dataset_index_into_tensor_array(jit):
    """The int64 index of Dataset.enumerate can address a TensorArray."""

    @jit
    def magnitudes(values):
        out = tf.TensorArray(tf.float32, size=3)
        for at, value in slices(values).enumerate():
            out = out.write(at, -value if value < 0 else value)
        return out.stack()

    return [magnitudes(c([1.0, -2.0, 3.0])), magnitudes(c([-4.0, 5.0, -6.0]))]


@agrees
def test_concat_grows_in_dataset_loop(jit):
    """A tensor may grow along one axis on each pass over a dataset."""

    @jit
    def history(values, steps):
        log = tf.zeros([2, 0])
        for batch in slices(values).batch(2).take(steps):
            column = tf.stack([tf.reduce_min(batch), tf.reduce_max(batch)])
            log = tf.concat([log, column[:, None]], axis=1)
        return log

    values = c([4.0, 1.0, 2.0, 8.0, 5.0, 3.0])
    return [history(values, c(3, tf.int64)), history(values, c(1, tf.int64))]


@agrees
def test_gradient_through_growing_tensor(jit):
    """Gradients flow through a tensor that is extended in a loop."""

    @jit
    def slope(x, steps):
        with tf.GradientTape() as tape:
            tape.watch(x)
            chain = x[None]
            for _ in tf.range(steps):
                chain = tf.concat([chain, chain[-1:] * x], axis=0)
            total = tf.reduce_sum(chain)
        return tape.gradient(total, x)

    return [slope(c(2.0), c(3)), slope(c(2.0), c(1))]


@agrees_with_breaks
def test_number_that_became_an_input_may_still_be_huge(jit):
    backoff = jit(lambda x, attempt: x * min(2**attempt, 1000))
    return [backoff(c(1.0), attempt) for attempt in (1, 2, 3, 70, 4)]


@agrees_with_breaks
def test_state_that_outgrows_64_bits(jit):
    state = {"seed": 1}

    @jit
    def draw(x):
        state["seed"] = (state["seed"] * 6364136223846793005 + 1) % 2**64
        return x * (state["seed"] >> 40)

    return [draw(c(1.0)) for _ in range(6)]


@pytest.mark.parametrize("name", ["sqrt", "log", "log2", "sin", "lgamma"])
def test_domain_errors_have_pythons_words(name):
    function = getattr(math, name)

    def f(x):
        try:
            return function(float(x)) if x != -3 else function(int(x))
        except ValueError as error:
            return str(error)

    converted = convert(f, fullgraph=True)
    for x in [c(value) for value in (-1.5, 0.0, -3.0, math.inf, 2.0)]:
        assert_same(f(x), converted(x))
