"""Where tracing begins: in a graph of our own, in one that others run, or in a graph nested in either."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..base import tf_private
from ..base.errors import ConversionError, Location, uninterrupted
from ..base.interpreter import compiler_settings
from ..base.values import identical
from ..state.slots import Contents, Slot
from ..state.tracer import Tracer, current
from ..state.write_buffer import buffering
from .blocks import Barrier, Block
from .transactions import Transaction, is_blank

#: The tracer that began each graph which is being built, in any thread.
_OWNERS: dict[int, Tracer] = {}


def open_tracers() -> list[Tracer]:
    return list(_OWNERS.values())


def _owner_of(graph: Any) -> Tracer | None:
    return _OWNERS.get(id(graph)) or (_owner_of(graph.outer_graph) if graph.building_function else None)


@contextlib.contextmanager
def tracing(tracer: Tracer) -> Iterator[Tracer]:
    """Make `tracer` this thread's, for the default graph."""

    def record(create: Any, **keywords: Any) -> Any:
        tracer.variables_created.append(variable := create(**keywords))
        return variable

    previous, buffer = current.tracer, buffering.buffer
    try:
        current.tracer, buffering.buffer = tracer, tracer.buffer
        tracer.blocks.append(Block())
        _OWNERS.setdefault(id(tracer.graph), tracer)
        with (
            compiler_settings(),
            contextlib.nullcontext() if tracer.is_ours else tf_private.creating_variables(tracer.graph, record),
        ):
            yield tracer
    finally:
        for subgraph in list(tracer.subgraphs)[:1]:
            subgraph.suspend()
        current.tracer, buffering.buffer = previous, buffer
        if _OWNERS.get(id(tracer.graph)) is tracer:
            del _OWNERS[id(tracer.graph)]
        for clean_up in reversed(tracer.cleanups):
            clean_up()
        tracer.held.close()


@contextlib.contextmanager
def foreign_trace(keep_tensors: bool = True) -> Iterator[Tracer]:
    """Trace into a graph that others run. State is read and written now, and never again.

    The graph's tensors may stay in that state only if the code that builds the graph goes on after us.
    """
    tracer = Tracer(tf_private.default_graph())
    if owner := _owner_of(tracer.graph):
        tracer.is_closed, tracer.can_break, tracer.is_trusting = owner.is_closed, owner.can_break, owner.is_trusting
        tracer.buffer, tracer.failures = owner.buffer, owner.failures
    with tracing(tracer):
        transaction = Transaction(tracer, [])
        try:
            yield tracer
            built = {id(slot.owner) for slot in _filled(tracer)}
            transaction.keep_initialisation()
            check_frozen(tracer)
            # One that has made variables may note that in a set.
            built |= {
                id(slot.owner)
                for slot in tracer.changed_outside()
                if type(slot.owner) is set and tracer.variables_created
            }
            for slot in tracer.changed_outside():
                # A build that happens once may also rewrite its object's settings.
                if is_carried(tracer, slot) and (slot.name or id(slot.owner) not in built):
                    raise carried_state(tracer.path(slot), tracer.written.get(slot))
            if not keep_tensors:
                transaction.take_back_tensors()
            for wrapper in tracer.wrappers(tracer.written):
                tf_private.accept_changes(wrapper)
            if owner:
                owner.take_over(tracer)
                owner.pinned |= tracer.pinned
                owner.settings = tracer.settings | owner.settings
        except ConversionError, KeyboardInterrupt:
            uninterrupted(tracer.restore)
            raise


@contextlib.contextmanager
def graph_boundary() -> Iterator[Tracer]:
    """For a `with` block that changes the default graph, which no jump can be staged out of."""
    if tracer := current.tracer:
        with barrier(tracer):
            yield tracer
    else:
        with foreign_trace() as tracer:
            tracer.scopes.append(current.eager_scope)
            yield tracer


@contextlib.contextmanager
def barrier(tracer: Tracer) -> Iterator[None]:
    tracer.blocks.append(Barrier())
    try:
        yield
    finally:
        tracer.blocks.pop()


@contextlib.contextmanager
def changing_nothing(tracer: Tracer, roots: list[Any]) -> Iterator[None]:
    """For a callback that eagerly runs many times or not at all, and that TensorFlow traces exactly once."""
    transaction = Transaction(tracer, [])
    try:
        yield
    finally:
        transaction.roll_back(roots)
    if slot := next(iter(transaction.changes), None):
        raise ConversionError(
            f"`{tracer.path(slot)}` is changed in a callback that TensorFlow traces once, however often it runs.",
            "unstageable-state",
            "write a Python `for`, `while` or `if` in place of the call, or return the value from the callback.",
            tracer.path(slot),
            tracer.written.get(slot),
        )


def is_carried(tracer: Tracer, slot: Slot) -> bool:
    """Whether the next call would read what this one wrote, and so do something else."""
    if slot not in tracer.reads:
        return False
    old, new = tracer.reads[slot], slot.get()
    if type(slot) is Contents:
        return len(new) <= len(old) and not slot.same(old, new)
    return not (is_blank(old) or identical(old, new))


def _filled(tracer: Tracer) -> list[Slot]:
    empty = (slot for slot in tracer.changed_outside() if slot in tracer.reads and is_blank(tracer.reads[slot]))
    return [slot for slot in empty if not is_blank(slot.get())]


def initialises(tracer: Tracer) -> bool:
    """Whether the call fills a slot that it found empty, so that the next call takes another path."""
    return bool(tracer.variables_created or _filled(tracer))


def check_frozen(tracer: Tracer) -> None:
    if tracer.frozen and not initialises(tracer):
        raise tracer.frozen


def carried_state(path: str, location: Location | None) -> ConversionError:
    return ConversionError(
        f"`{path}` is Python state that each call passes on to the next, but this graph will run without Python.",
        "carried-state",
        "keep it in a `tf.Variable`, or pass it in and return it.",
        path,
        location,
    )
