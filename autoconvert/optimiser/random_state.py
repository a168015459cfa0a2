"""Moves the state of each random op out of its kernel and into a variable, so that all plans share one stream."""

import functools
import secrets

import numpy as np
import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.tf_private import Operation, Tensor
from ..operators.graphs.ordering import draws_random_numbers
from .copying import Copier
from .program import all_operations
from .table import PHILOX

#: These give the numbers of the stateful op, which counts in the same way.
_STATELESS = {
    "RandomUniform": tf.raw_ops.StatelessRandomUniformV2,
    "RandomStandardNormal": tf.raw_ops.StatelessRandomNormalV2,
    "TruncatedNormal": tf.raw_ops.StatelessTruncatedNormalV2,
}


class _Stream:
    """A counter and a key, in a variable."""

    def __init__(self, seed: int, second_seed: int) -> None:
        self._start, self._seeding = np.array([0, second_seed, seed], np.int64), tf_private.random_seeding()
        self.handle = tf_private.hidden_variable(self._start)

    def rewind_if_seeded(self) -> None:
        """`tf.random.set_seed` starts every stream again."""
        if self._seeding is not tf_private.random_seeding():
            self._seeding = tf_private.random_seeding()
            tf.raw_ops.AssignVariableOp(resource=self.handle, value=self._start)


@functools.lru_cache(maxsize=4096)
def _seeded_stream(kind: str, dtype: tf.DType, seed: int, second_seed: int) -> _Stream:
    """Every graph numbers its ops' seeds from 0, so ops with equal seeds would repeat each other unless they share."""
    return _Stream(seed, second_seed)


def keeps_its_numbers(op: Operation) -> bool:
    """Whether no program could tell the op's own stream from the one that replaces it."""
    return op.type in (*_STATELESS, "RandomUniformInt") or not (op.get_attr("seed") or op.get_attr("seed2"))


class RandomState(Copier):
    def __init__(self, shares_seeds: bool) -> None:
        self._shares_seeds = shares_seeds
        self.streams: dict[Operation, _Stream] = {}

    def looks_inside(self, op: Operation) -> bool:
        return any(map(draws_random_numbers, all_operations([op])))

    def copy_op(self, op: Operation, inputs: list[Tensor]) -> list[Tensor]:
        if op.device:
            return super().copy_op(op, inputs)
        if op.type in _STATELESS:
            return [_STATELESS[op.type](shape=inputs[0], dtype=op.outputs[0].dtype, **self._generator(op, inputs[0]))]
        if op.type == "RandomUniformInt":
            shape, low, high = inputs
            generator = self._generator(op, shape)
            return [tf.raw_ops.StatelessRandomUniformIntV2(shape=shape, minval=low, maxval=high, **generator)]
        if op.type == "RandomShuffle":
            return [tf.raw_ops.StatelessShuffle(value=inputs[0], **self._generator(op, tf.shape(inputs[0])))]
        if op.type == "Multinomial":
            (logits, count), state = inputs, self._advance(op, 1)
            seed, dtype = state[:2] + state[1:] * [0, 2**32], op.outputs[0].dtype
            return [tf.raw_ops.StatelessMultinomial(logits=logits, num_samples=count, seed=seed, output_dtype=dtype)]
        return super().copy_op(op, inputs)

    def _generator(self, op: Operation, shape: Tensor) -> dict[str, object]:
        sizes = tf.get_static_value(shape)
        count = tf.reduce_prod(tf.cast(shape, tf.int64)) if sizes is None else abs(int(sizes.prod()))
        counter, key = tf.split(tf.bitcast(self._advance(op, count), tf.uint64), [2, 1])
        return {"key": key, "counter": counter, "alg": PHILOX}

    def _advance(self, op: Operation, count: object) -> Tensor:
        if op not in self.streams:
            seeds = op.get_attr("seed"), op.get_attr("seed2")
            if any(seeds):
                kind = op.type, op.outputs[0].dtype
                self.streams[op] = _seeded_stream(*kind, *seeds) if self._shares_seeds else _Stream(*seeds)
            else:
                self.streams[op] = _Stream(secrets.randbits(63), secrets.randbits(63))
        delta = tf.constant(count, tf.uint64) if isinstance(count, int) else tf.cast(count, tf.uint64)
        return tf.raw_ops.RngReadAndSkip(resource=self.streams[op].handle, alg=PHILOX, delta=delta)
