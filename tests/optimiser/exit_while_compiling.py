"""Ends while XLA is at work in the background."""

import sys
import threading

import tensorflow as tf

import autoconvert
from autoconvert.optimiser import clusters, plan

has_begun, warm_up = threading.Event(), clusters.Cluster.warm_up
clusters.Cluster.warm_up = lambda cluster: (has_begun.set(), warm_up(cluster))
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
