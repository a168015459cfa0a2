"""Reads and writes items while tracing, by keys and indices that the graph may decide."""

import collections
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .base.errors import cannot_store_in_array, needs_value
from .base.tf_private import unwrapped
from .base.values import (
    UNBOUND,
    Choice,
    Staged,
    Volatile,
    Weak,
    has_rows,
    holds,
    is_composite,
    is_symbolic,
    is_tensor,
    narrowed,
)
from .datatypes import lists
from .datatypes.shapes import Shape
from .datatypes.truth import truth
from .staging.branches import branch
from .staging.choices import on_each_option, on_options, present
from .staging.tensors import to_tensor
from .state import volatile
from .state.hidden_state import read_deeply
from .state.slots import Attribute, Item, Position, contents_slot
from .state.structures import is_staged
from .state.tracer import Tracer, active


def get_item(owner: Any, key: Any) -> Any:
    kind = type(owner)
    if is_tensor(owner) or is_composite(owner):
        return _with_tensor_key(key, lambda key: owner[key])
    if kind is Choice:
        return on_options(owner, lambda option: get_item(option, key))
    if Volatile in (kind, type(key)):
        return volatile.derived(get_item, [owner, key])
    tracer = active()
    if method := tracer.special_method(owner, "__getitem__"):
        return method(key)
    if isinstance(owner, collections.UserDict) and not hasattr(owner, "__missing__"):
        owner = tracer.read(Attribute(owner, "data"))
    if isinstance(owner, dict):
        return with_python_key(owner, key, lambda key: _dict_item(tracer, owner, key))
    tracer.read_contents(owner)
    if not isinstance(owner, lists.SEQUENCES):
        read_deeply(tracer, owner)
    if isinstance(owner, lists.SEQUENCES) and (has_rows(owner) or lists.is_staged_index(key)):
        return lists.get_item(owner, key)
    if any(map(lists.is_staged_index, key if type(key) is tuple else [key])):
        if isinstance(owner, np.ndarray):
            is_fancy = is_tensor(key) and key.shape.rank and key.dtype.is_integer
            return tf.gather(owner, key % len(owner)) if is_fancy else get_item(tf.constant(owner), key)
        if isinstance(owner, (str, range, tf.TensorShape, Shape)) and not isinstance(key, slice):
            return lists.get_item(list(owner), key)
    return owner[key]


def _with_tensor_key(key: Any, use: Callable[[Any], Any]) -> Any:
    """Call `use` with the weak numbers in an index made tensors."""
    parts = list(key) if type(key) is tuple else [key]
    if Choice in map(type, parts):
        return on_each_option(parts, lambda *chosen: _with_tensor_key(chosen if type(key) is tuple else chosen[0], use))
    bounds = [
        bound for part in parts for bound in ((part.start, part.stop, part.step) if isinstance(part, slice) else [part])
    ]
    dtype = next((bound.dtype for bound in bounds if is_symbolic(bound) and bound.dtype.is_integer), tf.int32)

    def convert(value: Any) -> Any:
        if isinstance(value, slice):
            return slice(convert(value.start), convert(value.stop), convert(value.step))
        if type(value) is Choice:
            return lists.index_tensor(value)
        if type(value) is Weak:
            return to_tensor(value, dtype)
        return volatile.escape(value)

    parts = list(map(convert, parts))
    return use(tuple(parts) if type(key) is tuple else parts[0])


def with_python_key(mapping: dict, key: Any, use: Callable[[Any], Any]) -> Any:
    """Call `use` with whichever of the dict's keys a staged `key` turns out to equal."""
    if type(key) is Choice:
        return on_options(key, lambda option: with_python_key(mapping, option, use))
    if type(key) is not Weak:
        return use(key)
    active().read_contents(mapping)

    def among(candidates: list[Any]) -> Any:
        if not candidates:
            return use(MissingKey())
        first, *rest = candidates
        return branch(truth(key == first), lambda: use(first), lambda: among(rest))

    return among([candidate for candidate in mapping if isinstance(candidate, (int, float, str))])


class MissingKey:
    """A staged key that equals none of a dict's own."""

    def __repr__(self) -> str:
        return "<a key that a tensor decided>"


def _dict_item(tracer: Tracer, owner: dict, key: Any) -> Any:
    def missing() -> Any:
        if factory := getattr(owner, "default_factory", None):
            set_item(owner, key, default := tracer.call(factory)())
            return default
        if hasattr(owner, "__missing__"):
            return tracer.call(owner.__missing__)(key)
        raise KeyError(key)

    return look_up(owner, key, missing)


def look_up(mapping: dict, key: Any, missing: Callable[[], Any]) -> Any:
    value = active().read(Item(unwrapped(mapping), key))
    return branch(holds(value, lambda option: option is UNBOUND), missing, lambda: narrowed(value))


def set_item(owner: Any, key: Any, value: Any) -> None:
    """`UNBOUND` deletes."""
    if type(owner) is Choice:
        return on_options(owner, lambda option: set_item(option, key, value))
    tracer = active()
    key = volatile.escape(key)
    if method := tracer.special_method(owner, "__delitem__" if value is UNBOUND else "__setitem__"):
        return method(key) if value is UNBOUND else method(key, value)
    owner = unwrapped(tracer.read(Attribute(owner, "data")) if isinstance(owner, collections.UserDict) else owner)
    value = volatile.escape(value) if tracer.is_outside(owner) or isinstance(owner, np.ndarray) else value
    if isinstance(owner, dict):
        return with_python_key(owner, key, lambda key: _set_dict_item(tracer, owner, key, value))
    if isinstance(owner, (list, collections.deque)) and (has_rows(owner) or lists.is_staged_index(key)):
        tracer.read_contents(owner)
        if value is UNBOUND and not isinstance(key, slice):
            lists.pop(owner, key)
            return None
        return lists.set_item(owner, key, [] if value is UNBOUND else value)
    if isinstance(owner, np.ndarray) and (is_staged(value) or lists.is_staged_index(key)):
        raise cannot_store_in_array()
    if slot := contents_slot(owner):
        tracer.will_write(slot)
    elif is_staged(value) and tracer.is_outside(owner):
        raise needs_value(f"a value, to store it in a {type(owner).__name__},")
    else:
        read_deeply(tracer, owner)
        tracer.watch([Position(owner)])
    return operator.delitem(owner, key) if value is UNBOUND else operator.setitem(owner, key, value)


def _set_dict_item(tracer: Tracer, owner: dict, key: Any, value: Any) -> None:
    if isinstance(key, MissingKey):
        raise needs_value(
            "a new key of a dict",
            fix="create the keys beforehand, or use a list, `tf.math.bincount`, `tf.unique` or a `tf.lookup` table.",
        )
    slot = Item(owner, key)
    if value is UNBOUND:
        present(tracer.read(slot), lambda: KeyError(key))
        tracer.will_reorder(owner)
    tracer.will_write(slot)
    if value is UNBOUND or isinstance(value, Staged):
        slot.set(value)
    else:
        owner[key] = value
