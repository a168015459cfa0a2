"""Rewrites ops into a graph for XLA that has no effects and cannot fail. It computes a flag instead."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Graph, Operation, Tensor
from . import algebra, table
from .costs import GUESSED_TRIPS, Cost
from .kernels import check_accepted, folded
from .penalties import penalty
from .program import Program, failing_arms, inner_graphs, names, needed
from .target import Target
from .values import Handle, Outputs, Unsupported, Value, dense, is_known

#: A rule takes the emitter, an op and its operands.
type Rule = Callable[..., Outputs]
RULES: dict[str, list[Rule]] = {}
_COPIED = table.ELEMENTWISE | table.ALIASES | table.FOLDED | set(table.STRUCTURAL) | {"Const", "Assert", "NoOp"}
_CARRIED = table.STORED_DTYPES | {tf.variant, tf.resource}


def rule(*kinds: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for kind in kinds:
            RULES.setdefault(kind, []).append(function)
        return function

    return register


def _operands(op: Operation) -> Sequence[Tensor]:
    """The text of a check is not needed: the plain graph will raise it."""
    return op.inputs[:1] if op.type == "Assert" else op.inputs


def _needed(ops: Sequence[Operation], outputs: Sequence[Tensor]) -> list[Operation]:
    return needed(ops, outputs, _operands)


def obstacle(op: Operation) -> Operation | None:
    """The op, in or under `op`, that can be seen at once to keep it from being compiled."""
    only_carries = op.type == "Const" or op.type in table.ALIASES or inner_graphs(op)
    has_other_dtype = not only_carries and any(tensor.dtype not in _CARRIED for tensor in op.outputs)
    if not (op.type in _COPIED or op.type in RULES) or op.device or has_other_dtype:
        return op
    for graph in inner_graphs(op):
        if graph not in failing_arms(op):
            if found := obstacle_in(Program.of(graph)):
                return found
    return None


def obstacle_in(program: Program) -> Operation | None:
    return next(filter(None, map(obstacle, _needed(program.live_operations(), program.outputs))), None)


class Emitter:
    def __init__(self, target: Target, graph: Graph) -> None:
        self.target, self._graph = target, graph
        #: The room that each buffer has been given, by its op and the bytes of an item.
        self.rooms: dict[tuple[Operation, int], int] = {}
        #: The length of the longest padded input.
        self.least_room = 0
        #: An input that stops the loops whose end depends on values, for a run that only makes XLA compile.
        self.is_dry: Tensor | None = None
        #: Whether XLA may have differed from TensorFlow's kernels so far. False if no check is needed yet.
        self.flag: Any = False
        self.variables: dict[Handle, Tensor] = {}
        self.offsets: dict[int, tuple] = {}
        self.cost = Cost()
        self.loop_depth = 0
        self.selects_arms = False
        self.vectorised: list[Graph] = []

    def room(self, op: Operation, item_bytes: int) -> int:
        """How many items to allow for, where a tensor decides."""
        return max(self.rooms.setdefault((op, item_bytes), self.target.room(op, item_bytes)), self.least_room)

    @property
    def repeats(self) -> int:
        return GUESSED_TRIPS**self.loop_depth

    @property
    def state(self) -> list[Any]:
        return [np.False_ if self.flag is False else self.flag, *self.variables.values()]

    @state.setter
    def state(self, values: Sequence[Any]) -> None:
        self.flag = False if values[0] is np.False_ else values[0]
        self.variables = dict(zip(self.variables, values[1:], strict=True))

    @contextlib.contextmanager
    def looping(self) -> Iterator[None]:
        self.loop_depth += 1
        try:
            yield
        finally:
            self.loop_depth -= 1

    @contextlib.contextmanager
    def selecting_arms(self) -> Iterator[None]:
        saved, self.selects_arms = self.selects_arms, True
        try:
            yield
        finally:
            self.selects_arms = saved

    def flag_if(self, condition: Any) -> None:
        if condition is None:
            return
        constant = condition if isinstance(condition, bool) else _static_test(condition)
        if constant is not None and not np.any(constant):
            return
        condition = tf.convert_to_tensor(condition)
        condition = tf.reduce_any(condition) if condition.shape.rank else condition
        self.flag = condition if self.flag is False else dense(self.flag) | condition

    def flag_if_not_finite(self, tensor: Tensor) -> None:
        self.flag_if(table.not_finite(tensor))

    def run(self, program: Program, values: Sequence[Any]) -> list[Any]:
        bound = dict(zip(names(program.inputs), values, strict=True))
        return self.run_ops(program.live_operations(), bound, program.outputs)

    def run_ops(self, ops: Sequence[Operation], bound: dict[str, Any], outputs: Sequence[Tensor]) -> list[Any]:
        for op in _needed(ops, outputs):
            try:
                results = self._emit(op, [bound[tensor.name] for tensor in _operands(op)])
            except ValueError as error:
                # These shapes are wrong for the op, which the plain graph will report if it gets there.
                raise Unsupported(str(error), op) from error
            except Unsupported as refusal:
                refusal.op, refusal.cause = op, refusal.cause or op
                raise
            bound.update(zip(names(op.outputs), results, strict=True))
        return [bound[tensor.name] for tensor in outputs]

    def _emit(self, op: Operation, values: list[Value]) -> Sequence[object]:
        kind = op.type
        if kind in table.ALIASES:
            return values
        if kind == "Assert":
            self.flag_if(not values[0] if is_known(values[0]) else ~dense(values[0]))
            return []
        if (constants := folded(op, values)) is not None:
            return constants
        for apply in RULES.get(kind, ()):
            if (results := apply(self, op, *values)) is not NotImplemented:
                return results
        if kind not in table.ELEMENTWISE and kind not in table.STRUCTURAL:
            raise Unsupported("XLA's version of it has not been checked for such operands")
        if not all(is_known(values[at]) for at in table.STRUCTURAL.get(kind, ())):
            raise Unsupported("its shape depends on values")
        return self.checked_copy(op, values)

    def checked_copy(self, op: Operation, values: Sequence[Value]) -> list[Tensor]:
        inputs = list(map(dense, values))
        if any(0 in tensor.shape for tensor in inputs) and op.type in (*table.CHECKS, "Mean"):
            raise Unsupported("its operand is empty")
        outputs = self.copy(op, values)
        if check := table.CHECKS.get(op.type):
            self.flag_if(check(op, *inputs))
        if (telling_part := table.FINITE_RESULTS.get(op.type)) and outputs[0].dtype.is_floating:
            self.flag_if(~tf.math.is_finite(telling_part(*outputs)))
        return outputs

    def copy(self, op: Operation, values: Sequence[Value]) -> list[Tensor]:
        inputs = algebra.operands(op, values)
        dtypes = table.STORED_DTYPES if table.moves_bits(op) else table.DTYPES
        if any(tensor.dtype not in dtypes for tensor in (*inputs, *op.outputs)):
            raise Unsupported("XLA's version of it has not been checked for this dtype")
        if (is_allowed := table.LIMITS.get(op.type)) and not is_allowed(op, *inputs):
            raise Unsupported("XLA's version of it differs or is slow for these attributes or sizes")
        outputs = tf_private.copy_op(op, inputs)
        if not all(tensor.shape.is_fully_defined() for tensor in outputs):
            raise Unsupported("its shape depends on values")
        pairs = zip(values, inputs, strict=True)
        check_accepted(op, [value if is_known(value) else tensor for value, tensor in pairs], outputs)
        self.cost.add(op, inputs, outputs, self.repeats)
        is_nested = tf_private.default_graph() is not self._graph
        self.cost.add_kernel(op, self.repeats * penalty(op, inputs, outputs, is_nested))
        return [algebra.result(op, values, inputs, output) for output in outputs]

    def fixed_slice(self, data: Tensor, starts: Sequence[object], sizes: Sequence[int]) -> Tensor:
        """A slice of fixed sizes. Only a gather can be vectorised, but a dynamic slice is the quicker."""
        if not self.selects_arms:
            return tf_private.dynamic_slice(data, starts, sizes)
        for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
            if size != data.shape[axis]:
                data = tf.gather(data, tf.clip_by_value(start, 0, data.shape[axis] - size) + tf.range(size), axis=axis)
        return data


def _static_test(condition: Tensor) -> Any:
    """The value of a check on constants, such as that of `x[0]`."""
    op = condition.op
    if op.type in ("Const", "Less", "Greater", "GreaterEqual", "Equal", "NotEqual", "LogicalOr", "Cast"):
        operands = [_static_test(tensor) for tensor in op.inputs]
        if all(operand is not None for operand in operands):
            return (folded(op, operands) or [None])[0]
    return None
