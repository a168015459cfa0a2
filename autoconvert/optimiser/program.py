"""What the optimiser works on, and how it reads a graph."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Graph, Operation, Tensor
from ..operators.graphs.ordering import (
    BRANCHES,
    CALLS,
    LOOPS,
    changes_state,
    draws_random_numbers,
    program_order,
    source,
)

#: Every staged loop's variables begin with a counter and a limit, and then comes its condition.
CONDITION = 2


@dataclasses.dataclass
class Program:
    graph: Graph
    #: The arguments, and then the captures.
    inputs: list[Tensor]
    outputs: list[Tensor]

    @classmethod
    def of(cls, graph: Graph) -> Program:
        return cls(graph, graph.inputs, graph.outputs)

    def all_operations(self) -> Iterator[Operation]:
        return all_operations(self.graph.get_operations())

    def blamed_by(self, message: str) -> Operation | None:
        """The op that an error is about. The runtime puts the names of inlined functions before the op's own."""
        for name in re.findall(r"\{\{node ([^}]+)\}\}", message):
            matches = [op for op in self.all_operations() if name == op.name or name.endswith(f"/{op.name}")]
            if matches and not inner_graphs(op := max(matches, key=lambda op: len(op.name))):
                return op
        return None

    @functools.cached_property
    def random_ops(self) -> list[Operation]:
        return list(filter(draws_random_numbers, self.all_operations()))

    def has_effects(self) -> bool:
        """Whether a run that fails may already have changed something."""
        return any(map(has_effect, self.all_operations()))

    def runs_every_effect(self) -> bool:
        """TensorFlow runs only what the outputs need, and a graph that was pruned or imported may have more."""
        reached: set[Operation] = set()
        pending = [*(tensor.op for tensor in self.outputs), *self.graph.control_outputs]
        while pending:
            if (op := pending.pop()) not in reached:
                reached.add(op)
                pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
        unreached = (op for op in self.graph.get_operations() if op not in reached)
        return not any(changes_state(op) and not draws_random_numbers(op) for op in unreached)

    def live_operations(self) -> list[Operation]:
        """The ops that the outputs or an effect need, in program order."""
        ops = program_order(self.graph)
        inputs = {tensor.op for tensor in self.inputs}
        return [op for op in needed(ops, self.outputs, lambda op: op.inputs) if op not in inputs]


def all_operations(ops: Iterable[Operation]) -> Iterator[Operation]:
    """With those of branches, loops and called functions."""
    for op in ops:
        yield op
        for inner in inner_graphs(op):
            yield from all_operations(inner.get_operations())


def has_effect(op: Operation) -> bool:
    return changes_state(op) and op.type not in ("Assert", *BRANCHES, *LOOPS)


def needed(
    ops: Sequence[Operation], outputs: Iterable[Tensor], operands: Callable[[Operation], Iterable[Tensor]]
) -> list[Operation]:
    wanted, kept = {tensor.op for tensor in outputs}, []
    for op in reversed(ops):
        if op in wanted or changes_state(op) or op.type in ("CheckNumerics", "EnsureShape"):
            kept.append(op)
            wanted.update(tensor.op for tensor in operands(op))
    return kept[::-1]


def names(tensors: Iterable[Tensor]) -> list[str]:
    """Tensors are keyed by name: taking a gradient replaces the objects that stand for a loop's outputs."""
    return [tensor.name for tensor in tensors]


def inner_graphs(op: Operation) -> list[Graph]:
    if op.type in CALLS:
        return list(filter(None, [tf_private.called_graph(op)]))
    return tf_private.subgraphs(op) or tf_private.import_subgraphs(op) if op.type in BRANCHES + LOOPS else []


def bodies(op: Operation) -> list[Program]:
    """What to copy in place of a branch, a loop or a call. Nothing, if a gradient has since changed its graphs."""
    graphs = inner_graphs(op)
    results = graphs[1:] if op.type in LOOPS else graphs
    return list(map(Program.of, graphs)) if all(len(graph.outputs) == len(op.outputs) for graph in results) else []


def is_invariant(body: Graph, position: int) -> bool:
    """Whether a loop passes its variable at `position` on unchanged."""
    return source(body.outputs[position]) is body.inputs[position]


class Counter(NamedTuple):
    """The variable of a loop that is `while index < stop: ...; index += step`, and its position."""

    position: int
    index: Tensor  # type: ignore[assignment]
    step: Tensor
    stop: Tensor


def counter_of(body: Graph) -> Counter | None:
    test = source(body.outputs[CONDITION]).op if len(body.outputs) > CONDITION else None
    if test is None or test.type != "Less" or (addition := test.inputs[0].op).type != "AddV2":
        return None
    positions = {tensor.name: at for at, tensor in enumerate(body.inputs)}
    (index, step), stop = addition.inputs, test.inputs[1]
    is_advanced = index.name in positions and source(body.outputs[positions[index.name]]).op is addition
    if not is_advanced or test.outputs[0].shape.rank != 0:
        return None
    is_fixed = all(is_invariant(body, positions[tensor.name]) for tensor in (step, stop) if tensor.name in positions)
    return Counter(positions[index.name], index, step, stop) if is_fixed else None


def constant_of(tensor: Tensor) -> np.ndarray | None:
    """TensorFlow makes a small captured tensor a constant, and lists it among the inputs all the same."""
    return tf.make_ndarray(tensor.op.get_attr("value")) if tensor.op.type == "Const" else None


def failing_arms(op: Operation) -> list[Graph]:
    """Those with a check that cannot hold there. They need not be compiled: taking one sets the flag."""
    if op.type not in BRANCHES or len(arms := inner_graphs(op)) != 2:
        return []
    # `tf.debugging.Assert` puts its check in the second arm of a branch on the same condition.
    pairs = zip(op.inputs[1:], arms[1].inputs, strict=False)
    known_false = {inner.name for outer, inner in pairs if _condition(outer) is _condition(op.inputs[0])}

    def fails(arm: Graph, check: Operation) -> bool:
        condition = _condition(check.inputs[0])
        return constant_of(condition) == np.False_ or (arm is arms[1] and condition.name in known_false)

    return [arm for arm in arms if any(it.type == "Assert" and fails(arm, it) for it in arm.get_operations())]


def _condition(tensor: Tensor) -> Tensor:
    return _condition(tensor.op.inputs[0]) if tensor.op.type in ("Identity", "Squeeze") else tensor
