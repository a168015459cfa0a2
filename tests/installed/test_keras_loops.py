"""After `install()`, Keras's loops see the batches that its own pipeline would give them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_same, eager_ops

import autoconvert

ROWS = np.arange(14.0).reshape(7, 2)
LABELS = np.arange(7) % 2


class Recorder(keras.Model):
    def __init__(self, record):
        super().__init__()
        self.compile(run_eagerly=True)
        self.record = record

    def train_step(self, data):
        self.record(data)
        return {}

    test_step = train_step

    def call(self, x):
        return x


def with_and_without_install(program):
    expected = program()
    autoconvert.install()
    try:
        assert_same(expected, program())
    finally:
        autoconvert.uninstall()


@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize(
    "options",
    [
        {"x": ROWS, "y": LABELS},
        {"x": ROWS, "y": LABELS, "shuffle": False, "class_weight": {0: 1.0, 1: 3.0}},
        {"x": {"b": tf.constant(ROWS), "a": np.array(list("abcdefg"), object)}, "y": [LABELS, LABELS > 0]},
        {"x": ROWS, "y": LABELS, "sample_weight": ROWS[:, 0], "validation_split": 0.3},
        {"x": ROWS, "steps_per_epoch": 2},
        {"x": ROWS, "shuffle": "batch"},
        {"x": [tf.ragged.range(LABELS), ROWS]},
    ],
)
def test_fit_gets_the_same_batches(options):
    def program():
        batches = []
        Recorder(batches.append).fit(**options, batch_size=3, epochs=3, verbose=0)
        return batches

    with_and_without_install(program)


@pytest.mark.parametrize("call", [lambda x: x * 2, lambda x: tf.reduce_sum(x), lambda x: x @ tf.transpose(x)])
def test_predictions_are_joined_in_the_same_way(call):
    model = type("Model", (keras.Model,), {"call": lambda self, x: call(x)})()
    with_and_without_install(lambda: model.predict(ROWS, batch_size=3, verbose=0))


def test_own_train_function_may_trace_the_iterator():
    def program():
        total, model = tf.Variable(0.0), Recorder(None)
        model.train_function = tf.function(
            lambda batches: {"total": total.assign_add(tf.reduce_sum(next(batches))) + 0}
        )
        return model.fit(ROWS, batch_size=3, epochs=2, verbose=0).history, total

    with_and_without_install(program)


def test_arrays_need_no_pipeline():
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    autoconvert.install()
    try:
        ops = eager_ops(lambda: (model.fit(ROWS, LABELS, verbose=0), model.predict(ROWS, verbose=0)))
    finally:
        autoconvert.uninstall()
    assert ops and not [name for name in ops if "Dataset" in name or "Iterator" in name]
