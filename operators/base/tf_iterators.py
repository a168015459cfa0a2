"""The uses of the private API of TensorFlow's iterators that `install()` needs."""

from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf
from tensorflow.python.data.ops import iterator_ops, optional_ops
from tensorflow.python.data.util import nest

from .tf_private import Tensor, executor

Iterator: TypeAlias = iterator_ops.OwnedIterator
Optional: TypeAlias = optional_ops._OptionalImpl
flatten, pack_sequence_as = nest.flatten, nest.pack_sequence_as
original_next, original_next_as_optional = Iterator._next_internal, Iterator.get_next_as_optional


def patch(get_next: Callable[[Iterator], object], get_next_as_optional: Callable[[Iterator], Optional]) -> None:
    Iterator._next_internal, Iterator.get_next_as_optional = get_next, get_next_as_optional


def unpatch() -> None:
    patch(original_next, original_next_as_optional)


def handle_of(iterator: Iterator) -> Tensor:
    return iterator._iterator_resource


def element_op(kind: str, device: str, specs: list[tf.TensorSpec], count: int) -> Callable[[Tensor], list[Tensor]]:
    """An op that gives `count` tensors for elements with these specs, with its attributes worked out once."""
    shapes = [spec.shape.as_list() if spec.shape.rank is not None else None for spec in specs]
    attributes = "output_types", [spec.dtype.as_datatype_enum for spec in specs], "output_shapes", shapes
    execute = executor(kind, attributes, count)
    return lambda source: execute([source], device)
