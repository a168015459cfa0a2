"""What a graph's inputs would hide: which arguments are one object, and which are NumPy arrays."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, assert_same, assert_values, c

from autoconvert import convert

x, y = c([1.0, 2.0]), c([1.0, 2.0])


def test_one_tensor_passed_twice():
    f = assert_agrees(lambda query, key: query * 2 if query is key else query, (x, x), (x, y), (y, y), (y, x))
    assert f.experimental_get_tracing_count() == 2


def test_argument_that_is_an_outside_tensor():
    assert_agrees(lambda mask: mask + 1 if mask is x else mask, (y,), (x,), (y,))


def test_passing_a_tensor_twice_costs_no_trace_unless_the_function_can_tell():
    assert assert_agrees(lambda a, b: a + b, (x, x), (x, y)).experimental_get_tracing_count() == 1


def test_gradient_for_a_tensor_passed_twice():
    def f(a, b):
        with tf.GradientTape() as tape:
            tape.watch(a)
            product = a * b
        return tape.gradient(product, a)

    assert_agrees(f, (x, y), (x, x), (y, x))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: 1 if isinstance(a, np.ndarray) else 2,
        lambda a: [tf.is_tensor(a), tf.is_tensor(tf.convert_to_tensor(a))],
        lambda a: type(a) is np.ndarray,
    ],
)
def test_array_argument_says_what_it_is(function):
    array = np.ones(2, np.float32)
    assert assert_agrees(function, (array,), (x,), (array + 1,), (y,)).experimental_get_tracing_count() == 2


@pytest.mark.parametrize("function", [lambda a: x * a, lambda a: x + a.sum(), lambda a: x * np.median(a)])
def test_function_that_needs_the_array_itself(function):
    assert_agrees(function, (np.array([1.0, 5.0]),), (np.array([2.0, 3.0]),), may_break=True)


@agrees_with_breaks
def test_array_argument_changed_in_place(jit):
    @jit
    def scale(batch):
        batch /= 2
        return x * batch

    batch = np.array([4.0, 8.0], np.float32)
    return scale(batch), scale(batch), batch


@agrees_with_breaks
def test_array_argument_changed_through_a_view(jit):
    @jit
    def centre(rows):
        first = rows[:1]
        first *= 2
        for row in rows:
            row -= 1

    rows = np.ones([2, 2], np.float32)
    return centre(rows), centre(rows), rows


def test_a_mistake_does_not_make_later_arrays_constants():
    f = convert(lambda a: tf.reshape(a, [2]) * 2)
    with pytest.raises(tf.errors.InvalidArgumentError):
        f(np.ones(3))
    f(np.ones(2))
    count = f.experimental_get_tracing_count()
    assert f(np.zeros(2))[0] == 0 and f.experimental_get_tracing_count() == count


def test_equal_keys_and_numbers_that_differ():
    assert_agrees(lambda table: [type(key).__name__ for key in table], ({1: x},), ({True: x},), ({1.0: x},))
    assert_agrees(lambda z: repr(z), (complex(1, np.nan),), (np.nan,), (-0.0,), (0.0,))


def test_gradient_for_an_argument_that_is_outside_state_too():
    def f(a):
        with tf.GradientTape() as tape:
            tape.watch(a)
            product = a * x
        return tape.gradient(product, a)

    assert_agrees(f, (y,), (x,), (y,))


@agrees
def test_stored_argument_is_the_callers_object(jit):
    state, array = {"last": None}, np.ones(2)

    @jit
    def f(a):
        is_repeated, state["last"] = a is state["last"], a
        return is_repeated

    return [f(a) for a in (x, x, y, y, array)], state["last"] is array


def test_array_that_fails_as_a_tensor_only_in_a_loop():
    def f(values):
        total = c(0.0)
        for value in values:
            total += value
        return total

    assert_agrees(f, (np.arange(20.0),))


ARRAYS = [np.arange(6.0).reshape(2, 3), np.arange(6.0, dtype=np.float32).reshape(2, 3), np.arange(6).reshape(2, 3)]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: array.dtype.name)
@pytest.mark.parametrize(
    "function",
    [
        lambda a: a,
        lambda a: (a * 2 + 0.5, a / 3, -a, a**2, a > 1, a @ a.T, a[0] @ a[1]),
        lambda a: (a[1, -1], a[0, 1] * 2, a.reshape(3, 2) + 1, a.astype(np.float64), a.shape, len(a), str(a.dtype)),
        lambda a: (a + tf.ones(3), tf.ones(3) * a, tf.convert_to_tensor(a, tf.float32), tf.add(tf.ones(3), a)),
        lambda a: [row * 2 if row[0] > 1 else row + 0 for row in a],
        lambda a: a + 0 if tf.reduce_sum(a) > 20 else a + tf.ones(3),
        lambda a: (a[c(1)] * 1, int(a[0, 0]), 4 in a),
    ],
)
def test_array_argument_keeps_numpys_meaning_in_one_trace(function, array):
    def kinds(result):
        return [(type(leaf), getattr(leaf, "dtype", None)) for leaf in tf.nest.flatten(result)]

    f = convert(function, fullgraph=True)
    for step in range(3):
        assert_same(function(array + step), f(array + step))
        assert kinds(function(array + step)) == kinds(f(array + step))
    assert f.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("function", [lambda a: a[:1], lambda a: a[5], lambda a: a // 0.1, lambda a: np.sort(a) * x])
def test_rest_of_numpy_runs_in_python_and_costs_no_trace_per_call(function):
    f = assert_agrees(function, *[(np.arange(2.0) + step,) for step in range(12)], may_break=True)
    assert f.experimental_get_tracing_count() <= 4


def test_view_of_an_argument_is_a_view():
    array = np.zeros(2)
    convert(lambda a: a[:1])(array)[0] = 1
    assert array[0] == 1


def test_array_that_is_used_as_only_a_tensor_can_be():
    f = convert(lambda a: tf.zeros((a * 2).shape.as_list()) + a.shape.rank, fullgraph=True)
    assert_values([f(np.ones(2) * step) for step in range(3)], [[1.0, 1.0]] * 3)


def test_frozen_record_costs_one_trace():
    point = dataclasses.make_dataclass("Point", ["x"], frozen=True)
    f = assert_agrees(lambda it: it.x * 2, *[(point(x + step),) for step in range(6)])
    assert f.experimental_get_tracing_count() == 1
