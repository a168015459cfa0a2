"""State that the interpreter keeps in no slot: threads, processes and caches. Each call asks for it again."""

import contextlib
import functools
import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..base.errors import needs_value
from ..base.libraries import is_users
from ..base.tf_private import context_executing_eagerly
from ..base.values import Staged
from ..staging.roots import barrier
from ..state.slots import Cached
from ..state.tracer import active
from .replacements import replaces

_LEVELS = {
    getattr(logging.Logger, name): getattr(logging, name.upper()) for name in ("debug", "info", "warning", "error")
}


def _observed(question: Callable[[], object]) -> Callable[[], object]:
    def ask() -> object:
        tracer, path = active(), f"{question.__name__}()"
        tracer.enter(answer := tracer.observe(path, question), path)
        return answer

    return ask


for _question in (threading.get_ident, threading.get_native_id, threading.current_thread, os.getpid, os.getcwd):
    replaces(_question)(_observed(_question))


# `set_global_generator` may replace it.
replaces(tf.random.get_global_generator)(_observed(tf.random.get_global_generator))


def _with_callers_exception(question: Callable[[], object]) -> Callable[[], object]:
    def ask() -> object:
        tracer = active()
        if tracer.is_closed and sys.exception() is tracer.callers_exception:
            tracer.observe("whether the caller is handling an exception", lambda: sys.exception() is None)
            if tracer.callers_exception is not None:
                raise needs_value("the exception that the caller is handling")
        return question()

    return ask


replaces(sys.exc_info)(_with_callers_exception(sys.exc_info))
replaces(sys.exception)(_with_callers_exception(sys.exception))


@replaces(tf.executing_eagerly)
def _executing_eagerly() -> bool:
    """Where Python can take over, a program does what it does eagerly. A library has the same answer on both paths."""
    return tf.executing_eagerly() or (active().can_break and not active().is_in_library_code())


replaces(context_executing_eagerly)(lambda context: _executing_eagerly())


def is_silent(method: Any) -> bool:
    """Whether it is a logger's method for a level that is turned off, as long as that stays so."""
    logger, level = method.__self__, _LEVELS.get(getattr(method, "__func__", None))
    if level is None:
        return False
    return not active().observe(
        f"the level of logger {id(logger)} for {level}", functools.partial(logger.isEnabledFor, level)
    )


def call_cached(function: Any, /, *args: Any, **kwargs: Any) -> object:
    """What `lru_cache` keeps outlives the graph, so it is outside state, and must not be the graph's.

    Where Python can run the call, it is left to fill the cache, since the cached function may do anything.
    """
    tracer = active()
    tracer.expects_cache_hit = is_watched = tracer.can_break and is_users(function.__wrapped__)
    try:
        with tf.init_scope(), barrier(tracer), contextlib.nullcontext() if is_watched else tracer.trusting():
            result = function(*args, **kwargs)
    finally:
        tracer.expects_cache_hit = False
    usage = function.cache_info()
    if not isinstance(result, Staged):
        tracer.enter(result, f"{function.__name__}()")
    # With no Python to go back to, a result that was dropped for want of room is taken to be still right.
    if tracer.can_break or usage.maxsize is None or usage.misses <= usage.maxsize:
        tracer.read_private(Cached(function, id(result)))
    return result
