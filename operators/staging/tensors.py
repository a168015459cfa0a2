"""Turns Python values, staged or not, into tensors as eager execution would."""

import tensorflow as tf

from ..base.tf_private import Tensor
from ..base.values import StagedScalar, overflow, scalar_kind
from .checks import fail_unless

_DEFAULTS = {bool: tf.bool, int: tf.int32, float: tf.float32, str: tf.string}


def accepts(dtype: tf.DType, kind: type | None) -> bool:
    """Whether a Python value of this kind converts to `dtype`."""
    if kind is int and dtype.is_integer:
        return True
    if kind in (int, float):
        return dtype.is_floating or dtype.is_complex
    return dtype == _DEFAULTS.get(kind)  # type: ignore


def to_tensor(value: object, dtype: tf.DType | None = None) -> Tensor:
    """`dtype` is a wish: a value that cannot have it gets its default dtype."""
    kind = scalar_kind(value)
    if kind is None:
        return tf.convert_to_tensor(value, dtype_hint=dtype)
    if dtype is None or not accepts(dtype, kind):
        dtype = None
    if type(value) is not StagedScalar:
        return tf.convert_to_tensor(value, dtype)
    dtype = dtype or _DEFAULTS[kind]
    if dtype == value.tensor.dtype:
        return value.tensor
    source = value.tensor.op
    if source.type == "Cast" and source.inputs[0].dtype == dtype:
        return source.inputs[0]
    result = tf.cast(value.tensor, dtype)
    if dtype.is_integer and not (value.narrow and dtype == tf.int32):
        fits = tf.equal(tf.cast(result, tf.int64), value.tensor)
        fail_unless(tf.reduce_all(fits) if fits.shape.rank else fits, overflow(str(8 * dtype.size)))
    return result


def _convert_staged_scalar(
    value: StagedScalar, dtype: tf.DType | None = None, name: str | None = None, as_ref: bool = False
) -> Tensor:
    if dtype is not None and not accepts(dtype, value.kind):
        raise TypeError(f"Cannot convert a Python {value.kind.__name__} to a tensor of dtype {dtype.name}.")
    return to_tensor(value, dtype)


tf.register_tensor_conversion_function(StagedScalar, _convert_staged_scalar)
