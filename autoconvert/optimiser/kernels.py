"""Asks TensorFlow's own kernels while compiling: for the values of constants, and whether they accept an op."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Operation, Tensor
from . import table
from .program import constant_of
from .values import Unsupported, Value, is_known, sizes_of

#: Ops on constants of at most this many elements are done while compiling, so that shapes are known.
_FOLDED_ELEMENTS = 64
_EXPANDING = frozenset("BroadcastTo Fill OneHot Pad PadV2 Range ScatterNd Tile UnsortedSegmentSum".split())
#: Elementwise ops that have been accepted, with their dtypes.
_accepted: set[tuple] = set()


def folded(op: Operation, values: Sequence[Any]) -> list[object] | None:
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


def check_accepted(op: Operation, values: Sequence[Value], outputs: Sequence[Tensor] = ()) -> None:
    """XLA runs ops with dtypes, attributes and shapes for which the kernel raises, so try that on harmless values."""
    shapes = {tuple(sizes_of(value)) for value in values}
    # Elementwise kernels broadcast, except those of gradients, and except for many axes.
    broadcasts = not op.type.endswith("Grad") and max(map(len, shapes)) <= 5
    any_shape_does = op.type in table.ELEMENTWISE and (broadcasts or len(shapes) == 1)
    key = op.type, *(tensor.dtype for tensor in (*op.inputs, *op.outputs))
    if any_shape_does and key in _accepted:
        return
    with tf.init_scope():
        ones = [tf.ones([], tensor.dtype) for tensor in op.inputs] if any_shape_does else None
        try:
            results = tf_private.run_op(op, ones or [_sample(op, value) for value in values])
        except tf.errors.OpError as error:
            raise Unsupported("TensorFlow's kernel rejects it") from error
    if any_shape_does:
        _accepted.add(key)
    elif any(result.shape != output.shape for result, output in zip(results, outputs, strict=False)):
        raise Unsupported("TensorFlow's kernel gives it another shape")


def _sample(op: Operation, like: Any) -> Any:
    if is_known(like):
        return tf_private.eager_tensor(like)
    if op.type in table.SOLVERS:
        return tf.eye(*like.shape[-2:], batch_shape=like.shape[:-2], dtype=like.dtype)
    return (tf.ones if op.type in table.ELEMENTWISE else tf.zeros)(like.shape, like.dtype)
