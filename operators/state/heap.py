"""Finds the objects that others can reach, which is how tracing tells old objects from new ones."""

import gc
import itertools
import logging
import operator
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


def explore(
    roots: Iterable[Any], found: dict[int, Any], known: Container[int] = (), closed: Container[str] = ()
) -> dict[int, Any]:
    """Add to `found`, by id, what `roots` reach without passing through `found`, `known` or the `closed` packages."""
    level = list(roots)
    while level:
        inner, children = [], []
        # A vocabulary may have millions of items.
        for value in itertools.compress(level, map(operator.not_, map(_ATOMS.__contains__, map(type, level)))):
            kind = type(value)
            if id(value) in found or id(value) in known:
                continue
            found[id(value)] = value
            if kind is types.FunctionType:
                children += [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__]
            elif not (issubclass(kind, LEAVES) or (closed and str(kind.__module__).partition(".")[0] in closed)):
                inner.append(value)
        level = children + gc.get_referents(*inner)
    return found
