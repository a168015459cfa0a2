"""Attributes, items and variables. While tracing, each access is noted; otherwise Python does it alone."""

import collections
import functools
import inspect
import operator
import os
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .base.errors import cannot_store_in_array, needs_value
from .base.libraries import is_library, is_users
from .base.tf_private import SymbolicTensor, unwrapped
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
from .datatypes.arithmetic import SYMBOLS, inplace
from .datatypes.shapes import Shape, shape_of
from .datatypes.truth import truth
from .staging.branches import branch, raise_if
from .staging.choices import on_each_option, on_options
from .staging.tensors import to_tensor
from .state import keras_objects, user_operators, volatile
from .state.hidden_state import read_deeply, read_if_view
from .state.slots import Attribute, Item, Shadowing, attribute_slot, contents_slot, variables_of
from .state.structures import is_staged
from .state.tracer import Tracer, active, current


def at(owner: Any) -> Any:
    """`owner`, for one access to an attribute or an item."""
    return _View(owner) if current.tracer else owner


def updating(owner: Any) -> Any:
    """`owner`, for an augmented assignment to an attribute or an item."""
    return _UpdatingView(owner) if current.tracer else owner


def _owner(view: Any) -> Any:
    return object.__getattribute__(view, "owner")


class _View:
    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        return get_attribute(_owner(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(_owner(self), name, value)

    def __delattr__(self, name: str) -> None:
        set_attribute(_owner(self), name, UNBOUND)

    def __getitem__(self, key: Any) -> Any:
        return get_item(_owner(self), key)

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(_owner(self), key, value)

    def __delitem__(self, key: Any) -> None:
        set_item(_owner(self), key, UNBOUND)


class _UpdatingView(_View):
    def __getattribute__(self, name: str) -> Any:
        return _Operand(get_attribute(_owner(self), name))

    def __getitem__(self, key: Any) -> Any:
        return _Operand(get_item(_owner(self), key))


class _Operand:
    def __init__(self, value: Any) -> None:
        self.value = value


for _symbol, _name in SYMBOLS.items():
    setattr(_Operand, f"__i{_name}__", lambda self, other, symbol=_symbol: inplace(self.value, f"{symbol}=", other))


def _present(value: Any, error: Callable[[], BaseException]) -> Any:
    """`value`, on the paths where its slot is not empty."""
    raise_if(holds(value, lambda option: option is UNBOUND), error)
    return value.keeping(lambda option: option is not UNBOUND) if type(value) is Choice else value


# Variables


def bound(variable: Callable[[], Any]) -> Any:
    if not variable.__closure__:
        return variable()
    (slot,) = variables_of(variable)
    message = f"cannot access local variable {slot.name!r} where it is not associated with a value"
    return _present(slot.get(), lambda: UnboundLocalError(message))


def bind(variable: Callable[[], Any], value: Any) -> Any:
    (slot,) = variables_of(variable)
    if current.tracer:
        current.tracer.will_write(slot)
    slot.set(value)
    return value


def locals_(variables: Callable[[], Any], names_only: bool = False) -> Any:
    found = {
        slot.name: slot.get() for slot in variables_of(variables) if not slot.is_global and slot.get() is not UNBOUND
    }
    return sorted(found) if names_only else found


def contents(mapping: Any) -> Any:
    """The operand of a `**`."""
    if current.tracer:
        current.tracer.read_whole(mapping)
    return mapping


def structure(subject: Any) -> Any:
    """The subject of a pattern that takes it apart."""
    if current.tracer:
        current.tracer.read_whole(subject)
        if type(subject) is Choice and len(subject.options) == 1:
            return structure(*subject.options.values())
        if isinstance(subject, Staged) or has_rows(subject):
            raise needs_value("the type and the length of a `match` subject")
    return subject


# Attributes


def get_attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    if kind is SymbolicTensor:
        if name == "get_shape":
            return lambda: shape_of(owner)
        if name == "ndim" and owner.shape.rank is None:
            return shape_of(owner).rank
        return shape_of(owner) if name == "shape" else getattr(owner, name)
    if kind is Choice:
        return on_options(owner, lambda option: get_attribute(option, name))
    if kind in weakref.ProxyTypes:
        return get_attribute(entered(owner.__repr__.__self__, name), name)
    if kind is Volatile:
        return volatile.derived(getattr, [owner, name])
    if kind is Weak:
        getattr(owner.kind, name)
        raise needs_value(owner.description)
    if name == "mark_used" and isinstance(owner, tf.TensorArray):
        return lambda: None
    tracer = active()
    if isinstance(owner, (type, types.ModuleType)):
        return _get_static(tracer, owner, name)
    if is_tensor(owner) or isinstance(owner, (Staged, str, tuple, super)) and not is_users(owner):
        return getattr(owner, name)
    tracer.identities.check_current(owner)
    keras_objects.watch(tracer, owner)
    slot = attribute_slot(owner, name)
    is_own = name in getattr(owner, "__dict__", ()) or (type(slot) is Shadowing and tracer.is_outside(owner))
    descriptor = None if is_own else _class_attribute(tracer, kind, name)
    if isinstance(descriptor, property) and descriptor.fget and is_users(descriptor.fget):
        return tracer.call(descriptor.fget)(owner)
    is_data = (
        isinstance(descriptor, property)
        or isinstance(descriptor, types.FunctionType)
        and name not in getattr(owner, "__dict__", ())
    )
    if slot and not is_data and (value := tracer.read(slot)) is not UNBOUND:
        read_if_view(tracer, value)
        return _present(value, lambda: AttributeError(f"{kind.__name__!r} object has no attribute {name!r}"))
    if isinstance(descriptor, functools.cached_property) and is_users(descriptor.func):
        tracer.write(Attribute(owner, name), value := tracer.call(descriptor.func)(owner))
        return value
    if isinstance(descriptor, property) and name.endswith(("variables", "submodules")):
        read_deeply(tracer, owner)
    if descriptor is UNBOUND and (fallback := tracer.special_method(owner, "__getattr__")):
        return fallback(name)
    return getattr(owner, name)


def entered(value: Any, path: str) -> Any:
    """`value`, which was there before the call although no slot led to it."""
    active().enter(value, path)
    return value


def _class_attribute(tracer: Tracer, cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in base.__dict__:
            is_guarded = is_users(base) and name not in user_operators.NAMES
            return tracer.read(Attribute(base, name)) if is_guarded else base.__dict__[name]
    return UNBOUND


def _get_static(tracer: Tracer, owner: Any, name: str) -> Any:
    tracer.paths.setdefault(id(owner), owner.__name__)
    if isinstance(owner, type):
        _class_attribute(tracer, owner, name)
    elif not is_library(owner.__name__):
        tracer.read(Attribute(owner, name))
    if name == "__dict__" and isinstance(owner, types.ModuleType) or (owner is os and name == "environ"):
        return entered(getattr(owner, name), f"{owner.__name__}.{name}")
    return getattr(owner, name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """`UNBOUND` deletes."""
    if type(owner) is Choice:
        return on_options(owner, lambda option: set_attribute(option, name, value))
    tracer = active()
    descriptor = inspect.getattr_static(type(owner), name, None)
    if isinstance(descriptor, property):
        keras_objects.watch(tracer, owner)
        if value is not UNBOUND and descriptor.fset and is_users(descriptor.fset):
            return tracer.call(descriptor.fset)(owner, value)
    elif slot := Attribute(owner, name) if isinstance(owner, type) else attribute_slot(owner, name):
        tracer.will_write(slot)
        value = volatile.escape(value) if tracer.is_outside(owner) else value
        if (isinstance(value, Staged) or has_rows(value)) and not is_users(type(owner).__setattr__):
            # TensorFlow and Keras would look inside for variables to track.
            return slot.set(value)
    return delattr(owner, name) if value is UNBOUND else setattr(owner, name, value)


# Items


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
    owner = unwrapped(owner)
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
    else:
        read_deeply(tracer, owner)
    return operator.delitem(owner, key) if value is UNBOUND else operator.setitem(owner, key, value)


def _set_dict_item(tracer: Tracer, owner: dict, key: Any, value: Any) -> None:
    if isinstance(key, MissingKey):
        raise needs_value(
            "a new key of a dict",
            fix="create the keys beforehand, or use a list, `tf.math.bincount`, `tf.unique` or a `tf.lookup` table.",
        )
    slot = Item(owner, key)
    if value is UNBOUND:
        _present(tracer.read(slot), lambda: KeyError(key))
        tracer.will_reorder(owner)
    tracer.will_write(slot)
    if value is UNBOUND or isinstance(value, Staged):
        slot.set(value)
    else:
        owner[key] = value
