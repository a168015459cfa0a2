"""Keras builds things as it goes. A trace must not do that on a path that the call may not take, nor do it twice."""

import contextlib
import random
from collections.abc import Iterator

from ..base.errors import built_once
from ..base.libraries import package_of
from ..state.tracer import Tracer


@contextlib.contextmanager
def checked(tracer: Tracer, function: object) -> Iterator[None]:
    """Around a call of `function`, which may be a layer or the constructor of one."""
    if tracer.is_closed and tracer.is_ours and _may_be_skipped(tracer) and _is_unbuilt_layer(function):
        raise built_once("A tensor decides whether this layer is built.", "build it before the function is called.")
    is_constructor = isinstance(function, type) or getattr(function, "__name__", "") == "__init__"
    if not (tracer.can_break and is_constructor and package_of(function).endswith("keras") and not tracer.is_trusting):
        yield
        return
    state = random.getstate()
    yield
    if random.getstate() != state:
        random.setstate(state)
        raise built_once("Keras draws a seed here from Python's random numbers.", "make it outside the function.")


def _may_be_skipped(tracer: Tracer) -> bool:
    """With no Python to go back to, a loop is taken to run."""
    return tracer.is_in_staged_block() if tracer.can_break else tracer.is_in_branch()


def _is_unbuilt_layer(function: object) -> bool:
    """Or an unbuilt metric, or a method of one."""
    owner = function.__self__ if getattr(function, "__name__", "") == "update_state" else function  # type: ignore[attr-defined]
    return hasattr(type(owner), "get_config") and getattr(owner, "built", getattr(owner, "_built", True)) is False
