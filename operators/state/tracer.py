"""The record of one trace: which outside state it read, what it wrote, and which blocks are open."""

import array
import dataclasses
import itertools
import threading
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..base.errors import ConversionError, Location, Retrace, needs_value, user_location
from ..base.libraries import is_users
from ..base.tf_private import Graph, default_graph, is_wrapper, random_seeding, unwrapped
from ..base.values import UNBOUND, Staged, has_unsure_keys
from . import heap, user_operators
from .arguments import Arguments
from .identities import Identities
from .slots import Attribute, Contents, Item, Keys, Opaque, Setting, Slot, contents_slot

#: The value that each slot had when a staged block, or the trace, began.
Journal = dict[Slot, Any]
#: Stands in a log for the items of earlier calls.
_EARLIER = Staged()


@dataclasses.dataclass
class Lessons:
    """What earlier attempts at a trace found out too late."""

    #: Where lazy iterators are made that are resumed after a loop has left them, and so cannot be pushed.
    pulled: set[Any] = dataclasses.field(default_factory=set)
    #: Where those are made that cannot be pulled, since a tensor decides what they yield.
    collected: set[Any] = dataclasses.field(default_factory=set)
    #: Ids of outside lists that are read as well as appended to.
    read_lists: set[int] = dataclasses.field(default_factory=set)
    #: Ids of those that seem to be only appended to. They get a mark, which shows up in any copy.
    logs: set[int] = dataclasses.field(default_factory=set)
    #: Ids of tensors that are passed more than once, and must be one input for a gradient tape to see that.
    shared: set[int] = dataclasses.field(default_factory=set)
    #: Ids of those that the function also reaches as outside state, and which are no inputs at all.
    captured: set[int] = dataclasses.field(default_factory=set)
    #: Loops that advance a Python iterator, and so have to be unrolled.
    unrolled: set[Any] = dataclasses.field(default_factory=set)
    #: Lines that take an item from a staged list, and whose item is then changed in place.
    changes_item: set[Any] = dataclasses.field(default_factory=set)

    def count(self) -> int:
        return sum(map(len, vars(self).values()))


