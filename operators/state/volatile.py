"""Values that differ from call to call without being inputs: random numbers, clocks, outside iterators.

They may be logged. One that reaches an op, a condition, the result or the state would be frozen into the graph.
"""

import datetime
import os
import random
import secrets
import time
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.errors import ConversionError
from ..base.values import Volatile
from .slots import Position
from .tracer import Tracer, active

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
_SOURCES = {getattr(time, name + unit) for name in _CLOCKS for unit in ("", "_ns")}
_SOURCES |= {time.localtime, time.gmtime, datetime.datetime.now, datetime.datetime.today, datetime.date.today}
_SOURCES |= {os.urandom, uuid.uuid1, uuid.uuid4, secrets.randbelow, secrets.token_hex}
_CONSTRUCTORS = (np.random.default_rng, np.random.RandomState, random.Random)


def frozen(source: str) -> ConversionError:
    return ConversionError(
        f"The value of `{source}` would be frozen into the graph, and every call would get the same one.",
        "frozen-value",
        "pass the value in as an argument, or use `tf.random`, `tf.timestamp` or a `tf.data` iterator.",
    )


def escape(value: Any) -> Any:
    """The plain value. The trace is refused at its end, unless it turns out to be a one-time initialisation."""
    if type(value) is not Volatile:
        return value
    tracer = active()
    tracer.frozen = tracer.frozen or value.error
    return value.value


def derived(function: Callable[..., Any], args: Any, kwargs: dict[str, Any] | None = None) -> Any:
    """Call `function` on the plain values. Its result is as volatile as they are."""
    kwargs = kwargs or {}
    source = next(value for value in (*args, *kwargs.values()) if type(value) is Volatile)

    def plain(value: Any) -> Any:
        return value.value if type(value) is Volatile else value

    result = function(*map(plain, args), **{key: plain(value) for key, value in kwargs.items()})
    return None if result is None else Volatile(result, source.error)


def watch_source(tracer: Tracer, function: Any, call: Callable[..., Any]) -> Callable[..., Any] | None:
    """Wrap `call` if `function` draws on a clock or a random generator."""
    generator = np.random.mtrand._rand if function is np.random.seed else getattr(function, "__self__", None)
    name = getattr(function, "__name__", "")
    if any(function is constructor for constructor in _CONSTRUCTORS):
        return lambda *args, **kwargs: _constructed(tracer, call(*args, **kwargs), [*args, *kwargs.values()])
    if isinstance(generator, _GENERATORS):
        if name == "seed":
            return lambda *args, **kwargs: _seeded(tracer, generator, call(*args, **kwargs), [*args, *kwargs.values()])
        is_outside = tracer.is_outside(generator) or generator in (random._inst, np.random.mtrand._rand)
        if id(generator) in tracer.seeded or not (is_outside or id(generator) in tracer.unseeded):
            tracer.watch([Position(generator)])
            return None
    elif not (isinstance(function, type(time.time)) or hasattr(function, "__code__")) or function not in _SOURCES:
        return None

    def draw(*args: Any, **kwargs: Any) -> Any:
        result = Volatile(call(*args, **kwargs), frozen(f"{name}()"))
        # `shuffle` and the like work in place.
        return escape(result) if result.value is None else result

    return draw


def _constructed(tracer: Tracer, generator: Any, seeds: list[Any]) -> Any:
    if all(seed is None for seed in seeds):
        tracer.unseeded[id(generator)] = generator
    return generator


def _seeded(tracer: Tracer, generator: Any, result: Any, seeds: list[Any]) -> Any:
    if any(seed is not None for seed in seeds):
        tracer.seeded.add(id(generator))
    return result


def advance(tracer: Tracer, iterator: Any) -> None:
    """Note that a Python iterator is about to move on."""
    tracer.identities.check_current(iterator)
    if tracer.is_outside(iterator):
        refusal = frozen(f"next({tracer.paths.get(id(iterator), 'iterator')})")
        if not any(value is None for value in tracer.reads.values()):
            # No initialisation is under way, so refuse while the iterator is still where the user left it.
            raise refusal
        tracer.frozen = tracer.frozen or refusal
    tracer.advances += 1
    tracer.watch([Position(iterator)])
