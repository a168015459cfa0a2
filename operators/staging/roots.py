"""Where tracing begins: in a graph of our own, in one that others run, or in a graph nested in either."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..base import tf_private
from ..base.errors import ConversionError, uninterrupted
from ..base.interpreter import compiler_settings
from ..base.tf_private import Graph
from ..state.tracer import Tracer, current
from ..state.write_buffer import buffering
from .blocks import Barrier, Block
from .carried_state import _filled, carried_state, check_frozen, is_carried
from .transactions import Transaction

#: The tracer that began each graph which is being built, in any thread.
_OWNERS: dict[int, Tracer] = {}


def open_tracers() -> list[Tracer]:
    return list(_OWNERS.values())


def _owner_of(graph: Graph) -> Tracer | None:
    return _OWNERS.get(id(graph)) or (_owner_of(graph.outer_graph) if graph.building_function else None)


@contextlib.contextmanager
def tracing(tracer: Tracer) -> Iterator[Tracer]:
    """Make `tracer` this thread's, for the default graph."""

    def record(create: Any, **keywords: Any) -> Any:
        tracer.created.variables.append(variable := create(**keywords))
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
        tracer.buffer, tracer.errors.failures = owner.buffer, owner.errors.failures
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
                if type(slot.owner) is set and tracer.created.variables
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
                owner.keras.settings = tracer.keras.settings | owner.keras.settings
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
def changing_nothing(tracer: Tracer, roots: list[object]) -> Iterator[None]:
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
