"""The one way in which every export traces a function and describes its parameters."""

import dataclasses
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..frontend.conversion import convert_for_tracing, options_for
from ..operators.base import tf_private
from ..operators.base.tf_private import Tensor
from ..operators.base.tracebacks import hide_our_frames
from ..operators.boundary.results import for_library
from ..operators.staging.checks import Failure
from ..tracing.recording import run_for_others


def as_specs(description: object) -> Any:
    """A nest of `TensorSpec`s, from a nest of those and of dtypes, which stand for scalars."""

    def as_spec(leaf: object) -> tf.TensorSpec:
        try:
            return leaf if isinstance(leaf, tf.TensorSpec) else tf.TensorSpec([], tf.as_dtype(leaf))
        except TypeError:
            raise TypeError(f"A parameter must be described by a TensorSpec or a dtype, not by {leaf!r}.") from None

    return tf.nest.map_structure(as_spec, description)


@dataclasses.dataclass
class Captured:
    #: Placeholders, nested as the specs were.
    arguments: list[Any]
    result: Any
    failures: dict[str, Failure]


def capture(function: Callable[..., Any], specs: list[Any]) -> Captured:
    """Convert `function`, and trace it into the default graph."""
    options = options_for(recursive=True, features=None)
    arguments = tf.nest.map_structure(tf_private.placeholder, specs)
    # The function may change the containers that it is given.
    copies = tf.nest.map_structure(lambda tensor: tensor, arguments)
    try:
        with run_for_others(convert_for_tracing(function, options), options, copies, {}) as (tracer, value):
            return Captured(arguments, for_library(value), tracer.errors.failures)
    except Exception as error:
        raise hide_our_frames(error)  # noqa: B904


def checked_tensor(value: Any, spec: tf.TensorSpec, path: str) -> Tensor:
    """`value` as a tensor that fits `spec`, or a `TypeError` that says why it is not one."""
    expected = f"`{path}` must be a {spec.dtype.name} tensor of shape {spec.shape}"
    is_array = isinstance(value, (np.ndarray, np.generic))
    if is_array and not np.can_cast(value.dtype, spec.dtype.as_numpy_dtype, "same_kind"):
        raise TypeError(f"{expected}, but its dtype is {value.dtype}.")
    try:
        tensor = tf.convert_to_tensor(value, spec.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{expected}, but it is {reprlib.repr(value)}.") from error
    if not spec.shape.is_compatible_with(tensor.shape):
        raise TypeError(f"{expected}, but its shape is {tensor.shape}.")
    may_wrap = spec.dtype.is_integer and not tf.is_tensor(value) and tf.executing_eagerly()
    if may_wrap and not np.array_equal(tensor, value):
        raise TypeError(f"{expected}, but {reprlib.repr(value)} does not fit in that dtype.")
    return tensor
