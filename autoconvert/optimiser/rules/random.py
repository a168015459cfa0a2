"""Rules for random numbers. XLA's Philox gives TensorFlow's bits but makes other floats of them, so we make those."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ...operators.base import tf_private
from ...operators.base.tf_private import Operation, Tensor
from ..costs import DRAW, NORMAL_DRAW
from ..emitter import Emitter, rule
from ..table import PHILOX
from ..values import Handle, Outputs, Unsupported, Value, dense, is_known, known
from .variables import value_of

#: The algorithm that `tf.random.stateless_*` asks for by default.
_AUTOMATIC = 3
#: A generator moves on by this many blocks for each number that it gives.
_BLOCKS = 256
_SCRAMBLING_KEY = 0x02461E29_3EC8F720


def _bits(count: int, key: Tensor, counter: Tensor, dtype: tf.DType = tf.uint32) -> Tensor:
    return tf.raw_ops.StatelessRandomUniformFullIntV2(shape=[count], key=key, counter=counter, alg=PHILOX, dtype=dtype)


def _uniform(count: int, key: Tensor, counter: Tensor, dtype: tf.DType) -> Tensor:
    """The bits are the mantissa of a number between 1 and 2."""
    if dtype == tf.float32:
        return tf.bitcast(_bits(count, key, counter) & 0x7FFFFF | 127 << 23, dtype) - 1
    high, low = tf.unstack(tf.reshape(tf.cast(_bits(2 * count, key, counter), tf.int64), [count, 2]), axis=1)
    return tf.bitcast(tf.bitwise.left_shift(high & 0xFFFFF, 32) | low | 1023 << 52, dtype) - 1


def _normal(count: int, key: Tensor, counter: Tensor, dtype: tf.DType) -> Tensor:
    """Box and Muller's method."""
    pairs = tf.reshape(_uniform(count + count % 2, key, counter, dtype), [-1, 2])
    radius, angle = tf.sqrt(-2 * tf.math.log(tf.maximum(pairs[:, :1], 1e-7))), 2 * math.pi * pairs[:, 1:]
    return tf.reshape(radius * tf.concat([tf.sin(angle), tf.cos(angle)], 1), [-1])[:count]


def _scrambled(seed: Tensor) -> list[Tensor]:
    """The key and the counter for a seed. XLA's own op reads a negative or a wide seed in another way."""
    bits = _bits(4, tf.constant([_SCRAMBLING_KEY], tf.uint64), tf.bitcast(tf.cast(seed, tf.int64), tf.uint64))
    words = tf.bitcast(tf.reshape(bits, [2, 2]), tf.uint64)
    return [words[:1], tf.concat([tf.zeros([1], tf.uint64), words[1:]], 0)]


def _categorical(logits: Tensor, count: int, seed: Tensor, dtype: tf.DType) -> Tensor:
    wide = tf.cast(logits, tf.float64)
    totals = tf.cumsum(tf.exp(wide - tf.reduce_max(wide, 1, keepdims=True)), 1)[:, None]
    key, counter = _scrambled(seed)
    draws = _uniform(logits.shape[0] * count, key, counter, tf.float64)
    return tf.reduce_sum(tf.cast(totals <= tf.reshape(draws, [-1, count, 1]) * totals[..., -1:], dtype), 2)


def _check_agrees(op: Operation, samples: list[object], ours: Callable[..., Tensor]) -> None:
    """A kernel's numbers may depend on its device, and on how it shares the work among threads."""
    with tf.init_scope():
        tensors = list(map(tf_private.eager_tensor, samples))
        try:
            agrees = np.allclose(tf_private.run_op(op, tensors)[0], ours(*tensors), rtol=1e-4, atol=1e-5)
        except tf.errors.OpError:
            agrees = False
    if not agrees:
        raise Unsupported("its kernel draws other numbers")


_MAKERS = {
    "StatelessRandomUniformV2": _uniform,
    "StatelessRandomNormalV2": _normal,
    "StatelessRandomUniformFullIntV2": _bits,
}


