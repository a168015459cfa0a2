"""Statements that need Python run in Python, and those around them run as graphs."""

import collections
import contextlib
import io
import logging
import random
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees_with_breaks, assert_agrees, assert_same, breaks_met, c, eager_ops, outcome

from autoconvert import ConversionError, convert

X = c([1.0, 2.0])


def work(x):
    return tf.tanh(x * 2 + 1) - tf.sin(x) / 3


def around(x):
    y = tf.tanh(x * 2 + 1)
    scale = float(np.median(y.numpy()))
    return tf.sin(y * scale + 1) / 3


def in_one_line(x):
    return tf.sin(c(np.sort(tf.tanh(x * 2 + 1).numpy())) * 3 + 1)


def in_a_loop(x):
    history = []
    for _ in range(3):
        x = tf.tanh(x * 2 + 1)
        history.append(tf.reduce_sum(x * x + 1).numpy())
    return x, history


def in_both_arms(x):
    if x.numpy()[0] > 0:
        y = tf.tanh(x * 2 + 1)
    else:
        y = tf.sin(x * 2 + 1)
    return tf.cos(y * 2 + 1) if y.numpy()[0] > 0 else y


def in_a_with_block(x):
    with io.StringIO() as file:
        y = tf.tanh(x * 2 + 1)
        file.write("done")
        return tf.sin(y * 2 + 1), file.getvalue()


def in_a_callee(x):
    return work(around(work(x)))


def in_a_comprehension(x):
    return [work(x + shift).numpy() for shift in (1.0, 2.0, 3.0)]


def in_a_new_closure(x):
    gain = x + x * 2 + 1

    def inner(y):
        z = tf.tanh(y * gain + 1)
        return z.numpy()

    return inner(x)


def in_a_generator(x):
    def items(x):
        for _ in range(3):
            x = tf.tanh(x * 2 + 1)
            yield x.numpy()

    return list(items(x))


def in_a_callback(x):
    return list(map(around, [x, x]))


def with_jumps(x):
    file = io.StringIO()
    for step in range(9):
        file.write("step")
        x = x * 2 + 1
        if x[0] < 4:
            x = tf.abs(x * 1 + 0)
            continue
        if x[0] > 20:
            return step, x * 2 + 1 - x
    return None


@pytest.mark.parametrize(
    "function",
    [around, in_one_line, in_a_loop, in_both_arms, in_a_with_block, in_a_callee, in_a_comprehension, in_a_new_closure]
    + [in_a_generator, in_a_callback, with_jumps],
)
def test_statements_around_a_break_are_graphs(function):
    converted = assert_agrees(function, *[(X + step / 100,) for step in range(12)], may_break=True)
    assert eager_ops(converted, X) == []
    with pytest.raises(ConversionError):
        convert(function, fullgraph=True)(X)


def test_tensor_loop_beside_a_break_is_one_graph():
    def f(x):
        limit = int(x.numpy()[0]) * 1000
        total = c(0)
        while total < limit:
            total += 1
        return total

    converted = assert_agrees(f, *[(X,)] * 12, may_break=True)
    assert len(eager_ops(converted, X, with_graphs=True)) <= 2


@agrees_with_breaks
def test_effects_happen_once_in_order_and_only_on_the_path_taken(jit):
    file, total = io.StringIO(), tf.Variable(0.0)

    @jit
    def f(x):
        total.assign_add(tf.reduce_sum(work(x)))
        file.write(f"{total.numpy():.2f} ")
        if tf.math.is_nan(x[0]):
            file.write("nan ")
        return total * 2 + 1 - total

    return [f(x) for x in (X, X, X, X * np.nan)], file.getvalue()


@agrees_with_breaks
def test_pythons_order_of_evaluation_is_kept(jit):
    class Log:
        def __init__(self):
            self.items, self.total = [], 0

        def swap(self, x):
            self.items, self.total = [], 100
            return work(x)

    log, seen = Log(), []

    @jit
    def f(x):
        seen.append(log.items)
        np.save(io.BytesIO(), 1)
        y = work(x)
        log.items.append(log.swap(y))
        log.total = 0
        log.total += int(tf.size(log.swap(y)))
        return log.total

    return [f(X) for _ in range(5)], [len(items) for items in seen]


@agrees_with_breaks
def test_closure_sees_the_variables_of_a_region(jit):
    @jit
    def f(x):
        calls = 0

        def scaled():
            nonlocal calls
            calls += 1
            return work(x) * calls

        results = []
        for _ in range(5):
            x = work(x)
            y = scaled() + calls
            results.append(y.numpy())
        return results

    return [f(X) for _ in range(3)]


