"""Calls into code that is not converted: its arguments must be real, and what it reads and changes must be noted."""

import collections
import contextlib
import copy
import dataclasses
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from . import keras_objects, lists, streams, structures, tf_private, volatile
from .arithmetic import on_options
from .branches import raise_if
from .errors import ConversionError, as_eager_would, needs_value
from .hidden_state import read_deeply
from .libraries import TENSOR_LIBRARIES, is_users, package_of
from .roots import barrier
from .shapes import Shape
from .slots import Slot, contents_slot
from .tensors import accepts, to_tensor
from .tracer import Tracer, active, current
from .values import (
    Choice,
    Rows,
    Staged,
    Volatile,
    Weak,
    has_rows,
    is_symbolic,
    is_tensor,
    narrowed,
    options_of,
    scalar_kind,
)

_INERT = frozenset(
    [tf_private.SymbolicTensor, tf_private.EagerTensor, int, float, bool, str, type(None), tf.DType, tf.TensorShape]
)
_CALLBACKS = (types.FunctionType, types.MethodType, functools.partial)
#: These only store or pass on their arguments, so a list of run-time length is safe with them.
_TRANSPARENT = (
    copy.copy,
    copy.deepcopy,
    dataclasses.replace,
    dataclasses.asdict,
    functools.partial,
    types.SimpleNamespace,
    id,
)


