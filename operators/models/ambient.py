"""State that the interpreter keeps in no slot: threads, locks, queues and caches. Each call asks for it again."""

import os
import queue
import threading
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..base.errors import needs_value
from ..base.values import Staged
from ..boundary.library_calls import call_library
from ..state.slots import Cached, Position
from ..state.structures import is_staged
from ..state.tracer import active
from .replacements import replaces

LOCKS = (type(threading.Lock()), type(threading.RLock()))
QUEUES = (queue.Queue, queue.SimpleQueue)


def _observed(question: Callable[[], Any]) -> Callable[[], Any]:
    def ask() -> Any:
        tracer, path = active(), f"{question.__name__}()"
        tracer.enter(answer := tracer.observe(path, question), path)
        return answer

    return ask


for _question in (threading.get_ident, threading.get_native_id, threading.current_thread, os.getpid, os.getcwd):
    replaces(_question)(_observed(_question))


def observe_answer(method: Any) -> None:
    """The trace depends on what `method` returns, and does not keep its object alive."""
    tracer, owner, name = active(), method.__self__, method.__name__
    if tracer.is_outside(owner):
        reference = weakref.ref(owner)
        path = f"{name}() of the {type(owner).__name__} at {id(owner):#x}"
        tracer.observe(path, lambda: None if (alive := reference()) is None else getattr(alive, name)())


def use_queue(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """It is used while tracing, so a call that changes it has to be traced anew."""
    tracer, owner = active(), method.__self__
    if tracer.is_outside(owner) and is_staged((args, kwargs)):
        raise needs_value("a value, to put it in a queue,")
    observe_answer(owner.qsize)
    if method.__name__.startswith(("put", "get")):
        tracer.watch([Position(owner)])
    return method(*args, **kwargs)


def call_cached(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What `lru_cache` keeps outlives the graph, so it is outside state, and must not be the graph's."""
    with tf.init_scope():
        result = call_library(function, args, kwargs)
    tracer, usage = active(), function.cache_info()
    if not isinstance(result, Staged):
        tracer.enter(result, f"{function.__name__}()")
    # Once results are dropped for want of room, one that is gone says nothing.
    if usage.maxsize is None or usage.misses <= usage.maxsize:
        tracer.read_private(Cached(function, id(result)))
    return result
