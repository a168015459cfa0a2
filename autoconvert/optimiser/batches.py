"""A dataset's last batch may be short, so a graph does not know the size of any. One run shows the usual size."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Operation, Tensor
from .copying import unless


def reads_batch(op: Operation) -> bool:
    # A branch passes values to its gradient in optionals too.
    if op.type not in ("IteratorGetNext", "OptionalGetValue") or tf_private.is_gradient_of_branch(op.graph):
        return False
    shapes = [tensor.shape for tensor in op.outputs]
    return all(shape.rank is not None for shape in shapes) and not all(shape.is_fully_defined() for shape in shapes)


class BatchShapes:
    def __init__(self) -> None:
        #: For each op that reads a batch, a variable with the largest sizes seen.
        self._largest: dict[Operation, Tensor] = {}
        #: The latest copy only notes the sizes, and should be made again once it has run.
        self.is_watching = False

    def branch(
        self, op: Operation, batch: list[Tensor], rest: Callable[[list[Tensor], bool], list[Tensor]]
    ) -> list[Tensor]:
        """`rest(batch, is_usual)` copies the ops that follow. A usual batch has fixed shapes."""
        sizes = tf.concat(list(map(tf.shape, batch)), 0)
        if op not in self._largest:
            self.is_watching = True
            handle = self._largest[op] = tf_private.hidden_variable(np.zeros(sizes.shape, np.int32))
            tf.raw_ops.AssignVariableOp(resource=handle, value=tf.maximum(_read(handle), sizes))
            return rest(batch, False)
        with tf.init_scope():
            usual = _read(self._largest[op]).numpy()
        shapes = np.split(usual, np.cumsum([tensor.shape.rank for tensor in batch])[:-1])
        if not all(tensor.shape.is_compatible_with(shape) for tensor, shape in zip(batch, shapes, strict=True)):
            return rest(batch, False)
        fixed = lambda: rest(list(map(tf.ensure_shape, batch, shapes)), True)  # noqa: E731
        return unless(tf.reduce_any(tf.not_equal(sizes, usual)), lambda: rest(batch, False), fixed)


def _read(handle: Tensor) -> Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.int32)
