"""Takes a call's arguments apart into tensors, numbers, and a key that stands for everything else."""

import dataclasses
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..operators.base import tensor_lists, tf_private
from ..operators.base.libraries import is_users
from ..operators.base.tf_private import EagerTensor, SymbolicTensor, Tensor, dtype_number, shape_tuple
from ..operators.base.values import UNBOUND, is_composite
from ..operators.state import structures


@dataclasses.dataclass(frozen=True)
class Spelt:
    """A number that is compared by its spelling, since 0.0 equals -0.0 and NaN equals nothing."""

    value: Any = dataclasses.field(compare=False)
    spelling: tuple[type, str]


class Constant(NamedTuple):
    """A value that is compared by equality, and by its type."""

    value: Any
    kind: type


class Identity(NamedTuple):
    """An object that is compared by identity."""

    ids: tuple[int, ...]


class Alias(NamedTuple):
    """A container that has come up before in this call."""

    position: int
    #: Keeps it from equalling another tuple.
    marker: str = "alias"


class Parts(NamedTuple):
    """A composite tensor or a `TensorArray`."""

    spec: Any
    parts: tuple
    marker: str = "parts"


_CONSTANTS = {value: Constant(value, type(value)) for value in (True, False, None, UNBOUND)}


class Call:
    """One call's inputs. A tensor's key is its dtype's number, and a Python number's is its type."""

    __slots__ = ("arrays", "containers", "keeps_arrays", "key", "numbers", "objects", "seen", "shapes", "tensors")
    #: Equal for the calls of one `Family`.
    key: tuple

    def __init__(self, by_identity: dict[int, Any], keeps_arrays: bool) -> None:
        self.tensors: list[Tensor] = []
        self.shapes: list[Any] = []
        #: The NumPy values that became tensors, by position. With `keeps_arrays` they are objects like any other.
        self.arrays: dict[int, Any] = {}
        self.keeps_arrays = keeps_arrays
        self.numbers: list[Any] = []
        self.objects: list[Any] = []
        #: The mutable containers, to which the function's changes are written back.
        self.containers: list[Any] = []
        self.seen: dict[int, Any] = dict.fromkeys(by_identity) if by_identity else {}

    def flatten(self, values: Any) -> tuple:
        keys: list[Any] = []
        for value in values:
            kind = type(value)
            if kind is EagerTensor:
                self.tensors.append(value)
                self.shapes.append(shape_tuple(value))
                keys.append(dtype_number(value))
            elif kind is dict and id(value) not in self.seen:
                self.seen[id(value)] = len(self.containers)
                self.containers.append(value)
                keys.append(((dict, dict, tuple(value), tuple(map(type, value))), self.flatten(value.values())))
            elif kind is str:
                keys.append(value)
            elif kind is bool or value is None or value is UNBOUND:
                keys.append(_CONSTANTS[value])
            elif (kind is float and (value > 0 or value < 0 or repr(value) == "0.0")) or (
                kind is int and abs(value) < 2**62
            ):
                self.numbers.append(value)
                keys.append(kind)
            elif kind is tuple:
                keys.append((structures.TUPLE, self.flatten(value)))
            else:
                keys.append(self._flatten_other(value))
        return tuple(keys)

    def _flatten_other(self, value: Any) -> Any:
        if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufcSU" and not self.keeps_arrays:
            self.arrays[len(self.tensors)] = value
            return self.flatten([tf_private.eager_tensor(value)])[0]
        if type(value) is SymbolicTensor:
            self.tensors.append(value)
            self.shapes.append(None if value.shape.rank is None else tuple(value.shape))
            return value.dtype.as_datatype_enum
        if is_composite(value):
            return Parts(tf_private.type_spec(value), self.flatten(tf.nest.flatten(value, expand_composites=True)))
        if isinstance(value, tf.TensorArray):
            self.containers.append(value)
            spec = (tf_private.array_kind(value), None, value.element_shape)
            return Parts(spec, self.flatten([tensor_lists.of_array(value)]))
        container = tf_private.unwrapped(value)
        position = self.seen.get(id(container), -1)
        if position is not None and (parts := structures.split(value, objects=False)):
            if position >= 0:
                return Alias(position)
            if parts[0].is_mutable:
                self.seen[id(container)] = len(self.containers)
                self.containers.append(container)
            return parts[0], self.flatten(parts[1])
        if isinstance(value, (int, float, complex)):
            return Spelt(value, (type(value), repr(value)))
        if type(value).__eq__ is not object.__eq__ and not (is_users(value) or callable(value)) and _is_hashable(value):
            return Constant(value, type(value))
        self.objects.append(value)
        return Identity(tuple(map(id, identity_parts(value))))


def identity_parts(value: Any) -> tuple:
    """A bound method is a new object at each access."""
    return (value.__self__, value.__func__) if isinstance(value, types.MethodType) else (value,)


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


class Rebuilder:
    """The reverse of `Call.flatten`, with stand-ins for the tensors and numbers."""

    def __init__(self, call: Call, tensors: Iterator[Any], numbers: Iterator[Any], as_specs: bool = False) -> None:
        self._as_specs = as_specs
        self._tensors, self._numbers, self._objects = tensors, numbers, iter(call.objects)
        self.containers: list[Any] = []

    def rebuild(self, key: Any) -> Any:
        if type(key) is int:
            return next(self._tensors)
        if key is int or key is float:
            return next(self._numbers)
        if type(key) is str:
            return key
        if type(key) in (Constant, Spelt):
            return key.value
        if type(key) is Identity:
            return next(self._objects)
        if type(key) is Alias:
            return self.containers[key.position]
        if type(key) is Parts:
            parts = list(map(self.rebuild, key.parts))
            if self._as_specs:
                self.containers += [None] * isinstance(key.spec, tuple)
                return key.spec
            if isinstance(key.spec, tuple):
                self.containers.append(tf_private.graph_array(*key.spec, *parts))
                return self.containers[-1]
            return tf.nest.pack_sequence_as(key.spec, parts, expand_composites=True)
        kind, position = structures.Kind(*key[0]), len(self.containers)
        self.containers += [None] * kind.is_mutable
        value = structures.assemble(kind, list(map(self.rebuild, key[1])))
        if kind.is_mutable:
            self.containers[position] = value
        return value
