"""The record of the state that a trace read and wrote. It serves branches, loops, guards and write-back alike."""

import array
import collections
import itertools
import types
import weakref
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import Location, needs_value, user_location
from ..base.libraries import is_users
from ..base.tf_private import is_wrapper, unwrapped
from ..base.values import UNBOUND, Staged, has_unsure_keys
from . import heap
from .identities import Identities
from .lessons import Lessons
from .slots import (
    Attribute,
    Computed,
    Contents,
    Item,
    Keys,
    Opaque,
    Position,
    Referent,
    Shadowing,
    Slot,
    contents_slot,
    keys_last,
)

#: The value that each slot had when a staged block, or the trace, began.
Journal = dict[Slot, Any]
#: Stands in a log for the items of earlier calls.
_EARLIER = Staged()
#: Operators like `+` read these with no help from us.
_OPERANDS = (
    list,
    tuple,
    set,
    np.ndarray,
    bytearray,
    array.array,
    collections.deque,
    collections.UserList,
    collections.Counter,
)


class Pending(list):
    """What a trace appends to a deque, which another thread may be draining. It goes there when the call ends."""

    __slots__ = ("queue",)

    def __init__(self, queue: collections.deque) -> None:
        self.queue = queue

    def extend(self, items: Iterable[Any]) -> None:
        self.queue.extend(items)


class Observation(NamedTuple):
    """What `read` said of state that is in no slot, such as a library's settings."""

    path: str
    read: Callable[[], Any]
    expected: Any

    def holds(self) -> bool:
        return self.read() == self.expected


