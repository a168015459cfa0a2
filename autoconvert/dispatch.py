"""An eager call: find its trace, or make one, and run it."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

from .attempts import Attempt, best_attempt
from .cache import PATIENCE, Entry, Family, remember
from .history import History
from .operators.base.tf_private import distribution_context
from .optimiser import Plan
from .request import Request, Settings
from .signatures import Call
from .traces import STATE_LOCK
from .tracing import Aliased


class Dispatcher:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.history = settings, History(settings.name)
        self._families: dict[Any, Family] = {}
        #: The arguments of the traces so far, with specs for tensors, for `tf.saved_model.save`.
        self.signatures: dict[Any, Any] = {}
        #: Containers that are passed as they are, by id, and whether NumPy values are too.
        self._by_identity: dict[int, Any] = {}
        self._keeps_arrays = False
        #: Calls that read and write Python state take turns, so that no update is lost.
        self._turn = threading.RLock()
        self._writes_state = False

    def take_apart(self, args: tuple, kwargs: dict[str, Any], keeps_arrays: bool = False) -> Call:
        call = Call(self._by_identity, keeps_arrays or self._keeps_arrays)
        call.key = call.flatten(args), call.flatten([kwargs]) if kwargs else (), distribution_context()
        return call

    def call(self, function: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        if not self._writes_state:
            call, entry = self._find(args, kwargs)
            if entry and not entry.trace.writes:
                return entry.run(call)
        with self._turn:
            call, entry = self._find(args, kwargs)
            if entry is None:
                call, entry = self.trace(function.converted(), *function.parameters.checked(args, kwargs))
            if entry.trace.writes:
                self._writes_state = True
                return entry.run(call)
        return entry.run(call)

    def _find(self, args: tuple, kwargs: dict[str, Any]) -> tuple[Call, Entry | None]:
        with STATE_LOCK:
            call = self.take_apart(args, kwargs)
            family = self._families.get(call.key)
            entry = family.find(call) if family else None
        if entry:
            self.history.streak = 0
        return call, entry

    def family(self, call: Call) -> Family:
        families, key = self._families, call.key
        return families.get(key) or remember(families, key, Family(call, lambda: families.pop(key, None)))

    def trace(
        self, target: Callable[..., Any], args: tuple, kwargs: dict[str, Any], declared_shapes: list[Any]
    ) -> tuple[Call, Entry]:
        with STATE_LOCK:
            family = self.family(call := self.take_apart(args, kwargs))
            failed_guards = family.learn()
            if entry := family.find(call):
                return call, entry
            try:
                attempt = best_attempt(self._requests(target, args, kwargs, declared_shapes))
            except Aliased as aliased:
                remember(self._by_identity, id(aliased.args[0]), aliased.args[0])
                return self.trace(target, args, kwargs, declared_shapes)
            self.history.note_trace(family, call, failed_guards)
            self._keep(attempt)
            return attempt.request.call, Entry.of(attempt.now, attempt.request)

    def _requests(
        self, target: Callable[..., Any], args: tuple, kwargs: dict[str, Any], declared_shapes: list[Any]
    ) -> Iterator[Request]:
        """NumPy arguments become tensors, unless the function turns out to need the arrays themselves."""
        for keeps_arrays in (False, True):
            family = self.family(call := self.take_apart(args, kwargs, keeps_arrays))
            has_arrays = bool(call.arrays)
            state_key, counters = family.add_state(call)
            variant = family.variant(state_key)
            relaxed = variant.relaxed_shapes(call, 2 if self.settings.reduce_retracing else PATIENCE)
            yield Request(
                target,
                self.settings,
                call,
                keys=(*call.key[:2], state_key),
                state=[(slot, known.path) for known in family.state if (slot := known.resolve())],
                exact_shapes=declared_shapes + call.shapes[len(declared_shapes) :],
                relaxed_shapes=declared_shapes + relaxed[len(declared_shapes) :],
                changing=counters | variant.changing_numbers(call),
                needs=variant.needs,
            )
            if not has_arrays:
                return

    def _keep(self, attempt: Attempt) -> None:
        """A call that fails teaches nothing, so one bad input does not slow down all later calls."""
        request, call = attempt.request, attempt.request.call
        if attempt.now.error is not None:
            return
        self._keeps_arrays = call.keeps_arrays
        family = self.family(call)
        family.written.update(write.path for write in attempt.now.writes)
        family.variant(request.keys[2]).needs = request.needs
        if attempt.later:
            family.add(entry := Entry.of(attempt.later, request), request.keys[2])
            remember(self.signatures, (call.key, tuple(entry.shapes), *entry.fixed.values()), request.signature())

    def plans(self) -> list[Plan]:
        variants = [variant for family in list(self._families.values()) for variant in family.variants.values()]
        return [entry.trace.plan for variant in variants for entry in variant.entries]

    def fallbacks(self) -> int:
        return sum(plan.fallbacks for plan in self.plans())
