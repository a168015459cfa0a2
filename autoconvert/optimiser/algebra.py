"""Keeps XLA from using identities that hold for real numbers but not for floats.

It would regroup `(x + C) - C`, multiply by a reciprocal to divide, and take `abs(x) >= 0` to be true of NaN.
"""

import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Operation, Tensor
from .program import inner_graphs
from .table import ALIASES, STRUCTURAL
from .values import Value, dense, is_known

_DIVISIONS = frozenset(["RealDiv", "FloorDiv", "DivNoNan", "Xdivy"])
#: XLA rewrites one of the second set, such as a logarithm, if its operand comes from one of the first.
_RECOGNISED = frozenset("Abs Exp Pow RealDiv Reciprocal Rsqrt Sqrt Square SquaredDifference".split())
_REWRITTEN = frozenset("Abs Log Pow RealDiv Reciprocal Rsqrt Sqrt Square".split())
#: It sees through these.
_TRANSPARENT = ALIASES | {"BroadcastTo", "ExpandDims", "Reshape", "Squeeze", "Transpose"}
#: XLA may lose a NaN in these.
_LOSE_NAN = frozenset(["Maximum", "Minimum", "Relu", "Relu6", "Sign"])
#: TensorFlow's kernels give 0 for a zero gradient, even where the derivative is infinite.
_KEEP_ZERO = frozenset(["SqrtGrad", "RsqrtGrad", "ReciprocalGrad"])


def opaque(value: Value) -> Tensor:
    """The tensor of `value`. If that is a float constant, XLA cannot see it."""
    tensor = dense(value)
    return tf_private.optimisation_barrier(tensor) if is_known(value) and tensor.dtype.is_floating else tensor


def _divisor(dividend: Tensor, divisor: Tensor) -> Tensor:
    """This gives the same quotients, and is never a broadcast."""
    return tf.where(tf.math.is_nan(dividend), -divisor, divisor)


def quotient(dividend: Tensor, divisor: Tensor) -> Tensor:
    return dividend / _divisor(dividend, divisor)


def operands(op: Operation, values: Sequence[Value]) -> list[Tensor]:
    if op.type == "Pow" and is_known(values[1]) and np.all(np.mod(values[1], 1) == 0):
        # A whole power may well become a product.
        return [opaque(values[0]), dense(values[1])]
    if op.type == "RealDiv" and is_known(values[1]) and np.all(np.isin(values[1], 2.0 ** np.arange(1, 32))):
        # Its reciprocal is exact.
        return [opaque(values[0]), dense(values[1])]
    needed = STRUCTURAL.get(op.type, ())
    tensors = [dense(value) if at in needed else opaque(value) for at, value in enumerate(values)]
    if op.type in _DIVISIONS and tensors[1].dtype.is_floating:
        tensors[1] = _divisor(*tensors)
    if op.type == "TopKV2" and tensors[0].dtype.is_floating:
        # XLA sorts -0.0 below 0.0.
        tensors[0] = tf.where(tf.equal(tensors[0], 0), tf.zeros([], tensors[0].dtype), tensors[0])
    return tensors


def _tempts(tensor: Tensor, kind: str) -> bool:
    """Whether XLA might rewrite an op that uses `tensor`, which an op of this kind made."""

    def tempts(user: Operation) -> bool:
        if user.type in _TRANSPARENT:
            return any(_tempts(output, kind) for output in user.outputs)
        if user.type == "Mul":
            return all(operand.op.type in _TRANSPARENT | {kind} for operand in user.inputs)
        return user.type in _REWRITTEN or bool(inner_graphs(user))

    # The user of a branch's or a function's result is not known here.
    return any(map(tempts, tensor.consumers())) or any(tensor is output for output in tensor.graph.outputs)


def result(op: Operation, values: Sequence[Value], inputs: Sequence[Tensor], output: Tensor) -> Tensor:
    if not output.dtype.is_floating:
        return output
    if op.type == "Range":
        return tf_private.optimisation_barrier(output)
    if op.type == "Cast" and not inputs[0].dtype.is_floating:
        # XLA would see a constant in it, or make a product with a mask a selection, which loses NaN.
        return output * opaque(np.ones([], output.dtype.as_numpy_dtype))
    if op.type in _KEEP_ZERO:
        return tf.where(tf.equal(inputs[1], 0), inputs[1], output)
    if op.type in _LOSE_NAN:
        unsure = [
            tensor for tensor, value in zip(inputs, values, strict=True) if not is_known(value) or np.isnan(value).any()
        ]
        return functools.reduce(lambda kept, tensor: tf.where(tf.math.is_nan(tensor), tensor, kept), unsure, output)
    if op.type in ("OnesLike", "ZerosLike"):
        return tf.fill(output.shape, opaque(np.array(op.type == "OnesLike", output.dtype.as_numpy_dtype)))
    if (op.type in _RECOGNISED or (op.type == "Mul" and values[0] is values[1])) and _tempts(op.outputs[0], op.type):
        # Unlike a barrier, this is fused with its neighbours.
        return tf.where(tf.math.is_nan(output), tf.constant(np.nan, output.dtype), output)
    return output
