"""What is known of each op under XLA: safe, or safe with a check. An op that is neither here nor has a rule is never
compiled. A rule does its own checking.

Each op is in one of these two:
- `ELEMENTWISE`, if it works item by item and has no attribute that its kernel may reject. It can then have a varying
  axis, and be vectorised.
- `STRUCTURAL`, for any other. For a varying axis it needs a rule in `rules/padding.py` or `rules/rows.py`.

It may also be in these:
- `CHECKS`. A check takes the op and its operands, and returns a bool tensor of any shape, or None. True means that XLA
  might now differ from TensorFlow's kernel. Such an op is not compiled for empty operands.
- `FINITE_RESULTS`, if XLA differs only where the result is not finite.
- `LIMITS`, if some attributes or sizes differ or are slow.
- `BATCHED`, if a loop that has it may be vectorised.

`kernels.py` rules out what the real kernel rejects. `algebra.py` corrects a result where that is cheaper than a check,
and `penalties.py` has the ops that XLA runs more slowly.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base.tf_private import Operation, Tensor

#: XLA computes narrower floats with extra precision, and its complex functions have other branch cuts.
DTYPES = frozenset([tf.float32, tf.float64, tf.int32, tf.int64, tf.uint8, tf.bool])
#: The keys and counters of random generators are not computed with.
STORED_DTYPES = DTYPES | {tf.uint32, tf.uint64}
#: The number of the one random algorithm on which XLA and the kernels agree.
PHILOX = 1


def _by_op(groups: dict[object, str]) -> dict[str, Any]:
    return {kind: entry for entry, kinds in groups.items() for kind in kinds.split()}


ELEMENTWISE = frozenset(
    """Abs Add AddN AddV2 Acos Asin Atan Atan2 BitwiseAnd BitwiseOr BitwiseXor Cast Ceil Cos Cosh DivNoNan Elu
    EluGrad Equal Erf Erfc Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual Invert IsFinite IsInf IsNan
    LeakyRelu LeakyReluGrad LeftShift Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum
    Mul MulNoNan Neg NotEqual OnesLike Pow RealDiv Reciprocal ReciprocalGrad Relu Relu6 Relu6Grad ReluGrad
    RightShift Rint Round Rsqrt RsqrtGrad SelectV2 Selu Sigmoid SigmoidGrad Sign Sin Sinh Softplus
    SoftplusGrad Softsign Sqrt SqrtGrad Square SquaredDifference Sub Tan Tanh TanhGrad Xlogy ZerosLike
    Acosh Asinh Atanh Digamma Erfinv Inv Lgamma SeluGrad SoftsignGrad Xdivy Xlog1py""".split()
)
REDUCTIONS = frozenset(["All", "Any", "ArgMax", "ArgMin", "Max", "Mean", "Min", "Prod", "Sum"])
PRODUCTS = frozenset(["MatMul", "BatchMatMulV2", "BatchMatMulV3"])
_PIVOTING = ["LogMatrixDeterminant", "MatrixInverse", "MatrixSolve"]
SOLVERS = frozenset(["Cholesky", "MatrixTriangularSolve", *_PIVOTING])
ALIASES = frozenset(["Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot", "PlaceholderWithDefault"])
#: The other ops, each with the positions of the operands that XLA needs as constants.
STRUCTURAL = _by_op({
    (): """AvgPool BiasAdd BiasAddGrad Bitcast Bucketize CheckNumerics Conv2D Cross DepthToSpace DepthwiseConv2dNative
        Diag DiagPart Einsum EnsureShape GatherNd L2Loss LogSoftmax LowerBound MaxPool MaxPoolGrad Pack ReverseSequence
        Select Softmax SoftmaxCrossEntropyWithLogits SpaceToDepth SparseSoftmaxCrossEntropyWithLogits Squeeze
        TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate Unpack UpperBound""",
    (0,): "AvgPoolGrad Conv2DBackpropInput Fill Split",
    (1,): """BroadcastTo Conv2DBackpropFilter Cumprod Cumsum ExpandDims MirrorPad MirrorPadGrad OneHot Pad PadV2 Reshape
        ReverseV2 Tile TopKV2 Transpose""",
    (2,): "GatherV2 InTopKV2 MatrixSetDiagV3 ScatterNd UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentSum",
    (-1,): "ConcatV2",
    (1, 2): "BatchToSpaceND MatrixBandPart MatrixDiagPartV3 Roll Slice SpaceToBatchND SplitV",
    (0, 1, 2): "Range",
    (1, 2, 3): "StridedSlice",
    (0, 1, 2, 3): "StridedSliceGrad",
    (1, 2, 3, 4): "MatrixDiagV3",
}) | dict.fromkeys(REDUCTIONS, (1,)) | dict.fromkeys(PRODUCTS | SOLVERS, ())  # fmt: skip
#: Integer arithmetic on shapes, which is compiled only if it can be done while compiling.
FOLDED = frozenset(
    ["BroadcastArgs", "BroadcastGradientArgs", "ConcatOffset", "DynamicStitch", "InvertPermutation", "ListDiff"]
)

Check = Callable[..., Tensor | None]


def _any_nan(op: Operation, tensor: Tensor, *others: object) -> Tensor | None:
    return tf.math.is_nan(tensor) if tensor.dtype.is_floating else None


def not_finite(tensor: Tensor) -> Tensor:
    """XLA sums floats several times as fast as it reduces bools. A sum that overflows costs only a fallback."""
    return ~tf.math.is_finite(tf.reduce_sum(tensor))


def _not_finite(op: Operation, *tensors: Tensor) -> Tensor | None:
    flags = [not_finite(tensor) for tensor in tensors if tensor.dtype.is_floating]
    return tf.stack(flags) if flags else None


def _either(*flags: Tensor | None) -> Tensor:
    return tf.stack([tf.reduce_any(flag) for flag in flags if flag is not None])


def _unsorted(op: Operation, rows: Tensor, values: Tensor) -> Tensor:
    """XLA counts the smaller items, where the kernel bisects."""
    return _either(~(rows[:, :-1] <= rows[:, 1:]), _any_nan(op, rows), _any_nan(op, values))


def _scatter_extreme(op: Operation, tensor: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return _either(_outside_nd(op, tensor, indices), _any_nan(op, tensor), _any_nan(op, updates))


def _segment_extreme(op: Operation, data: Tensor, segments: Tensor, count: Tensor) -> Tensor:
    return _either(segments >= tf.cast(count, segments.dtype), _not_finite(op, data))


def _first_not_finite(op: Operation, gradient: Tensor, features: Tensor) -> Tensor | None:
    return _not_finite(op, gradient)


def _filter_not_finite(op: Operation, *operands: Tensor) -> Tensor | None:
    return _not_finite(op, operands[1])


def _nan_or_limit(op: Operation, tensor: Tensor, axis: Tensor) -> Tensor | None:
    """The kernel starts its search from the dtype's finite limit."""
    return tf.math.is_nan(tensor) | tf.equal(tf.abs(tensor), tensor.dtype.max) if tensor.dtype.is_floating else None


