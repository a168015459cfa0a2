"""What a tensor of the plain graph becomes in the compiled one, where every shape is fixed.

Besides the classes here, a value is a tensor, or a NumPy array if it is known while compiling.
"""

import dataclasses
import types
from collections.abc import Sequence
from typing import Any, TypeIs

import numpy as np
import tensorflow as tf

from ..operators.base.tf_private import Operation, Tensor


class Unsupported(Exception):
    """XLA cannot run this with eager's results. `op` is the outermost op that holds the cause."""

    def __init__(self, reason: str = "", op: Operation | None = None) -> None:
        super().__init__(reason)
        self.op = self.cause = op


MIXED_AXES = "it combines an axis of varying size with another"
ALONG_VARYING_AXIS = "it works along an axis of varying size"


@dataclasses.dataclass
class Dims:
    """A short vector of integers, such as a shape, of which only some are known."""

    items: list[Any]
    dtype: tf.DType


@dataclasses.dataclass
class Padded:
    """A tensor whose size along `axis` is `length`. What `data` holds past that is junk."""

    data: Tensor
    axis: int
    length: Tensor

    @property
    def capacity(self) -> int:
        return self.data.shape[self.axis]

    def masked(self, filler: object) -> Tensor:
        shape = [size if axis == self.axis else 1 for axis, size in enumerate(self.data.shape)]
        is_real = tf.reshape(tf.range(self.capacity), shape) < self.length
        return tf.where(is_real, self.data, np.array(filler, self.data.dtype.as_numpy_dtype))


@dataclasses.dataclass
class Buffer:
    """A tensor list. `data` is None until an item shows its shape. Rows that were never written are zeros."""

    dtype: tf.DType
    capacity: int
    length: Any
    data: Tensor | None = None
    #: Its capacity is enough for the loop that is about to fill it.
    has_room: bool = False
    #: The position and the item, if no other has been written.
    only_item: tuple[object, Tensor] | None = dataclasses.field(default=None, init=False)


class Cell:
    """Holds a value from outside a loop, which is known only once the loop's body has been compiled."""

    item: Any = None


@dataclasses.dataclass
class Repeated:
    """A tensor list whose items are all one value, such as the weights that each iteration of a loop reads."""

    cell: Cell
    length: Any


@dataclasses.dataclass
class Option:
    """An optional, in which a branch keeps values for its gradient."""

    values: list[Any] | None


@dataclasses.dataclass(frozen=True)
class Handle:
    """A variable. Its value is kept by the emitter."""

    position: int


type Known = np.ndarray | np.number | np.bool | int
#: None is a value that no path uses.
type Value = Tensor | Known | Dims | Padded | Buffer | Repeated | Option | Handle | None
#: A size or a position, which may be known while compiling.
type Size = int | Tensor
#: What a rule gives: an op's outputs, or `NotImplemented` to pass.
type Outputs = Sequence[Value] | types.NotImplementedType


def is_known(value: object) -> TypeIs[Known]:
    return isinstance(value, (np.ndarray, np.generic, int))


def dense(value: Value) -> Tensor:
    if isinstance(value, tf.Tensor):
        return value
    if is_known(value) and np.asarray(value).dtype.kind in "biuf":
        return tf.constant(value)
    if isinstance(value, Dims):
        return tf.stack([tf.cast(dense(item), value.dtype) for item in value.items])
    raise Unsupported("its operand has no fixed shape")


def known(value: Value) -> Any:
    if not is_known(value):
        raise Unsupported("its shape depends on values")
    return np.asarray(value).tolist()


def sizes_of(value: Value) -> list[Any]:
    if isinstance(value, Padded):
        return [value.length if axis == value.axis else size for axis, size in enumerate(value.data.shape)]
    return list(np.shape(value) if is_known(value) else dense(value).shape)


def items_of(value: Value) -> list[Size]:
    """The entries of an integer vector."""
    if isinstance(value, Dims):
        return value.items
    return known(value) if is_known(value) else tf.unstack(dense(value))


def int32(value: Any) -> Any:
    """An int, or a scalar tensor. An index too large for 32 bits stays out of range."""
    if is_known(value):
        return int(value)
    return value if value.dtype == tf.int32 else tf.cast(tf.clip_by_value(value, -(2**30), 2**30), tf.int32)


def grown(tensor: Tensor, axis: int, size: int) -> Tensor:
    missing = size - tensor.shape[axis]
    return tf.pad(tensor, [[0, missing * (at == axis)] for at in range(tensor.shape.rank)]) if missing else tensor
