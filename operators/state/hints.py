"""What tracing finds out too late. It then starts again, and knows it from the beginning."""

from typing import Any


class Retrace(BaseException):
    """Unwinds the whole trace. No handler of the user's or of a library's is meant to see it."""


class RetraceHint(set):
    def __init__(self, can_retrace: bool) -> None:
        self._can_retrace = can_retrace

    def learn(self, case: object) -> None:
        """Returns only if starting again would not help, or cannot be done."""
        if self._can_retrace and case not in self:
            self.add(case)
            raise Retrace

    def learn_all(self, cases: list[Any]) -> None:
        self.update(cases[1:])
        if cases:
            self.learn(cases[0])


class RetraceHints:
    def __init__(self, can_retrace: bool) -> None:
        #: Where lazy iterators are made that are resumed after a loop has left them, and so cannot be pushed.
        self.pulled = RetraceHint(can_retrace)
        #: Ids of outside lists that are read as well as appended to.
        self.read_lists = RetraceHint(can_retrace)
        #: Ids of tensors that are passed more than once, and must be one input for a gradient tape to see that.
        self.shared = RetraceHint(can_retrace)
        #: Ids of those that the function also reaches as outside state, and which are no inputs at all.
        self.captured = RetraceHint(can_retrace)
        #: Lines that take an item from a staged list, and whose item is then changed in place.
        self.changes_item = RetraceHint(can_retrace)
        #: Functions of the user's that Python or a library calls out of our sight.
        self.intercepted = RetraceHint(can_retrace)
        #: Converted callees that use a NumPy argument as only a tensor can be used.
        self.wants_tensors = RetraceHint(can_retrace)
        #: Loops that have to run in Python.
        self.unrolled = RetraceHint(can_retrace)
        #: Installed packages get None for a size that a tensor decides.
        self.has_plain_shapes = False
        #: Loops that were staged only for their size, and that can be unrolled if the trace fails.
        self.large: set[object] = set()
        #: Ids of outside lists that seem to be only appended to. They get a mark, which shows up in any copy.
        self.logs: set[int] = set()
