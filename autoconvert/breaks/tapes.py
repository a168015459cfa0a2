"""A break under a tape leaves `tape.gradient` to Python, where its checks cost more than a small backward pass."""

import functools
from collections.abc import Callable

import tensorflow as tf

from ..operators.base import tf_private


def quick_gradient(method: Callable[..., object]) -> Callable[..., object]:
    """What to call in place of a tape's `gradient`."""
    return functools.partial(_gradient, method)


def _gradient(method: Callable[..., object], /, *args: tf_private.Tensor, **kwargs: object) -> object:
    if len(args) == 2 and not kwargs and type(args[0]) is tf_private.EagerTensor and type(args[1]) is list:
        handles = [tf_private.float_variable_handle(source) for source in args[1]]
        tape: tf.GradientTape = method.__self__  # type: ignore[attr-defined]
        if args[0].dtype.is_floating and all(handle is not None for handle in handles) and tf_private.is_finished(tape):
            return tf_private.take_gradient(tape, args[0], handles, args[1])
    return method(*args, **kwargs)