def test_rare_arm_costs_only_the_calls_that_take_it():
    file, steps = io.StringIO(), tf.Variable(0)

    @convert
    def f(x):
        steps.assign_add(1)
        if x[0] < 0:
            file.write(str(steps.numpy()))
        return work(x)

    for _ in range(70):
        f(X)
    assert_same(work(-X), f(-X))
    assert (file.getvalue(), int(steps)) == ("71", 71) and len(eager_ops(f, X, with_graphs=True)) == 1


def test_calls_whose_arguments_avoid_the_break_are_one_graph():
    f = convert(lambda x, is_verbose: (work(x).numpy() if is_verbose else work(x), work(x)))
    for step in range(12):
        f(X, step % 6 == 0)
    assert len(eager_ops(f, X, False, with_graphs=True)) == 1 and f.experimental_get_tracing_count() == 2


def test_call_that_builds_something_once_leaves_later_calls_one_graph():
    state = {"noise": None}

    @convert
    def f(x):
        if state["noise"] is None:
            state["noise"] = c(random.random())
        return work(x) + state["noise"]

    assert_same([f(X) for _ in range(3)], [work(X) + state["noise"]] * 3)
    assert not f.fallback.is_permanent and len(eager_ops(f, X, with_graphs=True)) == 1


def test_lines_are_logged_while_a_long_loop_runs(caplog):
    progress, seen = tf.Variable(0), []
    handler, log = logging.Handler(), logging.Logger("progress")
    handler.emit = lambda record: seen.append((record.getMessage(), int(progress), record.funcName))
    log.addHandler(handler)

    def f(n):
        for step in tf.range(n):
            progress.assign_add(step * 0 + 1)
            if step % 10 == 0:
                log.info("step %d", step)
                warnings.warn("slow", stacklevel=1)

    for run in (f, *[convert(f)] * 4):
        seen.clear(), progress.assign(0)
        with pytest.warns(UserWarning, match="slow") as caught:
            run(c(25))
        assert seen == [(f"step {step}", step + 1, "f") for step in (0, 10, 20)]
        assert [warning.filename for warning in caught] == [__file__] * 3


@agrees_with_breaks
def test_handler_sees_what_was_done_before_a_kernel_failed(jit):
    count, state = tf.Variable(0), {"tries": 0}

    @jit
    def f(xs, index):
        stage = "start"
        try:
            count.assign_add(1)
            state["tries"] += 1
            doubled = xs * 2 + 1
            stage = "gather"
            return tf.gather(doubled, index) + 1
        except tf.errors.InvalidArgumentError:
            return stage, doubled

    return [(f(X, c(index)), int(count), state["tries"]) for index in (0, 5, 1, 7, 0, 9, 1, 8)]


@agrees_with_breaks
def test_overflow_after_an_update_repeats_nothing(jit):
    count = tf.Variable(0)

    @jit
    def f(n):
        count.assign_add(1)
        return int(n) ** 5 % 1009

    return [(f(c(n)), int(count)) for n in (2, 10**6, 3, 10**7, 4)]


@agrees_with_breaks
def test_overflow_after_drawing_from_an_iterator_repeats_nothing(jit):
    items = iter(tf.data.Dataset.from_tensor_slices([2, 10**6, 3, 10**7]))
    f = jit(lambda: int(next(items)) ** 5 % 1009)
    return [f() for _ in range(4)]


@pytest.mark.parametrize("is_persistent", [False, True])
def test_break_under_a_tape(is_persistent):
    used, unused, table = tf.Variable([1.0, -2.0]), tf.Variable(1.0), tf.Variable(tf.ones([4, 2]))

    def f(x):
        with tf.GradientTape(is_persistent) as tape:
            hidden = tf.tanh(x * used + tf.gather(table, 1))
            other = hidden * unused
            error = hidden * hidden + 1
            order = np.argsort(error.numpy())
            loss = tf.reduce_sum(tf.gather(error, order) * [1.0, 2.0]) + 1
        gradients = tape.gradient(loss, [used, unused, table, hidden, other])
        return gradients, [type(gradient).__name__ for gradient in gradients]

    converted = assert_agrees(f, *[(X * step,) for step in range(5)], may_break=True)
    assert is_persistent or not {"Tanh", "TanhGrad", "Mul"} & set(eager_ops(converted, X))


