"""The record of the state that a trace read and wrote. It serves branches, loops, guards and write-back alike."""

import array
import collections
import itertools
import types
import weakref
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import needs_value
from ..base.libraries import is_users
from ..base.locations import Location, user_location
from ..base.tf_private import is_wrapper, unwrapped
from ..base.values import UNBOUND, Staged, has_unsure_keys
from . import heap
from .hints import RetraceHints
from .identities import Identities
from .slots import (
    Attribute,
    Class,
    Computed,
    Contents,
    Item,
    Keys,
    Length,
    Opaque,
    Position,
    Referent,
    Slot,
    contents_slot,
    keys_last,
)
from .structures import is_plain_class
from .write_buffer import buffering, flush

#: The value that each slot had when a staged block, or the trace, began.
Journal = dict[Slot, Any]
#: Stands in a log for the items of earlier calls.
_EARLIER = Staged()
#: Of a container with more items, only the facts that the trace has read are guarded.
_FEW_ITEMS = 32
_GUARDED_IN_PART = (list, tuple, collections.deque, dict, set, np.ndarray)
_PLAIN_DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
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
    """What a trace appends to a list or a deque, which another thread may be draining. It goes there after the call."""

    __slots__ = ("queue",)

    def __init__(self, queue: list | collections.deque) -> None:
        self.queue = queue

    def extend(self, items: Iterable[object]) -> None:
        self.queue.extend(items)


class Observation(NamedTuple):
    """What `read` said of state that is in no slot, such as a library's settings."""

    path: str
    read: Callable[[], Any]
    expected: Any
    #: Whether a report should list it.
    is_notable: bool = True

    def holds(self) -> bool:
        return self.read() == self.expected


