"""What the optimiser compiles, and when."""

import contextlib

import pytest
import tensorflow as tf
from oracle import assert_agrees, assert_same, c

from autoconvert import convert, explain


def regions(function):
    return [region for plan in function.dispatcher.plans() for region in plan.regions()]


def smooth(xs):
    level = 0.0
    for x in xs:
        level = 0.9 * level + x if x > 0 else level / 2
    return level


def test_hot_loop_is_compiled_but_not_on_its_first_call():
    f, xs = convert(smooth), tf.ones(5000)
    f(xs)
    assert not regions(f)
    assert_same(f(xs), 10.0)
    assert regions(f)


def test_jit_compile_false_turns_xla_off(compile_at_once):
    assert not regions(assert_agrees(smooth, (tf.ones(9),), jit_compile=False))


def test_many_lengths_share_one_compile(compile_at_once):
    f = assert_agrees(smooth, *[(tf.sin(tf.range(float(length))),) for length in range(1, 40)])
    assert len(regions(f)) == 3


def test_loop_beside_a_string_op_falls_back_on_its_own(compile_at_once):
    steps = tf.Variable(0)

    def f(xs, n):
        total = 0.0
        for i in tf.range(n):
            total += xs[i]
            steps.assign_add(1)
        return tf.strings.as_string(total)

    converted = convert(f)
    assert converted(tf.ones(4), c(4)) == f(tf.ones(4), c(4)) and regions(converted)
    with pytest.raises(tf.errors.InvalidArgumentError):
        converted(tf.ones(4), c(6))
    assert steps == 12


def test_body_of_a_dataset_loop_is_compiled(compile_at_once):
    def f(dataset):
        total = 0.0
        for row in dataset:
            total += smooth(row)
        return total

    assert regions(assert_agrees(f, (tf.data.Dataset.from_tensor_slices(tf.ones([3, 40])),)))


def test_buffer_grows_with_the_list(compile_at_once):
    def f(n):
        items = []
        for i in tf.range(n):
            items.append(i * i)
        return tf.stack(items)

    converted = assert_agrees(f, *[(c(n),) for n in (3, 100, 100, 100, 90)])
    assert converted.dispatcher.fallbacks() == 1 and regions(converted)


def test_speculation_that_keeps_failing_stops(compile_at_once):
    f = assert_agrees(tf.reduce_max, *[(c([1.0, float("nan")]),)] * 20)
    assert f.dispatcher.fallbacks() == 5


def test_independent_iterations_are_vectorised_with_their_checks(compile_at_once):
    def f(table, ids):
        out = tf.TensorArray(tf.float32, size=4)
        for i in tf.range(4):
            out = out.write(i, table[ids[i]] if ids[i] != 9 else c(0.0))
        return out.stack()

    calls = [(c([1.0, 2.0]), c(ids)) for ids in ([0, 1, 9, 0], [0, 1, 5, 0])]
    converted = assert_agrees(f, *calls)
    assert explain(f, *calls[0]).statements[0].vectorised and converted.dispatcher.fallbacks() == 1


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: x @ x, "MatMul"),
        (lambda x: x + tf.random.gamma([], 2.0), "RandomGamma"),
        (lambda x: x[x > 0], "Where"),
    ],
)
def test_left_to_tensorflows_kernels(function, op):
    report = explain(function, tf.ones([512, 512]))
    assert report.compiled == "nothing" and op in [obstacle.op for obstacle in report.obstacles]


def test_sparse_update_of_a_large_table_stays_in_place():
    table = tf.Variable(tf.zeros([100_000, 4]))
    assert (
        explain(lambda rows: table.scatter_add(tf.IndexedSlices(tf.ones([2, 4]), rows)), c([1, 2])).compiled
        == "nothing"
    )


def test_division_by_a_constant_is_not_a_multiplication(compile_at_once):
    f = assert_agrees(lambda xs: tf.floor(xs / 49.0), (49.0 * tf.range(2000.0),))
    assert regions(f)


def test_square_and_its_gradient_need_no_power():
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.reduce_sum(x**2)
        return y, tape.gradient(y, x)

    graph = assert_agrees(f, (c([-3.0, 0.0, 0.5]),)).get_concrete_function(tf.ones(3)).graph
    assert [op.outputs[0].consumers() for op in graph.get_operations() if op.type == "Pow"] == [[], []]


