"""What the optimiser compiles, and when."""

import contextlib
import pathlib
import subprocess
import sys
import threading
import time

import pytest
import tensorflow as tf
from oracle import assert_agrees, assert_same, assert_values, c, eager_ops

from autoconvert import convert, explain
from autoconvert.operators.state.threads import OwnThread
from autoconvert.optimiser import compiling, plan


def clusters(function):
    return [cluster for plan in function.dispatcher.plans() for cluster in plan.clusters()]


def smooth(xs):
    level = 0.0
    for x in xs:
        level = 0.9 * level + x if x > 0 else level / 2
    return level


def calls_until_compiled(f, *args):
    return next(count for count in range(1, 10_000) if (f(*args), clusters(f))[1])


def test_plan_changes_at_the_same_call_however_long_the_compile_takes(monkeypatch):
    prompt = calls_until_compiled(convert(smooth), tf.ones(200))
    compile_program, threads = plan.compile_program, []

    def slowly(*args):
        threads.append(threading.current_thread())
        time.sleep(0.5)
        return compile_program(*args)

    monkeypatch.setattr(plan, "compile_program", slowly)
    assert calls_until_compiled(f := convert(smooth), tf.ones(200)) == prompt > 2
    assert threads != [threading.current_thread()]
    assert_values(f(tf.ones(200)), 10.0)


def test_shapes_that_are_seldom_used_are_not_compiled():
    f = convert(lambda x: tf.tanh(x) * 2, reduce_retracing=True)
    for size in list(range(1, 40)) * 20:
        f(tf.ones(size))
    assert not clusters(f) and not any(type(thread) is OwnThread for thread in threading.enumerate())


@pytest.mark.parametrize("jit_compile", [None, True, False])
def test_warm_up_changes_no_variable(jit_compile):
    total = tf.Variable(0.0)
    f = convert(lambda xs: total.assign_add(smooth(xs)) + 0, jit_compile=jit_compile)
    f.warm_up(xs=tf.ones(2))
    assert total == 0 and bool(clusters(f)) == (jit_compile is None)
    assert f(tf.ones(2)) == 1.9 and f.experimental_get_tracing_count() == 1


def test_warm_up_of_a_function_with_a_break():
    f = convert(lambda x: tf.tanh(tf.tanh(x) * 2 + 1).numpy().sum())
    f.warm_up(tf.ones(2))
    assert "Tanh" not in eager_ops(f, tf.ones(2))


@pytest.mark.parametrize("stage", ["_rewrite", "run"])
def test_failure_of_the_optimiser_is_reported_and_the_plain_graph_answers(stage, monkeypatch):
    def fail(*args):
        raise tf.errors.ResourceExhaustedError(None, None, "out of memory")

    monkeypatch.undo()
    monkeypatch.setattr(plan, "HOT", 0.0)
    monkeypatch.setattr(compiling if stage == "_rewrite" else compiling.Whole, stage, fail)
    f = assert_agrees(smooth, (tf.ones(3),), (tf.ones(3),))
    assert "out of memory" in explain(f, tf.ones(3)).failures[0] and not clusters(f)


def test_each_buffer_is_sized_by_its_own_loop(compile_at_once):
    def f(frame, steps, shots):
        phase, frames = 0.0, []
        for _ in tf.range(steps):
            phase = tf.cos(phase)
        for _ in tf.range(shots):
            frames.append(frame * phase)
        return tf.stack(frames)

    (cluster,) = clusters(assert_agrees(f, (tf.ones([256, 256]), c(5000), c(3))))
    assert list(cluster.emitter.rooms.values()) == [4]


def test_counted_loop_without_checks_has_no_flag(compile_at_once):
    def f(x):
        for _ in tf.range(50):
            x = tf.sin(x)
        return x

    (cluster,) = clusters(assert_agrees(f, (c(1.0),)))
    assert not cluster.has_flag and '"known_trip_count":{"n":"50"}' in cluster.function.lower([c(1.0)], "optimized_hlo")


def test_process_exits_with_its_status_while_it_compiles():
    script = pathlib.Path(__file__).with_name("exit_while_compiling.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (7, "compiling\n")


def test_jit_compile_false_turns_xla_off(compile_at_once):
    assert not clusters(assert_agrees(smooth, (tf.ones(9),), jit_compile=False))


def test_many_lengths_share_one_compile(compile_at_once):
    f = assert_agrees(smooth, *[(tf.sin(tf.range(float(length))),) for length in range(1, 40)], numbers_merge=True)
    assert len(clusters(f)) == 3


def test_loop_beside_a_string_op_falls_back_on_its_own(compile_at_once):
    steps = tf.Variable(0)

    def f(xs, n):
        total = 0.0
        for i in tf.range(n):
            total += xs[i]
            steps.assign_add(1)
        return tf.strings.as_string(total)

    converted = convert(f)
    assert converted(tf.ones(4), c(4)) == f(tf.ones(4), c(4)) and clusters(converted)
    with pytest.raises(tf.errors.InvalidArgumentError):
        converted(tf.ones(4), c(6))
    assert steps == 12


def test_body_of_a_dataset_loop_is_compiled(compile_at_once):
    def f(dataset):
        total = 0.0
        for row in dataset:
            total += smooth(row)
        return total

    assert clusters(assert_agrees(f, (tf.data.Dataset.from_tensor_slices(tf.ones([3, 40])),)))


def test_buffer_grows_with_the_list(compile_at_once):
    def f(n):
        items = []
        for i in tf.range(n):
            items.append(i * i)
        return tf.stack(items)

    converted = assert_agrees(f, *[(c(n),) for n in (3, 100, 100, 100, 90)])
    assert converted.dispatcher.fallbacks() == 1 and clusters(converted)


def test_speculation_that_keeps_failing_stops(compile_at_once):
    f = assert_agrees(tf.reduce_max, *[(c([1.0, float("nan")]),)] * 20)
    assert f.dispatcher.fallbacks() == 5


def test_speculation_starts_again_when_the_inputs_recover(compile_at_once):
    f = assert_agrees(tf.reduce_max, *[(c([1.0, float("nan")]),)] * 20, *[(c([1.0, 2.0]),)] * 40)
    assert ["compiled" in name for name in eager_ops(f, c([1.0, 2.0]), with_graphs=True)] == [True]


def test_part_that_keeps_failing_rests(compile_at_once):
    def f(x):
        for _ in range(40):
            x = tf.sin(x) + tf.reduce_max(x)
        return tf.strings.as_string(x)

    converted = assert_agrees(f, *[(c([1.0, float("nan")]),)] * 30)
    assert clusters(converted) and converted.dispatcher.fallbacks() == 8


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
        (lambda x: tf.linalg.cholesky(x), "Cholesky"),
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
    assert clusters(f)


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
    assert converted(c(10)) == 5 and not clusters(converted)
    assert converted(c(1_000_000)) == 500_000 and clusters(converted)


def test_dataset_loop_is_compiled_for_its_usual_batch(compile_at_once):
    def f(dataset):
        total = 0.0
        for batch in dataset:
            total += smooth(tf.reshape(batch, [-1]))
        return total

    rows = tf.data.Dataset.from_tensor_slices(tf.sin(tf.range(70.0)))
    assert clusters(assert_agrees(f, (rows.batch(32),), (rows.batch(32),), (rows.batch(9),)))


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
    assert clusters(compiled) and compiled.dispatcher.fallbacks() == 1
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
    assert clusters(converted)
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
