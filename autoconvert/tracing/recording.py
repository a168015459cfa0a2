"""Runs a converted function on stand-ins, and makes a `Trace` of it. The user's objects are left as they were."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.errors import ConversionError, needs_value, uninterrupted
from ..operators.base.options import Options
from ..operators.base.tf_private import Tensor
from ..operators.base.values import DEAD, DTYPES, StagedScalar
from ..operators.boundary.watcher import watching
from ..operators.graphs import subgraphs
from ..operators.models.tensorflow_functions import check_stack
from ..operators.scope import FunctionScope
from ..operators.staging import roots
from ..operators.staging.branches import fail_at_once, is_exception, run_block
from ..operators.staging.carried_state import check_frozen
from ..operators.staging.forms import Form, origins, snapshot
from ..operators.staging.joins import seen_outside
from ..operators.staging.transactions import Transaction, slot_snapshot
from ..operators.state import keras_objects
from ..operators.state.arguments import Arguments, sharing
from ..operators.state.ledger import real_owner
from ..operators.state.slots import Keys, Opaque, Slot, keys_last
from ..operators.state.tracer import Tracer
from ..operators.state.write_buffer import WriteBuffer
from ..optimiser import Program
from ..runtime import guards
from ..runtime.guards import Guards
from ..runtime.parameters import positional_names
from ..runtime.results import Loaders, constant_loader
from ..runtime.signatures import Rebuilder
from ..runtime.traces import Trace
from ..runtime.undo import undo_for
from ..runtime.variables import PassedVariables
from ..runtime.writes import Write
from .request import Request
from .variables import Creator


def trace_once(request: Request) -> tuple[Trace, Tracer]:
    settings = request.settings
    graph = tf_private.new_graph(settings.name)
    tracer = Tracer(graph, request.hints)
    tracer.notes = [] if settings.is_explained else None
    tracer.is_closed, tracer.can_break = not settings.jit_compile, settings.can_break
    tracer.buffer = WriteBuffer(tracer.will_touch) if tracer.is_closed else None
    with graph.as_default(), tf_private.xla_context(settings.jit_compile), roots.tracing(tracer):
        inputs, rebuilder = _stand_ins(request)
        tracer.arguments = Arguments(inputs, request.call.tensors)
        args, kwargs, state = ([rebuilder.rebuild(key) for key in keys] for keys in request.keys)
        # These copies are new in each trace, so nothing could be learnt about them.
        request.hints.read_lists.update(map(id, rebuilder.containers))
        transaction = Transaction(tracer, [])
        passed = {slot for slot, _ in request.state}
        tracer.copies.update(map(id, (*rebuilder.containers, *rebuilder.immutables)))
        try:
            for (slot, path), value in zip(request.state, state, strict=True):
                tracer.substitute(slot, value, path)
            outcome = _run_watched(tracer, request, args, kwargs[0] if kwargs else {})
            transaction.keep_initialisation()
            reached = _check_aliases(tracer, request, rebuilder.containers)
            request.review(tracer)
            keras_objects.write_back_losses(tracer)
            for stack, location in list(tracer.stacks.values()):
                if stack.graph is graph and stack.consumers():
                    check_stack(stack, location)
            trace = finish(tracer, inputs, outcome, rebuilder.containers, passed)
            trace.reached = frozenset(reached)
            if settings.can_break:
                trace.undo = undo_for(tracer, settings.is_protected, trace.load_jump is not None)
        except ConversionError as refusal:
            tracer.restore_switches()
            refusal.step = (
                tracer.steps.current
                if refusal.step is None and refusal.kind != "unrepresentable-result"
                else refusal.step
            )
            raise Refused(refusal, guards.guards_of(tracer, _is_input(tracer, passed, rebuilder.containers))) from None
        finally:
            uninterrupted(tracer.restore)
        subgraphs.finish(graph, inputs, trace.program.outputs)
    trace.program = Program.of(graph)
    trace.prepare(settings)
    trace.variables = PassedVariables(request.call.variables, trace.captures, tracer, is_fixed=trace.undo is not None)
    return trace, tracer


class Refused(Exception):
    """One graph cannot do this call, nor any other like it for which the guards hold."""

    def __init__(self, refusal: ConversionError, guards: Guards) -> None:
        self.refusal, self.guards = refusal, guards


def _run_watched(tracer: Tracer, request: Request, args: list[Any], kwargs: dict[str, object]) -> tuple[object, object]:
    scopes = tracer.observe("a scope around the call", tf_private.intercepting_scopes, is_notable=False)
    if any(scopes) and tracer.can_break:
        cause = "The call is made under `enable_check_numerics` or a `StatelessScope`, which has to see each op."
        raise ConversionError(cause, "eager-only", "call it outside that scope.", is_final=True)
    creator = Creator(tracer, request.has_local_variables)
    for function in request.hints.intercepted:
        tracer.explore(function)
        tracer.intercept(function)
    converting_alone = tf_private.without_autograph() if tracer.is_closed else contextlib.nullcontext()
    with tf_private.creating_variables(tracer.graph, creator), converting_alone, watching(tracer):
        jump, value = run(tracer, request.target, request.settings.options, args, kwargs)
    if tracer.stopped_by:
        raise tracer.stopped_by
    if jump is DEAD and (checks := [it for it in tracer.errors.failures.values() if it.needs_python]):
        # No path is left that does without Python.
        tracer.steps.current = checks[0].step
        raise checks[0].exception()
    return jump, value


def _is_input(tracer: Tracer, state: set[Slot], containers: list[object]) -> Callable[[Slot], bool]:
    owners = tracer.copies.union(map(id, containers))
    return lambda slot: slot in state or id(slot.owner) in owners


def _stand_ins(request: Request) -> tuple[list[Tensor], Rebuilder]:
    call, hints = request.call, request.hints
    inputs = list(map(tf_private.placeholder, request.specs(), call.tensors))
    stand_ins = [
        tensor if id(tensor) in hints.captured else inputs[first] if id(tensor) in hints.shared else own
        for tensor, first, own in zip(call.tensors, sharing(call.tensors), inputs, strict=True)
    ]
    numbers = list(call.numbers)
    for position in request.loose:
        kind = type(numbers[position])
        inputs.append(tf_private.placeholder(tf.TensorSpec([], DTYPES[kind])))
        numbers[position] = StagedScalar(inputs[-1], kind)
    return inputs, Rebuilder(call, iter(stand_ins), iter(numbers))


def run(
    tracer: Tracer, target: Callable[..., Any], options: Options, args: Any, kwargs: dict[str, object]
) -> tuple[Any, Any]:
    """Call `target` as the outermost block, and return its jump and its value."""
    tracer.enter(target, "")
    if inspect.ismethod(target):
        tracer.enter(target.__self__, "self")
    names = [*positional_names(target), *(f"args[{position}]" for position in range(len(args)))]
    for name, value in (*zip(names, args, strict=False), *kwargs.items()):
        tracer.enter(value, name)
    scope = FunctionScope("", options)
    tracer.scopes.append(scope)
    return run_block(lambda: scope.call(target)(*args, **kwargs))


@contextlib.contextmanager
def run_for_others(
    target: Callable[..., Any], options: Options, args: object, kwargs: dict[str, object], inputs: Sequence[Tensor] = ()
) -> Iterator[tuple[Tracer, Any]]:
    """Trace `target` as the whole of the default graph, which others will run. Gives the tracer and the result."""
    with roots.foreign_trace(keep_tensors=False) as tracer:
        tracer.arguments = Arguments(inputs, inputs)
        jump, value = run(tracer, target, options, args, kwargs)
        if is_exception(jump):
            raise jump
        fail_at_once(jump)
        yield tracer, value


def _check_aliases(tracer: Tracer, request: Request, copies: list[object]) -> list[int]:
    """The function works on copies of the containers that it is passed, so it must not reach the originals too.

    Returns the ids of what it does reach, which later calls must not pass either.
    """
    if request.call.arrays and any(isinstance(slot.owner, np.ndarray) for slot in tracer.changed_outside()):
        raise needs_value("a NumPy argument, which may be a view of an array that is changed here,")
    if not (tracer.changed_outside() and request.call.containers):
        return []
    touched = {id(real_owner(slot)): slot for slot in (*tracer.reads, *tracer.written) if not slot.name}
    for owner in (*(slot.owner for slot, _ in request.state), *copies):
        touched.pop(id(owner), None)
    for container in request.call.containers:
        if id(container) in touched:
            raise Aliased(container)
    return list(touched)


class Aliased(Exception):
    """A container is an argument and outside state as well, and so has to be passed by identity."""


def finish(
    tracer: Tracer, inputs: list[Tensor], outcome: tuple[Any, Any], containers: list[Any], state: set[Slot]
) -> Trace:
    """Call while the slots still hold what the function left in them."""
    tracer.read_loaded()
    outputs: list[Tensor] = []
    loaders = Loaders(tracer, containers, outputs)
    positions = {id(container): position for position, container in enumerate(containers)}

    def output(value: Form) -> Any:
        for origin in origins(value):
            tracer.identities.check_current(origin)
        form = seen_outside(value, tracer.is_outside, lambda tensor: True)
        outputs.extend(form.tensors(value))
        return loaders.loader(form)

    writes = []
    for slot in keys_last(tracer.changed_outside()):
        if slot in tracer.reads and slot not in state and slot.same(slot.get(), tracer.reads[slot]):
            continue
        is_tail = slot is tracer.tails.get(id(slot.owner))
        load = constant_loader(slot.get()) if type(slot) in (Opaque, Keys) else output(slot_snapshot(slot))
        writes.append(Write(slot, tracer.path(slot), positions.get(id(slot.owner)), is_tail, load))
    jump, value = outcome
    load_jump = None if jump is None else output(snapshot(jump))
    load_result = output(snapshot(value))
    outputs += reversed(loaders.logits)
    check_frozen(tracer)
    return Trace(
        program=Program(tracer.graph, inputs, outputs),
        guards=guards.guards_of(tracer, _is_input(tracer, state, containers)),
        suits_arguments=tracer.arguments.test(),
        writes=writes,
        wrappers=[guards.reference(wrapper) for wrapper in tracer.wrappers(tracer.written)],
        load_jump=load_jump,
        load_result=load_result,
        failures=tracer.errors.failures,
        handled=tracer.errors.handled,
        is_reusable=not (tracer.frozen or is_exception(jump) or guards.changes_library_state(tracer)),
        notes=tracer.notes,
        is_closed=tracer.is_closed,
        calls_keras=tracer.keras.is_called,
        error=jump if is_exception(jump) else None,
    )
