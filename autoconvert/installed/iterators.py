"""A short way from a dataset's iterator to its next element. TensorFlow's takes longer than a small model's step."""

import functools
import operator
from collections.abc import Callable

import tensorflow as tf

from ..operators.base import tf_iterators, tf_private
from ..operators.base.tf_iterators import Iterator, Optional
from ..operators.base.tf_private import Tensor

type Packer = Callable[[list[Tensor]], object]


def packer(structure: object) -> Packer:
    """What puts tensors in the places of the structure's leaves."""
    if not tf.nest.is_nested(structure):
        return operator.itemgetter(0)
    is_flat = type(structure) is tuple and not any(map(tf.nest.is_nested, structure))
    return tuple if is_flat else functools.partial(tf_iterators.pack_sequence_as, structure)


class _Reader:
    """For an iterator whose elements are made of plain tensors."""

    def __init__(self, iterator: Iterator) -> None:
        self.spec, device = iterator.element_spec, tf_iterators.handle_of(iterator).device
        specs = tf_iterators.flatten(self.spec)
        self.pack = packer(self.spec)
        op = functools.partial(tf_iterators.element_op, device=device, specs=specs)
        self.get_next = op("IteratorGetNext", count=len(specs))
        self.get_optional = op("IteratorGetNextAsOptional", count=1)
        self.get_value = op("OptionalGetValue", count=len(specs))


class Filled(Optional):
    """An optional whose value is already at hand. Without a `real` one, that is made only if something asks for it."""

    def __init__(self, pack: Packer, tensors: list[Tensor], real: Optional | None = None) -> None:
        self._value = functools.partial(pack, tensors)
        self.__dict__.update(vars(real) if real else {})

    def __getattr__(self, name: str) -> object:
        if len(vars(self)) > 1:
            raise AttributeError(name)
        with tf.init_scope():
            self.__dict__.update(vars(tf.experimental.Optional.from_value(self._value())))
        return getattr(self, name)

    def has_value(self, name: str | None = None) -> Tensor:
        return _true() if is_plain_eager() else super().has_value(name)

    def get_value(self, name: str | None = None) -> object:
        return self._value() if is_plain_eager() else super().get_value(name)


@functools.cache
def _true() -> Tensor:
    return tf.constant(True)


def is_plain_eager() -> bool:
    return tf_private.executing_eagerly() and not (tf_private.could_record() or tf_private.device_name())


def _reader(iterator: Iterator) -> _Reader | None:
    if not is_plain_eager() or tf_private.is_asynchronous():
        return None
    # The handle holds it, since whatever saves or copies the iterator looks at the iterator's own attributes.
    handle = tf_iterators.handle_of(iterator)
    if not hasattr(handle, "autoconvert_reader"):
        specs = tf_iterators.flatten(iterator.element_spec)
        is_plain = specs and all(type(spec) is tf.TensorSpec and spec.dtype.is_numpy_compatible for spec in specs)
        handle.autoconvert_reader = _Reader(iterator) if is_plain else None
    return handle.autoconvert_reader


def get_next(iterator: Iterator) -> object:
    if reader := _reader(iterator):
        return reader.pack(reader.get_next(tf_iterators.handle_of(iterator)))
    return tf_iterators.original_next(iterator)


def get_next_as_optional(iterator: Iterator) -> Optional:
    if not (reader := _reader(iterator)):
        return tf_iterators.original_next_as_optional(iterator)
    (variant,) = reader.get_optional(tf_iterators.handle_of(iterator))
    try:
        return Filled(reader.pack, reader.get_value(variant), Optional(variant, reader.spec))
    except tf.errors.InvalidArgumentError:
        # It is empty.
        return Optional(variant, reader.spec)
