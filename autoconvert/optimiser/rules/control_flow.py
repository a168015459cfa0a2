"""Rules for branches, loops and calls. The flag and the variables' values pass through them like any other value."""

import dataclasses
from typing import Any

import tensorflow as tf

from ...operators.base.tf_private import Graph, Operation
from ...operators.graphs import subgraphs
from .. import layouts
from ..program import BRANCHES, CALLS, LOOPS, Program, always_fails, inner_graphs, is_invariant
from ..values import Buffer, Padded, Unsupported, dense, is_known
from .registry import rule
from .vectorising import vectorised


@rule(*CALLS)
def call(emitter: Any, op: Operation, *values: Any) -> Any:
    (graph,) = _graphs(op, 1)
    return emitter.run(Program.of(graph), values)


def _graphs(op: Operation, count: int) -> list[Graph]:
    found = inner_graphs(op)
    if len(found) != count:
        raise Unsupported("its body is not available")
    return found


def _arm(emitter: Any, graph: Graph, values: Any) -> list[Any]:
    """The arm's outputs, and then the emitter's state."""
    if always_fails(graph):
        emitter.flag_if(True)
        return [None] * len(graph.outputs) + emitter.state
    return emitter.run(Program.of(graph), values) + emitter.state


@rule(*BRANCHES)
def branch(emitter: Any, op: Operation, condition: Any, *values: Any) -> Any:
    arms, count = _graphs(op, 2), len(op.outputs)
    if is_known(condition) and not always_fails(arms[not condition]):
        return _arm(emitter, arms[not condition], values)[:count]
    condition = dense(condition)
    if condition.dtype != tf.bool or condition.shape.rank:
        raise Unsupported("its condition is not a boolean")
    if emitter.selects_arms or all(map(emitter.is_cheap, arms)):
        return _selected(emitter, condition, arms, values)[:count]
    before, compiled, outcomes = emitter.state, subgraphs.new_arms(), []
    for subgraph, arm in zip(compiled, arms, strict=True):
        emitter.state = before
        with subgraph.graph.as_default():
            outcomes.append(_arm(emitter, arm, values))
    pairs = list(zip(*outcomes, strict=True))
    joined = {
        at: layouts.join(*map(layouts.layout_of, pair)) for at, pair in enumerate(pairs) if pair[0] is not pair[1]
    }

    def outputs(arm: int) -> list[Any]:
        return [tensor for at, layout in joined.items() for tensor in layouts.tensors_of(pairs[at][arm], layout)]

    tensors = iter(subgraphs.emit_if(condition, compiled, outputs))
    merged = [layouts.build(joined[at], tensors) if at in joined else one for at, (one, _) in enumerate(pairs)]
    emitter.state = merged[count:]
    return merged[:count]


def _selected(emitter: Any, condition: Any, arms: list[Graph], values: Any) -> list[Any]:
    """Run both arms and pick. No compiled op can fail, and the flag is picked too."""
    before, outcomes = emitter.state, []
    for arm in arms:
        emitter.state = before
        outcomes.append(_arm(emitter, arm, values))
    merged = []
    for one, other in zip(*outcomes, strict=True):
        if one is other or one is None or other is None:
            merged.append(other if one is None else one)
            continue
        layout = layouts.join(layouts.layout_of(one), layouts.layout_of(other))
        pairs = zip(layouts.tensors_of(one, layout), layouts.tensors_of(other, layout), strict=True)
        merged.append(layouts.build(layout, iter([tf.where(condition, *pair) for pair in pairs])))
    emitter.state = merged[len(arms[0].outputs) :]
    return merged


@rule(*LOOPS)
def loop(emitter: Any, op: Operation, *values: Any) -> Any:
    cond, body = (Program.of(graph) for graph in _graphs(op, 2))
    if (outputs := vectorised(emitter, cond, body, values)) is not None:
        return outputs
    count, start = len(values), [*values, *emitter.state]
    # The flag is carried, and so are the loop's own variables. The user's variables are added if they change.
    carried = {
        at: layouts.layout_of(start[at]) for at in range(count + 1) if at == count or not is_invariant(body.graph, at)
    }
    has_room: set[int] = set()
    while True:
        cost = dataclasses.replace(emitter.cost)
        emitter.state = start[count:]
        go_on = _goes_on(emitter, cond, values)
        graph = subgraphs.LoopGraph()
        entry = list(start)
        for at, layout in carried.items():
            initial = layouts.tensors_of(start[at], layout)
            entry[at] = layouts.build(
                layout, iter(graph.carry([tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in initial], initial))
            )
        with graph.graph.as_default(), emitter.looping():
            emitter.state = entry[count:]
            outputs = emitter.run(body, entry[:count])
            again = _goes_on(emitter, cond, outputs)
            end = outputs + emitter.state
            widened = _widened(emitter, carried, has_room, entry, end, count)
            if widened == carried:
                graph.finish(
                    again, [tensor for at, layout in carried.items() for tensor in layouts.tensors_of(end[at], layout)]
                )
                break
        carried, emitter.cost = widened, cost
    tensors = iter(graph.emit(go_on, parallel_iterations=1))
    final = list(start)
    for at, layout in carried.items():
        final[at] = layouts.build(layout, tensors)
    emitter.state = final[count:]
    return final[:count]


def _goes_on(emitter: Any, cond: Program, values: Any) -> Any:
    """Once the flag is set the values are junk, and might keep the loop going for ever."""
    (condition,) = emitter.run(cond, values)
    return dense(condition) & ~dense(emitter.flag)


def _widened(emitter: Any, carried: dict, has_room: set[int], entry: list[Any], end: list[Any], count: int) -> dict:
    widened = {}
    for at, (before, after) in enumerate(zip(entry, end, strict=True)):
        if at not in carried and (at < count or before is after):
            continue
        old = layouts.layout_of(before)
        new = widened[at] = layouts.join(old, layouts.layout_of(after))
        if new == old or new is None or new.kind not in (Padded, Buffer):
            is_growing = (
                new is not None
                and new.kind in (Padded, Buffer)
                and getattr(after, "length", None) is not getattr(before, "length", None)
            )
        else:
            is_growing = new.kind is Padded or new.inner is None
        if is_growing and at not in has_room and emitter.loop_depth == 1:
            has_room.add(at)
            widened[at] = layouts.with_room(old if old and old.kind is Padded else new, emitter.room())  # type: ignore
        elif new != old and new and new.kind is Padded and old and old.kind is Padded:
            raise Unsupported("a value in it outgrows every buffer")
    return widened
