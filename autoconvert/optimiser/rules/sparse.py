"""Rules for ops that XLA lacks, and that a running sum or a scatter can stand in for while they are small."""

import numpy as np
import tensorflow as tf

from ...operators.base.tf_private import Operation
from ..costs import SCATTER
from ..emitter import Emitter, rule
from ..kernels import check_accepted
from ..table import DTYPES, outside
from ..values import Outputs, Padded, Unsupported, Value, dense, known

#: Later ops work on as many rows as a mask could select, which only small masks make up for.
_LARGEST_MASK = 512


@rule("Where")
def where(emitter: Emitter, op: Operation, mask: Value) -> Outputs:
    mask = dense(mask)
    size = mask.shape.num_elements()
    if mask.dtype != tf.bool or not (mask.shape.rank and 0 < size <= _LARGEST_MASK):
        raise Unsupported("the size of its result varies too much")
    flat = tf.reshape(mask, [-1])
    counts = tf.cumsum(tf.cast(flat, tf.int32))
    places = np.argwhere(np.ones(mask.shape))
    rows = tf.where(flat, counts - 1, -1)
    return [Padded(tf.math.unsorted_segment_sum(places, rows, size), 0, counts[-1])]


@rule("DenseBincount")
def bincount(emitter: Emitter, op: Operation, values: Value, size: Value, weights: Value) -> Outputs:
    values, weights = dense(values), dense(weights)
    if values.shape.rank != 1 or op.get_attr("binary_output") or weights.dtype not in DTYPES:
        raise Unsupported("it counts by rows, or only notes presence")
    check_accepted(op, [values, size, weights])
    emitter.flag_if(values < 0)
    emitter.cost.add_kernel(op, emitter.repeats * values.shape[0] * SCATTER)
    terms = weights if weights.shape.num_elements() else tf.ones_like(values, weights.dtype)
    return [tf.math.unsorted_segment_sum(terms, values, known(size))]


@rule("SparseTensorDenseMatMul")
def product(emitter: Emitter, op: Operation, indices: Value, values: Value, shape: Value, matrix: Value) -> Outputs:
    values, matrix, height = dense(values), dense(matrix), op.outputs[0].shape[0]
    if op.get_attr("adjoint_a") or op.get_attr("adjoint_b") or height is None:
        raise Unsupported("it is transposed, or its shape depends on values")
    if values.dtype not in (tf.float32, tf.float64) or dense(indices).shape != [*values.shape, 2]:
        raise Unsupported("TensorFlow's kernel may reject it")
    sizes = [height, matrix.shape[0]]
    emitter.flag_if(tf.reduce_any(outside(dense(indices), sizes)) | tf.reduce_any(dense(shape) != sizes))
    emitter.cost.add_kernel(op, emitter.repeats * values.shape[0] * matrix.shape[1] * SCATTER)
    rows, columns = tf.unstack(dense(indices), axis=1)
    return [tf.math.unsorted_segment_sum(values[:, None] * tf.gather(matrix, columns), rows, height)]
