"""Runs a graph under the caller's gradient tape, with its forward and its backward pass each compiled when hot.

The tape sees one op for each output, whose inputs are the graph's and the outputs that it is computed from. So it finds
the gradient of one result with respect to another, and None for what a result does not depend on, as it would eagerly.
"""

import dataclasses
import functools
from collections.abc import Callable

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.graph_types import Sizes
from ..operators.base.interpreter import compiler_settings
from ..operators.base.tf_private import Tensor, shape_tuple
from ..operators.graphs import subgraphs
from ..operators.graphs.dataflow import picks_an_item
from ..operators.graphs.ordering import program_order, source
from .copying import Copier
from .plan import Plan
from .program import Program, inner_graphs


def can_record(program: Program) -> bool:
    """A branch's or a loop's gradient changes the op itself, and a custom one may use any tensor and any Python."""
    ops = program.graph.get_operations()
    return not any(
        inner_graphs(op) or picks_an_item(op) or op.type in ("IdentityN", "EagerPyFunc") for op in ops
    ) and not any(tensor.dtype == tf.variant for tensor in program.outputs)


@dataclasses.dataclass
class _Backward:
    """The gradients for one output. Positions count the graph's inputs, and then the forward pass's outputs."""

    output: int
    sources: list[int]
    #: What it needs besides the output's own gradient.
    saved: list[int]
    constants: list[Tensor]
    plan: Plan
    #: A tensor's spec or that of `IndexedSlices`, for each source.
    specs: list[tf.TypeSpec]

    def run(self, saved: list[Tensor], gradient: Tensor) -> list[Tensor]:
        gradient = gradient if type(gradient) is tf_private.EagerTensor else tf.convert_to_tensor(gradient)
        inputs = [gradient, *saved, *self.constants]
        if tf_private.executing_eagerly():
            outputs = self.plan.run(inputs, list(map(shape_tuple, inputs)))
        else:
            # `tape.jacobian` vectorises the backward pass.
            outputs = Copier().copy(self.plan.program, list(map(tf.identity, inputs)))
        if len(outputs) == len(self.sources):
            return outputs
        return tf.nest.pack_sequence_as(self.specs, outputs, expand_composites=True)


class Recorded:
    """For a tape that takes first derivatives only."""

    @compiler_settings()
    def __init__(self, program: Program) -> None:
        self._count = len(program.outputs)
        self._tensors = [*program.inputs, *program.outputs]
        self._inputs = len(program.inputs)
        # An output is a copy of the tensor that later ops use, where it has to be one of its own.
        self._origins = [*program.inputs, *map(source, program.outputs)]
        # A tape records an op only if it is already watching one of that op's inputs.
        order = {op: position for position, op in enumerate(program_order(program.graph))}
        outputs = sorted(range(self._inputs, len(self._tensors)), key=lambda at: order[self._origins[at].op])
        passes = (self._backward(program, output) for output in outputs)
        self._passes = list(filter(None, passes))
        self._forward = Plan(Program(program.graph, program.inputs, self._tensors[self._inputs :]), {}, None)

    def _backward(self, program: Program, output: int) -> _Backward | None:
        target = self._origins[output]
        if not (target.dtype.is_floating or target.dtype.is_complex):
            return None
        first: dict[str, int] = {}
        for position, tensor in enumerate(self._origins):
            if tensor.name != target.name or position < output:
                first.setdefault(tensor.name, position)
        candidates = [at for at in first.values() if tf_private.has_gradient(self._origins[at])]
        graph = tf_private.new_graph(f"{program.graph.name}_gradient")
        with tf_private.not_recording(), graph.as_default():
            upstream = tf_private.placeholder(tf.TensorSpec(target.shape, target.dtype))
            gradients = tf_private.partial_gradients(target, [self._origins[at] for at in candidates], upstream)
            found = {at: gradient for at, gradient in zip(candidates, gradients, strict=True) if gradient is not None}
            subgraphs.finish(graph, [upstream], tf.nest.flatten(list(found.values()), expand_composites=True))
        if not found:
            return None
        return self._with_captures(graph, output, found)

    def _with_captures(self, graph: tf_private.Graph, output: int, found: dict[int, Tensor]) -> _Backward:
        pairs = sorted(graph.captures, key=lambda pair: type(pair[0]) is tf_private.EagerTensor)
        saved = [self._position(outer) for outer, _ in pairs if type(outer) is not tf_private.EagerTensor]
        graph.inputs = [graph.inputs[0], *(inner for _, inner in pairs)]
        constants = [outer for outer, _ in pairs[len(saved) :]]
        specs = list(map(tf.type_spec_from_value, found.values()))
        return _Backward(output, list(found), saved, constants, Plan(Program.of(graph), {}, None), specs)

    def _position(self, tensor: Tensor) -> int:
        """The forward pass gets one more output, if that is what it takes."""
        names = [known.name for known in self._tensors]
        if tensor.name not in names:
            self._tensors.append(tensor)
        return names.index(tensor.name) if tensor.name in names else len(names)

    def run(self, inputs: list[Tensor], shapes: list[Sizes], prepare: Callable[[], None] | None) -> list[Tensor]:
        tensors = inputs + self._forward.run(inputs, shapes, prepare)
        for backward in self._passes:
            function = functools.partial(backward.run, [tensors[at] for at in backward.saved])
            tf_private.record(tensors[backward.output], [tensors[at] for at in backward.sources], function)
        return tensors[self._inputs : self._inputs + self._count]
