"""Takes containers and plain objects apart, and puts them together again."""

import collections
import dataclasses
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..base import tf_private
from ..base.jumps import Escape, Jump
from ..base.libraries import is_library
from ..base.locations import Location, raised_at
from ..base.predicates import has_graph_tensors, is_composite, is_symbolic, is_tensor
from ..base.tracebacks import with_traceback_at
from ..base.values import UNBOUND, Compound, Staged
from .slots import attribute_names
from .write_buffer import flush


class Kind(NamedTuple):
    """All of a structure but its children. Structures of equal kinds merge child by child."""

    base: type
    cls: type
    keys: tuple = ()
    extra: Any = None

    @property
    def is_mutable(self) -> bool:
        if self.base is object:
            is_frozen = getattr(getattr(self.cls, "__dataclass_params__", None), "frozen", False)
            return not (is_frozen or issubclass(self.cls, Compound))
        return self.base not in (tuple, slice, BaseException)

    @property
    def has_identity(self) -> bool:
        """A program may ask whether a frozen record `is` another, though it cannot change it."""
        return self.is_mutable or (self.base is object and not issubclass(self.cls, Compound))

    def child_path(self, path: str, position: int) -> str:
        if self.base is dict:
            return f"{path}[{self.keys[position]!r}]"
        names = self.keys if self.base is object else getattr(self.cls, "_fields", None)
        if names:
            return f"{path}.{names[position]}"
        return path if self.base is BaseException else f"{path}[{position}]"


@dataclasses.dataclass(frozen=True)
class AttributeName:
    """Among a dict's keys, it stands for an attribute of the dict's own."""

    name: str


TUPLE, LIST = Kind(tuple, tuple), Kind(list, list)


def is_record(value: object) -> bool:
    """Whether `value` is an object that is meant as mere data."""
    cls = type(value)
    return dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__") or issubclass(cls, collections.UserDict)


def split(value: object, objects: bool = True) -> tuple[Kind, Sequence[Any]] | None:
    """`objects` says whether instances of the user's classes count, beside records."""
    value = tf_private.unwrapped(value)
    cls = type(value)
    if cls is tuple or cls is list:
        return (TUPLE if cls is tuple else LIST), tuple(value)
    if objects and issubclass(cls, Compound):
        return Kind(object, cls, tuple(vars(value))), tuple(vars(value).values())
    if issubclass(cls, (tf.Tensor, Staged, str, int, float, type)) or is_composite(value):
        return None
    if issubclass(cls, tuple):
        return (Kind(tuple, cls), tuple(value)) if hasattr(cls, "_fields") else None
    if issubclass(cls, list):
        return (LIST, tuple(value)) if is_library(cls.__module__) else None
    if issubclass(cls, dict):
        flush(value)
        cls = cls if cls.__module__ == "collections" or not is_library(cls.__module__) else dict
        attributes = {} if is_library(cls.__module__) or getattr(value, "__dict__", value) is value else vars(value)
        keys = (*value, *map(AttributeName, attributes))
        return Kind(dict, cls, keys, getattr(value, "default_factory", None)), (*value.values(), *attributes.values())
    if cls is collections.deque:
        return Kind(cls, cls, (), value.maxlen), tuple(value)
    if cls is set:
        return Kind(set, set, (), frozenset(value)), ()
    if cls is slice:
        return Kind(slice, slice), (value.start, value.stop, value.step)
    if issubclass(cls, Jump):
        # Escapes merge only if the jumps that they carry do, since no option of a choice may be a choice of jumps.
        inner = cls is Escape and split(value.args[1])
        carried = cls is Escape and (value.args[0], inner and (inner[0], len(inner[1])))
        return Kind(BaseException, cls, (), carried), value.args
    if issubclass(cls, BaseException):
        attributes = {**vars(value), "__cause__": value.__cause__}
        if not isinstance(value.__context__, (Jump, type(None))):
            attributes |= {"__context__": value.__context__, "__suppress_context__": value.__suppress_context__}
        if isinstance(value, OSError):
            attributes |= {name: path for name in ("filename", "filename2") if (path := getattr(value, name))}
        return Kind(BaseException, cls, tuple(attributes), raised_at(value)), (*attributes.values(), *value.args)
    if is_record(value) or (objects and is_plain_class(cls)):
        flush(value)
        attributes = {name: object.__getattribute__(value, name) for name in attribute_names(value)}
        return Kind(object, cls, tuple(attributes)), tuple(attributes.values())
    return None


def is_plain_class(cls: type) -> bool:
    bases = cls.__mro__[:-1]
    is_users = all(not is_library(base.__module__) or base.__module__ in ("abc", "typing") for base in bases)
    return cls is types.SimpleNamespace or (bool(bases) and is_users)


def assemble(kind: Kind, children: Sequence[object]) -> Any:
    base, cls, keys, extra = kind
    value: object
    if base is tuple:
        return tuple.__new__(cls, children)
    if base is list:
        return list(children)
    if base is dict:
        mapping = cls.__new__(cls)  # type: ignore
        if isinstance(mapping, collections.defaultdict):
            mapping.default_factory = extra
        Base = collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict
        for key, child in zip(keys, children, strict=True):
            if type(key) is AttributeName:
                vars(mapping)[key.name] = child
            elif child is not UNBOUND:
                Base.__setitem__(mapping, key, child)
        return mapping
    if base is collections.deque:
        return cls(children, extra)
    if base is set:
        return set(extra)
    if base is slice:
        return slice(*children)
    if base is BaseException:
        args = tuple(children[len(keys) :])
        # The user's `__init__` may take other arguments than those that it passes on.
        value = cls(*args) if cls.__module__ == "builtins" else cls.__new__(cls)  # type: ignore
        value.args = args
        if isinstance(extra, Location):
            with_traceback_at(value, extra)
    else:
        value = cls() if cls is types.SimpleNamespace else object.__new__(cls)
    for name, child in zip(keys, children, strict=False):
        if child is not UNBOUND and (name != "__cause__" or child is not None):
            object.__setattr__(value, name, child)
    return value


def map_leaves(
    function: Callable[[object], object], value: object, is_leaf: Callable[[object], bool] = lambda value: False
) -> Any:
    """Rebuilds only the containers and records in which something changed."""
    parts = not is_leaf(value) and split(value, objects=False)
    if not parts:
        return function(value)
    kind, children = parts
    replaced = [map_leaves(function, child, is_leaf) for child in children]
    return value if all(map(operator.is_, replaced, children)) else assemble(kind, replaced)


def is_staged(value: object) -> bool:
    if isinstance(value, Staged) or is_symbolic(value):
        return True
    parts = split(value, objects=False)
    return any(map(is_staged, parts[1])) if parts else has_graph_tensors(value)


def compares_in_graph(value: object) -> bool:
    """Even eager tensors do, while a graph is being built; and so may the methods of the user's objects."""
    parts = split(value, objects=False)
    if parts and parts[0].base is not object:
        return any(map(compares_in_graph, parts[1]))
    return is_staged(value) or is_tensor(value) or split(value) is not None
