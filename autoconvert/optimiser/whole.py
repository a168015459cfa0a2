"""Compiles a program as one cluster. Inputs of ever-new lengths are padded, so that they share a few compiles."""

import functools
import math

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Tensor, number_tensor, peek
from ..operators.graphs.ordering import LOOPS
from .clusters import Cluster, Padding, can_enter
from .emitter import obstacle_in
from .program import Program, constant_of, names
from .target import Target
from .values import Unsupported

#: An axis is padded generously only while the whole tensor has at most so many elements.
_SMALL = 2**16


class Whole:
    def __init__(self, program: Program, inputs: list[Tensor], axes: dict[int, int], target: Target) -> None:
        """`axes` has the axis to pad, by the input's position. Raises `Unsupported`."""
        if obstacle_in(program) or not all(can_enter(tensor, target) for tensor in inputs):
            raise Unsupported
        examples: list[object] = list(inputs)
        self._paddings = {}
        for at, axis in axes.items():
            shape = padded_shape(tuple(inputs[at].shape), axis)
            examples[at] = self._paddings[at] = Padding(tf.TensorSpec(shape, inputs[at].dtype), axis)
        constants = {at: value for at, value in enumerate(map(constant_of, program.inputs)) if value is not None}
        bound = {name: constants.get(at, examples[at]) for at, name in enumerate(names(program.inputs))}
        self.cluster = Cluster(program.live_operations(), bound, program.outputs, target)
        self._extras = list(map(tf_private.eager_tensor, self.cluster.extras))
        self._passed = [at for at in range(len(inputs)) if at not in constants] if constants or axes else None

    def run(self, inputs: list[Tensor], device: str) -> list[Tensor] | None:
        """The outputs, or None if the plain graph has to be run instead."""
        cluster, paddings = self.cluster, self._paddings
        if paddings:
            inputs = [part for at in self._passed or () for part in _padded(inputs[at], paddings.get(at))]
        elif self._passed is not None:
            inputs = [inputs[at] for at in self._passed]
        outputs = cluster.function.run(inputs + self._extras if self._extras else inputs, device)
        if cluster.has_flag and peek(outputs.pop()):
            return None
        return outputs if cluster.is_dense else cluster.decode(outputs)


def varying_axes(program: Program) -> dict[int, int]:
    """Padding pays where a loop walks the axis, and costs where whole-tensor ops would work on the padding too."""
    unknown = {
        at: [axis for axis, size in enumerate(tensor.shape) if size is None]
        for at, tensor in enumerate(program.inputs)
        if tensor.shape.rank
    }
    if any(len(axes) > 1 for axes in unknown.values()) or not any(op.type in LOOPS for op in program.all_operations()):
        return {}
    rows = (math.prod(filter(None, program.inputs[at].shape)) for at, axes in unknown.items() if axes)
    return {} if any(row > _SMALL // 4 for row in rows) else {at: axes[0] for at, axes in unknown.items() if axes}


@functools.lru_cache(maxsize=4096)
def padded_shape(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    """The axis grows to 128, or 512, 2048 and so on. Where that would be large, it grows only to a power of two."""
    capacity = 128
    while capacity < shape[axis]:
        capacity *= 4
    if capacity * math.prod(shape[:axis] + shape[axis + 1 :]) > _SMALL:
        capacity = 1 << max(shape[axis] - 1, 0).bit_length()
    return (*shape[:axis], capacity, *shape[axis + 1 :])


def _padded(tensor: Tensor, padding: Padding | None) -> list[Tensor]:
    if padding is None:
        return [tensor]
    shape = tf_private.shape_tuple(tensor)
    return [tf_private.eager_op("Pad", tensor, _margins(shape, padding.axis)), number_tensor(shape[padding.axis])]


@functools.lru_cache(maxsize=4096)
def _margins(shape: tuple[int, ...], axis: int) -> tuple:
    return tuple((0, full - size) for full, size in zip(padded_shape(shape, axis), shape, strict=True))
