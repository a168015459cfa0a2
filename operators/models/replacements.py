"""The library functions that converted code calls a staged form of."""

from collections.abc import Callable
from typing import Any

#: By the original's id. A replacement is called once for each option of a positional `Choice`,
#: unless `resolution.py` lists it as one that keeps choices.
REPLACEMENTS: dict[int, Callable[..., Any]] = {}


def replaces(original: object) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        REPLACEMENTS[id(original)] = function
        return function

    return register
