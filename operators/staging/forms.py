"""A form says how a Python value crosses a graph's edge: which parts are tensors, and how to rebuild the rest.

`snapshot` gives the exact form of one value. `joins` finds a form that covers several.
"""

import dataclasses
import functools
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..base import tf_private
from ..base.tf_private import Tensor
from ..base.values import (
    DEAD,
    DTYPES,
    Choice,
    Rows,
    Weak,
    choice_of,
    has_graph_tensors,
    is_composite,
    is_narrow,
    scalar_kind,
    weak,
)
from ..state import structures
from ..state.structures import Kind
from ..state.tracer import current
from .tensors import accepts, to_tensor

INDEX = tf.TensorSpec([], tf.int32)
HANDLE = tf.TensorSpec([], tf.variant)


class Form:
    @property
    def specs(self) -> list[tf.TensorSpec]:
        """The tensors that carry a value of this form."""
        return []

    def tensors(self, value: "Form") -> list[Tensor]:
        """The tensors for `value`, which is a snapshot that this form covers."""
        if value is NOTHING:
            return self.blanks()
        if isinstance(value, Union) and self.specs:
            return _select(value.index, {code: self.tensors(option) for code, option in value.options.items()})
        return self._tensors(value) if self.specs else []

    def _tensors(self, value: Any) -> list[Tensor]:
        raise NotImplementedError

    def blanks(self) -> list[Tensor]:
        """Tensors for a path on which the value is never used."""
        return [_blank(spec) for spec in self.specs]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        """The value that `tensors` carry. `built` keeps aliases of one object aliases."""
        raise NotImplementedError

    def covers(self, value: "Form") -> bool:
        """Whether every value of the form `value` has this form too."""
        return all(map(self._covers, alternatives(value)))

    def _covers(self, value: Any) -> bool:
        raise NotImplementedError

    @property
    def layout(self) -> Any:
        """Equal for forms whose tensors are interchangeable."""
        return type(self), self.specs


@dataclasses.dataclass(eq=False)
class Same(Form):
    """This very object, on every path."""

    value: Any

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        return self.value

    def _covers(self, value: Form) -> bool:
        return isinstance(value, Same) and identical(self.value, value.value)

    @property
    def layout(self) -> Any:
        return id(self.value)


NOTHING: Form = Same(DEAD)


@dataclasses.dataclass(eq=False)
class Scalar(Form):
    kind: type
    narrow: bool = False

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec([], DTYPES[self.kind])]

    def _tensors(self, value: Same) -> list[Tensor]:
        return [weak(value.value).tensor]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        return Weak(next(tensors), self.kind, self.narrow)

    def _covers(self, value: Form) -> bool:
        other = widen(value)
        return isinstance(other, Scalar) and other.kind is self.kind and other.narrow >= self.narrow


@dataclasses.dataclass(eq=False)
class Dense(Form):
    dtype: tf.DType
    shape: tf.TensorShape

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec(self.shape, self.dtype)]

    def _tensors(self, value: Same) -> list[Tensor]:
        return [to_tensor(value.value, self.dtype)]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        tensor = next(tensors)
        if tensor.shape != self.shape:
            tensor.set_shape(self.shape)
        return tensor

    def _covers(self, value: Form) -> bool:
        other = widen(value)
        if isinstance(other, Scalar):
            return accepts(self.dtype, other.kind) and not self.shape.rank
        return isinstance(other, Dense) and other.dtype == self.dtype and other.shape.is_subtype_of(self.shape)


@dataclasses.dataclass(eq=False)
class Local(Form):
    """A variable that the graph itself creates. It crosses an edge as a copy."""

    dtype: tf.DType
    shape: tf.TensorShape
    trainable: bool

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec(self.shape, self.dtype)]

    def _tensors(self, value: Same) -> list[Tensor]:
        return [value.value.read_value()]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        return tf_private.graph_variable(next(tensors), self.shape, self.trainable)

    def _covers(self, value: Form) -> bool:
        return widen(value).layout == self.layout


