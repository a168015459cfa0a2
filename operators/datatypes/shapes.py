"""Eagerly every dimension is a number. Where a graph does not know one, it is a weak number instead of None."""

import math
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from ..base.values import Compound
from .lists import weak_int


class Shape(Compound):
    """The shape of a tensor with unknown dimensions."""

    description = "a tensor's shape"

    def __init__(self, sizes: list[Any]) -> None:
        self.sizes = sizes

    def concrete(self) -> tf.TensorShape:
        return self.static

    rank = ndims = property(len)

    def __len__(self) -> int:
        return len(self.sizes)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.sizes)

    def __getitem__(self, index: Any) -> Any:
        return _shape(self.sizes[index]) if isinstance(index, slice) else self.sizes[index]

    def __add__(self, other: Any) -> Any:
        return _shape([*self.sizes, *other])

    def __radd__(self, other: Any) -> Any:
        return _shape([*other, *self.sizes])

    concatenate = __add__

    def as_list(self) -> list[Any]:
        return list(self.sizes)

    def num_elements(self) -> Any:
        return math.prod(self.sizes)

    def is_fully_defined(self) -> bool:
        return True

    @property
    def static(self) -> tf.TensorShape:
        return tf.TensorShape([size if type(size) is int else None for size in self.sizes])

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("assert_", "is_compatible", "with_rank")):
            raise AttributeError(f"A symbolic shape has no attribute {name!r}.")
        return getattr(self.static, name)


def _shape(sizes: list[Any]) -> Any:
    return tf.TensorShape(sizes) if all(size is None or type(size) is int for size in sizes) else Shape(sizes)


def shape_of(tensor: Any) -> Any:
    static = tensor.shape
    if static.rank is None or static.is_fully_defined():
        return static
    dynamic = tf.shape(tensor)
    return Shape([weak_int(dynamic[axis]) if size is None else size for axis, size in enumerate(static)])
