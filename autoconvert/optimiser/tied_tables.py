"""Avoids copies of a table that is both gathered from and read whole, as a language model's tied embedding is.

Once a variable has been gathered from, TensorFlow copies it on every read, in case it is scattered to next. So the
gathers become reads too, and each read turns that mode off first.
"""

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Operation, Tensor
from .copying import Copier
from .program import Program, all_operations

_LEAST_ELEMENTS = 2**18


def _tables(program: Program, kind: str) -> set[tf.TensorSpec]:
    """A variable has another handle in each branch and loop, so it is known by its shape and dtype."""
    ops = (op for op in program.all_operations() if op.type.startswith(kind) and not op.device)
    specs = filter(None, (tf_private.variable_spec(op.inputs[0]) for op in ops))
    return {spec for spec in specs if (spec.shape.num_elements() or 0) >= _LEAST_ELEMENTS}


class TiedTables(Copier):
    def __init__(self, program: Program) -> None:
        gathered = _tables(program, "ResourceGather")
        self.specs = gathered and (gathered & _tables(program, "ReadVariableOp")) - _tables(program, "ResourceScatter")

    def _reads_table(self, op: Operation) -> bool:
        is_read = op.type in ("ReadVariableOp", "ResourceGather") and not op.device
        return is_read and tf_private.variable_spec(op.inputs[0]) in self.specs

    def looks_inside(self, op: Operation) -> bool:
        return any(map(self._reads_table, all_operations([op])))

    def copy_op(self, op: Operation, inputs: list[Tensor]) -> list[Tensor]:
        if not self._reads_table(op):
            return super().copy_op(op, inputs)
        with tf.control_dependencies([tf.raw_ops.DisableCopyOnRead(resource=inputs[0])]):
            table = tf.raw_ops.ReadVariableOp(resource=inputs[0], dtype=op.outputs[0].dtype)
        if op.type == "ReadVariableOp":
            return [table]
        batch = op.get_attr("batch_dims")
        return [tf.raw_ops.GatherV2(params=table, indices=inputs[1], axis=batch, batch_dims=batch)]
