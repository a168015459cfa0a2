"""Rebuilds Python values from a graph's outputs, by their forms."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base import tensor_lists, tf_private
from ..operators.base.errors import ConversionError
from ..operators.base.tf_private import Tensor, eager_tensor, number_tensor, peek
from ..operators.base.values import UNBOUND, Compound, Staged, Volatile, has_graph_tensors, scalar_kind
from ..operators.iteration import Stream
from ..operators.staging.forms import Array, Composite, Dense, Form, Local, Masked, Mutable, Scalar, Struct, Union
from ..operators.staging.rows import Sequential
from ..operators.state import heap, structures
from ..operators.state.tracer import Tracer
from .guards import reference

#: From the outputs and the `Call`, to a value. The call's `seen` also keeps the objects that have been built.
Loader = Callable[[list[Tensor], Any], Any]


class Loaders:
    """Makes the loaders of one trace. Outputs are numbered in the order of the requests."""

    def __init__(self, tracer: Tracer, containers: list[Any], outputs: list[Tensor]) -> None:
        self._tracer, self._outputs = tracer, outputs
        self._positions = {id(container): position for position, container in enumerate(containers)}
        self._next = 0
        self._containers = containers

    def _take(self, count: int) -> int:
        self._next += count
        return self._next - count

    def loader(self, form: Form, as_tensors: bool) -> Loader:
        """With `as_tensors`, Python scalars and arrays come back as tensors, as they do from `tf.function`."""
        if isinstance(form, Mutable) and form.origin is not None:
            return self._existing(form.origin)
        load = self._loader(form, as_tensors)
        if not (isinstance(form, Mutable) and form.sources):
            return load
        key = tuple(map(id, form.sources))
        return lambda outputs, call: (
            call.seen[key] if key in call.seen else call.seen.setdefault(key, load(outputs, call))
        )

    def _existing(self, value: Any) -> Loader:
        if (position := self._positions.get(id(tf_private.unwrapped(value)))) is not None:
            return lambda outputs, call: call.containers[position]
        held = reference(value) if self._tracer.is_outside(value) else lambda: value
        return lambda outputs, call: held()

    def _loader(self, form: Form, as_tensors: bool) -> Loader:
        match form:
            case Masked():
                at = self._take(2)
                return lambda outputs, call: tf_private.with_keras_mask(outputs[at], outputs[at + 1])
            case Dense():
                return self._tensor_loader(self._take(1), as_tensors)
            case Scalar(kind):
                at, convert = self._take(1), _scalar_loader(kind, as_tensors)
                return lambda outputs, call: convert(outputs[at])
            case Local(trainable=trainable):
                at = self._take(1)
                return lambda outputs, call: tf.Variable(outputs[at], trainable=trainable)
            case Composite(spec):
                span = slice(self._take(len(form.specs)), self._next)
                return lambda outputs, call: tf.nest.pack_sequence_as(spec, outputs[span], expand_composites=True)
            case Struct(kind=kind, children=children):
                is_data = as_tensors and not issubclass(kind.cls, (BaseException, Compound))
                return _struct_loader(kind, [self.loader(child, is_data) for child in children])
            case Union(options):
                at, loaders = self._take(1), {code: self.loader(option, as_tensors) for code, option in options.items()}
                return lambda outputs, call: loaders[peek(outputs[at]).item()](outputs, call)
            case Sequential():
                return self._sequence_loader(form, as_tensors)
            case Array(kind=kind, element_shape=shape):
                at = self._take(1)
                return lambda outputs, call: _eager_array(outputs[at], kind, shape)
        return self._constant(form.value, as_tensors)  # type: ignore

    def _tensor_loader(self, at: int, as_tensors: bool) -> Loader:
        key = id(self._outputs[at]) if self._outputs else 0
        if (position := self._tracer.arguments.positions.get(key)) is not None:
            # An argument is still the caller's own object.
            return lambda outputs, call: (
                call.tensors[position] if as_tensors else call.arrays.get(position, call.tensors[position])
            )
        if key in self._tracer.stacks:
            # Eagerly, no item is there to tell `tf.stack` the dtype and the shape.
            return lambda outputs, call: outputs[at] if len(outputs[at]) else tf.zeros([0])
        return lambda outputs, call: outputs[at]

    def _constant(self, value: Any, as_tensors: bool) -> Loader:
        if type(value) is Volatile:
            self._tracer.frozen, value = self._tracer.frozen or value.error, value.value
        is_array = isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufcSU"
        if as_tensors and (scalar_kind(value) or is_array or isinstance(value, (bytes, complex))):
            if type(value) is not int or abs(value) < 2**63:
                value = eager_tensor(value)
        elif not self._tracer.is_outside(value):
            if isinstance(value, np.ndarray):
                return lambda outputs, call: value.copy()
            self._check_holds_no_graph(value)
        return self._existing(value)

    def _check_holds_no_graph(self, value: Any) -> None:
        for member in heap.explore([value], {}, self._tracer.outside).values():
            if isinstance(member, (Staged, Stream)) or has_graph_tensors(member):
                raise ConversionError(
                    f"A {type(value).__name__} that holds the graph's own tensors would outlive the call.",
                    "unrepresentable-result",
                    "return or store the tensors themselves, in a list, a dict, a dataclass or a plain object.",
                )

    def _sequence_loader(self, form: Sequential, as_tensors: bool) -> Loader:
        kind, specs = form.kind, form.element.specs
        at = self._take(1 + len(specs))
        load_item = Loaders(self._tracer, self._containers, []).loader(form.element, as_tensors)

        def load(outputs: list[Tensor], call: Any) -> Any:
            columns = [tensor_lists.unstack(outputs[at + 1 + column], spec) for column, spec in enumerate(specs)]
            rows = zip(*columns, strict=True) if columns else [()] * peek(outputs[at]).item()
            return structures.assemble(kind, [load_item(row, call) for row in rows])  # type: ignore

        return load


def constant_loader(value: Any) -> Loader:
    return lambda outputs, call: value


def _scalar_loader(kind: type, as_tensors: bool) -> Callable[[Tensor], Any]:
    if not as_tensors:
        return (lambda tensor: tensor.numpy().decode()) if kind is str else lambda tensor: peek(tensor).item()
    return (lambda tensor: number_tensor(peek(tensor).item())) if kind in (int, float) else lambda tensor: tensor


def _struct_loader(kind: structures.Kind, children: list[Loader]) -> Loader:
    if kind == structures.TUPLE:
        return lambda outputs, call: tuple([load(outputs, call) for load in children])
    if issubclass(kind.cls, Compound):
        return lambda outputs, call: structures.assemble(kind, [load(outputs, call) for load in children]).concrete()
    if kind.cls is dict:
        entries = list(zip(kind.keys, children, strict=True))
        return lambda outputs, call: {
            key: item for key, load in entries if (item := load(outputs, call)) is not UNBOUND
        }
    return lambda outputs, call: structures.assemble(kind, [load(outputs, call) for load in children])


def _eager_array(flow: Tensor, kind: Any, shape: tf.TensorShape) -> tf.TensorArray:
    array = tf.TensorArray(**kind._asdict(), size=0, element_shape=shape, clear_after_read=False)
    tensor_lists.fill_array(array, flow)
    return array