class Ledger(heap.Machinery):
    def __init__(self, lessons: Lessons | None) -> None:
        #: We run the graph ourselves, so state is guarded and written back, and tracing can start again.
        self.is_ours = lessons is not None
        self.lessons = lessons or Lessons(can_retrace=False)

        #: Objects that were there before the call, by id, and how the user reached some of them.
        self.outside: dict[int, Any] = {}
        self.paths: dict[int, str] = {}
        self.identities = Identities(self.paths)
        #: Outside slots on whose first value the trace depends, and those that it assigned, with the line.
        self.reads: dict[Slot, Any] = {}
        self.written: dict[Slot, Location] = {}
        self.observations: dict[str, Observation] = {}
        #: Objects that unconverted code has seen, and the slots inside a library's own objects among them.
        self.deeply_read: set[int] = set()
        self.private: set[Slot] = set()
        #: The slots in which each container of a library's keeps its items.
        self.storage: dict[int, list[Slot]] = {}
        #: Dicts whose keys are in an order that a tensor decides.
        self.unordered: dict[int, dict] = {}
        self.journals: list[Journal] = [{}]
        #: For an outside list that is only appended to, the slot of its new items.
        self.tails: dict[int, Slot] = {}
        self._loaded: dict[int, Any] = {}
        self._originals: Journal = {}
        self._switched: Journal = {}
        self._stand_ins: Journal = {}

    # Outside state

    def enter(self, value: Any, path: str) -> None:
        """Note that `value`, and all that it reaches, was there before the call."""
        value = unwrapped(value)
        if id(value) not in self.outside or id(value) not in self.paths:
            self.paths[id(value)] = path
        if id(value) not in self.outside:
            self.explore(value)
        if id(value) not in self._loaded and isinstance(value, _OPERANDS):
            self._loaded[id(value)] = value
            if not isinstance(value, (list, tuple, collections.deque)):
                self.read_contents(value)
            elif not (isinstance(value, collections.deque) or _is_flat(value)):
                for position, item in enumerate(value):
                    self.enter(item, f"{path}[{position}]")
            if id(value) in self.lessons.logs:
                self._mark(value)

    def explore(self, value: Any) -> None:
        """As `enter`, for a value that the code has not loaded, such as a function with its cells."""
        known = len(self.outside)
        heap.explore([value], self.outside)
        for cls in set(map(type, itertools.islice(reversed(self.outside.values()), len(self.outside) - known))):
            self.meet(cls)

    def meet(self, cls: type) -> None:
        """Instances of `cls` take part in the trace."""
        raise NotImplementedError

    def will_touch(self, slot: Slot) -> None:
        """The trace is about to put a value of its own in an outside slot."""
        raise NotImplementedError

    def will_guard_array(self, array: np.ndarray) -> None:
        raise NotImplementedError

    def _mark(self, log: Any) -> None:
        self._originals[Contents(log, len(log))] = ()
        log.append(_EARLIER)
        self.tails[id(log)] = Contents(log, len(log))

    def substitute(self, slot: Slot, stand_in: Any, path: str) -> None:
        """Put an input of the graph in an outside slot, until `restore`."""
        self.explore(slot.owner if slot.name is None else None)
        self.outside[id(slot.owner)] = slot.owner
        self._keep_original(slot)
        slot.set(stand_in)
        self._stand_ins[slot] = stand_in
        self.reads[slot] = slot.get()
        self.enter(stand_in, path)

    def _keep_original(self, slot: Slot) -> None:
        """An object that only showed its class's value gets none of its own, whatever the class holds by then."""
        self.will_touch(slot)
        stored = Attribute(slot.owner, slot.key) if type(slot) is Shadowing else slot
        self._originals[stored] = stored.get()

    def may_change(self, slot: Slot) -> bool:
        """Whether an outside slot holds an input of the graph, or has been written."""
        return slot in self._originals

    def restore(self) -> None:
        """Leave every outside slot as the call found it, wherever tracing has stopped."""
        for slot in keys_last(reversed(self._originals)):
            if not (slot.same(slot.get(), original := self._originals[slot]) or self._is_set_by_another(slot)):
                slot.set(original)

    def _is_set_by_another(self, slot: Slot) -> bool:
        """Whether another thread has replaced the stand-in in a slot that the trace has only read."""
        is_only_read = slot.holds_one_value and slot in self._stand_ins and slot not in self.written and not slot.name
        return is_only_read and not slot.same(slot.get(), self._stand_ins[slot])

    def wrappers(self, containers: Iterable[Any]) -> list[Any]:
        """What `tf.Module` has put around any of these outside containers."""
        ids = set(map(id, containers))
        if not ids:
            return []
        return [value for value in self.outside.values() if is_wrapper(value) and id(unwrapped(value)) in ids]

    def is_outside(self, value: Any) -> bool:
        if id(value) in self.outside or isinstance(value, types.ModuleType):
            return True
        if not isinstance(value, type):
            return False
        # A class that the call defines is new, unless an outside object has it.
        return "<locals>" not in value.__qualname__ or any(
            value in type(other).__mro__ for other in self.outside.values()
        )

    def path(self, slot: Slot) -> str:
        return slot.path(self.paths.get(id(slot.owner)) or f"<{type(slot.owner).__name__}>")

    # Reads

    def observe(self, path: str, read: Callable[[], Any]) -> Any:
        if path not in self.observations:
            self.observations[path] = Observation(path, read, read())
        return self.observations[path].expected

    def read(self, slot: Slot) -> Any:
        self.identities.check_current(slot.owner)
        value = slot.get()
        if slot not in self.reads and self.is_outside(slot.owner):
            original = self._original(slot, value)
            if slot not in self.written or slot.same(value, original) or type(slot) is Contents:
                self.reads[slot] = original
                if slot.holds_one_value:
                    self.enter(original, self.path(slot))
        elif slot.holds_one_value:
            self.paths.setdefault(id(value), self.path(slot))
        return value

    def read_shared(self, slot: Slot) -> Any:
        """As `read`, for a slot that may be a global. A module's globals are outside, though nothing led to them."""
        if slot.is_global:
            self.outside[id(slot.owner)] = slot.owner
        return self.read(slot)

    def _original(self, slot: Slot, current: Any) -> Any:
        return next((journal[slot] for journal in self.journals if slot in journal), current)

    def read_contents(self, container: Any) -> None:
        """The trace depends on every item of `container`, if it is one."""
        container = unwrapped(container)
        self.identities.check_current(container)
        if id(container) not in self.outside:
            if self.lessons.logs and type(container) is list and any(item is _EARLIER for item in container):
                raise needs_value("the earlier items of a list")
            return
        if isinstance(container, dict):
            if Keys(container) not in self.reads:
                added = {
                    slot.key
                    for slot in self.written
                    if slot.owner is container and self._original(slot, None) is UNBOUND
                }
                self.reads[Keys(container)] = tuple(key for key in container if key not in added)
                for key in container:
                    self.read(Item(container, key))
        elif id(container) in self.tails:
            self.lessons.read_lists.learn(id(container))
        elif (slot := contents_slot(container)) and slot not in self.reads:
            if not isinstance(container, np.ndarray) or container.flags.writeable or container.base is not None:
                if isinstance(container, np.ndarray):
                    self.will_guard_array(container)
                self.read(slot)
        elif slot is None and _wraps_plain_containers(container) and id(container) not in self.storage:
            known = len(self.reads)
            self._read_storage(container, set())
            self.storage[id(container)] = list(itertools.islice(self.reads, known, None))

    def _read_storage(self, part: Any, seen: set[int]) -> None:
        """Read what a library's container keeps its items in, but not the items themselves."""
        if id(part) in seen or not self.is_outside(part):
            return
        seen.add(id(part))
        inner: Iterable[Any] = ()
        if issubclass(type(part), weakref.ref):
            self.read_private(Referent(part))
        elif isinstance(part, (dict, list, set)):
            self.read_contents(part)
            inner = [*part, *part.values()] if isinstance(part, dict) else list(part)
        elif _wraps_plain_containers(part):
            inner = [self.read(Attribute(part, name)) for name in list(vars(part))]
        for value in inner:
            self._read_storage(value, seen)

    def read_private(self, slot: Slot) -> None:
        """Read a slot that can hold no stand-in."""
        self.private.add(slot)
        self.read(slot)

    def read_whole(self, container: Any) -> None:
        """As `read_contents`, for code that will take each key of a dict to be there."""
        self.read_contents(container)
        if has_unsure_keys(container) or id(container) in self.unordered:
            raise needs_value("the keys of a dict")

    def read_loaded(self) -> None:
        for container in list(self._loaded.values()):
            if id(container) not in self.tails and id(container) not in self.identities.outdated:
                self.read_contents(container)

    def appended_slot(self, items: list | collections.deque) -> Slot:
        """A log that only grows need not be guarded, or every call would be traced anew."""
        whole = Contents(items)
        is_read = whole in self.reads or id(items) in self.lessons.read_lists
        if is_read or not (self.is_ours and id(items) in self.outside):
            return whole
        if isinstance(items, collections.deque):
            if id(items) not in self.tails:
                self.enter(pending := Pending(items), self.path(whole))
                self.tails[id(items)] = self.tails[id(pending)] = Contents(pending, 0)
            return self.tails[id(items)]
        return self.tails.setdefault(id(items), Contents(items, len(items)))

    # Writes

    def watch(self, slots: Iterable[Slot]) -> None:
        """Remember these values, since code that we do not see may be about to assign the slots."""
        journal = self.journals[-1]
        for slot in slots:
            if slot not in journal:
                journal[slot] = slot.get()
                if slot not in self._originals and self.is_outside(slot.owner):
                    self._keep_original(slot)

    def will_write(self, slot: Slot) -> None:
        owner = slot.owner
        self.identities.will_change(owner, self.lessons.changes_item)
        if isinstance(owner, np.ndarray) and owner.base is not None:
            # A view's memory is that of the array which it was taken from.
            return (
                self.will_write(Opaque(owner.base)) if type(owner.base) is np.ndarray else self.watch([Position(owner)])
            )
        if slot not in self.written and self.is_outside(owner):
            if type(slot) in (Contents, Opaque) and slot is not self.tails.get(id(owner)):
                self.read_contents(owner)
            self.written[slot] = user_location()
        self.watch([slot])

    def write(self, slot: Slot, value: Any) -> None:
        self.will_write(slot)
        slot.set(value)

    def switch(self, slot: Computed, value: Any) -> None:
        """Set a library's switch, such as `trainable`. Staged blocks see the change, but it outlasts the trace."""
        self.journals[-1].setdefault(slot, slot.get())
        self._switched.setdefault(slot, slot.get())
        slot.set(value)

    def restore_switches(self) -> None:
        """For a trace that is given up."""
        for slot, original in reversed(self._switched.items()):
            slot.set(original)

    def will_reorder(self, mapping: dict) -> None:
        self.read_contents(mapping)
        self.will_write(Keys(unwrapped(mapping)))

    def merge(self, slot: Slot, value: Any) -> None:
        """Store what a staged block left in a slot, which is not a new write of the user's."""
        self.watch([slot])
        slot.set(value)

    def changed_outside(self) -> list[Slot]:
        """The outside slots that the call has assigned so far."""
        unseen = (slot for slot in self.reads if _is_assigned_unseen(slot) and slot not in self.written)
        unseen = (slot for slot in unseen if type(slot) is Opaque or slot in self._originals)
        return [*self.written, *(slot for slot in unseen if not slot.same(slot.get(), self.reads[slot]))]

    def take_over(self, other: "Ledger") -> None:
        """Answer for the state that another thread used in building our graph, as the replicas of a strategy do."""
        changes = {slot: slot.get() for slot in other.changed_outside()}
        other.restore()
        for slot in other.reads:
            if type(slot) is Keys:
                self.read_contents(slot.owner)
            else:
                self.read_shared(slot)
        for slot, value in changes.items():
            self.write(slot, value)
        self.private |= other.private
        self.observations = other.observations | self.observations

    def forget(self, slot: Slot) -> None:
        """Make the slot's present value the one that the call began with."""
        for record in (*self.journals, self.reads, self.written, self._originals):
            record.pop(slot, None)


def _is_assigned_unseen(slot: Slot) -> bool:
    """Variables are assigned, and arrays changed, with no operator of ours in between."""
    return type(slot) is Opaque or bool(slot.name)


def _wraps_plain_containers(value: Any) -> bool:
    """Like `UserList`, `ChainMap` and `WeakSet`, which are written in Python but not converted."""
    if isinstance(value, Staged) or not (isinstance(value, Collection) and hasattr(value, "__dict__")):
        return False
    return isinstance(length := type(value).__len__, types.FunctionType) and not is_users(length)


def _is_flat(items: Iterable[Any]) -> bool:
    return set(map(type, items)) <= {int, float, bool, str}
