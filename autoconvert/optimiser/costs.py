"""A rough model of run time, in microseconds. Plans follow from it and never from a clock, so reruns agree."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..operators.base.tf_private import Operation, Tensor
from ..operators.graphs.ordering import BRANCHES, LOOPS
from .program import Program, counter_of, inner_graphs, names
from .table import ALIASES, ELEMENTWISE, REDUCTIONS

#: What TensorFlow's executor spends on a call, and on an op, beside the kernels' own work.
CALL, OP = 20.0, 1.0
#: What a compile takes, and takes more for each op.
COMPILE, COMPILE_OP = 60_000.0, 3_000.0
#: To make one random number, one of a normal distribution, and to add one element at an index.
DRAW, NORMAL_DRAW, SCATTER = 0.01, 0.03, 0.01
#: What fusing saves for each element of a tensor.
_ELEMENT = 0.0002
#: TensorFlow's kernels take so many times as long where they broadcast or reduce.
_BROADCAST = 4
#: The iterations of a loop that has not been counted.
GUESSED_TRIPS = 16
_FREE = ALIASES | {"Const", "Placeholder", "NoOp"}


@dataclasses.dataclass
class Cost:
    #: The time that XLA saves, by fusing ops, and the time that it loses in large ops, where its kernels are slower.
    overhead: float = 0.0
    kernels: float = 0.0
    #: The most elements in one tensor.
    largest: int = 0
    #: The bytes of all the ops' results, which is more than XLA needs at a time.
    memory: int = 0
    #: Which of those takes the longest, and its time.
    heaviest: Operation | None = None
    _heaviest_time: float = 0.0

    def add(self, op: Operation, inputs: list[Tensor], outputs: list[Tensor], repeats: int) -> None:
        elements = max((tensor.shape.num_elements() for tensor in outputs), default=0)
        self.largest = max(self.largest, elements)
        self.memory += sum(tensor.shape.num_elements() * tensor.dtype.size for tensor in outputs)
        sizes = {tensor.shape.num_elements() for tensor in inputs}
        if op.type in REDUCTIONS or op.type == "Tile" or (op.type in ELEMENTWISE and len(sizes - {1}) > 1):
            elements = _BROADCAST * max(elements, *sizes)
        self.overhead += repeats * (OP + elements * _ELEMENT)

    def add_kernel(self, op: Operation, time: float) -> None:
        self.kernels += time
        if time > self._heaviest_time:
            self.heaviest, self._heaviest_time = op, time

    def is_kernel_bound(self, is_part: bool) -> bool:
        """A part of a graph must save more, since the executor has work to do around it."""
        return self.kernels > (self.overhead / 2 if is_part else self.overhead + CALL)


def trips(loop: Operation, value_of: Callable[[Tensor], Any] = tf.get_static_value) -> int | None:
    """The iterations of a loop that counts to its end, if `value_of` knows the bounds."""
    body = inner_graphs(loop)[-1:]
    if not (body and (counter := counter_of(body[0]))):
        return None
    outer = dict(zip(names(body[0].inputs), loop.inputs, strict=True))
    start, step, stop = (
        math.nan if (bound := value_of(outer.get(tensor.name, tensor))) is None else float(bound)
        for tensor in counter[1:]
    )
    count = (stop - start) / step if step > 0 else math.nan
    return max(math.ceil(count), 0) if math.isfinite(count) else None


def compile_time(program: Program) -> float:
    return COMPILE + COMPILE_OP * sum(op.type not in _FREE for op in program.all_operations())


def executor_time(ops: list[Operation], per_element: float = _ELEMENT) -> float:
    """The time that compiling might save. `per_element` is the part that fusing large tensors would."""
    total = 0.0
    for op in ops:
        if op.type in LOOPS:
            total += (GUESSED_TRIPS if (count := trips(op)) is None else count) * iteration_time(op)
        elif op.type not in ALIASES and op.type != "Const":
            inner = [executor_time(Program.of(graph).live_operations(), per_element) for graph in inner_graphs(op)]
            total += per_element * sum(tensor.shape.num_elements() or 0 for tensor in op.outputs[:1]) * (not inner)
            total += OP + (max(inner, default=0) + OP * len(op.inputs) if op.type in BRANCHES else sum(inner))
    return total


def iteration_time(loop: Operation) -> float:
    """Each loop variable passes through several ops of the executor's own."""
    return OP * len(loop.inputs) + sum(
        executor_time(Program.of(graph).live_operations()) for graph in inner_graphs(loop)
    )


def is_bounded(loop: Operation) -> bool:
    """Whether it ends whatever the program's inputs are."""
    return trips(loop) is not None
