"""Keras builds things as it goes. A trace must not do that on a path that the call may not take, nor do it twice."""

import contextlib
import random
from collections.abc import Iterator

from ..base.errors import ConversionError
from ..base.libraries import package_of
from ..state.tracer import Tracer


@contextlib.contextmanager
def checked(tracer: Tracer, function: object) -> Iterator[None]:
    """Around a call of `function`, which may be a layer or the constructor of one."""
    if tracer.can_break and tracer.is_in_staged_block() and _is_unbuilt_layer(function):
        raise _built_once("A tensor decides whether this layer is built.", "build it before the function is called.")
    is_constructor = isinstance(function, type) or getattr(function, "__name__", "") == "__init__"
    if not (tracer.can_break and is_constructor and package_of(function).endswith("keras") and not tracer.is_trusting):
        yield
        return
    state = random.getstate()
    yield
    if random.getstate() != state:
        random.setstate(state)
        raise _built_once("Keras draws a seed here from Python's random numbers.", "make it outside the function.")


def _is_unbuilt_layer(function: object) -> bool:
    return hasattr(type(function), "get_config") and getattr(function, "built", True) is False


def _built_once(cause: str, fix: str) -> ConversionError:
    refusal = ConversionError(cause, "eager-only", fix, is_final=True)
    refusal.is_first_use = True
    return refusal
