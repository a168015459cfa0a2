"""Rules for branches, loops and calls. The flag and the variables' values pass through them like any other value."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from ...operators.base.tf_private import Graph, Operation, Tensor
from ...operators.graphs import subgraphs
from ...operators.graphs.ordering import BRANCHES, CALLS, LOOPS
from .. import costs
from ..costs import is_bounded
from ..emitter import Emitter, rule
from ..layouts import Items, Layout, common_layout, is_padded, layout_of
from ..program import (
    CONDITION,
    Program,
    bodies,
    constant_of,
    counter_of,
    failing_arms,
    inner_graphs,
    is_invariant,
    names,
)
from ..table import ALIASES, ELEMENTWISE
from ..values import Buffer, Outputs, Unsupported, Value, dense, is_known
from .vectorising import vectorised

_SIMPLE = ELEMENTWISE | ALIASES | {"Const", "Assert"}


@rule(*CALLS)
def call(emitter: Emitter, op: Operation, *values: Value) -> Outputs:
    (graph,) = _graphs(op, 1)
    return emitter.run(Program.of(graph), values)


def _graphs(op: Operation, count: int) -> list[Graph]:
    found = [body.graph for body in bodies(op)]
    if len(found) != count:
        raise Unsupported("its body is not available")
    return found


def _arm(emitter: Emitter, graph: Graph, values: Sequence[Value], fails: bool = False) -> list[Value]:
    """The arm's outputs, and then the emitter's state."""
    if fails:
        emitter.flag_if(True)
        return [None] * len(graph.outputs) + emitter.state
    return emitter.run(Program.of(graph), values) + emitter.state


def _is_cheap(arm: Graph) -> bool:
    """Whether running an arm that is not taken costs less than a branch."""
    ops = Program.of(arm).live_operations()
    sizes = [tensor.shape.num_elements() for tensor in (*arm.outputs, *(output for op in ops for output in op.outputs))]
    is_small = len(ops) < 24 and all(size is not None and size <= 16 for size in sizes)
    is_simple = all(op.type in _SIMPLE for op in ops) and tf.variant not in arm.output_types
    return is_small and is_simple


@rule(*BRANCHES)
def branch(emitter: Emitter, op: Operation, condition: Value, *values: Value) -> Outputs:
    arms, count, failing = _graphs(op, 2), len(op.outputs), failing_arms(op)
    if is_known(condition) and arms[not condition] not in failing:
        return _arm(emitter, arms[not condition], values)[:count]
    condition = dense(condition)
    if condition.dtype != tf.bool or condition.shape.rank:
        raise Unsupported("its condition is not a boolean")
    # No compiled op can fail, so both arms may be run and one's results picked, the flag among them.
    selects = emitter.selects_arms or all(arm in failing or _is_cheap(arm) for arm in arms)
    before, compiled, outcomes = emitter.state, [] if selects else subgraphs.new_arms(), []
    for at, arm in enumerate(arms):
        emitter.state = before
        with contextlib.nullcontext() if selects else compiled[at].graph.as_default():
            outcomes.append(_arm(emitter, arm, values, arm in failing))
    pairs = list(zip(*outcomes, strict=True))
    merged = [_selected(condition, *pair) for pair in pairs] if selects else _branched(condition, compiled, pairs)
    emitter.state = merged[count:]
    return merged[:count]


def _selected(condition: Tensor, one: Value, other: Value) -> Value:
    if one is other or one is None or other is None:
        return other if one is None else one
    layout = common_layout(layout_of(one), layout_of(other))
    pairs = zip(layout.tensors(one), layout.tensors(other), strict=True)
    return layout.build(iter([tf.where(condition, *pair) for pair in pairs]))


def _branched(condition: Tensor, arms: list[subgraphs.Subgraph], pairs: list[Any]) -> list[Value]:
    joined = {at: common_layout(*map(layout_of, pair)) for at, pair in enumerate(pairs) if pair[0] is not pair[1]}
    tensors = iter(subgraphs.emit_if(condition, arms, lambda arm: _tensors(joined, [pair[arm] for pair in pairs])))
    return _built(joined, [one for one, _ in pairs], tensors)


def _tensors(layouts: dict[int, Layout], values: list[Value]) -> list[Tensor]:
    return [tensor for at, layout in layouts.items() for tensor in layout.tensors(values[at])]


def _built(layouts: dict[int, Layout], values: list[Value], tensors: Iterator[Tensor]) -> list[Value]:
    """`values`, with those that have a layout built from `tensors`."""
    return [layouts[at].build(tensors) if at in layouts else value for at, value in enumerate(values)]


@rule(*LOOPS)
def loop(emitter: Emitter, op: Operation, *values: Value) -> Outputs:
    cond, body = (Program.of(graph) for graph in _graphs(op, 2))
    if (outputs := vectorised(emitter, cond, body, values)) is not None:
        return outputs
    count, start = len(values), [*values, *emitter.state]
    # The loop's own variables are carried. The flag and the user's variables are added if they change.
    carried = {at: layout_of(start[at]) for at in range(count) if not is_invariant(body.graph, at)}
    has_room = {at for at, value in enumerate(values) if isinstance(value, Buffer) and value.has_room}
    has_room |= {at for at, tensor in enumerate(body.inputs) if _is_only_popped(tensor)}
    trips = _known_trips(op, values)
    while True:
        cost = dataclasses.replace(emitter.cost)
        emitter.state = start[count:]
        go_on, graph, initial = _goes_on(emitter, op, cond, values), subgraphs.LoopGraph(), _tensors(carried, start)
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in initial]
        entry = _built(carried, start, iter(graph.carry(specs, initial)))
        with graph.graph.as_default(), emitter.looping():
            emitter.state = entry[count:]
            outputs = emitter.run(body, entry[:count])
            again, end = _goes_on(emitter, op, cond, outputs), outputs + emitter.state
            changed = [at for at in range(len(end)) if at in carried or (at >= count and entry[at] is not end[at])]
            widened = {at: _widened(emitter, op, entry[at], end[at], at, has_room) for at in changed}
            if widened == carried:
                graph.finish(again, _tensors(carried, end))
                break
        carried, emitter.cost = widened, cost
    final = _built(carried, start, iter(graph.emit(go_on, parallel_iterations=1, trips=trips)))
    emitter.state = final[count:]
    return final[:count]


def _is_only_popped(items: Tensor) -> bool:
    """As a gradient's loop does with what the forward loop has kept."""
    return [op.type for op in items.consumers()] == ["TensorListPopBack"] and all(
        user.type == "Identity" for user in items.consumers()[0].outputs[0].consumers()
    )


