"""Traces a call as often as it takes to find the most general graph that does what the function does."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

from ..operators.base.interpreter import compiler_settings
from ..operators.state.hints import Retrace, RetraceHints
from ..operators.state.tracer import Tracer
from ..runtime.signatures import ArrayMode
from ..runtime.traces import Trace
from .recording import Refused, trace_once
from .request import Request
from .variables import unknown_initial_value, variable_of_a_region


class Attempt(NamedTuple):
    request: Request
    #: The trace to run for this call, and the one to keep for later calls, if any.
    now: Trace
    later: Trace | None
    #: How many of its errors may be due to a stand-in. Infinite if it always fails.
    suspect_errors: float


class Failed(Exception):
    """No attempt gave a graph. This is the last one."""

    def __init__(self, request: Request, refused: Refused) -> None:
        self.request, self.refusal, self.guards = request, refused.refusal, refused.guards


@compiler_settings()
def best_attempt(request_for: Callable[[ArrayMode | None], Request]) -> Attempt:
    """A more literal trace is taken only if it fails less. Where all fail, the most literal fails as eager does."""
    attempts: list[Attempt] = []
    request: Request | None = request_for(None)
    assert request
    modes = [mode for mode in ArrayMode if mode is not request.call.array_mode] if request.call.arrays else []
    while request:
        try:
            attempts.append(attempt := _attempt(request))
            if not attempt.suspect_errors:
                return attempt
            failed = None
        except Refused as refused:
            failed = Failed(request, refused)
            if plain := _with_plain_shapes(request, refused):
                return plain
            if refused.refusal.is_final and (request.settings.can_break or modes):
                break
        if failed and failed.refusal.kind != "eager-only" and ArrayMode.TENSOR in modes:
            # The program does not fail eagerly, so its arrays must keep NumPy's meaning.
            modes.remove(ArrayMode.TENSOR)
        request = request.more_literal() or (request_for(modes.pop(0)) if modes else None)
    if usable := [attempt for attempt in attempts if attempt.suspect_errors < math.inf]:
        return min(usable, key=lambda attempt: attempt.suspect_errors)
    if failed:
        raise failed
    return attempts[-1]


def _with_plain_shapes(request: Request, refused: Refused) -> Attempt | None:
    """For a library that needs a size as a number, where `tf.function` too would not know it."""
    if not refused.refusal.is_in_library or refused.refusal.is_final or request.shapes != request.exact_shapes:
        return None
    hints = RetraceHints(can_retrace=True)
    hints.has_plain_shapes = True
    try:
        attempt = _attempt(dataclasses.replace(request, hints=hints))
    except Refused:
        return None
    return None if attempt.suspect_errors else attempt


def _attempt(request: Request) -> Attempt:
    now, tracer = _with_hints(request)
    later, suspect_errors = now, len(tracer.errors.misuses)
    if tracer.created.variables:
        # Variables that were made lazily are there now. If more are made, then every call makes its own.
        has_guessed = tracer.created.has_guessed
        later, tracer = _with_hints(request)
        if tracer.created.variables and request.settings.is_region:
            raise Refused(variable_of_a_region(tracer), [])
        if tracer.created.variables:
            request = dataclasses.replace(request, has_local_variables=True)
            later, tracer = _with_hints(request)
            now = later
        elif has_guessed:
            raise Refused(unknown_initial_value(), [])
    logs = {key for key in tracer.tails if type(tracer.loaded.get(key)) is list}
    if later.is_reusable and logs and not _only_appends(request, logs):
        request.hints.read_lists.update(logs)
        later, _ = _with_hints(request)
    return Attempt(
        request, now, later if later.is_reusable else None, suspect_errors if now.error is None else math.inf
    )


def _with_hints(request: Request) -> tuple[Trace, Tracer]:
    while True:
        try:
            return trace_once(request)
        except Retrace:
            continue


def _only_appends(request: Request, logs: set[int]) -> bool:
    """Python's `+` and `*` read a list unseen, so trace once more with a mark in it that nothing can use."""
    request.hints.logs = logs
    try:
        return trace_once(request)[0].error is None
    except Refused, Retrace:
        return False
    finally:
        request.hints.logs = set()
