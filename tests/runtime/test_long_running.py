"""Threads, memory, interrupts, pickling and processes."""

import concurrent.futures
import copy
import gc
import itertools
import multiprocessing
import pickle
import queue
import sys
import threading
import weakref

import keras
import pytest
import tensorflow as tf
from oracle import assert_values, c

import autoconvert
from autoconvert import convert


class Tally:
    def __init__(self):
        self.calls, self.log, self.total = 0, [], tf.Variable(0)

    @convert
    def add(self, xs):
        self.calls += 1
        for x in xs:
            if x > 0:
                self.total.assign_add(x)
                self.log.append(int(x))
        return self.calls


@convert
def peak(xs):
    return tf.reduce_max(xs) if xs[0] > 0 else xs[0]


def in_threads(task):
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        return list(pool.map(task, range(16), timeout=100))


def test_threads_lose_no_python_state(compile_at_once):
    tally = Tally()
    reader = convert(lambda: tally.calls >= 0)
    results = in_threads(
        lambda thread: [(int(tally.add(tf.ones(1 + thread % 4, tf.int32))), bool(reader())) for _ in range(10)]
    )
    assert sorted(itertools.chain(*results)) == [(call, True) for call in range(1, 161)]
    assert (tally.total, len(tally.log)) == (400, 400)


def test_threads_lose_no_update_between_two_methods():
    class Account:
        balance = 0

        @convert
        def add(self, x):
            self.balance += 2
            return x @ x

        @convert
        def take(self, x):
            self.balance -= 1
            return x @ x

    account, x = Account(), tf.eye(50)
    in_threads(lambda thread: [(account.add if thread % 2 else account.take)(x) for _ in range(50)])
    assert account.balance == 400


def test_threads_lose_no_update_when_an_input_overflows():
    tally, x = Tally(), tf.eye(300)

    @convert
    def f(factor):
        tally.calls += factor * factor // factor**2
        return x @ x

    for factor in range(1, 5):
        f(factor)
    in_threads(lambda thread: f(2**40 + thread))
    assert tally.calls == 20


def test_callback_may_write_the_state_that_its_caller_writes():
    tally = Tally()
    dataset = tf.data.Dataset.from_generator(
        lambda: (setter(c(n)) for n in (1, 2)), output_signature=tf.TensorSpec([], tf.int32)
    )

    @convert
    def setter(x):
        tally.calls = 0
        return x

    assert tally.add(dataset.prefetch(1)) == 0


def test_call_waits_for_the_users_lock():
    lock, has_begun = threading.RLock(), threading.Event()

    @convert
    def f(x):
        has_begun.set()
        with lock:
            return x + 1

    with concurrent.futures.ThreadPoolExecutor(1) as pool, lock:
        other = pool.submit(f, c(1))
        assert has_begun.wait(20) and f(c(2)) == 3 and not other.done()
    assert other.result(20) == 2


def test_threads_lose_no_variable_update_through_fallbacks(compile_at_once):
    total = tf.Variable(0)

    @convert
    def f(x):
        total.assign_add(1)
        return tf.reduce_max(x)

    in_threads(lambda thread: [f(c([1.0, float("nan") if step % 25 == 0 else 2.0])) for step in range(250)])
    assert total == 4000


def test_dataset_generator_may_call_a_converted_function():
    tally = Tally()
    dataset = tf.data.Dataset.from_generator(
        lambda: (peak(c([n])) for n in (1, 2)), output_signature=tf.TensorSpec([], tf.int32)
    )
    assert tally.add(dataset.prefetch(1)) == 1 and tally.log == [1, 2]


def test_caches_keep_no_object_alive():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.seen = keras.layers.Dense(1), []

        @convert
        def step(self, x):
            self.seen.append(1)
            return self.dense(x)

    passed = convert(lambda model, x: model.dense(x) if x[0, 0] > 0 else x[:, :1])
    model, tally, x = Model(), Tally(), tf.ones([1, 2])
    model.step(x), passed(model, x), tally.add(c([1]))
    closure = convert(lambda tally=tally: tally.calls + 1)
    closure()
    references = [weakref.ref(value) for value in (model, model.dense, tally, tally.total, closure)]
    del model, tally, closure
    gc.collect()
    gc.collect()
    assert [reference() for reference in references] == [None] * 5


def test_guards_keep_no_queue_alive():
    f, jobs = convert(lambda jobs, x: x + jobs.qsize()), queue.Queue()
    f(jobs, c(1))
    reference = weakref.ref(jobs)
    del jobs
    gc.collect()
    assert reference() is None


def interrupted(call, after):
    """Raise `KeyboardInterrupt` when the given number of our own functions have been entered. Return that count."""
    entered, root = itertools.count(1), autoconvert.__path__[0]

    def profile(frame, event, arg):
        if event == "call" and frame.f_code.co_filename.startswith(root) and next(entered) == after:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        call()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(entered) - 1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_interrupt_anywhere_leaves_whole_state(compile_at_once):
    xs = c([1, -1, 2])
    Tally().add(xs)
    steps = interrupted(lambda: Tally().add(xs), after=0)
    for after in [*range(1, steps, steps // 40), *range(steps - 25, steps, 2)]:
        tally = Tally()
        interrupted(lambda: tally.add(xs), after)  # noqa: B023
        assert tf.executing_eagerly() and (tally.calls, tally.log) in [(0, []), (1, [1, 2])], after
        calls = tally.calls
        assert tally.add(xs) == calls + 1 and tally.log == [1, 2] * (calls + 1)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_of_the_owner_are_independent(clone):
    tally = Tally()
    tally.helper, tally.own = peak, tally.add
    tally.add(c([1]))
    other = clone(tally)
    assert_values([other.own(c([5])), other.helper(c([1, 3])), other.log, tally.log], [2, 3, [1, 5], [1]])


def test_spawned_process():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(peak, ([1, 3],)) == 3
