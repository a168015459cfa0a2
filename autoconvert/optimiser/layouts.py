"""How a value crosses the edge of a compiled branch or loop: as tensors of fixed shapes, equal on all paths."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base.tf_private import Tensor
from .values import Buffer, Handle, Option, Padded, Unsupported, dense, grown, is_known


@dataclasses.dataclass(frozen=True)
class Layout:
    kind: type
    dtype: Any = None
    #: For a buffer, that of its items, if it is known yet.
    shape: Any = None
    #: The padded axis, a buffer's capacity, or a handle.
    extra: Any = None
    #: A buffer's length if it is constant, or the layouts in an option.
    inner: Any = None


def layout_of(value: Any) -> Layout | None:
    """None stands for a value that no path uses."""
    match value:
        case None:
            return None
        case Padded(data, axis):
            return Layout(Padded, data.dtype, tuple(data.shape), axis)
        case Buffer(dtype, capacity, length, data):
            return Layout(
                Buffer,
                dtype,
                None if data is None else tuple(data.shape[1:]),
                capacity,
                length if is_known(length) else None,
            )
        case Option(values):
            return values and Layout(Option, inner=tuple(map(layout_of, values))) or None
        case Handle():
            return Layout(Handle, extra=value)
    if is_known(value):
        if np.asarray(value).dtype.kind in "OS":
            raise Unsupported("it is a string")
        return Layout(tf.Tensor, tf.as_dtype(np.asarray(value).dtype), np.shape(value))
    return Layout(tf.Tensor, value.dtype, tuple(value.shape) if isinstance(value, tf.Tensor) else (len(value.items),))


def join(first: Layout | None, second: Layout | None) -> Layout | None:
    if first is None or second is None or first == second:
        return first or second
    kinds = {first.kind, second.kind}
    if kinds == {Buffer} and len({first.shape, second.shape} - {None}) <= 1:
        shape = second.shape if first.shape is None else first.shape
        return Layout(
            Buffer,
            first.dtype,
            shape,
            max(first.extra, second.extra),
            first.inner if first.inner == second.inner else None,
        )
    if kinds <= {tf.Tensor, Padded} and len(first.shape) == len(second.shape):
        sizes = list(zip(first.shape, second.shape, strict=True))
        axes = {axis for axis, (one, other) in enumerate(sizes) if one != other} | {first.extra, second.extra} - {None}
        if len(axes) == 1:
            return Layout(Padded, first.dtype, tuple(map(max, sizes)), *axes)
    raise Unsupported("a value's shape differs from path to path")


def with_room(layout: Layout, room: int) -> Layout:
    """For a value that grows in a loop."""
    if layout.kind is Buffer:
        return dataclasses.replace(layout, extra=layout.extra + room)
    return dataclasses.replace(
        layout, shape=tuple(size + room * (axis == layout.extra) for axis, size in enumerate(layout.shape))
    )


def tensors_of(value: Any, layout: Layout | None) -> list[Tensor]:
    if layout is None or layout.kind is Handle:
        return []
    if layout.kind is Option:
        values = value and value.values or [None] * len(layout.inner)
        return [tensor for pair in zip(values, layout.inner, strict=True) for tensor in tensors_of(*pair)]
    if layout.kind is Buffer:
        is_buffer = isinstance(value, Buffer)
        length = [dense(value.length if is_buffer else 0)] if layout.inner is None else []
        if layout.shape is None:
            return length
        has_data = is_buffer and value.data is not None
        return [
            *length,
            grown(value.data, 0, layout.extra) if has_data else tf.zeros((layout.extra, *layout.shape), layout.dtype),
        ]
    data = (
        tf.zeros(layout.shape, layout.dtype)
        if value is None
        else value.data
        if isinstance(value, Padded)
        else dense(value)
    )
    if layout.kind is not Padded:
        return [data]
    length = value.length if isinstance(value, Padded) else tf.constant(data.shape[layout.extra])
    return [grown(data, layout.extra, layout.shape[layout.extra]), length]


def build(layout: Layout | None, tensors: Iterator[Tensor]) -> Any:
    if layout is None or layout.kind is Handle:
        return layout and layout.extra
    if layout.kind is Option:
        return Option([build(inner, tensors) for inner in layout.inner])
    if layout.kind is Buffer:
        length = next(tensors) if layout.inner is None else layout.inner
        return Buffer(layout.dtype, layout.extra, length, None if layout.shape is None else next(tensors))
    return Padded(next(tensors), layout.extra, next(tensors)) if layout.kind is Padded else next(tensors)
