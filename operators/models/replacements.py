"""The library functions and methods that converted code calls a model of."""

from collections.abc import Callable
from typing import Any

type Model = Callable[..., Any]
#: By the original's id, which for a method is that of the function in its class. A model is called once for each option
#: of a positional `Choice`, unless `resolution.py` lists it as one that keeps choices.
REPLACEMENTS: dict[int, Model] = {}


def replaces(original: object) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        REPLACEMENTS[id(original)] = model
        return model

    return register
