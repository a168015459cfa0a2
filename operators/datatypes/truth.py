"""Python's truth test, for values that may not be known while tracing."""

from typing import Any

import tensorflow as tf

from ..base.errors import needs_value
from ..base.predicates import is_symbolic
from ..base.tf_private import Tensor
from ..base.values import Choice, StagedArray, StagedScalar, holds, is_choice_of_constants
from ..staging.branches import distribute, raise_if
from ..state.tracer import current
from .lists import length_of


def truth(value: Any) -> bool | StagedScalar:
    if value is True or value is False:
        return value
    tracer = current.tracer
    if tracer is None:
        return bool(value)
    kind = type(value)
    if kind is StagedScalar:
        return value if value.kind is bool else StagedScalar(_nonzero(value.tensor), bool)
    if kind is Choice:
        return holds(value, bool) if is_choice_of_constants(value) else distribute(value, truth)
    if is_symbolic(value) or kind is StagedArray:
        return StagedScalar(_tensor_truth(tf.convert_to_tensor(value)), bool)
    tracer.read_length(value)
    if (length := length_of(value)) is not None:
        return StagedScalar(length > 0, bool)
    for name in ("__bool__", "__len__"):
        if method := tracer.special_method(value, name):
            return truth(method())
    return bool(value)


def python_bool(value: object) -> bool:
    """The test of a statement that cannot be staged."""
    result = truth(value)
    if isinstance(result, StagedScalar):
        fix = "consume this generator with a `for` loop, a comprehension, `list` or `sum`, which can be staged."
        raise needs_value("a condition's value", fix=fix)
    return result


def _tensor_truth(tensor: Tensor) -> Tensor:
    """An empty tensor is false."""
    if tensor.shape.rank == 0:
        return _nonzero(tensor)
    size = tensor.shape.num_elements()
    message = "The truth value of an array with more than one element is ambiguous. Use tf.reduce_any or tf.reduce_all."
    raise_if(StagedScalar(tf.size(tensor) > 1, bool) if size is None else size > 1, lambda: ValueError(message))
    return tf.reduce_any(_nonzero(tensor))


def _nonzero(tensor: Tensor) -> Tensor:
    if tensor.dtype == tf.bool:
        return tensor
    return tf.not_equal(tensor, "" if tensor.dtype == tf.string else tf.zeros([], tensor.dtype))
