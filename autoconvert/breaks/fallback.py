"""Runs the calls of a converted function that one graph cannot do."""

from collections.abc import Callable
from typing import Any

from ..operators.base.errors import ConversionError
from ..operators.base.locations import Location
from ..operators.state.threads import STATE_LOCK
from ..runtime.dispatch import Dispatcher
from .frames import Frame
from .patience import Patience
from .profile import WORK
from .programs import Splitter

#: The arguments of so many calls are remembered for `tf.saved_model.save`, since taking them apart costs time.
_NOTED_CALLS = 100


class Fallback:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, self._patience = dispatcher, Patience(dispatcher.history)
        self.splitter = Splitter(dispatcher.settings, Frame)
        #: One graph for the whole function is no longer tried.
        self.is_permanent = False
        self._calls = 0

    def call(
        self, target: Callable[..., object], args: tuple, kwargs: dict[str, object], refusal: ConversionError | None
    ) -> Any:
        self._calls += 1
        if self._calls <= _NOTED_CALLS:
            self._dispatcher.note_signature(args, kwargs)
        function, program = self.splitter.split(target, is_root=True)
        with STATE_LOCK:
            # Another thread's trace has now taken its stand-ins back, and a later one will find this thread.
            work = WORK.now()
        result = function(*args, **kwargs)  # type: ignore[operator]
        # A call that raises teaches nothing, so one bad input does not slow down all later calls.
        if refusal:
            self.splitter.tally.note_break(placed_in(refusal, target))
            self.is_permanent = self._patience.runs_out(refusal)
            if self.is_permanent and refusal.kind == "retracing":
                self.splitter.tally.warn("is no longer traced as a whole", refusal)
        if program is None:
            self.splitter.tally.add_eager(WORK.now() - work)
        return result


def placed_in(refusal: ConversionError, target: Callable[..., object]) -> ConversionError:
    """What is wrong with a call as a whole is found when none of its lines is running."""
    code = getattr(target, "__code__", None)
    if code and refusal.kind in ("retracing", "unrepresentable-result"):
        refusal.location = Location(code.co_filename, code.co_firstlineno, code.co_name)
    return refusal