def call_library(function: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    tracer = active()
    package = package_of(function)
    keras_objects.watch(tracer, getattr(function, "__self__", function))
    if package in TENSOR_LIBRARIES:
        # What `zip` and its like hold has to be seen, as in `apply_gradients(zip(gradients, variables))`.
        args = tuple(streams.collect(value) if isinstance(value, streams.Stream) else value for value in args)
    if Choice in map(type, tf.nest.flatten([value for value in args if type(value) in (list, tuple)])):
        args = _replace(narrowed, args)
    leaves = list(_leaves(tracer, (*args, *kwargs.values())))
    staged = [leaf for leaf in leaves if isinstance(leaf, Staged)]
    takes_tensors = package in TENSOR_LIBRARIES

    if function is not id and getattr(function, "__name__", "") not in ("__init__", "isinstance", "callable"):
        owner = getattr(function, "__self__", function)
        for value in (*args, *kwargs.values(), *([] if isinstance(owner, (list, dict)) else [owner])):
            if type(value) not in _INERT and not (takes_tensors and value is owner):
                read_deeply(tracer, value)
    if Rows in map(type, args):
        raise lists.unsupported("passing its items as separate arguments")
    if any(type(leaf) is Volatile for leaf in staged):
        plain = functools.partial(_replace, lambda leaf: leaf.value if type(leaf) is Volatile else leaf)
        source = next(leaf for leaf in staged if type(leaf) is Volatile)
        result = call_library(function, *plain((args, kwargs)))
        if takes_tensors or any(isinstance(leaf, (list, dict)) for leaf in args):
            volatile.escape(source)
        return result if takes_tensors or result is None else Volatile(result, source.error)
    if (
        takes_tensors
        and (choice := next((leaf for leaf in staged if type(leaf) is Choice and not _is_number(leaf, args)), None))
        is not None
    ):
        return on_options(
            choice,
            lambda option: call_library(
                function, *_replace(lambda leaf: option if leaf is choice else leaf, (args, kwargs))
            ),
        )
    if Rows in map(type, staged) and not (takes_tensors or _only_stores(function)):
        raise lists.unsupported(f"passing it to `{getattr(function, '__name__', function)}`")
    for leaf in leaves:
        if isinstance(leaf, Iterator) and not (takes_tensors or hasattr(leaf, "write")):
            volatile.advance(tracer, leaf)

    if any(map(_is_callback, leaves)) and (takes_tensors or package == "functools" and function is not functools.wraps):
        args, kwargs = _replace(
            lambda leaf: tracer.scopes[-1].callback(leaf) if _is_callback(leaf) else leaf, (args, kwargs)
        )
    try:
        if takes_tensors:
            return _call_with_tensors(tracer, function, args, kwargs, bool(staged), package)
        with barrier(tracer), _noting_changes(tracer, [*args, *kwargs.values()]):
            return function(*args, **kwargs)
    except (TypeError, ValueError, AttributeError, RuntimeError) as error:
        meaning = as_eager_would(error)
        if meaning is error and staged:
            # Eagerly the argument is a plain value, which the function may well accept.
            raise needs_value(staged[0].description) from error
        raise


def _is_number(choice: Choice, args: tuple) -> bool:
    """An int or a float in a list is converted on its own, to save a branch per combination."""
    return all(choice is not value for value in args) and all(
        scalar_kind(option) in (int, float) for option in choice.options.values()
    )


def _only_stores(function: Any) -> bool:
    is_constructor = isinstance(function, type) and issubclass(function, (BaseException, tuple, dict))
    is_generated = (
        getattr(function, "__name__", "") == "__init__"
        and isinstance(function, types.FunctionType)
        and function.__code__.co_filename == "<string>"
    )
    return (
        is_constructor
        or is_generated
        or getattr(function, "__name__", "") == "_replace"
        or any(function is known for known in _TRANSPARENT)
    )


def _leaves(tracer: Tracer, values: Any) -> Iterator[Any]:
    """What the containers among `values` hold, other than plain tensors and constants. All of it is read."""
    for value in values:
        if type(value) in _INERT:
            continue
        tracer.read_whole(value)
        keras_objects.watch(tracer, value)
        if isinstance(value, (list, tuple, dict, collections.deque)) or structures.is_record(value):
            if parts := structures.split(value):
                yield from _leaves(tracer, parts[1])
        else:
            yield value


def _replace(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to the leaves, and rebuild only the containers in which something changed."""
    parts = isinstance(value, (list, tuple, dict)) and structures.split(value)
    if not parts:
        return function(value)
    kind, children = parts
    replaced = [_replace(function, child) for child in children]
    return (
        value
        if all(new is old for new, old in zip(replaced, children, strict=True))
        else structures.assemble(kind, replaced)
    )


def _is_callback(value: Any) -> bool:
    return isinstance(value, _CALLBACKS) and is_users(getattr(value, "func", value))


@contextlib.contextmanager
def _noting_changes(tracer: Tracer, arguments: list[Any]) -> Iterator[None]:
    """Functions like `heapq.heappush` change their arguments."""
    containers = [tf_private.unwrapped(value) for value in arguments]
    slots: list[Slot] = [
        slot for container in containers if (slot := contents_slot(container)) and not _is_large(container)
    ]
    before = [(slot, slot.get()) for slot in slots]
    yield
    for slot, old in before:
        if not slot.same(old, new := slot.get()):
            slot.set(old)
            tracer.write(slot, new)


def _is_large(container: Any) -> bool:
    return isinstance(container, np.ndarray) and container.nbytes > 2**20


def _call_with_tensors(
    tracer: Tracer, function: Any, args: tuple, kwargs: dict[str, Any], is_staged: bool, package: str
) -> Any:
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
    settled = tf_private.settled(result)
    if not tf_private.orders_stateful_ops(tracer.graph):
        return (
            result if settled is result or tf_private.default_graph() is tracer.graph else tf.convert_to_tensor(result)
        )
    owner = getattr(function, "__self__", None)
    return (
        None
        if isinstance(result, tf.Operation)
        else owner
        if settled is not result and isinstance(owner, tf.Variable)
        else settled
    )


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
    if type(value) is Shape:
        value = value.sizes
    if isinstance(value, dict):
        return _replace(_lowered, value)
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
    return lists.move_first_axis(lists.stacked(values), axis) if has_rows(values) else NotImplemented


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
    id(tf.is_tensor): lambda value: False if isinstance(value, Staged) else NotImplemented,
}
