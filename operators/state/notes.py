"""What a trace decided for each branch and loop, kept for `explain`."""

from collections.abc import Callable

from ..base.locations import user_location
from .records import Note
from .tracer import Tracer


def note(
    tracer: Tracer, construct: str, staged: bool, unrolled: int = 0, at: Callable[[], object] | None = None
) -> None:
    """`at` is a function on the statement's line, if that is not the line that is running."""
    if tracer.notes is not None and tracer.scopes[-1].is_users:
        location = user_location()
        location = location._replace(lineno=at.__code__.co_firstlineno) if at else location
        tracer.notes.append(Note(location, construct, staged, unrolled))


def note_carries(tracer: Tracer, carries: Callable[[], dict[str, str]]) -> None:
    here = tracer.notes and user_location()
    for entry in tracer.notes or ():
        if entry.staged and entry.construct != "if" and entry.location == here:
            entry.carries = carries()
