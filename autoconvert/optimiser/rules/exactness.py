"""Rules for ops that XLA computes by another method than TensorFlow's kernel, with errors past rounding."""

import math

import numpy as np
import tensorflow as tf

from ...operators.base.tf_private import Operation
from ..algebra import opaque, quotient
from ..emitter import Emitter, rule
from ..values import Outputs, Padded, Value, dense, known


@rule("Mean")
def mean(emitter: Emitter, op: Operation, value: Value, axes: Value) -> Outputs:
    """XLA multiplies by the reciprocal of the count, so the mean of 41 ones would not be 1."""
    dtype = op.outputs[0].dtype
    if isinstance(value, Padded) or not dtype.is_floating:
        return NotImplemented
    (result,) = emitter.checked_copy(op, [value, axes])
    count = dense(value).shape.num_elements() // max(result.shape.num_elements(), 1)
    if math.log2(count or 1).is_integer():
        return [result]
    total = tf.reduce_sum(opaque(value), np.unique(known(axes)).astype("int32"), op.get_attr("keep_dims"))
    return [quotient(total, opaque(np.array(count, dtype.as_numpy_dtype)))]


@rule("MatrixTriangularSolve")
def triangular_solve(emitter: Emitter, op: Operation, matrix: Value, sides: Value) -> Outputs:
    """XLA multiplies by inverted blocks. That is kept if it leaves a residual as small as substitution does."""
    (solution,) = emitter.checked_copy(op, [matrix, sides])
    triangle = tf.linalg.band_part(dense(matrix), *((-1, 0) if op.get_attr("lower") else (0, -1)))
    residual = tf.matmul(triangle, solution, transpose_a=op.get_attr("adjoint")) - dense(sides)
    scale = tf.matmul(tf.abs(triangle), tf.abs(solution), transpose_a=op.get_attr("adjoint"))
    tolerance = 16 * math.sqrt(triangle.shape[-1]) * np.finfo(solution.dtype.as_numpy_dtype).eps
    emitter.flag_if(tf.abs(residual) > tolerance * tf.reduce_max(scale, -2, keepdims=True))
    return [solution]
