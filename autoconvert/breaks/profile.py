"""What each step has been seen to do while Python ran it. Regions are chosen from this."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable

import numpy as np

from ..operators.base import tf_private
from ..operators.base.errors import ConversionError
from ..operators.base.predicates import is_tensor

#: A container of more items is too costly to take apart for each call of a graph.
_LARGE = 256
_CONTAINERS = (list, tuple, dict, set, collections.deque)


@dataclasses.dataclass
class Profile:
    runs: int = 0
    #: The most tensors that one run has made, which is about the number of its ops.
    tensors: int = 0
    #: It reads or makes NumPy arrays, text or large containers.
    has_python_data: bool = False
    #: All that it assigns can be passed to a graph as it is.
    gives_inputs: bool = False
    #: Its statement is watched on one run in so many.
    period: int = 1
    #: It calls something that we run in a form of our own.
    has_callee: bool = False
    #: Its callee does its work later, as its items are asked for.
    makes_generator: bool = False
    #: It calls a function that has a break.
    calls_a_break: bool = False
    #: It calls an installed package that knows nothing of tensors.
    foreign_call: ConversionError | None = None
    refusal: ConversionError | None = None
    #: A region may begin with it, but not have steps before it.
    begins_region: bool = False

    @property
    def needs_python(self) -> bool:
        return bool(self.refusal or self.calls_a_break)

    def observe(self, read: list[object], written: list[object]) -> None:
        self.has_python_data |= any(type(value) is str for value in written) or _has_python_data(read + written)
        self.gives_inputs = all(
            value is None or type(value) in (bool, int, float) or is_tensor(value) for value in written
        )


def _has_python_data(values: Iterable[object]) -> bool:
    pending, seen = list(values), 0
    while pending and seen <= _LARGE:
        value, seen = tf_private.unwrapped(pending.pop()), seen + 1
        if isinstance(value, (np.ndarray, np.generic)):
            return True
        if isinstance(value, _CONTAINERS):
            pending += itertools.islice(value.values() if isinstance(value, dict) else value, _LARGE + 1)
    return bool(pending)


class _Work:
    """Counts the tensors that have been made, with each run of a region as the ops that it stands for."""

    __slots__ = ("offset",)

    def __init__(self) -> None:
        self.offset = 0

    def now(self) -> int:
        # Reading TensorFlow's counter advances it.
        self.offset -= 1
        return tf_private.next_id() + self.offset


WORK = _Work()