def _ill_conditioned(op: Operation, matrix: Tensor, *others: Tensor) -> Tensor:
    """XLA uses another factorisation, whose rounding errors such a matrix magnifies, and raises for no singular one."""
    inverse = tf.linalg.inv(matrix)
    first, second = (tf.reduce_sum(tf.square(part), [-2, -1]) for part in (matrix, inverse))
    return tf.reduce_any(~(first * second < (1e6 if matrix.dtype == tf.float32 else 1e16))) | _not_finite(
        op, matrix, *others
    )


def _has_short_rows(op: Operation, rows: Tensor, values: Tensor) -> bool:
    return rows.shape[-1] <= 256


def _has_few_plain_boundaries(op: Operation, tensor: Tensor) -> bool:
    """XLA compares with every boundary, where the kernel bisects. They differ on one that is NaN or denormal."""
    sizes = np.abs(op.get_attr("boundaries"))
    return len(sizes) <= 32 and bool(np.all((sizes == 0) | (sizes >= np.finfo(np.float32).tiny)))


def _has_short_shifts(op: Operation, tensor: Tensor, shifts: Tensor, axes: Tensor) -> bool:
    """XLA adds them up in 32 bits."""
    return np.abs(tf.get_static_value(shifts), dtype=float).sum() < 2**30


