"""Programs that tempt an optimiser into differing from eager execution.

Loops are long and cheap, and are called several times, so that an optimiser would engage.
Most cases warm up on harmless inputs and only then pass the input that springs the trap.
"""

import sys

import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, assert_agrees, c, outcome, printed

from autoconvert import convert, explain

pytestmark = pytest.mark.usefixtures("compile_at_once")

N = 200
NAN = float("nan")


def warm(f, *args):
    return [f(*args) for _ in range(3)]


def gradient(f, x, *args):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = f(x, *args)
    return y, tape.gradient(y, x)


# Compiling a loop: errors that a compiled kernel does not raise


@agrees
def test_index_out_of_range(jit):
    @jit
    def f(xs, n):
        total = c(0.0)
        for i in tf.range(n):
            total = total * 0.5 + xs[i]
        return total

    xs = tf.range(N, dtype=tf.float32)
    return [warm(f, xs, c(N)), outcome(f, xs, c(N + 1)), f(xs, c(N - 1))]


@agrees
def test_gather_negative_index(jit):
    @jit
    def f(links, node):
        for _ in tf.range(N):
            node = tf.gather(links, node)
        return node

    return [warm(f, c([1, 2, 0]), c(0)), outcome(f, c([1, 2, -1]), c(0))]


@agrees
def test_scatter_out_of_range(jit):
    @jit
    def f(modulus):
        counts = tf.zeros([4], tf.int32)
        for i in tf.range(N):
            counts = tf.tensor_scatter_nd_add(counts, [[i % modulus]], [1])
        return counts

    return [warm(f, c(4)), outcome(f, c(5))]


@agrees
def test_tensor_array_read_past_end(jit):
    @jit
    def f(xs, ahead):
        array = tf.TensorArray(tf.int32, size=N, clear_after_read=False).unstack(xs)
        total = c(0)
        for i in tf.range(N):
            total += array.read(i + ahead)
        return total

    return [warm(f, tf.range(N), c(0)), outcome(f, tf.range(N), c(1))]


@agrees
def test_integer_division_by_zero(jit):
    @jit
    def f(pole):
        total = c(0)
        for i in tf.range(N):
            total += 1000 // (i - pole)
        return total

    return [warm(f, c(-1)), outcome(f, c(150))]


@agrees
def test_debugging_assertion_in_loop(jit):
    @jit
    def f(budget):
        for _ in tf.range(N):
            budget -= 1
            tf.debugging.assert_non_negative(budget)
        return budget

    return [warm(f, c(500)), outcome(f, c(100))]


@agrees
def test_check_numerics_in_loop(jit):
    @jit
    def f(x, rate):
        for _ in tf.range(N):
            x = tf.debugging.check_numerics(x * rate, "diverged")
        return x

    return [warm(f, c(1.0), c(1.01)), outcome(f, c(1.0), c(10.0))]


@agrees
def test_solve_singular_matrix(jit):
    @jit
    def f(matrix):
        x = tf.ones([2, 1])
        for _ in tf.range(N):
            x = tf.linalg.solve(matrix, x + 1.0)
        return x

    return [warm(f, c([[4.0, 1.0], [1.0, 3.0]])), outcome(f, c([[1.0, 2.0], [2.0, 4.0]]))]


@agrees
def test_cross_entropy_label_out_of_range(jit):
    @jit
    def f(logits, classes):
        loss = c(0.0)
        for i in tf.range(N):
            loss += tf.nn.sparse_softmax_cross_entropy_with_logits([i % classes], logits)[0]
        return loss

    logits = c([[1.0, 2.0, 3.0]])
    return [warm(f, logits, c(3)), outcome(f, logits, c(4))]


# Compiling a loop: effects and values that differ


@agrees
def test_tf_print_in_loop(jit):
    @jit
    def f(every):
        total = c(0)
        for i in tf.range(N):
            total += i
            if i % every == 0:
                tf.print(total, output_stream=sys.stdout)
        return total

    return [printed(f, c(every)) for every in (500, 500, 500, 90)]


@agrees
def test_seeded_random_draws_arrive_in_order(jit):
    @jit
    def f(n):
        position = c(0.0)
        for _ in tf.range(n):
            position = 0.5 * position + tf.random.uniform([], seed=3)
        return position

    tf.random.set_seed(1)
    return [warm(f, c(N)), f(c(N + 7))]


@agrees
def test_reseeding_repeats_the_draws(jit):
    """Without an op seed, eager and graph streams differ, so only repeatability is compared."""

    @jit
    def f(n):
        total = c(0)
        for _ in tf.range(n):
            total += tf.random.uniform([], 0, 10**6, tf.int32)
        return total

    runs = []
    for _ in range(3):
        tf.random.set_seed(1)
        runs.append([int(f(c(n))) for n in (N, N, N + 7)])
    return [runs[0] == runs[1] == runs[2], runs[0][0] != runs[0][1]]


