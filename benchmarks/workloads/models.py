"""Keras models that the optimiser was not developed on.

Each `model_NAME()` returns a model of ten classes, a batch, and the steps of an epoch.
"""

import keras
import numpy as np
from keras import layers

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=shape).astype("float32")


def tokens(vocabulary, *shape):
    return rng.integers(0, vocabulary, shape).astype("int32")


def model_recommender():
    ids = keras.Input([12], dtype="int32")
    x = first = layers.Flatten()(layers.Embedding(2000, 16)(ids))
    for _ in range(2):
        x = x + first * layers.Dense(192)(x)
    deep = layers.Dense(64, "relu")(layers.Dense(128, "relu")(first))
    return keras.Model(ids, layers.Dense(10)(layers.Concatenate()([x, deep]))), tokens(2000, 128, 12), 60


def model_text_convnet():
    stack = [keras.Input([100], dtype="int32"), layers.Embedding(4000, 32), layers.Dropout(0.2)]
    stack += [layers.Conv1D(64, 5, activation="relu"), layers.GlobalMaxPooling1D(), layers.Dense(64, "relu")]
    return keras.Sequential([*stack, layers.Dense(10)]), tokens(4000, 32, 100), 30


def model_gru_forecaster():
    stack = [keras.Input([48, 8]), layers.GRU(32, return_sequences=True), layers.GRU(32)]
    return keras.Sequential([*stack, layers.Dense(10)]), floats(32, 48, 8), 20


def model_separable_convnet():
    stack = [keras.Input([32, 32, 3]), layers.Rescaling(0.5), layers.Conv2D(16, 3, 2, "same")]
    for width in (32, 64):
        stack += [layers.SeparableConv2D(width, 3, padding="same"), layers.BatchNormalization(), layers.ReLU(6)]
        stack += [layers.AveragePooling2D(2)]
    return keras.Sequential([*stack, layers.GlobalAveragePooling2D(), layers.Dense(10)]), floats(32, 32, 32, 3), 15


def model_mixer():
    patches = keras.Input([16, 48])
    x = layers.Dense(64)(patches)
    for _ in range(3):
        across = layers.Permute([2, 1])(layers.LayerNormalization()(x))
        x = x + layers.Permute([2, 1])(layers.Dense(16)(layers.Dense(32, "gelu")(across)))
        x = x + layers.Dense(64)(layers.Dense(128, "gelu")(layers.LayerNormalization()(x)))
    return keras.Model(patches, layers.Dense(10)(layers.GlobalAveragePooling1D()(x))), floats(32, 16, 48), 20


def model_point_network():
    stack = [keras.Input([128, 3]), layers.GaussianNoise(0.01)]
    for width in (32, 64):
        stack += [layers.Dense(width), layers.GroupNormalization(4), layers.Activation("elu")]
    return keras.Sequential([*stack, layers.GlobalMaxPooling1D(), layers.Dense(10)]), floats(16, 128, 3), 30
