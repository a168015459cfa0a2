"""A form says how a Python value crosses a graph's edge: which parts are tensors, and how to rebuild the rest.

`snapshot` gives the exact form of one value. `joins` finds a form that covers several.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import tensorflow as tf

from ..base import tensor_lists, tf_private
from ..base.predicates import has_graph_tensors, identical, is_composite
from ..base.tf_private import Tensor
from ..base.values import (
    DEAD,
    DTYPES,
    Choice,
    Selector,
    StagedArray,
    StagedScalar,
    choice_of,
    is_narrow,
    scalar_kind,
    staged_scalar,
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

    def tensors(self, value: Form) -> list[Tensor]:
        """The tensors for `value`, which is a snapshot that this form covers."""
        if value is NOTHING:
            return self.blanks()
        if isinstance(value, Union) and self.specs:
            assert value.index is not None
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

    def covers(self, value: Form) -> bool:
        """Whether every value of the form `value` has this form too."""
        return all(map(self._covers, alternatives(value)))

    def _covers(self, value: Form) -> bool:
        raise NotImplementedError

    @property
    def layout(self) -> object:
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
    def layout(self) -> object:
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
        return [staged_scalar(value.value).tensor]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        return StagedScalar(next(tensors), self.kind, self.narrow)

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
        if isinstance(other, NumPy):
            # A graph that others run makes a NumPy scalar a tensor if it is one on another path.
            is_ours = current.tracer is not None and current.tracer.is_closed and current.tracer.can_write_back()
            return other.is_scalar and not is_ours and self._covers(Dense(other.dtype, other.shape))
        return isinstance(other, Dense) and other.dtype == self.dtype and other.shape.is_subtype_of(self.shape)


@dataclasses.dataclass(eq=False)
class Masked(Dense):
    """A tensor with a Keras mask over its leading axes. A path that has no mask gets one that hides nothing."""

    mask_rank: int

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [*super().specs, tf.TensorSpec(self.shape[: self.mask_rank], tf.bool)]

    def _tensors(self, value: Same) -> list[Tensor]:
        (tensor,), mask = super()._tensors(value), tf_private.keras_mask(value.value)
        return [tensor, tf.ones(tf.shape(tensor)[: self.mask_rank], tf.bool) if mask is None else mask]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        tensor = super().build(tensors, built)
        return tf_private.with_keras_mask(tensor, Dense(tf.bool, self.specs[1].shape).build(tensors, built))


@dataclasses.dataclass(eq=False)
class WithLogits(Dense):
    """What a softmax or a sigmoid of Keras's gives, whose cross-entropy is computed from the logits."""

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return super().specs * 2

    def _tensors(self, value: Same) -> list[Tensor]:
        return [value.value, tf_private.attachments(value.value)["_keras_logits"]]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        return tf_private.attach(super().build(tensors, built), {"_keras_logits": super().build(tensors, built)})

    def _covers(self, value: Form) -> bool:
        return type(widen(value)) is WithLogits and super()._covers(value)


@dataclasses.dataclass(eq=False)
class NumPy(Form):
    """An array, or with `is_scalar` one of NumPy's scalars."""

    dtype: tf.DType
    shape: tf.TensorShape
    is_scalar: bool
    is_view: bool = False

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec(self.shape, self.dtype)]

    def _tensors(self, value: Same) -> list[Tensor]:
        return [tf.convert_to_tensor(value.value)]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        return StagedArray(Dense(self.dtype, self.shape).build(tensors, built), self.is_scalar, self.is_view)

    def _covers(self, value: Form) -> bool:
        other = widen(value)
        is_alike = isinstance(other, NumPy) and (other.dtype, other.is_scalar) == (self.dtype, self.is_scalar)
        return is_alike and other.is_view <= self.is_view and other.shape.is_subtype_of(self.shape)  # type: ignore


class VariableOptions(NamedTuple):
    trainable: bool
    name: str
    constraint: object


@dataclasses.dataclass(eq=False)
class Local(Form):
    """A variable that the graph itself creates. It crosses an edge as a copy."""

    dtype: tf.DType
    shape: tf.TensorShape
    options: VariableOptions

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec(self.shape, self.dtype)]

    def _tensors(self, value: Same) -> list[Tensor]:
        return [value.value.read_value()]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        return tf_private.graph_variable(next(tensors), self.shape, *self.options)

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

    def _build(self, tensors: Iterator[Tensor], built: dict) -> object:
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
    #: The frozen record itself, if it is one from outside. Unlike an `origin`, it merges with others child by child.
    frozen: object = None

    @property
    def _specs(self) -> list[tf.TensorSpec]:
        return [spec for child in self.children for spec in child.specs]

    def _tensors(self, value: Struct) -> list[Tensor]:
        return [
            tensor for child, part in zip(self.children, value.children, strict=True) for tensor in child.tensors(part)
        ]

    def blanks(self) -> list[Tensor]:
        return [] if self.origin is not None else [tensor for child in self.children for tensor in child.blanks()]

    def _build(self, tensors: Iterator[Tensor], built: dict) -> object:
        return structures.assemble(self.kind, [child.build(tensors, built) for child in self.children])

    def _covers_contents(self, value: Form) -> bool:
        if not (isinstance(value, Struct) and value.kind == self.kind and len(value.children) == len(self.children)):
            return False
        return all(child.covers(part) for child, part in zip(self.children, value.children, strict=True))

    @property
    def layout(self) -> object:
        return id(self.origin), self.kind, [child.layout for child in self.children]


