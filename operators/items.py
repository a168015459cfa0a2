"""Reads and writes items while tracing, by keys and indices that the graph may decide."""

import collections
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .base.errors import cannot_store_in_array, needs_value
from .base.predicates import has_staged_items, is_composite, is_symbolic, is_tensor
from .base.tf_private import unwrapped
from .base.values import (
    UNBOUND,
    Choice,
    Staged,
    StagedArray,
    StagedScalar,
    holds,
    is_bound,
    narrowed,
    staged_int,
    staged_scalar,
)
from .boundary.policy import admit
from .datatypes import arrays, lists
from .datatypes.shapes import Shape
from .datatypes.truth import truth
from .staging.branches import branch
from .staging.checks import fail_unless
from .staging.choices import on_each_option, on_options, present
from .staging.tensors import to_tensor
from .state.hidden_state import read_deeply
from .state.slots import Attribute, Computed, Element, Item, Position, contents_slot
from .state.structures import is_staged
from .state.tracer import Tracer, active
from .state.write_buffer import buffered_values, flush


def get_item(owner: Any, key: Any, in_part: bool = False) -> Any:
    kind = type(owner)
    if is_tensor(owner) or is_composite(owner):
        return _with_tensor_key(key, lambda key: owner[key])
    if kind is Choice:
        return on_options(owner, lambda option: get_item(option, key))
    if kind is StagedArray:
        return _with_tensor_key(key, lambda key: arrays.get_item(owner, key))
    tracer = active()
    if method := tracer.special_method(owner, "__getitem__"):
        return method(key)
    if isinstance(owner, collections.UserDict) and not hasattr(owner, "__missing__"):
        owner = tracer.read(Attribute(owner, "data"))
    if isinstance(owner, dict):
        return with_python_key(owner, key, lambda key: _dict_item(tracer, owner, key, in_part))
    if type(key) is int and isinstance(owner, lists.SEQUENCES):
        tracer.read_fact(Element(unwrapped(owner), key), in_part)
    else:
        tracer.read_contents(owner)
    if isinstance(owner, (np.ndarray, np.void)) and owner.dtype.names and tracer.is_closed:
        raise needs_value("an array of records, whose rows are views of it,")
    if not isinstance(owner, lists.SEQUENCES):
        read_deeply(tracer, owner)
    if isinstance(owner, lists.SEQUENCES) and (has_staged_items(owner) or lists.is_staged_index(key)):
        return lists.get_item(owner, key)
    if any(map(lists.is_staged_index, key if type(key) is tuple else [key])):
        if isinstance(owner, np.ndarray):
            return get_item(StagedArray(tf.constant(owner), is_scalar=False), key)
        if isinstance(owner, (str, range, tf.TensorShape, Shape)) and not isinstance(key, slice):
            return lists.get_item(list(owner), key)
    return owner[key]


def _with_tensor_key(key: Any, use: Callable[[Any], Any]) -> Any:
    """Call `use` with the staged numbers in an index made tensors."""
    parts = list(key) if type(key) is tuple else [key]
    if Choice in map(type, parts):
        return on_each_option(parts, lambda *chosen: _with_tensor_key(chosen if type(key) is tuple else chosen[0], use))
    bounds = [
        bound for part in parts for bound in ((part.start, part.stop, part.step) if isinstance(part, slice) else [part])
    ]
    dtype = next((bound.dtype for bound in bounds if is_symbolic(bound) and bound.dtype.is_integer), tf.int32)

    def convert(value: object) -> Any:
        if isinstance(value, slice):
            return slice(convert(value.start), convert(value.stop), convert(value.step))
        if type(value) is Choice:
            return lists.index_tensor(value)
        if type(value) is StagedScalar:
            return to_tensor(value, dtype)
        return value.tensor if type(value) is StagedArray else value

    parts = list(map(convert, parts))
    return use(tuple(parts) if type(key) is tuple else parts[0])


