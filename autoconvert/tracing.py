"""Runs a converted function on stand-ins, and makes a `Trace` of it. The user's objects are left as they were."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from . import guards
from .operators.base import tf_private
from .operators.base.errors import ConversionError, Retrace, uninterrupted
from .operators.base.interpreter import compiler_settings
from .operators.base.options import Options
from .operators.base.tf_private import Tensor
from .operators.base.values import DTYPES, Weak
from .operators.graphs import subgraphs
from .operators.scope import FunctionScope
from .operators.staging import roots
from .operators.staging.branches import attempt, fail_at_once, is_exception
from .operators.staging.forms import Form, snapshot
from .operators.staging.joins import seen_outside
from .operators.staging.transactions import Transaction, slot_snapshot
from .operators.state.arguments import Arguments, sharing
from .operators.state.slots import Keys, Opaque, Slot
from .operators.state.tracer import Lessons, Tracer
from .optimiser import Program
from .results import Loaders, constant_loader
from .signatures import Call, Rebuilder
from .traces import Trace, Write
from .variables import Creator, unknown_initial_value


@dataclasses.dataclass
class Settings:
    name: str
    options: Options
    jit_compile: bool | None
    reduce_retracing: bool
    attributes: dict[str, Any]
    is_explained: bool = False


@dataclasses.dataclass
class Request:
    """One call to trace, and how general the trace should be."""

    target: Any
    settings: Settings
    call: Call
    #: The keys of the positional arguments, the keyword arguments, and the values of `state`.
    keys: tuple
    #: Outside slots whose values are passed in, like arguments.
    state: list[tuple[Slot, str]]
    shapes: list[Any]
    #: The positions of the numbers that are inputs, and not constants.
    loose: list[int]


@compiler_settings()
def trace(request: Request) -> tuple[Trace, Trace | None]:
    """The trace to run for this call, and the one to keep for later calls, if any."""
    lessons = Lessons()
    first, creator = _trace_until_learnt(request, lessons, local_variables=False)
    later, is_local = first, False
    if first.creates_variables:
        # Variables that were made lazily are there now. If more are made, then every call makes its own.
        later, _ = _trace_until_learnt(request, lessons, local_variables=False)
        if is_local := later.creates_variables:
            first = later = _trace_until_learnt(request, lessons, local_variables=True)[0]
        elif creator.is_unsure:
            raise unknown_initial_value()
    if later.is_reusable and later.logs and not _only_appends(request, lessons, later.logs, is_local):
        lessons.read_lists |= later.logs
        later, _ = _trace_until_learnt(request, lessons, is_local)
    return first, later if later.is_reusable else None


def _only_appends(request: Request, lessons: Lessons, logs: set[int], local_variables: bool) -> bool:
    """Python's `+` and `*` read a list unseen, so trace once more with a mark in it that nothing can use."""
    tracer = Tracer(tf_private.new_graph(request.settings.name), dataclasses.replace(lessons, logs=logs))
    try:
        return _trace_once(request, tracer, local_variables)[0].error is None
    except ConversionError:
        return False


def _trace_until_learnt(request: Request, lessons: Lessons, local_variables: bool) -> tuple[Trace, Creator]:
    while True:
        known, tracer = lessons.count(), Tracer(tf_private.new_graph(request.settings.name), lessons)
        try:
            trace, creator = _trace_once(request, tracer, local_variables)
            if not trace.is_suspect or tracer.staged_for_size <= lessons.unrolled:
                return trace, creator
        except Retrace as refusal:
            if lessons.count() > known:
                continue
            if tracer.staged_for_size <= lessons.unrolled:
                raise refusal.as_refusal() from None
        except ConversionError:
            if tracer.staged_for_size <= lessons.unrolled:
                raise
        lessons.unrolled |= tracer.staged_for_size


def _trace_once(request: Request, tracer: Tracer, local_variables: bool) -> tuple[Trace, Creator]:
    graph = tracer.graph
    tracer.notes = [] if request.settings.is_explained else None
    with graph.as_default(), tf_private.xla_context(request.settings.jit_compile), roots.tracing(tracer):
        inputs, rebuilder = _stand_ins(request, tracer.lessons)
        tracer.arguments = Arguments(inputs, request.call.tensors, request.call.arrays)
        creator = Creator(tracer, local_variables)
        args, kwargs, state = ([rebuilder.rebuild(key) for key in keys] for keys in request.keys)
        transaction = Transaction(tracer, [])
        try:
            for (slot, path), value in zip(request.state, state, strict=True):
                tracer.substitute(slot, value, path)
            with tf_private.creating_variables(graph, creator):
                outcome = run(tracer, request.target, request.settings.options, args, kwargs[0] if kwargs else {})
            transaction.keep_initialisation()
            _check_aliases(tracer, request)
            result = finish(tracer, inputs, outcome, rebuilder.containers, {slot for slot, _ in request.state})
        finally:
            uninterrupted(tracer.restore)
        subgraphs.finish(graph, inputs, result.program.outputs)
    result.program = Program.of(graph)
    result.prepare(request.settings.attributes, request.settings.jit_compile)
    return result, creator


