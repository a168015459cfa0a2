"""Rules for shapes, and for indexing by values that are known only when the graph runs."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from ...operators.base import tf_private
from ...operators.base.tf_private import Operation, Tensor
from ..emitter import Emitter, rule
from ..table import outside
from ..values import (
    Dims,
    Outputs,
    Padded,
    Size,
    Unsupported,
    Value,
    dense,
    grown,
    int32,
    is_known,
    items_of,
    known,
    sizes_of,
)

#: A slice of unknown length costs as much as its whole axis, so only short axes are worth it.
_LONGEST_PADDED_SLICE = 1024


def _vector(items: list[object], dtype: tf.DType) -> Any:
    return np.array(items, dtype.as_numpy_dtype) if all(map(is_known, items)) else Dims(items, dtype)


def _scalar(item: Value, dtype: tf.DType) -> Any:
    return np.array(item, dtype.as_numpy_dtype) if is_known(item) else tf.cast(item, dtype)


@rule("Shape", "ShapeN")
def shape(emitter: Emitter, op: Operation, *values: Value) -> Outputs:
    return [_vector(sizes_of(value), op.outputs[0].dtype) for value in values]


@rule("Size", "Rank")
def size(emitter: Emitter, op: Operation, value: Value) -> Outputs:
    return [_scalar(math.prod(sizes_of(value)) if op.type == "Size" else len(sizes_of(value)), op.outputs[0].dtype)]


@rule("Pack")
def pack(emitter: Emitter, op: Operation, *values: Value) -> Outputs:
    dtype = op.outputs[0].dtype
    return [_vector(list(values), dtype)] if dtype.is_integer and not any(map(sizes_of, values)) else NotImplemented


@rule("Add", "AddV2", "Sub")
def offset(emitter: Emitter, op: Operation, left: Value, right: Any) -> Outputs:
    """Remember that `i + 4` is 4 past `i`, so that `x[i : i + 4]` has a fixed length."""
    adds_constant = op.outputs[0].dtype.is_integer and isinstance(left, tf.Tensor) and is_known(right)
    if not adds_constant or sizes_of(left) or sizes_of(right):
        return NotImplemented
    (result,) = emitter.copy(op, [left, right])
    base, distance = emitter.offsets.get(id(left), (left, 0))[:2]
    emitter.offsets[id(result)] = base, distance + int(right) * (-1 if op.type == "Sub" else 1), result
    return [result]


def _distance(emitter: Emitter, start: object, stop: object) -> int:
    """0 unless it is known."""
    if start is None or stop is None:
        return 0
    (base, begin), (other, end) = (
        (None, int(bound)) if is_known(bound) else emitter.offsets.get(id(bound), (bound, 0))[:2]
        for bound in (start, stop)
    )
    return end - begin if base is other else 0


def _subscript(op: Operation, rank: int, begin: Value, end: Value, strides: Value) -> list[Any]:
    """The subscript that the user wrote, with its ellipsis spelt out: indices, slices and Nones."""
    masks = [op.get_attr(f"{name}_mask") for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")]
    parts: list[object] = []
    for position, (start, stop, step) in enumerate(zip(items_of(begin), items_of(end), items_of(strides), strict=True)):
        no_start, no_stop, is_ellipsis, is_new, is_index = (mask >> position & 1 for mask in masks)
        span = slice(None if no_start else start, None if no_stop else stop, step)
        parts.append(... if is_ellipsis else None if is_new else start if is_index else span)
    rest = [slice(None, None, 1)] * (rank - sum(part is not None and part is not ... for part in parts))
    at = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    return parts[:at] + rest + parts[at + 1 :]


def _window(
    emitter: Emitter, parts: list[object], sizes: list[Any], capacities: Any
) -> tuple[list[Any], list[int], list[Any], dict[int, Any]]:
    """The starts and sizes of a block that holds the result, the subscript within it, and the lengths that vary."""
    starts: list[Any] = []
    within: list[Any] = []
    inner: Any
    extents, lengths = [], {}
    axes = iter(zip(sizes, capacities, strict=True))
    for part in parts:
        if part is None:
            within.append(None)
            continue
        length, capacity = next(axes)
        start, extent, inner = 0, capacity, slice(None)
        if not isinstance(part, slice):
            start = _from_start(int32(part), length)
            emitter.flag_if(outside(dense(start), length))
            extent, inner = 1, 0
        elif is_known(length) and all(bound is None or is_known(bound) for bound in (part.start, part.stop, part.step)):
            inner = slice(*(bound if bound is None else int(bound) for bound in (part.start, part.stop, part.step)))
        elif known(part.step) != 1:
            raise Unsupported("it slices with a step, between bounds that vary")
        elif 0 < (distance := _distance(emitter, part.start, part.stop)) <= capacity:
            start, extent = int32(part.start), distance
            emitter.flag_if(outside(dense(start), length - extent + 1))
        else:
            stop = length if part.stop is None else _clamped(part.stop, length)
            if (part.start is not None or part.stop is not None) and capacity > _LONGEST_PADDED_SLICE:
                raise Unsupported("the length of its slice varies")
            start = 0 if part.start is None else _clamped(part.start, length)
            lengths[sum(not isinstance(inner, int) for inner in within)] = len(starts), tf.maximum(stop - start, 0)
        starts.append(start)
        extents.append(extent)
        within.append(inner)
    return starts, extents, within, lengths


def _from_start(index: Size, length: Size) -> Any:
    if is_known(index):
        return index + length if index < 0 else index
    return tf.where(index < 0, index + length, index)


def _clamped(bound: Size, length: Size) -> Any:
    return tf.clip_by_value(_from_start(dense(int32(bound)), length), 0, length)


@rule("StridedSlice")
def strided_slice(emitter: Emitter, op: Operation, value: Value, *bounds: Value) -> Outputs:
    if all(map(is_known, bounds)) and not isinstance(value, (Padded, Dims)):
        return NotImplemented
    parts = _subscript(op, len(sizes_of(value)), *bounds)
    if isinstance(value, Dims) and all(map(is_known, bounds)) and len(parts) == 1:
        picked = value.items[parts[0]]
        return [_vector(picked, value.dtype) if isinstance(picked, list) else _scalar(picked, value.dtype)]
    data = value.data if isinstance(value, Padded) else dense(value)
    starts, extents, within, lengths = _window(emitter, parts, sizes_of(value), data.shape)
    if len(lengths) > 1 or 0 in data.shape:
        raise Unsupported("the length of its slice varies")
    for source_axis, _ in lengths.values():
        # A dynamic slice is moved back to fit, so there must be room for one that starts at the very end.
        data = data if is_known(starts[source_axis]) else grown(data, source_axis, 2 * data.shape[source_axis])
    block = emitter.fixed_slice(data, starts, extents)[tuple(within)]
    return [next((Padded(block, axis, length) for axis, (_, length) in lengths.items()), block)]


@rule("StridedSliceGrad")
def strided_slice_gradient(
    emitter: Emitter, op: Operation, shape: Value, begin: Value, end: Value, strides: Value, gradient: Value
) -> Outputs:
    if all(map(is_known, (begin, end, strides))):
        return NotImplemented
    return [with_slice(emitter, op, tf.zeros(known(shape), op.outputs[0].dtype), begin, end, strides, gradient)]


def with_slice(
    emitter: Emitter, op: Operation, whole: Tensor, begin: Value, end: Value, strides: Value, part: Value
) -> Tensor:
    """`whole`, with `part` at the op's subscript."""
    sizes = whole.shape.as_list()
    starts, extents, within, lengths = _window(emitter, _subscript(op, len(sizes), begin, end, strides), sizes, sizes)
    for axis, inner in enumerate(inner for inner in within if inner is not None):
        if isinstance(inner, slice) and inner != slice(None):
            span = range(sizes[axis])[inner]
            starts[axis], extents[axis] = span.start, len(span) if span.step == 1 else 0
    kept = iter(extents)
    shape = [size for inner in within for size in [1 if inner is None else next(kept)] if not isinstance(inner, int)]
    if lengths or 0 in extents or dense(part).shape != shape:
        raise Unsupported("its slice has a step, or a length that varies")
    return tf_private.dynamic_update(whole, tf.reshape(dense(part), extents), starts)


@rule("Slice")
def slice_(emitter: Emitter, op: Operation, value: Value, begin: Value, sizes: Value) -> Outputs:
    if is_known(begin):
        return NotImplemented
    data, starts = dense(value), list(map(int32, items_of(begin)))
    extents = [
        whole - known(start) if size < 0 else size
        for size, start, whole in zip(known(sizes), starts, data.shape, strict=True)
    ]
    emitter.flag_if(
        outside(tf.stack(starts), [whole - extent + 1 for whole, extent in zip(data.shape, extents, strict=True)])
    )
    return [emitter.fixed_slice(data, starts, extents)]