@dataclasses.dataclass(eq=False)
class Composite(Form):
    """A ragged or sparse tensor, a dataset, an iterator, an extension type."""

    spec: tf.TypeSpec

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return tf_private.component_specs(self.spec)

    def _tensors(self, value: Same) -> list[Tensor]:
        return tf.nest.flatten(value.value, expand_composites=True)

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        parts = [Dense(spec.dtype, spec.shape).build(tensors, built) for spec in self.specs]
        return tf.nest.pack_sequence_as(self.spec, parts, expand_composites=True)

    def _covers(self, value: Form) -> bool:
        other = widen(value)
        return isinstance(other, Composite) and other.spec.is_subtype_of(self.spec)


@dataclasses.dataclass(eq=False)
class Mutable(Form):
    """A form of objects that have an identity."""

    #: The object itself, if it is on every path one that was there before. Otherwise a copy is built.
    origin: Any = dataclasses.field(default=None, kw_only=True)
    #: The objects that such a copy stands for.
    sources: tuple = dataclasses.field(default=(), kw_only=True)

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [] if self.origin is not None else self._specs

    @property
    def _specs(self) -> list[tf.TensorSpec]:
        raise NotImplementedError

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        if self.origin is not None:
            return self.origin
        copy = self._build(tensors, built)
        key = tuple(map(id, self.sources))
        if key and key not in built and current.tracer:
            for source in self.sources:
                if id(source) not in current.tracer.identities.outdated:
                    current.tracer.read_contents(source)
            current.tracer.identities.pair(copy, self.sources)
        return built.setdefault(key, copy) if key else copy

    def _build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        raise NotImplementedError

    def _covers(self, value: Form) -> bool:
        if self.origin is not None:
            return getattr(value, "origin", None) is self.origin
        return self._covers_contents(value)

    def _covers_contents(self, value: Form) -> bool:
        raise NotImplementedError


@dataclasses.dataclass(eq=False)
class Struct(Mutable):
    kind: Kind
    children: Sequence[Form]

    @property
    def _specs(self) -> list[tf.TensorSpec]:
        return [spec for child in self.children for spec in child.specs]

    def _tensors(self, value: "Struct") -> list[Tensor]:
        return [
            tensor for child, part in zip(self.children, value.children, strict=True) for tensor in child.tensors(part)
        ]

    def blanks(self) -> list[Tensor]:
        return [] if self.origin is not None else [tensor for child in self.children for tensor in child.blanks()]

    def _build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        return structures.assemble(self.kind, [child.build(tensors, built) for child in self.children])

    def _covers_contents(self, value: Form) -> bool:
        if not (isinstance(value, Struct) and value.kind == self.kind and len(value.children) == len(self.children)):
            return False
        return all(child.covers(part) for child, part in zip(self.children, value.children, strict=True))

    @property
    def layout(self) -> Any:
        return id(self.origin), self.kind, [child.layout for child in self.children]


@dataclasses.dataclass(eq=False)
class Array(Mutable):
    """A `tf.TensorArray`."""

    kind: Any
    size: int | None
    element_shape: tf.TensorShape
    flow: Tensor = None

    @property
    def _specs(self) -> list[tf.TensorSpec]:
        return [HANDLE]

    def _tensors(self, value: "Array") -> list[Tensor]:
        return [value.flow]

    def blanks(self) -> list[Tensor]:
        return [_empty_column(tf.TensorSpec(self.element_shape, self.kind.dtype)) for _ in self.specs]

    def _build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        return tf_private.graph_array(self.kind, self.size, self.element_shape, next(tensors))

    def _covers_contents(self, value: Form) -> bool:
        if not (isinstance(value, Array) and value.kind == self.kind):
            return False
        return self.size in (None, value.size) and value.element_shape.is_compatible_with(self.element_shape)


@dataclasses.dataclass(eq=False)
class Sequential(Mutable):
    """A list or a tuple whose length a tensor decides."""

    kind: Kind
    element: Form

    @property
    def _specs(self) -> list[tf.TensorSpec]:
        return [INDEX] + [HANDLE] * len(self.element.specs)

    def _tensors(self, value: Struct) -> list[Tensor]:
        rows = pack(self.element, value.children)
        return [rows.length, *rows.columns]

    def blanks(self) -> list[Tensor]:
        return self._tensors(Struct(self.kind, ())) if self.specs else []

    def _build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        rows = Rows(self.element, next(tensors), [next(tensors) for _ in self.element.specs])
        return structures.assemble(self.kind, [rows])

    def _covers_contents(self, value: Form) -> bool:
        return getattr(value, "kind", None) == self.kind and all(map(self.element.covers, elements(value)))

    @property
    def layout(self) -> Any:
        return id(self.origin), self.kind, self.element.layout


