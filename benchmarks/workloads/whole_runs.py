"""Whole runs from a cold start. Each `run_NAME(jit)` makes one call between yields."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def _trainer(jit, model, optimizer, **options):
    @jit(**options)
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(y, model(x, training=True), True))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    return step


def _perceptron():
    return keras.Sequential([keras.Input([20]), layers.Dense(64, "relu"), layers.Dropout(0.1), layers.Dense(3)])


def run_fifty_training_steps(jit):
    step = _trainer(jit, _perceptron(), keras.optimizers.Adam())
    for _ in range(50):
        yield step(tf.ones([16, 20]), tf.zeros([16], tf.int32))


def run_training_that_ends_soon_after_its_compile_begins(jit):
    step = _trainer(jit, _perceptron(), keras.optimizers.Adam())
    for _ in range(900):
        yield step(tf.ones([16, 20]), tf.zeros([16], tf.int32))


def run_long_training_with_a_short_last_batch(jit):
    step = _trainer(jit, _perceptron(), keras.optimizers.RMSprop())
    for size in ([32] * 99 + [7]) * 80:
        yield step(tf.ones([size, 20]), tf.zeros([size], tf.int32))


def run_convolutional_training(jit):
    stack = [keras.Input([24, 24, 3]), layers.Conv2D(16, 3), layers.BatchNormalization(), layers.ReLU()]
    model = keras.Sequential([*stack, layers.Conv2D(16, 3, 2), layers.GlobalAveragePooling2D(), layers.Dense(3)])
    step = _trainer(jit, model, keras.optimizers.SGD(momentum=0.9))
    for _ in range(400):
        yield step(tf.ones([16, 24, 24, 3]), tf.zeros([16], tf.int32))


def run_recurrent_service_on_any_length(jit):
    model = keras.Sequential([keras.Input([None, 8]), layers.GRU(32), layers.Dense(2)])
    serve = jit(lambda x: model(x), input_signature=[tf.TensorSpec([1, None, 8])])
    for length in np.random.default_rng(0).integers(5, 200, 800):
        yield serve(tf.ones([1, length, 8]))


def run_many_small_functions(jit):
    functions = [jit(lambda x, power=power: tf.reduce_sum(tf.sin(x) ** power)) for power in range(1, 41)]
    for call in range(4000):
        yield functions[call % 40](tf.ones([100]))


def run_solver_called_five_times(jit):
    @jit
    def solve(matrix, x):
        while tf.norm(matrix @ x - x) > 1e-4:
            x = matrix @ x
        return x

    for _ in range(5):
        yield solve(0.995 * tf.eye(20), tf.ones([20, 1]))


def run_scores_that_are_often_nan(jit):
    best = jit(lambda x: tf.argmax(tf.nn.softmax(tf.tanh(x) * 3), -1))
    for call in range(10_000):
        yield best(tf.fill([8, 50], np.nan if call % 3 else 1.0))


def run_lists_that_keep_growing(jit):
    @jit
    def powers(count):
        x, items = tf.ones([32]), tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for at in tf.range(count):
            x = tf.cos(x)
            items = items.write(at, x)
        return items.stack()

    for count in range(1, 3000, 10):
        yield powers(tf.constant(count))


def run_large_embedding_table(jit):
    table = tf.Variable(tf.ones([500_000, 32]))

    @jit
    def step(ids):
        rows = tf.gather(table, ids)
        table.scatter_sub(tf.IndexedSlices(0.01 * tf.tanh(rows), ids))
        return tf.reduce_mean(rows)

    for call in range(5000):
        yield step(tf.range(call, call + 64))
