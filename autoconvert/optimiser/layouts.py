"""How a value crosses the edge of a compiled branch or loop: as tensors of fixed shapes, equal on all paths.

The value None is one that no path uses. It fits any layout, and crosses as zeros.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base.tf_private import Tensor
from .values import Buffer, Cell, Handle, Option, Padded, Repeated, Unsupported, Value, dense, grown, is_known

Shape = tuple[int, ...]


class Layout:
    def tensors(self, value: Value) -> list[Tensor]:
        raise NotImplementedError

    def build(self, tensors: Iterator[Tensor]) -> Any:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Unchanged(Layout):
    """A handle, or None."""

    value: Handle | None

    def tensors(self, value: Value) -> list[Tensor]:
        return []

    def build(self, tensors: Iterator[Tensor]) -> Any:
        return self.value


UNUSED = Unchanged(None)


@dataclasses.dataclass(frozen=True)
class Array(Layout):
    """A tensor, whose size along `axis` varies up to that in `shape`."""

    dtype: tf.DType
    shape: Shape
    axis: int | None = None

    def tensors(self, value: Value) -> list[Tensor]:
        if isinstance(value, Padded):
            return [grown(value.data, value.axis, self.shape[value.axis]), value.length]
        data = tf.zeros(self.shape, self.dtype) if value is None else dense(value)
        return [data] if self.axis is None else self.tensors(Padded(data, self.axis, dense(data.shape[self.axis])))

    def build(self, tensors: Iterator[Tensor]) -> Any:
        return next(tensors) if self.axis is None else Padded(next(tensors), self.axis, next(tensors))

    @property
    def item_bytes(self) -> int:
        return self.dtype.size * math.prod(size for axis, size in enumerate(self.shape) if axis != self.axis)

    def with_room(self, room: int) -> Array:
        shape = tuple(size + room * (axis == self.axis) for axis, size in enumerate(self.shape))
        return dataclasses.replace(self, shape=shape)


@dataclasses.dataclass(frozen=True)
class Items(Layout):
    """A buffer. The shape of an item is None until one is written, and the length is None if it varies."""

    dtype: tf.DType
    shape: Shape | None
    capacity: int
    length: int | None

    def tensors(self, value: Value) -> list[Tensor]:
        buffer = value if isinstance(value, Buffer) else Buffer(self.dtype, 0, 0)
        length = [dense(buffer.length)] if self.length is None else []
        if self.shape is None:
            return length
        if buffer.data is None:
            return [*length, tf.zeros((self.capacity, *self.shape), self.dtype)]
        return [*length, grown(buffer.data, 0, self.capacity)]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        length = next(tensors) if self.length is None else self.length
        return Buffer(self.dtype, self.capacity, length, None if self.shape is None else next(tensors))

    @property
    def item_bytes(self) -> int:
        return self.dtype.size * math.prod(self.shape or ())

    def with_room(self, room: int) -> Items:
        return dataclasses.replace(self, capacity=self.capacity + room)


@dataclasses.dataclass(frozen=True)
class Repeats(Layout):
    cell: Cell

    def tensors(self, value: Any) -> list[Tensor]:
        return [dense(value.length)]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        return Repeated(self.cell, next(tensors))


@dataclasses.dataclass(frozen=True)
class Optional(Layout):
    parts: tuple[Layout, ...]

    def tensors(self, value: Any) -> list[Tensor]:
        values = (value and value.values) or [None] * len(self.parts)
        return [tensor for part, inner in zip(self.parts, values, strict=True) for tensor in part.tensors(inner)]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        return Option([part.build(tensors) for part in self.parts])


def layout_of(value: Value) -> Layout:
    match value:
        case None | Handle():
            return Unchanged(value)
        case Padded(data, axis):
            return Array(data.dtype, tuple(data.shape), axis)
        case Buffer(dtype, capacity, length, data):
            shape = None if data is None else tuple(data.shape[1:])
            return Items(dtype, shape, capacity, int(length) if is_known(length) else None)
        case Repeated(cell):
            return Repeats(cell)
        case Option(values):
            return Optional(tuple(map(layout_of, values))) if values else UNUSED
    if not is_known(value):
        return Array(value.dtype, tuple(value.shape) if isinstance(value, tf.Tensor) else (len(value.items),))
    if np.asarray(value).dtype.kind in "OS":
        raise Unsupported("it is a string")
    return Array(tf.as_dtype(np.asarray(value).dtype), np.shape(value))


def common_layout(first: Layout, second: Layout) -> Layout:
    if first == UNUSED or second in (UNUSED, first):
        return second if first == UNUSED else first
    if isinstance(first, Items) and isinstance(second, Items) and len({first.shape, second.shape} - {None}) <= 1:
        shape = second.shape if first.shape is None else first.shape
        length = first.length if first.length == second.length else None
        return Items(first.dtype, shape, max(first.capacity, second.capacity), length)
    if isinstance(first, Array) and isinstance(second, Array) and len(first.shape) == len(second.shape):
        sizes = list(zip(first.shape, second.shape, strict=True))
        axes = {axis for axis, (one, other) in enumerate(sizes) if one != other} | {first.axis, second.axis} - {None}
        if len(axes) == 1:
            return Array(first.dtype, tuple(map(max, sizes)), *axes)
    raise Unsupported("a value's shape differs from path to path")


def is_padded(layout: Layout) -> bool:
    return isinstance(layout, Array) and layout.axis is not None
