"""What crosses between Python and a graph is the object that it is eagerly, at the time that it is eagerly."""

import functools
import hashlib
import inspect
import operator
import types

import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, c

from autoconvert import do_not_convert


def many(function):
    """Enough calls for regions to have taken over."""
    return [function(c([1.0 + call, 2.0 - call])) for call in range(6)]


@agrees_with_breaks
def test_callers_handler_sees_what_a_callee_did_before_its_kernel_failed(jit):
    state = types.SimpleNamespace(calls=0)

    def log_of(x):
        x.numpy()
        y = x * 2 + 1
        state.calls += 1
        return tf.debugging.check_numerics(tf.math.log(y), "bad") * 2

    @jit
    def f(x):
        try:
            return log_of(x)
        except tf.errors.InvalidArgumentError:
            return state.calls

    return [f(c(x)) for x in (1.0, 2.0, 3.0, 4.0, 5.0, -4.0, 6.0, -7.0)], state.calls


@agrees_with_breaks
def test_property_is_read_before_a_later_update(jit):
    class Model:
        weight = tf.Variable(0.0)

        @property
        def now(self):
            return self.weight.read_value()

    model = Model()

    @jit
    def f(x):
        y = tf.tanh(x.numpy()) * 2 + 1
        return np.subtract(model.now, model.weight.assign_add(tf.reduce_sum(y * y)) * 1.0)

    return many(f)


@agrees_with_breaks
def test_slice_of_a_variable_is_assigned_after_a_break(jit):
    grid = tf.Variable(tf.zeros([2, 2]))

    @jit
    def f(x):
        y = tf.tanh(x.numpy()) * 2 + 1
        grid[0, 1].assign(y.numpy()[0])
        row, z = grid[1], y * y + 1
        row.assign(tf.sin(z.numpy()) * 2 + 1)
        return grid + 0

    return many(f)


@agrees_with_breaks
def test_static_call_method(jit):
    class Activation:
        @staticmethod
        def __call__(x):
            return tf.tanh(x) * 2 + 1

    activation = Activation()
    return many(jit(lambda x: activation(c(x.numpy()))))


@agrees_with_breaks
def test_callback_keeps_the_signature_that_it_wraps(jit):
    def line(t, slope):
        return t * slope

    @functools.wraps(line)
    def wrapper(*args):
        return line(*args)

    @do_not_convert
    def solver(function):
        return list(inspect.signature(function).parameters)

    solver.__module__ = "scipy.optimize"
    return many(jit(lambda x: (x.numpy(), solver(wrapper))))


@agrees_with_breaks
def test_hash_is_updated_by_every_call(jit):
    digest = hashlib.sha256()
    many(jit(lambda x: (digest.update(b"a"), x * 2)))
    return digest.hexdigest()


@agrees_with_breaks
def test_code_that_asks_whether_it_runs_eagerly(jit):
    log = []

    @jit
    def f(x):
        if tf.executing_eagerly():
            log.append(x.numpy())
        return type(x * 2).__name__

    return many(f), log


def test_repr_of_a_slice_with_a_staged_bound():
    assert_agrees(lambda x: repr(slice(0, int(x))), (c(1),), (c(2),))


@agrees
def test_results_share_no_memory_with_an_array_that_is_filled_again(jit):
    f = jit(lambda array: (tf.convert_to_tensor(array), array.astype(np.float32), +array))
    memory = np.zeros(32, np.float32)
    # Only an aligned array can be shared.
    start, results = -memory.ctypes.data % 64 // 4, []
    for value in range(3):
        memory[:] = value
        results.append(f(memory[start : start + 8]))
    return results


@pytest.mark.parametrize("function", [lambda array: array > 2**40, lambda array: array[0, ...]])
def test_array_results_are_numpys(function):
    array = np.int32([1, 2])
    assert type(assert_agrees(function, (array,), may_break=True)(array)) is np.ndarray


@pytest.mark.parametrize("function", [operator.add, operator.matmul, lambda left, right: left.reshape(-1, len(right))])
def test_arrays_of_sizes_that_do_not_match_raise_numpys_error(function):
    sizes = [(2, 2), (3, 3), (4, 4), (5, 5), (6, 1), (5, 3)]
    calls = [(np.ones(left), np.ones(right)) for left, right in sizes]
    assert_agrees(lambda left, right: function(left, right), *calls, may_break=True)


@agrees_with_breaks
def test_numpy_function_that_swallows_errors_sees_the_values(jit):
    weight = tf.Variable([1, 2])
    functions = [lambda x: np.array_equal(x * 1, x), lambda x: np.array_equiv(weight, [1, 2])]
    return [jit(function)(c([1, 2])) for function in functions]