def _stand_ins(request: Request, lessons: Lessons) -> tuple[list[Tensor], Rebuilder]:
    call = request.call
    specs = [tf.TensorSpec(shape, tensor.dtype) for tensor, shape in zip(call.tensors, request.shapes, strict=True)]
    inputs = [tf_private.placeholder(spec, like) for spec, like in zip(specs, call.tensors, strict=True)]
    stand_ins = [
        tensor if id(tensor) in lessons.captured else inputs[first] if id(tensor) in lessons.shared else own
        for tensor, first, own in zip(call.tensors, sharing(call.tensors), inputs, strict=True)
    ]
    numbers = list(call.numbers)
    for position in request.loose:
        kind = type(numbers[position])
        inputs.append(tf_private.placeholder(tf.TensorSpec([], DTYPES[kind])))
        numbers[position] = Weak(inputs[-1], kind)
    return inputs, Rebuilder(call, iter(stand_ins).__next__, iter(numbers))


def signature_of(request: Request) -> tuple[list[Any], dict[str, Any]] | None:
    """The arguments with specs in place of tensors, unless one is an object that cannot be saved."""
    if request.call.objects:
        return None
    specs = iter(
        [tf.TensorSpec(shape, tensor.dtype) for tensor, shape in zip(request.call.tensors, request.shapes, strict=True)]
    )
    rebuilder = Rebuilder(request.call, specs.__next__, iter(request.call.numbers), as_specs=True)
    args, kwargs = ([rebuilder.rebuild(key) for key in keys] for keys in request.keys[:2])
    return args, kwargs[0] if kwargs else {}


def run(
    tracer: Tracer, target: Callable[..., Any], options: Options, args: Any, kwargs: dict[str, Any]
) -> tuple[Any, Any]:
    """Call `target` as the outermost block, and return its jump and its value."""
    tracer.enter(target, "")
    if inspect.ismethod(target):
        tracer.enter(target.__self__, "self")
    for name, value in (*zip(_parameter_names(target, len(args)), args, strict=False), *kwargs.items()):
        tracer.enter(value, name)
    scope = FunctionScope("", options)
    tracer.scopes.append(scope)
    return attempt(lambda: scope.call(target)(*args, **kwargs))


@contextlib.contextmanager
def run_for_others(
    target: Callable[..., Any], options: Options, args: Any, kwargs: dict[str, Any], inputs: Sequence[Tensor] = ()
) -> Iterator[tuple[Tracer, Any]]:
    """Trace `target` as the whole of the default graph, which others will run. Gives the tracer and the result."""
    with roots.foreign_trace(keep_tensors=False) as tracer:
        tracer.arguments = Arguments(inputs, inputs)
        jump, value = run(tracer, target, options, args, kwargs)
        if is_exception(jump):
            raise jump
        fail_at_once(jump)
        yield tracer, value


def _parameter_names(target: Any, count: int) -> list[str]:
    code = getattr(target, "__code__", None)
    names = code.co_varnames[inspect.ismethod(target) : code.co_argcount] if code else ()
    return [*names, *(f"args[{position}]" for position in range(count))]


def _check_aliases(tracer: Tracer, request: Request) -> None:
    """The function works on copies of the containers that it is passed, so it must not reach the originals too."""
    touched = {id(slot.owner) for slot in (*tracer.reads, *tracer.written)} - {
        id(slot.owner) for slot, _ in request.state
    }
    if tracer.changed_outside():
        for container in request.call.containers:
            if id(container) in touched:
                raise Aliased(container)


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

    def output(value: Form, as_tensors: bool = False) -> Any:
        form = seen_outside(value, tracer.is_outside, lambda tensor: True)
        outputs.extend(form.tensors(value))
        return loaders.loader(form, as_tensors)

    writes = []
    # A dict's order is set once its items are there.
    for slot in sorted(tracer.changed_outside(), key=lambda slot: type(slot) is Keys):
        if slot in tracer.reads and slot not in state and slot.same(slot.get(), tracer.reads[slot]):
            continue
        is_tail = slot is tracer.tails.get(id(slot.owner))
        load = constant_loader(slot.get()) if type(slot) in (Opaque, Keys) else output(slot_snapshot(slot))
        writes.append(Write(slot, tracer.path(slot), positions.get(id(slot.owner)), is_tail, load))
    jump, value = outcome
    tracer.identities.check_current(value)
    load_jump = None if jump is None else output(snapshot(jump))
    load_result = output(snapshot(value), as_tensors=True)
    roots.check_frozen(tracer)

    program = Program(tracer.graph, inputs, outputs)
    return Trace(
        program=program,
        guards=guards.guards_of(
            tracer, lambda slot: slot in state or id(slot.owner) in positions, program.draws_random_numbers()
        ),
        suits_arguments=tracer.arguments.test(),
        writes=writes,
        logs=set(tracer.tails) - set(map(id, tracer.deferred.values())),
        wrappers=[guards.reference(wrapper) for wrapper in tracer.wrappers(slot.owner for slot in tracer.written)],
        load_jump=load_jump,
        load_result=load_result,
        failures=tracer.failures,
        handled=tracer.handled,
        creates_variables=bool(tracer.variables_created),
        is_reusable=not (tracer.frozen or is_exception(jump) or guards.changes_library_state(tracer)),
        notes=tracer.notes,
        is_suspect=tracer.met_misuse or is_exception(jump),
        error=jump if is_exception(jump) else None,
    )
