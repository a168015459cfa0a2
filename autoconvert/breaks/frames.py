"""One call of a split function. It runs the regions, and notes what the other steps do."""

import functools
import inspect
import types

import tensorflow as tf

from ..operators.base.errors import ConversionError
from ..operators.base.libraries import is_users
from ..operators.base.tf_private import executing_eagerly, functions_run_eagerly
from ..operators.boundary.resolution import refusal_of_call
from ..operators.state.slots import Cell
from .planning import FEWEST_OPS
from .profile import WORK
from .programs import Schedule, SplitFunction
from .regions import Region
from .tapes import quick_gradient

#: A step's values and callees are looked at on so many of its first runs.
_WATCHED_RUNS = 2
#: After those, its tensors are counted on one run in so many.
_PERIOD = 7
#: Like `map`, these call the function that they are given first, and do not keep it.
_SOLVERS = ("scipy.optimize", "scipy.integrate")


class Frame:
    """One call of a program. Its methods are what the Python form calls."""

    __slots__ = ("_callee", "_cells", "_jump", "_program", "_work", "finished", "result")

    def __init__(self, program: SplitFunction, variables: types.FunctionType) -> None:
        self._program, self._cells = program, variables.__closure__ or ()
        #: The region that has just run, and its jump.
        self.finished: Region | None = None
        self._jump: dict[str, object] | None = None
        self._callee: SplitFunction | None = None
        self._work: int | None = None

    def enter(self, block: int) -> Schedule:
        return self._program.schedules[block] or self._program.plan(block)

    def step(self, schedule: Schedule, index: int) -> bool:
        """Whether Python has to run this step."""
        if region := schedule.regions.get(index):
            if region.first_index == index:
                self.finished = region if self._run(region) else None
            if self.finished is region:
                return False
        profile = self._program.profiles[index]
        profile.runs += 1
        if profile.runs == 1:
            self._program.has_learnt(index)
        is_watched = profile.runs <= _WATCHED_RUNS or profile.period > 1 or profile.runs % _PERIOD == 0
        self._callee, self._work = None, WORK.now() if is_watched else None
        return True

    def _run(self, region: Region) -> bool:
        if not executing_eagerly() or functions_run_eagerly():
            return False
        try:
            self._jump = region.run(self._cells)
        except ConversionError as error:
            refusal = error.detached()
            is_passing = refusal.is_rare or refusal.is_first_use or refusal.kind == "retracing"
            if region.patience.runs_out(refusal) or not is_passing:
                self._program.give_up(region, refusal)
            return False
        return self._jump is not None

    def takes(self, jump: str) -> bool:
        """Whether the region that has just run has ended with this jump."""
        if not (self._jump and jump in self._jump):
            return False
        self.result = self._jump.pop(jump)
        return True

    def call(self, index: int, callee: object) -> object:
        """What to call in place of `callee`. One that does no tensor work is best left as it is."""
        program = self._program
        profile = program.profiles[index]
        if profile.runs <= _WATCHED_RUNS and not profile.refusal and (refusal := refusal_of_call(callee)):
            if is_users(callee):
                profile.foreign_call = refusal
            else:
                program.refuse(index, refusal)
        if type(callee) is types.MethodType and callee.__func__ is tf.GradientTape.gradient:
            profile.has_callee = True
            return quick_gradient(callee)
        if callee is map or (type(callee) is types.FunctionType and (callee.__module__ or "").startswith(_SOLVERS)):
            profile.has_callee = profile.makes_generator = True
            return functools.partial(program.splitter.with_split_callback, callee)
        is_idle = profile.runs > 1 and not profile.tensors and not profile.makes_generator
        if is_idle or not program.splitter.settings.options.recursive:
            return callee
        result, callee_program = program.splitter.split(callee)
        if callee_program:
            self._callee, profile.has_callee = callee_program, True
            if not callee_program.is_protected and program.is_protected_at(index):
                callee_program.protect()
            profile.makes_generator |= bool(callee_program.source.code.co_flags & inspect.CO_GENERATOR)
        return result

    def done(self, index: int) -> None:
        if self._work is None:
            return
        program = self._program
        profile, tensors = program.profiles[index], WORK.now() - self._work
        if self._callee is None and tensors and profile.runs > _WATCHED_RUNS:
            program.splitter.tally.add_eager(tensors * max(profile.period, _PERIOD))
        if self._callee and self._callee.has_breaks and not profile.calls_a_break:
            profile.calls_a_break = True
            program.has_learnt(index)
        if profile.runs <= _WATCHED_RUNS:
            step = program.source.outline.steps[index]
            profile.observe(self._values(step.reads), self._values(step.writes))
            if profile.foreign_call and not tensors:
                program.refuse(index, profile.foreign_call)
        if tensors > profile.tensors and profile.tensors < FEWEST_OPS:
            # If it has only now begun to make tensors, its callee has yet to be looked into.
            profile.has_callee |= profile.runs > 1 and not profile.tensors
            profile.tensors = tensors
            program.has_learnt(index)

    def _values(self, names: frozenset[str]) -> list[object]:
        return [Cell.read(self._cells[self._program.source.positions[name]], None) for name in names]
