"""Keeps count of where a split function's tensor work is done, and warns once if most of it stays in Python."""

import logging

from ..operators.base.errors import ConversionError
from ..operators.base.locations import Location

#: So many eager ops take about a fifth of a second.
_HOT = 10_000


#: Tracing an op takes as long as running so many, and a trace has the fixed cost of so many more ops.
_TRACE_COST, _OPS_PER_TRACE = 50, 10
#: So many ops may be traced for nothing, and this share of the time in Python may be spent on more.
_FREE_OPS, _SHARE = 200, 0.05


class Tally:
    def __init__(self, name: str) -> None:
        self._name, self._has_warned = name, False
        self.in_python = self.in_graphs = 0
        #: The ops that have been traced since a region first kept retracing. None until then.
        self._traced: int | None = None
        #: Each break that a call has met, by its line and its kind.
        self.breaks: dict[tuple[Location, str], ConversionError] = {}

    def note_break(self, refusal: ConversionError) -> None:
        self.breaks.setdefault((refusal.location, refusal.kind), refusal)
        if refusal.kind == "retracing" and self._traced is None:
            self._traced = 0

    def can_afford_trace(self, ops: int) -> bool:
        """A program that keeps bringing new things, such as a model for each fold, spends on traces what it saves."""
        if self._traced is None:
            return True
        is_affordable = (self._traced - _FREE_OPS) * _TRACE_COST <= self.in_graphs + self.in_python * _SHARE
        self._traced += is_affordable * (ops + _OPS_PER_TRACE)
        return is_affordable

    def add_eager(self, ops: int) -> None:
        """For the ops of a step that has had time to become part of a region."""
        self.in_python += ops
        if self.in_python > max(_HOT, 2 * self.in_graphs) and self.breaks:
            self.warn("does most of its tensor work in Python", next(iter(self.breaks.values())))

    def warn(self, symptom: str, refusal: ConversionError) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = "`%s` %s. `autoconvert.explain` lists its breaks. One is this: %s"
            logging.getLogger("autoconvert").warning(message, self._name, symptom, refusal)
