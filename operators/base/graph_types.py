"""The types of tensors, ops and graphs. TensorFlow ships no annotations, so the checker gets these outlines instead."""

from typing import TYPE_CHECKING, Any

import tensorflow as tf

#: A shape, with None for a size or a rank that is not known.
type Sizes = tuple[int | None, ...] | None

if TYPE_CHECKING:

    class _Open:
        """TensorFlow's objects have many more members than the outlines list."""

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...

    class Graph(_Open):
        name: str
        inputs: list[Tensor]
        outputs: list[Tensor]

        def get_operations(self) -> list[Operation]: ...

    class Operation(_Open):
        name: str
        type: str
        device: str
        graph: Graph
        inputs: list[Tensor]
        outputs: list[Tensor]

    class Tensor(_Open):
        name: str
        op: Operation
        graph: Graph

        def consumers(self) -> list[Operation]: ...
        def _unary(self) -> Tensor: ...
        def _binary(self, other: object) -> Tensor: ...

        __neg__ = __invert__ = __abs__ = _unary
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __and__ = __or__ = _binary
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rand__ = __ror__ = __xor__ = __getitem__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = _binary

else:
    Graph, Operation, Tensor = tf.Graph, tf.Operation, tf.Tensor