def _is_small(op: Operation, matrix: Tensor, *others: Tensor) -> bool:
    """XLA factorises with a loop over the columns, which only small matrices make up for."""
    return matrix.shape[-1] <= 16


def _division(op: Operation, dividend: Tensor, divisor: Tensor) -> Tensor | None:
    if divisor.dtype.is_floating:
        return _not_finite(op, dividend, divisor, dividend / divisor)
    constant = tf.get_static_value(divisor)
    if constant is not None and (constant > 0).all():
        return None
    return tf.equal(divisor, 0) | (tf.equal(dividend, dividend.dtype.min) & (divisor < 0))


def _power(op: Operation, base: Tensor, exponent: Tensor) -> Tensor | None:
    return (exponent < 0) | (exponent > 62) if exponent.dtype.is_integer else None


def _shift(op: Operation, value: Tensor, count: Tensor) -> Tensor:
    return (count < 0) | (count >= 8 * count.dtype.size)


def _cast(op: Operation, tensor: Tensor) -> Tensor | None:
    target = op.outputs[0].dtype
    if not (tensor.dtype.is_floating and target.is_integer):
        return None
    return ~((tensor > float(target.min - 1)) & (tensor < float(target.max)))


def outside(indices: Tensor, sizes: object) -> Tensor:
    return (indices < 0) | (indices >= tf.cast(sizes, indices.dtype))


def _outside_nd(op: Operation, tensor: Tensor, indices: Tensor, *others: object) -> Tensor:
    return outside(indices, tensor.shape[: indices.shape[-1]].as_list())


