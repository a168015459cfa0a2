"""Rules for tensor lists and optionals. A list becomes a buffer of fixed capacity, and overflowing it sets the flag."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from ...operators.base import tf_private
from ...operators.base.tf_private import Operation, Tensor
from ..emitter import Emitter, rule
from ..table import outside
from ..values import Buffer, Option, Outputs, Padded, Size, Unsupported, Value, dense, grown, int32, is_known, known


def _buffer(value: Value) -> Buffer:
    if not isinstance(value, Buffer):
        raise Unsupported("its list comes from outside")
    return value


def _data(buffer: Buffer, item_shape: Any) -> Tensor:
    """The rows of `buffer`, which are zeros of `item_shape` if none has been written."""
    if buffer.data is not None:
        return buffer.data
    shape = known(item_shape)
    if shape == -1 or -1 in shape:
        raise Unsupported("the shape of its list's items is not known")
    return tf.zeros([buffer.capacity, *shape], buffer.dtype)


def _length(value: Value) -> Any:
    return np.int32(value) if is_known(value) else value


def _write(buffer: Buffer, position: object, item: Any, length: object) -> Buffer:
    item = dense(item)
    data = _data(buffer, np.array(item.shape.as_list(), int))
    if data.shape[1:] != item.shape:
        raise Unsupported("its list's items differ in shape")
    data = grown(data, 0, max(buffer.capacity, int(position) + 1 if is_known(position) else 1))
    updated = tf_private.dynamic_update(data, item[None], [position] + [0] * item.shape.rank)
    return Buffer(buffer.dtype, data.shape[0], length, updated)


def _read(emitter: Emitter, buffer: Buffer, position: object, item_shape: object) -> Tensor:
    data = _data(buffer, item_shape)
    data = grown(data, 0, max(buffer.capacity, 1))
    return emitter.fixed_slice(data, [position] + [0] * (data.shape.rank - 1), [1, *data.shape[1:]])[0]


@rule("EmptyTensorList")
def empty(emitter: Emitter, op: Operation, shape: Value, limit: Value) -> Outputs:
    if known(limit) != -1 or op.get_attr("element_dtype") == tf.variant:
        raise Unsupported("its list holds lists, or has a limit")
    return [Buffer(op.get_attr("element_dtype"), 0, 0)]


@rule("TensorListReserve")
def reserve(emitter: Emitter, op: Operation, shape: Value, count: Value) -> Outputs:
    item_bytes = op.get_attr("element_dtype").size * (np.abs(shape).prod() if is_known(shape) else 1)
    capacity = int(count) if is_known(count) else emitter.room(op, int(item_bytes))
    emitter.flag_if(outside(dense(int32(count)), capacity + 1))
    return [Buffer(op.get_attr("element_dtype"), max(capacity, 0), int32(count))]


@rule("TensorListFromTensor")
def from_tensor(emitter: Emitter, op: Operation, value: Value, shape: Value) -> Outputs:
    if isinstance(value, Padded) and value.axis == 0:
        return [Buffer(value.data.dtype, value.capacity, value.length, value.masked(0))]
    data = dense(value)
    return [Buffer(data.dtype, data.shape[0], data.shape[0], data)]


@rule("TensorListLength")
def length(emitter: Emitter, op: Operation, items: Value) -> Outputs:
    return [_length(_buffer(items).length)]


@rule("TensorListElementShape")
def element_shape(emitter: Emitter, op: Operation, items: Value) -> Outputs:
    data = _buffer(items).data
    return [np.array(-1 if data is None else data.shape[1:].as_list(), op.outputs[0].dtype.as_numpy_dtype)]


@rule("TensorListPushBack")
def push(emitter: Emitter, op: Operation, items: Value, item: Value) -> Outputs:
    buffer = _buffer(items)
    if not is_known(buffer.length):
        if not emitter.loop_depth:
            buffer = dataclasses.replace(buffer, capacity=buffer.capacity + 1)
            buffer.data = None if buffer.data is None else grown(buffer.data, 0, buffer.capacity)
        emitter.flag_if(buffer.length >= buffer.capacity)
    return [_write(buffer, buffer.length, item, buffer.length + 1)]


@rule("TensorListPopBack")
def pop(emitter: Emitter, op: Operation, items: Value, shape: Value) -> Outputs:
    buffer = _buffer(items)
    last = buffer.length - 1
    emitter.flag_if(dense(last) < 0)
    return [dataclasses.replace(buffer, length=last), _read(emitter, buffer, last, shape)]


@rule("TensorListGetItem")
def get_item(emitter: Emitter, op: Operation, items: Any, index: Size, shape: Value) -> Outputs:
    emitter.flag_if(outside(dense(index), _buffer(items).length))
    return [_read(emitter, items, int32(index), shape)]


@rule("TensorListSetItem")
def set_item(emitter: Emitter, op: Operation, items: Value, index: Value, item: Value) -> Outputs:
    buffer, position = _buffer(items), int32(index)
    length = buffer.length
    if op.get_attr("resize_if_index_out_of_bounds"):
        # A gap might show rows that were popped.
        emitter.flag_if(dense(position) > length)
        is_fixed = is_known(length) and is_known(position)
        length = max(length, position + 1) if is_fixed else tf.maximum(length, position + 1)
        emitter.flag_if(
            outside(dense(position), max(buffer.capacity, position + 1) if is_known(position) else buffer.capacity)
        )
    else:
        emitter.flag_if(outside(dense(position), length))
    written = _write(buffer, position, item, length)
    if buffer.data is None:
        written.only_item = position, dense(item)
    return [written]


@rule("AddN")
def add(emitter: Emitter, op: Operation, *lists: Value) -> Outputs:
    """The gradient of reading an item is a list with only that item, which a loop adds to its total."""
    if op.outputs[0].dtype != tf.variant:
        return NotImplemented
    total, *others = map(_buffer, lists)
    for other in others:
        emitter.flag_if(tf.not_equal(total.length, other.length))
        if other.only_item:
            position, item = other.only_item
            old = _read(emitter, total, position, np.array(item.shape.as_list(), int))
            total = _write(total, position, _sum(old, item), total.length)
        elif other.data is not None:
            capacity = max(total.capacity, other.capacity)
            data = _data(total, np.array(other.data.shape[1:].as_list(), int))
            data = _sum(grown(data, 0, capacity), grown(other.data, 0, capacity))
            total = Buffer(total.dtype, capacity, total.length, data)
    return [total]


def _sum(one: Tensor, other: Tensor) -> Tensor:
    if one.shape != other.shape or not one.dtype.is_floating:
        raise Unsupported("its lists' items differ in shape")
    return one + other


@rule("TensorListStack")
def stack(emitter: Emitter, op: Operation, items: Value, shape: Value) -> Outputs:
    buffer = _buffer(items)
    data = _data(buffer, shape)
    if op.get_attr("num_elements") != -1:
        emitter.flag_if(tf.not_equal(buffer.length, op.get_attr("num_elements")))
    if is_known(buffer.length):
        return [data[: buffer.length]]
    if not op.outputs[0].shape[1:].is_fully_defined():
        # TensorFlow's kernel fails if no item tells it the shape.
        emitter.flag_if(tf.equal(buffer.length, 0))
    return [Padded(data, 0, buffer.length)]


@rule("TensorListConcatV2")
def concatenate(emitter: Emitter, op: Operation, items: Value, shape: Value, leading: Value) -> Outputs:
    buffer = _buffer(items)
    data = _data(buffer, shape)
    if data.shape.rank < 2 or op.outputs[1].consumers():
        raise Unsupported("the lengths of its items are used")
    emitter.flag_if(tf.equal(buffer.length, 0))
    rows, length = tf.reshape(data, [data.shape[0] * data.shape[1], *data.shape[2:]]), buffer.length * data.shape[1]
    return [rows[:length] if is_known(length) else Padded(rows, 0, length), None]


@rule("ZerosLike")
def zeros_like(emitter: Emitter, op: Operation, value: Value) -> Outputs:
    if isinstance(value, Buffer):
        return [dataclasses.replace(value, data=None if value.data is None else tf.zeros_like(value.data))]
    if isinstance(value, Option):
        return [Option(value.values and [tf.zeros_like(dense(item)) for item in value.values])]
    return [None] if value is None else NotImplemented


@rule("OptionalFromValue")
def optional(emitter: Emitter, op: Operation, *values: Value) -> Outputs:
    return [Option(list(values))]


@rule("OptionalNone")
def no_optional(emitter: Emitter, op: Operation) -> Outputs:
    return [None]


@rule("OptionalGetValue")
def optional_value(emitter: Emitter, op: Operation, option: Value) -> Outputs:
    if not (isinstance(option, Option) and option.values):
        raise Unsupported("its optional comes from outside")
    return option.values
