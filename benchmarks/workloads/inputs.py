"""Seeded inputs and models."""

import keras
import numpy as np
import tensorflow as tf


def normal(rng, *shape, scale=1.0):
    return tf.constant(scale * rng.standard_normal(shape, dtype=np.float32), tf.float32)


def integers(rng, high, *shape):
    return tf.constant(rng.integers(0, high, shape), tf.int32)


def mlp(widths, activation, seed):
    model = keras.Sequential([keras.Input((widths[0],))])
    for i, width in enumerate(widths[1:], 1):
        init = keras.initializers.GlorotUniform(seed + i)
        model.add(keras.layers.Dense(width, activation if i < len(widths) - 1 else None, kernel_initializer=init))
    return model
