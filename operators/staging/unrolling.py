"""Watches a loop that runs in Python, since each of its iterations makes the graph larger."""

import math
from collections.abc import Hashable

from ..base.errors import ConversionError
from ..base.tf_private import could_record, default_graph
from ..state.notes import note
from ..state.tracer import Tracer

#: So few iterations are cheaper, and keep more of Python's meaning, unrolled than staged.
FEW = 8
#: A loop may add ops for this many iterations, and this many ops in all.
MAX_ITERATIONS, MAX_OPS = 20_000, 100_000
#: The iterations that it may run as branches, because a tensor may have ended the loop.
MAX_GUARDED = 1_000
#: One that would add more ops than this is quicker to trace and to compile if the rest of it is staged.
_LARGE = 5_000


class Unrolling:
    def __init__(self, tracer: Tracer, site: Hashable) -> None:
        self._tracer, self._site, self._count, self.guarded = tracer, site, 0, 0
        self._graph = default_graph()
        self._ops_before = self._graph.version
        self._updates: bool | None = None

    def _ops(self, remaining: float) -> float:
        """How many ops the loop will have added after so many more iterations."""
        return (self._graph.version - self._ops_before) * (1 + remaining / max(self._count, 1))

    def should_stop(self, remaining: float | None, running: object) -> bool:
        """Whether the rest is better staged. Unless `running` is True, each further iteration would be a branch."""
        if remaining is None:
            return False
        if running is not True and remaining > FEW:
            return True
        # The first few iterations may be unlike the others. Only a trace of our own can start again.
        is_typical = self._tracer.is_ours and 4 <= self._count < remaining / 2 < math.inf
        if not (is_typical and self._ops(remaining) > max(_LARGE, remaining)):
            return False
        if self._count + remaining <= MAX_ITERATIONS and self._ops(remaining) <= MAX_OPS:
            self._tracer.hints.large.add(self._site)
        return True

    def step(self, guarded: bool = False) -> None:
        self._count += 1
        self.guarded += guarded
        added = self._ops(0)
        if self._tracer.can_break and added > _LARGE and self._is_training():
            raise ConversionError(
                "This loop updates variables and runs in Python, so one graph would hold a copy of each iteration.",
                "too-long",
                "loop over `tf.range(n)`, a tensor or a dataset.",
                is_final=True,
            )
        if min(self._count, added) > MAX_ITERATIONS or added > MAX_OPS or self.guarded > MAX_GUARDED:
            raise ConversionError(
                f"This loop runs in Python and has been unrolled {self._count - 1} times.",
                "too-long",
                "loop over `tf.range(n)`, a tensor or a dataset, or make its condition a tensor.",
            )

    def _is_training(self) -> bool:
        """Under a tape, it is more likely the layers of one model."""
        if self._count < 3 or could_record() or self._site in self._tracer.hints.large or self._updates is False:
            return False
        self._updates = any(
            op.type.startswith(("Assign", "ResourceApply")) for op in self._graph.get_operations()[self._ops_before :]
        )
        return self._updates

    def note(self, construct: str, staged: bool) -> None:
        note(self._tracer, construct, staged, self._count)
