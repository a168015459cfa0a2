"""Unconverted code may read any part of an object that it is given, so the trace depends on all of it."""

import collections
import dataclasses
import functools
import gc
import io
import itertools
import re
import types
import weakref
from typing import Any

import tensorflow as tf

from ..base.libraries import is_users
from ..base.predicates import is_composite
from ..base.pure import is_unknown_container
from ..base.tf_private import EagerTensor, SymbolicTensor, unwrapped
from ..base.values import StagedArray, StagedScalar
from . import heap, keras_objects
from .slots import AttributeNames, Listing, Referent, attribute_names, attribute_slot
from .tracer import Tracer
from .write_buffer import flush

_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()), types.MappingProxyType)
#: The attributes in which `tf.Module` keeps its own records.
_BOOKKEEPING = re.compile(r"_self_.*|_name|_name_scope|_scope_name|_tf_api_names.*")
_INERT = frozenset([int, float, bool, str, type(None), EagerTensor, SymbolicTensor])
_UNSEEN = (*heap.LEAVES, io.IOBase, StagedScalar, StagedArray, types.FunctionType, types.MethodType)


def read_if_view(tracer: Tracer, value: object) -> None:
    """Call on a value that converted code has just loaded. A view shows a dict that the code never names."""
    if isinstance(value, _VIEWS):
        read_deeply(tracer, value)


def _attributes(owner: object) -> list[str]:
    """Its own, and the defaults in its class."""
    members = (entry for base in type(owner).__mro__ if is_users(base) for entry in vars(base).items())
    defaults = [name for name, value in members if not (name.startswith("_") or hasattr(type(value), "__get__"))]
    names = attribute_names(owner) + defaults
    return [name for name in names if not (isinstance(owner, tf.Module) and _BOOKKEEPING.fullmatch(name))]


def read_deeply(tracer: Tracer, value: object, is_private: bool = False, within: tuple[int, ...] = ()) -> None:
    """`is_private` says that `value` is inside a library's object, where no stand-in may be put."""
    if type(value) in _INERT:
        return
    value = unwrapped(value)
    flush(value)
    if issubclass(type(value), weakref.ref):
        tracer.read_private(Referent(value))
    if issubclass(type(value), type) and tracer.is_outside(value):
        for base in filter(is_users, value.__mro__):
            tracer.read_private(Listing(base, "__dict__"))
    is_unread = id(value) in tracer.outside and id(value) not in tracer.deeply_read and id(value) not in tracer.tails
    if type(value) in (list, tuple, dict) and id(value) not in tracer.outside and id(value) not in within:
        # The call has made it, and may have put outside objects in it.
        for child in value.values() if type(value) is dict else value:
            read_deeply(tracer, child, is_private, (*within, id(value)))
    if not is_unread or isinstance(value, _UNSEEN) or is_composite(value) or is_unknown_container(value):
        return
    tracer.deeply_read.add(id(value))
    if keras_objects.watch(tracer, value):
        return
    known = len(tracer.reads)
    tracer.private.update(tracer.storage.get(id(value), ()))
    children: Any = ()
    if isinstance(value, (*_VIEWS, functools.partial)):
        children = gc.get_referents(value)
    elif isinstance(value, (dict, list, tuple, collections.deque)):
        tracer.read_contents(value)
        children = list(value.values() if isinstance(value, dict) else value)
    elif names := _attributes(value):
        is_private = is_private or not (is_users(value) or type(value) in (types.SimpleNamespace, tf.Module))
        if isinstance(value, tf.Module):
            # Its properties find variables by looking through its attributes.
            tracer.reads.setdefault(AttributeNames(value), AttributeNames(value).get())
            names = [name for name in names if not isinstance(getattr(value, name), (int, float, str, tf.Tensor))]
        children = [tracer.read(slot) for name in names if (slot := attribute_slot(value, name))]
    else:
        tracer.read_contents(value)
    if is_private:
        tracer.private.update(itertools.islice(tracer.reads, known, None))
    for child in children:
        read_deeply(tracer, child, is_private)


def read_compared(tracer: Tracer, value: object, within: tuple[int, ...] = ()) -> None:
    """`==` looks into containers and records, and at no other object's attributes."""
    if isinstance(value := unwrapped(value), (list, tuple, dict, collections.deque)) and id(value) not in within:
        tracer.read_contents(value)
        for child in list(value.values() if isinstance(value, dict) else value):
            read_compared(tracer, child, (*within, id(value)))
    elif type(value) is types.SimpleNamespace or (within and dataclasses.is_dataclass(value)):
        read_deeply(tracer, value)


def read_named(tracer: Tracer, value: object, attributes: tuple[str | int, ...], seen: dict[int, object]) -> None:
    """Read all that a pattern could: items, and these attributes, where a number is a place in `__match_args__`."""
    if id(value := unwrapped(value)) in seen or isinstance(value, _UNSEEN):
        return
    seen[id(value)] = value
    tracer.read_contents(value)
    children = list(value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ())
    by_place = dict(enumerate(getattr(type(value), "__match_args__", ())))
    names = [by_place.get(name) if isinstance(name, int) else name for name in attributes]
    children += [tracer.read(slot) for name in names if name and (slot := attribute_slot(value, name))]
    for child in children:
        read_named(tracer, child, attributes, seen)
