"""A region is a run of steps that one graph does. It is a function of its live variables, with a cache of its own."""

import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

from ..converters.splitting import Step, region_form
from ..operators.base.errors import ConversionError
from ..operators.base.values import UNCHANGED
from ..operators.graphs.ordering import changes_state
from ..operators.state.slots import Cell
from ..operators.state.tracer import Tracer
from ..runtime.dispatch import Dispatcher
from ..runtime.guards import steps_that_read
from ..runtime.parameters import Checked
from ..runtime.settings import Settings
from .patience import Patience
from .profile import WORK
from .source_function import SourceFunction
from .tally import Tally

Cells = tuple[types.CellType, ...]


class Region:
    def __init__(self, source: SourceFunction, run: Sequence[Step], settings: Settings, ops: int, tally: Tally) -> None:
        self._source, self.first_index, self.ops, self.tally = source, run[0].index, ops, tally
        #: Lookups whose values only Python needs. It does them after the graph, which must then have changed nothing.
        self.deferred = _unused_lookups(run)
        self.steps = [step for step in run if step not in self.deferred]
        self.writes = frozenset().union(*(step.writes for step in self.steps))
        live = run[-1].live.union(*(step.live for step in run if step.jumps), *(step.reads for step in self.deferred))
        self._tree, self.inputs = region_form(source.outline, self.steps, self.writes & live)
        self._positions = [source.positions[name] for name in self.inputs]
        self.dispatcher = Dispatcher(dataclasses.replace(settings, is_region=True))
        self.patience = Patience(self.dispatcher.history)

    @functools.cached_property
    def function(self) -> types.FunctionType:
        return self._source.convert(self._tree, self.dispatcher.settings.options)

    def run(self, cells: Cells) -> dict[str, object] | None:
        """Stores the variables, and returns the jump with its value, if there is one. None if Python has to run it."""
        try:
            args = tuple([cells[position].cell_contents for position in self._positions])
        except ValueError:
            return None
        try:
            outputs = self.dispatcher.call(_InFrame(self, cells), args, {})
        except _Postponed:
            return None
        self.tally.in_graphs += self.ops
        WORK.offset += self.ops
        jump, positions = {}, self._source.positions
        for name, value in outputs.items():
            if name not in positions:
                jump[name] = value
            elif value is not UNCHANGED:
                cells[positions[name]].cell_contents = value
        return jump

    def check(self, tracer: Tracer, cells: Cells) -> None:
        """The region works on copies of the variables, which a closure that it calls does not see."""
        if self.deferred and tracer.changed_outside():
            raise _begin_again_at(self.deferred[0].index, "This is looked up between two changes of Python's state.")
        for lookup in self.deferred:
            if not self._is_plain(lookup, cells) and _has_effects_after(tracer, lookup):
                raise _begin_again_at(lookup.index, "This property is read before a variable is updated.")
        names = {id(cells[position]): name for name, position in self._source.positions.items()}
        changed = set(tracer.changed_outside())
        for slot, step in steps_that_read(tracer).items():
            name = names.get(id(slot.owner)) if type(slot) is Cell else None
            if name in self.writes or (name in self.inputs and slot in changed):
                raise _begin_again_at(step, f"`{name}` is shared with a function that is called here.")

    def _is_plain(self, lookup: Step, cells: Cells) -> bool:
        """Whether it runs no code, as a property does."""
        root, *attributes = lookup.path
        if root in self.writes:
            return False
        positions = self._source.positions
        value = Cell.read(cells[positions[root]], None) if root in positions else self._source.namespace.get(root)
        for name in attributes:
            value = inspect.getattr_static(value, name, property())
            if inspect.isdatadescriptor(value):
                return False
        return True

    def blame(self, refusal: ConversionError) -> list[Step]:
        """The steps that need Python, if that can be told."""
        if refusal.argument is not None:
            return [step for step in self.steps if self.inputs[refusal.argument] in step.reads][:1]
        if refusal.step is not None:
            return [step for step in (*self.steps, *self.deferred) if step.index == refusal.step]
        return [step for step in self.steps if refusal.variable in step.writes][-1:]


def _begin_again_at(step: int | None, cause: str) -> ConversionError:
    refusal = ConversionError(cause, "unstageable-state", "pass the value to the function as an argument.")
    refusal.step = step
    return refusal


def _has_effects_after(tracer: Tracer, step: Step) -> bool:
    starts = [start for index, start in tracer.steps.ops_before.items() if index > step.index]
    return bool(starts) and any(map(changes_state, tracer.graph.get_operations()[min(starts) :]))


def _unused_lookups(run: Sequence[Step]) -> list[Step]:
    """Such as `losses.append`, which Python finds before it computes the argument."""
    if any(step.jumps for step in run):
        return []

    def is_unused(position: int, lookup: Step) -> bool:
        touched = (
            step.reads & lookup.writes or step.writes & (lookup.reads | lookup.writes) for step in run[position + 1 :]
        )
        return position > 0 and lookup.is_lookup and lookup.is_temporary and not any(touched)

    return [step for position, step in enumerate(run) if is_unused(position, step)]


class _Postponed(Exception):
    """Python runs the region this time, in place of a trace."""


class _InFrame:
    """A region, as the dispatcher sees it for one run."""

    def __init__(self, region: Region, cells: Cells) -> None:
        self._region, self._cells = region, cells

    def checked(self, args: tuple, kwargs: dict[str, object]) -> Checked:
        """It is called before each trace."""
        if not self._region.tally.can_afford_trace(self._region.ops):
            raise _Postponed
        return args, kwargs, []

    def converted(self) -> Callable[..., Any]:
        return self._region.function

    def review(self, tracer: Tracer) -> None:
        self._region.check(tracer, self._cells)
