"""A trace: a graph, the state that it assumed, and how to turn its outputs into results and new state."""

import collections
import dataclasses
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.errors import ConversionError, Location, made_at, uninterrupted, with_traceback_at
from ..operators.base.interpreter import compiler_settings
from ..operators.base.libraries import is_users
from ..operators.base.tf_private import Tensor, could_record
from ..operators.graphs.ordering import BRANCHES, LOOPS, changes_state
from ..operators.staging import checks
from ..operators.state.slots import Attribute, Slot
from ..optimiser import Plan, Program
from ..optimiser.program import all_operations
from .guards import SlotReference, seed_guard
from .results import Loader
from .signatures import Call
from .turns import STATE_LOCK, Clock, turns_for

_WITHOUT_EFFECT = ("Assert", *BRANCHES, *LOOPS)
_RUNTIME_DETAIL = re.compile(r"\{\{.*?\}\}|\[\[.*", re.DOTALL)


class Write(SlotReference):
    """Stores one output after each call. `position` is that of its owner among the call's own containers."""

    def __init__(self, slot: Slot, path: str, position: int | None, is_tail: bool, load: Loader) -> None:
        super().__init__(slot, path)
        self.position, self.is_tail, self.load = position, is_tail, load
        #: The call's own containers may be any, so their writes take turns by function.
        self.place = (id(slot.owner), slot.key) if position is None else None
        if position is not None:
            self.owner = lambda: None
        # `tf.Module` and Keras track the containers that are assigned to them.
        self._is_tracked = (
            type(slot) is Attribute and not isinstance(slot.owner, type) and not is_users(type(slot.owner).__setattr__)
        )

    def store(self, value: Any, call: Call) -> None:
        owner = self.owner() if self.position is None else call.containers[self.position]
        if self.is_tail:
            owner.extend(value)
        elif self._is_tracked and isinstance(value, (list, dict, tf.Variable)):
            setattr(owner, self.key, value)
        elif owner is not None:
            self.kind.write(owner, self.key, value)


@dataclasses.dataclass(eq=False)
class Trace:
    program: Program
    guards: list[Any]
    #: The test of `Arguments`, if the trace depends on more than its inputs show.
    suits_arguments: Callable[..., bool] | None
    writes: list[Write]
    #: References to what `tf.Module` has put around the containers that are written.
    wrappers: list[Callable[[], Any]]
    #: The exception that the call ends with, where a check could not stand for it.
    load_jump: Loader | None
    load_result: Loader
    failures: dict[str, checks.Failure]
    handled: list[tuple[list[Any], tuple[type, ...], Location]]
    is_reusable: bool
    notes: list[Any] | None
    #: The exception that every path ends with, which keeps its own traceback.
    error: BaseException | None
    #: A trace that shares its graph with a concrete function cannot be differentiated.
    is_differentiable: bool = True

    def prepare(self, attributes: dict[str, Any], jit_compile: bool | None) -> None:
        self.captures = tf_private.captured_inputs(self.program.graph)
        self._defers = bool(self.program.graph.deferred_external_captures)
        self.plan = Plan(self.program, attributes, jit_compile)
        self.guards += [seed_guard()] if self.program.random_ops else []
        self.turns = turns_for([write.place or self.program.graph.name for write in self.writes if not write.is_tail])
        self._tests: list[Callable[[], bool]] = [guard.holds for guard in self.guards]

    def has_effects(self) -> bool:
        """Whether a run that fails may already have changed something."""
        return any(changes_state(op) for op in self.program.all_operations() if op.type not in _WITHOUT_EFFECT)

    def holds(self, call: Call) -> bool:
        for test in self._tests:
            if not test():
                return False
        if self.suits_arguments and not self.suits_arguments(call.tensors, call.arrays):
            return False
        return self.is_differentiable or not could_record()

    def run(self, call: Call, inputs: list[Tensor]) -> Any:
        try:
            inputs = inputs + (tf_private.captured_inputs(self.program.graph) if self._defers else self.captures)
            outputs = self.plan.run_recorded(inputs) if could_record() else self.plan.run(inputs, call.shapes)
        except tf.errors.OpError as error:
            failure: Any = self._explain(error)
        else:
            if not self.writes and self.load_jump is None:
                return self.load_result(outputs, call)
            # The result may be an object that only the old state keeps alive, so everything is loaded first.
            pending = collections.deque([(write, write.load(outputs, call)) for write in self.writes])
            failure = self.load_jump and self.load_jump(outputs, call)
            result = self.load_result(outputs, call) if failure is None else None
            self._write_back(pending, call)
            if failure is None:
                return result
            if self.error and checks.is_constant(self.error):
                failure = self.error
        raise failure

    def _write_back(self, pending: collections.deque, call: Call) -> None:
        def store() -> None:
            while pending:
                write, value = pending[0]
                write.store(value, call)
                pending.popleft()
            for wrapper in self.wrappers:
                tf_private.accept_changes(wrapper())

        with STATE_LOCK:
            Clock.time += 1
            uninterrupted(store)

    @compiler_settings()
    def _explain(self, error: tf.errors.OpError) -> BaseException:
        """The exception that the user should see for a kernel's error."""
        failure = checks.find_failure(error, self.failures)
        op = self.program.blamed_by(error.message)
        for ops, caught, location in self.handled:
            is_caught = isinstance(failure or error, caught) and not isinstance(failure, ConversionError)
            if is_caught and (op is None or op in all_operations(ops)):
                cause = _RUNTIME_DETAIL.sub("", str(failure or error.message)).strip()
                refusal = ConversionError(
                    f"A handler here would catch this kernel's error, but it stops the graph: {cause}",
                    "uncatchable-error",
                    "test for the bad input before the op, or move the `try` outside the converted function.",
                    location=location,
                )
                refusal.__cause__ = failure or error
                return refusal
        if failure is None and op is not None and (line := made_at(op)):
            tf_private.annotate(error, f"\n  {line}, in {line.function}\n    {line.text}")
            with_traceback_at(error, line)
        return failure or error
