"""The registry of rules: functions that compile one kind of op, given the values of its operands."""

from collections.abc import Callable
from typing import Any

#: A rule takes the emitter, the op and the operands. It returns the outputs, or `NotImplemented` to pass.
Rule = Callable[..., Any]
RULES: dict[str, list[Rule]] = {}


def rule(*kinds: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for kind in kinds:
            RULES.setdefault(kind, []).append(function)
        return function

    return register
