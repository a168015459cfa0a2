"""Takes a call's arguments apart into tensors, numbers, and a key that stands for everything else."""

import dataclasses
import enum
import functools
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..operators.base import tensor_lists, tf_private
from ..operators.base.graph_types import Sizes
from ..operators.base.libraries import is_users, package_of
from ..operators.base.predicates import is_composite
from ..operators.base.tf_private import EagerTensor, PlainVariable, SymbolicTensor, Tensor, dtype_number, shape_tuple
from ..operators.base.values import UNBOUND, StagedArray
from ..operators.state import structures


@dataclasses.dataclass(frozen=True)
class ReprKey:
    """A number, a time or a set that is compared by its spelling, since 0.0 equals -0.0 and NaN equals nothing."""

    value: Any = dataclasses.field(compare=False)
    spelling: tuple[type, str]


class Constant(NamedTuple):
    """A value that is compared by equality, and by its type."""

    value: Any
    kind: type


class ArrayMode(enum.Enum):
    """What a NumPy argument is to the function. Each is tried only if the function fails with those before it."""

    INPUT = enum.auto()
    #: For a program that was written for `tf.function`, and uses it as only a tensor can be used.
    TENSOR = enum.auto()
    CONSTANT = enum.auto()


class Array(NamedTuple):
    dtype: int
    is_scalar: bool
    marker: str = "array"


class Attached(NamedTuple):
    """A tensor on which Keras has left others, such as its mask. The keys are its own and then theirs."""

    names: tuple[str, ...]
    keys: tuple
    marker: str = "attached"


class Identity(NamedTuple):
    """An object that is compared by identity."""

    ids: tuple[int, ...]


class Variable(NamedTuple):
    """A plain variable, and the first position at which it comes up in the call's own."""

    dtype: int
    shape: tuple[int | None, ...] | None
    is_trainable: bool
    device: str
    position: int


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


_RUNS_PYTHON: weakref.WeakKeyDictionary[tf.data.Dataset, bool] = weakref.WeakKeyDictionary()
_CONSTANTS = {value: Constant(value, type(value)) for value in (True, False, None, UNBOUND)}