def _known_trips(op: Operation, values: Sequence[Value]) -> int | None:
    """XLA can unroll and pipeline a loop whose test compares its counter with a constant."""
    given = {name: value for name, value in zip(names(op.inputs), values, strict=True) if is_known(value)}
    trips = costs.trips(op, lambda tensor: given.get(tensor.name) if tensor.graph is op.graph else constant_of(tensor))
    is_plain = trips is not None and trips < 2**31 and is_known(values[CONDITION]) and values[CONDITION]
    return trips if is_plain and counter_of(inner_graphs(op)[1]).index.dtype.is_integer and trips else None  # type: ignore[union-attr]


def _goes_on(emitter: Emitter, op: Operation, cond: Program, values: Sequence[Value]) -> Tensor:
    """Once the flag is set the values are junk, and might keep the loop going for ever. So they are in a dry run."""
    (condition,) = emitter.run(cond, values)
    stops = [] if emitter.flag is False else [dense(emitter.flag)]
    stops += [] if emitter.is_dry is None or is_bounded(op) else [emitter.is_dry]
    return functools.reduce(lambda going, stop: going & ~stop, stops, dense(condition))


def _widened(emitter: Emitter, op: Operation, before: Value, after: Value, position: int, has_room: set[int]) -> Layout:
    """The layout of a loop variable. One that grows gets room once, in the outermost loop."""
    old: Any = layout_of(before)
    new: Any = common_layout(old, layout_of(after))
    if not (is_padded(new) or isinstance(new, Items)):
        return new
    if new == old:
        is_growing = getattr(after, "length", None) is not getattr(before, "length", None)
    else:
        is_growing = is_padded(new) or new.length is None
    if is_growing and position not in has_room and emitter.loop_depth == 1:
        has_room.add(position)
        layout = old if is_padded(old) else new
        return layout.with_room(emitter.room(op, layout.item_bytes))
    if new != old and is_padded(old):
        raise Unsupported("a value in it outgrows every buffer")
    return new
