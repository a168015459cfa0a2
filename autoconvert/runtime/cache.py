"""Finds the trace for a call, and on a miss decides how general the next one should be.

A `Family` holds the calls whose arguments have one structure. State that has been seen to change is passed in
like an argument, and each structure of it has a `Variant`. There, shapes and numbers that keep changing are relaxed.
"""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..operators.base.graph_types import Sizes
from ..operators.base.predicates import is_composite
from ..operators.base.tf_private import EagerTensor, Tensor, number_tensor
from ..operators.base.values import DTYPES
from ..operators.state.slots import Shadowing, Slot
from ..operators.state.structures import split
from ..tracing.request import Needs, Request
from .guards import Guard, Guards, SlotReference
from .signatures import Call, Signature, identity_parts
from .traces import CachedRefusal, Trace

#: A dimension or a number becomes an input when it takes this many different values.
PATIENCE = 3
#: No table of the cache grows beyond this. The oldest entry makes room.
CAPACITY = 128
#: In an entry's shapes, any size but 1. Keras drops an axis of size 1 here and there, if it can see the size.
_NOT_ONE = -1
_DTYPES = {kind: dtype.as_datatype_enum for kind, dtype in DTYPES.items()}


def remember[K, V](table: dict[K, V], key: K, value: V) -> V:
    if key not in table and len(table) >= CAPACITY:
        del table[next(iter(table))]
    table[key] = value
    return value


@dataclasses.dataclass(eq=False)
class Entry:
    trace: Trace | CachedRefusal
    shapes: list[Sizes]
    #: The numbers that are constants of the trace, by position. The others are inputs.
    fixed: dict[int, float]
    loose: list[int]
    #: A SavedModel needs a graph for each number that was passed.
    numbers_seen: set[tuple] = dataclasses.field(default_factory=set)
    signature_with: Callable[[Sequence[Any]], Signature | None] = lambda numbers: None

    @classmethod
    def of(cls, trace: Trace | CachedRefusal, request: Request) -> Entry:
        loose = request.loose
        fixed = {at: number for at, number in enumerate(request.call.numbers) if at not in loose}
        calls_keras = isinstance(trace, Trace) and trace.calls_keras
        shapes = list(map(_without_ones, request.shapes, request.exact_shapes)) if calls_keras else request.shapes
        return cls(trace, shapes, fixed, loose)

    def run(self, call: Call) -> Any:
        if not self.loose:
            return self.trace.run(call, call.tensors)
        if len(self.numbers_seen) < CAPACITY and not call.state_key:
            self.numbers_seen.add(tuple(call.numbers))
        return self.trace.run(call, self.inputs(call))

    def accepts(self, call: Call) -> bool:
        for position, number in self.fixed.items():
            if call.numbers[position] != number:
                return False
        return call.shapes == self.shapes or all(map(fits, call.shapes, self.shapes))

    def inputs(self, call: Call) -> list[Tensor]:
        return call.tensors + [number_tensor(number := call.numbers[at], _DTYPES[type(number)]) for at in self.loose]


def _without_ones(relaxed: Sizes, exact: Sizes) -> Sizes:
    if relaxed is None or exact is None:
        return relaxed
    return tuple(size if size == actual else _NOT_ONE for size, actual in zip(relaxed, exact, strict=True))


@functools.lru_cache(maxsize=4096)
def fits(shape: Sizes, pattern: Sizes) -> bool:
    if pattern is None or shape == pattern:
        return True
    if shape is None or len(shape) != len(pattern):
        return False
    pairs = zip(shape, pattern, strict=True)
    return all(size in (None, actual) or (size == _NOT_ONE and actual != 1) for actual, size in pairs)


def _ranks(shapes: list[Sizes]) -> list[int]:
    return [len(shape or ()) for shape in shapes]


