"""The types of a computation's parameter and result: tensors, and structs of them."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf
from google.protobuf.message import Message

from ..operators.base.tf_private import Tensor
from ..operators.state import structures
from .capture import checked_tensor


@dataclasses.dataclass(frozen=True)
class TensorType:
    dtype: tf.DType
    shape: tf.TensorShape

    def __str__(self) -> str:
        name = "str" if self.dtype == tf.string else self.dtype.name
        if self.shape.rank is None:
            return f"{name}(shape=None)"
        sizes = ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{name}[{sizes}]" if self.shape.rank else name

    def leaves(self) -> list[TensorType]:
        return [self]

    def flatten(self, value: object, path: str) -> list[Tensor]:
        return [checked_tensor(value, tf.TensorSpec(self.shape, self.dtype), path)]

    def pack(self, leaves: Iterator[object]) -> Any:
        return next(leaves)

    def write(self, message: Message, binding: Message, names: Iterator[str]) -> None:
        dims = [-1 if size is None else size for size in self.shape] if self.shape.rank else []
        message.tensor.MergeFrom(
            type(message.tensor)(dtype=self.dtype.as_datatype_enum, dims=dims, unknown_rank=self.shape.rank is None)
        )
        binding.tensor.tensor_name = next(names)


@dataclasses.dataclass(frozen=True)
class StructType:
    #: A name is None where the element has none.
    elements: tuple[tuple[str | None, Type], ...]

    def __str__(self) -> str:
        return "<" + ",".join(f"{name}={kind}" if name else str(kind) for name, kind in self.elements) + ">"

    def leaves(self) -> list[TensorType]:
        return [leaf for _, kind in self.elements for leaf in kind.leaves()]

    def flatten(self, value: object, path: str) -> list[Tensor]:
        """Named elements may be given by name or in order."""
        names, given = [name for name, _ in self.elements], _elements_of(value)
        labels = [label for label, _ in given or ()]
        by_name = isinstance(value, Mapping) or (all(labels) and all(names))
        if given is None or len(given) != len(names) or (by_name and set(labels) != set(names)):
            contents = "" if given is None else f" of {labels if any(labels) else len(labels)}"
            raise TypeError(f"`{path}` must be a struct {self}, but it is a {type(value).__name__}{contents}.")
        items = [dict(given)[name] for name in names] if by_name else [item for _, item in given]
        pairs = enumerate(zip(self.elements, items, strict=True))
        return [
            tensor
            for at, ((name, kind), item) in pairs
            for tensor in kind.flatten(item, f"{path}.{name}" if name else f"{path}[{at}]")
        ]

    def pack(self, leaves: Iterator[object]) -> Any:
        items = [(name, kind.pack(leaves)) for name, kind in self.elements]
        return dict(items) if items and all(name for name, _ in items) else tuple(item for _, item in items)

    def write(self, message: Message, binding: Message, names: Iterator[str]) -> None:
        message.struct.SetInParent()
        binding.struct.SetInParent()
        for name, kind in self.elements:
            kind.write(message.struct.element.add(name=name).value, binding.struct.element.add(), names)


Type = TensorType | StructType


@dataclasses.dataclass(frozen=True)
class FunctionType:
    parameter: Type | None
    result: Type

    def __str__(self) -> str:
        return f"({self.parameter or ''} -> {self.result})"


def _elements_of(value: object) -> list[tuple[Any, Any]] | None:
    parts = structures.split(value, objects=False)
    if not parts:
        return None
    kind, children = parts
    return list(zip(kind.keys or getattr(kind.cls, "_fields", [None] * len(children)), children, strict=True))


def type_of(value: object, tensors: list[Tensor]) -> Type:
    """The type of a nest of graph tensors, which are added to `tensors`. None is the empty struct."""
    elements = [] if value is None else _elements_of(value)
    if elements is None:
        tensors.append(tensor := tf.convert_to_tensor(value))
        return TensorType(tensor.dtype, tensor.shape)
    if not all(name is None or (isinstance(name, str) and name) for name, _ in elements):
        raise TypeError(f"The keys of a struct must be strings, but they are {[name for name, _ in elements]}.")
    return StructType(tuple((name, type_of(item, tensors)) for name, item in elements))


def read(message: Message, binding: Message, names: list[str]) -> Type:
    """The type in `message`. The names of the tensors that `binding` gives it are added to `names`."""
    kind = message.WhichOneof("kind")
    if kind not in ("tensor", "struct"):
        raise ValueError(
            f"Only tensors and structs are supported, but this computation has a {kind or 'missing'} type."
        )
    if binding.WhichOneof("kind") != kind or len(binding.struct.element) != len(message.struct.element):
        raise ValueError(f"A binding does not match its {kind} type.")
    if kind == "struct":
        labels = [element.name for element in message.struct.element if element.name]
        if len(set(labels)) < len(labels):
            raise ValueError(f"A struct has two elements of one name: {labels}.")
        pairs = zip(message.struct.element, binding.struct.element, strict=True)
        return StructType(tuple((element.name or None, read(element.value, inner, names)) for element, inner in pairs))
    tensor = message.tensor
    try:
        dtype = tf.as_dtype(tensor.dtype)
    except TypeError:
        dtype = tf.resource
    if dtype in (tf.resource, tf.variant) or dtype != dtype.base_dtype or any(size < -1 for size in tensor.dims):
        raise ValueError(f"A tensor type has the unsupported dtype number {tensor.dtype}, or a negative size.")
    names.append(binding.tensor.tensor_name)
    return TensorType(
        dtype, tf.TensorShape(None if tensor.unknown_rank else [None if size < 0 else size for size in tensor.dims])
    )
