"""Ends while XLA is at work in the background."""

import sys
import threading

import tensorflow as tf

import autoconvert
from autoconvert.optimiser import plan, regions

has_begun, warm_up = threading.Event(), regions.Region.warm_up
regions.Region.warm_up = lambda region: (has_begun.set(), warm_up(region))
plan.HOT = 1e-6


@autoconvert.convert
def mix(x):
    for _ in range(100):
        x = tf.tanh(x @ x) - tf.reduce_sum(x, 0)
    return x


mix(tf.eye(3)), mix(tf.eye(3))
if has_begun.wait(60):
    print("compiling")
sys.exit(7)
