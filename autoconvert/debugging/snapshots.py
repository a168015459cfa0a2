"""All the state that a function could reach, found without the tracer's help, so that `check` can test the tracer."""

import collections
import functools
import random
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..function import Function
from ..operators.base import tf_private
from ..operators.base.libraries import is_library, is_users, nested_codes
from ..operators.base.values import UNBOUND
from ..operators.boundary.policy import GENERATORS
from ..operators.state import heap
from ..operators.state.slots import Attribute, Item, Slot, attribute_slot, cells_of, contents_slot


class State:
    def __init__(self, roots: dict[str, object]) -> None:
        self.slots: dict[Slot, str] = {}
        self.variables: dict[Any, str] = {}
        self.iterators: list[str] = []
        #: The dicts and objects that a call may give new keys or attributes.
        self._namespaces: list[tuple[Any, type[Slot], str]] = []
        #: Python's and NumPy's random generators, each with the way to put it back.
        self._rewinds = [_rewind(random), _rewind(np.random)]
        seen: dict[int, Any] = {}
        pending = collections.deque(roots.items())
        while pending:
            path, value = pending.popleft()
            value = tf_private.unwrapped(value)
            if type(value) not in (int, float, str, bool) and id(value) not in seen:
                seen[id(value)] = value
                pending.extend(self._visit(path, value))
        self._initial = self.read()

    def _visit(self, path: str, value: object) -> Iterator[tuple[str, object]]:
        """Note what `value` holds itself, and give what it leads to."""
        if isinstance(value, tf.Variable):
            self.variables.setdefault(value.ref(), path)
        elif isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
            self._rewinds.append(_rewind(value))
        elif isinstance(value, (Iterator, tf.lookup.experimental.MutableHashTable)) and not hasattr(value, "write"):
            self.iterators.append(path)
        elif isinstance(value, Function):
            yield path, value.original()
        elif isinstance(value, types.MethodType):
            yield from (("self", value.__self__), (path, value.__func__))
        elif isinstance(value, functools.partial):
            yield path, (value.func, value.args, value.keywords)
        elif isinstance(value, types.FunctionType):
            yield from self._noted(path, _variables(value) if is_users(value) else [])
            yield path, (value.__defaults__, getattr(value, "__wrapped__", None))
        elif isinstance(value, dict):
            self._namespaces.append((value, Item, path))
            yield from self._noted(path, [Item(value, key) for key in value])
        elif isinstance(value, tuple) or contents_slot(value):
            if slot := contents_slot(value):
                self.slots[slot] = path
            if isinstance(value, (tuple, list, collections.deque)):
                yield from ((f"{path}[{position}]", item) for position, item in enumerate(value))
        elif not isinstance(value, (type, types.ModuleType)):
            yield from self._visit_object(path, value)
        elif not is_library(value.__module__ if isinstance(value, type) else value.__name__):
            names = [name for name, member in vars(value).items() if not name.startswith("__") or callable(member)]
            yield from self._noted(path, [Attribute(value, name) for name in names])
            yield path, getattr(value, "__bases__", ())

    def _visit_object(self, path: str, value: object) -> Iterator[tuple[str, object]]:
        is_plain = (is_users(value) and not hasattr(value, "get_config")) or type(value) is types.SimpleNamespace
        if not is_plain:
            variables = (member for member in heap.explore([value], {}).values() if isinstance(member, tf.Variable))
            yield from ((f"{path}: {variable.name.removesuffix(':0')}", variable) for variable in variables)
        elif hasattr(value, "__dict__"):
            self._namespaces.append((value, Attribute, path))
        if is_plain or is_users(value):
            hidden = ("_self_", "_tf_", "_name", "_scope_") if is_plain else "_"
            names = dict.fromkeys([*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())])
            slots = (attribute_slot(value, name) for name in names if not name.startswith(hidden))
            yield from self._noted(path, filter(None, slots))
            yield type(value).__name__, type(value)

    def _noted(self, path: str, slots: Iterable[Slot]) -> Iterator[tuple[str, object]]:
        for slot in slots:
            self.slots[slot] = slot.path(path)
            yield self.slots[slot], slot.get()

    def read(self) -> dict[Any, Any]:
        """The values now, by slot and by variable."""
        for owner, kind, path in self._namespaces:
            for key in owner if kind is Item else [name for name in vars(owner) if not name.startswith("_self_")]:
                self.slots.setdefault(kind(owner, key), kind(owner, key).path(path))
        values = {reference: reference.deref().read_value() for reference in self.variables}
        return {slot: slot.get() for slot in self.slots} | values

    def restore(self) -> None:
        for rewind in self._rewinds:
            rewind()
        for place, value in self.read().items():
            original = self._initial.get(place, UNBOUND)
            if not isinstance(place, Slot):
                place.deref().assign(original)
            elif not place.same(value, original):
                place.set(original)

    def path(self, place: object) -> str:
        return self.slots[place] if isinstance(place, Slot) else self.variables[place]


def _rewind(generator: Any) -> Callable[[], None]:
    if isinstance(generator, np.random.Generator):
        return functools.partial(setattr, generator.bit_generator, "state", generator.bit_generator.state)
    if hasattr(generator, "get_state"):
        return functools.partial(generator.set_state, generator.get_state())
    return functools.partial(generator.setstate, generator.getstate())


def _variables(function: types.FunctionType) -> list[Slot]:
    names = {name for code in nested_codes(function.__code__) for name in code.co_names}
    namespace = function.__globals__
    return cells_of(function) + [Item(namespace, name, name) for name in sorted(names & namespace.keys())]
