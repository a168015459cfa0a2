"""Why a function has been traced so often, for `explain` and for a warning."""

import logging

from .cache import Family, fits
from .signatures import Call

#: So many traces in a row are worth a warning.
_MANY_TRACES = 6


class History:
    def __init__(self, name: str) -> None:
        self._name, self._has_warned = name, False
        self.count = 0
        #: The traces since the last call that needed none.
        self.streak = 0
        #: Why each of the latest traces was needed.
        self.reasons: list[str] = []

    def note_trace(self, family: Family, call: Call, failed_guards: list[str]) -> None:
        reason = _reason(family, call, failed_guards) if self.count else "the first call"
        self.count += 1
        self.streak += 1
        self.reasons = [*self.reasons[-19:], reason]
        if self.streak == _MANY_TRACES and not self._has_warned:
            self._has_warned = True
            message = "`%s` was traced anew for each of its last %d calls, which is slow. The last time, %s."
            logging.getLogger("autoconvert").warning(message, self._name, _MANY_TRACES, reason)


def _reason(family: Family, call: Call, failed: list[str]) -> str:
    latest = family.latest
    if failed:
        return f"`{failed[0]}` changed" if " " not in failed[0] else f"{failed[0]} changed"
    if latest is None:
        return "the arguments had another structure, dtype or constant, or held a new object"
    for old, new in zip(latest.shapes, call.shapes, strict=False):
        if not fits(new, old):
            return f"a tensor's shape changed from {old} to {new}"
    for position, old in latest.fixed.items():
        if position < len(call.numbers) and call.numbers[position] != old:
            return f"a number changed from {old} to {call.numbers[position]}"
    if family.state:
        return "the structure of its state changed: " + ", ".join(f"`{slot.path}`" for slot in family.state)
    return "a gradient tape needed it, or other arguments were one object or NumPy arrays"
