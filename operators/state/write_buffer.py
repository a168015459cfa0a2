"""Keeps what a trace assigns to the user's attributes and dict items in the trace, where no other thread can see it."""

import threading
from collections.abc import Callable
from typing import Protocol


class Place(Protocol):
    """A `Slot`."""

    @property
    def owner(self) -> object: ...

    def get(self) -> object: ...

    def set(self, value: object) -> None: ...


class WriteBuffer[P: Place]:
    def __init__(self, will_touch: Callable[[P], None]) -> None:
        self._will_touch = will_touch
        #: By the id of their owner, the values that stand in place of those in the slots themselves.
        self.values: dict[int, dict[P, object]] = {}
        self._flushed: dict[int, object] = {}

    def hold(self, slot: P) -> None:
        """From now on the slot's `get` and `set` use this buffer, unless its owner has been flushed."""
        if id(slot.owner) in self._flushed:
            self._will_touch(slot)
        else:
            value = slot.get()
            self.values.setdefault(id(slot.owner), {})[slot] = value

    def flush(self, owner: object) -> None:
        """Store the values in `owner` itself, and all later ones too, since code that knows no slots will read it."""
        for slot in self.values.get(id(owner), ()):
            self._will_touch(slot)
        self._flushed[id(owner)] = owner
        for slot, value in self.values.pop(id(owner), {}).items():
            slot.set(value)

    def release(self, slot: P) -> None:
        """Store one value for good."""
        if slot in (values := self.values.get(id(slot.owner), {})):
            slot.set(values.pop(slot))


class _Current(threading.local):
    buffer: WriteBuffer | None = None


buffering = _Current()


def flush(owner: object) -> None:
    if buffering.buffer:
        buffering.buffer.flush(owner)


def buffered_values[P: Place](slot: P) -> dict[P, object] | None:
    """The table that has the slot's value, if the slot itself does not."""
    values = buffering.buffer and buffering.buffer.values.get(id(slot.owner))
    return values if values and slot in values else None
