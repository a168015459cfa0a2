"""A trace: a graph, the state that it assumed, and how to turn its outputs into results and new state."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any, NoReturn

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.errors import ConversionError, uninterrupted
from ..operators.base.interpreter import compiler_settings
from ..operators.base.libraries import is_users
from ..operators.base.locations import Location, made_at, raised_at
from ..operators.base.tf_private import Operation, Tensor, could_record, device_name
from ..operators.base.tracebacks import with_traceback_at
from ..operators.graphs.dataflow import certainly_upstream, is_gathered_in_block, upstream
from ..operators.graphs.ordering import BRANCHES, LOOPS, program_order, source
from ..operators.staging import checks
from ..operators.state.slots import Attribute, Slot
from ..operators.state.threads import STATE_LOCK
from ..optimiser import NeedsExecutor, Plan, Program
from ..optimiser.program import all_operations, has_effect
from ..optimiser.recording import Recorded, can_record
from ..optimiser.target import compiles_everything
from .guards import SlotReference, seed_guard
from .locking import Clock, locks_for
from .results import Loader
from .signatures import Call
from .undo import Undo
from .variables import PassedVariables

_FEWEST_RECORDED = 12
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

    def store(self, value: object, call: Call) -> None:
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
    #: If a call may turn out to need Python, this takes back what the graph has done until then.
    undo: Undo | None = None
    #: Any exception is a reason to run in Python, where the code around it can see how far it got.
    is_protected: bool = False
    is_region: bool = False
    can_break: bool = False
    is_closed: bool = False
    #: The ids of the outside objects that it uses, if it also changes any and is passed containers.
    reached: frozenset[int] = frozenset()
    variables: PassedVariables | None = None

    def prepare(self, attributes: dict[str, Any], jit_compile: bool | None) -> None:
        self.captures = tf_private.captured_inputs(self.program.graph)
        self._defers = bool(self.program.graph.deferred_external_captures)
        self.plan = Plan(self.program, attributes, jit_compile)
        self._is_optimised = jit_compile is None and not attributes or self.is_region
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
        saved: list[Tensor] = []
        save = self._saving(self.undo, saved) if self.undo else None
        try:
            captures = tf_private.captured_inputs(self.program.graph) if self._defers else self.captures
            inputs = inputs + (
                self.variables.put_in(captures, call.variables) if call.variables and self.variables else captures
            )
            if could_record():
                outputs = self._run_recorded(inputs, call, save)
            else:
                outputs = self.plan.run(inputs, call.shapes, save)
            if self.failures:
                tf_private.wait_if_asynchronous()
        except NeedsExecutor:
            cause = "This device compiles every graph, and XLA cannot give eager's answer for this call."
            failure: Any = _rare(ConversionError(cause, "eager-only", "use another device."))
        except tf.errors.OpError as error:
            # With asynchronous execution, an error that is kept would fail all later ops.
            tf.experimental.async_clear_error()
            failure = self._explain(error)
            if self.is_protected or isinstance(failure, ConversionError):
                failure = self._take_back(failure, saved)
        else:
            if not self.writes and self.load_jump is None:
                return self.load_result(outputs, call)
            # The result may be an object that only the old state keeps alive, so everything is loaded first.
            pending = collections.deque([(write, write.load(outputs, call)) for write in self.writes])
            failure = self.load_jump and self.load_jump(outputs, call)
            if failure is not None and self.is_protected:
                raise self._take_back(failure, saved)
            result = self.load_result(outputs, call) if failure is None else None
            self._write_back(pending, call)
            if failure is None:
                return result
            if self.error and checks.is_constant(self.error):
                failure = self.error
        raise failure

    def warm_up(self, call: Call, inputs: list[Tensor]) -> None:
        self.plan.warm_up(inputs + tf_private.captured_inputs(self.program.graph), call.shapes)

    def _saving(self, undo: Undo, saved: list[Tensor]) -> Callable[[], None] | None:
        """What to call before code that may fail after it has updated variables."""
        if not (self.is_protected and self.load_jump):
            return functools.partial(undo.save, saved)
        # Compiled code too stores its variables before such an exception is known.
        undo.save(saved)
        return None

    def _run_recorded(self, inputs: list[Tensor], call: Call, save: Callable[[], None] | None) -> list[Tensor]:
        """The caller's tape has to see the graph."""
        if self.is_closed and compiles_everything(device_name()):
            raise NeedsExecutor
        unsure = self._used_on_some_paths if self.is_closed and self._watched and not self._can_record else ()
        if any(inputs[at].dtype == tf.resource for at in unsure):
            # The tape must not even come to watch such a variable.
            raise _hidden_gradient()
        for variable in self._watched:
            tf_private.variable_accessed(variable())
        is_first_order = tf_private.takes_first_derivatives_only(inputs)
        if self._can_record and is_first_order:
            return self._recorded.run(inputs, call.shapes, save)
        if self.is_closed and not self._suits_tensorflows_gradient(inputs, is_first_order):
            raise _hidden_gradient()
        if save:
            save()
        outputs, trips = self.plan.plain.differentiable.run_recorded(inputs)
        if self.is_closed and 0 in trips and not self.has_effects():
            raise _hidden_gradient()
        return outputs

    @functools.cached_property
    def _loops(self) -> list[Operation]:
        return [op for op in self.program.graph.get_operations() if op.type in LOOPS and self._is_optimised]

    @functools.cached_property
    def _watched(self) -> list[Callable[[], Any]]:
        return tf_private.variables_of_graph(self.program.graph)

    @functools.cached_property
    def _can_record(self) -> bool:
        return self._is_optimised and can_record(self.program)

    def _suits_tensorflows_gradient(self, inputs: list[Tensor], is_first_order: bool) -> bool:
        if self.is_region:
            return self._is_simple_and_large
        # TensorFlow cannot take a Jacobian of a branch's gradient.
        is_unsure = any(tf_private.is_watched(inputs[at]) for at in self._used_on_some_paths)
        is_hidden = (is_unsure or self._has_dependent_outputs) and any(map(tf_private.is_watched, inputs))
        return not is_hidden and (is_first_order or not self._has_branch)

    @functools.cached_property
    def _has_branch(self) -> bool:
        return any(op.type in BRANCHES for op in self.program.graph.get_operations())

    @functools.cached_property
    def _is_simple_and_large(self) -> bool:
        """TensorFlow's gradient does not flow from one output to another, and is slower than a few eager ops."""
        is_single = sum(map(tf_private.has_gradient, self.program.outputs)) <= 1
        return is_single and can_record(self.program) and len(self.program.live_operations()) >= _FEWEST_RECORDED

    @functools.cached_property
    def _used_on_some_paths(self) -> list[int]:
        """The positions of the inputs that could get zeros where eagerly they get None, or a dense gradient."""
        targets = list(filter(tf_private.has_gradient, self.program.outputs))
        # Where Python can still take over, the run shows whether a loop had an iteration.
        running = {} if self.has_effects() else dict.fromkeys(self._loops, True)
        used = upstream(targets)
        unsure = set().union(*(used - certainly_upstream([target], running) for target in targets))
        return [at for at, it in enumerate(self.program.inputs) if it.name in unsure or is_gathered_in_block(it)]

    @functools.cached_property
    def _has_dependent_outputs(self) -> bool:
        targets = [source(tensor) for tensor in self.program.outputs if tf_private.has_gradient(tensor)]
        made = {tensor.name for tensor in targets if tensor.op.inputs}
        return any(made & upstream([tensor]) - {tensor.name} for tensor in targets)

    @functools.cached_property
    def _recorded(self) -> Recorded:
        return Recorded(self.program)

    def _take_back(self, failure: BaseException, saved: list[Tensor]) -> ConversionError:
        if self.undo:
            self.undo.restore(saved)
        if not isinstance(failure, ConversionError):
            cause = f"A {type(failure).__name__} is raised here, and code around it goes on."
            fix = "test for the bad input before the op."
            failure = ConversionError(cause, "uncatchable-error", fix, location=raised_at(failure))
        return _rare(failure)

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
        if failure is None and op is not None and self.can_break and self._may_fail_in_python_first(op):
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


def _hidden_gradient() -> ConversionError:
    cause = "The tape around this graph would see it as one op, and so give other gradients than eagerly."
    return _rare(ConversionError(cause, "hidden-gradient", "take the gradient inside, with no break before it."))


def _rare(refusal: ConversionError) -> ConversionError:
    refusal.is_rare = True
    return refusal


class CachedRefusal:
    """Stands in the cache for the calls that one graph cannot do, so that they are not traced again."""

    locks: list[object] = []

    def __init__(self, refusal: ConversionError, guards: list[Any]) -> None:
        self.refusal, self.guards = refusal.detached(), guards

    def has_effects(self) -> bool:
        return False

    def holds(self, call: Call) -> bool:
        return all(guard.holds() for guard in self.guards)

    def run(self, call: Call, inputs: list[Tensor]) -> NoReturn:
        raise self.refusal.detached()
