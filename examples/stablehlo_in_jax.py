"""Exports a loop as StableHLO, runs it with JAX, and compares with eager execution. Needs the `jax` extra."""

import jax
import jax.extend
import numpy as np
import tensorflow as tf

import autoconvert


def power_iteration(matrix):
    vector, change = tf.ones([len(matrix), 1]), 1.0
    while change > 1e-5:
        vector, previous = tf.math.l2_normalize(matrix @ vector), vector
        change = tf.norm(vector - previous)
    return vector


def main():
    matrix = np.array([[2, 1], [1, 3]], np.float32)
    text = autoconvert.to_stablehlo(power_iteration, tf.TensorSpec(matrix.shape))
    backend = jax.extend.backend.get_backend()
    executable = backend.compile_and_load(text, backend.local_devices()[:1])
    (exported,) = executable.execute([jax.device_put(matrix)])
    eager = power_iteration(tf.constant(matrix))
    print(f"JAX on {backend.platform}: {np.ravel(exported)}, eager TensorFlow: {np.ravel(eager)}")
    return np.asarray(exported), eager


if __name__ == "__main__":
    main()
