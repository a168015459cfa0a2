"""No program can tell that a number, a size or a record has been replaced by a stand-in or a copy."""

import dataclasses
import functools
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, c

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
