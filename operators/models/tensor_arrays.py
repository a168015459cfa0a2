"""The methods of a `tf.TensorArray`, with the checks that it makes eagerly."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..base import tf_private
from ..base.values import staged_int
from ..datatypes import lists
from ..datatypes.truth import truth
from ..staging.branches import raise_if
from ..state.slots import Flow
from ..state.tracer import active


def _check_fits(array: tf.TensorArray, name: str, operand: object) -> None:
    """A graph's array would grow. Eagerly it raises, and after `unstack` has as many items as it was given."""
    if name == "scatter":
        is_outside = tf.reduce_any(tf.cast(operand, tf.int32) >= array.size())
        return raise_if(
            truth(is_outside), lambda: tf.errors.OutOfRangeError(None, None, "An index is past the array's end.")
        )
    count, size = active().call(len)(operand), tf_private.static_size(array)
    if type(count) is not int or count != size:
        limit = staged_int(array.size()) if size is None else size
        raise_if(count > limit, lambda: ValueError("There are more tensors to unstack than the array holds."))
        tf_private.forget_size(array)


def tensor_array_method(array: tf.TensorArray, name: str, call: Callable[..., object]) -> Callable[..., object]:
    """Eagerly an array is written in place, and takes an index of any integer type."""

    def method(*args: object, **kwargs: object) -> Any:
        active().identities.check_current(array)
        if name in ("read", "write") and args and not isinstance(args[0], int):
            args = (lists.index_tensor(args[0]), *args[1:])
        if name in ("unstack", "scatter") and not array.dynamic_size:
            _check_fits(array, name, args[0] if args else kwargs["value" if name == "unstack" else "indices"])
        result = call(*args, **kwargs)
        if not isinstance(result, tf.TensorArray) or name == "identity":
            return result
        if hasattr(result, "mark_used"):
            result.mark_used()
        active().write(Flow(array), result.flow)
        return array

    return method
