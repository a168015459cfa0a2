"""Copies a program into the default graph. A pass that works on plain graphs overrides the steps that it changes."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Operation, Tensor
from ..operators.graphs import subgraphs
from ..operators.graphs.ordering import BRANCHES, LOOPS
from .program import Program, bodies, constant_of, is_invariant, names


class Copier:
    def looks_inside(self, op: Operation) -> bool:
        """Whether to rebuild a branch or a loop from copies of its parts, rather than to share them."""
        return False

    def whole(self, program: Program, examples: Sequence[Tensor]) -> Program:
        """A finished copy, whose inputs have the shapes of `examples`."""
        graph = tf_private.new_graph(program.graph.name)
        with graph.as_default():
            inputs = [tf_private.placeholder(tf.TensorSpec(value.shape, value.dtype), value) for value in examples]
            for tensor, value in zip(inputs, examples, strict=True):
                tensor.lives_on = value.device
            values = [
                tensor if constant is None else tf.constant(constant, tensor.dtype)
                for tensor, constant in zip(inputs, map(constant_of, program.inputs), strict=True)
            ]
            subgraphs.finish(graph, inputs, self.copy(program, values))
        # A gradient tape watches these.
        graph.variables = program.graph.variables
        return Program.of(graph)

    def copy(self, program: Program, values: Sequence[Tensor]) -> list[Tensor]:
        bound = dict(zip(names(program.inputs), values, strict=True))
        self.copy_ops(program.live_operations(), bound)
        return [bound[tensor.name] for tensor in program.outputs]

    def copy_ops(self, ops: Sequence[Operation], bound: dict[str, Tensor]) -> None:
        for op in ops:
            outputs = self.copy_op(op, [_nearby(bound[tensor.name]) for tensor in op.inputs])
            for original, output in zip(op.outputs, outputs, strict=True):
                output.op.copied_from = op
                if original.dtype in (tf.variant, tf.resource):
                    tf_private.copy_handle_data(original, output)
                elif output.shape.is_compatible_with(original.shape):
                    output.set_shape(original.shape)
            bound.update(zip(names(op.outputs), outputs, strict=True))

    def copy_op(self, op: Operation, inputs: list[Tensor]) -> list[Tensor]:
        inner = bodies(op)
        if len(inner) == 2 and not op.device and self.looks_inside(op):
            if op.type in LOOPS:
                return self._loop(op, inner[0], inner[1], inputs)
            if op.type in BRANCHES and inputs[0].dtype == tf.bool and inputs[0].shape.rank == 0:
                return subgraphs.emit_if(inputs[0], subgraphs.new_arms(), lambda arm: self.copy(inner[arm], inputs[1:]))
        return tf_private.copy_op(op, inputs)

    def _loop(self, op: Operation, cond: Program, body: Program, inputs: list[Tensor]) -> list[Tensor]:
        carried = [at for at in range(len(inputs)) if not is_invariant(body.graph, at)]
        graph, values = subgraphs.LoopGraph(), list(inputs)
        specs = [tf.TensorSpec(body.inputs[at].shape, inputs[at].dtype) for at in carried]
        for at, tensor in zip(carried, graph.carry(specs, [inputs[at] for at in carried]), strict=True):
            values[at] = tensor
        (go_on,) = self.copy(cond, inputs)
        with graph.graph.as_default():
            outputs = self.copy(body, values)
            graph.finish(self.copy(cond, outputs)[0], [outputs[at] for at in carried])
        for at, tensor in zip(carried, graph.emit(go_on, op.get_attr("parallel_iterations")), strict=True):
            values[at] = tensor
        return values


def _nearby(tensor: Tensor) -> Tensor:
    """Passing a tensor into a branch or a loop costs more than a small constant of its own does."""
    is_far = tensor.op.type == "Const" and tensor.graph is not tf_private.default_graph()
    return tf_private.copy_op(tensor.op, [])[0] if is_far and tensor.shape.num_elements() <= 64 else tensor


def unless(condition: Tensor, rare: Callable[[], list[Tensor]], usual: Callable[[], list[Tensor]]) -> list[Tensor]:
    """The executor visits each op of an arm that is not taken, so the rare one is a single call."""

    def outlined() -> list[Tensor]:
        body = subgraphs.Subgraph("true").graph
        with body.as_default():
            subgraphs.finish(body, [], rare())
        return tf_private.FlatFunction(body, {"_noinline": True}).call_in_graph(tf_private.captured_inputs(body))

    return subgraphs.emit_if(condition, subgraphs.new_arms(), lambda at: (outlined, usual)[at]())
