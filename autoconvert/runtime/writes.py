"""Write-back: stores in Python's state what a graph has computed for it."""

import collections
import threading
from collections.abc import Callable

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.errors import uninterrupted
from ..operators.base.libraries import is_users
from ..operators.base.values import UNBOUND
from ..operators.state.slots import Attribute, Contents, Slot
from ..operators.state.threads import STATE_LOCK
from .guards import SlotReference
from .locking import Clock
from .results import Loader
from .signatures import Call


class Write(SlotReference):
    """Stores one output after each call. `position` is that of its owner among the call's own containers."""

    def __init__(self, slot: Slot, path: str, position: int | None, is_tail: bool, load: Loader) -> None:
        super().__init__(slot, path)
        self.position, self.is_tail, self.load, self.same = position, is_tail, load, slot.same
        #: The call's own containers may be any, so their writes take turns by function.
        self.place = (id(slot.owner), slot.key) if position is None else None
        self.can_conflict = slot.holds_one_value or (type(slot) is Contents and not is_tail)
        if position is not None:
            self.owner = lambda: None
        # `tf.Module` and Keras track the containers that are assigned to them.
        self._is_tracked = (
            type(slot) is Attribute and not isinstance(slot.owner, type) and not is_users(type(slot.owner).__setattr__)
        )

    def _owner_in(self, call: Call) -> object:
        return self.owner() if self.position is None else call.containers[self.position]

    def current(self, call: Call) -> object:
        owner = self._owner_in(call)
        return UNBOUND if owner is None else self.kind.read(owner, self.key)

    def store(self, value: object, call: Call) -> None:
        owner = self._owner_in(call)
        if self.is_tail:
            owner.extend(value)  # type: ignore[attr-defined]
        elif self._is_tracked and isinstance(value, (list, dict, tf.Variable)):
            setattr(owner, self.key, value)
        elif owner is not None:
            self.kind.write(owner, self.key, value)


#: Writes, each with a value.
type Values = list[tuple[Write, object]]


def values_now(writes: list[Write], call: Call) -> Values:
    """What the slots hold that another thread may assign while the graph runs. Appending gets in no one's way."""
    if threading.active_count() == 1:
        return []
    return [(write, write.current(call)) for write in writes if write.can_conflict]


def overtaken(before: Values, call: Call) -> list[Write]:
    """The writes whose slots have been assigned since they had these values."""
    return [write for write, old in before if not write.same(old, write.current(call))]


def write_back(values: Values, wrappers: list[Callable[[], object]], call: Call) -> None:
    pending = collections.deque(values)

    def store() -> None:
        while pending:
            write, value = pending[0]
            write.store(value, call)
            pending.popleft()
        for wrapper in wrappers:
            tf_private.accept_changes(wrapper())

    with STATE_LOCK:
        Clock.time += 1
        uninterrupted(store)
