"""Guards: cheap tests that the outside state which a trace read is still what it was."""

import bisect
import types
import weakref
from collections.abc import Callable
from typing import Any

from ..operators.base import tf_private
from ..operators.base.predicates import identical
from ..operators.base.values import UNBOUND
from ..operators.state.keras_objects import has_changed_settings, observe_settings
from ..operators.state.ledger import Observation
from ..operators.state.slots import Computed, Keys, Opaque, Slot
from ..operators.state.tracer import Tracer


def reference(value: object) -> Callable[[], Any]:
    """A weak reference if `value` allows one, so that a cached trace keeps no model alive."""
    if type(value).__weakrefoffset__ and not isinstance(value, (frozenset, tf_private.EagerTensor)):
        return weakref.ref(value)
    return lambda: value


class SlotReference:
    """A slot that does not keep its owner alive."""

    def __init__(self, slot: Slot, path: str) -> None:
        self.kind, self.owner, self.key, self.path = type(slot), reference(slot.owner), slot.key, path
        self.name = slot.name

    def get(self) -> Any:
        owner = self.owner()
        return UNBOUND if owner is None else self.kind.read(owner, self.key)

    def resolve(self) -> Slot | None:
        owner = self.owner()
        return None if owner is None else self.kind(owner, self.key, self.name)


class Guard(SlotReference):
    def __init__(self, slot: Slot, expected: object, path: str, is_private: bool) -> None:
        super().__init__(slot, path)
        #: Whether an input of the graph could take the slot's place.
        self.is_passable = not (is_private or isinstance(slot, (Keys, Opaque, Computed)))
        self.read, self.same, self.expected = slot.read, slot.same, reference(expected)
        #: Functions, classes and modules are guarded too, but seldom change.
        self.is_notable = not (
            callable(expected) or isinstance(expected, (types.ModuleType, property)) or expected is UNBOUND
        )
        #: In a region, the step that read it.
        self.step: int | None = None
        self.is_weak = isinstance(self.expected, weakref.ref)

    def holds(self) -> bool:
        owner, expected = self.owner(), self.expected()
        if owner is None or (expected is None and self.is_weak):
            return False
        value = self.read(owner, self.key)
        return value is expected or self.same(value, expected) or identical(value, expected)


type Guards = list[Guard | Observation]


def guards_of(tracer: Tracer, is_input: Callable[[Slot], bool]) -> Guards:
    reads = [(slot, value) for slot, value in tracer.reads.items() if not is_input(slot)]
    guards = [Guard(slot, value, tracer.path(slot), slot in tracer.private) for slot, value in reads]
    if tracer.steps.reads_before:
        steps = steps_that_read(tracer)
        for guard, (slot, _) in zip(guards, reads, strict=True):
            guard.step = steps[slot]
    summaries = [_summary_guard(tracer.summaries.settings)] if tracer.summaries.are_used else []
    observations = [*tracer.observations.values(), *tracer.library_names.observations(), *observe_settings(tracer)]
    return [*guards, *observations, *summaries]


def steps_that_read(tracer: Tracer) -> dict[Slot, int | None]:
    """For each slot, the step of the region that was the first to read it."""
    starts, steps = list(tracer.steps.reads_before.values()), [None, *tracer.steps.reads_before]
    return {slot: steps[bisect.bisect_right(starts, position)] for position, slot in enumerate(tracer.reads)}


def _summary_guard(settings: tuple[object, ...]) -> Observation:
    def is_unchanged() -> bool:
        return all(map(identical, tf_private.summary_settings(), settings))

    return Observation("the default summary writer or step", is_unchanged, True)


def seed_guard() -> Observation:
    """A graph's random ops take their seeds from the global one while it is traced."""
    return Observation("the global random seed", tf_private.random_seed, tf_private.random_seed())


def changes_library_state(tracer: Tracer) -> bool:
    """A library changed its own objects while tracing, so a later call has to be traced again to have that effect."""
    return (
        tracer.seeds.at_start is not tf_private.random_seeding()
        or any(not slot.same(slot.get(), tracer.reads[slot]) for slot in tracer.private if slot in tracer.reads)
        or not all(observation.holds() for observation in tracer.observations.values())
        or has_changed_settings(tracer)
    )
