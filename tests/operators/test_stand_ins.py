"""No program can tell that a number, a size or a record has been replaced by a stand-in or a copy."""

import contextlib
import dataclasses
import enum
import fractions
import functools
import io
import operator
import statistics
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, c, raised_or_returned

import autoconvert

CHANGING = [(c([1.0, 2.0]), 0.1 * step) for step in range(1, 6)]


@pytest.mark.parametrize("test", [callable, np.isscalar, np.ndim, keras.ops.is_tensor, dataclasses.is_dataclass])
def test_question_about_a_number_that_has_become_an_input(test):
    assert_agrees(lambda x, rate: x * rate if test(rate) else x + rate, *CHANGING, may_break=True)


@pytest.mark.parametrize("dtype", [tf.float16, tf.float64])
def test_keras_gives_a_number_the_dtype_of_a_tensor(dtype):
    f = assert_agrees(lambda x, rate: keras.ops.multiply(tf.cast(x, dtype), rate), *CHANGING)
    assert f.experimental_get_tracing_count() == 3


def test_keras_sees_a_size_of_one_after_sizes_have_varied():
    def loss(targets, predictions):
        return keras.losses.mean_squared_error(targets[:, 0], predictions)

    assert_agrees(loss, *[(tf.eye(size), tf.eye(size)[:, :width]) for size, width in [(2, 2), (3, 3), (4, 4), (4, 1)]])


@dataclasses.dataclass(frozen=True)
class Settings:
    scale: float
    token: str = dataclasses.field(default="secret", repr=False)


@agrees_with_breaks
def test_frozen_record_keeps_its_identity(jit):
    default, other = Settings(2.0), Settings(2.0)
    compare, choose = jit(lambda x, given: x + (given is default)), jit(lambda given: (given, default))
    return [(compare(c(0), it), choose(it)[0] is it, choose(it)[1] is default) for it in (default, other)]


@agrees_with_breaks
def test_identity_of_a_tensor_argument(jit):
    known, other = c(1), c(1)
    by_id, by_reference = {id(known): 10}, {known.ref()}
    functions = [jit(lambda x: x + by_id.get(id(x), 0)), jit(lambda x: x + (x.ref() in by_reference))]
    return [f(x) for f in functions for x in (known, other, known)]


@pytest.mark.parametrize(
    "describe",
    [
        lambda x: f"{Settings(float(x))}",
        lambda x: f"{[int(at) for at in tf.range(x)]}",
        lambda x: f"{float(x) * np.inf - np.inf} {float(x) * np.inf - np.inf:+.2f}",
        lambda x: str(KeyError(f"no level {int(x)}")),
    ],
)
def test_text_of_python_values(describe):
    assert_agrees(describe, (c(2),), (c(3),), may_break=True)


def test_int_of_a_large_unsigned_tensor():
    assert_agrees(lambda x: int(x) % 10, (c(5, tf.uint64),), (c(2**63 + 5, tf.uint64),), may_break=True)


def test_numpy_float_stays_one():
    assert_agrees(lambda x: np.float64(1) if x > 0 else np.float64(2), (c(1),), (c(0),))


def test_case_passes_python_values_on():
    def f(x):
        first = tf.switch_case(x, [lambda: ("warm", 0.1), lambda: ("cold", 0.2)])
        return first, tf.case([(x > 1, lambda: "large"), (x > 0, lambda: "small")], lambda: None)

    assert_agrees(f, *[(c(value),) for value in (-1, 0, 1, 2)])


def test_numpy_underflow_raises_when_asked_to():
    with np.errstate(under="raise"):
        assert_agrees(lambda values: values * 1e-300, (np.array([1e-300]),), may_break=True)


@agrees_with_breaks
def test_exception_that_the_caller_is_handling(jit):
    f = jit(lambda x: x + (sys.exception() is not None))
    before = f(c(0))
    try:
        raise ValueError
    except ValueError:
        during = f(c(0))
    return before, during, f(c(0))


