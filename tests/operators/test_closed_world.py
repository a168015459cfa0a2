"""While tracing, only converted code, TensorFlow, Keras and pure functions run."""

import dataclasses
import datetime
import heapq
import io
import logging
import os
import pathlib
import random
import signal
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, assert_same, c, outcome

from autoconvert import ConversionError, convert, do_not_convert


@pytest.mark.parametrize(
    "destroy",
    [
        os.remove,
        tf.io.gfile.remove,
        lambda path: pathlib.Path(path).write_text(""),
        lambda path: np.savetxt(path, [1]),
        lambda path: np.zeros(1).tofile(path),
        lambda path: tf.nest.map_structure(os.remove, [path]),
        lambda path: sorted([path], key=os.remove),
        lambda path: exec("os.remove(path)"),
    ],
)
def test_nothing_happens_on_an_untaken_path(destroy, tmp_path):
    (file := tmp_path / "checkpoint").write_text("kept")
    path = str(file)

    def f(loss):
        if tf.math.is_nan(loss):
            destroy(path)
        return loss

    converted = convert(f)
    converted(c(1.0))
    for others_run in (convert(f, fullgraph=True), tf.function(converted)):
        with pytest.raises(ConversionError):
            others_run(c(1.0))
    assert file.read_text() == "kept"
    converted(c(np.nan))
    assert not file.exists() or file.read_bytes() != b"kept"


@dataclasses.dataclass
class Stamped:
    at: int = dataclasses.field(default_factory=time.perf_counter_ns)


@pytest.mark.parametrize(
    "draw",
    [random.random, np.random.rand, time.perf_counter_ns, datetime.datetime.now, lambda: os.urandom(8), Stamped],
)
def test_each_call_draws_anew(draw):
    f = convert(lambda x: (x, draw()))
    assert len({str(f(c(1))[1]) for _ in range(4)}) == 4


def test_graph_that_others_run_may_log_a_clock_but_not_keep_it(caplog):
    def logs(x):
        start = time.time()
        logging.warning("took %.1f s", time.time() - start)
        return x + np.random.default_rng(0).random()

    assert_same(logs(c(1.0)), convert(logs).get_concrete_function(c(1.0))(c(1.0)))
    assert caplog.messages == ["took 0.0 s"] * 2
    for keeps in (lambda x: x * (time.time() - 1), lambda x: time.time() * x, lambda x: x + random.random()):
        with pytest.raises(ConversionError, match="frozen"):
            convert(keeps).get_concrete_function(c(1.0))


class Box:
    def __init__(self, value=1):
        self.value = value


class Ordered(Box):
    def __eq__(self, other):
        return self.value == other

    def __iter__(self):
        return iter((self.value, 1))

    def __reversed__(self):
        return iter([self.value])

    def __contains__(self, item):
        return item < self.value


@pytest.mark.parametrize(
    "use",
    [
        lambda it: 10 if it != 7 else 20,
        lambda it: sum(reversed(it)),
        lambda it: heapq.nlargest(1, it)[0],
        lambda it: tf.nest.map_structure(it.__contains__, [5])[0] * 1,
    ],
)
def test_method_that_is_called_out_of_sight_is_converted(use):
    it, before = Ordered(), {name: getattr(member, "__code__", None) for name, member in vars(Ordered).items()}
    f = convert(lambda x: x * use(it), fullgraph=True)
    for it.value in (2, 7):
        assert f(c(1)) == use(it)
    assert before == {name: getattr(member, "__code__", None) for name, member in vars(Ordered).items()}


@agrees
def test_keras_schedule_constraint_and_regulariser_stay_in_the_graph(jit):
    settings = {"rate": 1.0}

    class Schedule(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return settings["rate"] if step < 2 else settings["rate"] / 2

    def penalty(kernel):
        return tf.reduce_sum(kernel) * settings["rate"]

    layer = keras.layers.Dense(1, kernel_initializer="ones", kernel_regularizer=penalty)
    layer.build((1, 1))
    layer.kernel.constraint = lambda kernel: kernel if kernel[0, 0] < 9 else kernel * 0
    optimiser = keras.optimizers.SGD(Schedule())
    f = jit(lambda gradient: (optimiser.apply([gradient], [layer.kernel]), layer.losses)[1])
    return [f(c([[-4.0]])) for settings["rate"] in (1.0, 0.5, 2.0, 1.0)]


@agrees_with_breaks
def test_keras_layer_that_the_function_makes_gets_eagers_seed(jit):
    keras.utils.set_random_seed(1)
    f = jit(lambda x: keras.layers.Dense(2)(x))
    return [f(c([[1.0]])) for _ in range(4)], random.random()


@agrees_with_breaks
def test_layer_in_an_untaken_branch_stays_unbuilt(jit):
    small, large = (keras.layers.Dense(1, kernel_initializer="ones") for _ in range(2))
    f = jit(lambda x: small(x) if x[0, 0] < 5 else large(x))
    return [(f(c([[x]])), small.built, large.built) for x in (1.0, 2.0, 9.0, 1.0)]


@agrees_with_breaks
def test_calls_of_keras_that_work_only_eagerly(jit):
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, kernel_initializer="ones")])

    @jit
    def f(x):
        model.set_weights([weight + 1 for weight in model.get_weights()])
        return model.predict(x, verbose=0) + model(x)

    return [f(c([[1.0]])) for _ in range(3)]


def test_items_that_no_guard_can_see():
    buffer = memoryview(bytearray(2))
    f = convert(lambda x: x * buffer[0])
    for buffer[0] in (1, 2, 3):
        assert f(c(2)) == 2 * buffer[0]


def test_code_that_the_user_marks_runs_while_tracing():
    file = io.StringIO()
    note = do_not_convert(lambda: file.write("marked "))

    def f(x):
        note()
        with tf.init_scope():
            file.write("lifted")
        return x

    converted = convert(f, fullgraph=True)
    assert [converted(c(1)), converted(c(2)), file.getvalue()] == [1, 2, "marked lifted"]


def test_plain_tf_function_that_is_called_keeps_its_own_rules():
    traces = []
    double = tf.function(lambda x: (traces.append(time.time()), x * 2)[1])
    assert_agrees(lambda x: double(x) + 1, (c(1),), (c(2),))
    assert len(traces) <= 2


def test_exception_from_a_signal_handler_is_raised_once():
    def expire(*_):
        raise TimeoutError

    interrupt = do_not_convert(lambda: pending and signal.raise_signal(pending.pop()))
    f, pending = convert(lambda x: (interrupt(), x * 2)[1] if x > 0 else x), [signal.SIGUSR1]
    previous = signal.signal(signal.SIGUSR1, expire)
    try:
        assert [outcome(f, c(1), kind=TimeoutError) for _ in range(3)] == ["raised", 2, 2]
    finally:
        signal.signal(signal.SIGUSR1, previous)


@agrees_with_breaks
def test_row_of_an_array_written_on_some_paths(jit):
    counts = np.zeros((2, 2))

    @jit
    def f(x):
        if x > 0:
            counts[0][1] += 1

    return [(f(c(x)), counts.copy()) for x in (-1, -1, 1, 1)]


def test_large_array_that_is_written_between_calls_costs_no_trace():
    data = np.zeros((1000, 100))
    f = convert(lambda x, row: x * tf.reduce_sum(data[row]) + 1)
    for row in range(12):
        data[row] = row
        assert f(c(1.0, tf.float64), row) == 100 * row + 1
    assert f.experimental_get_tracing_count() <= 2