class Call:
    """One call's inputs. A tensor's key is its dtype's number, and a Python number's is its type."""

    __slots__ = (
        "arrays",
        "containers",
        "array_mode",
        "key",
        "numbers",
        "objects",
        "seen",
        "shapes",
        "state_key",
        "tensors",
        "variables",
    )
    #: Equal for the calls of one `Family`.
    key: tuple
    #: That of the state which is passed in, once the family has looked for a trace.
    state_key: tuple

    def __init__(self, by_identity: dict[int, Any], array_mode: ArrayMode) -> None:
        self.tensors: list[Tensor] = []
        self.shapes: list[Sizes] = []
        #: The NumPy values that became tensors, by position.
        self.arrays: dict[int, np.ndarray | np.generic] = {}
        self.array_mode = array_mode
        self.numbers: list[Any] = []
        self.state_key = ()
        self.objects: list[Any] = []
        self.variables: list[tf.Variable] = []
        #: The containers and records, to which the function's changes are written back.
        self.containers: list[Any] = []
        self.seen: dict[Hashable, Any] = dict.fromkeys(by_identity) if by_identity else {}

    def flatten(self, values: Iterable[Any]) -> tuple:
        keys: list[Any] = []
        for value in values:
            kind: type = type(value)
            if kind is EagerTensor:
                self.tensors.append(value)
                self.shapes.append(shape_tuple(value))
                keys.append(self._flatten_attached(value) if value.__dict__ else dtype_number(value))
            elif kind is dict and id(value) not in self.seen:
                self.seen[id(value)] = len(self.containers)
                self.containers.append(value)
                # 1 equals 1.0, and so does a tuple with either.
                kinds = tuple(map(type, value))
                spelling = repr(tuple(value)) if tuple in kinds else kinds
                keys.append(((dict, dict, tuple(value), spelling), self.flatten(value.values())))
            elif kind is list and id(value) not in self.seen:
                self.seen[id(value)] = len(self.containers)
                self.containers.append(value)
                keys.append((structures.LIST, self.flatten(value)))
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
            elif kind is np.ndarray and value.dtype.kind in "fiub" and self.array_mode is ArrayMode.INPUT:
                keys.append(self._flatten_array(value))
            elif kind is PlainVariable:
                keys.append(self._flatten_variable(value))
            elif _goes_by_identity(kind):
                self.objects.append(value)
                keys.append(_new_key(Identity, ((id(value),),)))
            else:
                keys.append(self._flatten_other(value))
        return tuple(keys)

    def _flatten_attached(self, tensor: Tensor) -> Hashable:
        dtype, attached = dtype_number(tensor), tf_private.attachments(tensor)
        return Attached(tuple(attached), (dtype, *self.flatten(attached.values()))) if attached else dtype

    def _flatten_variable(self, variable: tf.Variable) -> Variable:
        position = self.seen.setdefault(id(variable), len(self.variables))
        if position == len(self.variables):
            self.variables.append(variable)
        return _new_key(Variable, (*tf_private.variable_kind(variable), position))

    def _flatten_array(self, array: np.ndarray | np.generic) -> Hashable:
        self.arrays[len(self.tensors)] = array
        self.tensors.append(tensor := tf_private.host_tensor(array))
        self.shapes.append(array.shape)
        if self.array_mode is ArrayMode.TENSOR:
            return dtype_number(tensor)
        return _new_key(Array, (dtype_number(tensor), type(array) is not np.ndarray, "array"))

    def _flatten_other(self, value: Any) -> Hashable:
        is_array = type(value) is np.ndarray or isinstance(value, np.generic)
        if is_array and value.dtype.kind in "biufcSU" and self.array_mode is not ArrayMode.CONSTANT:
            return self._flatten_array(value)
        if type(value) is SymbolicTensor:
            self.tensors.append(value)
            self.shapes.append(None if value.shape.rank is None else tuple(value.shape))
            return value.dtype.as_datatype_enum
        if is_composite(value) and not _is_python_dataset(value):
            return Parts(_general_spec(value), self.flatten(tf.nest.flatten(value, expand_composites=True)))
        if isinstance(value, tf.TensorArray):
            self.containers.append(value)
            spec = (tf_private.array_kind(value), None, value.element_shape)
            return Parts(spec, self.flatten([tensor_lists.of_array(value)]))
        container = tf_private.unwrapped(value)
        position = self.seen.get(id(container), -1)
        kind: type = type(value)
        if position is not None and (parts := structures.split(value, objects=_is_value_object(kind))):
            if position >= 0:
                return Alias(position)
            if parts[0].has_identity:
                self.seen[id(container)] = len(self.containers)
                self.containers.append(container)
            return parts[0], self.flatten(parts[1])
        if isinstance(value, (int, float, complex, frozenset)) or kind.__module__ in ("datetime", "decimal"):
            return ReprKey(value, (type(value), repr(value)))
        if type(value).__eq__ is not object.__eq__ and not (is_users(value) or callable(value)) and _is_hashable(value):
            return Constant(value, type(value))
        self.objects.append(value)
        return Identity(tuple(map(id, identity_parts(value))))


#: A named tuple's own constructor is several times slower.
_new_key = tuple.__new__


@functools.lru_cache(maxsize=256)
def _goes_by_identity(kind: type) -> bool:
    """The commonest such types. A variable's error for being hashed would print all its values."""
    is_keras = any(package_of(base).endswith("keras") for base in kind.__mro__) and not issubclass(kind, (list, dict))
    is_model_or_variable = is_keras and (
        hasattr(kind, "weights") or hasattr(kind, "variables") or hasattr(kind, "assign")
    )
    return kind is types.FunctionType or issubclass(kind, tf.Variable) or is_model_or_variable


@functools.lru_cache(maxsize=256)
def _is_value_object(kind: type) -> bool:
    """Its class says that equal ones are alike, so it is taken apart as a dataclass is."""
    is_compared = kind.__eq__ is not object.__eq__ and kind.__hash__ is not None
    return structures.is_plain_class(kind) and (is_compared or hasattr(kind, "__tf_tracing_type__"))


