"""Calls that write the same Python state take turns, so that no thread's update is lost."""

import collections
import threading
import traceback
import weakref
from collections.abc import Callable
from typing import Any

#: Tracing puts stand-ins into the user's objects, so meanwhile no other thread's call may look at them.
STATE_LOCK = threading.RLock()
_LOCKS: weakref.WeakValueDictionary = weakref.WeakValueDictionary()


class Clock:
    """Counts write-backs. Use it under `STATE_LOCK`."""

    time = 0


def turns_for(places: list[Any]) -> list[Any]:
    """The locks of these places, in the order in which every thread takes them. Call under `STATE_LOCK`."""
    new = threading.RLock()
    return sorted({_LOCKS.setdefault(place, new) for place in places}, key=id)


def is_callback() -> bool:
    """Whether a running graph has called this thread's code, and so may hold the turn and be waiting for it."""
    if type(threading.current_thread()).__name__ != "_DummyThread":
        return False
    *_, (outermost, _) = traceback.walk_stack(None)
    return outermost.f_globals.get("__name__", "").startswith("tensorflow.")


def in_turn(turns: list[Any], action: Callable[..., Any], *args: Any) -> Any:
    """No interrupt can come between a lock's own `with` and its block."""
    with turns[0]:
        return in_turn(turns[1:], action, *args) if len(turns) > 1 else action(*args)


class PythonCalls:
    """The threads that are running a converted function in Python. None begins to while another thread traces."""

    _depths: collections.Counter[int] = collections.Counter()

    @classmethod
    def run(cls, function: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Any:
        thread = threading.get_ident()
        with STATE_LOCK:
            depth = cls._depths[thread]
            cls._depths[thread] = depth + 1
        try:
            return function(*args, **kwargs)
        finally:
            cls._depths[thread] = depth
            if not depth:
                del cls._depths[thread]

    @classmethod
    def in_other_threads(cls) -> bool:
        return bool(cls._depths.keys() - {threading.get_ident()})