@dataclasses.dataclass(eq=False)
class Union(Form):
    """One of several forms. In a snapshot, `index` says which."""

    options: dict[int, Form]
    index: Tensor = None

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [INDEX, *(spec for option in self.options.values() for spec in option.specs)]

    def tensors(self, value: Form) -> list[Tensor]:
        if value is NOTHING:
            return self.blanks()
        sources = value.options if isinstance(value, Union) else {0: value}
        targets = {code: self._code_for(source) for code, source in sources.items()}
        if len(set(targets.values())) == 1:
            index = tf.constant(*set(targets.values()))
        elif all(code == target for code, target in targets.items()):
            index = value.index  # type: ignore
        else:
            index = tf.gather([targets.get(code, 0) for code in range(max(targets) + 1)], value.index)  # type: ignore
        tensors = [index]
        for target, option in self.options.items():
            chosen = {code: source for code, source in sources.items() if targets[code] == target}
            part = Union(chosen, value.index) if len(chosen) > 1 else next(iter(chosen.values()), NOTHING)  # type: ignore
            tensors += option.tensors(part)
        return tensors

    def _code_for(self, value: Form) -> int:
        codes = [code for code, option in self.options.items() if option.covers(value)]
        return min(
            codes, key=lambda code: bool(self.options[code].specs) or getattr(self.options[code], "origin", 0) is None
        )

    def _covers(self, value: Form) -> bool:
        return any(option.covers(value) for option in self.options.values())

    @property
    def layout(self) -> Any:
        return {code: option.layout for code, option in self.options.items()}

    def blanks(self) -> list[Tensor]:
        return [
            tf.constant(min(self.options)),
            *(tensor for option in self.options.values() for tensor in option.blanks()),
        ]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        index = next(tensors)
        return choice_of(index, {code: option.build(tensors, built) for code, option in self.options.items()})


def snapshot(value: Any, within: tuple[int, ...] = ()) -> Form:
    if value is DEAD:
        return NOTHING
    if type(value) is Choice:
        options = {code: snapshot(option, within) for code, option in value.options.items()}
        return Union(options, value.index) if len(options) > 1 else next(iter(options.values()))
    if isinstance(value, tf.TensorArray) and tf_private.is_graph_array(value):
        size, flow = tf_private.static_size(value), tf_private.flow_of(value)
        return Array(tf_private.array_kind(value), size, value.element_shape, flow, origin=value, sources=(value,))
    is_outside = current.tracer is not None and id(value) in current.tracer.outside
    parts = id(value) not in within and structures.split(value, objects=not is_outside)
    if not parts:
        return Same(value)
    kind, children = parts
    identity = {"origin": value, "sources": (value,)} if kind.is_mutable else {}
    return Struct(kind, [snapshot(child, (*within, id(value))) for child in children], **identity)


def widen(form: Form) -> Form:
    """The form of all values like this one, where tensors can carry them."""
    if not isinstance(form, Same):
        return form
    value = form.value
    if kind := scalar_kind(value):
        return Scalar(kind, is_narrow(value))
    if isinstance(value, tf.Tensor):
        return Dense(value.dtype, value.shape)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc":
        return Dense(tf.as_dtype(value.dtype), tf.TensorShape(value.shape))
    if isinstance(value, tf.Variable) and has_graph_tensors(value):
        return Local(value.dtype, value.shape, value.trainable)
    return Composite(tf_private.type_spec(value)) if is_composite(value) else form


def alternatives(form: Form) -> list[Form]:
    return list(form.options.values()) if isinstance(form, Union) else [] if form is NOTHING else [form]


def is_rows(form: Form) -> bool:
    return isinstance(form, Same) and type(form.value) is Rows


def elements(sequence: Any) -> list[Form]:
    """The forms of the items that a list may hold."""
    if isinstance(sequence, Sequential):
        return [sequence.element]
    return [child.value.element if is_rows(child) else child for child in sequence.children]


