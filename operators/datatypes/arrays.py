"""NumPy's meaning for an array that the graph holds. What is not here runs in Python."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..base import tf_private
from ..base.errors import needs_value
from ..base.predicates import is_tensor
from ..base.tf_private import Tensor
from ..base.values import LARGE_ARRAY, StagedArray, StagedScalar, staged_scalar
from ..staging.branches import raise_if
from ..staging.checks import fail_unless
from ..state.tracer import active
from .numbers import COMPARISONS
from .shapes import shape_of

_EXACT = (operator.add, operator.sub, operator.mul, operator.truediv, operator.matmul)
_BITWISE = (operator.and_, operator.or_, operator.xor)
#: TensorFlow has all the kernels for these.
_COMPUTED = tuple(map(np.dtype, ["int32", "int64", "float32", "float64", "complex64", "complex128"]))


def result(tensor: Tensor, is_view: bool = False) -> StagedArray:
    """NumPy gives a scalar in place of an array with no axes."""
    if tensor.dtype == tf.string:
        raise needs_value("a NumPy array of strings")
    is_scalar = tensor.shape.rank == 0
    return StagedArray(tensor, is_scalar, is_view and not is_scalar)


def is_operand(value: object) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "biufc"
    return type(value) in (StagedArray, bool, int, float, complex) or (
        type(value) is StagedScalar and value.kind is not str
    )


def _sample(value: object) -> Any:
    """A small value whose type NumPy treats in the same way."""
    if type(value) is StagedScalar:
        return value.kind(1)
    return np.ones(1, value.dtype) if isinstance(value, (StagedArray, np.ndarray, np.generic)) else value


def _cast(value: Any, dtype: np.dtype) -> Tensor:
    if type(value) is StagedScalar and value.kind is int and dtype == np.int32:
        return tf.convert_to_tensor(value, tf.int32)
    return (
        tf.cast(value.tensor, dtype)
        if type(value) in (StagedScalar, StagedArray)
        else tf.constant(np.asarray(value, dtype))
    )


def binary(function: Callable[[Any, Any], Any], left: object, right: object) -> StagedArray:
    samples = _sample(left), _sample(right)
    with np.errstate(all="ignore"):
        dtype = np.result_type(*samples) if function in COMPARISONS else np.result_type(function(*samples))
    if function in COMPARISONS and dtype.kind == "i" and int in map(type, samples):
        # NumPy compares with an int of any size.
        dtype = np.dtype(np.int64)
    is_logic = dtype == np.bool_ and function in (*_BITWISE, operator.eq, operator.ne)
    if not (is_logic or (dtype in _COMPUTED and _is_exact(function, dtype, right))):
        raise needs_value("a NumPy array")
    operands = _cast(left, dtype), _cast(right, dtype)
    _check_shapes(function, *(list(shape_of(operand)) for operand in operands))
    if function is operator.matmul and any(operand.shape.rank < 2 for operand in operands):
        if max(operand.shape.rank for operand in operands) > 2:
            raise needs_value("a NumPy array")
        return result(tf.tensordot(*operands, 1))
    output = COMPARISONS.get(function, function)(*operands)
    if function in (*_EXACT, operator.pow) and active().can_break and active().can_write_back():
        _check_silent(function, operands, output)
    return result(output)


def _check_silent(function: Callable[..., object], operands: tuple[Tensor, Tensor], output: Tensor) -> None:
    """NumPy warns of a NaN or an infinity that finite operands give, and of a scalar int that wraps around."""
    if output.dtype.is_floating:
        if active().observe("NumPy's handling of errors", np.geterr)["under"] != "ignore":
            raise needs_value("a NumPy array, to warn of an underflow,")
        left, right = map(tf.math.is_finite, operands)
        are_finite = tf.reduce_all(left) & tf.reduce_all(right) if function is operator.matmul else left & right
        is_silent = tf.math.is_finite(output) | ~are_finite
    elif output.dtype.is_integer and output.shape.rank == 0:
        is_silent = tf.abs(function(*(tf.cast(it, tf.float64) for it in operands))) < float(output.dtype.max)
    else:
        return
    fail_unless(tf.reduce_all(is_silent), needs_value("a NumPy array, to warn of an overflow or a NaN,"))


def _check_shapes(function: Callable[[Any, Any], Any], left: list[Any], right: list[Any]) -> None:
    """A kernel would raise another type of error than NumPy, for sizes that differ from call to call."""
    if function is operator.matmul and left and right:
        _check_sizes(left.pop(), right.pop(-min(2, len(right))), can_broadcast=False)
        left, right = left[:-1], right[:-1]
    for pair in zip(reversed(left), reversed(right), strict=False):
        _check_sizes(*pair, can_broadcast=True)


def _check_sizes(left: int | StagedScalar, right: int | StagedScalar, can_broadcast: bool) -> None:
    if StagedScalar in (type(left), type(right)):
        first, second = staged_scalar(left).tensor, staged_scalar(right).tensor
        differ = tf.not_equal(first, second)
        if can_broadcast:
            differ &= tf.not_equal(first, 1) & tf.not_equal(second, 1)
        raise_if(StagedScalar(differ, bool), lambda: ValueError("the shapes of the operands do not match"))


def _is_exact(function: Callable[[object, object], object], dtype: np.dtype, right: object) -> bool:
    """Whether TensorFlow's kernel gives NumPy's answer for every value."""
    if function in (operator.floordiv, operator.mod):
        return dtype.kind == "i" and type(right) is int and right > 0
    if function is operator.pow:
        return dtype.kind == "f" or (type(right) is int and right >= 0)
    return function in _EXACT or function in COMPARISONS or function in _BITWISE


def unary(function: Callable[[Any], Any], value: StagedArray) -> StagedArray:
    function(_sample(value))
    return result((tf.identity if function is operator.pos else function)(value.tensor))


def get_item(array: StagedArray, key: Any) -> StagedArray:
    """`key` has tensors in place of stand-ins."""
    tensor, parts = array.tensor, key if type(key) is tuple else (key,)
    if (tensor.shape.num_elements() or 0) * tensor.dtype.size > LARGE_ARRAY and tensor.op.type == "Placeholder":
        # Each call would copy the whole array, to use a part of it.
        raise needs_value("a large NumPy array, to take a part of it,")
    if is_tensor(key) and key.shape.rank and key.dtype.is_integer:
        _check_index(key, array, 0)
        return result(tf.gather(tensor, key % tf.cast(tf.shape(tensor)[0], key.dtype)))
    if not all(map(_is_basic, parts)):
        raise needs_value("a NumPy array")
    indexing = [part for part in parts if part is not None]
    skipped = len(tensor.shape) - len(indexing)
    for at, part in enumerate(indexing):
        if not (part is Ellipsis or isinstance(part, slice)):
            is_after_ellipsis = any(earlier is Ellipsis for earlier in indexing[:at])
            _check_index(part, array, at + skipped * is_after_ellipsis)
    if any(part is Ellipsis for part in parts):
        return StagedArray(tensor[key], is_scalar=False, is_view=True)
    return result(tensor[key], is_view=True)


def _is_basic(part: object) -> bool:
    if is_tensor(part):
        return part.shape.rank == 0 and part.dtype.is_integer  # type: ignore[attr-defined]
    return part is None or part is Ellipsis or type(part) in (int, slice) or isinstance(part, np.integer)


def _check_index(index: Any, array: StagedArray, axis: int) -> None:
    size = sizes(array)[axis]
    if is_tensor(index):
        index, limit = tf.cast(index, tf.int64), staged_scalar(size).tensor
        is_outside: Any = StagedScalar(tf.reduce_any((index < -limit) | (index >= limit)), bool)
    else:
        is_outside = size <= int(index) if index >= 0 else size < -int(index)  # type: ignore[operator]
    if active().can_break and active().can_write_back() and isinstance(is_outside, StagedScalar):
        fail_unless(~is_outside.tensor, needs_value("a NumPy array, to raise its `IndexError`,"))
    else:
        which, known = "" if is_tensor(index) else f" {index}", f" with size {size}" if type(size) is int else ""
        raise_if(is_outside, lambda: IndexError(f"index{which} is out of bounds for axis {axis}{known}"))


def sizes(array: StagedArray) -> tuple[Any, ...]:
    return tuple(shape_of(array.tensor))


def _astype(array: StagedArray, dtype: Any) -> StagedArray:
    if not np.can_cast(array.dtype, dtype, "same_kind") or np.dtype(dtype).kind not in "biufc":
        raise needs_value("a NumPy array")
    # The result is a new array, even if the cast does nothing.
    tensor = tf.identity(tf.cast(array.tensor, np.dtype(dtype)))
    is_narrower = array.dtype.kind == "f" and tensor.dtype.is_floating and tensor.dtype.size < array.dtype.itemsize
    if is_narrower and active().can_break and active().can_write_back():
        _check_silent(operator.pos, (array.tensor, array.tensor), tensor)
    return StagedArray(tensor, array.is_scalar)


def _reshape(array: StagedArray, *shape: object) -> StagedArray:
    shape = tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], (tuple, list)) else shape
    if not array.tensor.shape.is_fully_defined():
        shape_tensor = tf.stack([tf.cast(size, tf.int32) for size in shape]) if shape else tf.constant([], tf.int32)
        count, known = tf.size(array.tensor), tf.abs(tf.reduce_prod(shape_tensor))
        rest = tf.where(tf.reduce_any(shape_tensor < 0), count % tf.maximum(known, 1), count - known)
        raise_if(
            StagedScalar(tf.not_equal(rest, 0), bool), lambda: ValueError("cannot reshape the array to that shape")
        )
    return StagedArray(tf.reshape(array.tensor, [tf.cast(size, tf.int32) for size in shape]), False, is_view=True)


_PROPERTIES: dict[str, Callable[[StagedArray], object]] = {
    "dtype": lambda array: array.dtype,
    "ndim": lambda array: array.tensor.shape.rank,
    "shape": sizes,
    "T": lambda array: result(tf.transpose(array.tensor), is_view=True),
    "astype": lambda array: lambda dtype: _astype(array, dtype),
    "reshape": lambda array: lambda *shape: _reshape(array, *shape),
}


def get_attribute(array: StagedArray, name: str) -> object:
    # This raises eager's error for a name that NumPy does not have.
    getattr(array.dtype.type() if array.is_scalar else _sample(array), name)
    if name not in _PROPERTIES or (array.tensor.dtype == tf.string and name not in ("shape", "ndim")):
        raise array.refusal()
    return _PROPERTIES[name](array)


def _to_tensor(array: StagedArray, dtype: tf.DType | None = None, **ignored: object) -> Tensor:
    """Eagerly an array takes the dtype that is asked for, unless that would drop its fraction."""
    if dtype is None or dtype == array.tensor.dtype:
        return array.tensor
    with tf.init_scope():
        tf_private.eager_tensor(_sample(array), dtype)
    return tf.cast(array.tensor, dtype)


tf.register_tensor_conversion_function(StagedArray, _to_tensor)