@dataclasses.dataclass(eq=False)
class Array(Mutable):
    """A `tf.TensorArray`."""

    kind: Any
    size: int | None
    element_shape: tf.TensorShape
    flow: Tensor | None = None

    @property
    def _specs(self) -> list[tf.TensorSpec]:
        return [HANDLE]

    def _tensors(self, value: Array) -> list[Tensor]:
        assert value.flow is not None
        return [value.flow]

    def blanks(self) -> list[Tensor]:
        return [tensor_lists.empty(tf.TensorSpec(self.element_shape, self.kind.dtype)) for _ in self.specs]

    def _build(self, tensors: Iterator[Tensor], built: dict) -> object:
        return tf_private.graph_array(self.kind, self.size, self.element_shape, next(tensors))

    def _covers_contents(self, value: Form) -> bool:
        if not (isinstance(value, Array) and value.kind == self.kind):
            return False
        return self.size in (None, value.size) and value.element_shape.is_compatible_with(self.element_shape)


@dataclasses.dataclass(eq=False)
class Union(Form):
    """One of several forms. In a snapshot, `index` says which."""

    options: dict[int, Form]
    index: Tensor | None = None

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [INDEX, *(spec for option in self.options.values() for spec in option.specs)]

    def tensors(self, value: Any) -> list[Tensor]:
        if value is NOTHING:
            return self.blanks()
        sources = value.options if isinstance(value, Union) else {0: value}
        targets = {code: self.code_for(source) for code, source in sources.items()}
        if len(set(targets.values())) == 1:
            index = tf.constant(*set(targets.values()))
        elif all(code == target for code, target in targets.items()):
            index = value.index
        else:
            index = tf.gather([targets.get(code, 0) for code in range(max(targets) + 1)], value.index)
        tensors = [index]
        for target, option in self.options.items():
            chosen = {code: source for code, source in sources.items() if targets[code] == target}
            part = Union(chosen, value.index) if len(chosen) > 1 else next(iter(chosen.values()), NOTHING)
            tensors += option.tensors(part)
        return tensors

    def code_for(self, value: Form) -> int:
        """An option that is the value itself comes before one that would make a copy of it."""
        covering = {code: option for code, option in self.options.items() if option.covers(value)}
        return min(covering, key=lambda code: bool(covering[code].specs) or is_copied(covering[code]))

    def _covers(self, value: Form) -> bool:
        return any(option.covers(value) for option in self.options.values())

    @property
    def layout(self) -> object:
        return {code: option.layout for code, option in self.options.items()}

    def blanks(self) -> list[Tensor]:
        blanks = [tensor for option in self.options.values() for tensor in option.blanks()]
        return [tf.constant(min(self.options)), *blanks]

    def build(self, tensors: Iterator[Tensor], built: dict) -> Any:
        selector = Selector(next(tensors))
        return choice_of(selector, {code: option.build(tensors, built) for code, option in self.options.items()})


def snapshot(value: object, within: tuple[int, ...] = ()) -> Form:
    if value is DEAD:
        return NOTHING
    if type(value) is Choice:
        options = {code: snapshot(option, within) for code, option in value.options.items()}
        return Union(options, value.selector.index) if len(options) > 1 else next(iter(options.values()))
    if isinstance(value, tf.TensorArray) and tf_private.is_graph_array(value):
        size, flow = tf_private.static_size(value), tf_private.flow_of(value)
        return Array(tf_private.array_kind(value), size, value.element_shape, flow, origin=value, sources=(value,))
    is_outside = current.tracer is not None and id(value) in current.tracer.outside
    parts = id(value) not in within and structures.split(value, objects=not is_outside)
    if not parts:
        return Same(value)
    kind, children = parts
    forms = [snapshot(child, (*within, id(value))) for child in children]
    if kind.is_mutable:
        return Struct(kind, forms, origin=value, sources=(value,))
    return Struct(kind, forms, frozen=value if is_outside and kind.has_identity else None)


def widen(form: Form) -> Form:
    """The form of all values like this one, where tensors can carry them."""
    if not isinstance(form, Same):
        return form
    value = form.value
    if (kind := scalar_kind(value)) and not isinstance(value, np.generic):
        return Scalar(kind, is_narrow(value))
    if isinstance(value, tf.Tensor):
        mask, logits = tf_private.keras_mask(value), tf_private.attachments(value).get("_keras_logits")
        if mask is None and logits is not None and (logits.dtype, logits.shape) == (value.dtype, value.shape):
            return WithLogits(value.dtype, value.shape)
        return Dense(value.dtype, value.shape) if mask is None else Masked(value.dtype, value.shape, mask.shape.rank)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc":
        return NumPy(tf.as_dtype(value.dtype), tf.TensorShape(value.shape), isinstance(value, np.generic))
    if type(value) is StagedArray:
        return NumPy(value.tensor.dtype, value.tensor.shape, value.is_scalar, value.is_view)
    if isinstance(value, tf.Variable) and has_graph_tensors(value):
        return Local(
            value.dtype, value.shape, VariableOptions(value.trainable, value.name.removesuffix(":0"), value.constraint)
        )
    return Composite(tf_private.type_spec(value)) if is_composite(value) else form


def is_copied(form: Form) -> TypeGuard[Mutable]:
    return isinstance(form, Mutable) and form.origin is None


def origins(form: Form) -> Iterator[Any]:
    """The mutable objects in a snapshot."""
    for option in alternatives(form):
        if isinstance(option, Mutable) and option.origin is not None:
            yield option.origin
        for child in option.children if isinstance(option, Struct) else ():
            yield from origins(child)


def alternatives(form: Form) -> list[Form]:
    return list(form.options.values()) if isinstance(form, Union) else [] if form is NOTHING else [form]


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
