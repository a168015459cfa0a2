"""TensorFlow's lists of tensors, whose ops each want to be told what an item is."""

from collections.abc import Sequence

import tensorflow as tf

from . import tf_private
from .tf_private import Tensor


def _shape_tensor(shape: tf.TensorShape) -> Tensor:
    return tf.constant(-1 if shape.rank is None else [-1 if size is None else size for size in shape], tf.int32)


def _described(items: Tensor, spec: tf.TensorSpec) -> dict[str, object]:
    return {"input_handle": items, "element_shape": _shape_tensor(spec.shape), "element_dtype": spec.dtype}


def empty(spec: tf.TensorSpec) -> Tensor:
    return tf_private.empty_list(_shape_tensor(spec.shape), spec)


def from_rows(tensor: Tensor) -> Tensor:
    return tf.raw_ops.TensorListFromTensor(tensor=tensor, element_shape=_shape_tensor(tensor.shape[1:]))


def from_items(items: Sequence[Tensor | None], spec: tf.TensorSpec) -> Tensor:
    """None leaves an item unset."""
    result = tf.raw_ops.TensorListReserve(
        element_shape=_shape_tensor(spec.shape), num_elements=len(items), element_dtype=spec.dtype
    )
    for position, item in enumerate(items):
        result = result if item is None else put(result, position, item)
    return result


def push(items: Tensor, item: Tensor) -> Tensor:
    return tf.raw_ops.TensorListPushBack(input_handle=items, tensor=item)


def pop(items: Tensor, spec: tf.TensorSpec) -> tuple[Tensor, Tensor]:
    return tf.raw_ops.TensorListPopBack(**_described(items, spec))


def get(items: Tensor, position: object, spec: tf.TensorSpec) -> Tensor:
    return tf.raw_ops.TensorListGetItem(index=position, **_described(items, spec))


def put(items: Tensor, position: object, item: Tensor) -> Tensor:
    return tf.raw_ops.TensorListSetItem(input_handle=items, index=position, item=item)


def stack(items: Tensor, spec: tf.TensorSpec) -> Tensor:
    return tf.raw_ops.TensorListStack(**_described(items, spec))


def unstack(items: Tensor, spec: tf.TensorSpec) -> list[Tensor]:
    """Call eagerly."""
    length = int(tf.raw_ops.TensorListLength(input_handle=items))
    if length and spec.shape.is_fully_defined() and spec.dtype != tf.variant:
        return tf.raw_ops.Unpack(value=stack(items, spec), num=length)
    return [get(items, position, spec) for position in range(length)]


def of_array(array: tf.TensorArray) -> Tensor:
    if tf_private.is_graph_array(array):
        return tf_private.flow_of(array)
    return from_items(tf_private.eager_items(array), tf.TensorSpec(array.element_shape, array.dtype))


def fill_array(array: tf.TensorArray, items: Tensor) -> None:
    if tf_private.is_graph_array(array):
        tf_private.set_flow(array, items)
    else:
        tf_private.eager_items(array)[:] = unstack(items, tf.TensorSpec(array.element_shape, array.dtype))
