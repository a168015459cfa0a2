"""What the benchmarks share. Each measurement runs in a forked process, so none warms another's caches."""

import multiprocessing
import os
import time

import tensorflow as tf

import autoconvert

ENGINES = {"default": tf.function, "xla": tf.function(jit_compile=True), "autoconvert": autoconvert.convert}


def timed(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def fastest(action, seconds=0.1):
    deadline, best = time.perf_counter() + seconds, float("inf")
    while time.perf_counter() < deadline:
        best = min(best, timed(action)[0])
    return best


def forked(task, *args, timeout=300):
    """The task's result, or None if it fails. The parent must not have run a TensorFlow op."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sender.send(task(*args))

    process = context.Process(target=child)
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(timeout) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()
