"""A trace shows other threads nothing, undoes none of their work, and never waits for them in vain."""

import collections
import concurrent.futures
import threading
import types

import pytest
import tensorflow as tf
from oracle import breaks_met, c

from autoconvert import ConversionError, convert, do_not_convert

CALLS = 0


class Watcher:
    """A thread that is there all along, and runs `action` each time that a function calls `look`."""

    def __init__(self, action):
        self._asked, self._answered = threading.Semaphore(0), threading.Semaphore(0)
        asked, answered = self._asked, self._answered

        def serve():
            while asked.acquire(timeout=2):
                action()
                answered.release()

        threading.Thread(target=serve, daemon=True).start()
        self.look = do_not_convert(lambda: (asked.release(), answered.acquire(timeout=10)) and None)


def test_monitor_sees_only_real_values_in_attributes_and_items():
    state, stats, seen = types.SimpleNamespace(step=0, loss=c(0)), {"loss": c(0)}, []
    look = Watcher(lambda: seen.append((state.step, int(state.loss), int(stats["loss"])))).look

    @convert(fullgraph=True)
    def step(x):
        state.step += 1
        if x > 0:
            state.loss = stats["loss"] = x * 2
        look()

    for value in (1, 2, 3):
        step(c(value))
    assert seen == [(0, 0, 0), (1, 2, 2)] and (state.step, state.loss, stats["loss"]) == (3, 6, 6)


@pytest.mark.parametrize("kind", [list, collections.deque])
def test_log_that_another_thread_appends_to(kind):
    log = kind()
    look = Watcher(lambda: log.append(len(log))).look
    step = convert(lambda x: (log.append(x * 2), look())[0], fullgraph=True)
    step(c(3)), step(c(4))
    assert list(log) == [0, 6, 8] and step.experimental_get_tracing_count() == 1


def test_setting_that_another_thread_changes_during_a_trace():
    config, later = types.SimpleNamespace(rate=1), [2, 5, 5]
    look = Watcher(lambda: setattr(config, "rate", later.pop(0))).look
    scaled = convert(lambda x: (x * config.rate, look())[0], fullgraph=True)
    assert [scaled(c(1)) for _ in range(3)] == [1, 2, 5] and config.rate == 5


def test_global_that_another_thread_reads_is_left_to_python():
    seen, start = [], CALLS
    look = Watcher(lambda: seen.append(CALLS - start)).look

    def step(x):
        global CALLS
        CALLS += int(x)
        look()

    with pytest.raises(ConversionError, match="another thread can see"):
        convert(step, fullgraph=True)(c(1))
    converted = convert(step)
    converted(c(1)), converted(c(2))
    assert seen == [1, 3] and breaks_met(converted)


def test_code_that_runs_while_tracing_sees_what_the_trace_assigned():
    config = types.SimpleNamespace(scale=1)
    read = do_not_convert(lambda: config.scale)

    def scaled(x):
        config.scale = 3
        return x * read()

    assert convert(scaled, fullgraph=True)(c(2)) == 6


def test_trace_may_wait_for_a_thread_that_calls_converted_functions():
    warm, cold = convert(lambda x: x * 2), convert(lambda x: x + 1)
    warm(c(1))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        fetch = do_not_convert(lambda: pool.submit(lambda: int(cold(warm(c(3))))).result(timeout=30))
        assert convert(lambda x: x + fetch())(c(1)) == 8


def test_staged_loop_stops_for_a_flag_that_another_thread_sets():
    job = types.SimpleNamespace(must_stop=False)

    def stop():
        job.must_stop = True

    @convert
    def count(limit):
        done = c(0)
        while done < limit and not job.must_stop:
            done += 1
        return done

    (timer := threading.Timer(1.0, stop)).start()
    assert count(c(2**31 - 1)) < 2**31 - 1
    timer.join()


def test_write_of_another_thread_during_a_call_is_not_overwritten():
    stats, total = types.SimpleNamespace(worst=c(0), calls=0), tf.Variable(0)
    asked, answered = (tf.queue.FIFOQueue(9, tf.int32, []) for _ in range(2))

    @convert
    def step(x):
        asked.enqueue(x)
        total.assign_add(answered.dequeue())
        stats.calls += 1
        if x > 100:
            stats.worst = x

    def monitor():
        for _ in range(6):
            if (x := int(asked.dequeue())) >= 4:
                stats.worst = c(-x)
            answered.enqueue(1)

    (thread := threading.Thread(target=monitor, daemon=True)).start()
    worst = [(step(c(x)), int(stats.worst))[1] for x in range(6)]
    thread.join()
    assert (worst, stats.calls, int(total)) == ([0, 0, 0, 0, -4, -5], 6, 6)