@agrees_with_breaks
def test_small_cache_that_is_cleared(jit):
    table = {0: 0, 1: 1}
    look_up = functools.lru_cache(maxsize=1)(lambda key: table[key])
    f = jit(lambda x: x + look_up(1))
    before = [look_up(0), f(c(0)), f(c(0)), f(c(0))]
    table[1] = 5
    look_up.cache_clear()
    return before, f(c(0))


@agrees
def test_empty_setting_of_a_layer_is_filled(jit):
    layer = keras.layers.Lambda(lambda x, scale=1.0: x * scale)
    layer(c([1.0]))
    f = jit(lambda x: layer(x))
    before = f(c([2.0]))
    layer.arguments["scale"] = 3.0
    return before, f(c([2.0]))


def test_file_is_read_again_after_it_is_written(tmp_path):
    path = str(tmp_path / "note")

    def f(text):
        tf.io.write_file(path, "old")
        before = tf.io.read_file(path)
        tf.io.write_file(path, text)
        return before, tf.io.read_file(path)

    assert_agrees(f, (c("new"),), may_break=True)


class Phase(enum.IntEnum):
    DECAY = 3


@pytest.mark.parametrize("use", [lambda n: n == Phase.DECAY, lambda n: b"." * n, lambda n: n == fractions.Fraction(4)])
def test_number_that_has_become_an_input_meets_another_type(use):
    assert_agrees(use, *[(n,) for n in range(6)], may_break=True)


@pytest.mark.parametrize(
    "read",
    [
        lambda x: np.shape(x),
        lambda x: keras.ops.shape(x),
        lambda x: list(operator.attrgetter("shape")(x)),
        lambda x: list(tf.TensorSpec.from_tensor(x).shape),
        lambda x: list(tf.RaggedTensor.from_tensor(x).shape),
        lambda x: f"{[x.shape]}",
    ],
)
def test_size_that_varies_is_never_none(read):
    assert_agrees(read, *[(tf.ones([2, size]),) for size in range(2, 7)], may_break=True)


def test_reversed_list_shows_what_the_loop_changes():
    def returns(rewards):
        totals = list(rewards)
        for at, total in zip(range(len(totals) - 1, 0, -1), reversed(totals), strict=False):
            totals[at - 1] += total
        return totals

    assert_agrees(returns, ([c(1.0), c(2.0), c(3.0)],))


@agrees_with_breaks
def test_item_that_is_not_picked_has_no_gradient(jit):
    weights = [tf.Variable(1.0), tf.Variable(2.0)]

    def least(x):
        return sorted([weights[0] * x, weights[1] * x])[0]

    def gradients(loss, x):
        with tf.GradientTape() as tape:
            value = loss(x)
        return tape.gradient(value, weights)

    return jit(gradients)(least, c(1.0)), gradients(jit(least), c(-1.0))


@pytest.mark.parametrize("use", [lambda names: names[0], lambda names: tf.strings.length(names), lambda names: names])
def test_numpy_strings(use):
    eager, converted = (f(np.array(["cat", "mouse"])) for f in (use, autoconvert.convert(use)))
    assert repr(eager) == repr(converted)


def test_mean_of_numpy_ints():
    assert_agrees(lambda values: statistics.mean([values[0], values[1]]), (np.array([1, 2]),), may_break=True)


@agrees
def test_results_keep_their_identity_and_options(jit):
    state = {}

    @jit
    def f(values):
        state["scaled"] = scaled = values * 2
        return scaled, tf.Variable(1.0, name="gain", constraint=tf.abs)

    scaled, variable = f(np.ones(2))
    return scaled is state["scaled"], variable.name, variable.constraint is tf.abs


@agrees_with_breaks
def test_record_that_is_a_key_by_its_identity(jit):
    job = dataclasses.make_dataclass("Job", ["size"], eq=False)(1)
    priorities, queue = {job: 5}, [job]
    return jit(lambda given: priorities.get(given, 0))(job), jit(lambda given: given in queue)(job)


