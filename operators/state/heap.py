"""Finds the objects that others can reach, which is how tracing tells old objects from new ones."""

import gc
import logging
import types
import weakref
from collections.abc import Container, Iterable
from typing import Any

import tensorflow as tf

from ..base.tf_private import BaseFunction


class Machinery:
    """An object of ours that holds none of the user's state."""


_ATOMS = frozenset([int, float, bool, str, bytes, complex, type(None)])
LEAVES = (
    Machinery, type, types.ModuleType, types.FrameType, types.CodeType, types.TracebackType, weakref.ref,
    logging.Logger, tf.Tensor, tf.Variable, tf.Graph, tf.Operation, tf.data.Dataset, tf.DType, tf.distribute.Strategy,
    BaseFunction, tf.types.experimental.ConcreteFunction,
)  # fmt: skip


def explore(roots: Iterable[Any], found: dict[int, Any], known: Container[int] = ()) -> dict[int, Any]:
    """Add to `found`, by id, what `roots` reach without passing through `found` or `known`."""
    level = list(roots)
    while level:
        inner, children = [], []
        for value in level:
            kind = type(value)
            if kind in _ATOMS or id(value) in found or id(value) in known:
                continue
            found[id(value)] = value
            if kind is types.FunctionType:
                children += [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__]
            elif not issubclass(kind, LEAVES):
                inner.append(value)
        level = children + gc.get_referents(*inner)
    return found
