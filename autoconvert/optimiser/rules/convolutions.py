"""Rules for convolutions that XLA does slowly on a CPU, and quickly when they are written with shifted slices."""

import itertools
import math
from collections.abc import Sequence

import tensorflow as tf

from ...operators.base.tf_private import Operation, Tensor
from ..emitter import Emitter, rule
from ..kernels import check_accepted
from ..values import Outputs, Unsupported, Value, dense, known

#: Past these, the slices are too many.
_MOST_TAPS, _LARGEST_PATCH = 25, 32


def is_plain_image(emitter: Emitter, op: Operation, image: object) -> bool:
    if not (emitter.target.is_cpu and isinstance(image, tf.Tensor) and op.get_attr("data_format") == b"NHWC"):
        return False
    return image.dtype in (tf.float32, tf.float64) and bool(image.shape.num_elements())


def _is_simple(emitter: Emitter, op: Operation, image: Tensor, kernel: Sequence[int]) -> bool:
    is_regular = set(op.get_attr("dilations")) == {1} and op.get_attr("padding") != b"EXPLICIT"
    if not (is_regular and is_plain_image(emitter, op, image) and 0 not in kernel):
        return False
    is_inside = kernel[0] <= image.shape[1] and kernel[1] <= image.shape[2]
    return is_inside and kernel[2] == image.shape[3] and kernel[0] * kernel[1] <= _MOST_TAPS


def _margins(op: Operation, image: Sequence[int], kernel: Sequence[int]) -> list[tuple[int, int]]:
    """The zeros before and after the rows, and the columns."""
    margins = []
    for size, taps, stride in zip(image[1:3], kernel[:2], op.get_attr("strides")[1:3], strict=True):
        total = max(taps - (size % stride or stride), 0) if op.get_attr("padding") == b"SAME" else 0
        margins.append((total // 2, total - total // 2))
    return margins


def _shifted(image: Tensor, margins: list[tuple[int, int]], kernel: Sequence[int], strides: list[int]) -> list[Tensor]:
    """What each tap of the kernel sees, row by row."""
    padded = tf.pad(image, [(0, 0), *margins, (0, 0)])
    rows, columns = padded.shape[1] - kernel[0] + 1, padded.shape[2] - kernel[1] + 1
    taps = itertools.product(range(kernel[0]), range(kernel[1]))
    return [padded[:, row : row + rows : strides[1], column : column + columns : strides[2]] for row, column in taps]


def _inputs_by_tap(op: Operation, image: Tensor, kernel: Sequence[int]) -> list[Tensor]:
    return _shifted(image, _margins(op, image.shape, kernel), kernel, op.get_attr("strides"))


def _weighted_sum(images: list[Tensor], weights: list[Tensor]) -> Tensor:
    return tf.add_n([image * weight for image, weight in zip(images, weights, strict=True)])


def _weights_by_tap(kernel: Tensor) -> list[Tensor]:
    return tf.unstack(tf.reshape(kernel, [-1, kernel.shape[2]]))


@rule("Conv2D")
def first_layer(emitter: Emitter, op: Operation, image: Tensor, kernel: Value) -> Outputs:
    """With so few channels, a sum over the patch is several times as quick, and is fused with what follows."""
    kernel = dense(kernel)
    if math.prod(kernel.shape[:3]) > _LARGEST_PATCH or not _is_simple(emitter, op, image, kernel.shape):
        return NotImplemented
    check_accepted(op, [image, kernel])
    taps, depth = _inputs_by_tap(op, image, kernel.shape), kernel.shape[2]
    channels = [seen[..., at : at + 1] for seen in taps for at in range(depth)]
    result = _weighted_sum(channels, tf.unstack(tf.reshape(kernel, [-1, kernel.shape[3]])))
    emitter.flag_if_not_finite(kernel)
    emitter.cost.add(op, [result], [result], emitter.repeats)
    return [result]


@rule("Conv2DBackpropFilter")
def filter_gradient(emitter: Emitter, op: Operation, image: Tensor, sizes: Value, gradient: Value) -> Outputs:
    """A network's first layer has few channels, so its patches are small enough to be copied out."""
    height, width, depth, filters = kernel = known(sizes)
    if height * width * depth > _LARGEST_PATCH or not _is_simple(emitter, op, image, kernel):
        return NotImplemented
    check_accepted(op, [image, sizes, gradient := dense(gradient)])
    patches = tf.reshape(tf.concat(_inputs_by_tap(op, image, kernel), 3), [-1, height * width * depth])
    result = tf.matmul(patches, tf.reshape(gradient, [-1, filters]), transpose_a=True)
    # TensorFlow's kernel may skip the margins, where we multiply by their zeros.
    emitter.flag_if_not_finite(result)
    return [tf.reshape(result, kernel)]


@rule("DepthwiseConv2dNative")
def depthwise(emitter: Emitter, op: Operation, image: Tensor, kernel: Tensor) -> Outputs:
    kernel = dense(kernel)
    if kernel.shape[3] != 1 or not _is_simple(emitter, op, image, kernel.shape):
        return NotImplemented
    check_accepted(op, [image, kernel])
    result = _weighted_sum(_inputs_by_tap(op, image, kernel.shape), _weights_by_tap(kernel))
    emitter.flag_if_not_finite(result)
    return [result]


@rule("DepthwiseConv2dNativeBackpropInput")
def depthwise_input_gradient(
    emitter: Emitter, op: Operation, sizes: Value, kernel: Tensor, gradient: Tensor
) -> Outputs:
    """The same convolution, with the kernel turned round."""
    kernel, strides = dense(kernel), op.get_attr("strides")
    if kernel.shape[3] != 1 or set(strides) != {1} or not _is_simple(emitter, op, gradient, kernel.shape):
        raise Unsupported("XLA's version of it is slow")
    check_accepted(op, [sizes, kernel, gradient])
    pairs = zip(kernel.shape[:2], _margins(op, known(sizes), kernel.shape), strict=True)
    margins = [(taps - 1 - before, taps - 1 - after) for taps, (before, after) in pairs]
    result = _weighted_sum(_shifted(gradient, margins, kernel.shape, strides), _weights_by_tap(kernel)[::-1])
    emitter.flag_if_not_finite(result)
    return [result]


@rule("DepthwiseConv2dNativeBackpropFilter")
def depthwise_filter_gradient(
    emitter: Emitter, op: Operation, image: Tensor, sizes: Value, gradient: Tensor
) -> Outputs:
    kernel = known(sizes)
    if kernel[3] != 1 or not _is_simple(emitter, op, image, kernel):
        raise Unsupported("XLA's version of it is slow")
    check_accepted(op, [image, sizes, gradient := dense(gradient)])
    result = tf.stack([tf.reduce_sum(seen * gradient, [0, 1, 2]) for seen in _inputs_by_tap(op, image, kernel)])
    emitter.flag_if_not_finite(result)
    return [tf.reshape(result, kernel)]
