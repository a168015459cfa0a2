"""A region is a run of ops that XLA compiles as one function. It stores its variables only if its flag is clear."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..operators.base import tensor_lists, tf_private
from ..operators.base.tf_private import Operation, Tensor
from ..operators.graphs import subgraphs
from . import layouts, table
from .emitter import Emitter
from .values import Buffer, Handle, Padded, Unsupported, dense, is_known


@dataclasses.dataclass
class Padding:
    """An input whose size along `axis` varies, and which is passed at `capacity`, followed by its real size."""

    spec: tf.TensorSpec
    axis: int


class Region:
    def __init__(
        self,
        ops: Sequence[Operation],
        inputs: dict[str, Any],
        outputs: Sequence[Tensor],
        room: int,
        is_part: bool = False,
    ) -> None:
        """`inputs` gives each tensor that the ops read, by its name, as a constant, a `Padding` or an example.

        In a part of a graph, the outputs that are known while compiling are `constants`, and not the function's.
        """
        self.emitter = emitter = Emitter(room)
        self.ops, self.room = ops, room
        graph = tf_private.FuncGraph("compiled")
        with graph.as_default():
            self._placeholders: list[Tensor] = []
            self._handles: dict[Handle, Tensor] = {}
            bound = {name: self._input(example) for name, example in inputs.items()}
            before = dict(emitter.variables)
            values = emitter.run_ops(ops, bound, outputs)
            if emitter.cost.is_kernel_bound(is_part):
                raise KernelBound(
                    "most of the time goes to large ops, which TensorFlow's kernels do as well", emitter.cost.heaviest
                )
            pairs = list(zip(outputs, values, strict=True))
            self.constants = [pair for pair in pairs if is_part and is_known(pair[1])]
            pairs = [pair for pair in pairs if not (is_part and is_known(pair[1]))]
            self.outputs, values = [output for output, _ in pairs], [value for _, value in pairs]
            self._layouts = [_leaving_layout(*pair) for pair in pairs]
            tensors = [
                tensor for pair in zip(values, self._layouts, strict=True) for tensor in layouts.tensors_of(*pair)
            ]
            self.has_flag = emitter.flag is not False
            self._store(before)
            subgraphs.finish(graph, self._placeholders, [*tensors, dense(emitter.flag)] if self.has_flag else tensors)
        self.is_dense = all(layout.kind is tf.Tensor for layout in self._layouts)
        self.function = tf_private.FlatFunction(graph, tf_private.XLA_ATTRIBUTES)

    def _input(self, example: Any) -> Any:
        if is_known(example):
            return example
        if isinstance(example, Padding):
            self._placeholders += [
                tf_private.placeholder(example.spec),
                tf_private.placeholder(tf.TensorSpec([], tf.int32)),
            ]
            return Padded(self._placeholders[-2], example.axis, self._placeholders[-1])
        tensor = tf_private.placeholder(tf.TensorSpec(example.shape, example.dtype), example)
        self._placeholders.append(tensor)
        if example.dtype != tf.resource:
            return tensor
        spec, handle = tf_private.variable_spec(example), Handle(len(self._handles))
        assert spec
        self._handles[handle] = tensor
        self.emitter.variables[handle] = value = tf.raw_ops.ReadVariableOp(resource=tensor, dtype=spec.dtype)
        value.set_shape(spec.shape)
        return handle

    def _store(self, before: dict[Handle, Tensor]) -> None:
        """XLA holds the variables' locks from its reads to these writes, so no other thread's update is lost."""
        emitter = self.emitter
        for handle, value in emitter.variables.items():
            if value is not before[handle]:
                kept = tf.where(dense(emitter.flag), before[handle], value) if self.has_flag else value
                tf.raw_ops.AssignVariableOp(resource=self._handles[handle], value=kept)

    def decode(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The outputs as the plain graph has them. Works eagerly and in a graph."""
        remaining = iter(tensors)
        return [_plain(layouts.build(layout, remaining)) for layout in self._layouts]

    def check_compiles(self) -> None:
        """Inside a graph that has effects, it would be too late to find out by running."""
        with tf.init_scope():
            specs = [
                tf_private.variable_spec(tensor) if tensor.dtype == tf.resource else None
                for tensor in self._placeholders
            ]
            variables: list[Any] = [spec and tf.Variable(tf.zeros(spec.shape, spec.dtype)) for spec in specs]
            pairs = zip(self._placeholders, specs, variables, strict=True)
            try:
                self.function.lower(
                    [
                        variable.handle if spec else tf.zeros(tensor.shape, tensor.dtype)
                        for tensor, spec, variable in pairs
                    ]
                )
            except ValueError as error:
                raise Unsupported(str(error)) from error


class KernelBound(Unsupported):
    pass


def _leaving_layout(output: Tensor, value: Any) -> layouts.Layout:
    layout = layouts.layout_of(value)
    if layout is None or layout.kind not in (tf.Tensor, Padded, Buffer) or layout.shape is None:
        raise Unsupported("its result cannot leave XLA", output.op)
    return layout


def can_enter(example: Any) -> bool:
    """Whether a region can take this tensor as an input."""
    if example.dtype == tf.resource:
        # A variable that the graph itself creates has no value yet.
        is_input = type(example) is tf_private.EagerTensor or example.op.type == "Placeholder"
        example = tf_private.variable_spec(example) if is_input else None
    return example is not None and example.dtype in table.STORED_DTYPES and example.shape.is_fully_defined()


def _plain(value: Any) -> Tensor:
    if isinstance(value, Buffer):
        return tensor_lists.from_rows(_plain(Padded(value.data, 0, value.length)))
    if not isinstance(value, Padded):
        return value
    is_eager = type(value.data) is tf_private.EagerTensor
    sizes = list(tf_private.shape_tuple(value.data) if is_eager else value.data.shape)
    sizes[value.axis] = (
        tf_private.peek(value.length).item() if type(value.length) is tf_private.EagerTensor else value.length
    )
    return (
        tf_private.eager_op("Slice", value.data, (0,) * len(sizes), tuple(sizes))
        if is_eager
        else tf.slice(value.data, [0] * len(sizes), sizes)
    )
