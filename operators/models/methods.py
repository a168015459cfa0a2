"""The methods of lists, dicts, strings and tensor arrays, which read or change their object."""

import collections
import contextlib
import contextvars
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .. import streams
from ..base import prelude, tf_private
from ..base.errors import needs_value
from ..base.predicates import has_staged_items
from ..base.values import UNBOUND, Choice, StagedScalar
from ..comparisons import compare
from ..datatypes import lists, text
from ..items import get_item, look_up, set_item, with_python_key
from ..iteration import each_item
from ..staging.branches import branch, distribute
from ..state.hidden_state import read_compared
from ..state.slots import Contents, ContextValue, Item, Position, contents_slot
from ..state.structures import compares_in_graph, is_staged
from ..state.tracer import Tracer, active
from .builtins import dict_, sorted_

_READ_ONLY = frozenset(
    ["copy", "count", "index", "keys", "values", "items", "union", "intersection", "difference", "issubset"]
)
_CHANGING_SLOTS = frozenset(f"__{name}__" for name in "setitem delitem init iadd imul ior iand isub ixor".split())
_ARRAY_MUTATORS = frozenset(["fill", "sort", "put", "resize", "partition"])


def staged_method(tracer: Tracer, method: Any) -> Callable[..., object] | None:
    """The staged form of a bound method of a container. Where it has none, what it will read and write is noted."""
    owner, name = tf_private.unwrapped(method.__self__), method.__name__
    if owner is not method.__self__ and hasattr(owner, name):
        # The wrappers of `tf.Module` compare their items on every change, which a graph's tensors do not allow.
        return tracer.call(getattr(owner, name))
    if isinstance(owner, dict):
        return _dict_method(tracer, owner, name) or method
    if isinstance(owner, str):
        return functools.partial(_STRING[name], owner) if name in _STRING else None
    if type(owner) is contextvars.ContextVar:
        tracer.read(variable := ContextValue(owner, None, owner.name))
        if name != "get":
            tracer.will_write(variable)
        return method
    if isinstance(owner, contextlib.ExitStack) or (name in ("reset", "watch") and _is_outer_tape(tracer, owner)):
        tracer.watch([Position(owner)])
    if isinstance(owner, lists.SEQUENCES) and (staged := _sequence_method(tracer, owner, name)):
        return staged
    if slot := contents_slot(owner):
        tracer.read_contents(owner)
        if name in _ARRAY_MUTATORS if isinstance(owner, np.ndarray) else name not in _READ_ONLY:
            tracer.will_write(slot)
    return None


def slot_method(tracer: Tracer, method: Any) -> Callable[..., object] | None:
    """For `super().__setitem__` and its like, in a container class of the user's."""
    owner, name = method.__self__, method.__name__
    if name == "__setitem__" and isinstance(owner, dict):
        return lambda key, value: tracer.write(Item(owner, key), value)
    tracer.read_contents(owner)
    if name in _CHANGING_SLOTS and (slot := contents_slot(owner)):
        tracer.will_write(slot)
    elif name in _CHANGING_SLOTS and tracer.is_outside(owner):
        raise needs_value(f"a dict, to call its `{name}`,")
    return None


def _is_outer_tape(tracer: Tracer, owner: object) -> bool:
    return isinstance(owner, tf.GradientTape) and tracer.tapes.is_outside(owner)


def _sequence_method(tracer: Tracer, items: object, name: str) -> Callable[..., object] | None:
    if name in ("append", "extend"):
        return functools.partial(_SEQUENCE[name], items)
    if name in ("sort", "pop", "index", "count") or (name in _SEQUENCE and has_staged_items(items)):
        tracer.read_contents(items)
        return functools.partial(_SEQUENCE[name], items)
    if has_staged_items(items) and name not in ("copy", "clear", "appendleft"):
        raise lists.unsupported(f"`{name}`")
    return None


def _extend(items: object, source: object) -> None:
    if type(source) is Choice:
        return distribute(source, lambda option: _extend(items, option))
    if not isinstance(source, lists.SEQUENCES):
        return each_item(source, functools.partial(lists.append, items))
    for value in streams.collect(source):
        lists.append(items, value)


def _pop(items: Any, index: Any = -1) -> object:
    if has_staged_items(items) or lists.is_staged_index(index):
        return lists.pop(items, index)
    active().will_write(Contents(items))
    return items.pop() if isinstance(items, collections.deque) else items.pop(index)


def _index(items: Any, wanted: Any, *bounds: Any) -> object:
    read_compared(active(), [items, wanted])
    is_plain = bounds or not compares_in_graph((items, wanted)) or (items and items[0] is wanted)
    return items.index(wanted, *bounds) if is_plain else active().call(prelude.index)(items, wanted)


def _count(items: Any, wanted: Any) -> object:
    read_compared(active(), [items, wanted])
    return active().call(prelude.count)(items, wanted) if compares_in_graph((items, wanted)) else items.count(wanted)


_SEQUENCE: dict[str, Callable[..., object]] = {
    "append": lists.append,
    "extend": _extend,
    "pop": _pop,
    "popleft": lambda items: lists.pop(items, 0),
    "insert": lists.insert,
    "index": _index,
    "count": _count,
    "remove": lambda items, wanted: set_item(items, _index(items, wanted), UNBOUND),
    "reverse": lambda items: lists.replace(items, lists.sliced(items, slice(None, None, -1))),
    "sort": lambda items, **order: lists.replace(items, sorted_(items, **order)),
}


def _dict_method(tracer: Tracer, mapping: dict, name: str) -> Callable[..., object] | None:
    if name in _DICT:
        return functools.partial(_DICT[name], mapping)
    if name in ("keys", "values", "items") and (method := tracer.special_method(mapping, name)):
        return method
    if name in ("copy", "__missing__"):
        tracer.read_contents(mapping)
        return None
    tracer.read_whole(mapping)
    if name not in _READ_ONLY:
        tracer.will_reorder(mapping)
        for key in mapping:
            tracer.will_write(Item(mapping, key))
    return None


def _get(mapping: dict, key: object, default: object = None) -> Any:
    return with_python_key(mapping, key, lambda key: look_up(mapping, key, lambda: default))


def _setdefault(mapping: dict, key: object, default: object = None) -> object:
    branch(compare(key, "in", mapping), lambda: None, lambda: set_item(mapping, key, default))
    return get_item(mapping, key)


def _pop_key(mapping: dict, key: object, *default: object) -> object:
    def missing() -> None:
        raise KeyError(key)

    def remove() -> Any:
        value = with_python_key(mapping, key, lambda key: look_up(mapping, key, missing))
        set_item(mapping, key, UNBOUND)
        return value

    return branch(compare(key, "in", mapping), remove, lambda: default[0]) if default else remove()


def _update(mapping: dict, /, *source: object, **named: object) -> None:
    if isinstance(mapping, collections.Counter):
        for key, count in active().call(collections.Counter)(*source, **named).items():
            set_item(mapping, key, _get(mapping, key, 0) + count)
        return
    other = dict_(*source, **named)
    each_item(other, lambda key: set_item(mapping, key, get_item(other, key)))


_DICT: dict[str, Callable[..., object]] = {"get": _get, "setdefault": _setdefault, "pop": _pop_key, "update": _update}


def _join(separator: str, source: object) -> object:
    items = streams.collect(source)
    if has_staged_items(items):
        return StagedScalar(tf.strings.reduce_join(lists.stacked(items, tf.string), separator=separator), str)
    return text.separated(separator, items) if is_staged(items) else separator.join(items)


_STRING: dict[str, Callable[..., object]] = {"format": text.format_method, "join": _join}
