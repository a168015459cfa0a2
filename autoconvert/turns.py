"""Calls that write the same Python state take turns, so that no thread's update is lost."""

import threading
import weakref
from collections.abc import Iterable
from typing import Any

#: Tracing puts stand-ins into the user's objects, so meanwhile no other thread's call may look at them.
STATE_LOCK = threading.RLock()
_LOCKS: weakref.WeakValueDictionary = weakref.WeakValueDictionary()


class Clock:
    """Counts write-backs. Use it under `STATE_LOCK`."""

    time = 0


def turns_for(places: Iterable[Any]) -> list[Any]:
    """A lock for each place, in the order in which every thread takes them. Call under `STATE_LOCK`."""
    return sorted({_LOCKS.setdefault(place, threading.RLock()) for place in places}, key=id)
