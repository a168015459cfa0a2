"""Shortens Keras's loops around a step: it cuts batches out of arrays directly, and runs quick callbacks at once.

Keras's own `tf.data` pipeline takes longer to start than a small model takes for an epoch, and its threads compete
with the step for the cores. This module has all our uses of Keras's private API for that.
"""

import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..operators.base import tf_iterators, tf_private
from ..operators.base.tf_private import Tensor
from ..optimiser.target import has_gpu
from .iterators import Filled, is_plain_eager, packer

#: Another version may cut or shuffle its batches in another way, and so is left alone.
_CHECKED_VERSION = "3.16."
_TRAINER = "keras.src.backend.tensorflow.trainer"
#: The owner, the name and the original of each function that is replaced.
_patched: list[tuple[object, str, object]] = []


def patch() -> None:
    """Importing TensorFlow imports Keras."""
    if _TRAINER in sys.modules and sys.modules["keras"].__version__.startswith(_CHECKED_VERSION):
        _replace(sys.modules[_TRAINER].TFEpochIterator, "__init__", _begin_epochs)
        _replace(sys.modules[_TRAINER], "potentially_ragged_concat", _concatenate)
        _replace(sys.modules["keras"].callbacks.CallbackList, "_async_dispatch", _dispatch)


def unpatch() -> None:
    while _patched:
        setattr(*_patched.pop())


def _replace(owner: object, name: str, replacement: Callable[..., object]) -> None:
    _patched.append((owner, name, original := vars(owner)[name]))
    setattr(owner, name, lambda *args, **kwargs: replacement(original, *args, **kwargs))


def _concatenate(original: Callable[[list[Tensor]], object], batches: list[Tensor]) -> object:
    """Keras runs several ops on each batch of predictions, only to compare their shapes."""
    are_dense = len(batches) > 1 and all(type(batch) is tf_private.EagerTensor for batch in batches)
    shapes = set(map(tf_private.shape_tuple, batches)) if are_dense else {()}
    are_alike = () not in shapes and len({shape[1:] for shape in shapes}) == 1
    return tf.concat(batches, 0) if are_alike else original(batches)


def _dispatch(original: Callable[..., None], callbacks: Any, action: Callable[..., None], *args: object) -> None:
    """Another thread pays only if the callbacks have to wait for a device, or say that they want one."""
    if has_gpu() or any(getattr(callback, "async_safe", False) for callback in callbacks.callbacks):
        return original(callbacks, action, *args)
    return action(*args)


def _begin_epochs(original: Callable[..., None], epochs: Any, *args: object, **options: object) -> None:
    strategy, own_class = options.get("distribute_strategy"), sys.modules[_TRAINER].TFEpochIterator
    if not args and _may_cut_directly(strategy, options):
        super(own_class, epochs).__init__(**{name: options[name] for name in options.keys() - {"distribute_strategy"}})
        if batches := _Batches.of(epochs.data_adapter):
            epochs._distribute_strategy, epochs._distributed_dataset = strategy, batches
            return
    original(epochs, *args, **options)


def _may_cut_directly(strategy: object, options: dict[str, object]) -> bool:
    """On a GPU, the pipeline prepares the next batch while the device works."""
    is_local = strategy is tf.distribute.get_strategy() and not (tf.distribute.has_strategy() or has_gpu())
    is_simple = options.get("steps_per_execution") == 1 and options.get("shuffle") != "batch"
    adapters = sys.modules["keras.src.trainers.data_adapters.array_data_adapter"]
    are_arrays = adapters.can_convert_arrays([options.get(name) for name in ("x", "y", "sample_weight")])
    return is_local and is_simple and are_arrays and is_plain_eager()


class _Batches:
    """Stands for the dataset that Keras would make of its adapter's arrays."""

    def __init__(self, adapter: Any, arrays: object) -> None:
        self._tensors: list[Tensor] = list(map(tf.convert_to_tensor, tf_iterators.flatten(arrays)))
        # NumPy takes rows several times as quickly as an op does.
        self._arrays = list(map(tf_private.peek, self._tensors))
        self.pack = packer(arrays)
        self.count, self._size = adapter.num_batches, adapter.batch_size
        samples = tf.range(adapter._num_samples, dtype=tf.int64)
        self._order = adapter._tf_shuffle(samples).numpy() if adapter._shuffle else None
        # The adapter goes on to count epochs, which its dataset would not see.
        self.adapter = copy.copy(adapter)
        self.adapter._inputs = self.pack(self._tensors)

    @classmethod
    def of(cls, adapter: Any) -> _Batches | None:
        """None unless the arrays are dense, and this process gets all of them."""
        slicing = sys.modules["keras.src.trainers.data_adapters.array_slicing"]
        arrays = sys.modules["keras"].tree.lists_to_tuples(slicing.convert_to_sliceable(adapter._inputs, "tensorflow"))
        are_dense = all(map(_is_dense, tf_iterators.flatten(arrays)))
        return cls(adapter, arrays) if are_dense and adapter._num_samples and adapter._num_data_shards == 1 else None

    def __iter__(self) -> _BatchIterator:
        return _BatchIterator(self)

    def batch(self, position: int) -> list[Tensor]:
        span = slice(position * self._size, (position + 1) * self._size)
        rows = span if self._order is None else self._order[span]
        return [tf_private.host_tensor(array[rows]) for array in self._arrays]


def _is_dense(array: object) -> bool:
    if isinstance(array, tf_private.EagerTensor):
        return array.dtype.is_numpy_compatible and not array.dtype.is_quantized
    return type(array) is np.ndarray and array.dtype.kind in "biuf"


class _BatchIterator(tf_iterators.Iterator):
    """It becomes an iterator of the real dataset if anything but its next element is asked for, as in a graph."""

    def __init__(self, batches: _Batches) -> None:
        self._batches, self._position = batches, 0

    def __getattr__(self, name: str) -> object:
        batches = self.__dict__.pop("_batches", None)
        if batches is None:
            raise AttributeError(name)
        with tf.init_scope():
            self.__dict__.update(vars(iter(batches.adapter.get_tf_dataset().skip(self._position))))
        return getattr(self, name)

    def _has_batch(self) -> bool:
        return "_batches" in vars(self) and self._position < self._batches.count and is_plain_eager()

    def _take(self) -> list[Tensor]:
        self._position += 1
        return self._batches.batch(self._position - 1)

    def _next_internal(self) -> object:
        return self._batches.pack(self._take()) if self._has_batch() else super()._next_internal()

    def get_next_as_optional(self) -> tf_iterators.Optional:
        return Filled(self._batches.pack, self._take()) if self._has_batch() else super().get_next_as_optional()