def identical(first: Any, second: Any) -> bool:
    """Whether no program could tell the two apart, short of comparing their ids."""
    if first is second:
        return True
    if isinstance(first, tf.Variable) and isinstance(second, tf.Variable):
        return first.handle is second.handle
    if type(first) is not type(second):
        return False
    if isinstance(first, types.FunctionType):
        cells = [list(map(id, function.__closure__ or ())) for function in (first, second)]
        return (
            first.__code__ is second.__code__
            and cells[0] == cells[1]
            and not (first.__defaults__ or first.__kwdefaults__)
        )
    if isinstance(first, types.MethodType):
        return first.__self__ is second.__self__ and first.__func__ is second.__func__
    if isinstance(first, (float, complex, np.generic)):
        return repr(first) == repr(second)
    return (
        isinstance(first, (int, str, bytes, range, frozenset, tf.DType, tf.TensorShape, tf.TypeSpec))
        and first == second
    )


def pack(element: Form, items: Sequence[Form]) -> Rows:
    """Put snapshots of a list's items, some of them `Rows` already, into one `Rows`."""
    specs = element.specs
    if items and is_rows(items[0]) and items[0].value.element.layout == element.layout:  # type: ignore
        rows, items = items[0].value, items[1:]  # type: ignore
        length, columns = rows.length, rows.columns
    elif len(items) > 4 and not any(map(is_rows, items)) and all(spec.shape.is_fully_defined() for spec in specs):
        stacks = [tf.stack(column) for column in zip(*map(element.tensors, items), strict=True)]
        columns = [
            tf.raw_ops.TensorListFromTensor(tensor=stack, element_shape=shape_tensor(stack.shape[1:]))
            for stack in stacks
        ]
        return Rows(element, tf.constant(len(items)), columns)
    else:
        length, columns = tf.constant(0), [_empty_column(spec) for spec in specs]
    for item in items:
        if is_rows(item):
            rows = item.value  # type: ignore
            columns = copy_rows(element, columns, rows, tf.range(rows.length))
            length += rows.length
        else:
            columns = _push(columns, element.tensors(item))
            length += 1
    return Rows(element, length, columns)


def row(rows: Rows, position: Tensor) -> Any:
    tensors = [
        tf.raw_ops.TensorListGetItem(
            input_handle=column, index=position, element_shape=shape_tensor(spec.shape), element_dtype=spec.dtype
        )
        for column, spec in zip(rows.columns, rows.element.specs, strict=True)
    ]
    return rows.element.build(iter(tensors), {})


def copy_rows(
    element: Form, columns: list[Tensor] | None, rows: Rows, positions: Tensor, read: Any = None
) -> list[Tensor]:
    """Append the items of `rows` at `positions`, or what `read` gives for each, to `columns` or to new ones."""
    read = read or functools.partial(row, rows)
    columns = [_empty_column(spec) for spec in element.specs] if columns is None else columns
    if not columns or rows.element is NOTHING:
        return columns

    def step(at: Tensor, columns: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        return at + 1, _push(columns, element.tensors(snapshot(read(positions[at]))))

    count = tf.size(positions)
    return tf.while_loop(lambda at, _: at < count, step, (0, columns))[1]


def shape_tensor(shape: tf.TensorShape) -> Tensor:
    return tf.constant(-1 if shape.rank is None else [-1 if size is None else size for size in shape], tf.int32)


def _push(columns: list[Tensor], tensors: list[Tensor]) -> list[Tensor]:
    pairs = zip(columns, tensors, strict=True)
    return [tf.raw_ops.TensorListPushBack(input_handle=column, tensor=tensor) for column, tensor in pairs]


def _empty_column(spec: tf.TensorSpec) -> Tensor:
    return tf_private.empty_list(shape_tensor(spec.shape), spec)


def _blank(spec: tf.TensorSpec) -> Tensor:
    if spec.dtype == tf.variant:
        return tf.raw_ops.OptionalNone()
    if spec.dtype == tf.resource:
        return tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[])
    return tf.zeros([size or 0 for size in spec.shape] if spec.shape.rank else [], spec.dtype)


def _select(index: Tensor, choices: dict[int, list[Tensor]]) -> list[Tensor]:
    (code, first), *rest = choices.items()
    if not rest:
        return first
    return tf.nest.flatten(tf.cond(tf.equal(index, code), lambda: first, lambda: _select(index, dict(rest))))
