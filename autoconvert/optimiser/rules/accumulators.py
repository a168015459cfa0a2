"""Rules for the lists in which a loop keeps a value from each iteration for its gradient."""

import numpy as np
import tensorflow as tf

from ...operators.base.tf_private import Operation, Tensor
from ...operators.graphs.ordering import LOOPS, source
from ..emitter import Emitter, rule
from ..program import all_operations, bodies, has_effect, is_invariant, names
from ..values import Buffer, Cell, Outputs, Repeated, Value, dense, is_known

#: A list gets room for the loop's limit if that takes no more than this.
_MOST_BYTES = 2**25


def _accumulation(op: Operation) -> tuple[Operation, int, Tensor] | None:
    """If all that happens to a new list is one push in each iteration: the loop, the list's position and the item."""
    users = op.outputs[0].consumers()
    if len(users) != 1 or (loop := users[0]).type not in LOOPS or not bodies(loop):
        return None
    position, body = names(loop.inputs).index(op.outputs[0].name), bodies(loop)[1]
    push = source(body.outputs[position]).op
    is_one_push = push.type == "TensorListPushBack" and body.inputs[position].consumers() == [push]
    return (loop, position, push.inputs[1]) if is_one_push else None


def _never_changes(loop: Operation, item: Tensor) -> bool:
    body = bodies(loop)[1]
    if item.op.type == "ReadVariableOp":
        if any(map(has_effect, all_operations([loop]))):
            return False
    elif item.op.type not in ("TensorListLength", "TensorListElementShape"):
        return False
    inputs, name = names(body.inputs), item.op.inputs[0].name
    return name in inputs and is_invariant(body.graph, inputs.index(name))


@rule("EmptyTensorList")
def accumulator(emitter: Emitter, op: Operation, shape: Value, limit: Value) -> Outputs:
    dtype = op.get_attr("element_dtype")
    if dtype == tf.variant or not (found := _accumulation(op)) or not is_known(limit):
        return NotImplemented
    loop, position, item = found
    if limit != -1 and op.inputs[1].name != loop.inputs[1].name:
        return NotImplemented
    # The list's limit is the loop's own, so no push passes it.
    readers = loop.outputs[position].consumers()
    if _never_changes(loop, item) and readers and all(reader.type in LOOPS for reader in readers):
        return [Repeated(Cell(), 0)]
    if limit > 0 and is_known(shape) and int(limit) * dtype.size * np.abs(shape).prod(dtype=float) <= _MOST_BYTES:
        return [Buffer(dtype, int(limit), 0, has_room=True)]
    return [Buffer(dtype, 0, 0)]


@rule("TensorListPushBack")
def push(emitter: Emitter, op: Operation, items: Value, item: Value) -> Outputs:
    if not isinstance(items, Repeated):
        return NotImplemented
    items.cell.item = item
    return [Repeated(items.cell, items.length + 1)]


@rule("TensorListPopBack")
def pop(emitter: Emitter, op: Operation, items: Value, shape: Value) -> Outputs:
    if not isinstance(items, Repeated):
        return NotImplemented
    emitter.flag_if(dense(items.length) <= 0)
    return [Repeated(items.cell, items.length - 1), items.cell.item]
