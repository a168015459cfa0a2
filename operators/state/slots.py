"""A slot is a place that holds a value: a variable, an attribute, an item, or all of a container's contents."""

import array
import collections
import contextvars
import gc
import itertools
import operator
import threading
import types
from collections.abc import Callable, Container, Hashable, Iterable, Sequence, Sized
from typing import Any

import numpy as np
import tensorflow as tf

from ..base import tensor_lists, tf_private
from ..base.predicates import identical
from ..base.values import UNBOUND
from .write_buffer import buffered_values


class Slot[Owner = Any, Key = Any]:
    """`get` and `set` touch the storage alone: they run no property and no hook."""

    __slots__ = ("_hash", "key", "name", "owner")

    def __init__(self, owner: Owner, key: Any = None, name: str | None = None) -> None:
        self.owner, self.key, self.name = owner, key, name
        self._hash = hash((id(owner), key))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Slot):
            return NotImplemented
        return self.storage is other.storage and self.owner is other.owner and self.key == other.key

    @property
    def storage(self) -> type:
        return type(self)

    @property
    def is_global(self) -> bool:
        return type(self) is Item and bool(self.name)

    @property
    def is_internal(self) -> bool:
        """Whether it is an operator's own, made by `box`."""
        return self.name == ""

    @property
    def holds_one_value(self) -> bool:
        """Rather than a summary of its owner's contents."""
        return bool(self.name) or isinstance(self, (Item, Attribute))

    def get(self) -> Any:
        values = buffered_values(self)
        return values[self] if values else self.read(self.owner, self.key)

    def set(self, value: object) -> None:
        if not (values := buffered_values(self)):
            return self.write(self.owner, self.key, value)
        if values[self] is UNBOUND:
            # A new key goes last.
            del values[self]
        values[self] = value

    @staticmethod
    def read(owner: Owner, key: Key) -> object:
        raise NotImplementedError

    @staticmethod
    def write(owner: Owner, key: Key, value: object) -> None:
        raise NotImplementedError

    #: Whether two values that the slot held are the same.
    same: Callable[[Any, Any], bool] = staticmethod(operator.is_)

    def path(self, owner: str) -> str:
        """How the user would write this slot, given how they would write its owner."""
        return self.name or owner


class Cell(Slot[types.CellType, None]):
    __slots__ = ()

    @staticmethod
    def read(owner: types.CellType, key: None) -> object:
        try:
            return owner.cell_contents
        except ValueError:
            return UNBOUND

    @staticmethod
    def write(owner: types.CellType, key: None, value: Any) -> None:
        owner.cell_contents = value
        if value is UNBOUND:
            del owner.cell_contents


class Item(Slot[dict, Hashable]):
    """An entry of a dict. A global is one of these."""

    __slots__ = ()

    @staticmethod
    def read(owner: dict, key: Hashable) -> object:
        return owner.get(key, UNBOUND) if type(owner) is dict else dict.get(owner, key, UNBOUND)

    @staticmethod
    def write(owner: dict, key: Hashable, value: Any) -> None:
        base = collections.OrderedDict if isinstance(owner, collections.OrderedDict) else dict
        base.__setitem__(owner, key, value)
        if value is UNBOUND:
            base.__delitem__(owner, key)

    def path(self, owner: str) -> str:
        return self.name or f"{owner}[{self.key!r}]"


class Attribute(Slot[Any, str]):
    """An attribute that an object, a class or a module holds itself."""

    __slots__ = ()

    @staticmethod
    def read(owner: Any, key: str) -> object:
        return owner.__dict__.get(key, UNBOUND)

    @staticmethod
    def write(owner: Any, key: str, value: Any) -> None:
        if not isinstance(owner, type):
            Item.write(owner.__dict__, key, value)
        elif value is not UNBOUND:
            type.__setattr__(owner, key, value)
        elif key in owner.__dict__:
            type.__delattr__(owner, key)

    def path(self, owner: str) -> str:
        return f"{owner}.{self.key}"


class Shadowing(Attribute):
    """An attribute that its object does not hold yet, and whose default is a value of its class. It is only read."""

    __slots__ = ()
    storage = Attribute

    def get(self) -> Any:
        value = super().get()
        return self.read(self.owner, self.key) if value is UNBOUND else value

    @staticmethod
    def read(owner: object, key: str) -> object:
        return getattr(owner, key, UNBOUND)

    def source(self) -> Attribute:
        """The slot that the value comes from now."""
        holders = (self.owner, *type(self.owner).__mro__)
        return Attribute(next((holder for holder in holders if self.key in vars(holder)), self.owner), self.key)


