"""One trace serves all variables of a shape and a dtype, unless it has told the one that it was passed from others."""

import gc
import weakref

import tensorflow as tf

from ..operators.base.tf_private import PlainVariable, Tensor, could_record
from ..operators.state.tracer import Tracer


class PassedVariables:
    def __init__(self, variables: list[tf.Variable], captures: list[Tensor], tracer: Tracer, is_fixed: bool) -> None:
        self._originals = list(map(weakref.ref, variables))
        pinned = tracer.pinned | (_reached_otherwise(tracer) if variables else set())
        self._is_pinned = [is_fixed or id(variable) in pinned for variable in variables]
        positions = {id(variable.handle): at for at, variable in enumerate(variables)}
        #: Each position among the captures that is a passed variable's, with that variable's position.
        self._places = [(at, positions[id(it)]) for at, it in enumerate(captures) if id(it) in positions]
        self._others = {id(capture) for capture in captures} - positions.keys()

    def suit(self, variables: list[tf.Variable]) -> bool:
        """The graph orders the uses of one variable, so it must not get one twice. A tape knows the originals."""
        for variable, original, is_pinned in zip(variables, self._originals, self._is_pinned, strict=True):
            if variable is not original() and (is_pinned or id(variable.handle) in self._others or could_record()):
                return False
        return True

    def put_in(self, captures: list[Tensor], variables: list[tf.Variable]) -> list[Tensor]:
        captures = list(captures)
        for place, position in self._places:
            captures[place] = variables[position].handle
        return captures


def _reached_otherwise(tracer: Tracer) -> set[int]:
    """The ids of the variables that the function can also find in outside state or in an object."""
    objects = [
        value for key, value in tracer.outside.items() if key not in tracer.copies and type(value) is not PlainVariable
    ]
    reads = [value for slot, value in tracer.reads.items() if id(slot.owner) not in tracer.copies]
    return {id(value) for value in (*reads, *gc.get_referents(*objects)) if type(value) is PlainVariable}
