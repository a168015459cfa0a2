"""What a graph's inputs stand for. They hide that two arguments are one object, or that one is a NumPy array."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..base.tf_private import EagerTensor, SymbolicTensor, Tensor, captured_from

_PASSED = (EagerTensor, np.ndarray)


def sharing(tensors: Iterable[Tensor]) -> list[int]:
    """For each tensor, the position at which it first occurs."""
    first: dict[int, int] = {}
    return [first.setdefault(id(tensor), position) for position, tensor in enumerate(tensors)]


class Arguments:
    def __init__(self, inputs: Sequence[Tensor] = (), values: Sequence[Tensor] = (), arrays: Any = ()) -> None:
        """`arrays` has the NumPy values that some of the tensors were made from, by position."""
        self.values = {id(tensor): value for tensor, value in zip(inputs, values, strict=False)}
        self.positions = {key: position for position, key in enumerate(self.values)}
        self._array_types = {position: type(arrays[position]) for position in arrays}
        self._arrays = {id(inputs[position]): arrays[position] for position in arrays}
        #: None until the trace depends on what the inputs hide. Then the outside tensors that they were compared with.
        self.compared: list[Tensor] | None = None

    def is_array(self, tensor: Any) -> bool:
        return id(tensor) in self._arrays

    def original(self, value: Any) -> Any:
        """What the caller passed, if `value` is an input. The trace then serves only calls that are alike in that."""
        if id(value) not in self.values:
            return value
        self.compared = self.compared or []
        return self._arrays.get(id(value), self.values[id(value)])

    def views_array(self, tensor: Tensor) -> bool:
        """Whether `tensor` is eagerly a NumPy argument, or a slice or a row of one."""
        while tensor.shape.rank != 0 and id(tensor) not in self.values and type(tensor) is SymbolicTensor:
            is_part = tensor.op.type in ("StridedSlice", "GatherV2")
            if (whole := tensor.op.inputs[0] if is_part else captured_from(tensor)) is None:
                break
            tensor = whole
        return isinstance(self.original(tensor), np.ndarray)

    def are_one(self, first: Any, second: Any) -> bool:
        others = [value for value in (first, second) if id(value) not in self.values]
        if len(others) == 2 or not all(isinstance(value, _PASSED) for value in others):
            return False
        self.compare_with(others)
        return self.original(first) is self.original(second)

    def compare_with(self, outside: list[Tensor]) -> None:
        self.compared = (self.compared or []) + outside

    def test(self) -> Any:
        """None, or a test of whether another call's tensors and arrays would have given the same answers."""
        if (compared := self.compared) is None:
            return None
        originals = [self._arrays.get(key, value) for key, value in self.values.items()]
        expected, types = sharing(originals + compared), self._array_types

        def holds(tensors: list[Tensor], arrays: dict[int, Any]) -> bool:
            passed = [arrays.get(position, tensor) for position, tensor in enumerate(tensors)] if arrays else tensors
            return sharing(passed + compared) == expected and {at: type(arrays[at]) for at in arrays} == types

        return holds
