"""A split function. Python runs its steps at first, and regions take over as they are found."""

import dataclasses
import functools
import itertools
import types
from collections.abc import Callable
from typing import Any

from ..converters.splitting import Statement, Step, Suite
from ..frontend.source import SourceError
from ..operators.base.errors import ConversionError
from ..operators.base.libraries import is_marked, is_users, knows_no_tensors
from ..operators.base.locations import own_location
from ..operators.state.interception import without_interception
from ..runtime.settings import Settings
from .planning import Planner
from .profile import Profile
from .regions import Region
from .source_function import SourceFunction
from .tally import Tally

#: A statement that leads to no graph is watched on one run in so many, in case that changes. Both are prime, so as
#: not to fall in step with the program's own periods.
_STATEMENT_PERIOD, _LOOP_PERIOD = 61, 7


@dataclasses.dataclass(slots=True)
class Schedule:
    """How a block is run. A call keeps to the schedule that it entered the block with."""

    #: For each statement, whether to run it as it was written this time.
    is_plain: list[Callable[[], bool]]
    #: By the index of each step that is in one.
    regions: dict[int, Region]
    #: For each statement, the region that does all of it and begins before it. False if there is none.
    covering: list[Region | bool]


class Splitter:
    """The programs of one converted function and its callees."""

    def __init__(self, settings: Settings, begin: Callable[[SplitFunction, types.FunctionType], object]) -> None:
        """`begin` makes the frame for one call of a program."""
        self.settings, self.begin, self.tally = settings, begin, Tally(settings.name)
        #: By the id of the code, which each holds. None if it cannot be split.
        self.programs: dict[int, tuple[types.CodeType, SplitFunction | None]] = {}

    def _program(self, function: types.FunctionType, is_root: bool) -> SplitFunction | None:
        if not is_users(function) or (not is_root and knows_no_tensors(function.__code__, function.__globals__)):
            return None
        try:
            return SplitFunction(SourceFunction(function), self)
        except SourceError:
            return None

    def split(self, callee: object, is_root: bool = False) -> tuple[Any, SplitFunction | None]:
        """What to call in place of `callee`, and the program that it runs."""
        if type(callee) is types.FunctionType:
            code = callee.__code__
            if id(code) not in self.programs:
                if without_interception(callee) is not callee:
                    return callee, None
                self.programs[id(code)] = code, self._program(callee, is_root)
            program = self.programs[id(code)][1]
            if (
                program is None
                or program.source.namespace is not callee.__globals__
                or (callee.__dict__ and is_marked(callee))
            ):
                return callee, None
            return program.source.in_python(callee, program.cell), program
        if type(callee) is types.MethodType:
            function, program = self.split(callee.__func__, is_root)
            return (types.MethodType(function, callee.__self__) if program else callee), program
        if type(callee) is functools.partial:
            function, program = self.split(callee.func, is_root)
            return (functools.partial(function, *callee.args, **callee.keywords) if program else callee), program
        if type(method := getattr(type(callee), "__call__", None)) is types.FunctionType:  # noqa: B004
            function, program = self.split(method, is_root)
            if program and type(callee.__call__) is types.MethodType:  # type: ignore[operator]
                return types.MethodType(function, callee), program
        return callee, None

    def with_split_callback(self, callee: Any, /, *args: object, **kwargs: object) -> object:
        return callee(*[self.split(callback)[0] for callback in args[:1]], *args[1:], **kwargs)


