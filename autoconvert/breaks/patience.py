"""When to stop trying a graph whose calls keep turning out to need Python."""

from ..operators.base.errors import ConversionError
from ..runtime.history import History

#: A call that fails a check costs about as much as so many calls gain by not breaking there.
_FAILURE_COST = 32


class Patience:
    def __init__(self, history: History) -> None:
        self._history = history
        self._failures = 0

    def runs_out(self, refusal: ConversionError) -> bool:
        """Call for each call that Python has had to run."""
        self._failures += 1
        history, failures = self._history, self._failures
        if refusal.is_rare:
            return failures >= 2 and failures * _FAILURE_COST > history.hits
        if refusal.kind == "retracing":
            return failures >= 8 and failures > history.hits
        # The first call may have built something, and some arguments may never lead to the break.
        return failures >= 2 and (history.refusals >= 4 or 2 * failures > history.hits + history.count)
