"""The plain graph, which TensorFlow's executor runs op by op. It is the reference for compiled code."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.interpreter import compiler_settings
from ..operators.base.tf_private import FlatFunction, Operation, Tensor, device_name, peek
from ..operators.graphs.ordering import LOOPS
from . import costs
from .program import Program, names
from .random_state import RandomState, keeps_its_numbers
from .tied_tables import TiedTables


class Original(NamedTuple):
    """For a graph that TensorFlow has traced, and whose plain run has to stay TensorFlow's."""

    call: Callable[[list[Tensor], str], list[Tensor]]
    #: None of its random ops has drawn yet.
    is_new: bool


class Plain:
    def __init__(
        self, program: Program, attributes: dict[str, object], jit_compile: bool | None, original: Original | None
    ) -> None:
        self.program, self._streams, self.states, self._original = program, [], [], original
        may_move = original is None or (original.is_new and all(map(keeps_its_numbers, program.random_ops)))
        if not jit_compile and may_move and any(not op.device for op in program.random_ops):
            state = RandomState(shares_seeds=original is None)
            self.program, self._streams = state.whole(program, program.inputs), list(state.streams.values())
            self.states = tf_private.captured_inputs(self.program.graph)
        self._attributes, self._is_measured = attributes, jit_compile is None and not attributes
        self._is_exact = original is None
        #: The most iterations that each of the outermost loops has run, or is about to.
        self.trips: dict[Operation, int] = {}
        #: What a tape sees. It keeps the gathers, whose gradients are sparse.
        self.differentiable = self
        if not jit_compile and (tables := TiedTables(self.program)).specs:
            self.differentiable = copy.copy(self)
            self.program, self._original = tables.whole(self.program, self.program.inputs), None

    def with_streams(self, inputs: list[Tensor]) -> list[Tensor]:
        if not self._streams:
            return inputs
        for stream in self._streams:
            stream.rewind_if_seeded()
        return inputs + self.states

    @functools.cached_property
    @compiler_settings()
    def _costs(self) -> tuple[float, dict[Operation, float]]:
        """The overhead outside the outermost loops that have a counter, and that of one iteration of each."""
        ops = self.program.live_operations() if self._is_measured else []
        loops = {op: costs.iteration_time(op) for op in ops if _has_counter(op)}
        return costs.CALL + costs.executor_time([op for op in ops if op not in loops]), loops

    @functools.cached_property
    @compiler_settings()
    def time_in_large_ops(self) -> float:
        """The part of a call's overhead that grows with the tensors, and that the executor spreads over all cores."""
        ops = [op for op in self.program.live_operations() if not _has_counter(op)] if self._is_measured else []
        return costs.executor_time(ops) - costs.executor_time(ops, per_element=0)

    @functools.cached_property
    def function(self) -> FlatFunction:
        """It also returns the counters of those loops."""
        outputs = self.program.outputs + [loop.outputs[0] for loop in self._costs[1]]
        with tf_private.with_signature(self.program.graph, self.program.inputs, outputs) as graph:
            return FlatFunction(graph, self._attributes, is_exact=self._is_exact)

    def run(self, inputs: list[Tensor]) -> tuple[list[Tensor], float]:
        """The outputs, and an estimate of the executor's overhead."""
        overhead, loops = self._costs
        function = self._original.call if self._original and not (loops or self._streams) else self.function.run
        outputs = function(inputs, device_name())
        if loops:
            # Reading a counter would raise the error of a run that is still under way, in a form that nothing catches.
            tf_private.wait_if_asynchronous()
        for loop in reversed(loops):
            count = int(peek(outputs.pop()))
            overhead += count * loops[loop]
            self.trips[loop] = max(count, self.trips.get(loop, 0))
        return outputs, overhead

    def run_recorded(self, inputs: list[Tensor]) -> tuple[list[Tensor], list[int]]:
        """Where a gradient tape can see it. Returns the outputs, and the iterations of the outermost loops."""
        outputs, count = self.function.call_recorded(self.with_streams(inputs)), len(self.program.outputs)
        tf_private.wait_if_asynchronous()
        return outputs[:count], [int(peek(counter)) for counter in outputs[count:]]

    def loop_time(self, inputs: list[Tensor]) -> float:
        """The overhead of this call's loops, as far as their bounds show it."""
        if not (loops := self._costs[1]):
            return 0.0
        given = dict(zip(names(self.program.inputs), inputs, strict=True))

        def value_of(tensor: Tensor) -> Any:
            while tensor.op.type in ("Cast", "Identity"):
                tensor = tensor.op.inputs[0]
            return peek(given[tensor.name]) if tensor.name in given else tf.get_static_value(tensor)

        counts = {loop: count for loop in loops if (count := costs.trips(loop, value_of))}
        self.trips.update({loop: max(count, self.trips.get(loop, 0)) for loop, count in counts.items()})
        return sum(count * loops[loop] for loop, count in counts.items())


def _has_counter(op: Operation) -> bool:
    return op.type in LOOPS and op.outputs[0].dtype == tf.int32 and op.outputs[0].shape.rank == 0
