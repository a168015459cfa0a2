"""What a graph would get wrong on some inputs, or under some of TensorFlow's settings."""

import collections
import dataclasses
import math
import os
import pathlib
import subprocess
import sys
import types

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, c, outcome
from tensorflow.python.eager import context, executor

from autoconvert import convert


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda x: float(x) // 0.1, [1.0, 0.5, -0.3]),
        (lambda x: math.pow(x, 0.5), [4.0, -8.0]),
        (lambda x: math.pow(x, -1), [4.0, 0.0]),
        (lambda x: math.sin(x), [1.0, math.inf]),
        (lambda x: math.hypot(x, x) / float(x), [3.0, 1e200, 1e-200]),
        (lambda x: float(x) ** 400, [1.5, 10.0]),
        (lambda x: str(float(x)), [0.1, 0.1 + 0.2, 1 / 3, 1e15, 1e22, 5.0, 1e-7]),
    ],
)
def test_arithmetic_on_a_staged_float_is_pythons(function, values):
    assert_agrees(function, *[(c(value, tf.float64),) for value in values])


def test_int_that_outgrows_32_bits():
    assert_agrees(lambda x: tf.constant(int(x) + 1), (c(1),), (c(2**31 - 1),), may_break=True)


def test_order_of_keys_follows_the_data():
    def first_seen(values):
        seen = {}
        for value in values:
            seen["up" if value > 0 else "down"] = value
        return list(seen)

    assert_agrees(first_seen, (c([1, -1]),), (c([-1, 1]),), may_break=True)


def test_stack_of_an_empty_list():
    f = lambda rows: tf.shape(tf.stack([row for row in rows if row[0] > 0]))
    assert_agrees(f, (c([[1, 2]]),), (c([[-1, 2]]),), may_break=True)


def test_sizes_that_the_data_decides_are_numbers():
    def f(x):
        kept = x[x > 0]
        kept.shape.assert_is_compatible_with([2])
        return tf.sparse.from_dense(kept).shape[0], kept.shape.dims[0].value, kept.shape == tf.TensorShape(None)

    assert_agrees(f, (c([1.0, -1.0, 2.0]),), (c([1.0, 1.0, 2.0]),))


def test_ragged_batches_and_user_dicts_share_a_trace():
    batches = [(collections.UserDict(rows=tf.ragged.range(tf.range(1, size))),) for size in range(2, 10)]
    f = assert_agrees(lambda batch: (tf.reduce_sum(batch["rows"], 1), batch["rows"].shape[0]), *batches)
    assert f.experimental_get_tracing_count() == 3


@agrees
def test_list_that_this_call_does_not_replace_is_still_the_callers(jit):
    holder = types.SimpleNamespace(items=(kept := [1.0]))

    @jit
    def f(x):
        if x > 5:
            holder.items = [0.0]

    return [(f(c(x)), holder.items is kept) for x in (1, 9)]


@agrees
def test_argument_that_is_the_outside_list_on_a_later_call(jit):
    history = [1.0]
    f = jit(lambda recent: (recent.append(5.0), history[-1])[1])
    return f([1.0]), f(history), history


@agrees
def test_tensor_that_is_stored_and_returned_is_one_object(jit):
    state = {}
    f = jit(lambda x: state.update(last=x * 2) or state["last"])
    return f(c(1.0)) is state["last"]


@agrees
def test_dict_that_has_attributes_too(jit):
    @dataclasses.dataclass
    class Output(collections.OrderedDict):
        logits: object = None

        def __post_init__(self):
            self["logits"] = self.logits

    output = jit(lambda x: Output(x * 2))(c(1.0))
    return output.logits, output["logits"], list(output)


@agrees_with_breaks
def test_no_gradient_through_a_loop_that_never_ran(jit):
    weight = tf.Variable(2.0)

    @jit
    def f(repeats):
        with tf.GradientTape() as tape:
            loss = c(1.0)
            for _ in tf.range(repeats):
                loss *= weight
        return tape.gradient(loss, weight)

    return [f(c(repeats)) for repeats in (2, 0, 1)]


@agrees_with_breaks
def test_callers_tape_sees_what_it_would_eagerly(jit):
    left, right, x = tf.Variable(2.0), tf.Variable(3.0), c(0.5)
    expert, stages = jit(lambda x: x * left if x > 0 else x * right), jit(lambda x: (h := x * left, h * h, x * right))
    with tf.GradientTape() as tape:
        hidden, score, _ = stages(expert(x))
    return tape.gradient(score, [left, right, hidden])


@agrees_with_breaks
def test_hessian_through_a_branch_under_the_callers_tapes(jit):
    f, x = jit(lambda x: tf.reduce_sum(x**3) if x[0] > 0 else x[0]), tf.Variable([1.0, 2.0])
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            y = f(x + 0)
        slope = inner.gradient(y, x)
    return outer.jacobian(slope, x)


def test_cross_entropy_of_a_saturated_softmax():
    f = lambda logits: keras.losses.sparse_categorical_crossentropy(c([1]), tf.nn.softmax(logits))
    assert_agrees(f, (c([[40.0, -40.0]]),))


@agrees
def test_replaced_activation_and_losses_after_the_call(jit):
    layer = keras.layers.Dense(2, "softmax", kernel_initializer="ones", activity_regularizer="l2")
    f = jit(lambda x: layer(x))
    before = f(tf.ones([1, 2])), layer.losses
    layer.activation = keras.activations.linear
    return before, f(tf.ones([1, 2])), layer.losses


@agrees_with_breaks
def test_state_that_a_numpy_function_changes(jit):
    state = {"count": 0}

    @jit
    def f(x):
        state["count"] += 1
        return tf.numpy_function(lambda x: state.update(count=state["count"] + 10) or x, [x], tf.int32)

    return [(f(c(1)), state["count"]) for _ in range(3)]


def test_summary_goes_to_the_writer_of_each_call(tmp_path):
    f = convert(lambda x: tf.summary.write("loss", x, step=1))
    writers = [tf.summary.create_file_writer(str(tmp_path / name)) for name in "ab"]
    for writer in writers:
        with writer.as_default():
            f(c(1.0))
        writer.close()
    assert [b"loss" in next((tmp_path / name).iterdir()).read_bytes() for name in "ab"] == [True, True]


def checked(x):
    if x < 0:
        raise ValueError("negative")
    return x * 2


def test_raise_keeps_its_type_when_ops_run_asynchronously():
    f = convert(checked)
    with context.executor_scope(executor.new_executor(enable_async=True)):
        assert outcome(f, c(-1.0), kind=ValueError) == "raised" and f(c(1.0)) == 2


def test_graph_names_no_folder_of_its_author():
    graph = convert(checked).get_concrete_function(c(1.0)).graph
    assert os.path.dirname(__file__).encode() not in graph.as_graph_def().SerializeToString()


def test_tracing_ends_when_a_loop_keys_a_dict_by_its_tensors():
    def f(xs):
        cache = {}
        for x in xs:
            cache[(x + 1).ref()] = x
        return len(cache)

    assert_agrees(f, (c(np.arange(3)),), may_break=True)


@pytest.mark.parametrize("onednn", ["0", "1"])
def test_graphs_are_eagers_with_and_without_onednn(onednn):
    script = pathlib.Path(__file__).parent.parent / "plain_graph_traps.py"
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": onednn}
    result = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert result.stdout == "agreed\n", result.stderr