def test_one_long_call_is_compiled_at_once():
    def f(n):
        total = 0.0
        for i in tf.range(n):
            total += tf.cast(i % 2, tf.float32)
        return total

    converted = convert(f)
    assert converted(c(10)) == 5 and not regions(converted)
    assert converted(c(1_000_000)) == 500_000 and regions(converted)


def test_dataset_loop_is_compiled_for_its_usual_batch(compile_at_once):
    def f(dataset):
        total = 0.0
        for batch in dataset:
            total += smooth(tf.reshape(batch, [-1]))
        return total

    rows = tf.data.Dataset.from_tensor_slices(tf.sin(tf.range(70.0)))
    assert regions(assert_agrees(f, (rows.batch(32),), (rows.batch(32),), (rows.batch(9),)))


def walk(x, index):
    for _ in tf.range(3):
        x += tf.random.normal([2]) if tf.random.uniform([]) > 0.5 else tf.random.uniform([2])
    return x[index], tf.random.uniform([], 0, 99, tf.int32), tf.random.categorical([x], 2)


def test_random_stream_is_the_same_on_every_plan(compile_at_once):
    def draws(**options):
        f, results = convert(walk, **options), []
        for call, x in enumerate([0.0, 0.0, float("inf"), 0.0, 0.0, 0.0]):
            if call % 5 == 0:
                tf.random.set_seed(3)
            with tf.GradientTape() if call == 3 else contextlib.nullcontext():
                results.append(f(tf.fill([2], x), c(1)))
        return f, results

    compiled, results = draws()
    assert regions(compiled) and compiled.dispatcher.fallbacks() == 1
    assert_same(draws(jit_compile=False)[1], results)
    assert_same(results[0], results[5])
    assert len({float(results[call][0]) for call in (0, 1, 3, 4)}) == 4


def test_generator_and_seeded_ops_give_eagers_numbers(compile_at_once):
    def draws(decorate):
        tf.random.set_seed(5)
        generator = tf.random.Generator.from_seed(1)
        f = decorate(
            lambda: [generator.normal([3]), generator.uniform([], 0, 9, tf.int32), tf.random.normal([3], seed=2)]
        )
        return f, [f() for _ in range(3)]

    converted, results = draws(convert)
    assert regions(converted)
    assert_same(draws(lambda function: function)[1], results)


def test_seeded_draws_never_repeat_each_other():
    def noise(step):
        return [tf.random.uniform([]), *(tf.random.uniform([]) for _ in tf.range(9))]

    def draws():
        tf.random.set_seed(3)
        return [float(value) for f in functions for step in range(4) for value in f(step)]

    functions = convert(noise), convert(noise)
    first = draws()
    assert len(set(first)) == 80 and draws() == first


def test_seeding_inside_the_function_takes_effect_on_every_call():
    f = convert(lambda: (tf.random.set_seed(1), tf.random.uniform([]))[1])
    assert f() == f() == f()


def test_outer_tape_sees_the_variables_of_a_function_that_draws():
    weights = tf.Variable(tf.ones(50))

    @convert
    def f(steps):
        total = tf.zeros(50)
        for _ in tf.range(steps):
            total += tf.nn.dropout(weights, 0.5)
        return total

    f(c(3))
    with tf.GradientTape() as tape:
        total = f(c(3))
    assert_same(total, tape.gradient(total, weights))


def test_loop_that_counts_to_infinity():
    def f(position, end):
        while position < end:
            position += 1e38
        return position

    assert_agrees(f, (c(0.0), c(float("inf"))), (c(0.0), c(float("nan"))))


@pytest.mark.parametrize(
    "draw",
    [
        lambda: tf.random.shuffle(c(["a", "b", "c"]), seed=1),
        lambda: tf.random.shuffle(c([[True], [False], [False]]), seed=1),
        lambda: tf.random.shuffle(c(1.0), seed=1),
        lambda: tf.random.uniform([3], dtype=tf.float16, seed=1),
        lambda: tf.random.normal([3], dtype=tf.bfloat16, seed=1),
        lambda: tf.random.truncated_normal([3], dtype=tf.float64, seed=1),
        lambda: tf.random.uniform([0], 0, 0, tf.int64, seed=1),
        lambda: tf.random.uniform([2], 5, 1, tf.int32, seed=1),
        lambda: tf.shape(tf.random.categorical(tf.ones([2, 3], tf.float16), 0)),
    ],
)
def test_seeded_op_of_any_dtype_begins_as_eagers_does(draw, compile_at_once):
    tf.random.set_seed(4)
    assert_agrees(draw, ())
