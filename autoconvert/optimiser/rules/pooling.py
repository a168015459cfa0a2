"""Rules for pools whose windows lie side by side. On a CPU, XLA does them far more quickly as reshapes and slices."""

import functools
import itertools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from ...operators.base.tf_private import Operation, Tensor
from ..algebra import opaque, quotient
from ..emitter import Emitter, rule
from ..kernels import check_accepted
from ..values import Outputs, Padded, Value, dense, known
from .convolutions import is_plain_image

#: Past this, the slices are too many.
_LARGEST_WINDOW = 16


def _tiling(emitter: Emitter, op: Operation, image: Any) -> tuple[int, int] | None:
    """The height and width of a pool's windows, if they lie side by side inside the image."""
    if not is_plain_image(emitter, op, image):
        return None
    batch, height, width, depth = window = op.get_attr("ksize")
    _, rows, columns, _ = dense(image).shape
    is_inside = op.get_attr("padding") == b"VALID" or (rows % height, columns % width) == (0, 0)
    is_tiled = window == op.get_attr("strides") and op.get_attr("padding") != b"EXPLICIT" and is_inside
    is_small = batch == depth == 1 and height <= rows and width <= columns and height * width <= _LARGEST_WINDOW
    return (height, width) if is_tiled and is_small else None


def _windows(image: Tensor, height: int, width: int) -> Tensor:
    """With the axes batch, row, row in the window, column, column in the window, and channel."""
    batch, rows, columns, depth = image.shape
    rows, columns = rows // height, columns // width
    return tf.reshape(image[:, : rows * height, : columns * width], [batch, rows, height, columns, width, depth])


def _image(windows: Tensor, shape: tf.TensorShape) -> Tensor:
    """The inverse of `_windows`, with zeros where no window reaches."""
    batch, rows, height, columns, width, depth = windows.shape
    image = tf.reshape(windows, [batch, rows * height, columns * width, depth])
    return tf.pad(image, [(0, full - size) for full, size in zip(shape, image.shape, strict=True)])


def _pixels(windows: Tensor) -> list[Tensor]:
    places = itertools.product(range(windows.shape[2]), range(windows.shape[4]))
    return [windows[:, :, row : row + 1, :, column : column + 1] for row, column in places]


@rule("MaxPool")
def max_pool(emitter: Emitter, op: Operation, image: Value) -> Outputs:
    if not (window := _tiling(emitter, op, image)):
        return NotImplemented
    image = dense(image)
    check_accepted(op, [image])
    emitter.cost.add(op, [image], [image], emitter.repeats)
    pixels = _pixels(_windows(image, *window))
    # The check looks at the result alone, so that the image itself need not be stored.
    total = tf.add_n(pixels)
    result = tf.squeeze(tf.where(tf.math.is_finite(total), functools.reduce(tf.maximum, pixels), total), [2, 4])
    emitter.flag_if_not_finite(result)
    return [result]


@rule("MaxPoolGrad")
def max_pool_gradient(emitter: Emitter, op: Operation, image: Value, pooled: Value, gradient: Value) -> Outputs:
    """The first of the largest pixels in a window gets the gradient."""
    if not (window := _tiling(emitter, op, image)):
        return NotImplemented
    image, gradient = dense(image), dense(gradient)
    check_accepted(op, [image, dense(pooled), gradient])
    emitter.flag_if_not_finite(image)
    emitter.flag_if_not_finite(gradient)
    # TensorFlow's kernel takes as long as about four elementwise ops.
    emitter.cost.add(op, [image], [image], 4 * emitter.repeats)
    windows = _windows(image, *window)
    largest, *others = _pixels(windows)
    place = tf.zeros([], tf.int32)
    for position, pixel in enumerate(others, 1):
        place, largest = tf.where(pixel > largest, position, place), tf.maximum(pixel, largest)
    places = np.arange(len(others) + 1, dtype="int32").reshape(window[0], 1, window[1], 1)
    spread = tf.where(tf.equal(place, places), gradient[:, :, None, :, None], tf.zeros([], gradient.dtype))
    return [_image(spread, image.shape)]


@rule("AvgPool")
def average_pool(emitter: Emitter, op: Operation, image: Value) -> Outputs:
    if not (window := _tiling(emitter, op, image)):
        return NotImplemented
    image = dense(image)
    check_accepted(op, [image])
    emitter.cost.add(op, [image], [image], emitter.repeats)
    return [_share(tf.squeeze(tf.add_n(_pixels(_windows(image, *window))), [2, 4]), window)]


@rule("AvgPoolGrad")
def average_pool_gradient(emitter: Emitter, op: Operation, sizes: Value, gradient: Value) -> Outputs:
    if isinstance(gradient, Padded) or not (window := _tiling(emitter, op, image := _zeros(sizes, gradient))):
        return NotImplemented
    check_accepted(op, [sizes, gradient := dense(gradient)])
    emitter.cost.add(op, [image], [image], emitter.repeats)
    shares = _share(gradient, window)[:, :, None, :, None]
    return [_image(tf.broadcast_to(shares, _windows(image, *window).shape), image.shape)]


def _zeros(sizes: Value, like: Value) -> Tensor:
    return tf.zeros(known(sizes), dense(like).dtype)


def _share(total: Tensor, window: tuple[int, int]) -> Tensor:
    return quotient(total, opaque(np.array(math.prod(window), total.dtype.as_numpy_dtype)))
