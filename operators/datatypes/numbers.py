"""Python's arithmetic on staged numbers."""

import operator
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..base.errors import needs_value
from ..base.tf_private import Tensor
from ..base.values import DTYPES, StagedScalar, is_narrow, overflow, scalar_kind, staged_int, staged_scalar
from ..staging.branches import branch, raise_if
from ..staging.checks import fail_unless
from ..state.tracer import active

COMPARISONS = {
    operator.lt: tf.less, operator.le: tf.less_equal, operator.gt: tf.greater, operator.ge: tf.greater_equal,
    operator.eq: tf.equal, operator.ne: tf.not_equal,
}  # fmt: skip
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_BITWISE = (operator.and_, operator.or_, operator.xor)
#: Checked results stay below this, which leaves a counter room for more steps than any loop will take.
_LIMIT = 2.0**62


def _as(value: object, kind: type) -> Tensor:
    return tf.cast(value.tensor, DTYPES[kind]) if type(value) is StagedScalar else staged_scalar(kind(value)).tensor


def binary(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """`function(left, right)` for two Python scalars, at least one of them staged."""
    kinds = {scalar_kind(left), scalar_kind(right)}
    if str in kinds:
        return _on_strings(function, left, right)
    kind: type = float if float in kinds else int
    if kinds == {bool} and function in (*_BITWISE, operator.eq, operator.ne):
        kind = bool
    if (function in COMPARISONS and kind is float) or (function is operator.truediv and kind is int):
        _check_exact_as_floats(left, right)
    if function in COMPARISONS:
        return StagedScalar(COMPARISONS[function](_as(left, kind), _as(right, kind)), bool)
    if function in (*_BITWISE, operator.lshift, operator.rshift) and kind is float or function is operator.matmul:
        return function(kind(), kind())
    if function in _DIVISIONS:
        raise_if(right == 0, lambda: ZeroDivisionError("division by zero"))
    if function is operator.pow:
        return _power(left, right, kind)
    if function in (operator.lshift, operator.rshift):
        raise_if(right < 0, lambda: ValueError("negative shift count"))
        if function is operator.lshift:
            return left * 2**right
        return StagedScalar(tf.bitwise.right_shift(_as(left, int), _as(right, int)), int, is_narrow(left))
    if function is operator.floordiv and kind is float:
        # Python divides what is left once the remainder is taken off, so `1.0 // 0.1` is 9.
        dividend, divisor = _as(left, float), _as(right, float)
        quotient = tf.round((dividend - dividend % divisor) / divisor)
        fail_unless(tf.math.is_finite(quotient), needs_value("a float, to divide it with no finite result,"))
        return StagedScalar(quotient, float)
    if function is operator.truediv or kind is not int:
        kind = float if function is operator.truediv else kind
        return StagedScalar(function(_as(left, kind), _as(right, kind)), kind)
    return _on_integers(function, left, right)


def _check_exact_as_floats(*numbers: object) -> None:
    """Python compares and divides ints without rounding them first."""
    for number in numbers:
        if scalar_kind(number) is int and not (is_narrow(number) or (type(number) is int and abs(number) <= 2**53)):
            fail_unless(tf.abs(_as(number, int)) <= 2**53, overflow("53"))


def _on_integers(function: Callable[[Any, Any], Any], left: object, right: object) -> StagedScalar:
    result = function(_as(left, int), _as(right, int))
    small = [scalar_kind(value) is bool or is_narrow(value) for value in (left, right)]
    if function not in (operator.add, operator.sub, operator.mul):
        return StagedScalar(result, int, small[1] if function is operator.mod else small[0] and small[1])
    steps = (scalar_kind(value) is bool or (type(value) is int and abs(value) <= 1) for value in (left, right))
    if function is not operator.mul and any(steps):
        return StagedScalar(result, int, all(small) and not (_may_be_at_limit(left) or _may_be_at_limit(right)))
    if not all(small):
        fail_unless(tf.abs(function(_as(left, float), _as(right, float))) < _LIMIT, overflow("64"))
    return StagedScalar(result, int)


def _may_be_at_limit(value: object) -> bool:
    """A counter or a size stays far below 2^31, but a tensor's value need not."""
    source = value.tensor.op if type(value) is StagedScalar else None
    if source is None or source.type != "Cast":
        return False
    origin = source.inputs[0].op
    return not (origin.inputs[0].op if origin.type == "StridedSlice" else origin).type.startswith(
        ("Shape", "Size", "TensorList")
    )


def _power(base: Any, exponent: Any, kind: type) -> object:
    def real() -> StagedScalar:
        if type(exponent) is StagedScalar or exponent < 0:
            raise_if(
                (base == 0) & (exponent < 0), lambda: ZeroDivisionError("0.0 cannot be raised to a negative power")
            )
        if scalar_kind(exponent) is float and (type(base) is StagedScalar or base < 0):
            is_complex = (base < 0) & (exponent % 1 != 0)
            fail_unless(~staged_scalar(is_complex).tensor, needs_value("a complex number"))
        operands = [_as(base, float), _as(exponent, float)]
        result = tf.pow(*operands)
        overflows = tf.math.is_inf(result) & tf.reduce_all(tf.math.is_finite(operands))
        raise_if(StagedScalar(overflows, bool), lambda: OverflowError(34, "Numerical result out of range"))
        return StagedScalar(result, float)

    def whole() -> StagedScalar:
        fail_unless(tf.abs(tf.pow(_as(base, float), _as(exponent, float))) < _LIMIT, overflow("64"))
        return StagedScalar(tf.pow(_as(base, int), _as(exponent, int)), int)

    return real() if kind is float else branch(exponent >= 0, whole, real)


def _on_strings(function: Callable[[object, object], object], left: object, right: object) -> object:
    if scalar_kind(left) is scalar_kind(right):
        if function is operator.add:
            return StagedScalar(_as(left, str) + _as(right, str), str)
        if function in (operator.eq, operator.ne):
            return StagedScalar(COMPARISONS[function](_as(left, str), _as(right, str)), bool)
    elif function not in (operator.mul, operator.mod):
        return function(scalar_kind(left)(), scalar_kind(right)())  # type: ignore
    raise needs_value("a string")


def unary(function: Callable[[Any], Any], value: StagedScalar) -> StagedScalar:
    if value.kind is str or (value.kind is float and function is operator.invert):
        function(value.kind())
    kind = float if value.kind is float else int
    tensor = _as(value, kind)
    return StagedScalar(
        tensor if function is operator.pos else function(tensor), kind, value.narrow or value.kind is bool
    )


def scalar_tensor(value: object) -> Tensor:
    """The tensor of a staged value, or a tensor that Python would accept as a number."""
    if type(value) is StagedScalar:
        if value.kind is str and active().can_break:
            raise needs_value("a string, to read a number from it,")
        return value.tensor
    tensor = tf.convert_to_tensor(value)
    if tensor.shape.rank:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return tensor if tensor.shape.rank == 0 else tf.reshape(tensor, [])


def to_float(value: object) -> StagedScalar:
    # A Python number has no gradient.
    tensor = tf.stop_gradient(scalar_tensor(value))
    return StagedScalar(
        tf.strings.to_number(tensor, tf.float64) if tensor.dtype == tf.string else tf.cast(tensor, tf.float64), float
    )


def to_int(value: Any, rounding: Callable[[Tensor], Tensor] | None = None) -> StagedScalar:
    tensor = scalar_tensor(value)
    if tensor.dtype == tf.string:
        return StagedScalar(tf.strings.to_number(tensor, tf.int64), int)
    if tensor.dtype.is_floating:
        raise_if(StagedScalar(tf.math.is_nan(tensor), bool), lambda: ValueError("cannot convert float NaN to integer"))
        raise_if(
            StagedScalar(tf.math.is_inf(tensor), bool),
            lambda: OverflowError("cannot convert float infinity to integer"),
        )
        tensor = tf.cast(tensor, tf.float64)
        fail_unless(tf.abs(tensor) < _LIMIT, overflow("64"))
        return StagedScalar(tf.cast(rounding(tensor) if rounding else tensor, tf.int64), int)
    if tensor.dtype == tf.uint64:
        fail_unless(tf.cast(tensor, tf.int64) >= 0, overflow("64"))
    return StagedScalar(tensor, int, narrow=True) if is_narrow(value) and value.kind is int else staged_int(tensor)
