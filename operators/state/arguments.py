"""What a graph's inputs stand for. They hide that two arguments are one object."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..base.tf_private import EagerTensor, Tensor


def sharing(tensors: Iterable[Tensor]) -> list[int]:
    """For each tensor, the position at which it first occurs."""
    first: dict[int, int] = {}
    return [first.setdefault(id(tensor), position) for position, tensor in enumerate(tensors)]


class Arguments:
    def __init__(self, inputs: Sequence[Tensor] = (), values: Sequence[Tensor] = ()) -> None:
        self.values = {id(tensor): value for tensor, value in zip(inputs, values, strict=False)}
        self.positions = {key: position for position, key in enumerate(self.values)}
        #: None until the trace depends on what the inputs hide. Then the outside tensors that they were compared with.
        self.compared: list[Tensor] | None = None

    def original(self, value: object) -> Any:
        """What the caller passed, if `value` is an input. The trace then serves only calls that are alike in that."""
        if id(value) not in self.values:
            return value
        self.compared = self.compared or []
        return self.values[id(value)]

    def are_one(self, first: Any, second: Any) -> bool:
        others = [value for value in (first, second) if id(value) not in self.values]
        if len(others) == 2 or not all(type(value) is EagerTensor for value in others):
            return False
        self.compare_with(others)
        return self.original(first) is self.original(second)

    def compare_with(self, outside: list[Tensor]) -> None:
        self.compared = (self.compared or []) + outside

    def test(self) -> Callable[[list[Tensor]], bool] | None:
        """None, or a test of whether another call's tensors would have given the same answers."""
        if (compared := self.compared) is None:
            return None
        expected = sharing([*self.values.values(), *compared])
        return lambda tensors: sharing(tensors + compared) == expected
