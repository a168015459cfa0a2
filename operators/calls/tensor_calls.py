"""Calls into TensorFlow and Keras, which get tensors in place of our stand-ins."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import streams
from ..base import tf_private
from ..base.errors import ConversionError
from ..base.libraries import package_of
from ..base.values import Choice, Staged, Volatile, Weak, has_rows, is_symbolic, is_tensor, options_of, scalar_kind
from ..datatypes import lists
from ..datatypes.shapes import StagedShape
from ..staging.branches import raise_if
from ..staging.choices import on_options
from ..staging.roots import barrier
from ..staging.tensors import accepts, to_tensor
from ..state import structures, volatile
from ..state.tracer import Tracer, active, current


def call_with_tensors(tracer: Tracer, function: Any, args: tuple, kwargs: dict[str, Any], is_staged: bool) -> Any:
    package = package_of(function)
    if function is tf.is_tensor:
        (value,) = *args, *kwargs.values()
        return not isinstance(value, Staged) and tf.is_tensor(tracer.arguments.original(value))
    if getattr(function, "__name__", "") in ("set_shape", "ensure_shape", "TensorSpec"):
        args, kwargs = structures.map_leaves(
            lambda leaf: leaf.static if isinstance(leaf, StagedShape) else leaf, (args, kwargs)
        )
    if is_staged or function is tf.constant or function is tf.unstack:
        if (special := _SPECIAL.get(id(function))) and (result := special(*args, **kwargs)) is not NotImplemented:
            return result
        # TensorFlow's ops ask a weak number for the dtype that they want. Other libraries need a tensor.
        is_op = package == "tensorflow" and not isinstance(getattr(function, "__self__", function), tf.Module)
        convert = functools.partial(_lowered, keep_weak=is_op, dtype=kwargs.get("dtype"))
        args, kwargs = tuple(map(convert, args)), {key: convert(value) for key, value in kwargs.items()}
    with barrier(tracer):
        try:
            result = function(*args, **kwargs)
        except (TypeError, ValueError, ConversionError) as error:
            retry = package == "tensorflow" and _with_matching_dtypes(args, kwargs, error)
            if not retry:
                raise
            result = function(*retry[0], **retry[1])
    return _as_eager_result(tracer, function, result)


def _as_eager_result(tracer: Tracer, function: Any, result: Any) -> Any:
    """Eagerly `assign` returns the variable and `tf.print` returns None. TensorFlow 1 needs the op, to run it."""
    if tracer.arguments.is_array(result):
        return tf.identity(result)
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

    def is_loose(value: Any) -> bool:
        return type(value) is Weak or (mismatched and type(value) in (int, float))

    def convert(value: Any) -> Any:
        if not is_loose(value):
            return value
        dtypes = (tf.as_dtype(other.dtype) for other in values if is_tensor(other))
        is_like = (
            (lambda dtype: accepts(dtype, scalar_kind(value)))
            if mismatched or value.kind is float
            else (lambda dtype: False)
        )
        return to_tensor(value, next(filter(is_like, dtypes), None))

    return (
        (tuple(map(convert, args)), {key: convert(value) for key, value in kwargs.items()})
        if any(map(is_loose, values))
        else None
    )


def _lowered(value: Any, keep_weak: bool = False, dtype: Any = None) -> Any:
    """`value` with tensors in place of its stand-ins."""
    if type(value) is Choice:
        return on_options(value, lambda option: to_tensor(_lowered(option, dtype=dtype), dtype))
    if type(value) is Volatile:
        return volatile.escape(value)
    if type(value) is Weak:
        return value if keep_weak else to_tensor(value, dtype)
    if has_rows(value):
        return lists.stacked(value, dtype)
    if isinstance(value, StagedShape):
        value = value.sizes
    if isinstance(value, dict):
        return structures.map_leaves(_lowered, value, has_rows)
    if not isinstance(value, (list, tuple)):
        return value
    flat = tf.nest.flatten(value)
    if not any(isinstance(leaf, Staged) for leaf in flat):
        return value
    has_float = any(scalar_kind(option) is float for leaf in flat for option in options_of(leaf))
    dtype = next(
        (tf.as_dtype(leaf.dtype) for leaf in flat if is_tensor(leaf)), dtype or (tf.float32 if has_float else None)
    )
    return structures.assemble(structures.split(value)[0], [_lowered(item, dtype=dtype) for item in value])  # type: ignore


def _stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    if not has_rows(values):
        return NotImplemented
    tensor = lists.stacked(values)
    return lists.move_first_axis(active().stacks.setdefault(id(tensor), tensor), axis)


def _concat(values: Any, axis: Any, name: str | None = None) -> Any:
    return lists.concatenated(values, axis) if has_rows(values) else NotImplemented


def _add_n(inputs: Any, name: str | None = None) -> Any:
    if not has_rows(inputs):
        return NotImplemented
    raise_if(
        Weak(tf.equal(lists.length_of(inputs), 0), bool), lambda: ValueError("tf.add_n needs at least one tensor.")
    )
    return tf.reduce_sum(lists.stacked(inputs), 0)


def _convert(value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None) -> Any:
    dtype = None if dtype is None else tf.as_dtype(dtype)
    return tf.convert_to_tensor(_lowered(value, dtype=dtype or dtype_hint), dtype, dtype_hint)


def _constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Any:
    if not any(isinstance(leaf, Staged) or is_symbolic(leaf) for leaf in tf.nest.flatten(value)):
        return NotImplemented
    tensor = _convert(value, dtype)
    return tensor if shape is None else tf.reshape(tensor, shape) if tensor.shape.rank else tf.fill(shape, tensor)


def _cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    return tf.cast(x.tensor, dtype) if type(x) is Weak and x.kind is int else NotImplemented


def _unstack(value: Any, num: Any = None, axis: int = 0, name: str | None = None) -> Any:
    if num is not None or axis != 0 or not is_symbolic(value) or not value.shape.rank or value.shape[0] is not None:
        return NotImplemented
    return streams.collect(value)


def _ragged(rows: Any, *args: Any, **kwargs: Any) -> Any:
    return lists.ragged(rows) if has_rows(rows) else NotImplemented


def _sequence_to_tensor(value: Any, dtype: Any = None, name: str | None = None, as_ref: bool = False) -> Any:
    """For a list that meets a tensor in an operator, as in `logits + [bias, 0.0]`."""
    if current.tracer is None or not any(isinstance(leaf, Staged) for leaf in tf.nest.flatten(value)):
        return NotImplemented
    return _convert(value, dtype)


tf.register_tensor_conversion_function((list, tuple), _sequence_to_tensor, priority=98)

_SPECIAL: dict[int, Callable[..., Any]] = {
    id(tf.stack): _stack,
    id(tf.concat): _concat,
    id(tf.add_n): _add_n,
    id(tf.convert_to_tensor): _convert,
    id(tf.constant): _constant,
    id(tf.cast): _cast,
    id(tf.unstack): _unstack,
    id(tf.ragged.stack): _ragged,
}