@agrees
def test_stateless_random_bits(jit):
    @jit
    def f(key):
        position = tf.zeros([3])
        for i in tf.range(N):
            position += tf.random.stateless_normal([3], tf.stack([key, i]))
        return position

    return [warm(f, c(1)), f(c(2))]


@agrees
def test_argmax_and_argmin_with_nan(jit):
    @jit
    def f(scores):
        total = c(0, tf.int64)
        for _ in tf.range(N):
            total += tf.argmax(scores) + 1000 * tf.argmin(scores)
            scores += 1.0
        return total

    return [warm(f, c([1.0, 2.0, 4.0, 3.0])), f(c([1.0, NAN, 4.0, 3.0])), f(c([1.0, 4.0, 3.0, NAN]))]


@agrees
def test_running_maximum_propagates_nan(jit):
    @jit
    def f(xs):
        peak = c(0.0)
        for i in tf.range(N):
            peak = tf.maximum(peak, xs[i])
        return peak, tf.reduce_min(xs)

    xs = tf.range(N, dtype=tf.float32)
    return [warm(f, xs), f(tf.where(xs == 50, NAN, xs))]


@agrees
def test_last_element_of_masked_tensor(jit):
    @jit
    def f(xs, ceiling):
        total = c(0)
        for i in tf.range(N):
            total += xs[xs < ceiling + i % 2][-1]
        return total

    return [warm(f, c([10, 20, 30]), c(99)), f(c([10, 20, 30]), c(25))]


@agrees
def test_tensor_array_outgrows_initial_size(jit):
    @jit
    def f(n):
        squares = tf.TensorArray(tf.int32, size=N, dynamic_size=True)
        for i in tf.range(n):
            squares = squares.write(i, i * i)
        return squares.stack()[-3:]

    return [warm(f, c(N)), f(c(N + 10))]


@agrees
def test_cast_overflow(jit):
    @jit
    def f(x):
        negatives = c(0)
        for _ in tf.range(N):
            x *= 1.01
            negatives += tf.cast(tf.cast(x, tf.int32) < 0, tf.int32)
        return negatives

    return [warm(f, c(1.0)), f(c(1e9))]


@agrees
def test_rounding_by_adding_large_constant(jit):
    @jit
    def f(x):
        total = c(0.0)
        for _ in tf.range(N):
            total += (x + 12582912.0) - 12582912.0
            x += 1.0
        return total

    return [warm(f, c(0.0)), f(c(0.25))]


@agrees
def test_window_truncated_at_end(jit):
    @jit
    def f(xs, n):
        total = c(0)
        for i in tf.range(n):
            total += tf.reduce_sum(xs[i : i + 4])
        return total

    xs = tf.range(N + 3)
    return [warm(f, xs, c(N)), f(xs, c(N + 3))]


@agrees
def test_strings_in_loop(jit):
    @jit
    def f(every):
        labels = tf.TensorArray(tf.string, size=0, dynamic_size=True)
        for i in tf.range(N):
            if i % every == 0:
                labels = labels.write(labels.size(), tf.strings.as_string(i))
        return labels.stack()

    return [warm(f, c(50)), f(c(70))]


@agrees
def test_gradient_through_unbounded_while(jit):
    @jit
    def f(x, limit):
        y = x
        while y < limit:
            y = y * x
        return y

    return [warm(gradient, f, c(1.01), c(10.0)), gradient(f, c(1.01), c(21.0))]


@agrees
def test_same_variable_passed_twice(jit):
    @jit
    def f(source, target):
        for _ in tf.range(N):
            before = source.read_value()
            target.assign_add(1)
            target.assign_add(source - before)
        return target.read_value()

    a, b = tf.Variable(0), tf.Variable(0)
    return [warm(f, a, b), f(a, a), a, b]


@agrees
def test_updates_before_error_are_kept(jit):
    steps = tf.Variable(0)

    @jit
    def f(xs, n):
        total = c(0)
        for i in tf.range(n):
            total += xs[i]
            steps.assign_add(1)
        return total

    xs = tf.range(N)
    return [warm(f, xs, c(N)), outcome(f, xs, c(N + 50)), steps]


# Turning a branch into a select


@agrees
def test_untaken_branch_has_nan_gradient(jit):
    @jit
    def f(x):
        total = c(0.0)
        for _ in tf.range(N):
            if x > 0:
                total += tf.sqrt(x)
            else:
                total += x * x
        return total

    return [warm(gradient, f, c(4.0)), gradient(f, c(-1.0)), gradient(f, c(0.0))]


@agrees
def test_condition_guards_division_and_index(jit):
    @jit
    def f(xs, divisor):
        total = c(0)
        for i in tf.range(N):
            if divisor != 0:
                total += i // divisor
            total += xs[i] if i < 3 else 1
        return total

    return [warm(f, c([5, 6, 7]), c(3)), f(c([5, 6, 7]), c(0))]


