"""An eager call: find its trace, or make one, and run it."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Protocol

import tensorflow as tf

from ..operators.base.errors import ConversionError
from ..operators.base.graph_types import Sizes
from ..operators.base.tf_private import EagerTensor, SymbolicTensor, distribution_context
from ..operators.state.threads import STATE_LOCK
from ..operators.state.tracer import Tracer
from ..optimiser import Plan
from ..tracing.attempts import Attempt, Failed, best_attempt
from ..tracing.recording import Aliased
from ..tracing.request import Request
from .cache import PATIENCE, Entry, Family, remember
from .history import Change, History
from .locking import Clock, holding, is_callback, tracing_alone
from .parameters import Checked
from .settings import Settings
from .signatures import ArrayMode, Call, saved_signature, signature_maker
from .traces import CachedRefusal, Trace

_OTHER_LOCKS = object()


class Traceable(Protocol):
    """A `Function`, or a region of one."""

    def checked(self, args: tuple, kwargs: dict[str, object]) -> Checked:
        """The arguments as the input signature wants them, and the shapes that it declares."""

    def converted(self) -> Callable[..., Any]: ...

    def review(self, tracer: Tracer) -> None: ...


class Dispatcher:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.history = settings, History(settings.name, warns=not settings.can_break)
        self._families: dict[object, Family] = {}
        #: The arguments of the traces so far, with specs for tensors, for `tf.saved_model.save`.
        self.signatures: dict[Any, Any] = {}
        #: Containers that are passed as they are, by id.
        self._by_identity: dict[int, object] = {}
        self._array_mode = ArrayMode.TENSOR if settings.jit_compile else ArrayMode.INPUT
        self._callback_locks = [threading.RLock()]

    def take_apart(self, args: tuple, kwargs: dict[str, object], array_mode: ArrayMode | None = None) -> Call:
        call = Call(self._by_identity, array_mode or self._array_mode)
        call.key = call.flatten(args), call.flatten([kwargs]) if kwargs else (), distribution_context()
        return call

    def call(self, function: Traceable, args: tuple, kwargs: dict[str, object], is_literal: bool = False) -> Any:
        query = function, args, kwargs, is_literal
        call, entry, time = self._find(*query)
        try:
            while entry.trace.locks:
                locks = self._callback_locks if is_callback() else entry.trace.locks
                result = holding(locks, self._run_if_current, query, call, entry, time)
                if result is not _OTHER_LOCKS:
                    return result
                call, entry, time = self._find(*query)
            return entry.run(call)
        except ConversionError as refusal:
            if refusal.kind != "overflow" or self.settings.can_break or not entry.loose or entry.trace.has_effects():
                raise
        # The numbers that were made inputs fit in Python, if not in the graph.
        return self.call(function, args, kwargs, is_literal=True)

    def _run_if_current(self, query: tuple, call: Call, entry: Entry, time: int) -> object:
        held = entry.trace.locks
        if time != Clock.time:
            # Another call has written state since this one read it.
            call, entry, _ = self._find(*query)
        return entry.run(call) if entry.trace.locks == held else _OTHER_LOCKS

    def _find(
        self, function: Traceable, args: tuple, kwargs: dict[str, object], is_literal: bool
    ) -> tuple[Call, Entry, int]:
        with STATE_LOCK:
            call = self.take_apart(args, kwargs)
            family = self._families.get(call.key)
            if family and not is_literal and (entry := family.find(call)):
                self.history.streak = 0
                self.history.hits += 1
                return call, entry, Clock.time
            time = Clock.time
        return *self.trace(function, args, kwargs, is_literal), time

    def family(self, call: Call) -> Family:
        families, key = self._families, call.key
        return families.get(key) or remember(families, key, Family(call, lambda: families.pop(key, None)))

    def trace(
        self, function: Traceable, args: tuple, kwargs: dict[str, object], is_literal: bool = False
    ) -> tuple[Call, Entry]:
        """With `is_literal`, no number is an input."""
        args, kwargs, declared = function.checked(args, kwargs)
        with tracing_alone(self.settings.can_break):
            with STATE_LOCK:
                family = self.family(call := self.take_apart(args, kwargs))
                failed_guards = family.learn()
                if not is_literal and (entry := family.find(call)):
                    return call, entry
            change = self.history.change(family, call, failed_guards)
            if self.settings.can_break:
                self.history.refuse_storm(change, family, call)
            elif not self.settings.jit_compile:
                self.history.refuse_long_storm(change)
            try:
                attempt = best_attempt(functools.partial(self._request, function, args, kwargs, declared, is_literal))
            except Aliased as aliased:
                remember(self._by_identity, id(aliased.args[0]), aliased.args[0])
                return self.trace(function, args, kwargs, is_literal)
            except Failed as failure:
                refusal = failure.refusal
                if self.settings.can_break:
                    self._keep_break(failure, change)
            else:
                self.history.note_trace(change, call)
                self._keep(attempt)
                return attempt.request.call, Entry.of(attempt.now, attempt.request)
        raise refusal

    def _request(
        self,
        function: Traceable,
        args: tuple,
        kwargs: dict[str, object],
        declared: list[Sizes],
        is_literal: bool,
        array_mode: ArrayMode | None,
    ) -> Request:
        """`declared` has the shapes of the input signature, if there is one."""
        family = self.family(call := self.take_apart(args, kwargs, array_mode))
        state = family.live_state()
        state_key, counters = family.add_state(call)
        variant = family.variant(state_key)
        relaxed = variant.relaxed_shapes(call, 2 if self.settings.reduce_retracing else PATIENCE)
        return Request(
            function.converted(),
            function.review,
            self.settings,
            call,
            keys=(*call.key[:2], state_key),
            state=state,
            exact_shapes=declared + call.shapes[len(declared) :],
            relaxed_shapes=declared + relaxed[len(declared) :],
            changing=set() if is_literal else counters | variant.changing_numbers(call),
            needs=variant.needs,
        )

    def _keep_break(self, failure: Failed, change: Change) -> None:
        request, refusal = failure.request, failure.refusal
        self.history.note_trace(change, request.call)
        self.history.refusals += 1
        if not refusal.is_first_use and request.call.array_mode is self._array_mode:
            self.family(request.call).add(Entry.of(CachedRefusal(refusal, failure.guards), request), request.keys[2])

    def note_signature(self, args: tuple, kwargs: dict[str, object]) -> None:
        """For a call that Python runs. It may still be saved, under the rules of a graph that others run."""
        call = self.take_apart(args, kwargs)
        key = call.key, tuple(call.shapes), *call.numbers
        if key not in self.signatures:
            remember(self.signatures, key, saved_signature(call, call.shapes))

    def note_inlined(self, args: tuple, kwargs: dict[str, object]) -> None:
        """For a call that becomes part of another function's graph."""
        leaves = tf.nest.flatten([args, kwargs])
        if all(type(leaf) in (SymbolicTensor, EagerTensor, bool, int, float, str, type(None)) for leaf in leaves):
            self.note_signature(args, kwargs)

    def saved_signatures(self) -> list[tuple[list[Any], dict[str, Any]]]:
        """The arguments of the calls so far, with specs for tensors."""
        found = list(self.signatures.values())
        for entry in self._entries():
            found += [entry.signature_with(numbers) for numbers in list(entry.numbers_seen)]
        return list(filter(None, found))

    def _keep(self, attempt: Attempt) -> None:
        """A call that fails teaches nothing, so one bad input does not slow down all later calls."""
        request, call = attempt.request, attempt.request.call
        if attempt.now.error is not None:
            return
        self._array_mode = call.array_mode
        family = self.family(call)
        family.written.update(write.path for write in attempt.now.writes)
        family.variant(request.keys[2]).needs = request.needs
        if attempt.later:
            family.add(entry := Entry.of(attempt.later, request), request.keys[2])
            entry.signature_with = signature_maker(call, request.shapes)
            remember(
                self.signatures,
                (call.key, tuple(entry.shapes), *entry.fixed.values()),
                saved_signature(call, request.shapes),
            )

    def _entries(self) -> list[Entry]:
        variants = [variant for family in list(self._families.values()) for variant in family.variants.values()]
        return [entry for variant in variants for entry in variant.entries]

    def plans(self) -> list[Plan]:
        return [entry.trace.plan for entry in self._entries() if isinstance(entry.trace, Trace)]

    def fallbacks(self) -> int:
        return sum(plan.fallbacks for plan in self.plans())
