"""Copies a graph that XLA cannot take whole, with its worthwhile clusters compiled.

Each cluster is followed by a branch on its flag, which runs the cluster's plain ops instead.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Operation, Tensor
from . import costs
from .batches import BatchShapes, reads_batch
from .clusters import Cluster, KernelBound, can_enter
from .copying import Copier, unless
from .emitter import obstacle
from .kernels import folded
from .program import Program, constant_of, inner_graphs, names
from .target import Target
from .values import Unsupported

#: A cluster must save the executor at least this many microseconds, to pay for the call and the branch after it.
_WORTHWHILE = 70 * costs.OP
#: After so many ops have been refused, the rest of a graph is left plain.
_MOST_REFUSALS = 12


class Specialiser(Copier):
    """Computes shapes while copying, so that later ops have fixed ones."""

    def copy_op(self, op: Operation, inputs: list[Tensor]) -> list[Tensor]:
        values: Any = None
        if op.type in ("Shape", "ShapeN") and all(tensor.shape.is_fully_defined() for tensor in inputs):
            values = [tensor.shape.as_list() for tensor in inputs]
        elif inputs and not op.device and all(part.op.type == "Const" and part.dtype.is_integer for part in inputs):
            values = folded(op, list(map(constant_of, inputs)))
        if values is None:
            return super().copy_op(op, inputs)
        return [tf.constant(value, output.dtype) for value, output in zip(values, op.outputs, strict=True)]


class Tally:
    """Counts in a variable the runs of clusters that have fallen back, less those that have not."""

    def __init__(self) -> None:
        self._handle, self._seen = tf_private.hidden_variable(np.zeros([], np.int64)), 0

    def count(self, flag: Tensor) -> None:
        tf.raw_ops.AssignAddVariableOp(resource=self._handle, value=tf.where(flag, np.int64(1), np.int64(-1)))

    def keeps_failing(self) -> bool:
        before, self._seen = self._seen, int(tf.raw_ops.ReadVariableOp(resource=self._handle, dtype=tf.int64))
        return self._seen > before


class Partition(Specialiser):
    def __init__(self, target: Target, batches: BatchShapes) -> None:
        self._target, self._batches, self._attempts, self.tally = target, batches, 0, Tally()
        self._plain = Specialiser()
        self.clusters: list[Cluster] = []
        #: Why ops were left out: the op that is the cause, and the reason.
        self.refusals: list[tuple[Operation, str]] = []

    def looks_inside(self, op: Operation) -> bool:
        parts = (Program.of(graph).live_operations() for graph in inner_graphs(op))
        return self._attempts <= _MOST_REFUSALS and any(map(_is_worthwhile, parts))

    def copy(self, program: Program, values: Sequence[Tensor]) -> list[Tensor]:
        bound = dict(zip(names(program.inputs), values, strict=True))
        ops = program.live_operations()
        at = next((at for at, op in enumerate(ops) if reads_batch(op) and _is_worthwhile(ops[at:])), None)
        if at is None:
            return self._in_waves(program, ops, bound)
        self._in_waves(program, ops[: at + 1], bound, later=ops[at + 1 :])

        def rest(batch: list[Tensor], is_usual: bool) -> list[Tensor]:
            local = bound | dict(zip(names(ops[at].outputs), batch, strict=True))
            if is_usual:
                return self._in_waves(program, ops[at + 1 :], local)
            self._plain.copy_ops(ops[at + 1 :], local)
            return [local[tensor.name] for tensor in program.outputs]

        return self._batches.branch(ops[at], [bound[tensor.name] for tensor in ops[at].outputs], rest)

    def _in_waves(
        self, program: Program, pending: list[Operation], bound: dict[str, Tensor], later: Sequence[Operation] = ()
    ) -> Any:
        """Take turns between all that can be compiled now, and all that cannot."""
        order = _Order(program, [*pending, *later])
        refused = {op for op in pending if self._is_obstacle(op)}

        def is_fit(op: Operation) -> bool:
            return op not in refused and all(
                can_enter(bound[name], self._target) for name in names(op.inputs) if name in bound
            )

        while pending:
            wave = order.ready(pending, is_fit)
            try:
                if _is_worthwhile(wave):
                    self._compile(wave, order.read_after(wave, [*pending, *later]), bound)
                else:
                    self._plain.copy_ops(wave, bound)
            except Unsupported as refusal:
                self._attempts += 1
                self.refusals.append((refusal.cause or wave[0], str(refusal)))
                gives_up = refusal.op not in wave or isinstance(refusal, KernelBound) or self._attempts > _MOST_REFUSALS
                refused.update(op for op in wave if gives_up or op is refusal.op)
                continue
            pending = _without(pending, wave)
            # An op that is copied at once shows whether those after it get fixed shapes.
            pending = _without(pending, order.ready(pending, lambda op: not is_fit(op) and self._copied(op, bound)))
        return [bound.get(tensor.name) for tensor in program.outputs]

    def _copied(self, op: Operation, bound: dict[str, Tensor]) -> bool:
        self.copy_ops([op], bound)
        return True

    def _is_obstacle(self, op: Operation) -> bool:
        if cause := obstacle(op):
            self.refusals.append((cause, "autoconvert has no checked XLA form of it"))
        return cause is not None or any(tensor.dtype == tf.string for tensor in op.outputs)

    def _compile(self, ops: list[Operation], outputs: list[Tensor], bound: dict[str, Tensor]) -> None:
        sources = {name: bound[name] for op in ops for name in names(op.inputs) if name in bound}
        examples = {
            name: tensor if (value := constant_of(tensor)) is None else value for name, tensor in sources.items()
        }
        cluster = Cluster(ops, examples, outputs, self._target, is_part=True)
        if self._target.is_real:
            # Inside a graph that has effects, it would be too late to find out that XLA cannot run it.
            cluster.warm_up()
        self.clusters.append(cluster)
        passed = [tensor for key, tensor in sources.items() if examples[key] is tensor]
        results = cluster.function.call_in_graph(passed + list(map(tf.constant, cluster.extras)))

        def plainly() -> list[Tensor]:
            local = dict(bound)
            self._plain.copy_ops(ops, local)
            return [local[tensor.name] for tensor in cluster.outputs]

        decode = functools.partial(cluster.decode, results)
        if cluster.has_flag:
            self.tally.count(results[-1])
        decoded = unless(results[-1], plainly, decode) if cluster.has_flag else decode()
        bound.update(zip(names(cluster.outputs), decoded, strict=True))
        bound.update({tensor.name: tf.constant(value, tensor.dtype) for tensor, value in cluster.constants})


def _is_worthwhile(ops: list[Operation]) -> bool:
    return costs.executor_time(ops, per_element=0) >= _WORTHWHILE


class _Order:
    """Which ops must run before which: data, and control edges even through ops that are left out."""

    def __init__(self, program: Program, live: list[Operation]) -> None:
        self._outputs, self._kept = program.outputs, set(live)
        self._before = {
            op: {*op.control_inputs, *(tensor.op for tensor in op.inputs)} for op in program.graph.get_operations()
        }

    def ready(self, pending: list[Operation], wanted: Callable[[Operation], bool]) -> list[Operation]:
        """The wanted ops that wait for no pending op but each other."""
        waiting, wave = set(pending), []
        memo: dict[Operation, bool] = {}

        def is_blocked(op: Operation) -> bool:
            if op in self._kept:
                return op in waiting
            if op not in memo:
                memo[op] = any(map(is_blocked, self._before[op]))
            return memo[op]

        for op in pending:
            if not any(map(is_blocked, self._before[op])) and wanted(op):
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
