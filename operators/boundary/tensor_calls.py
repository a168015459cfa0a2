"""Calls into TensorFlow and Keras, which get tensors in place of our stand-ins."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..base import tf_private
from ..base.errors import ConversionError, needs_value
from ..base.libraries import package_of
from ..base.predicates import has_staged_items, is_tensor
from ..base.values import Choice, Staged, StagedArray, StagedScalar, options_of, scalar_kind
from ..datatypes import lists
from ..datatypes.shapes import StagedShape
from ..staging.choices import on_options
from ..staging.roots import barrier
from ..staging.tensors import accepts, to_tensor
from ..state import structures
from ..state.tracer import Tracer, current


def call_with_tensors(tracer: Tracer, function: Any, args: tuple, kwargs: dict[str, object], is_staged: bool) -> object:
    package = package_of(function)
    if getattr(function, "__name__", "") in ("set_shape", "ensure_shape", "TensorSpec"):
        args, kwargs = structures.map_leaves(
            lambda leaf: leaf.static if isinstance(leaf, StagedShape) else leaf, (args, kwargs)
        )
    given = args, kwargs
    if is_staged and tracer.can_break and "numpy_ops" in (getattr(function, "__module__", None) or ""):
        raise needs_value("a value, to give it NumPy's dtype,")
    if is_staged:
        # TensorFlow's ops ask a staged number for the dtype that they want. Other libraries need a tensor.
        is_op = package == "tensorflow" and not isinstance(getattr(function, "__self__", function), tf.Module)
        if not is_op:
            args, kwargs = _mapped(functools.partial(_as_weak_number, [*args, *kwargs.values()]), args, kwargs)
        args, kwargs = _mapped(functools.partial(_lowered, keep_staged=is_op, dtype=kwargs.get("dtype")), args, kwargs)
    with barrier(tracer):
        try:
            result = function(*args, **kwargs)
        except (TypeError, ValueError, ConversionError) as error:
            retry = package == "tensorflow" and _with_matching_dtypes(args, kwargs, error)
            retry = retry or _with_arrays_cast(function, *given, error)
            if not retry:
                raise
            result = function(*retry[0], **retry[1])
    return _as_eager_result(tracer, function, result)


def _as_weak_number(arguments: list[object], value: object) -> object:
    """Keras gives a Python number the dtype of a tensor beside it, if both are floats or both are ints."""
    if type(value) is not StagedScalar or value.kind not in (int, float):
        return value
    dtypes = (tf.as_dtype(other.dtype) for other in arguments if is_tensor(other))  # type: ignore[attr-defined]
    alike = [dtype for dtype in dtypes if (dtype.is_integer if value.kind is int else dtype.is_floating)]
    return to_tensor(value, alike[0]) if alike else value


def _as_eager_result(tracer: Tracer, function: object, result: object) -> object:
    """Eagerly `assign` returns the variable and `tf.print` returns None. TensorFlow 1 needs the op, to run it."""
    settled = tf_private.settled(result)
    is_assignment = settled is not result
    if not tf_private.orders_stateful_ops(tracer.graph):
        is_nested = tf_private.default_graph() is not tracer.graph
        return tf.convert_to_tensor(result) if is_assignment and is_nested else result
    if is_assignment and isinstance(owner := getattr(function, "__self__", None), tf.Variable):
        return owner
    return None if isinstance(result, tf.Operation) else settled


def _with_matching_dtypes(args: tuple, kwargs: dict[str, Any], error: Exception) -> tuple[tuple, dict[str, Any]] | None:
    """Eagerly a number takes the dtype of any tensor beside it; in a graph, only that of one before it."""
    values = [*args, *kwargs.values()]
    mismatched = "does not match type" in str(error) or "Tensor conversion requested" in str(error)
    if any(callable(value) and not isinstance(value, Staged) for value in values):
        return None

    def is_loose(value: object) -> bool:
        return type(value) is StagedScalar or (mismatched and type(value) in (int, float))

    def convert(value: object) -> Any:
        if not is_loose(value):
            return value
        kind = scalar_kind(value)
        dtypes = [tf.as_dtype(other.dtype) for other in values if is_tensor(other) and (mismatched or kind is float)]
        return to_tensor(value, next((dtype for dtype in dtypes if accepts(dtype, kind)), None))

    return _mapped(convert, args, kwargs) if any(map(is_loose, values)) else None


def _with_arrays_cast(function: object, args: tuple, kwargs: dict[str, object], error: Exception) -> Any:
    """Eagerly an op gives an array the dtype of a tensor beside it."""
    values: list[Any] = [getattr(function, "__self__", None), *args, *kwargs.values()]
    dtypes = [tf.as_dtype(value.dtype) for value in values if is_tensor(value)]
    has_callback = any(callable(value) and not isinstance(value, Staged) for value in values)
    if not dtypes or has_callback or StagedArray not in map(type, values) or isinstance(error, ConversionError):
        return None
    return _mapped(lambda it: _lowered(it, dtype=dtypes[0] if type(it) is StagedArray else None), args, kwargs)


def _mapped(
    function: Callable[[object], object], args: tuple, kwargs: dict[str, object]
) -> tuple[tuple, dict[str, Any]]:
    return tuple(map(function, args)), {key: function(value) for key, value in kwargs.items()}


def _lowered(value: object, keep_staged: bool = False, dtype: object = None) -> object:
    """`value` with tensors in place of its stand-ins."""
    if type(value) is Choice:
        return on_options(value, lambda option: to_tensor(_lowered(option, dtype=dtype), dtype))
    if type(value) is StagedArray:
        return tf.convert_to_tensor(value, dtype_hint=dtype)
    if type(value) is StagedScalar:
        return value if keep_staged else to_tensor(value, dtype)
    if has_staged_items(value):
        return lists.stacked(value, dtype)
    if isinstance(value, StagedShape):
        value = value.sizes
    if isinstance(value, dict):
        return structures.map_leaves(_lowered, value, has_staged_items)
    if not isinstance(value, (list, tuple)):
        return value
    flat = tf.nest.flatten(value)
    if not any(isinstance(leaf, Staged) for leaf in flat):
        return value
    has_float = any(scalar_kind(option) is float for leaf in flat for option in options_of(leaf))
    dtype = dtype or (tf.float32 if has_float else None)
    dtype = next((tf.as_dtype(leaf.dtype) for leaf in flat if is_tensor(leaf)), dtype)
    return structures.assemble(structures.split(value)[0], [_lowered(item, dtype=dtype) for item in value])  # type: ignore


def has_stand_ins(value: object) -> bool:
    return any(isinstance(leaf, Staged) for leaf in tf.nest.flatten(value))


def convert_to_tensor(value: object, dtype: object = None, dtype_hint: object = None) -> Any:
    dtype = None if dtype is None else tf.as_dtype(dtype)
    return tf.convert_to_tensor(_lowered(value, dtype=dtype or dtype_hint), dtype, dtype_hint)


def _sequence_to_tensor(value: object, dtype: object = None, name: str | None = None, as_ref: bool = False) -> object:
    """For a list that meets a tensor in an operator, as in `logits + [bias, 0.0]`."""
    if current.tracer is None or not has_stand_ins(value):
        return NotImplemented
    return convert_to_tensor(value, dtype)


tf.register_tensor_conversion_function((list, tuple), _sequence_to_tensor, priority=98)