def with_python_key(mapping: dict, key: object, use: Callable[[Any], Any]) -> Any:
    """Call `use` with whichever of the dict's keys a staged `key` turns out to equal."""
    if type(key) is Choice:
        return on_options(key, lambda option: with_python_key(mapping, option, use))
    if type(key) is StagedArray and key.is_scalar and key.dtype.kind in "iu":
        key = staged_int(key.tensor)
    if type(key) is not StagedScalar:
        active().will_compare(key)
        return use(key)
    active().read_contents(mapping)

    def among(candidates: list[object]) -> Any:
        if not candidates:
            return use(MissingKey(key))
        first, *rest = candidates
        return branch(truth(key == first), lambda: use(first), lambda: among(rest))

    return among([candidate for candidate in mapping if isinstance(candidate, (int, float, str))])


class MissingKey:
    """A staged key that equals none of a dict's own."""

    def __init__(self, staged: StagedScalar) -> None:
        self.staged = staged


def _dict_item(tracer: Tracer, owner: dict, key: object, in_part: bool) -> object:
    def missing() -> Any:
        if isinstance(owner, collections.defaultdict) and (factory := tracer.read(Computed(owner, "default_factory"))):
            set_item(owner, key, default := tracer.call(factory)())
            return default
        if hasattr(owner, "__missing__"):
            return tracer.call(owner.__missing__)(key)
        raise KeyError(key.staged if type(key) is MissingKey else key)

    return look_up(owner, key, missing, in_part)


def look_up(mapping: dict, key: object, missing: Callable[[], object], in_part: bool = False) -> object:
    value = active().read(Item(unwrapped(mapping), key), in_part)
    return branch(holds(value, lambda option: option is UNBOUND), missing, lambda: narrowed(value))


def set_item(owner: object, key: object, value: object) -> None:
    """`UNBOUND` deletes."""
    if type(owner) is Choice:
        return on_options(owner, lambda option: set_item(option, key, value))
    tracer = active()
    if type(owner) is StagedArray:
        raise owner.refusal()
    if method := tracer.special_method(owner, "__delitem__" if value is UNBOUND else "__setitem__"):
        return method(key) if value is UNBOUND else method(key, value)
    owner = unwrapped(tracer.read(Attribute(owner, "data")) if isinstance(owner, collections.UserDict) else owner)
    if isinstance(owner, dict):
        return with_python_key(owner, key, lambda key: _set_dict_item(tracer, owner, key, value))
    if isinstance(owner, (list, collections.deque)) and (has_staged_items(owner) or lists.is_staged_index(key)):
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
        if hasattr(type(owner), "__setitem__"):
            admit(tracer, owner.__setitem__)
        if tracer.is_outside(owner) and tracer.can_break:
            raise needs_value(f"a {type(owner).__name__}, to change it,")
        read_deeply(tracer, owner)
        tracer.watch([Position(owner)])
    return operator.delitem(owner, key) if value is UNBOUND else operator.setitem(owner, key, value)


def _set_dict_item(tracer: Tracer, owner: dict, key: object, value: object) -> None:
    if isinstance(key, MissingKey):
        raise needs_value(
            "a new key of a dict",
            fix="create the keys beforehand, or use a list, `tf.math.bincount`, `tf.unique` or a `tf.lookup` table.",
        )
    slot = Item(owner, key)
    if value is UNBOUND:
        present(tracer.read(slot), lambda: KeyError(key))
        tracer.will_reorder(owner)
    elif type(slot.get()) is Choice:
        flush(owner)
        _check_key_goes_last(owner, key)
    tracer.will_write(slot)
    if value is UNBOUND or isinstance(value, Staged) or buffered_values(slot):
        slot.set(value)
    else:
        owner[key] = value


def _check_key_goes_last(mapping: dict, key: object) -> None:
    """A key that is there on some paths only has a fixed place while tracing, but Python adds it at the end."""
    is_there, keys = is_bound(mapping[key]), list(mapping)
    later = [] if is_there is True else [is_bound(mapping[other]) for other in keys[keys.index(key) + 1 :]]
    if later and active().is_closed and active().can_write_back():
        is_overtaken = tf.reduce_any([staged_scalar(is_present).tensor for is_present in later])
        fail_unless(staged_scalar(is_there).tensor | ~is_overtaken, needs_value("the order of a dict's keys"))
