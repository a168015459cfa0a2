"""Traces a call as often as it takes to find the most general graph that does what the function does."""

import dataclasses
import math
from collections.abc import Iterable
from typing import NamedTuple

from ..operators.base.errors import ConversionError
from ..operators.base.interpreter import compiler_settings
from ..operators.state.lessons import Retrace
from ..operators.state.tracer import Tracer
from ..runtime.traces import Trace
from .recording import trace_once
from .request import Request
from .variables import unknown_initial_value


class Attempt(NamedTuple):
    request: Request
    #: The trace to run for this call, and the one to keep for later calls, if any.
    now: Trace
    later: Trace | None
    #: How many of its errors may be due to a stand-in. Infinite if it always fails.
    doubts: float


@compiler_settings()
def best_attempt(requests: Iterable[Request]) -> Attempt:
    """A more literal trace is taken only if it fails less. Where all fail, the most literal fails as eager does."""
    attempts: list[Attempt] = []
    for general in requests:
        request: Request | None = general
        while request:
            try:
                attempts.append(attempt := _attempt(request))
                if not attempt.doubts:
                    return attempt
                refusal = None
            except ConversionError as error:
                refusal = error
            request = request.more_literal()
    if usable := [attempt for attempt in attempts if attempt.doubts < math.inf]:
        return min(usable, key=lambda attempt: attempt.doubts)
    if refusal:
        raise refusal
    return attempts[-1]


def _attempt(request: Request) -> Attempt:
    now, tracer = _with_lessons(request)
    later, doubts = now, len(tracer.misuses)
    if tracer.variables_created:
        # Variables that were made lazily are there now. If more are made, then every call makes its own.
        has_guessed = tracer.has_guessed
        later, tracer = _with_lessons(request)
        if tracer.variables_created:
            request = dataclasses.replace(request, has_local_variables=True)
            later, tracer = _with_lessons(request)
            now = later
        elif has_guessed:
            raise unknown_initial_value()
    logs = set(tracer.tails) - set(map(id, tracer.deferred.values()))
    if later.is_reusable and logs and not _only_appends(request, logs):
        request.lessons.read_lists.update(logs)
        later, _ = _with_lessons(request)
    return Attempt(request, now, later if later.is_reusable else None, doubts if now.error is None else math.inf)


def _with_lessons(request: Request) -> tuple[Trace, Tracer]:
    while True:
        try:
            return trace_once(request)
        except Retrace:
            continue


def _only_appends(request: Request, logs: set[int]) -> bool:
    """Python's `+` and `*` read a list unseen, so trace once more with a mark in it that nothing can use."""
    request.lessons.logs = logs
    try:
        return trace_once(request)[0].error is None
    except (ConversionError, Retrace):
        return False
    finally:
        request.lessons.logs = set()