class Computed(Shadowing):
    """An attribute that a library's code gets and sets, and so cannot hold a stand-in."""

    __slots__ = ()
    storage = None  # type: ignore
    #: Each read may make a new object.
    same = staticmethod(identical)

    @staticmethod
    def write(owner: object, key: str, value: Any) -> None:
        setattr(owner, key, value)


class Member(Attribute):
    """An attribute that `__slots__` declares."""

    __slots__ = ()

    @staticmethod
    def read(owner: object, key: str) -> object:
        try:
            return object.__getattribute__(owner, key)
        except AttributeError:
            return UNBOUND

    @staticmethod
    def write(owner: object, key: str, value: Any) -> None:
        object.__setattr__(owner, key, value)
        if value is UNBOUND:
            object.__delattr__(owner, key)


class Contents(Slot[list | collections.deque, int | None]):
    """The items of a list or a deque, from position `key` on, as a tuple."""

    __slots__ = ()

    @staticmethod
    def read(owner: list | collections.deque, key: int | None) -> object:
        return tuple(owner[key:] if key and isinstance(owner, list) else owner)

    @staticmethod
    def write(owner: list | collections.deque, key: int | None, value: Any) -> None:
        if isinstance(owner, list):
            list.__setitem__(owner, slice(key, None), value)
        else:
            owner.clear()
            owner.extend(value)

    @staticmethod
    def same(first: Any, second: Any) -> bool:
        return len(first) == len(second) and all(map(operator.is_, first, second))


class Keys(Slot[Any, None]):
    """The order of a dict's keys. The `Item` slots add and remove them."""

    __slots__ = ()
    same = staticmethod(operator.eq)

    @staticmethod
    def read(owner: Any, key: None) -> object:
        return tuple(owner)

    @staticmethod
    def write(owner: Any, key: None, value: Any) -> None:
        for name in value:
            if (item := Item.read(owner, name)) is not UNBOUND:
                Item.write(owner, name, UNBOUND)
                Item.write(owner, name, item)


class AttributeNames(Keys):
    """The attributes of an object that could hold variables. It is only read."""

    __slots__ = ()

    @staticmethod
    def read(owner: object, key: None) -> object:
        return tuple(
            name
            for name, value in vars(owner).items()
            if not isinstance(value, (int, float, str, tf.Tensor)) and name[:6] != "_self_"
        )


class Length(Slot[Sized, None]):
    """The length of a container. Like the two that follow, it is only read, and spares a guard on all the items."""

    __slots__ = ()
    same = staticmethod(operator.eq)

    @staticmethod
    def read(owner: Sized, key: None) -> object:
        return len(owner)

    def path(self, owner: str) -> str:
        return f"len({owner})"


class Element(Slot[Sequence, int]):
    """One item of a sequence."""

    __slots__ = ()
    holds_one_value = True

    @staticmethod
    def read(owner: Sequence, key: int) -> object:
        return owner[key] if -len(owner) <= key < len(owner) else UNBOUND

    def path(self, owner: str) -> str:
        return f"{owner}[{self.key}]"


class Membership(Slot[Container, Hashable]):
    """Whether a set has a member."""

    __slots__ = ()

    @staticmethod
    def read(owner: Container, key: Hashable) -> object:
        return key in owner


class Class(Slot[object, None]):
    """An object's class, which a program may replace. It is only read."""

    __slots__ = ()

    @staticmethod
    def read(owner: object, key: None) -> object:
        return type(owner)

    def path(self, owner: str) -> str:
        return f"type({owner})"


class Listing(Slot[Any, str]):
    """What `dir` gives for an object, or the `__dict__` or `__subclasses__` of a class. It is only read."""

    __slots__ = ()
    same = staticmethod(identical)

    @staticmethod
    def read(owner: Any, key: str) -> object:
        if key == "__dict__":
            return tuple(vars(owner).items())
        return tuple(dir(owner) if key == "dir" else type.__subclasses__(owner))


class ContextValue(Slot[contextvars.ContextVar, None]):
    """The value of a `ContextVar`, which cannot be made unset again."""

    __slots__ = ()

    @staticmethod
    def read(owner: contextvars.ContextVar, key: None) -> object:
        try:
            return owner.get()
        except LookupError:
            return UNBOUND

    @staticmethod
    def write(owner: contextvars.ContextVar, key: None, value: Any) -> None:
        if value is not UNBOUND:
            owner.set(value)


