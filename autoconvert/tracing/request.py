"""What to trace, and how general the trace should be."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ..operators.base.graph_types import Sizes
from ..operators.state.hints import RetraceHints
from ..operators.state.slots import Slot
from ..operators.state.tracer import Tracer
from ..runtime.settings import Settings
from ..runtime.signatures import Call


class Needs(NamedTuple):
    """What a function has turned out to need as constants: the numbers at these positions, and its shapes."""

    numbers: frozenset[int] = frozenset()
    shapes: bool = False


@dataclasses.dataclass
class Request:
    target: Callable[..., object]
    #: Is shown the tracer at the end, and may refuse the trace.
    review: Callable[[Tracer], None]
    settings: Settings
    call: Call
    #: The keys of the positional arguments, the keyword arguments, and the values of `state`.
    keys: tuple
    #: Outside slots whose values are passed in, like arguments.
    state: list[tuple[Slot, str]]
    #: The tensors' shapes, with and without the sizes that change from call to call.
    exact_shapes: list[Sizes]
    relaxed_shapes: list[Sizes]
    #: The positions of the numbers that change.
    changing: set[int]
    needs: Needs
    hints: RetraceHints = dataclasses.field(default_factory=lambda: RetraceHints(can_retrace=True))
    #: Whether each call makes variables of its own.
    has_local_variables: bool = False

    @property
    def shapes(self) -> list[Any]:
        return self.exact_shapes if self.needs.shapes else self.relaxed_shapes

    @property
    def loose(self) -> list[int]:
        """The positions of the numbers that are inputs, and not constants."""
        return sorted(self.changing - self.needs.numbers)

    def specs(self) -> list[tf.TensorSpec]:
        return list(map(tf.TensorSpec, self.shapes, [tensor.dtype for tensor in self.call.tensors]))

    def more_literal(self) -> Request | None:
        """One step nearer to what eager execution would see, unless there is none left."""
        if not self.hints.large <= self.hints.unrolled:
            self.hints.unrolled.update(self.hints.large)
            return self
        if self.loose:
            # Python needs ints as sizes and indices, so a float such as a learning rate gets another chance.
            needed = [at for at in self.loose if type(self.call.numbers[at]) is int] or self.loose
            return self._needing(numbers=self.needs.numbers.union(needed))
        return self._needing(shapes=True) if self.shapes != self.exact_shapes else None

    def _needing(self, **needs: Any) -> Request:
        return dataclasses.replace(self, needs=self.needs._replace(**needs), hints=RetraceHints(can_retrace=True))