def _is_python_dataset(value: object) -> bool:
    """The trace has to be given the dataset itself to see that."""
    if isinstance(value, tf.data.Dataset) and value not in _RUNS_PYTHON:
        _RUNS_PYTHON[value] = tf_private.runs_python(value)
    return isinstance(value, tf.data.Dataset) and _RUNS_PYTHON[value]


def _general_spec(composite: object) -> tf.TypeSpec:
    """The number of a ragged tensor's rows shows in the shape of its parts, where it can be relaxed."""
    spec = tf_private.type_spec(composite)
    if type(spec) is not tf.RaggedTensorSpec or not spec.shape.rank:
        return spec
    return tf.RaggedTensorSpec(
        [None, *spec.shape[1:]], spec.dtype, spec.ragged_rank, spec.row_splits_dtype, spec.flat_values_spec
    )


def identity_parts(value: object) -> tuple:
    """A bound method is a new object at each access."""
    return (value.__self__, value.__func__) if isinstance(value, types.MethodType) else (value,)


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


class Rebuilder:
    """The reverse of `Call.flatten`, with stand-ins for the tensors and numbers."""

    def __init__(
        self, call: Call | None, tensors: Iterator[Any], numbers: Iterator[Any], as_specs: bool = False
    ) -> None:
        self._as_specs = as_specs
        self._tensors, self._numbers, self._objects = tensors, numbers, iter(call.objects if call else ())
        self._variables = call.variables if call else []
        #: The copies of containers and records, in the order of the call's own, and those of tuples.
        self.containers: list[Any] = []
        self.immutables: list[Any] = []

    def rebuild(self, key: Any) -> Any:
        if type(key) is int:
            return next(self._tensors)
        if key is int or key is float:
            return next(self._numbers)
        if type(key) is str:
            return key
        if type(key) in (Constant, ReprKey):
            return key.value
        if type(key) is Array:
            return next(self._tensors) if self._as_specs else StagedArray(next(self._tensors), key.is_scalar)
        if type(key) is Attached:
            tensor, *attached = map(self.rebuild, key.keys)
            return tensor if self._as_specs else tf_private.attach(tensor, dict(zip(key.names, attached, strict=True)))
        if type(key) is Identity:
            return next(self._objects)
        if type(key) is Variable:
            return self._variables[key.position]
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
        self.containers += [None] * kind.has_identity
        value = structures.assemble(kind, list(map(self.rebuild, key[1])))
        if kind.has_identity:
            self.containers[position] = value
        else:
            self.immutables.append(value)
        return value


Signature = tuple[list[Any], dict[str, Any]]


def signature_maker(call: Call, shapes: list[Sizes]) -> Callable[[Sequence[Any]], Signature | None]:
    """From numbers to the arguments with specs in place of tensors, unless one is an object that cannot be saved."""
    specs = list(map(tf.TensorSpec, shapes, [tensor.dtype for tensor in call.tensors]))
    keys, has_objects = call.key[:2], bool(call.objects or call.variables)

    def make(numbers: Sequence[Any]) -> Signature | None:
        rebuilder = Rebuilder(None, iter(specs), iter(numbers), as_specs=True)
        args, kwargs = ([rebuilder.rebuild(key) for key in part] for part in keys)
        return args, kwargs[0] if kwargs else {}

    return (lambda numbers: None) if has_objects else make


def saved_signature(call: Call, shapes: list[Sizes]) -> Signature | None:
    return signature_maker(call, shapes)(call.numbers)


def numbers_in(key: object) -> int:
    """How many of a call's numbers belong to the value with this key."""
    if type(key) is tuple:
        return sum(map(numbers_in, key[1]))
    return int(key is int or key is float)


def is_one_of_few(key: object) -> bool:
    """Whether it stands for a dtype, a type of number, or a constant such as None."""
    return isinstance(key, (int, type, Array, ReprKey)) or any(key is constant for constant in _CONSTANTS.values())