def _scatter_update(op: Operation, tensor: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Of two updates to one place, TensorFlow's kernel keeps the last and XLA may keep either."""
    flag = tf.reduce_any(_outside_nd(op, tensor, indices))
    rows = tf.reshape(indices, [-1, indices.shape[-1]])
    if rows.shape[0] > 1:
        counts = tf.scatter_nd(rows, tf.ones(rows.shape[:1], tf.int32), tensor.shape[: indices.shape[-1]].as_list())
        flag |= tf.reduce_any(counts > 1)
    return flag


CHECKS: dict[str, Check] = {
    **dict.fromkeys(["Bucketize", "Max", "Min", "TopKV2"], _any_nan),
    **dict.fromkeys(["ArgMax", "ArgMin"], _nan_or_limit),
    **dict.fromkeys(["CheckNumerics", "EluGrad", "MaxPool", "MaxPoolGrad"], _not_finite),
    **dict.fromkeys(["Conv2D", "Conv2DBackpropInput", "DepthwiseConv2dNative"], _filter_not_finite),
    "Conv2DBackpropFilter": lambda op, images, sizes, gradient: _not_finite(op, gradient),
    **dict.fromkeys(_PIVOTING, _ill_conditioned),
    "Erf": lambda op, tensor: ~(tf.abs(tensor) < 1e10) if tensor.dtype == tf.float64 else None,
    **dict.fromkeys(["FloorDiv", "FloorMod"], _division),
    **dict.fromkeys(["LeftShift", "RightShift"], _shift),
    **dict.fromkeys(["GatherNd", "TensorScatterAdd", "TensorScatterSub"], _outside_nd),
    "TensorScatterUpdate": _scatter_update,
    **dict.fromkeys(["ReluGrad", "Relu6Grad"], _first_not_finite),
    "MatrixTriangularSolve": lambda op, matrix, sides: (
        tf.reduce_any(tf.equal(tf.linalg.diag_part(matrix), 0)) | _not_finite(op, matrix, sides)
    ),
    "SoftmaxCrossEntropyWithLogits": lambda op, logits, labels: _not_finite(op, 2 * logits, labels),
    **dict.fromkeys(["LowerBound", "UpperBound"], _unsorted),
    **dict.fromkeys(["TensorScatterMax", "TensorScatterMin"], _scatter_extreme),
    **dict.fromkeys(["UnsortedSegmentMax", "UnsortedSegmentMin"], _segment_extreme),
    "InTopKV2": lambda op, scores, targets, k: _either(outside(targets, scores.shape[1]), _not_finite(op, scores)),
    "ReverseSequence": lambda op, tensor, lengths: outside(lengths, tensor.shape[op.get_attr("seq_dim")] + 1),
    "SeluGrad": lambda op, gradient, outputs: _either(tf.equal(outputs, 0), _not_finite(op, gradient, outputs)),
    "Pow": _power,
    "Cast": _cast,
    "GatherV2": lambda op, tensor, indices, axis: outside(indices, tensor.shape[int(tf.get_static_value(axis))]),
    "ScatterNd": lambda op, indices, updates, shape: outside(indices, shape[: indices.shape[-1]]),
    "UnsortedSegmentSum": lambda op, data, segments, count: segments >= tf.cast(count, segments.dtype),
    "SparseSoftmaxCrossEntropyWithLogits": lambda op, logits, labels: _either(
        outside(labels, logits.shape[-1]), _not_finite(op, logits)
    ),
}
#: These are checked by their result, which must be finite.
FINITE_RESULTS: dict[str, Callable[..., Tensor]] = {
    "Softmax": lambda rows: rows[..., :1],
    "Cholesky": lambda factor: tf.math.log(tf.linalg.diag_part(factor)),
}
FINITE_RESULTS |= _by_op({tf.identity: "Cumprod DepthwiseConv2dNative MatrixTriangularSolve Prod RsqrtGrad"})
#: Whether the op may be compiled at all, given its attributes and the shapes of its operands.
LIMITS: dict[str, Callable[..., bool]] = {
    "TopKV2": lambda op, *operands: op.get_attr("sorted"),
    "MaxPoolGrad": lambda op, *operands: op.get_attr("padding") == b"VALID",
    **dict.fromkeys(["LowerBound", "UpperBound"], _has_short_rows),
    "Bucketize": _has_few_plain_boundaries,
    "Roll": _has_short_shifts,
    "OneHot": lambda op, indices, *others: indices.dtype != tf.uint8,
    **dict.fromkeys(_PIVOTING, _is_small),
}
#: The ops that a vectorised loop may have. TensorFlow's batched forms of some others mix up axes or iterations.
BATCHED = ELEMENTWISE | ALIASES | REDUCTIONS | PRODUCTS | FOLDED | frozenset(
    """Assert BroadcastTo ConcatV2 Const Cumsum Einsum ExpandDims Fill GatherV2 If LogSoftmax NoOp OneHot Pack Pad
    Placeholder Range Rank ReadVariableOp Reshape ResourceGather ReverseV2 Shape Size Slice Softmax Split Squeeze
    StatelessIf StridedSlice TensorListGetItem TensorListLength TensorListSetItem Tile Transpose Unpack""".split()
)  # fmt: skip


def moves_bits(op: Operation) -> bool:
    """Whether the op may have any of the stored dtypes."""
    is_integer_cast = op.type == "Cast" and op.inputs[0].dtype.is_integer and op.outputs[0].dtype.is_integer
    return is_integer_cast or op.type in ("Bitcast", "SplitV", "StridedSlice")
