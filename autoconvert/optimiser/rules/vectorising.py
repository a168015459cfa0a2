"""Runs all the iterations of a loop at once, where none of them can see another's results.

That is so if the loop counts through a known range, and its only other variables are lists in which
each iteration sets the item at its own index, and which it never reads.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...operators.base.tf_private import Tensor
from ...operators.graphs.ordering import changes_state
from ..program import LOOPS, Program, is_invariant
from ..values import Buffer, Unsupported, dense, is_known

#: All iterations' intermediate values exist at once, so together they may have at most this many elements.
_MOST_ELEMENTS = 2**22
#: Every staged loop begins with a counter, a limit and its condition.
_OWN = 3


def _source(tensor: Tensor) -> Tensor:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def _value(tensor: Tensor, body: Program, values: Sequence[Any]) -> Any:
    """The value of a constant, or of a loop variable that never changes."""
    position = next((at for at, candidate in enumerate(body.inputs) if candidate is tensor), None)
    return (
        tf.get_static_value(tensor)
        if position is None
        else values[position]
        if is_invariant(body.graph, position)
        else None
    )


def _counted(body: Program, values: Sequence[Any]) -> tuple[int, int] | None:
    """The position of the index, and its stop, if the loop is `while i < stop: ...; i += 1` from 0."""
    test = _source(body.outputs[_OWN - 1]).op
    step = test.inputs[0].op if test.type == "Less" else None
    if step is None or step.type != "AddV2" or _value(step.inputs[1], body, values) != np.int32(1):
        return None
    position = next((at for at, tensor in enumerate(body.inputs) if tensor is step.inputs[0]), None)
    stop = _value(test.inputs[1], body, values)
    if (
        position is None
        or _source(body.outputs[position]).op is not step
        or not (is_known(stop) and is_known(values[position]))
    ):
        return None
    starts = is_known(values[_OWN - 1]) and values[_OWN - 1] and values[position] == 0
    return (position, int(stop)) if starts else None


def vectorised(emitter: Any, cond: Program, body: Program, values: Sequence[Any]) -> list[Any] | None:
    """The loop's outputs, or None if it has to stay a loop."""
    if (
        len(values) <= _OWN
        or _source(cond.outputs[0]) is not cond.inputs[_OWN - 1]
        or not (counted := _counted(body, values))
    ):
        return None
    position, count = counted
    lists = [at for at in range(_OWN, len(values)) if at != position and not is_invariant(body.graph, at)]
    writes = [_source(body.outputs[at]).op for at in lists]
    for at, write in zip(lists, writes, strict=True):
        is_own_item = write.type == "TensorListSetItem" and write.inputs[1] is body.inputs[position]
        is_unread = is_own_item and write.inputs[0] is body.inputs[at] and len(body.inputs[at].consumers()) == 1
        is_whole = isinstance(values[at], Buffer) and is_known(values[at].length) and values[at].length in (0, count)
        if not (is_unread and is_whole and (values[at].length or write.get_attr("resize_if_index_out_of_bounds"))):
            return None
    ops = list(body.all_operations())
    if not lists or any(op.type in LOOPS or (changes_state(op) and op.type not in ("Assert", "If")) for op in ops):
        return None

    items = Program(body.graph, body.inputs, [write.inputs[2] for write in writes])

    def iteration(index: Tensor) -> list[Tensor]:
        emitter.flag = False
        outputs = emitter.run(items, [index if at == position else value for at, value in enumerate(values)])
        return [dense(emitter.flag), *map(dense, outputs)]

    flag, before = emitter.flag, emitter.cost.largest
    try:
        with emitter.selecting_arms():
            emitter.cost.largest = 0
            flags, *columns = tf.vectorized_map(
                iteration, tf.range(count, dtype=body.inputs[position].dtype), False, False
            )
    except (ValueError, Unsupported):
        # An op has no batched form. What was emitted is unused, and is pruned.
        return None
    finally:
        largest, emitter.flag, emitter.cost.largest = emitter.cost.largest, flag, before
    if largest * count > _MOST_ELEMENTS or not all(column.shape.is_fully_defined() for column in columns):
        return None
    emitter.flag_if(flags)
    emitter.vectorised.append(body.graph)
    outputs = list(values)
    outputs[0], outputs[position] = np.int32(count), np.array(count, np.asarray(values[position]).dtype)
    for at, column in zip(lists, columns, strict=True):
        outputs[at] = Buffer(column.dtype, count, count, column)
    return outputs
