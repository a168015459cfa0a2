"""The methods of lists, dicts, strings and tensor arrays, which read or change their object."""

import collections
import contextvars
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .. import access, prelude, streams
from ..base import tf_private
from ..base.values import UNBOUND, Choice, Weak, has_rows, has_unsure_keys
from ..comparisons import compare
from ..datatypes import lists, text
from ..datatypes.truth import truth
from ..iteration import each_item
from ..staging.branches import branch, distribute, raise_if
from ..state import volatile
from ..state.slots import Contents, ContextValue, Flow, Item, contents_slot
from ..state.structures import compares_in_graph, is_staged
from ..state.tracer import Tracer, active
from .builtins import BUILTINS, sorted_

_READ_ONLY = frozenset(
    ["copy", "count", "index", "keys", "values", "items", "union", "intersection", "difference", "issubset"]
)
_ARRAY_MUTATORS = frozenset(["fill", "sort", "put", "resize", "partition"])


def staged_method(tracer: Tracer, method: Any) -> Callable[..., Any] | None:
    """The staged form of a bound method of a container, if it has one."""
    owner, name = tf_private.unwrapped(method.__self__), method.__name__
    if owner is not method.__self__ and hasattr(owner, name):
        # The wrappers of `tf.Module` compare their items on every change, which a graph's tensors do not allow.
        return tracer.call(getattr(owner, name))
    if isinstance(owner, lists.SEQUENCES):
        if name in ("append", "extend") or (
            name in _SEQUENCE and (has_rows(owner) or name in ("sort", "pop", "index", "count"))
        ):
            if name not in ("append", "extend"):
                tracer.read_contents(owner)
            return functools.partial(_SEQUENCE[name], owner)
        if has_rows(owner) and name not in ("copy", "clear", "appendleft"):
            raise lists.unsupported(f"`{name}`")
    elif isinstance(owner, dict):
        if name in _DICT:
            return functools.partial(_DICT[name], owner)
        if name in ("keys", "values", "items") and has_unsure_keys(owner):
            return lambda: streams.mapped(functools.partial(_view_item, owner, name), owner)
        if name in ("copy", "__missing__"):
            tracer.read_contents(owner)
            return method
        tracer.read_whole(owner)
        if name not in _READ_ONLY:
            tracer.will_reorder(owner)
        for key in () if name in _READ_ONLY else owner:
            tracer.will_write(Item(owner, key))
        return method
    elif type(owner) is contextvars.ContextVar:
        tracer.read(variable := ContextValue(owner, None, owner.name))
        if name != "get":
            tracer.will_write(variable)
        return method
    elif isinstance(owner, str) and name in _STRING:
        return functools.partial(_STRING[name], owner)
    if slot := contents_slot(owner):
        tracer.read_contents(owner)
        if name in _ARRAY_MUTATORS if isinstance(owner, np.ndarray) else name not in _READ_ONLY:
            tracer.will_write(slot)
    return None


def _append(items: Any, value: Any) -> None:
    lists.append(items, volatile.escape(value) if active().is_outside(items) else value)


def _extend(items: Any, source: Any) -> None:
    if type(source) is Choice:
        return distribute(source, lambda option: _extend(items, option))
    for value in streams.collect(source):
        _append(items, value)


def _pop(items: Any, index: Any = -1) -> Any:
    if has_rows(items) or lists.is_staged_index(index):
        return lists.pop(items, index)
    active().will_write(Contents(items))
    return items.pop() if isinstance(items, collections.deque) else items.pop(index)


def _index(items: Any, wanted: Any, *bounds: Any) -> Any:
    is_plain = bounds or not compares_in_graph((items, wanted)) or (items and items[0] is wanted)
    return items.index(wanted, *bounds) if is_plain else active().call(prelude.index)(items, wanted)


def _count(items: Any, wanted: Any) -> Any:
    return active().call(prelude.count)(items, wanted) if compares_in_graph((items, wanted)) else items.count(wanted)