@rule(*_MAKERS, "StatelessRandomUniformIntV2")
def draw(
    emitter: Emitter, op: Operation, shape: Any, key: Value, counter: Value, algorithm: Any, *bounds: Any
) -> Outputs:
    sizes, dtype, state = known(shape), op.outputs[0].dtype, [dense(key), dense(counter)]
    if known(algorithm) not in (PHILOX, _AUTOMATIC) or [part.shape for part in state] != [[1], [2]]:
        raise Unsupported("its generator is not Philox")

    def make(shape: object, key: Tensor, counter: Tensor, algorithm: object, *bounds: Tensor) -> Tensor:
        if not bounds:
            return tf.reshape(_MAKERS[op.type](math.prod(sizes), key, counter, dtype), sizes)
        low, high = bounds
        return tf.raw_ops.StatelessRandomUniformIntV2(
            shape=sizes, key=key, counter=counter, alg=PHILOX, minval=low, maxval=high
        )

    limits = [
        np.full(dense(bound).shape, limit, dtype.as_numpy_dtype) for bound, limit in zip(bounds, (3, 999), strict=False)
    ]
    _check_agrees(op, [shape, np.array([5], "uint64"), np.array([7, 9], "uint64"), algorithm, *limits], make)
    emitter.cost.add_kernel(op, emitter.repeats * math.prod(sizes) * (NORMAL_DRAW if "Normal" in op.type else DRAW))
    if bounds and all(map(is_known, bounds)) and np.any(bounds[0] >= bounds[1]):
        raise Unsupported("its range is empty")
    if bounds:
        emitter.flag_if(dense(bounds[0]) >= dense(bounds[1]))
    return [make(shape, *state, algorithm, *map(dense, bounds))]


@rule("StatelessRandomGetKeyCounter")
def key_and_counter(emitter: Emitter, op: Operation, seed: Value) -> Outputs:
    seed = dense(seed)
    _check_agrees(op, [np.full(seed.shape, -7, seed.dtype.as_numpy_dtype)], lambda seed: _scrambled(seed)[0])
    return _scrambled(seed)


@rule("StatelessMultinomial")
def categorical(emitter: Emitter, op: Operation, logits: Value, count: Value, seed: Value) -> Outputs:
    logits, seed, dtype = dense(logits), dense(seed), op.outputs[0].dtype
    if not emitter.target.is_cpu:
        raise Unsupported("its kernel draws by another method on this device")
    if not 0 < known(count) <= 64:
        raise Unsupported("each of its many samples would scan all the classes")
    for value in range(4):
        uneven = np.random.default_rng(value).normal(size=logits.shape).astype(logits.dtype.as_numpy_dtype)
        samples = [uneven, count, np.full(seed.shape, 7 * value, seed.dtype.as_numpy_dtype)]
        _check_agrees(op, samples, lambda logits, _, seed: _categorical(logits, known(count), seed, dtype))
    emitter.flag_if(tf.reduce_any(tf.math.is_nan(logits)) | ~tf.reduce_all(tf.math.is_finite(tf.reduce_max(logits, 1))))
    return [_categorical(logits, known(count), seed, dtype)]


@rule("RngReadAndSkip")
def read_and_skip(emitter: Emitter, op: Operation, handle: Handle, algorithm: Value, count: Value) -> Outputs:
    state = value_of(emitter, handle)
    if known(algorithm) != PHILOX or state.shape != [3] or state.dtype != tf.int64:
        raise Unsupported("its generator is not Philox")
    step = np.int64(count) * _BLOCKS if is_known(count) else tf.cast(dense(count), tf.int64) * _BLOCKS
    emitter.variables[handle] = following = state + step * tf.constant([1, 0, 0], tf.int64)
    # The counter's lower word has wrapped around.
    emitter.flag_if((state[0] < 0) & (following[0] >= 0))
    return [state]
