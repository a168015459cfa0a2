"""After `install()`, a `tf.function` does just what it did before, on our call path and optimiser."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_same, c, eager_ops, raised_or_returned

import autoconvert


@pytest.fixture
def installed(compile_at_once):
    autoconvert.install()
    autoconvert.install()
    yield
    autoconvert.uninstall()


def is_compiled(function, *args):
    return any("compiled" in name for name in eager_ops(function, *args, with_graphs=True))


def unchanged(program):
    """A test that `program` observes the same with and without `install()`."""

    def test(request):
        want = program()
        request.getfixturevalue("installed")
        assert_same(want, program())

    test.__name__ = program.__name__
    return test


def halve_until_small(x):
    return tf.while_loop(lambda x: x > 1, lambda x: [tf.cond(x > 8, lambda: x / 4, lambda: x / 2)], [x])[0]


def test_function_is_compiled_until_it_is_uninstalled(installed):
    f = tf.function(halve_until_small)
    assert f(c(48.0)) == 0.75 and is_compiled(f, c(48.0))
    autoconvert.uninstall()
    assert f(c(48.0)) == 0.75 and not is_compiled(f, c(48.0))


@unchanged
def test_python_runs_only_while_tracing_and_results_are_tensors():
    traces = []

    @tf.function
    def f(items, scale=2, **named):
        traces.append(scale)
        return {"b": len(traces), "a": [items[0] - items[1] * scale, None]}, named

    x, y = c(1.0), c(5.0)
    calls = [([x, x],), ([x, y],), ([y, x],), ((x, y), 3), ([x, y], True), ([np.float32(1), y],), ([c([1.0]), y],)]
    return [raised_or_returned(f, *args) for args in calls * 4], [f([x, y], b=x, a=y) for _ in range(4)], traces


@unchanged
def test_errors_and_the_updates_before_them():
    count = tf.Variable(0)

    @tf.function
    def pick(x, at):
        with tf.control_dependencies([count.assign_add(1)]):
            return tf.gather(x, at)

    return [raised_or_returned(pick, c([1, 2]), c(at)) for at in (0, 1, 2, 0, 7)], count


@unchanged
def test_seeded_draws():
    tf.random.set_seed(1)
    draws = [lambda: tf.random.normal([2]) + tf.random.uniform([2]), lambda: tf.random.categorical(tf.ones([1, 9]), 4)]
    functions = list(map(tf.function, draws * 2))
    first = [f() for f in functions * 3]
    tf.random.set_seed(1)
    return first, [f() for f in functions]


@unchanged
def test_gradients_through_a_function():
    weight = tf.Variable(3.0)
    f = tf.function(lambda x: halve_until_small(x * weight) ** 2)

    def gradient(x):
        with tf.GradientTape() as tape:
            y = f(x)
        return y, tape.gradient(y, weight)

    return f(c(1.0)), [gradient(c(x)) for x in (1.0, 7.0, 1.0)], f(c(1.0))


@unchanged
def test_keras_fit_and_predict():
    keras.utils.set_random_seed(0)
    layers = [keras.layers.GRU(3), keras.layers.BatchNormalization(), keras.layers.Dropout(0.2), keras.layers.Dense(1)]
    model, x = keras.Sequential(layers), np.sin(np.arange(80.0)).reshape(10, 4, 2)
    model.compile("sgd", "mse")
    return model.fit(x, x[:, 0, :1], batch_size=5, epochs=2, verbose=0).history, model.predict(x, verbose=0)


def test_loaded_model_is_compiled(installed, tmp_path):
    module = tf.Module()
    module.scale = tf.Variable(2.0)
    module.f = tf.function(lambda x: halve_until_small(x * module.scale), [tf.TensorSpec([])])
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert loaded.f(c(24.0)) == 0.75 and is_compiled(loaded.f, c(24.0))


def test_pruned_function_runs_no_other_stateful_op(installed):
    count = tf.Variable(0)
    wrapped = tf.compat.v1.wrap_function(lambda x: (count.assign_add(1), x + 1)[1], [tf.TensorSpec([])])
    assert wrapped(c(1.0)) == 2 and count == 0


def test_run_command(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import sys, tensorflow as tf\n"
        "@tf.function\n"
        "def square(x): return x * x\n"
        "print(sys.argv[1:], sum(int(square(tf.constant(2))) for _ in range(5)))\n"
        "sys.exit(3)\n"
    )
    command = [sys.executable, "-m", "autoconvert", "run", "--report", "-m", "train", "--report", "x"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "['--report', 'x'] 20\n")
    assert ["square", "5", "1", "nothing"] in [line.split()[:4] for line in done.stderr.splitlines()]


@unchanged
def test_iterators_and_their_optionals():
    pairs = tf.data.Dataset.range(3).map(lambda n: (n, {"twice": 2 * n}))
    ragged = tf.data.Dataset.range(2).map(lambda n: tf.ragged.range([n]))
    seen = [list(pairs), [row.to_list() for row in ragged]]
    iterator = iter(pairs)
    for _ in range(3):
        optional = iterator.get_next_as_optional()
        seen += [optional.has_value(), optional.get_value(), tf.function(lambda given: given.get_value())(optional)]
        seen.append(tf.function(lambda captured=optional: captured.get_value()[0] + 1)())
    empty = iterator.get_next_as_optional()
    failing = iter(tf.data.Dataset.range(2).map(lambda n: 1 // n))
    for step in (empty.get_value, iterator.get_next, failing.get_next_as_optional):
        with pytest.raises(tf.errors.OpError) as caught:
            step()
        seen.append(type(caught.value).__name__)
    return seen, empty.has_value(), next(failing)


@pytest.mark.parametrize("layer", ["LSTM", "GRU", "SimpleRNN"])
def test_gradient_of_a_recurrent_layer_is_compiled(installed, layer):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([5, 3]), getattr(keras.layers, layer)(4, return_sequences=layer == "GRU")])
    x = tf.random.stateless_normal([2, 5, 3], [1, 2])

    def gradients(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(model(x) ** 2)
        return tape.gradient(loss, [x, *model.trainable_variables])

    f = tf.function(gradients)
    assert_same(gradients(x), f(x))
    assert eager_ops(f, x, with_graphs=True)[-1].startswith("__inference_compiled")


def test_no_warning_of_retracing_that_tensorflow_would_not_give(installed, caplog):
    f = tf.function(lambda x: x + 1)
    for size in range(6):
        assert [len(f(tf.ones(size))) for _ in range(12)] == [size] * 12
    assert "retracing" not in caplog.text


@unchanged
def test_function_that_creates_its_variable():
    made = []

    @tf.function
    def f():
        made.extend([] if made else [tf.Variable(tf.zeros([3]))])
        return made[0].assign_add(tf.ones([3])) + 0

    return [f() for _ in range(3)]