@agrees
def test_branches_of_different_shapes_do_not_broadcast(jit):
    @jit
    def f(xs, cut):
        total = c(0)
        for i in tf.range(N):
            part = xs if i < cut else xs[:1]
            total += tf.reduce_sum(part)
        return total

    return [warm(f, c([1, 2, 3]), c(N)), f(c([1, 2, 3]), c(50))]


# Vectorising a loop


@agrees
def test_dependency_hidden_behind_index(jit):
    @jit
    def f(sources):
        values = tf.ones([N], tf.int32)
        for i in tf.range(N):
            values = tf.tensor_scatter_nd_update(values, [[i]], [values[sources[i]] + 1])
        return values

    return [warm(f, tf.range(N)), f(tf.maximum(tf.range(N) - 1, 0))]


@agrees
def test_dependency_hidden_in_helper_variable(jit):
    ticket = tf.Variable(0)

    def stamp(x):
        return x + ticket.assign_add(1) if x % 2 == 0 else x

    @jit
    def f(xs):
        out = tf.TensorArray(tf.int32, size=N)
        for i in tf.range(N):
            out = out.write(i, stamp(xs[i]))
        return out.stack()

    return [warm(f, tf.range(N) * 2 + 1), f(tf.range(N)), ticket]


@agrees
def test_float_sum_keeps_its_order(jit):
    @jit
    def f(xs):
        total = c(0.0)
        for x in xs:
            total += x
        return total

    ones = tf.ones([N])
    return [warm(f, tf.concat([[1.0], ones, [1.0]], 0)), f(tf.concat([[1e8], ones, [-1e8]], 0))]


@agrees
def test_rows_after_break_are_not_evaluated(jit):
    @jit
    def f(table, ids):
        total = c(0)
        for i in tf.range(N + 1):
            if ids[i] < 0:
                break
            total += tf.gather(table, ids[i])
        return total

    ids = tf.range(N + 1) % 3
    padded = tf.concat([ids[: N - 1], [-1, 99]], 0)
    return [warm(f, c([5, 6, 7]), ids), f(c([5, 6, 7]), padded)]


@agrees
def test_result_of_varying_length_returned_twice(jit):
    f = jit(lambda x: (x[x > 0], x[x > 0]))
    return f(c([1, -2, 3])), f(c([-1, -2, -3]))


@pytest.mark.parametrize("window, padding", [((2, 2), "VALID"), ((3, 2), "VALID"), ((1, 5), "SAME"), ((2, 2), "SAME")])
def test_pooling_and_the_gradient_of_a_first_layer(window, padding):
    def gradients(images, kernel):
        with tf.GradientTape() as tape:
            tape.watch([images, kernel])
            pooled = tf.nn.max_pool2d(tf.nn.conv2d(images, kernel, 1, "VALID"), window, window, padding)
        return pooled, tape.gradient(pooled, [images, kernel])

    # Small whole numbers give many ties, of which the first gets the gradient.
    images, kernel = (np.random.default_rng(0).integers(2, size=shape) for shape in ([2, 8, 7, 2], [2, 3, 2, 3]))
    images, kernel = tf.constant(images, tf.float32), tf.constant(kernel, tf.float32)
    assert_agrees(gradients, (images, kernel), (images / images, kernel), (1 / images, kernel))
    assert window == (2, 2) or explain(gradients, images, kernel).compiled == "all"


@pytest.mark.parametrize("jit_compile", [False, None])
def test_tied_table_is_read_as_it_was_when_it_was_read(jit_compile):
    table = tf.Variable(tf.ones([2**12, 2**6]))

    def tied(ids):
        return tf.gather(table, ids) @ tf.transpose(table[:3]), tf.stop_gradient(table.read_value())

    f = convert(tied, jit_compile=jit_compile)
    scores, before = f(c([1, 2]))
    table.scatter_nd_add([[1]], tf.ones([1, 2**6]))
    assert scores[0, 1] == 64 and before[1, 0] == 1 and f(c([1, 2]))[0][0, 1] == 256
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        f(c([1, -1]))


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("padding", ["VALID", "SAME"])
def test_depthwise_convolution_and_average_pool(stride, padding):
    def gradients(images, kernel):
        with tf.GradientTape() as tape:
            tape.watch([images, kernel])
            filtered = tf.nn.depthwise_conv2d(images, kernel, [1, stride, stride, 1], padding)
            first = tf.nn.conv2d(tf.stop_gradient(images), kernel, stride, padding)
            pooled = tf.nn.avg_pool2d(filtered * first, (2, 3), (2, 3), "VALID")
        return pooled, tape.gradient(pooled, [images, kernel] if stride == 1 else kernel)

    images, kernel = (tf.random.stateless_normal(shape, [1, 2]) for shape in ([2, 9, 8, 3], [2, 3, 3, 1]))
    assert_agrees(gradients, (images, kernel), (images / tf.round(images), kernel), (images, kernel / 0))
    assert explain(gradients, images, kernel).compiled == "all"