class Referent(Slot[Callable[[], object], int | None]):
    """What a weak reference gives. It is only read."""

    __slots__ = ()
    holds_one_value = True

    @staticmethod
    def read(owner: Callable[[], object], key: int | None) -> object:
        return owner()

    def path(self, owner: str) -> str:
        return f"{owner}()"


class Cached(Referent):
    """The result, by its id, that an `lru_cache` holds until it is cleared."""

    __slots__ = ()

    @staticmethod
    def read(owner: Callable[[], object], key: int | None) -> object:
        for held in gc.get_referents(owner):
            for result in itertools.chain([held], held.values()) if type(held) is dict else (held,):
                if id(result) == key:
                    return result
        return UNBOUND


class Opaque(Slot[Any, None]):
    """The contents of a set or an array, which can be restored but not put in a graph."""

    __slots__ = ()

    @staticmethod
    def read(owner: Any, key: None) -> object:
        if isinstance(owner, np.ndarray):
            return owner.shape, owner.dtype, owner.tobytes()
        return frozenset(owner) if isinstance(owner, set) else owner[:]

    @staticmethod
    def write(owner: Any, key: None, value: Any) -> None:
        if isinstance(owner, set):
            owner.clear()
            owner.update(value)
        elif isinstance(owner, np.ndarray):
            owner[...] = np.frombuffer(value[2], value[1]).reshape(value[0])
        else:
            owner[:] = value

    same = staticmethod(operator.eq)


class Position(Slot[object, None]):
    """How far an iterator has got, or what a library's object holds, which can be neither read nor restored."""

    __slots__ = ()

    @staticmethod
    def read(owner: object, key: None) -> object:
        return None

    @staticmethod
    def write(owner: object, key: None, value: object) -> None:
        pass

    #: It has always changed.
    same = staticmethod(operator.is_not)


class Flow(Slot[tf.TensorArray, None]):
    """The contents of a `tf.TensorArray`, which eager execution changes in place."""

    __slots__ = ()

    @staticmethod
    def read(owner: tf.TensorArray, key: None) -> object:
        return tf_private.flow_of(owner)

    @staticmethod
    def write(owner: tf.TensorArray, key: None, value: Any) -> None:
        tensor_lists.fill_array(owner, value)


def keys_last(slots: Iterable[Slot]) -> list[Slot]:
    """In the order in which to set them: a dict's order comes once its items are there."""
    return sorted(slots, key=lambda slot: type(slot) is Keys)


def class_member(cls: type, name: str) -> Any:
    """What the class or a base holds under `name`, with no descriptor called."""
    return next((base.__dict__[name] for base in cls.__mro__ if name in base.__dict__), UNBOUND)


def attribute_slot(owner: object, name: str) -> Attribute | None:
    default = class_member(type(owner), name)
    if isinstance(default, types.MemberDescriptorType):
        return Member(owner, name)
    if not (type(owner).__dictoffset__ or isinstance(owner, threading.local)):
        return None
    own = Attribute(owner, name)
    shadows = default is not UNBOUND and not hasattr(type(default), "__get__") and own.get() is UNBOUND
    return Shadowing(owner, name) if shadows else own


def attribute_names(owner: object) -> list[str]:
    members = (entry for base in type(owner).__mro__ if "__slots__" in vars(base) for entry in vars(base).items())
    declared = [name for name, member in members if type(member) is types.MemberDescriptorType]
    return [*(name for name in declared if hasattr(owner, name)), *getattr(owner, "__dict__", ())]


def contents_slot(container: object) -> Slot | None:
    if isinstance(container, (list, collections.deque)):
        return Contents(container)
    if isinstance(container, (set, bytearray, array.array)) or (
        isinstance(container, np.ndarray) and container.dtype != object
    ):
        return Opaque(container)
    return None


def cells_of(function: Any) -> list[Slot]:
    names = function.__code__.co_freevars
    return [Cell(cell, None, name) for name, cell in zip(names, function.__closure__ or (), strict=True)]


def variables_of(function: Any) -> list[Slot]:
    """The cells and the globals that `lambda: (a, b)` lists."""
    if function is None:
        return []
    return cells_of(function) + [Item(function.__globals__, name, name) for name in function.__code__.co_names]


def box(value: object) -> Slot:
    """A new slot, for an operator's own state."""
    return Cell(types.CellType(value), None, "")
