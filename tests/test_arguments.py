"""What a graph's inputs would hide: which arguments are one object, and which are NumPy arrays."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, assert_agrees, c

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
    assert_agrees(function, (np.array([1.0, 5.0]),), (np.array([2.0, 3.0]),))


@agrees
def test_array_argument_changed_in_place(jit):
    @jit
    def scale(batch):
        batch /= 2
        return x * batch

    batch = np.array([4.0, 8.0], np.float32)
    return scale(batch), scale(batch), batch


@agrees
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
