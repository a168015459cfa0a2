"""Finds state that each call must carry to the next, which a graph that others run cannot do."""

from ..base.errors import ConversionError
from ..base.locations import Location
from ..base.predicates import identical
from ..state.slots import Contents, Slot
from ..state.tracer import Tracer
from .transactions import is_blank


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
    return bool(tracer.created.variables or _filled(tracer))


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