class Variant:
    def __init__(self) -> None:
        #: The latest first.
        self.entries: list[Entry] = []
        self._shapes_seen: list[list[Any]] = []
        self._numbers_seen: dict[int, set[object]] = {}
        self.needs = Needs()

    def relaxed_shapes(self, call: Call, patience: int) -> list[Any]:
        if call.shapes not in self._shapes_seen:
            self._shapes_seen = [*self._shapes_seen[1 - CAPACITY :], call.shapes]
        alike = [shapes for shapes in self._shapes_seen if _ranks(shapes) == _ranks(call.shapes)]
        if len(alike) < patience:
            return call.shapes
        return [
            tuple(sizes[0] if len(set(sizes)) == 1 or sizes[0] == 1 else None for sizes in zip(*shapes, strict=True))
            for shapes in zip(call.shapes, *alike, strict=True)
        ]

    def changing_numbers(self, call: Call) -> set[int]:
        for position, number in enumerate(call.numbers):
            if len(seen := self._numbers_seen.setdefault(position, set())) < PATIENCE:
                seen.add(number)
        return {position for position, seen in self._numbers_seen.items() if len(seen) >= PATIENCE}


class Family:
    def __init__(self, call: Call, evict: Callable[[], object]) -> None:
        self.state: list[SlotReference] = []
        self.variants: dict[tuple, Variant] = {}
        #: The paths of the state that the function changes itself.
        self.written: set[str] = set()
        self.latest: Entry | None = None
        #: How often each call has been left to Python in place of a trace.
        self.missed: dict[object, int] = {}
        # The key holds these objects' ids, so it must go when they do.
        parts = [part for value in call.objects for part in identity_parts(value)]
        self._held = [weakref.ref(part, lambda _: evict()) if type(part).__weakrefoffset__ else part for part in parts]

    def find(self, call: Call) -> Entry | None:
        """Adds the state to `call`."""
        call.state_key = call.flatten([slot.get() for slot in self.state]) if self.state else ()
        variant = self.variants.get(call.state_key)
        for entry in variant.entries if variant else ():
            if entry.accepts(call) and entry.trace.holds(call):
                return entry
        return None

    def live_state(self) -> list[tuple[Slot, str]]:
        """The slots with their paths. They keep their owners, which may be collected at any time until then."""
        found = [(known, slot) for known in self.state if (slot := known.resolve())]
        self.state = [known for known, _ in found]
        return [(slot, known.path) for known, slot in found]

    def add_state(self, call: Call) -> tuple[tuple, set[int]]:
        """Returns the state's key, and the positions of the numbers in it that the function updates itself."""
        keys: list[object] = []
        counters = set()
        for slot in self.state:
            keys.extend(call.flatten([slot.get()]))
            if slot.path in self.written and keys[-1] in (int, float):
                counters.add(len(call.numbers) - 1)
        return tuple(keys), counters

    def variant(self, state_key: tuple) -> Variant:
        return self.variants.get(state_key) or remember(self.variants, state_key, Variant())

    def add(self, entry: Entry, state_key: tuple = ()) -> None:
        variant = self.variant(state_key)
        self.latest, variant.entries = entry, [entry, *variant.entries[: CAPACITY - 1]]

    def learn(self) -> Guards:
        """Make inputs of the slots whose guards have failed, and return all such guards."""
        known = [slot for slot, _ in self.live_state()]
        failed = [guard for guard in self.latest.trace.guards if not guard.holds()] if self.latest else []
        for guard in failed:
            slot = isinstance(guard, Guard) and guard.is_passable and guard.resolve()
            slot = slot.source() if type(slot) is Shadowing else slot
            if slot and _can_pass(slot.get()) and _can_pass(guard.expected()):
                if slot not in known:
                    known.append(slot)
                    self.state.append(SlotReference(slot, guard.path))
                    self.variants = {}
        return failed


def _can_pass(value: object) -> bool:
    """Whether `value` is data, which a graph can take as an input."""
    return (
        type(value) in (EagerTensor, int, float, np.ndarray)
        or isinstance(value, np.number)
        or is_composite(value)
        or split(value, objects=False) is not None
        or value is None
    )