@agrees_with_breaks
def test_scopes_of_the_caller(jit):
    layer = keras.layers.Dense(1, kernel_initializer="ones", use_bias=False)
    layer.build([1, 1])
    f, logarithm = jit(lambda x: tf.math.log(layer(x))), jit(lambda x: x + np.log(0.0))
    seen = [f(c([[1.0]])), f(c([[-1.0]]))]
    with keras.StatelessScope([(layer.kernel, c([[3.0]]))]):
        seen.append(f(c([[1.0]])))
    tf.debugging.enable_check_numerics()
    try:
        seen.append(raised_or_returned(f, c([[-1.0]])))
    finally:
        tf.debugging.disable_check_numerics()
    for handling in ("ignore", "raise"):
        with np.errstate(divide=handling):
            seen.append(raised_or_returned(logarithm, c(1.0)))
    return seen


@agrees_with_breaks
def test_dataset_whose_generator_shares_state(jit):
    state = {"epochs": 0}

    def batches():
        state["epochs"] += 1
        yield 1.0

    dataset = tf.data.Dataset.from_generator(batches, output_signature=tf.TensorSpec([])).map(lambda x: x * 2)
    passed, reached = jit(lambda given: sum(given) + state["epochs"]), jit(lambda: sum(dataset) + state["epochs"])
    return [(passed(dataset), reached()) for _ in range(2)]


@agrees
def test_wrapped_layer_is_replaced(jit):
    layer = keras.layers.TimeDistributed(keras.layers.ReLU())
    layer(c([[[1.0]]]))
    f = jit(lambda x: layer(x))
    before = f(c([[[-1.0]]]))
    object.__setattr__(layer, "layer", keras.layers.Identity())
    return before, f(c([[[-1.0]]]))


@agrees_with_breaks
def test_global_generators_are_replaced(jit):
    f, seen = jit(lambda: (tf.random.get_global_generator().normal([]), keras.random.normal([]))), []
    for seed in (1, 2):
        tf.random.set_global_generator(tf.random.Generator.from_seed(seed))
        keras.utils.set_random_seed(seed)
        seen += [f(), f(), f()]
    tf.random.set_seed(None)
    return seen


@agrees
def test_parts_of_a_layer_are_replaced(jit):
    scaling = keras.layers.Lambda(lambda x, scale: x * scale, arguments={"scale": c(2.0)})
    model, limit = keras.Sequential([keras.Input([1]), scaling, keras.layers.ReLU()]), keras.constraints.MaxNorm(9.0)
    f = jit(lambda x: limit(model(x)))
    changes = [
        lambda: scaling.arguments.update({"scale": c(3.0)}),
        lambda: setattr(model.layers[1], "call", lambda x: -x),
        lambda: setattr(limit, "max_value", 1.0),
    ]
    return [(f(c([[1.0]])), change())[0] for change in changes], f(c([[1.0]]))


def test_equal_constants_of_other_types():
    values = [frozenset([1]), frozenset([1.0]), {(1,): 0}, {(1.0,): 0}]
    assert_agrees(lambda items: tf.constant(list(items)), *[(value,) for value in values], may_break=True)


def test_format_with_too_many_values():
    assert_agrees(lambda x: "step %d" % (int(x), int(x)), (c(1),), may_break=True)  # noqa: F507, UP031


def test_numpy_cast_that_overflows():
    with np.errstate(over="raise"):
        assert_agrees(lambda values: values.astype("float16"), (np.array([1.0]),), (np.array([1e9]),), may_break=True)


@agrees_with_breaks
def test_attribute_of_a_tensor_argument(jit):
    jit(lambda given: setattr(given, "tag", "seen"))(x := c(1.0) + 1)
    return x.tag


@agrees_with_breaks
def test_two_streams_that_share_a_file(jit):
    def report(x):
        print("start", int(x))
        print("warning", file=sys.stderr)
        print("end")

    with contextlib.redirect_stdout(log := io.StringIO()), contextlib.redirect_stderr(log):
        jit(report)(c(1))
    return log.getvalue()
