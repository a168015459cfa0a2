"""Rebuilds Python values from a graph's outputs, by their forms."""

import enum
import functools
import numbers
import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base import tensor_lists, tf_private
from ..operators.base.errors import ConversionError
from ..operators.base.predicates import has_graph_tensors
from ..operators.base.tf_private import ArrayKind, Tensor, peek
from ..operators.base.values import UNBOUND, Compound, Staged
from ..operators.boundary.draws import Reading
from ..operators.iteration import Stream
from ..operators.staging.forms import (
    Array,
    Composite,
    Dense,
    Form,
    Local,
    Masked,
    Mutable,
    NumPy,
    Scalar,
    Struct,
    Union,
    WithLogits,
)
from ..operators.staging.rows import Sequential
from ..operators.state import heap, structures
from ..operators.state.tracer import Tracer
from ..operators.state.variable_arguments import pin
from .guards import reference
from .signatures import Call

#: From the outputs and the `Call`, to a value. The call's `seen` also keeps the objects that have been built.
Loader = Callable[[list[Tensor], Call], Any]


_SHAREABLE = (
    numbers.Number, str, bytes, range, frozenset, enum.Enum, re.Pattern, type(...), np.generic, np.dtype, np.ufunc,
    tf.Tensor, tf.Variable, tf.DType, tf.TensorShape, tf.TypeSpec,
)  # fmt: skip


class Loaders:
    """Makes the loaders of one trace. Outputs are numbered in the order of the requests."""

    def __init__(self, tracer: Tracer, containers: list[object], outputs: list[Tensor]) -> None:
        self._tracer, self._outputs = tracer, outputs
        self._positions = {id(container): position for position, container in enumerate(containers)}
        self._next = 0
        self._first_places: dict[int, int] = {}
        self._containers = containers
        self._arrays: list[np.ndarray] = []
        #: Further outputs, counted from the end.
        self.logits: list[Tensor] = []

    def _take(self, count: int) -> int:
        self._next += count
        return self._next - count

    def loader(self, form: Form) -> Loader:
        if isinstance(form, Mutable) and form.origin is not None:
            return self._existing(form.origin)
        load = self._loader(form)
        if isinstance(form, Struct) and form.frozen is not None:
            return self._existing(form.frozen)
        if not (isinstance(form, Mutable) and form.sources):
            return load
        key = tuple(map(id, form.sources))
        return lambda outputs, call: (
            call.seen[key] if key in call.seen else call.seen.setdefault(key, load(outputs, call))
        )

    def _existing(self, value: object) -> Loader:
        if (position := self._positions.get(id(tf_private.unwrapped(value)))) is not None:
            return lambda outputs, call: call.containers[position]
        held = reference(value) if self._tracer.is_outside(value) else lambda: value
        return lambda outputs, call: held()

    def _loader(self, form: Form) -> Loader:
        match form:
            case Masked():
                at = self._take(2)
                return self._with_logits(lambda outputs, call: tf_private.with_keras_mask(*outputs[at : at + 2]), at)
            case WithLogits():
                at = self._take(2)
                return lambda outputs, call: tf_private.attach(outputs[at], {"_keras_logits": outputs[at + 1]})
            case Dense():
                return self._with_logits(self._tensor_loader(at := self._take(1)), at)
            case NumPy():
                return self._array_loader(form, self._take(1))
            case Scalar(kind):
                at, convert = self._take(1), _scalar_loader(kind)
                return lambda outputs, call: convert(outputs[at])
            case Local(options=options):
                at = self._take(1)
                return lambda outputs, call: tf.Variable(outputs[at], **options._asdict())
            case Composite(spec):
                span = slice(self._take(len(form.specs)), self._next)
                return lambda outputs, call: tf.nest.pack_sequence_as(spec, outputs[span], expand_composites=True)
            case Struct(kind=kind, children=children):
                return _struct_loader(kind, [self._child_loader(kind, *pair) for pair in enumerate(children)])
            case Union():
                at, loaders = self._take(1), {code: self.loader(option) for code, option in form.options.items()}
                return lambda outputs, call: loaders[peek(outputs[at]).item()](outputs, call)
            case Sequential():
                return self._sequence_loader(form)
            case Array(kind=kind, element_shape=shape):
                at = self._take(1)
                return lambda outputs, call: _eager_array(outputs[at], kind, shape)
        return self._constant(form.value)  # type: ignore

    def _child_loader(self, kind: structures.Kind, position: int, form: Form) -> Loader:
        try:
            return self.loader(form)
        except ConversionError as refusal:
            # A region returns its variables in a dict.
            refusal.variable = str(kind.keys[position]) if kind.base is dict else refusal.variable
            raise

    def _array_loader(self, form: NumPy, at: int) -> Loader:
        position = self._tracer.arguments.positions.get(id(self._outputs[at])) if self._outputs else None
        if form.is_view:
            raise _unrepresentable("A view of a NumPy array")
        if position is not None:
            return lambda outputs, call: call.arrays[position]
        if form.dtype == tf.string:
            raise _unrepresentable("A NumPy array of strings")
        if form.is_scalar or not self._outputs:
            return lambda outputs, call: outputs[at].numpy()
        # One array is one object, however often it is returned or stored.
        key = "array", self._first_places.setdefault(id(self._outputs[at]), at)
        return lambda outputs, call: (
            call.seen[key] if key in call.seen else call.seen.setdefault(key, outputs[at].numpy())
        )

    def _with_logits(self, load: Loader, at: int) -> Loader:
        """Keras computes a cross-entropy from the logits of a softmax, if it finds them on its result."""
        logits = tf_private.attachments(self._outputs[at]).get("_keras_logits") if self._outputs else None
        if not isinstance(logits, tf_private.SymbolicTensor) or logits.graph is not self._tracer.graph:
            return load
        self.logits.append(logits)
        position = -len(self.logits)
        return lambda outputs, call: tf_private.attach(load(outputs, call), {"_keras_logits": outputs[position]})

    def _tensor_loader(self, at: int) -> Loader:
        key = id(self._outputs[at]) if self._outputs else 0
        if (position := self._tracer.arguments.positions.get(key)) is not None:
            # An argument is still the caller's own object.
            return lambda outputs, call: call.tensors[position]
        if self._outputs and self._tracer.steps.ops_before and hasattr(self._outputs[at], "assign"):
            # The rest of a split function may still assign to it.
            raise _unrepresentable("A slice of a variable")
        # One tensor is one object, however often it is returned or stored.
        at = self._first_places.setdefault(key, at) if self._outputs else at
        if key in self._tracer.stacks:
            # Eagerly, no item is there to tell `tf.stack` the dtype and the shape.
            return lambda outputs, call: outputs[at] if len(outputs[at]) else tf.zeros([0])
        return lambda outputs, call: outputs[at]

    def _constant(self, value: object) -> Loader:
        pin(self._tracer, value)
        if type(value) is Reading:
            value = value.freeze()
        if not self._tracer.is_outside(value):
            if isinstance(value, np.ndarray):
                if value.base is not None and self._tracer.is_outside(value.base):
                    raise _unrepresentable("A view of a NumPy array")
                if any(other is not value and np.may_share_memory(other, value) for other in self._arrays):
                    raise _unrepresentable("A view of a NumPy array")
                self._arrays.append(value)
                return lambda outputs, call: call.seen.setdefault(("array", id(value)), value.copy())
            self._check_holds_no_graph(value)
            if self._tracer.can_break and not self._can_be_shared(value):
                raise _unrepresentable(f"A new {type(value).__name__}")
        return self._existing(value)

    def _check_holds_no_graph(self, value: object) -> None:
        for member in heap.explore([value], {}, self._tracer.outside).values():
            if isinstance(member, (Staged, Stream)) or has_graph_tensors(member):
                raise _unrepresentable(f"A {type(value).__name__} that holds the graph's own tensors")

    def _can_be_shared(self, value: object) -> bool:
        """Whether all calls can be given the one object that tracing made, where eagerly each makes its own."""
        if isinstance(value, (types.MethodType, types.BuiltinFunctionType)):
            is_outside = self._tracer.is_outside(value.__self__) and id(value.__self__) not in self._tracer.copies
            return is_outside or self._can_be_shared(value.__self__)
        if isinstance(value, types.FunctionType):
            return "<locals>" not in value.__qualname__
        return value is None or isinstance(value, _SHAREABLE)

    def _sequence_loader(self, form: Sequential) -> Loader:
        kind, specs = form.kind, form.element.specs
        at = self._take(1 + len(specs))
        load_item = Loaders(self._tracer, self._containers, []).loader(form.element)

        def load(outputs: list[Tensor], call: Call) -> Any:
            columns = [tensor_lists.unstack(outputs[at + 1 + column], spec) for column, spec in enumerate(specs)]
            rows = zip(*columns, strict=True) if columns else [()] * peek(outputs[at]).item()
            return structures.assemble(kind, [load_item(row, call) for row in rows])  # type: ignore

        return load