@agrees_with_breaks
def test_keras_mask_logits_and_losses_cross_a_break(jit):
    keras.utils.set_random_seed(0)
    embed, pool = keras.layers.Embedding(5, 2, mask_zero=True), keras.layers.GlobalAveragePooling1D()
    head = keras.layers.Dense(2, "softmax", activity_regularizer="l2")

    @jit
    def f(ids):
        vectors = embed(ids + 0)
        vectors.numpy()
        chances = head(pool(vectors) * 5000)
        chances.numpy()
        return keras.losses.sparse_categorical_crossentropy(c([0, 1]), chances) + sum(head.losses)

    return [f(c([[1, 2, 0, 0], [step % 4 + 1, 2, 0, 0]])) for step in range(5)]


def test_what_keeps_retracing_becomes_a_break():
    def encode(tree):
        return work(encode(tree[0]) + encode(tree[1])) if isinstance(tree, tuple) else X

    trees = [0]
    for _ in range(20):
        trees.append((trees[-1], 0))
    f = assert_agrees(encode, *[(tree,) for tree in trees], may_break=True)
    assert f.experimental_get_tracing_count() <= 4 and "new trace" in breaks_met(f)[0]


def test_a_few_kinds_of_call_each_get_a_graph():
    f = convert(lambda x, mode: work(x) * len(mode))
    for mode in ["a", "bb", "ccc", "dddd", "eeeee", "ffffff"] * 3:
        assert_same(work(X) * len(mode), f(X, mode))
    assert f.experimental_get_tracing_count() == 6


def test_tensor_work_that_begins_late_is_found():
    memory = collections.deque()

    def learn():
        return work(X) if len(memory) > 10 else None

    @convert
    def f():
        memory.append(random.random())
        return learn()

    for _ in range(100):
        f()
    assert eager_ops(f) == []


def test_bad_input_raises_eagers_error_and_teaches_nothing():
    f = convert(lambda x: work(tf.reshape(x, [2])))
    assert [outcome(f, tf.ones(3), kind=tf.errors.InvalidArgumentError) for _ in range(5)] == ["raised"] * 5
    assert_same(work(X), f(X))
    assert not breaks_met(f)


def test_fault_of_ours_is_not_hidden_by_a_break(monkeypatch):
    def broken(*args):
        raise ZeroDivisionError("a fault in the tracer")

    monkeypatch.setattr("autoconvert.tracing.recording.finish", broken)
    with pytest.raises(ZeroDivisionError):
        convert(work)(X)
    f = convert(around)
    f(X)
    with pytest.raises(ZeroDivisionError):
        f(X)


@agrees_with_breaks
def test_methods_with_super_defaults_and_suppressed_errors(jit):
    class Base:
        def apply(self, x):
            return work(x)

    class Derived(Base):
        @jit
        def apply(self, x, *more, gain=2.0, **named):
            with contextlib.suppress(KeyError):
                x = super().apply(x) * gain
                x = x * named["missing"]
            return x.numpy(), more

    derived = Derived()
    return [derived.apply(X, step) for step in range(4)]


def test_function_that_only_logs_can_still_be_saved(tmp_path):
    module = tf.Module()
    module.f = convert(lambda x: (logging.getLogger("saved").info("called"), work(x))[1])
    module.f(X)
    tf.saved_model.save(module, tmp_path)
    assert_same(work(X), tf.saved_model.load(tmp_path).f(X))


def test_hot_function_whose_work_stays_in_python_warns_once(caplog):
    namespace = {"work": work}
    exec("def f(x): return work(work(x))", namespace)
    f = convert(namespace["f"])
    with caplog.at_level(logging.WARNING, "autoconvert"):
        for _ in range(1200):
            f(X)
    (record,) = caplog.records
    assert "work in Python" in record.message and "no source" in record.message


@agrees_with_breaks
def test_trace_that_breaks_leaves_no_stand_in_in_a_history(jit):
    history = []

    @jit
    def f(x):
        count = len(history)
        history.append(work(x).numpy())
        return count

    return [f(X) for _ in range(5)], [type(item).__name__ for item in history]


def test_new_model_for_each_few_steps_is_not_traced_for_ever():
    def step(weight, x):
        weight.assign_sub(work(weight * x))
        return weight.numpy()

    @convert
    def f():
        weight = tf.Variable(X)
        return [step(weight, X) for _ in range(4)]

    def traces():
        programs = [program for _, program in f.fallback.splitter.programs.values() if program]
        return sum(region.dispatcher.history.count for program in programs for region in program.regions.values())

    results = [f() for _ in range(60)]
    assert_same(results[0], results[-1])
    assert traces() < 30
