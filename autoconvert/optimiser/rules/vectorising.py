"""Runs all the iterations of a loop at once, where none of them can see another's results.

That is so if the loop counts through a known range, and its only other variables are lists in which
each iteration sets the item at its own index, and which it never reads.
"""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...operators.base.tf_private import Operation, Tensor
from ...operators.graphs.ordering import source
from ..emitter import Emitter
from ..program import CONDITION, Program, counter_of, is_invariant, names
from ..table import BATCHED
from ..values import Buffer, Unsupported, dense, is_known

#: All iterations' intermediate values exist at once, so together they may have at most this many elements.
_MOST_ELEMENTS = 2**22


def _counted(cond: Program, body: Program, values: Sequence[Any]) -> tuple[int, int] | None:
    """The position of the index, and its stop, if the loop counts from 0 in steps of 1."""
    if not (counter := counter_of(body.graph)) or source(cond.outputs[0]) is not cond.inputs[CONDITION]:
        return None
    bound = dict(zip(names(body.inputs), values, strict=True))
    start, step, stop = (bound.get(tensor.name, tf.get_static_value(tensor)) for tensor in counter[1:])
    is_plain = all(map(is_known, (start, step, stop, values[CONDITION]))) and counter.index.dtype.is_integer
    return (counter.position, int(stop)) if is_plain and values[CONDITION] and start == 0 and step == 1 else None


def _cannot_batch(op: Operation) -> bool:
    return op.type not in BATCHED and not (op.type == "BiasAdd" and op.get_attr("data_format") == b"NHWC")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """TensorFlow logs errors for an op that it cannot batch, which to us only means that the loop stays one."""
    thread = threading.get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    tf.get_logger().addFilter(is_from_elsewhere)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(is_from_elsewhere)


def vectorised(emitter: Emitter, cond: Program, body: Program, values: Sequence[Any]) -> list[Any] | None:
    """The loop's outputs, or None if it has to stay a loop."""
    if not (counted := _counted(cond, body, values)):
        return None
    position, count = counted
    lists = [at for at in range(CONDITION + 1, len(values)) if at != position and not is_invariant(body.graph, at)]
    writes = [source(body.outputs[at]).op for at in lists]
    for at, write in zip(lists, writes, strict=True):
        is_own_item = write.type == "TensorListSetItem" and write.inputs[1] is body.inputs[position]
        is_unread = is_own_item and write.inputs[0] is body.inputs[at] and len(body.inputs[at].consumers()) == 1
        is_whole = isinstance(values[at], Buffer) and is_known(values[at].length) and values[at].length in (0, count)
        if not (is_unread and is_whole and (values[at].length or write.get_attr("resize_if_index_out_of_bounds"))):
            return None
    if not lists or any(map(_cannot_batch, body.all_operations())):
        return None

    items = Program(body.graph, body.inputs, [write.inputs[2] for write in writes])

    def iteration(index: Tensor) -> list[Tensor]:
        emitter.flag = False
        outputs = emitter.run(items, [index if at == position else value for at, value in enumerate(values)])
        return [dense(emitter.flag), *map(dense, outputs)]

    flag, before = emitter.flag, emitter.cost.largest
    try:
        with emitter.selecting_arms(), _quietly():
            emitter.cost.largest = 0
            flags, *columns = tf.vectorized_map(
                iteration, tf.range(count, dtype=body.inputs[position].dtype), False, False
            )
    except ValueError, TypeError, AssertionError, Unsupported:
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
