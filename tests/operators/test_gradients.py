"""Gradient tapes around staged blocks."""

import keras
import pytest
import tensorflow as tf
from oracle import agrees, assert_agrees, c

from autoconvert import ConversionError, convert

pytestmark = pytest.mark.filterwarnings("ignore:Gradients do not exist")


def train_heads(jit, pairs_of, count):
    heads = [[tf.Variable(tf.ones(1 + at % 2)) for at in range(count)] for _ in range(3)]
    weights, optimiser = sum(heads, []), keras.optimizers.SGD(0.1, momentum=0.9)
    optimiser.build(weights)

    def loss_of(head):
        return sum(tf.reduce_sum(weight**2) for weight in head)

    @jit
    def step(task):
        with tf.GradientTape() as tape:
            loss = loss_of(heads[0]) + (loss_of(heads[1]) if task == 1 else loss_of(heads[2]))
        optimiser.apply_gradients(pairs_of(tape.gradient(loss, weights, unconnected_gradients="none"), weights))

    return [step(c(task)) for task in (1, 2, 2, 1)], weights


@agrees
def test_gradients_that_are_none_are_filtered_out(jit):
    return [
        train_heads(jit, lambda *lists: [(g, w) for g, w in zip(*lists) if g is not None], 2),
        train_heads(jit, lambda *lists: ((g, w) for g, w in zip(*lists) if g is not None), 2),
    ]


@agrees
def test_many_gradients_that_are_none_together_are_one_case(jit):
    def clipped(gradients, weights):
        return zip([g if g is None else tf.clip_by_norm(g, 1.0) for g in gradients], weights)

    return train_heads(jit, clipped, 10)


def test_recording_stopped_in_a_branch():
    weight = tf.Variable(2.0)

    def f(x):
        with tf.GradientTape() as tape:
            y = weight * x
            if y > 1:
                with tape.stop_recording():
                    scale = weight / y**2
                y *= scale
        return tape.gradient(y, weight)

    assert_agrees(f, (c(1.0),), (c(-1.0),))


def test_tape_reset_in_a_branch_is_refused():
    @convert(fullgraph=True)
    def f(x):
        with tf.GradientTape() as tape:
            if x > 1:
                tape.reset()

    with pytest.raises(ConversionError, match="GradientTape"):
        f(c(1.0))


def test_recomputed_block_is_converted():
    block = tf.recompute_grad(lambda x: x * x if x > 0 else -x)

    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = block(x)
        return y, tape.gradient(y, x)

    assert_agrees(f, (c(2.0),), (c(-1.0),))


def test_jacobian_of_a_loops_gradient(compile_at_once):
    def f(x):
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(y := x)
                while tf.norm(y) < 10:
                    y = y * y + 1
            slope = inner.gradient(y, x)
        return outer.gradient(slope, x), outer.jacobian(slope, x)

    assert_agrees(f, (c([1.7, 0.4]),), (c([0.5, -0.6]),))


def test_source_that_is_a_variable_only_before_the_first_iteration():
    weight = tf.Variable(2.0)

    def adapt(steps):
        fast = [weight]
        for _ in tf.range(steps):
            with tf.GradientTape() as tape:
                tape.watch(fast)
                loss = fast[0] ** 2
            fast = [value - 0.1 * slope for value, slope in zip(fast, tape.gradient(loss, fast))]
        return fast[0] + 0

    assert_agrees(adapt, (c(3),), (c(0),))


def test_one_of_two_tapes_stopped_in_a_branch_is_refused():
    @convert(fullgraph=True)
    def f(x):
        with tf.GradientTape(), tf.GradientTape() as inner:
            if x > 1:
                with inner.stop_recording():
                    x *= 2

    with pytest.raises(ConversionError, match="several tapes"):
        f(c(1.0))
