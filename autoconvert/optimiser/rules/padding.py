"""Rules for tensors whose size along one axis varies: a cache that grows, a stacked list, an input of any length."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...operators.base import tf_private
from ...operators.base.tf_private import Operation
from ..algebra import quotient
from ..emitter import Emitter, rule
from ..table import CHECKS, ELEMENTWISE, PRODUCTS, REDUCTIONS, outside
from ..values import MIXED_AXES, Outputs, Padded, Unsupported, Value, dense, grown, int32, is_known, known, sizes_of


def _padded(values: Sequence[Value]) -> list[Padded]:
    return [value for value in values if isinstance(value, Padded)]


def _data(value: Value) -> Any:
    return value.data if isinstance(value, Padded) else value


def _rank(value: Value) -> int:
    return np.ndim(value) if is_known(value) else dense(_data(value)).shape.rank


def aligned(emitter: Emitter, values: list[Padded]) -> list[Padded]:
    """The values at one capacity. Their lengths must be equal."""
    capacity = max(value.capacity for value in values)
    for value in values[1:]:
        if value.length is not values[0].length:
            emitter.flag_if(tf.not_equal(value.length, values[0].length))
    return [Padded(grown(value.data, value.axis, capacity), value.axis, value.length) for value in values]


@rule(*ELEMENTWISE, "BiasAdd", "Bucketize")
def elementwise(emitter: Emitter, op: Operation, *values: Value) -> Outputs:
    if not (padded := _padded(values)):
        return NotImplemented
    if op.type == "BiasAdd" and op.get_attr("data_format") != b"NHWC":
        raise Unsupported(MIXED_AXES)
    from_end = padded[0].axis - _rank(padded[0])
    for value in values:
        if isinstance(value, Padded):
            fits = value.axis - _rank(value) == from_end
        else:
            fits = _rank(value) < -from_end or dense(value).shape[from_end] == 1
        if not fits:
            raise Unsupported(MIXED_AXES)
    # Junk must not set off the op's check.
    operands = iter(aligned(emitter, padded))
    unpadded = (lambda value: value.masked(1)) if op.type in CHECKS else _data
    (result,) = emitter.checked_copy(
        op, [unpadded(next(operands)) if isinstance(value, Padded) else value for value in values]
    )
    return [Padded(result, result.shape.rank + from_end, padded[0].length)]


@rule("ConcatV2")
def concatenate(emitter: Emitter, op: Operation, *values: Value) -> Outputs:
    *parts, axis = values
    if not (padded := _padded(parts)):
        return NotImplemented
    axis, varying = known(axis) % _rank(parts[0]), padded[0].axis
    if any(value.axis != varying for value in padded) or (axis != varying and len(padded) < len(parts)):
        raise Unsupported(MIXED_AXES)
    if axis != varying:
        return [Padded(tf.concat([value.data for value in aligned(emitter, padded)], axis), varying, padded[0].length)]
    tensors = [dense(_data(part)) for part in parts]
    if len({(*tensor.shape[:axis], *tensor.shape[axis + 1 :]) for tensor in tensors}) > 1:
        raise Unsupported("its operands' shapes differ")
    # In a loop the result has to fit where its first part was.
    in_place = emitter.loop_depth and len(padded) == 1 and parts[0] is padded[0]
    capacity = tensors[0].shape[axis] if in_place else sum(tensor.shape[axis] for tensor in tensors)
    if any(tensor.shape[axis] > capacity for tensor in tensors):
        raise Unsupported("it outgrows its buffer")
    result, length = grown(tensors[0], axis, capacity), getattr(parts[0], "length", tensors[0].shape[axis])
    for part, tensor in zip(parts[1:], tensors[1:], strict=True):
        result = tf_private.dynamic_update(
            result, tensor, [length if at == axis else 0 for at in range(tensor.shape.rank)]
        )
        length += getattr(part, "length", tensor.shape[axis])
    emitter.flag_if(length > capacity)
    return [Padded(result, axis, length)]


@rule(*PRODUCTS)
def product(emitter: Emitter, op: Operation, left: Value, right: Value) -> Outputs:
    if not (padded := _padded([left, right])):
        return NotImplemented
    flips = [
        op.get_attr(name) for name in (("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y"))
    ]
    inner = [-2 if flips[0] else -1, -1 if flips[1] else -2]
    sides = [side for side, value in enumerate((left, right)) if isinstance(value, Padded)]
    from_end = [value.axis - _rank(value) for value in padded]
    if from_end == inner:
        return emitter.copy(op, [value.masked(0) for value in aligned(emitter, padded)])
    meets_batch = from_end[0] < -2 and _rank((left, right)[1 - sides[0]]) > 2
    if len(padded) == 2 or from_end[0] == inner[sides[0]] or meets_batch:
        raise Unsupported(MIXED_AXES)
    (result,) = emitter.copy(op, [_data(left), _data(right)])
    return [Padded(result, result.shape.rank + (from_end[0] if from_end[0] < -2 else sides[0] - 2), padded[0].length)]


def _lowest(dtype: tf.DType) -> object:
    return -np.inf if dtype.is_floating else dtype.min


@rule("Softmax", "LogSoftmax")
def softmax(emitter: Emitter, op: Operation, value: Value) -> Outputs:
    if not isinstance(value, Padded):
        return NotImplemented
    data = value.masked(-np.inf if value.axis == _rank(value) - 1 else 0)
    return [Padded(emitter.checked_copy(op, [data])[0], value.axis, value.length)]


@rule(*REDUCTIONS)
def reduction(emitter: Emitter, op: Operation, value: Value, axes: Value) -> Outputs:
    if not isinstance(value, Padded):
        return NotImplemented
    dtype, reduced = value.data.dtype, {axis % _rank(value) for axis in np.ravel(known(axes))}
    if dtype == tf.bool and op.type.startswith("Arg"):
        raise Unsupported("it searches booleans along an axis of varying size")
    neutral: object = {"Sum": 0, "Mean": 0, "Any": False, "All": True, "Prod": 1}.get(op.type)
    if neutral is None:
        neutral = _lowest(dtype) if "Max" in op.type else np.inf if dtype.is_floating else dtype.max
    (result,) = emitter.checked_copy(op, [value.masked(neutral), axes])
    if value.axis not in reduced:
        dropped = sum(axis < value.axis for axis in reduced) if result.shape.rank < _rank(value) else 0
        return [Padded(result, value.axis - dropped, value.length)]
    emitter.flag_if(tf.equal(value.length, 0))
    if op.type != "Mean":
        return [result]
    if not dtype.is_floating:
        raise Unsupported("it is a mean of integers over an axis of varying size")
    count = value.length * int(np.prod([value.data.shape[axis] for axis in reduced - {value.axis}]))
    return [quotient(tf.reduce_sum(value.masked(0), sorted(reduced), op.get_attr("keep_dims")), tf.cast(count, dtype))]


@rule("Transpose", "ExpandDims")
def rearrange(emitter: Emitter, op: Operation, value: Value, argument: Value) -> Outputs:
    if not isinstance(value, Padded):
        return NotImplemented
    rank, where = _rank(value), np.ravel(known(argument))
    if op.type == "Transpose":
        axis = list(where % rank).index(value.axis)
    else:
        axis = value.axis + int(where[0] % (rank + 1) <= value.axis)
    return [Padded(emitter.copy(op, [value.data, argument])[0], axis, value.length)]


@rule("GatherV2")
def gather(emitter: Emitter, op: Operation, value: Any, indices: Value, axis: Any) -> Outputs:
    if not _padded([value, indices]) or op.get_attr("batch_dims"):
        return NotImplemented
    along = known(axis) % _rank(value)
    is_across = isinstance(value, Padded) and value.axis != along
    if is_across and isinstance(indices, Padded):
        raise Unsupported(MIXED_AXES)
    positions = indices.masked(0) if isinstance(indices, Padded) else dense(indices)
    emitter.flag_if(outside(positions, sizes_of(value)[along]))
    (result,) = emitter.copy(op, [_data(value), positions, axis])
    if is_across:
        return [Padded(result, value.axis + (positions.shape.rank - 1) * (along < value.axis), value.length)]
    return [Padded(result, along + indices.axis, indices.length) if isinstance(indices, Padded) else result]


@rule("Range")
def range_(emitter: Emitter, op: Operation, start: Value, stop: Value, step: Value) -> Outputs:
    dtype = op.outputs[0].dtype
    if all(map(is_known, (start, stop, step))) or not dtype.is_integer or known(step) != 1:
        return NotImplemented
    capacity, length = emitter.room(op, dtype.size), int32(dense(stop) - dense(start))
    emitter.flag_if(outside(length, capacity + 1) | (dense(stop) < dense(start)))
    return [Padded(dense(start) + tf.range(capacity, dtype=dtype), 0, length)]
