"""A training loop with logging, the source that autoconvert makes of it, and its time beside the alternatives."""

import inspect
import logging
import sys
import time

import numpy as np
import tensorflow as tf

import autoconvert


def train(weights, features, targets, step):
    for epoch in range(3):
        for start in tf.range(0, len(features), 8):
            loss = step(weights, features[start : start + 8], targets[start : start + 8])
        logging.info("epoch %d: loss %.4f", epoch, loss.numpy())


def descend(weights, x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((tf.tanh(x @ weights) - y) ** 2)
    if loss > 1e-4:
        weights.assign_sub(0.02 * tape.gradient(loss, weights))
    return loss


def main():
    print(inspect.getsource(train), inspect.getsource(descend), autoconvert.to_code(descend), sep="\n")
    features = tf.constant(np.random.default_rng(0).normal(size=(800, 4)), tf.float32)
    targets = tf.tanh(features @ tf.ones([4, 1]))
    ways = {
        "eager": (train, descend),
        "tf.function on the step": (train, tf.function(descend)),
        "autoconvert on the whole": (autoconvert.convert(train), descend),
    }
    logging.basicConfig(stream=sys.stdout, format="  %(message)s", level=logging.INFO, force=True)
    for name, (function, step) in ways.items():
        weights = tf.Variable(tf.zeros([4, 1]))
        logging.getLogger().handlers[0].setLevel(logging.WARNING)
        # Tracing and compiling are done before the clock starts.
        getattr(function, "warm_up", function)(weights, features, targets, step)
        logging.getLogger().handlers[0].setLevel(logging.INFO)
        weights.assign(tf.zeros([4, 1]))
        print(f"\n{name}")
        start = time.perf_counter()
        function(weights, features, targets, step)
        print(f"  {(time.perf_counter() - start) * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
