"""Chooses the runs of a block's steps that become graphs."""

import itertools
from collections.abc import Iterator, Sequence

from ..converters.splitting import Step, Suite
from .profile import Profile

#: Fewer ops do not repay the call of a graph.
FEWEST_OPS = 3
#: A loop with more ops in its body gains nothing from being one graph with it.
_LARGE_BODY = 200


class Planner:
    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._profiles = profiles

    def _inside(self, step: Step) -> list[Profile]:
        return [self._profiles[inner.index] for inner in step.with_inner_steps()]

    def tensors(self, step: Step) -> int:
        return sum(profile.tensors for profile in self._inside(step))

    def runs(self, block: Suite) -> Iterator[list[Step]]:
        for run in self._candidates(block):
            while run and not self.tensors(run[-1]):
                run.pop()
            while run and not self.tensors(run[0]) and not self._prepares(run[0], run[1:]):
                run.pop(0)
            if sum(map(self.tensors, run)) >= FEWEST_OPS or any(step.is_loop for step in run):
                yield run

    def _candidates(self, block: Suite) -> Iterator[list[Step]]:
        for can_join, steps in itertools.groupby(block.steps, self._can_join):
            run: list[Step] = []
            for step in steps if can_join else ():
                if self._profiles[step.index].begins_region:
                    yield run
                    run = []
                run.append(step)
            yield run

    def _can_join(self, step: Step) -> bool:
        """A step without tensor work is traced only if it is cheap glue, such as `x.shape[0]` or `zip(a, b)`."""
        profile, inside = self._profiles[step.index], self._inside(step)
        if not (profile.runs and step.can_stage) or any(inner.needs_python for inner in inside):
            return False
        if not (tensors := self.tensors(step)):
            return not (step.blocks or step.jumps or step.has_only_an_effect or profile.has_python_data)
        has_python_data = any(inner.has_python_data and not inner.tensors for inner in inside)
        return not (step.is_loop and (tensors > _LARGE_BODY or has_python_data))

    def _prepares(self, step: Step, later: list[Step]) -> bool:
        """Whether it makes something for the later steps that would be a poor input, such as an iterator."""
        return not self._profiles[step.index].gives_inputs and any(step.writes & other.reads for other in later)
