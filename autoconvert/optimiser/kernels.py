"""Asks TensorFlow's own kernels while compiling: for the values of constants, and whether they accept an op."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Operation
from . import table
from .program import constant_of
from .values import Unsupported, is_known

#: Ops on constants of at most this many elements are done while compiling, so that shapes are known.
_FOLDED_ELEMENTS = 64
_EXPANDING = frozenset("BroadcastTo Fill OneHot Pad PadV2 Range ScatterNd Tile UnsortedSegmentSum".split())
#: Elementwise ops that have been accepted, with their dtypes.
_accepted: set[tuple] = set()


def folded(op: Operation, values: Sequence[Any]) -> list[Any] | None:
    """The outputs, if they are small constants."""
    if op.type == "Const":
        return [constant_of(op.outputs[0])]
    is_pure = op.type in table.ELEMENTWISE or op.type in table.STRUCTURAL or op.type in table.FOLDED
    if not (is_pure and all(is_known(value) and np.size(value) <= _FOLDED_ELEMENTS for value in values)):
        return None
    if op.type in _EXPANDING and math.prod(float(np.abs(value).clip(1).prod()) for value in values) > _FOLDED_ELEMENTS:
        return None
    with tf.init_scope():
        try:
            return [tensor.numpy() for tensor in tf_private.run_op(op, list(map(tf_private.eager_tensor, values)))]
        except tf.errors.OpError:
            # Its check will set the flag, if the op is reached.
            return None


def check_accepted(op: Operation, values: Sequence[Any]) -> None:
    """XLA runs ops with dtypes, attributes and shapes for which the kernel raises, so try that on harmless values."""
    is_elementwise = op.type in table.ELEMENTWISE
    key = op.type, *(tensor.dtype for tensor in (*op.inputs, *op.outputs))
    if key in _accepted:
        return
    with tf.init_scope():
        if is_elementwise:
            samples = [tf.ones([], tensor.dtype) for tensor in op.inputs]
        else:
            samples = [_sample(op, value) for value in values]
        try:
            tf_private.run_op(op, samples)
        except tf.errors.OpError as error:
            raise Unsupported("TensorFlow's kernel rejects it") from error
    if is_elementwise:
        _accepted.add(key)


def _sample(op: Operation, like: Any) -> Any:
    if is_known(like):
        return tf_private.eager_tensor(like)
    if op.type in table.SOLVERS:
        return tf.eye(*like.shape[-2:], batch_shape=like.shape[:-2], dtype=like.dtype)
    return tf.zeros(like.shape, like.dtype)
