"""Questions about any value that converted code may hold: a tensor, a stand-in or a plain object."""

import collections
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from .tf_private import BaseVariable, CompositeTensor, SymbolicTensor, Tensor, executing_eagerly
from .values import (
    Choice,
    StagedArray,
    StagedItems,
    StagedScalar,
)

_IMMUTABLE = (int, str, bytes, range, frozenset, tf.DType, tf.TensorShape, tf.TypeSpec)


def identical(first: Any, second: Any) -> bool:
    """Whether no program could tell the two apart, short of comparing their ids."""
    if first is second:
        return True
    if isinstance(first, tf.Variable) and isinstance(second, tf.Variable):
        return first.handle is second.handle
    if type(first) is not type(second):
        return False
    if isinstance(first, types.FunctionType):
        cells, others = (list(map(id, function.__closure__ or ())) for function in (first, second))
        has_defaults = first.__defaults__ or first.__kwdefaults__
        return first.__code__ is second.__code__ and cells == others and not has_defaults
    if isinstance(first, types.MethodType):
        return first.__self__ is second.__self__ and first.__func__ is second.__func__
    if type(first) is tuple:
        return len(first) == len(second) and all(map(identical, first, second))
    if isinstance(first, (float, complex, np.generic)):
        return repr(first) == repr(second)
    return isinstance(first, _IMMUTABLE) and first == second


def is_variable(value: object) -> bool:
    """Keras's variables are not TensorFlow's, but convert to tensors as they do."""
    return isinstance(value, tf.Variable) or hasattr(type(value), "__tf_tensor__") and hasattr(type(value), "assign")


def is_tensor(value: object) -> bool:
    return isinstance(value, tf.Tensor) or is_variable(value)


def is_symbolic(value: object) -> bool:
    """Whether `value` is a tensor whose contents are not known now."""
    return type(value) is SymbolicTensor or (is_variable(value) and not executing_eagerly())


def is_composite(value: object) -> bool:
    return isinstance(value, CompositeTensor) and not is_variable(value)


def has_staged_items(value: object) -> bool:
    return isinstance(value, (list, tuple, collections.deque)) and StagedItems in map(type, value)


def has_graph_tensors(value: object) -> bool:
    return next(graph_tensors(value), None) is not None


def graph_tensors(value: Any) -> Iterator[Tensor]:
    """The symbolic tensors of a value that is not a container."""
    kind = type(value)
    if kind is StagedScalar or kind is StagedArray:
        yield value.tensor
    elif kind is StagedItems:
        yield value.length
    elif kind is Choice:
        yield value.selector.index
    elif kind is SymbolicTensor:
        yield value
    elif kind is BaseVariable:
        yield from graph_tensors(value.handle)
    elif is_composite(value):
        yield from (part for part in tf.nest.flatten(value, expand_composites=True) if type(part) is SymbolicTensor)
