"""Copies a graph that XLA cannot take whole, with its worthwhile regions compiled.

Each region is followed by a branch on its flag, which runs the region's plain ops instead.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Operation, Tensor
from ..operators.graphs import subgraphs
from . import costs
from .emitter import obstacle
from .program import BRANCHES, LOOPS, Program, constant_of, inner_graphs, is_invariant, names
from .regions import KernelBound, Region, can_enter
from .values import Unsupported

#: A region must save the executor at least this many microseconds, to pay for the call and the branch after it.
_WORTHWHILE = 120 * costs.OP
#: After so many ops have been refused, the rest of a graph is left plain.
_MOST_REFUSALS = 12


class Partition:
    def __init__(self, room: int) -> None:
        self._room, self._attempts = room, 0
        self.regions: list[Region] = []
        #: Why ops were left out: the op that is the cause, and the reason.
        self.refusals: list[tuple[Operation, str]] = []

    def copy(self, program: Program, values: Sequence[Tensor]) -> list[Tensor]:
        bound = dict(zip(names(program.inputs), values, strict=True))
        pending = program.live_operations()
        order = _Order(program, pending)
        refused = {op for op in pending if self._is_obstacle(op)}
        while pending:
            wave = order.ready(
                pending,
                lambda op: op not in refused and all(can_enter(bound[t.name]) for t in op.inputs if t.name in bound),
            )
            try:
                if costs.executor_time(wave, per_element=0) >= _WORTHWHILE:
                    self._compile(wave, order.read_after(wave, pending), bound)
                else:
                    self._copy_ops(wave, bound, look_inside=False)
            except Unsupported as refusal:
                self._attempts += 1
                self.refusals.append((refusal.cause or wave[0], str(refusal)))
                gives_up = refusal.op not in wave or isinstance(refusal, KernelBound) or self._attempts > _MOST_REFUSALS
                refused.update(wave if gives_up else [refusal.op])
                continue
            pending = _without(pending, wave)
            wave = (
                order.ready(
                    pending,
                    lambda op: op in refused or not all(can_enter(bound[t.name]) for t in op.inputs if t.name in bound),
                )
                or pending[: not wave]
            )
            self._copy_ops(wave, bound, look_inside=self._attempts <= _MOST_REFUSALS)
            pending = _without(pending, wave)
        return [bound[tensor.name] for tensor in program.outputs]

    def _is_obstacle(self, op: Operation) -> bool:
        if cause := obstacle(op):
            self.refusals.append((cause, "XLA lacks it, or its result may differ"))
        return cause is not None or any(tensor.dtype == tf.string for tensor in op.outputs)

    def _compile(self, ops: list[Operation], outputs: list[Tensor], bound: dict[str, Tensor]) -> None:
        sources = {tensor.name: bound[tensor.name] for op in ops for tensor in op.inputs if tensor.name in bound}
        examples = {key: _static_or(tensor) for key, tensor in sources.items()}
        constants = [tensor for tensor in outputs if tensor.op.type == "Const"]
        outputs = [tensor for tensor in outputs if tensor.op.type != "Const"]
        region = Region(ops, examples, outputs, self._room)
        region.check_compiles()
        self.regions.append(region)
        results = region.function.call_in_graph([tensor for key, tensor in sources.items() if examples[key] is tensor])

        def plainly() -> list[Tensor]:
            local = dict(bound)
            self._copy_ops(ops, local, look_inside=False)
            return [local[tensor.name] for tensor in outputs]

        values = (
            _if(results[-1], plainly, lambda: region.decode(results)) if region.has_flag else region.decode(results)
        )
        bound.update(zip(names(outputs), values, strict=True))
        self._copy_ops([tensor.op for tensor in constants], bound, look_inside=False)

    def _copy_ops(self, ops: Sequence[Operation], bound: dict[str, Tensor], look_inside: bool) -> None:
        for op in ops:
            inputs = [bound[tensor.name] for tensor in op.inputs]
            inner = [Program.of(graph) for graph in inner_graphs(op)] if look_inside and not op.device else []
            is_promising = (
                len(inner) == 2 and max(costs.executor_time(part.live_operations(), 0) for part in inner) >= _WORTHWHILE
            )
            if is_promising and op.type in LOOPS:
                outputs = self._loop(op, *inner, inputs)  # type: ignore
            elif is_promising and op.type in BRANCHES and inputs[0].dtype == tf.bool and inputs[0].shape.rank == 0:
                outputs = _if(inputs[0], *(lambda arm=arm: self.copy(arm, inputs[1:]) for arm in inner))  # noqa: B023
            else:
                outputs = tf_private.copy_op(op, inputs)
            for original, output in zip(op.outputs, outputs, strict=True):
                if original.dtype in (tf.variant, tf.resource):
                    tf_private.copy_handle_data(original, output)
                elif output.shape.is_compatible_with(original.shape):
                    output.set_shape(original.shape)
            bound.update(zip(names(op.outputs), outputs, strict=True))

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


class _Order:
    """Which ops must run before which: data, and control edges even through ops that are left out."""

    def __init__(self, program: Program, live: list[Operation]) -> None:
        self._outputs, kept = program.outputs, set(live)
        self._before: dict[Operation, set[Operation]] = {}
        for op in program.graph.get_operations():
            direct = {*op.control_inputs, *(tensor.op for tensor in op.inputs)}
            self._before[op] = direct
        self._kept = kept

    def ready(self, pending: list[Operation], wanted: Any) -> list[Operation]:
        """The wanted ops that wait for no pending op but each other."""
        waiting, wave = set(pending), []

        def is_blocked(op: Operation, memo: dict[Operation, bool]) -> bool:
            if op in self._kept:
                return op in waiting
            if op not in memo:
                memo[op] = any(is_blocked(earlier, memo) for earlier in self._before[op])
            return memo[op]

        memo: dict[Operation, bool] = {}
        for op in pending:
            if not any(is_blocked(earlier, memo) for earlier in self._before[op]) and wanted(op):
                wave.append(op)
                waiting.remove(op)
        return wave

    def read_after(self, wave: list[Operation], pending: list[Operation]) -> list[Tensor]:
        inside = set(wave)
        read = [*(tensor for op in _without(pending, wave) for tensor in op.inputs), *self._outputs]
        return list({tensor.name: tensor for tensor in read if tensor.op in inside}.values())


def _without(ops: list[Operation], removed: list[Operation]) -> list[Operation]:
    gone = set(removed)
    return [op for op in ops if op not in gone]


def _static_or(tensor: Tensor) -> Any:
    constant = constant_of(tensor)
    return tensor if constant is None else constant


def _if(condition: Tensor, *arms: Any) -> list[Tensor]:
    return subgraphs.emit_if(condition, subgraphs.new_arms(), lambda at: arms[at]())
