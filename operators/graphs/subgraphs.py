"""The graphs of branches and loops. They are built step by step, so one can stay open while its caller goes on."""

import contextlib
from collections.abc import Callable, Sequence

import tensorflow as tf

from ..base import tf_private
from ..base.tf_private import Graph, Tensor
from ..state.tracer import active
from .ordering import order_effects
from .padding import protect_padding
from .powers import simplify_powers


class Subgraph:
    def __init__(self, role: str) -> None:
        self.role, self.graph = role, tf_private.new_subgraph(role)
        self._entered = contextlib.ExitStack()

    def open(self) -> None:
        opened = active().subgraphs
        opened[self] = None
        self._entered.callback(opened.pop, self)
        self._entered.enter_context(self.graph.as_default())

    def suspend(self) -> None:
        """An interrupt may have left later graphs open, which have to be closed first."""
        opened = active().subgraphs
        while self in opened:
            next(reversed(opened))._entered.close()

    def owns(self, tensor: Tensor) -> bool:
        return tensor.graph is self.graph


def finish(graph: Graph, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Call with `graph` as the default graph."""
    # Gradients and shape inference need each output to be a tensor of its own, made here.
    seen, distinct = set(), []
    for tensor in outputs:
        is_own = type(tensor) is tf_private.SymbolicTensor and tensor.graph is graph and tensor.op.inputs
        distinct.append(tensor if is_own and id(tensor) not in seen else identity(tensor))
        seen.add(id(tensor))
    simplify_powers(graph)
    protect_padding(graph)
    order_effects(graph)
    tf_private.finish_graph(graph, inputs, distinct)


def identity(tensor: Tensor) -> Tensor:
    copy = tf.raw_ops.Identity(input=tensor)
    tf_private.copy_handle_data(copy.op.inputs[0], copy)
    return copy


def emit_if(condition: Tensor, arms: Sequence[Subgraph], outputs: Callable[[int], Sequence[Tensor]]) -> list[Tensor]:
    """Finish the true and the false arm, whose outputs `outputs(0)` and `outputs(1)` make, and join them."""
    for position, arm in enumerate(arms):
        with arm.graph.as_default():
            finish(arm.graph, [], outputs(position))
    true, false = (arm.graph for arm in arms)
    if not (true.outputs or true.control_outputs or false.control_outputs):
        return []
    return tf_private.build_if(condition, true, false)


def new_arms() -> list[Subgraph]:
    return [Subgraph("true"), Subgraph("false")]


class LoopGraph(Subgraph):
    """The body of a `While`, whose first inputs are the counter and limit that gradients need, and the condition."""

    def __init__(self) -> None:
        super().__init__("body")
        with self.graph.as_default():
            self._inputs = [tf_private.placeholder(tf.TensorSpec([], dtype)) for dtype in (tf.int32, tf.int32, tf.bool)]
        self.counter = self._inputs[0]
        self._initial: list[Tensor] = []

    def carry(self, specs: Sequence[tf.TensorSpec], initial: Sequence[Tensor]) -> list[Tensor]:
        """Add loop variables, and return their values in the body."""
        with self.graph.as_default():
            inputs = [tf_private.placeholder(spec, like) for spec, like in zip(specs, initial, strict=True)]
        self._initial += initial
        self._inputs += inputs
        return inputs

    def finish(self, go_on: Tensor, outputs: Sequence[Tensor]) -> None:
        counter, limit = self._inputs[:2]
        finish(self.graph, self._inputs, [counter + 1, limit, go_on, *outputs])

    def emit(self, condition: Tensor, parallel_iterations: int, trips: int | None = None) -> list[Tensor]:
        """With `trips`, it runs so many iterations, whatever the condition says."""
        cond = tf_private.new_subgraph("cond")
        with cond.as_default():
            inputs = [tf_private.placeholder(tf.TensorSpec(tensor.shape, tensor.dtype)) for tensor in self._inputs]
            tf_private.finish_graph(cond, inputs, [identity(inputs[2]) if trips is None else inputs[0] < trips])
        initial = [tf.constant(0), tf.constant(-1), condition, *self._initial]
        return tf_private.build_while(initial, cond, self.graph, parallel_iterations)[3:]
