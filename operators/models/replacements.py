"""The library functions that converted code calls a staged form of."""

from collections.abc import Callable
from typing import Any

#: By the original's id. Choices among the arguments have been distributed.
REPLACEMENTS: dict[int, Callable[..., Any]] = {}


def replaces(original: object) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        REPLACEMENTS[id(original)] = function
        return function

    return register
