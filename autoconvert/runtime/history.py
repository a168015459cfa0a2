"""Why a function has been traced so often. What keeps causing traces becomes a break."""

import collections
import logging
from typing import NamedTuple

from ..operators.base.errors import ConversionError
from .cache import Family, fits, remember
from .guards import Guards
from .signatures import Call, is_one_of_few, numbers_in

#: So many traces in a row are worth a warning, and so many an error.
_MANY_TRACES, _TOO_MANY_TRACES = 6, 12
#: One cause may lead to so many traces, and to one more for every so many calls that needed none.
_FREE_TRACES, _HITS_PER_TRACE = 3, 128


class Change(NamedTuple):
    """What a call does not have in common with the last one that was traced."""

    reason: str
    #: The position of an argument, the path of some state, or None if it can take only a few values.
    culprit: int | str | None = None
    #: The step of a region that read that state.
    step: int | None = None
    #: Whether the call itself shows the change, so that a later call can be recognised as the same.
    is_in_call: bool = True


class History:
    def __init__(self, name: str, warns: bool) -> None:
        self._name, self._has_warned = name, not warns
        #: The traces so far, those of them that were refused, and the calls that needed none.
        self.count = self.refusals = self.hits = 0
        #: The traces since the last call that needed none.
        self.streak = 0
        #: Why each of the latest traces was needed.
        self.reasons: list[str] = []
        self._causes: collections.Counter[int | str] = collections.Counter()
        self._latest_key: tuple = ((), ())
        self._steps: dict[str, int | None] = {}

    def change(self, family: Family, call: Call, failed: Guards) -> Change:
        if not self.count:
            return Change("the first call")
        if failed:
            path = failed[0].path
            step = self._steps[path] = getattr(failed[0], "step", None)
            return Change(f"`{path}` changed" if " " not in path else f"{path} changed", path, step, is_in_call=False)
        if family.latest is None:
            return self._other_arguments(call)
        variant, paths = family.variants.get(call.state_key), [slot.path for slot in family.state]
        state_changed = "its state changed: " + ", ".join(f"`{path}`" for path in paths)
        if not (variant and variant.entries) and paths:
            return Change(state_changed, paths[-1], self._steps.get(paths[-1]))
        # A size or a number becomes an input after a few traces, unless the function needs it as a constant.
        latest, needs = variant.entries[0] if variant and variant.entries else family.latest, variant and variant.needs
        for old, new in zip(latest.shapes, call.shapes, strict=False):
            if not fits(new, old):
                return Change(
                    f"a tensor's shape changed from {old} to {new}", "a shape" if needs and needs.shapes else None
                )
        owners = [position for position, key in enumerate(call.key[0]) for _ in range(numbers_in(key))]
        changed = [at for at, number in latest.fixed.items() if at < len(call.numbers) and call.numbers[at] != number]
        for at in sorted(changed, key=lambda at: not (needs and at in needs.numbers))[:1]:
            reason = f"a number changed from {latest.fixed[at]} to {call.numbers[at]}"
            if not (needs and at in needs.numbers):
                return Change(reason)
            culprit = owners[at] if at < len(owners) else paths[-1] if paths else "a keyword argument"
            return Change(reason, culprit, self._steps.get(str(culprit)))
        if call.variables:
            return Change("it was passed another variable, which it tells apart from the first", "a variable")
        return Change("a gradient tape needed it, or other arguments were one object", "the tape")

    def _other_arguments(self, call: Call) -> Change:
        pairs = enumerate(zip(self._latest_key[0], call.key[0], strict=False))
        changed = [(position, new) for position, (old, new) in pairs if old != new]
        if call.key == self._latest_key:
            return Change("its last trace could not be used again", "the trace", is_in_call=False)
        culprits = [position for position, key in changed if not is_one_of_few(key)]
        culprit = max(culprits, key=self._causes.__getitem__) if culprits else None if changed else "a keyword argument"
        return Change("the arguments had another structure, dtype or constant, or held a new object", culprit)

    def refuse_storm(self, change: Change, family: Family, call: Call) -> None:
        """A call that comes again is traced all the same, since it may be one of a few. Past those, it must wait."""
        excess = (
            -1 if change.culprit is None else self._causes[change.culprit] - _FREE_TRACES - self.hits // _HITS_PER_TRACE
        )
        fingerprint = tuple(call.shapes), tuple(call.numbers), tuple(map(id, call.variables))
        misses = family.missed.get(fingerprint, 0)
        if excess < 0 or (change.is_in_call and misses >= (1 if excess < _FREE_TRACES else _HITS_PER_TRACE)):
            return
        remember(family.missed, fingerprint, misses + 1)
        raise _storm(change)

    def refuse_long_storm(self, change: Change) -> None:
        """For a function that has no Python to go back to, and so is given longer."""
        if self.streak >= _TOO_MANY_TRACES and change.culprit is not None:
            raise _storm(change)

    def note_trace(self, change: Change, call: Call) -> None:
        self.count += 1
        self.streak += 1
        self.reasons = [*self.reasons[-19:], change.reason]
        self._latest_key = call.key
        if change.culprit is not None:
            self._causes[change.culprit] += 1
        if self.streak == _MANY_TRACES and not self._has_warned:
            self._has_warned = True
            message = "`%s` was traced anew for each of its last %d calls, which is slow. The last time, %s."
            logging.getLogger("autoconvert").warning(message, self._name, _MANY_TRACES, change.reason)


def _storm(change: Change) -> ConversionError:
    refusal = ConversionError(
        f"Nearly every call would need a new trace. The last time, {change.reason}.",
        "retracing",
        "pass what changes as a tensor, or keep it in a `tf.Variable`.",
        variable=change.culprit if isinstance(change.culprit, str) else None,
    )
    refusal.step, refusal.argument = change.step, change.culprit if isinstance(change.culprit, int) else None
    return refusal