class SplitFunction:
    def __init__(self, source: SourceFunction, splitter: Splitter) -> None:
        self.source, self.splitter = source, splitter
        #: What the Python form calls to begin.
        self.cell = types.CellType(functools.partial(splitter.begin, self))
        outline = source.outline
        self.profiles = [Profile() for _ in outline.steps]
        self.schedules: list[Schedule | None] = [None] * len(outline.blocks)
        self.regions: dict[tuple[Step, ...], Region] = {}
        self.has_breaks = False
        #: Whether a caller has been seen to catch its exceptions.
        self.is_protected = False
        self._planner = Planner(self.profiles)
        #: For each step, the blocks that it is in.
        self._enclosing: list[list[int]] = [[] for _ in outline.steps]
        for block in outline.blocks:
            for step in (inner for outer in block.steps for inner in outer.with_inner_steps()):
                self._enclosing[step.index].append(block.index)
        self._protected_steps = {step.index for block in outline.blocks if block.is_protected for step in block.steps}

    def has_learnt(self, index: int) -> None:
        """Something is new about this step, so the blocks around it have to be planned again."""
        self.has_breaks |= self.profiles[index].needs_python
        for block in self._enclosing[index]:
            self.schedules[block] = None

    def is_protected_at(self, index: int) -> bool:
        return self.is_protected or index in self._protected_steps

    def protect(self) -> None:
        self.is_protected, self.regions, self.schedules = True, {}, [None] * len(self.schedules)

    def plan(self, index: int) -> Schedule:
        block = self.source.outline.blocks[index]
        found = [self._region(tuple(run), block) for run in self._planner.runs(block)]
        regions = {step.index: region for region in found for step in region.steps}
        gates = [self._gate(statement, regions) for statement in block.statements]
        schedule = self.schedules[index] = Schedule(gates, regions, [_covering(it, regions) for it in block.statements])
        return schedule

    def _region(self, run: tuple[Step, ...], block: Suite) -> Region:
        if run not in self.regions:
            settings = dataclasses.replace(self.splitter.settings, is_protected=self.is_protected or block.is_protected)
            self.regions[run] = Region(
                self.source, run, settings, sum(map(self._planner.tensors, run)), self.splitter.tally
            )
        return self.regions[run]

    def _gate(self, statement: Statement, regions: dict[int, Region]) -> Callable[[], bool]:
        steps = statement.test_steps if statement.only_its_test_can_be_plain else statement.steps
        period = _LOOP_PERIOD if any(step.is_loop for step in steps) else _STATEMENT_PERIOD
        if any(step.index in regions or self._needs_help(step) for step in steps):
            period = 1
        for step in steps:
            self.profiles[step.index].period = period
        return itertools.chain([period > 1, False], itertools.cycle([True] * (period - 1) + [False])).__next__

    def _needs_help(self, step: Step) -> bool:
        """Whether a step that Python runs may lead to a graph, in a block of its own or in a callee."""
        profile = self.profiles[step.index]
        does_work = bool(self._planner.tensors(step))
        return not profile.runs or profile.makes_generator or (does_work and bool(step.blocks or profile.has_callee))

    def refuse(self, index: int, refusal: ConversionError) -> None:
        """Leave this step to Python from now on."""
        if refusal.kind in ("retracing", "unrepresentable-result") or refusal.filename != self.source.code.co_filename:
            refusal.location = own_location(self.source.location(self.source.outline.steps[index]))
        self.profiles[index].refusal = refusal
        self.splitter.tally.note_break(refusal)
        self.has_learnt(index)

    def give_up(self, region: Region, refusal: ConversionError) -> None:
        """Cut the region before the step that is to blame, or in half.

        The step is left to Python if it is the first, or is certainly to blame. Otherwise it begins a new region.
        """
        (step,) = region.blame(refusal) or [region.steps[len(region.steps) // 2]]
        is_certain = region.blame(refusal) and (refusal.is_final or refusal.kind == "retracing")
        if step.index == region.first_index or is_certain:
            self.refuse(step.index, refusal)
        else:
            self.profiles[step.index].begins_region = True
            self.has_learnt(step.index)


def _covering(statement: Statement, regions: dict[int, Region]) -> Region | bool:
    region = regions.get(statement.steps[0].index)
    is_inside = all(regions.get(step.index) is region and not step.jumps for step in statement.steps)
    return region if region and is_inside and region.first_index != statement.steps[0].index else False
