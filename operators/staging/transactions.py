"""Runs code so that its writes can be taken back, looked at, and merged with those of another path."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

from ..base.errors import ConversionError
from ..base.predicates import has_graph_tensors
from ..base.tf_private import accept_changes
from ..base.values import UNBOUND
from ..state import heap
from ..state.ledger import Journal, Pending
from ..state.slots import Computed, Contents, Item, Keys, Opaque, Position, Slot, keys_last
from ..state.structures import LIST
from ..state.tracer import Tracer
from .forms import Form, Struct, snapshot


def slot_snapshot(slot: Slot) -> Form:
    value = slot.get()
    return Struct(LIST, [snapshot(item) for item in value]) if type(slot) is Contents else snapshot(value)


def reachable(tracer: Tracer, roots: list[Any]) -> dict[int, Any]:
    """The objects that the call has made, and that it can reach through these or through outside state."""
    stored = [slot.get() for slot in tracer.changed_outside()]
    return heap.explore([*roots, *stored], {}, tracer.outside)


class Transaction:
    def __init__(self, tracer: Tracer, watched: Iterable[Slot]) -> None:
        self._tracer = tracer
        self._variables_before = len(tracer.created.variables)
        self._outdated_before = len(tracer.identities.outdated)
        self._outdated: dict[int, Any] = {}
        self._journal: Journal = {}
        self._roots: list[Any] = []
        #: What the code left in the slots of objects that were there before it.
        self.changes: Journal = {}
        self._depth = len(tracer.journals)
        tracer.journals.append(self._journal)
        tracer.watch(watched)

    def roll_back(self, roots: Iterable[Any] = (), known_old: Iterable[Slot] = ()) -> None:
        """End the transaction. Objects that it created keep their contents, and so do lazily created variables."""
        tracer = self._tracer
        self.keep_initialisation()
        del tracer.journals[self._depth :]
        self._roots = [*roots, *tracer.roots()]
        while len(tracer.identities.outdated) > self._outdated_before:
            self._outdated.update([tracer.identities.outdated.popitem()])
        changes = {}
        final = {slot: slot.get() for slot in self._journal}
        for slot in keys_last(reversed(self._journal)):
            old, new = self._journal[slot], final[slot]
            if not slot.same(old, new):
                changes[slot] = new
                slot.set(old)
            if slot in tracer.written and type(slot) is not Contents:
                # On another path the slot keeps the value that it had.
                tracer.read(slot)
        known_old = set(known_old)
        self.changes = {
            slot: new for slot, new in reversed(changes.items()) if slot in known_old or self.is_old(slot.owner)
        }
        for slot in keys_last(reversed(changes)):
            new = changes[slot]
            if slot not in self.changes:
                slot.set(new)
            elif type(slot) is Keys:
                del self.changes[slot]
                old = self._journal[slot]
                if [key for key in new if key in old] != [key for key in old if key in new]:
                    tracer.unordered[id(slot.owner)] = slot.owner

    def commit(self) -> None:
        """The code's path has been merged, so what it outdated is outdated from here on."""
        self._tracer.identities.outdated.update(self._outdated)

    def compare_key_order(self, other: Transaction) -> None:
        """A dict to which two paths add the same keys in different orders has no one order."""
        mine, theirs = self._added_keys(), other._added_keys()
        common = set(mine) & set(theirs)
        for one, another in zip(filter(common.__contains__, mine), filter(common.__contains__, theirs), strict=True):
            if one != another and one.owner is another.owner:
                self._tracer.unordered[id(one.owner)] = one.owner

    def _added_keys(self) -> list[Slot]:
        return [
            slot for slot in self.changes if type(slot) is Item and not slot.name and self._journal[slot] is UNBOUND
        ]

    def is_old(self, value: object) -> bool:
        """An object was there before if, with the writes taken back, the program can reach it."""
        return self._tracer.is_outside(value) or id(value) in self._reachable

    @functools.cached_property
    def _reachable(self) -> dict[int, Any]:
        return reachable(self._tracer, self._roots)

    @contextlib.contextmanager
    def replayed(self) -> Iterator[None]:
        """See the objects as the code left them."""
        saved = [(slot, slot.get()) for slot in self.changes]
        for slot, value in self.changes.items():
            slot.set(value)
        try:
            yield
        finally:
            for slot, value in reversed(saved):
                slot.set(value)

    def take_back_tensors(self) -> None:
        for slot in self._tracer.changed_outside():
            reached = heap.explore([slot.get()], {}, self._tracer.outside).values()
            if slot in self._journal and any(map(has_graph_tensors, reached)):
                slot.set(self._journal[slot])

    def check_stageable(self) -> None:
        for slot in self.changes:
            if type(slot) in (Position, Opaque, Computed):
                what = type(slot.owner).__name__
                name = self._tracer.paths.get(id(slot.owner)) or _name_of(slot.owner, self._journal)
                subject = f"`{name}`, a Python {what}," if name else f"A Python {what}"
                raise ConversionError(
                    f"{subject} is changed under a tensor condition, which a graph cannot do.",
                    "unstageable-state",
                    "use a tensor, a list or a dict; `tf.random` for random numbers; or a `tf.data` iterator.",
                    name,
                )

    def initialisation(self) -> list[Slot]:
        """The writes that gave an outside object its variables, and those that marked it as built."""
        tracer = self._tracer
        created = {id(variable) for variable in tracer.created.variables[self._variables_before :]}
        if not created:
            return []

        def holds_variable(value: object) -> bool:
            return not created.isdisjoint(heap.explore([value], {}, tracer.outside))

        writes = [(slot, old, slot.get()) for slot, old in self._journal.items() if tracer.is_outside(slot.owner)]
        kept = [slot for slot, old, new in writes if _is_growth(slot, old, new) and holds_variable(new)]
        owners = {id(slot.owner) for slot in kept}
        return kept + [slot for slot, old, new in writes if id(slot.owner) in owners and _is_first(old, new)]

    def forget_variables(self) -> None:
        del self._tracer.created.variables[self._variables_before :]

    def keep_initialisation(self) -> None:
        tracer, kept = self._tracer, self.initialisation()
        for slot in kept:
            tracer.forget(slot)
            tracer.tails.pop(id(slot.owner), None)
            tracer.enter(slot.get(), tracer.path(slot))
        for wrapper in tracer.wrappers(kept):
            accept_changes(wrapper)


def is_blank(value: object) -> bool:
    """Whether `value` is what a slot holds until it is initialised."""
    return value is None or value is UNBOUND or value is False


def _is_first(old: object, new: object) -> bool:
    """As `built = True`, or a new set of the steps that have been done."""
    return is_blank(old) and (new is True or type(new) is set)


def _is_growth(slot: Slot, old: Any, new: Any) -> bool:
    if type(slot) is Contents:
        return len(new) > len(old) and type(slot.owner) is not Pending
    return old is not new and (is_blank(old) or (isinstance(old, (list, tuple, dict)) and not old))


def _name_of(value: object, journal: Journal) -> str | None:
    return next((slot.name for slot, held in journal.items() if slot.name and held is value), None)
