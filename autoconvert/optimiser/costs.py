"""A rough model of run time, in microseconds. Plans follow from it and never from a clock, so reruns agree."""

import dataclasses
import math

from ..operators.base.tf_private import Operation, Tensor
from .program import BRANCHES, LOOPS, Program, inner_graphs
from .table import ALIASES, PRODUCTS

#: What TensorFlow's executor spends on a call, and on an op, beside the kernels' own work.
CALL, OP = 20.0, 1.0
_ELEMENT, _MULTIPLY_ADD = 0.0002, 0.00005
#: The iterations of a loop that has not been counted.
GUESSED_TRIPS = 16


@dataclasses.dataclass
class Cost:
    #: The time that XLA saves, by fusing ops, and the time in matrix products, where its kernels are no better.
    overhead: float = 0.0
    products: float = 0.0
    #: The most elements in one tensor.
    largest: int = 0

    def add(self, op: Operation, inputs: list[Tensor], outputs: list[Tensor], repeats: int) -> None:
        elements = max((tensor.shape.num_elements() for tensor in outputs), default=0)
        self.largest = max(self.largest, elements)
        self.overhead += repeats * (OP + elements * _ELEMENT)
        if op.type in PRODUCTS or op.type == "Einsum":
            # For a product of matrices, each of the three sizes occurs in two of the three shapes.
            volume = (elements * math.prod(tensor.shape.num_elements() for tensor in inputs)) ** 0.5
            batch = math.prod(outputs[0].shape[:-2]) ** 0.5 if op.type != "Einsum" else 1
            self.products += repeats * volume / max(batch, 1) * _MULTIPLY_ADD
        elif op.type.startswith("Conv2D"):
            # Whichever of the three ops it is, it has a filter, and an image with the output's channels.
            kernel, image = {"Conv2D": (1, 2), "Conv2DBackpropInput": (1, 2), "Conv2DBackpropFilter": (3, 2)}[op.type]
            tensors = [*inputs, *outputs]
            self.products += (
                repeats * math.prod(tensors[kernel].shape[:-1]) * tensors[image].shape.num_elements() * _MULTIPLY_ADD
            )

    def is_kernel_bound(self) -> bool:
        return self.products > self.overhead + CALL


def executor_time(ops: list[Operation], per_element: float = _ELEMENT) -> float:
    """The time that compiling might save. `per_element` is the part that fusing large tensors would."""
    total = 0.0
    for op in ops:
        inner = [executor_time(Program.of(graph).live_operations(), per_element) for graph in inner_graphs(op)]
        if op.type in LOOPS:
            total += GUESSED_TRIPS * iteration_time(op)
        elif op.type not in ALIASES and op.type != "Const":
            total += per_element * sum(tensor.shape.num_elements() or 0 for tensor in op.outputs[:1]) * (not inner)
            total += OP + (max(inner, default=0) + OP * len(op.inputs) if op.type in BRANCHES else sum(inner))
    return total


def iteration_time(loop: Operation) -> float:
    """Each loop variable passes through several ops of the executor's own."""
    return OP * len(loop.inputs) + sum(
        executor_time(Program.of(graph).live_operations()) for graph in inner_graphs(loop)
    )