class Ledger(heap.Machinery):
    def __init__(self, hints: RetraceHints | None) -> None:
        #: We run the graph ourselves, so state is guarded and written back, and tracing can start again.
        self.is_ours = hints is not None
        self.hints = hints or RetraceHints(can_retrace=False)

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
        #: The outside containers that the code has got hold of, and may have read with an operator.
        self.loaded: dict[int, object] = {}
        self._originals: Journal = {}
        self._switched: Journal = {}
        self._names: dict[tuple[int, object], Slot] = {}

    # Outside state

    def enter(self, value: object, path: str, in_part: bool = False) -> None:
        """Note that `value`, and all that it reaches, was there before the call.

        With `in_part`, the code only goes on to an item, a method or the length.
        """
        value = unwrapped(value)
        if id(value) not in self.outside or id(value) not in self.paths:
            self.paths[id(value)] = path
        if id(value) not in self.outside:
            self.explore(value)
        if not in_part:
            self._load(value)
        if is_plain_class(type(value)) and is_users(type(value)) and id(value) in self.outside:
            self.reads.setdefault(kind := Class(value), type(value))
            self.private.add(kind)

    def _load(self, value: object) -> None:
        if id(value) not in self.loaded and isinstance(value, _OPERANDS):
            if id(value) in self.tails and isinstance(value, list):
                self.hints.read_lists.learn(id(value))
            self.loaded[id(value)] = value
            if not isinstance(value, (list, tuple, collections.deque)):
                self.read_contents(value)
            elif not isinstance(value, collections.deque):
                self._enter_items(value)
            if id(value) in self.hints.logs:
                self._mark(value)

    def _enter_items(self, sequence: list | tuple | collections.deque) -> None:
        for position, item in enumerate(() if _is_flat(sequence) else sequence):
            self.enter(item, f"{self.paths.get(id(sequence))}[{position}]")

    def explore(self, value: object) -> None:
        """As `enter`, for a value that the code has not loaded, such as a function with its cells."""
        known = len(self.outside)
        heap.explore([value], self.outside)
        for cls in set(map(type, itertools.islice(reversed(self.outside.values()), len(self.outside) - known))):
            self.note_class(cls)

    def note_class(self, cls: type) -> None:
        """Instances of `cls` take part in the trace."""
        raise NotImplementedError

    def will_touch(self, slot: Slot) -> None:
        """The trace is about to put a value of its own in an outside slot."""
        raise NotImplementedError

    def will_guard_array(self, array: np.ndarray) -> None:
        raise NotImplementedError

    def _mark(self, log: Any) -> None:
        self._keep_original(Contents(log, len(log)))
        log.append(_EARLIER)
        self.tails[id(log)] = Contents(log, len(log))

    def substitute(self, slot: Slot, stand_in: object, path: str) -> None:
        """Put an input of the graph in an outside slot, until `restore`."""
        self.explore(slot.owner if slot.name is None else None)
        self.outside[id(slot.owner)] = slot.owner
        self._check_one_name(slot)
        self._keep_original(slot)
        slot.set(stand_in)
        self.reads[slot] = slot.get()
        self.enter(stand_in, path)

    def _keep_original(self, slot: Slot) -> None:
        if buffering.buffer and self.is_ours and _can_buffer(slot):
            buffering.buffer.hold(slot)
        elif type(slot) is not Position:
            self.will_touch(slot)
        self._originals[slot] = slot.get()

    def may_change(self, slot: Slot) -> bool:
        """Whether an outside slot holds an input of the graph, or has been written."""
        return slot in self._originals

    def restore(self) -> None:
        """Leave every outside slot as the call found it, wherever tracing has stopped."""
        for slot in keys_last(reversed(self._originals)):
            if not slot.same(slot.get(), original := self._originals[slot]):
                slot.set(original)

    def wrappers(self, slots: Iterable[Slot]) -> list[Any]:
        """What `tf.Module` has put around the outside containers that these slots belong to."""
        ids = set(map(id, map(real_owner, slots)))
        if not ids:
            return []
        return [value for value in self.outside.values() if is_wrapper(value) and id(unwrapped(value)) in ids]

    def is_outside(self, value: object) -> bool:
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

    def observe(self, path: str, read: Callable[[], object], is_notable: bool = True) -> Any:
        if path not in self.observations:
            self.observations[path] = Observation(path, read, read(), is_notable)
        return self.observations[path].expected

    def read(self, slot: Slot, in_part: bool = False) -> Any:
        self.identities.check_current(slot.owner)
        value = slot.get()
        if slot not in self.reads and self.is_outside(slot.owner):
            self._check_one_name(slot)
            original = self._original(slot, value)
            if slot not in self.written or slot.same(value, original) or type(slot) is Contents:
                self.reads[slot] = original
                if slot.holds_one_value:
                    self.enter(original, self.path(slot), in_part)
        elif slot.holds_one_value:
            self.paths.setdefault(id(value), self.path(slot))
            if not in_part and id(value) in self.outside:
                self._load(unwrapped(value))
        return value

    def read_shared(self, slot: Slot, in_part: bool = False) -> object:
        """As `read`, for a slot that may be a global. A module's globals are outside, though nothing led to them."""
        if slot.is_global:
            self.outside[id(slot.owner)] = slot.owner
        return self.read(slot, in_part)

    def read_fact(self, fact: Slot, in_part: bool = False) -> None:
        """The trace depends on one thing about a container. A small one is guarded whole, and may become an input."""
        container = fact.owner
        flush(container)
        is_large = (
            isinstance(container, _GUARDED_IN_PART) and id(container) in self.outside and _size(container) > _FEW_ITEMS
        )
        is_changed = any(slot.owner is container for slot in self.written) if is_large else False
        if not is_large or is_changed or id(container) in self.tails:
            return self.read_contents(container)
        self.private.add(fact)
        self.read(fact, in_part)

    def read_length(self, container: object) -> None:
        self.read_fact(Length(unwrapped(container)))

    def _original(self, slot: Slot, current: object) -> object:
        return next((journal[slot] for journal in self.journals if slot in journal), current)

    def read_contents(self, container: object) -> None:
        """The trace depends on every item of `container`, if it is one."""
        container = unwrapped(container)
        self.identities.check_current(container)
        flush(container)
        if id(container) not in self.outside:
            if self.hints.logs and type(container) is list and any(item is _EARLIER for item in container):
                raise needs_value("the earlier items of a list")
            return
        if isinstance(container, (list, tuple)):
            self._load(container)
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
            self.hints.read_lists.learn(id(container))
        elif (slot := contents_slot(container)) and slot not in self.reads:
            if isinstance(container, np.ndarray):
                self.will_guard_array(container)
            self.read(slot)
            if isinstance(container, collections.deque):
                # An operator may now read the items unseen, as in `window[-1] + [0]`.
                self._enter_items(container)
        elif slot is None and _wraps_plain_containers(container) and id(container) not in self.storage:
            known = len(self.reads)
            self._read_storage(container, set())
            self.storage[id(container)] = list(itertools.islice(self.reads, known, None))

    def _read_storage(self, part: object, seen: set[int]) -> None:
        """Read what a library's container keeps its items in, but not the items themselves."""
        if id(part) in seen or not self.is_outside(part):
            return
        seen.add(id(part))
        inner: Iterable[object] = ()
        if type(part) not in weakref.ProxyTypes and isinstance(part, weakref.ref):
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

    def read_whole(self, container: object) -> None:
        """As `read_contents`, for code that will take each key of a dict to be there."""
        self.read_contents(container)
        if has_unsure_keys(container) or id(container) in self.unordered:
            raise needs_value("the keys of a dict")

    def read_loaded(self) -> None:
        for container in list(self.loaded.values()):
            if id(container) not in self.tails and id(container) not in self.identities.outdated:
                self.read_contents(container)

    def appended_slot(self, items: list | collections.deque) -> Slot:
        """A log that only grows need not be guarded, or every call would be traced anew."""
        whole = Contents(items)
        is_read = whole in self.reads or id(items) in self.hints.read_lists
        if is_read or not (self.is_ours and id(items) in self.outside):
            return whole
        if id(items) in self.loaded and isinstance(items, list):
            # An operator may read it.
            return self.tails.setdefault(id(items), Contents(items, len(items)))
        if id(items) not in self.tails:
            self.enter(pending := Pending(items), self.path(whole), in_part=True)
            self.tails[id(items)] = self.tails[id(pending)] = Contents(pending, 0)
        return self.tails[id(items)]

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
        self.identities.will_change(owner, self.hints.changes_item)
        if isinstance(owner, np.ndarray) and owner.base is not None:
            # A view's memory is that of the array which it was taken from.
            return (
                self.will_write(Opaque(owner.base)) if type(owner.base) is np.ndarray else self.watch([Position(owner)])
            )
        if slot not in self.written and self.is_outside(owner):
            if type(slot) in (Contents, Opaque) and slot is not self.tails.get(id(owner)):
                self.read_contents(owner)
            self.written[slot] = user_location()
            self._check_one_name(slot)
        self.watch([slot])

    def _check_one_name(self, slot: Slot) -> None:
        """Objects may share their `__dict__`, which is also a dict. Then two slots are one place."""
        storage = getattr(slot.owner, "__dict__", None) if slot.storage is Attribute else slot.owner
        if not (self.is_ours and type(storage) is dict and slot.holds_one_value):
            return
        first = self._names.setdefault((id(storage), slot.key), slot)
        if first != slot and (first in self.written or slot in self.written):
            raise needs_value(f"`{self.path(slot)}`, which is also `{self.path(first)}`,")

    def write(self, slot: Slot, value: object) -> None:
        self.will_write(slot)
        slot.set(value)

    def switch(self, slot: Computed, value: object) -> None:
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

    def merge(self, slot: Slot, value: object) -> None:
        """Store what a staged block left in a slot, which is not a new write of the user's."""
        self.watch([slot])
        slot.set(value)

    def changed_outside(self) -> list[Slot]:
        """The outside slots that the call has assigned so far."""
        unseen = (slot for slot in self.reads if _is_assigned_unseen(slot) and slot not in self.written)
        unseen = (slot for slot in unseen if type(slot) is Opaque or slot in self._originals)
        return [*self.written, *(slot for slot in unseen if not slot.same(slot.get(), self.reads[slot]))]

    def take_over(self, other: Ledger) -> None:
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
        if buffering.buffer:
            buffering.buffer.release(slot)
        for record in (*self.journals, self.reads, self.written, self._originals):
            record.pop(slot, None)


def real_owner(slot: Slot) -> object:
    return slot.owner.queue if type(slot.owner) is Pending else slot.owner


def _size(container: Any) -> int:
    return container.size if isinstance(container, np.ndarray) else len(container)


def _can_buffer(slot: Slot) -> bool:
    """Python reads variables itself, and a library the attributes of its own classes."""
    if type(slot) is Item:
        return not slot.name and type(slot.owner) in _PLAIN_DICTS
    return isinstance(slot, Attribute) and type(slot) is not Computed and is_plain_class(type(slot.owner))


def _is_assigned_unseen(slot: Slot) -> bool:
    """Variables are assigned, and arrays changed, with no operator of ours in between."""
    return type(slot) is Opaque or bool(slot.name)


def _wraps_plain_containers(value: object) -> bool:
    """Like `UserList`, `ChainMap` and `WeakSet`, which are written in Python but not converted."""
    if isinstance(value, Staged) or not (isinstance(value, Collection) and hasattr(value, "__dict__")):
        return False
    return isinstance(length := type(value).__len__, types.FunctionType) and not is_users(length)


def _is_flat(items: Iterable[object]) -> bool:
    return set(map(type, items)) <= {int, float, bool, str}
