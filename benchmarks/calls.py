"""The cost of one call through each interface, and memory over a long run."""

import gc
import os

import keras
import numpy as np
import tensorflow as tf
from harness import fastest, forked, print_table

import autoconvert
from autoconvert.optimiser.plan import compiling_at_once


def step(x, scale=2.0):
    return x * scale if x[0] > 0 else x


class Counter(tf.Module):
    calls = 0

    def method(self, x):
        return step(x)

    def counting(self, x):
        self.calls += 1
        return step(x)


def interfaces(decorate):
    x, array = tf.ones(4), np.ones(4, np.float32)
    plain, signed = decorate(step), decorate(lambda x: step(x), input_signature=[tf.TensorSpec([None])])
    method, counting = decorate(Counter().method), decorate(Counter().counting)
    nested = decorate(lambda batch: {"y": [step(batch["x"][0])]})
    model = keras.Sequential([keras.Input([4]), *(keras.layers.Dense(4) for _ in range(200))])
    deep, row = decorate(lambda x: model(x)), x[None]
    return {
        "Tensor": lambda: plain(x),
        "Keywords": lambda: plain(x=x, scale=3.0),
        "NumPy array": lambda: plain(array),
        "`input_signature`": lambda: signed(x),
        "Method": lambda: method(x),
        "Nested structures": lambda: nested({"x": (x, x)}),
        "Python counter written back": lambda: counting(x),
        "Keras model of 200 layers": lambda: deep(row),
    }


def exports():
    """Ours beside TensorFlow's own."""
    spec, x = tf.TensorSpec([4]), tf.ones(4)
    wrapped = [
        wrap(lambda x: x * 2, [spec]) for wrap in (tf.compat.v1.wrap_function, autoconvert.WrappedGraph().wrap_function)
    ]
    computation = autoconvert.Computation.from_function(step, spec)

    def fresh_session():
        graph = tf.Graph()
        _, result = computation.stamp(np.ones(4), graph)
        with tf.compat.v1.Session(graph=graph) as session:
            return session.run(result)

    return {
        "Wrapped function, beside `wrap_function`": [lambda function=function: function(x) for function in wrapped],
        "`run_tensorflow`, beside a fresh session": [
            fresh_session,
            lambda: autoconvert.run_tensorflow(computation, np.ones(4)),
        ],
    }


def call_times():
    theirs, ours = interfaces(tf.function), interfaces(autoconvert.convert)
    pairs = {name: [theirs[name], ours[name]] for name in ours} | exports()
    with compiling_at_once():
        for call in 4 * list(ours.values()):
            call()
    return [
        [name, *(f"{min(fastest(call, 0.3) for _ in range(3)) * 1e6:.0f}" for call in pair)]
        for name, pair in pairs.items()
    ]


def resident_megabytes():
    gc.collect()
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def growth(action, count):
    """Megabytes gained over `count` actions. As many come first, for garbage between collections to reach its peak."""
    for _ in range(count):
        action()
    before = resident_megabytes()
    for _ in range(count):
        action()
    return resident_megabytes() - before


def long_run():
    x, function = tf.ones(4), autoconvert.convert(Counter().counting)

    def create_and_drop():
        owner = Counter()
        autoconvert.convert(lambda x: owner.method(x))(x)

    calls, functions = growth(lambda: function(x), 1_000_000), growth(create_and_drop, 10_000)
    return f"Memory: {calls:+.1f} MB over a million calls, {functions:+.1f} MB over 10,000 dropped functions.\n"


def report():
    print_table(["Call", "TensorFlow, µs", "autoconvert, µs"], forked(call_times))
    print(forked(long_run, timeout=900))