_SEQUENCE: dict[str, Callable[..., Any]] = {
    "append": _append,
    "extend": _extend,
    "pop": _pop,
    "popleft": lambda items: lists.pop(items, 0),
    "insert": lists.insert,
    "index": _index,
    "count": _count,
    "remove": lambda items, wanted: access.set_item(items, _index(items, wanted), UNBOUND),
    "reverse": lambda items: lists.replace(items, lists.sliced(items, slice(None, None, -1))),
    "sort": lambda items, **order: lists.replace(items, sorted_(items, **order)),
}


def _get(mapping: dict, key: Any, default: Any = None) -> Any:
    return access.with_python_key(mapping, key, lambda key: access.look_up(mapping, key, lambda: default))


def _view_item(mapping: dict, view: str, key: Any) -> Any:
    if view == "keys":
        return key
    return access.get_item(mapping, key) if view == "values" else (key, access.get_item(mapping, key))


def _setdefault(mapping: dict, key: Any, default: Any = None) -> Any:
    branch(compare(key, "in", mapping), lambda: None, lambda: access.set_item(mapping, key, default))
    return access.get_item(mapping, key)


def _pop_key(mapping: dict, key: Any, *default: Any) -> Any:
    def missing() -> None:
        raise KeyError(key)

    def remove() -> Any:
        value = access.with_python_key(mapping, key, lambda key: access.look_up(mapping, key, missing))
        access.set_item(mapping, key, UNBOUND)
        return value

    return branch(compare(key, "in", mapping), remove, lambda: default[0]) if default else remove()


def _update(mapping: dict, /, *source: Any, **named: Any) -> None:
    if isinstance(mapping, collections.Counter):
        for key, count in collections.Counter(*source, **named).items():
            access.set_item(mapping, key, _get(mapping, key, 0) + count)
        return
    other = BUILTINS[id(dict)](*source, **named)
    each_item(other, lambda key: access.set_item(mapping, key, access.get_item(other, key)))


_DICT: dict[str, Callable[..., Any]] = {"get": _get, "setdefault": _setdefault, "pop": _pop_key, "update": _update}


def _join(separator: str, source: Any) -> Any:
    items = streams.collect(source)
    if has_rows(items):
        return Weak(tf.strings.reduce_join(lists.stacked(items, tf.string), separator=separator), str)
    return (
        text.join(*[piece for item in items for piece in (separator, item)][1:])
        if is_staged(items)
        else separator.join(items)
    )


_STRING: dict[str, Callable[..., Any]] = {"format": text.format_method, "join": _join}


def _check_fits(array: tf.TensorArray, name: str, operand: Any) -> None:
    """A graph's array would grow. Eagerly it raises, and after `unstack` has as many items as it was given."""
    if name == "scatter":
        is_outside = tf.reduce_any(tf.cast(operand, tf.int32) >= array.size())
        return raise_if(
            truth(is_outside), lambda: tf.errors.OutOfRangeError(None, None, "An index is past the array's end.")
        )
    count, size = active().call(len)(operand), tf_private.static_size(array)
    if type(count) is not int or count != size:
        limit = lists.weak_int(array.size()) if size is None else size
        raise_if(count > limit, lambda: ValueError("There are more tensors to unstack than the array holds."))
        tf_private.forget_size(array)


def tensor_array_method(array: tf.TensorArray, name: str, call: Callable[..., Any]) -> Callable[..., Any]:
    """Eagerly an array is written in place, and takes an index of any integer type."""

    def method(*args: Any, **kwargs: Any) -> Any:
        active().identities.check_current(array)
        if name in ("read", "write") and args and not isinstance(args[0], int):
            args = (lists.index_tensor(args[0]), *args[1:])
        if name in ("unstack", "scatter") and not array.dynamic_size:
            _check_fits(array, name, args[0] if args else kwargs["value" if name == "unstack" else "indices"])
        result = call(*args, **kwargs)
        if not isinstance(result, tf.TensorArray) or name == "identity":
            return result
        if hasattr(result, "mark_used"):
            result.mark_used()
        active().write(Flow(array), result.flow)
        return array

    return method
