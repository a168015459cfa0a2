"""Eagerly every dimension is a number. Where a graph does not know one, it is a staged number instead of None."""

import functools
import math
import operator
import types
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from ..base.tf_private import Tensor
from ..base.values import Compound, StagedScalar, staged_int
from ..staging.branches import negation, raise_if
from ..state.tracer import current


class StagedShape(Compound):
    description = "a tensor's shape"
    #: What the graph knows of it.
    static: tf.TensorShape

    def __init__(self, sizes: Any) -> None:
        self.sizes = sizes

    def is_fully_defined(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("assert_", "with_rank")):
            raise AttributeError(f"A symbolic shape has no attribute {name!r}.")
        return getattr(self.static, name)


class Shape(StagedShape):
    """The shape of a tensor with unknown dimensions. `sizes` is a list."""

    def concrete(self) -> tf.TensorShape:
        return self.static

    rank = ndims = property(len)

    def __len__(self) -> int:
        return len(self.sizes)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.sizes)

    def __getitem__(self, index: object) -> Any:
        return _shape(self.sizes[index]) if isinstance(index, slice) else self.sizes[index]

    def __add__(self, other: Any) -> Any:
        return _shape([*self.sizes, *other])

    def __radd__(self, other: Any) -> Any:
        return _shape([*other, *self.sizes])

    concatenate = __add__

    def as_list(self) -> list[Any]:
        return list(self.sizes)

    @property
    def dims(self) -> list[Any]:
        return [
            types.SimpleNamespace(value=size) if type(size) is StagedScalar else tf.compat.v1.Dimension(size)
            for size in self
        ]

    def assert_is_compatible_with(self, other: object) -> None:
        fits = self.is_compatible_with(other)
        raise_if(
            negation(fits) if type(fits) is StagedScalar else not fits,
            lambda: ValueError("The shapes are incompatible."),
        )

    def num_elements(self) -> Any:
        return math.prod(self.sizes)

    def is_compatible_with(self, other: object) -> Any:
        known: Any = other.sizes if type(other) is Shape else tf.TensorShape(other)
        if type(other) is not Shape and (known.rank is None or known.rank != len(self)):
            return known.rank is None
        tests = (size == wanted for size, wanted in zip(self.sizes, known, strict=False) if wanted is not None)
        return functools.reduce(operator.and_, tests, len(known) == len(self))

    @property
    def static(self) -> tf.TensorShape:  # type: ignore[override]
        return tf.TensorShape([size if type(size) is int else None for size in self.sizes])


class Unranked(StagedShape):
    """The shape of a tensor whose very rank is decided when the graph runs. `sizes` is a tensor."""

    static = tf.TensorShape(None)

    def concrete(self) -> tf.TensorShape:
        return tf.TensorShape(self.sizes)

    rank = ndims = property(lambda self: staged_int(tf.size(self.sizes)))

    def __getitem__(self, index: object) -> Any:
        return Unranked(self.sizes[index]) if isinstance(index, slice) else staged_int(self.sizes[index])

    def __eq__(self, other: object) -> Any:
        self._refuse()


def _shape(sizes: list[Any]) -> Any:
    return tf.TensorShape(sizes) if all(size is None or type(size) is int for size in sizes) else Shape(sizes)


def _expects_none() -> bool:
    """A library that was written for `tf.function` has a path of its own for a size that is not known."""
    tracer = current.tracer
    if tracer is None or (tracer.is_closed and not tracer.hints.has_plain_shapes):
        return False
    return tracer.is_in_library_code()


def shape_of(tensor: Tensor) -> Any:
    static = tensor.shape
    if static.is_fully_defined() or _expects_none():
        return static
    dynamic = tf.shape(tensor)
    if static.rank is None:
        return Unranked(dynamic)
    return Shape([staged_int(dynamic[axis]) if size is None else size for axis, size in enumerate(static)])


def shape_of_composite(value: tf.SparseTensor | tf.RaggedTensor) -> Any:
    """A ragged axis has no size eagerly either."""
    static = value.shape
    if static.rank is None or tf.executing_eagerly() or _expects_none():
        return static
    if isinstance(value, tf.SparseTensor):
        return _shape(
            [
                staged_int(tf.cast(value.dense_shape[at], tf.int32)) if size is None else size
                for at, size in enumerate(static)
            ]
        )
    return static if static[0] is not None else Shape([staged_int(value.nrows(tf.int32)), *static[1:]])
