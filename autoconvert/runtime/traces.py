"""A trace: a graph, the state that it assumed, and how to turn its outputs into results and new state."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any, NoReturn

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.errors import ConversionError
from ..operators.base.interpreter import compiler_settings
from ..operators.base.locations import made_at, raised_at
from ..operators.base.tf_private import Operation, Tensor, could_record
from ..operators.base.tracebacks import with_traceback_at
from ..operators.graphs.ordering import program_order
from ..operators.staging import checks
from ..operators.state.records import Failure, Handled, Note
from ..optimiser import NeedsExecutor, Plan, Program
from ..optimiser.program import all_operations, has_effect
from .guards import Guards, seed_guard
from .locking import locks_for
from .results import Loader
from .settings import Settings
from .signatures import Call
from .tapes import UnderTape
from .undo import Undo
from .variables import PassedVariables
from .writes import Write, overtaken, values_now, write_back

_RUNTIME_DETAIL = re.compile(r"\{\{.*?\}\}|\[\[.*", re.DOTALL)


@dataclasses.dataclass(eq=False)
class Trace:
    program: Program
    guards: Guards
    #: The test of `Arguments`, if the trace depends on more than its inputs show.
    suits_arguments: Callable[..., bool] | None
    writes: list[Write]
    #: References to what `tf.Module` has put around the containers that are written.
    wrappers: list[Callable[[], Any]]
    #: The exception that the call ends with, where a check could not stand for it.
    load_jump: Loader | None
    load_result: Loader
    failures: dict[str, Failure]
    handled: list[Handled]
    is_reusable: bool
    notes: list[Note] | None
    #: The exception that every path ends with, which keeps its own traceback.
    error: BaseException | None
    #: A trace that shares its graph with a concrete function cannot be differentiated.
    is_differentiable: bool = True
    #: If a call may turn out to need Python, this takes back what the graph has done until then.
    undo: Undo | None = None
    is_closed: bool = False
    calls_keras: bool = False
    #: The ids of the outside objects that it uses, if it also changes any and is passed containers.
    reached: frozenset[int] = frozenset()
    variables: PassedVariables | None = None

    def prepare(self, settings: Settings) -> None:
        self.settings = settings
        self.captures = tf_private.captured_inputs(self.program.graph)
        self._defers = bool(self.program.graph.deferred_external_captures)
        self.plan = Plan(self.program, settings.attributes, settings.jit_compile)
        #: The path of a slot that another thread has been seen to assign during a call.
        self._contended: str | None = None
        self.guards += [seed_guard()] if self.program.random_ops else []
        self.locks = locks_for([write.place or self.program.graph.name for write in self.writes if not write.is_tail])
        self._tests: list[Callable[[], bool]] = [guard.holds for guard in self.guards]

    def has_effects(self) -> bool:
        return self.program.has_effects()

    def holds(self, call: Call) -> bool:
        for test in self._tests:
            if not test():
                return False
        if self.reached and not self.reached.isdisjoint(call.seen):
            return False
        if call.variables and not (self.variables and self.variables.suit(call.variables)):
            return False
        if self.suits_arguments and not self.suits_arguments(call.tensors):
            return False
        return self.is_differentiable or not could_record()

    def run(self, call: Call, inputs: list[Tensor]) -> Any:
        if self._contended:
            raise self._contention()
        saved: list[Tensor] = []
        before = values_now(self.writes, call) if self.writes else []
        try:
            outputs = self._run_graph(call, inputs, self._saving(self.undo, saved) if self.undo else None)
        except NeedsExecutor:
            cause = "This device compiles every graph, and XLA cannot give eager's answer for this call."
            failure: BaseException = ConversionError(cause, "eager-only", "use another device.").as_rare()
        except tf.errors.OpError as error:
            # With asynchronous execution, an error that is kept would fail all later ops.
            tf.experimental.async_clear_error()
            failure = self._explain(error)
            if self.settings.is_protected or isinstance(failure, ConversionError):
                failure = self._take_back(failure, saved)
        else:
            if not self.writes and self.load_jump is None:
                return self.load_result(outputs, call)
            return self._conclude(call, outputs, saved, overtaken(before, call) if before else [])
        raise failure

    def _run_graph(self, call: Call, inputs: list[Tensor], save: Callable[[], None] | None) -> list[Tensor]:
        captures = tf_private.captured_inputs(self.program.graph) if self._defers else self.captures
        if call.variables and self.variables:
            captures = self.variables.put_in(captures, call.variables)
        outputs = (self._under_tape if could_record() else self.plan).run(inputs + captures, call.shapes, save)
        if self.failures:
            tf_private.wait_if_asynchronous()
        return outputs

    def _conclude(self, call: Call, outputs: list[Tensor], saved: list[Tensor], conflicts: list[Write]) -> object:
        """Store the new state, and return or raise. Another thread has assigned the slots of `conflicts` meanwhile."""
        if conflicts and self.settings.can_break:
            self._contended = conflicts[0].path
            if not self.has_effects():
                raise self._contention()
        # The result may be an object that only the old state keeps alive, so everything is loaded first.
        values = [(write, write.load(outputs, call)) for write in self.writes if write not in conflicts]
        failure = self.load_jump and self.load_jump(outputs, call)
        if failure is not None and self.settings.is_protected:
            raise self._take_back(failure, saved)
        result = self.load_result(outputs, call) if failure is None else None
        write_back(values, self.wrappers, call)
        if failure is None:
            return result
        raise self.error if self.error and checks.is_constant(self.error) else failure

    def _contention(self) -> ConversionError:
        cause = f"Another thread has assigned `{self._contended}` while the graph that updates it was running."
        return ConversionError(cause, "unstageable-state", "give each thread its own, or use a lock.", self._contended)

    @functools.cached_property
    def _under_tape(self) -> UnderTape:
        return UnderTape(self.program, self.plan, self.settings, self.is_closed)

    def warm_up(self, call: Call, inputs: list[Tensor]) -> None:
        self.plan.warm_up(inputs + tf_private.captured_inputs(self.program.graph), call.shapes)

    def _saving(self, undo: Undo, saved: list[Tensor]) -> Callable[[], None] | None:
        """What to call before code that may fail after it has updated variables."""
        if not (self.settings.is_protected and self.load_jump):
            return functools.partial(undo.save, saved)
        # Compiled code too stores its variables before such an exception is known.
        undo.save(saved)
        return None

    def _take_back(self, failure: BaseException, saved: list[Tensor]) -> ConversionError:
        if self.undo:
            self.undo.restore(saved)
        if not isinstance(failure, ConversionError):
            cause = f"A {type(failure).__name__} is raised here, and code around it goes on."
            fix = "test for the bad input before the op."
            failure = ConversionError(cause, "uncatchable-error", fix, location=raised_at(failure))
        return failure.as_rare()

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
        if failure is None and op is not None and self.settings.can_break and self._may_fail_in_python_first(op):
            cause = "TensorFlow checks this op's sizes in Python, which does not know them while tracing."
            return ConversionError(cause, "uncatchable-error", "test the sizes before the op.", location=made_at(op))
        if failure is None and op is not None and (line := made_at(op)):
            tf_private.annotate(error, f"\n  {line}, in {line.function}\n    {line.text}")
            with_traceback_at(error, line)
        return failure or error

    def _may_fail_in_python_first(self, op: Operation) -> bool:
        """Eagerly the error may then have another type. Python can show it, unless something has happened before."""
        if all(tensor.shape.is_fully_defined() for tensor in op.inputs):
            return False
        ops = program_order(self.program.graph)
        last = next(at for at, outer in enumerate(ops) if op in all_operations([outer]))
        return not any(map(has_effect, all_operations(ops[: last + 1])))


class CachedRefusal:
    """Stands in the cache for the calls that one graph cannot do, so that they are not traced again."""

    locks: list[object] = []

    def __init__(self, refusal: ConversionError, guards: Guards) -> None:
        self.refusal, self.guards = refusal.detached(), guards

    def has_effects(self) -> bool:
        return False

    def holds(self, call: Call) -> bool:
        return all(guard.holds() for guard in self.guards)

    def run(self, call: Call, inputs: list[Tensor]) -> NoReturn:
        raise self.refusal.detached()
