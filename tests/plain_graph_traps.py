"""Run by a test in a process of its own, since oneDNN is chosen when TensorFlow is imported."""

import numpy as np
import tensorflow as tf
from oracle import assert_agrees, c

weights, bias = tf.Variable(tf.ones([2, 2])), tf.Variable(tf.zeros([2]))
assert_agrees(lambda x: tf.nn.relu(tf.nn.bias_add(x @ weights, bias)), (c([[np.nan, 1.0]]),))
assert_agrees(lambda x: tf.maximum(x, 2.0 * x) + 1, (c([1.0, -1.0]),))
assert_agrees(
    lambda x, kernel: tf.nn.conv2d(tf.pad(x, [[1, 0], [1, 1], [1, 1], [0, 0]]), kernel, 1, "VALID"),
    (tf.ones([1, 1, 1, 1]), tf.ones([3, 3, 1, 1])),
)
print("agreed")