def _unrepresentable(what: str) -> ConversionError:
    fix = "return or store the tensors themselves, in a list, a dict, a dataclass or a plain object."
    return ConversionError(f"{what} would outlive the call.", "unrepresentable-result", fix, is_final=True)


def constant_loader(value: object) -> Loader:
    return lambda outputs, call: value


def _scalar_loader(kind: type) -> Callable[[Tensor], object]:
    return (lambda tensor: tensor.numpy().decode()) if kind is str else lambda tensor: peek(tensor).item()


def _struct_loader(kind: structures.Kind, children: list[Loader]) -> Loader:
    if kind == structures.TUPLE:
        return lambda outputs, call: tuple([load(outputs, call) for load in children])
    if issubclass(kind.cls, Compound):
        return lambda outputs, call: structures.assemble(kind, [load(outputs, call) for load in children]).concrete()
    if kind.cls is dict:
        return functools.partial(_load_dict, list(zip(kind.keys, children, strict=True)))
    return lambda outputs, call: structures.assemble(kind, [load(outputs, call) for load in children])


def _load_dict(entries: list[tuple[object, Loader]], outputs: list[Tensor], call: Call) -> dict[object, object]:
    result = {}
    for key, load in entries:
        if (item := load(outputs, call)) is not UNBOUND:
            result[key] = item
    return result


def _eager_array(flow: Tensor, kind: ArrayKind, shape: tf.TensorShape) -> tf.TensorArray:
    array = tf.TensorArray(**kind._asdict(), size=0, element_shape=shape, clear_after_read=False)
    tensor_lists.fill_array(array, flow)
    return array


def as_tensors(result: object) -> Any:
    """What `tf.function` would return."""

    def convert(value: object) -> object:
        is_array = isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufcSU"
        return (
            tf_private.eager_tensor(value)
            if is_array or isinstance(value, (int, float, complex, str, bytes))
            else value
        )

    return structures.map_leaves(convert, result)
