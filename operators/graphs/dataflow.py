"""Which tensors a gradient can flow to, through branches and loops too."""

from collections.abc import Callable, Iterable, Mapping

import tensorflow as tf

from ..base import tf_private
from ..base.tf_private import Graph, Operation, Tensor, stops_gradient
from .ordering import BRANCHES, LOOPS, source


def _walk(tensors: Iterable[Tensor], operands: Callable[[Tensor], Iterable[Tensor]]) -> set[str]:
    found, pending = set(), list(tensors)
    while pending:
        if (tensor := pending.pop()).name not in found:
            found.add(tensor.name)
            pending += [] if stops_gradient(tensor.op) else filter(tf_private.has_gradient, operands(tensor))
    return found


def upstream(tensors: Iterable[Tensor]) -> set[str]:
    """The names of the tensors that a gradient may flow to from these."""
    return _walk(tensors, lambda tensor: tensor.op.inputs)


def certainly_upstream(tensors: Iterable[Tensor], taken: Mapping[Operation, bool] = {}) -> set[str]:
    """Those that it flows to on every path, given the arms that some branches take and whether some loops run."""

    def operands(tensor: Tensor) -> Iterable[Tensor]:
        op, graphs = tensor.op, tf_private.subgraphs(tensor.op)
        if op.type in BRANCHES and graphs:
            arms = [graphs[not taken[op]]] if op in taken else graphs
            return [op.inputs[1 + at] for at in set.intersection(*(_certain_inputs(arm, tensor) for arm in arms))]
        if op.type in LOOPS and graphs:
            return [op.inputs[at] for at in _certain_loop_inputs(graphs[1], tensor, taken.get(op) or _runs(op))]
        return () if picks_an_item(op) else op.inputs

    return _walk(tensors, operands)


def picks_an_item(op: Operation) -> bool:
    """Eagerly the other items of that Python list get no gradient at all, where in a graph they get zeros."""
    return getattr(op, "picks_an_item", False)


def _certain_inputs(graph: Graph, output: Tensor) -> set[int]:
    found = certainly_upstream([graph.outputs[output.value_index]])
    return {at for at, tensor in enumerate(graph.inputs) if tensor.name in found}


def _certain_loop_inputs(body: Graph, output: Tensor, runs: bool) -> set[int]:
    """What the last iteration uses: constants of the loop, and the variable itself if every iteration does."""
    used = _certain_inputs(body, output)
    lasting = {at for at in used if at == output.value_index or source(body.outputs[at]) is body.inputs[at]}
    return lasting if runs else lasting & {output.value_index}


def _runs(loop: Operation) -> bool:
    """Whether it is a loop of ours whose first test is known to hold."""
    test = loop.inputs[2] if loop.inputs[2:] and loop.inputs[2].dtype == tf.bool else None
    if test is None or test.op.type != "Less":
        return test is not None and bool(tf.get_static_value(test))
    start, stop = map(tf.get_static_value, test.op.inputs)
    return start is not None and stop is not None and bool(start < stop)


def is_gathered_in_block(tensor: Tensor) -> bool:
    """Whether a branch or a loop takes rows of it, and the graph around that uses no more of it than rows."""
    blocks = [op for op in tensor.consumers() if tf_private.subgraphs(op)]
    uses = [use for op in blocks for use in _uses_in(op, tensor)]
    others = [op for op in tensor.consumers() if op not in blocks and not stops_gradient(op)]
    return "ResourceGather" in uses and all(op.type == "ResourceGather" or not op.outputs for op in others)


def _uses_in(op: Operation, tensor: Tensor) -> list[str]:
    """The types of the ops that use `tensor`, in `op` or under it."""
    graphs, offset = tf_private.subgraphs(op), op.type in BRANCHES
    positions = [at - offset for at, operand in enumerate(op.inputs) if operand is tensor]
    inner = [graph.inputs[at] for graph in graphs for at in positions if 0 <= at < len(graph.inputs)]
    return [use for part in inner for user in part.consumers() for use in _uses_in(user, part)] if graphs else [op.type]
