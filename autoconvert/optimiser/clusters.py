"""A cluster is a run of ops that XLA compiles as one function. It stores its variables only if its flag is clear."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base import tensor_lists, tf_private
from ..operators.base.tf_private import Operation, Tensor
from ..operators.graphs import subgraphs
from ..operators.graphs.ordering import LOOPS
from . import table
from .costs import is_bounded
from .emitter import Emitter
from .layouts import Array, Items, Layout, layout_of
from .program import all_operations
from .scratch import keep_blocks_of
from .target import Target
from .values import Buffer, Handle, Padded, Unsupported, Value, dense, is_known, sizes_of


@dataclasses.dataclass
class Padding:
    """An input whose size along `axis` varies, and which is passed at `capacity`, followed by its real size."""

    spec: tf.TensorSpec
    axis: int


class Cluster:
    def __init__(
        self, ops: list[Operation], inputs: dict[str, Any], outputs: list[Tensor], target: Target, is_part: bool = False
    ) -> None:
        """`inputs` gives each tensor that the ops read, by its name, as a constant, a `Padding` or an example.

        In a part of a graph, the outputs that are known while compiling are `constants`, and not the function's.
        """
        self.ops = ops
        graph = tf_private.FuncGraph("compiled")
        self.emitter = emitter = Emitter(target, graph)
        with graph.as_default():
            self._placeholders: list[Tensor] = []
            self._handles: dict[Handle, Tensor] = {}
            bound = {name: self._input(example) for name, example in inputs.items()}
            #: What to pass after the inputs.
            self.extras: list[bool] = []
            if not all(is_bounded(op) for op in all_operations(ops) if op.type in LOOPS):
                emitter.is_dry = self._input(tf.TensorSpec([], tf.bool))
                self.extras = [False]
            before = dict(emitter.variables)
            values = emitter.run_ops(ops, bound, outputs)
            if target.is_cpu and target.is_real:
                # TensorFlow's kernels gain too, if these ops are left to them.
                keep_blocks_of(emitter.cost.memory)
            if target.is_cpu and emitter.cost.is_kernel_bound(is_part):
                raise KernelBound(emitter.cost.heaviest)
            results = list(zip(outputs, values, strict=True))
            self.constants = [(output, value) for output, value in results if is_part and is_known(value)]
            results = [(output, value) for output, value in results if not (is_part and is_known(value))]
            self.outputs = [output for output, _ in results]
            self._layouts = [_leaving_layout(*result) for result in results]
            self.is_dense = all(isinstance(layout, Array) and layout.axis is None for layout in self._layouts)
            tensors = [tensor for at, layout in enumerate(self._layouts) for tensor in layout.tensors(results[at][1])]
            self.has_flag = emitter.flag is not False
            self._store(before)
            subgraphs.finish(graph, self._placeholders, [*tensors, dense(emitter.flag)] if self.has_flag else tensors)
        self.function = tf_private.FlatFunction(graph, tf_private.XLA_ATTRIBUTES)

    def _input(self, example: Any) -> Any:
        if is_known(example):
            return example
        if isinstance(example, Padding):
            data, length = map(tf_private.placeholder, (example.spec, tf.TensorSpec([], tf.int32)))
            self._placeholders += [data, length]
            self.emitter.least_room = max(self.emitter.least_room, data.shape[example.axis])
            return Padded(data, example.axis, length)
        tensor = tf_private.placeholder(
            tf.TensorSpec(example.shape, example.dtype), example if example.dtype == tf.resource else None
        )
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
        return [_plain(layout.build(remaining)) for layout in self._layouts]

    def warm_up(self) -> None:
        """Run it on zeros and on variables of its own. That fills XLA's cache, or shows that XLA cannot run it."""
        with tf.init_scope(), tf.device(self.emitter.target.device or None):
            examples = list(map(_example, self._placeholders))
            examples[len(examples) - len(self.extras) :] = [tf.constant(True) for _ in self.extras]
            self.function.run(examples, self.emitter.target.device)
            tf_private.wait_if_asynchronous()

    def has_less_room_than(self, target: Target) -> bool:
        least = self.emitter.least_room
        return any(target.room(*buffer) > max(room, least) for buffer, room in self.emitter.rooms.items())


class KernelBound(Unsupported):
    def __init__(self, heaviest: Operation | None) -> None:
        super().__init__("most of the time goes to large ops, which TensorFlow's kernels do as well", heaviest)


def _example(placeholder: Tensor) -> Tensor:
    if placeholder.dtype != tf.resource:
        return tf.zeros(placeholder.shape, placeholder.dtype)
    spec: Any = tf_private.variable_spec(placeholder)
    return tf_private.hidden_variable(np.zeros(spec.shape, spec.dtype.as_numpy_dtype))


def _leaving_layout(output: Tensor, value: Value) -> Layout:
    layout = layout_of(value)
    if not isinstance(layout, (Array, Items)) or layout.shape is None:
        raise Unsupported("its result cannot leave XLA", output.op)
    return layout


def can_enter(example: Any, target: Target) -> bool:
    """Whether a cluster can take this tensor as an input."""
    if example.dtype == tf.resource:
        # A variable that the graph itself creates has no value yet.
        home = tf_private.home_of(example)
        if type(example) is tf_private.EagerTensor and not _has_value(example):
            return False
        example = tf_private.variable_spec(example) if home and target.holds(home) else None
    return example is not None and example.dtype in table.STORED_DTYPES and example.shape.is_fully_defined()


def _has_value(handle: Tensor) -> bool:
    with tf.init_scope():
        return tf_private.is_variable_handle(handle) and bool(tf.raw_ops.VarIsInitializedOp(resource=handle))


def _plain(value: Any) -> Tensor:
    """XLA could cut a result to size itself, but it corrupts memory if two such results turn out to be equal."""
    if isinstance(value, Buffer):
        return tensor_lists.from_rows(_plain(Padded(dense(value.data), 0, value.length)))
    if not isinstance(value, Padded):
        return value
    if type(value.data) is tf_private.EagerTensor:
        sizes = list(tf_private.shape_tuple(value.data))
        sizes[value.axis] = value.length if is_known(value.length) else tf_private.peek(value.length).item()
        return tf_private.eager_op("Slice", value.data, (0,) * len(sizes), tuple(sizes))
    return tf.slice(value.data, [0] * value.data.shape.rank, sizes_of(value))
