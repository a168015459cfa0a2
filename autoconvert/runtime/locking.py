"""Calls that write the same Python state take turns, so that no thread's update is lost."""

import contextlib
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ..operators.base.errors import ConversionError
from ..operators.staging.roots import open_tracers
from ..operators.state.threads import STATE_LOCK

_TRACE_LOCK = threading.RLock()
_POLL_SECONDS = 0.05
_LOCKS: weakref.WeakValueDictionary = weakref.WeakValueDictionary()


class Clock:
    """Counts write-backs. Use it under `STATE_LOCK`."""

    time = 0


def locks_for(places: list[object]) -> list[object]:
    """The locks of these places, in the order in which every thread takes them."""
    new = threading.RLock()
    with STATE_LOCK:
        return sorted({_LOCKS.setdefault(place, new) for place in places}, key=id)


def is_callback() -> bool:
    """Whether a running graph has called this thread's code, and so may hold the lock and be waiting for it."""
    if type(threading.current_thread()).__name__ != "_DummyThread":
        return False
    *_, (outermost, _) = traceback.walk_stack(None)
    return outermost.f_globals.get("__name__", "").startswith("tensorflow.")


def holding(locks: list[Any], action: Callable[..., Any], *args: object) -> object:
    """No interrupt can come between a lock's own `with` and its block."""
    with locks[0]:
        return holding(locks[1:], action, *args) if len(locks) > 1 else action(*args)


@contextlib.contextmanager
def tracing_alone(can_break: bool) -> Iterator[None]:
    """Code that runs in another thread's trace may itself be waiting for this call, which Python can then run."""
    while not _TRACE_LOCK.acquire(timeout=_POLL_SECONDS):
        if can_break and any(tracer.is_trusting for tracer in open_tracers()):
            cause = "Another thread is in code that runs while tracing."
            refusal = ConversionError(cause, "unstageable-state", "call this function before the threads start.")
            refusal.is_first_use = True
            raise refusal
    try:
        yield
    finally:
        _TRACE_LOCK.release()
