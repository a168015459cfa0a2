"""An eager call: find its trace, or make one, and run it."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from . import tracing
from .cache import PATIENCE, Entry, Family, Variant, fits, remember
from .operators.base.errors import ConversionError
from .operators.base.tf_private import distribution_context
from .optimiser import Plan
from .signatures import Call
from .traces import STATE_LOCK
from .tracing import Settings

#: So many traces in a row are worth a warning.
_MANY_TRACES = 6


class Dispatcher:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.families: dict[Any, Family] = {}
        self.trace_count = 0
        #: Why each of the latest traces was needed.
        self.reasons: list[str] = []
        #: The arguments of the traces so far, with specs for tensors, for `tf.saved_model.save`.
        self.signatures: dict[Any, Any] = {}
        #: Containers that are passed as they are, by id, and whether NumPy values are too.
        self._by_identity: dict[int, Any] = {}
        self._keeps_arrays = False
        self._streak = 0
        self._has_warned = False
        #: Calls that read and write Python state take turns, so that no update is lost.
        self._turn = threading.RLock()
        self._writes_state = False

    def keys(self, args: tuple, kwargs: dict[str, Any]) -> tuple[Call, Any]:
        call = Call(self._by_identity, self._keeps_arrays)
        return call, (call.flatten(args), call.flatten([kwargs]) if kwargs else (), distribution_context())

    def call(self, function: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        if not self._writes_state:
            call, entry = self._find(args, kwargs)
            if entry and not entry.trace.writes:
                return entry.trace.run(call, entry.inputs(call))
        with self._turn:
            call, entry = self._find(args, kwargs)
            if entry is None:
                with STATE_LOCK:
                    call, entry = self.trace(function.converted(), *function.checked_arguments(args, kwargs))
            if entry.trace.writes:
                self._writes_state = True
                return entry.trace.run(call, entry.inputs(call))
        return entry.trace.run(call, entry.inputs(call))

    def _find(self, args: tuple, kwargs: dict[str, Any]) -> tuple[Call, Entry | None]:
        with STATE_LOCK:
            call, key = self.keys(args, kwargs)
            family = self.families.get(key)
            variant = family and family.variants.get(family.state_key(call) if family.state else ())
            entry = variant and variant.find(call)
        if entry:
            self._streak = 0
        return call, entry or None

    def plans(self) -> list[Plan]:
        variants = [variant for family in list(self.families.values()) for variant in family.variants.values()]
        return [entry.trace.plan for variant in variants for entry in variant.entries]

    def fallbacks(self) -> int:
        return sum(plan.fallbacks for plan in self.plans())

    def family(self, call: Call, key: Any) -> Family:
        families = self.families
        return families.get(key) or remember(families, key, Family(call, lambda: families.pop(key, None)))

    def trace(
        self, target: Callable[..., Any], args: tuple, kwargs: dict[str, Any], shapes: list[Any] | None
    ) -> tuple[Call, Entry]:
        """NumPy arguments become tensors, unless the function turns out to need the arrays themselves."""

        def attempt() -> Any:
            try:
                return self._trace(target, args, kwargs, shapes)
            except ConversionError as refusal:
                return refusal

        outcome = attempt()
        if _has_failed(outcome) and self.keys(args, kwargs)[0].arrays:
            try:
                self._keeps_arrays = True
                outcome = outcome if _has_failed(with_arrays := attempt()) else with_arrays
            finally:
                self._keeps_arrays = not _has_failed(outcome)
        if isinstance(outcome, ConversionError):
            raise outcome
        return outcome

    def _trace(
        self, target: Callable[..., Any], args: tuple, kwargs: dict[str, Any], shapes: list[Any] | None
    ) -> tuple[Call, Entry]:
        call, key = self.keys(args, kwargs)
        family = self.family(call, key)
        failed = family.learn()
        state_keys: list[Any] = []
        counters = set()
        for known in family.state:
            if known.path in family.written and type(known.get()) in (int, float):
                counters.add(len(call.numbers))
            state_keys += call.flatten([known.get()])
        variant = family.variants.get(tuple(state_keys)) or remember(family.variants, tuple(state_keys), Variant())
        if entry := variant.find(call):
            return call, entry

        settings = self.settings
        relaxed = variant.relaxed_shapes(call, 2 if settings.reduce_retracing else PATIENCE)
        request = tracing.Request(
            target,
            settings,
            call,
            keys=(key[0], key[1], tuple(state_keys)),
            state=[(slot, known.path) for known in family.state if (slot := known.resolve())],
            shapes=[*shapes, *relaxed[len(shapes) :]] if shapes else relaxed,
            loose=variant.loose_numbers(call, counters),
        )
        try:
            now, later = self._trace_generally(
                request, variant, exact_shapes=[*shapes, *call.shapes[len(shapes) :]] if shapes else call.shapes
            )
        except tracing.Aliased as aliased:
            remember(self._by_identity, id(aliased.args[0]), aliased.args[0])
            return self._trace(target, args, kwargs, shapes)
        fixed = {at: number for at, number in enumerate(call.numbers) if at not in request.loose}
        self._note_trace(_reason(family, call, failed) if self.trace_count else "the first call")
        family.written.update(write.path for write in now.writes)
        if later:
            family.latest = Entry(later, request.shapes, fixed, request.loose)
            variant.add(family.latest)
            remember(
                self.signatures, (key, tuple(request.shapes), tuple(fixed.values())), tracing.signature_of(request)
            )
        return call, Entry(now, request.shapes, fixed, request.loose)

    def _trace_generally(self, request: tracing.Request, variant: Variant, exact_shapes: list[Any]) -> Any:
        """A function that turns out to need a number or a shape in Python gets it as a constant after all."""
        while True:
            is_exact = not request.loose and request.shapes == exact_shapes
            try:
                now, later = tracing.trace(request)
                if is_exact or now.error is None:
                    return now, later
            except ConversionError:
                if is_exact:
                    raise
            if request.loose:
                # Python needs ints as sizes and indices, so a float such as a learning rate gets another chance.
                needed = [at for at in request.loose if type(request.call.numbers[at]) is int] or request.loose
                variant.needed_numbers.update(needed)
                request.loose = [at for at in request.loose if at not in needed]
            else:
                variant.needs_shapes, request.shapes = True, exact_shapes

    def _note_trace(self, reason: str) -> None:
        self.trace_count += 1
        self._streak += 1
        self.reasons = [*self.reasons[-19:], reason]
        if self._streak == _MANY_TRACES and not self._has_warned:
            self._has_warned = True
            logging.getLogger("autoconvert").warning(
                "`%s` was traced anew for each of its last %d calls, which is slow. The last time, %s.",
                self.settings.name,
                _MANY_TRACES,
                reason,
            )


def _has_failed(outcome: Any) -> bool:
    return isinstance(outcome, ConversionError) or outcome[1].trace.is_suspect


def _reason(family: Family, call: Call, failed: list[str]) -> str:
    latest = family.latest
    if failed:
        return f"`{failed[0]}` changed" if " " not in failed[0] else f"{failed[0]} changed"
    if latest is None:
        return "the arguments had another structure, dtype or constant, or held a new object"
    for old, new in zip(latest.shapes, call.shapes, strict=False):
        if not fits(new, old):
            return f"a tensor's shape changed from {old} to {new}"
    for position, old in latest.fixed.items():
        if position < len(call.numbers) and call.numbers[position] != old:
            return f"a number changed from {old} to {call.numbers[position]}"
    return (
        "the structure of its state changed: " + ", ".join(f"`{slot.path}`" for slot in family.state)
        if family.state
        else "a gradient tape needed it, or other arguments were one object or NumPy arrays"
    )