class Tracer(heap.Machinery):
    def __init__(self, graph: Graph, lessons: Lessons | None = None) -> None:
        self.graph = graph
        #: We run this graph ourselves, so state is guarded and written back, and tracing can start again.
        self.is_ours = lessons is not None
        self.lessons = lessons or Lessons()

        #: Objects that were there before the call, by id, and how the user reached some of them.
        self.outside: dict[int, Any] = {}
        self.paths: dict[int, str] = {}
        self.arguments = Arguments()
        #: Outside slots on whose first value the trace depends, and those that it assigned, with the line.
        self.reads: dict[Slot, Any] = {}
        self.written: dict[Slot, Location] = {}
        #: Objects that unconverted code has seen, and the slots inside a library's own objects among them.
        self.deeply_read: set[int] = set()
        self.private: set[Slot] = set()
        #: Dicts whose keys are in an order that a tensor decides.
        self.unordered: dict[int, dict] = {}
        self.journals: list[Journal] = [{}]
        #: For an outside list that is only appended to, the slot of its new items.
        self.tails: dict[int, Slot] = {}
        self._loaded: dict[int, Any] = {}
        self._classes: set[type] = set()
        self._originals: Journal = {}

        self.identities = Identities(self.paths)

        self.blocks: list[Any] = []
        #: The graphs that are open now, for an interrupt that keeps their own code from closing them.
        self.subgraphs: dict[Any, None] = {}
        self.scopes: list[Any] = []
        self.loops: list[Any] = []
        #: The loops that could have run in Python, and that will if the trace fails.
        self.staged_for_size: set[Any] = set()
        #: Lists of run-time length that have been stacked, by the id of the tensor.
        self.stacks: dict[int, Any] = {}
        #: Some path raised an error of the kind that a plain Python value, in place of a stand-in, might avoid.
        self.met_misuse = False
        self.variables_created: list[Any] = []
        #: The errors that the graph's checks stand for, by tag, and the ops whose errors a handler would catch.
        self.failures: dict[str, Any] = {}
        self.handled: list[tuple[list[Any], tuple[type, ...], Location]] = []
        #: Why the trace holds a value that the next call would not get again.
        self.frozen: ConversionError | None = None
        self.seeding = random_seeding()
        self.unseeded: dict[int, Any] = {}
        self.seeded: set[int] = set()
        #: Keras objects that the trace used, each with its settings at that time.
        self.settings: dict[int, tuple[Any, dict[str, Any]]] = {}
        #: Whether kernels reach each standard stream that the trace prints to, and the text for those that they do not.
        self.printed_to: dict[str, bool] = {}
        self.deferred: dict[Any, list] = {}
        self.cleanups: list[Callable[[], None]] = []
        self.notes: list[Any] | None = None

    # Outside state

    def enter(self, value: Any, path: str) -> None:
        """Note that `value`, and all that it reaches, was there before the call."""
        value = unwrapped(value)
        if id(value) not in self.outside or id(value) not in self.paths:
            self.paths[id(value)] = path
        if id(value) not in self.outside:
            self.explore(value)
        if id(value) not in self._loaded and isinstance(value, (list, tuple, set, np.ndarray, bytearray, array.array)):
            # Operators like `+` read these with no help from us.
            self._loaded[id(value)] = value
            if not isinstance(value, (list, tuple)):
                self.read_contents(value)
            elif not _is_flat(value):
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
        """Instances of `cls` take part in the trace, so Python may call its special methods."""
        if cls in self._classes or not is_users(cls):
            return
        self._classes.add(cls)
        if self.is_outside(cls):
            self.explore([member for base in filter(is_users, cls.__mro__) for member in vars(base).values()])
        user_operators.intercept(cls, _converted, self.cleanups)

    def _mark(self, log: Any) -> None:
        self._originals[Contents(log, len(log))] = ()
        log.append(_EARLIER)
        self.tails[id(log)] = Contents(log, len(log))

    def substitute(self, slot: Slot, stand_in: Any, path: str) -> None:
        """Put an input of the graph in an outside slot, until `restore`."""
        self.explore(slot.owner if slot.name is None else None)
        self.outside[id(slot.owner)] = slot.owner
        self._originals[slot] = slot.get()
        slot.set(stand_in)
        self.reads[slot] = slot.get()
        self.enter(stand_in, path)

    def restore(self) -> None:
        """Leave every outside slot as the call found it, wherever tracing has stopped."""
        for slot, original in sorted(reversed(self._originals.items()), key=lambda entry: type(entry[0]) is Keys):
            if not slot.same(slot.get(), original):
                slot.set(original)

    def wrappers(self, containers: Iterable[Any]) -> list[Any]:
        """What `tf.Module` has put around any of these outside containers."""
        ids = set(map(id, containers))
        return (
            [value for value in self.outside.values() if is_wrapper(value) and id(unwrapped(value)) in ids]
            if ids
            else []
        )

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

    def read(self, slot: Slot) -> Any:
        self.identities.check_current(slot.owner)
        value = slot.get()
        if slot not in self.reads and self.is_outside(slot.owner):
            original = self._original(slot, value)
            if slot not in self.written or slot.same(value, original) or type(slot) is Contents:
                self.reads[slot] = original
                if isinstance(slot, (Item, Attribute)) or slot.name:
                    self.enter(original, self.path(slot))
        elif isinstance(slot, (Item, Attribute)) or slot.name:
            self.paths.setdefault(id(value), self.path(slot))
        return value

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
            self.lessons.read_lists.add(id(container))
            raise Retrace("An outside list is read after it was appended to.")
        elif (slot := contents_slot(container)) and slot not in self.reads:
            if not isinstance(container, np.ndarray) or container.flags.writeable or container.base is not None:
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

    def appended_slot(self, items: list) -> Slot:
        """A log that only grows need not be guarded, or every call would be traced anew."""
        whole = Contents(items)
        if (
            not self.is_ours
            or id(items) not in self.outside
            or id(items) in self.lessons.read_lists
            or whole in self.reads
        ):
            return whole
        return self.tails.setdefault(id(items), Contents(items, len(items)))

    # Writes

    def watch(self, slots: Iterable[Slot]) -> None:
        """Remember these values, since code that we do not see may be about to assign the slots."""
        journal = self.journals[-1]
        for slot in slots:
            if slot not in journal:
                journal[slot] = slot.get()
                if slot not in self._originals and self.is_outside(slot.owner):
                    self._originals[slot] = journal[slot]

    def will_write(self, slot: Slot) -> None:
        owner = slot.owner
        self.identities.will_change(owner, self.lessons.changes_item)
        if slot not in self.written and self.is_outside(owner):
            if type(slot) is Contents and slot is not self.tails.get(id(owner)):
                self.read_contents(owner)
            self.written[slot] = user_location()
        self.watch([slot])

    def write(self, slot: Slot, value: Any) -> None:
        self.will_write(slot)
        slot.set(value)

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
        return [*self.written, *(slot for slot in unseen if not slot.same(slot.get(), self.reads[slot]))]

    def can_write_back(self) -> bool:
        """Whether the default graph is ours, or one of our own branches and loops."""
        graphs = (getattr(block, "graph", None) for block in self.blocks)
        return self.is_ours and all(graph is None or graph is default_graph() for graph in graphs)

    def take_over(self, other: "Tracer") -> None:
        """Answer for the state that another thread used in building our graph, as the replicas of a strategy do."""
        changes = {slot: slot.get() for slot in other.changed_outside()}
        other.restore()
        for slot in other.reads:
            if slot.is_global:
                self.outside[id(slot.owner)] = slot.owner
            if type(slot) is Keys:
                self.read_contents(slot.owner)
            else:
                self.read(slot)
        for slot, value in changes.items():
            self.write(slot, value)
        self.private |= other.private
        self.settings = other.settings | self.settings

    def forget(self, slot: Slot) -> None:
        """Make the slot's present value the one that the call began with."""
        for record in (*self.journals, self.reads, self.written, self._originals):
            record.pop(slot, None)

    # The running function

    def roots(self) -> list[Any]:
        """What the open blocks can reach directly."""
        return [root for block in self.blocks for root in block.roots]

    def call(self, function: Any) -> Any:
        """What to call in place of `function`, as the running function would."""
        return self.scopes[-1].call(function)

    def special_method(self, value: Any, name: str) -> Any:
        """The converted method that Python would call for an operator, if the user's own class defines it."""
        method = getattr(type(value), name, None)
        if isinstance(method, types.FunctionType) and is_users(method):
            return self.call(types.MethodType(method, value))
        return None


def _converted(function: Any) -> Any:
    """Other threads, and code that runs after the function has returned, get the original."""
    return current.tracer.call(function) if current.tracer and current.tracer.scopes else function


def _is_assigned_unseen(slot: Slot) -> bool:
    """Variables are assigned, and arrays changed, with no operator of ours in between."""
    return type(slot) is Opaque or (bool(slot.name) and type(slot) is not Setting)


def _is_flat(items: Iterable[Any]) -> bool:
    return set(map(type, items)) <= {int, float, bool, str}


class _Current(threading.local):
    tracer: Tracer | None = None
    #: The innermost scope that was entered with no graph in sight.
    eager_scope: Any = None


current = _Current()


def active() -> Tracer:
    """The tracer, for code that runs only while there is one."""
    if current.tracer is None:
        raise ConversionError(
            "A value that stood in for a Python value while tracing is used after the trace has ended.",
            "needs-value",
            "return the value from the converted function, or store it in an attribute, a list or a dict.",
        )
    return current.tracer
