"""Rules for ops that work row by row, on tensors whose number of rows varies."""

import math
from typing import Any

import tensorflow as tf

from ...operators.base.tf_private import Operation
from ..emitter import Emitter, rule
from ..values import ALONG_VARYING_AXIS, MIXED_AXES, Outputs, Padded, Unsupported, Value, is_known, items_of
from .padding import aligned

#: For each op, the operands that have a row for each row of its outputs.
_BY_ROW = {
    "GatherNd": (1,),
    "OneHot": (0,),
    "SoftmaxCrossEntropyWithLogits": (0, 1),
    "SparseSoftmaxCrossEntropyWithLogits": (0, 1),
    "TopKV2": (0,),
}
#: For each op that adds up rows, the operands that have them.
_SUMS = {"ScatterNd": (0, 1), "TensorScatterAdd": (1, 2), "UnsortedSegmentSum": (0, 1), "BiasAddGrad": (0,)}
_ALONG_LAST_AXIS = frozenset(["BiasAddGrad", "GatherNd", "ScatterNd", "TensorScatterAdd", "TopKV2"])


def _zero_filled(emitter: Emitter, values: Any, positions: tuple[int, ...]) -> tuple[list[Any], Any]:
    """The operands with zeros for padding, and the number of real rows."""
    rows = [values[at] for at in positions]
    if not all(isinstance(value, Padded) and value.axis == 0 for value in rows):
        raise Unsupported(MIXED_AXES)
    filled = {at: value.masked(0) for at, value in zip(positions, aligned(emitter, rows), strict=True)}
    return [filled.get(at, value) for at, value in enumerate(values)], rows[0].length


@rule(*_BY_ROW, *_SUMS)
def by_row(emitter: Emitter, op: Operation, *values: Value) -> Outputs:
    if not any(isinstance(value, Padded) for value in values):
        return NotImplemented
    positions = (_BY_ROW | _SUMS)[op.type]
    operands, length = _zero_filled(emitter, values, positions)
    works_along_rows = op.type in _ALONG_LAST_AXIS and operands[positions[0]].shape.rank < 2
    if works_along_rows or (op.type == "OneHot" and op.get_attr("axis") == 0):
        raise Unsupported(ALONG_VARYING_AXIS)
    outputs = emitter.checked_copy(op, operands)
    return outputs if op.type in _SUMS else [Padded(output, 0, length) for output in outputs]


@rule("Cumsum", "Cumprod")
def running(emitter: Emitter, op: Operation, value: Value, axis: Value) -> Outputs:
    if not isinstance(value, Padded):
        return NotImplemented
    return [Padded(emitter.checked_copy(op, [value.masked(op.type == "Cumprod"), axis])[0], value.axis, value.length)]


@rule("Squeeze")
def squeeze(emitter: Emitter, op: Operation, value: Value) -> Outputs:
    if not isinstance(value, Padded):
        return NotImplemented
    axes = [axis % value.data.shape.rank for axis in op.get_attr("squeeze_dims")]
    if not axes or value.axis in axes:
        raise Unsupported(ALONG_VARYING_AXIS)
    return [
        Padded(emitter.copy(op, [value.data])[0], value.axis - sum(axis < value.axis for axis in axes), value.length)
    ]


@rule("Reshape")
def reshape(emitter: Emitter, op: Operation, value: Value, shape: Value) -> Outputs:
    """Real rows come first, so they still do in any shape whose first size is the one that varies."""
    if not isinstance(value, Padded):
        return NotImplemented
    first, *rest = items_of(shape) or [0]
    if value.axis or not all(is_known(size) and size > 0 for size in rest) or (is_known(first) and first != -1):
        raise Unsupported(ALONG_VARYING_AXIS)
    before, after = value.data.shape[1:].num_elements(), int(math.prod(rest))
    if before % after:
        raise Unsupported(ALONG_VARYING_AXIS)
    length = value.length if before == after else value.length * (before // after)
    if not is_known(first):
        emitter.flag_if(tf.cast(first, tf.int32) != length)
    return [Padded(tf.reshape(value.data, [value.capacity * (before // after), *rest]), 0, length)]
