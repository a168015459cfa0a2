"""Trains a classifier on scikit-learn's handwritten digits, with a progress bar, and plots how it went.

Needs the `examples` extra.
"""

import sys

import keras
import tensorflow as tf
from matplotlib.figure import Figure
from rich.progress import track
from sklearn.datasets import load_digits

import autoconvert


class Trainer:
    def __init__(self):
        self.model = keras.Sequential([keras.Input([64]), keras.layers.Dense(64, "relu"), keras.layers.Dense(10)])
        self.optimizer = keras.optimizers.Adam(3e-3)
        self.accuracies = []

    @autoconvert.convert
    def epoch(self, training, test, batch=50):
        images, labels = training
        for start in tf.range(0, len(images) - batch + 1, batch):
            with tf.GradientTape() as tape:
                logits = self.model(images[start : start + batch])
                loss = tf.reduce_mean(
                    tf.nn.sparse_softmax_cross_entropy_with_logits(labels[start : start + batch], logits)
                )
            if not tf.math.is_finite(loss):
                raise FloatingPointError(f"the loss diverged at image {int(start)}")
            self.optimizer.apply(tape.gradient(loss, self.model.trainable_weights), self.model.trainable_weights)
        is_right = tf.argmax(self.model(test[0]), axis=1) == test[1]
        self.accuracies.append(float(tf.reduce_mean(tf.cast(is_right, tf.float32))))


def main(plot="digits.png"):
    keras.utils.set_random_seed(0)
    images, labels = load_digits(return_X_y=True)
    images, labels = tf.constant(images / 16, tf.float32), tf.constant(labels)
    trainer = Trainer()
    for _ in track(range(40), "Training"):
        trainer.epoch((images[:1500], labels[:1500]), (images[1500:], labels[1500:]))
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    figure.add_subplot(xlabel="Epoch", ylabel="Test accuracy").plot(range(1, 41), trainer.accuracies)
    figure.savefig(plot)
    print(f"test accuracy {trainer.accuracies[-1]:.1%}; wrote {plot}")
    return trainer.accuracies


if __name__ == "__main__":
    main(*sys.argv[1:])
