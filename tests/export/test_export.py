"""SavedModel, TensorFlow Lite and StableHLO."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_values, c

from autoconvert import ConversionError, WrappedGraph, convert, to_stablehlo


def halvings(x):
    steps = 0
    while x > 1:
        x /= 2
        steps += 1
    return x, steps


class Model(tf.Module):
    def __init__(self):
        self.scale = tf.Variable(2.0)
        self.cached = tf.Variable(5.0, caching_device="/cpu:0")

    @convert
    def scaled(self, x, offset=1.0, *, negate=False):
        if tf.reduce_sum(x) < 0:
            raise ValueError("negative")
        y = x * self.scale + offset
        return -y if negate else y

    @convert(input_signature=[tf.TensorSpec([])])
    def serve(self, x):
        return {"steps": halvings(x * self.scale)[1]}

    @convert(input_signature=[])
    def read_cached(self):
        return self.cached + 0


LOAD = """
import sys, tensorflow as tf
sys.modules["autoconvert"] = None
model = tf.saved_model.load(sys.argv[1])
assert model.scaled(tf.constant(1.0)) == 3
assert model.scaled(tf.ones(2), offset=3.0, negate=True).numpy().tolist() == [-5, -5]
assert model.signatures["serving_default"](x=tf.constant(4.0))["steps"] == 3
assert model.concrete(tf.constant(8.0))[1] == 3
assert model.wrapped(tf.constant(2.0)) == 6
model.cached.assign(7.0)
assert model.read_cached() == 7
try:
    model.scaled(tf.constant(-1.0))
except tf.errors.InvalidArgumentError as error:
    print("refused:", "negative" in error.message)
"""


def test_saved_model_loads_without_autoconvert(tmp_path):
    model, graph = Model(), WrappedGraph()
    model.scaled(c(1.0))
    model.scaled(tf.ones(2), offset=3.0, negate=True)
    model.read_cached()
    model.concrete = convert(halvings).get_concrete_function(tf.TensorSpec([]))
    model.wrapped = graph.wrap_function(lambda x: x * tf.Variable(3.0), [tf.TensorSpec([])])
    model.wrapped_variables = graph.variables
    tf.saved_model.save(model, str(tmp_path), signatures=model.serve)
    loaded = subprocess.run([sys.executable, "-c", LOAD, tmp_path], capture_output=True, text=True, timeout=120)
    assert loaded.stdout == "refused: True\n", loaded.stderr


def test_carried_python_state_is_refused_when_saved(tmp_path):
    class Counter(tf.Module):
        count = 0

        @convert
        def tick(self, x):
            self.count += 1
            return x * self.count

    counter = Counter()
    counter.tick(c(1))
    with pytest.raises(ConversionError, match=r"self\.count"):
        tf.saved_model.save(counter, str(tmp_path))
    assert counter.count == 1


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter")
def test_loop_runs_in_tensorflow_lite():
    model = Model()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.serve.get_concrete_function()], model)
    run = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
    assert run(x=np.float32(20))["steps"] == 6


def test_stablehlo_is_self_contained():
    weights, table = tf.Variable([1.0, 2.0]), tf.range(200.0)
    text = to_stablehlo(lambda x: halvings(tf.reduce_sum(x * weights) + table[7]), tf.TensorSpec([2]))
    (main,) = [line for line in text.splitlines() if "@main" in line]
    assert "stablehlo.while" in text and main.count("%arg") == 1


def raises(x):
    if x > 0:
        raise ValueError("positive")


def formats(x):
    return tf.strings.length(tf.strings.as_string(x))


@pytest.mark.parametrize(
    ("function", "cause", "text"), [(raises, "ValueError", "raise ValueError"), (formats, "AsString", "as_string")]
)
def test_stablehlo_names_what_it_cannot_compile(function, cause, text):
    with pytest.raises(ConversionError, match=cause) as caught:
        to_stablehlo(function, tf.float32)
    assert text in caught.value.text


def test_stablehlo_refuses_to_lose_an_update():
    steps = tf.Variable(0.0)
    with pytest.raises(ConversionError, match="changes a variable"):
        to_stablehlo(lambda x: steps.assign_add(x) + 0, tf.float32)


def test_list_of_run_time_length_is_stacked_for_others():
    concrete = convert(lambda xs: [x for x in xs if x > 0]).get_concrete_function(tf.TensorSpec([None]))
    assert_values(concrete(c([1.0, -1.0, 2.0])), [1.0, 2.0])
