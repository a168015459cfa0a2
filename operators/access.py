"""Attributes, items and variables. While tracing, each access is noted; otherwise Python does it alone."""

import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from .attributes import get_attribute, set_attribute
from .base.errors import needs_value
from .base.predicates import has_staged_items
from .base.values import UNBOUND, Choice, Staged
from .datatypes.arithmetic import SYMBOLS, inplace
from .items import get_item, set_item
from .staging.choices import present
from .state.hidden_state import read_named
from .state.slots import variables_of
from .state.tracer import current


def at(owner: object) -> Any:
    """`owner`, for one access to an attribute or an item."""
    return _View(owner) if current.tracer else owner


def via(owner: object) -> object:
    """As `at`, where the result is only indexed, searched, measured or appended to."""
    return _PassingView(owner) if current.tracer else owner


def updating(owner: object) -> object:
    """`owner`, for an augmented assignment to an attribute or an item."""
    return _UpdatingView(owner) if current.tracer else owner


def _owner(view: object) -> Any:
    return object.__getattribute__(view, "owner")


class _View:
    def __init__(self, owner: object) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        return get_attribute(_owner(self), name)

    def __setattr__(self, name: str, value: object) -> None:
        set_attribute(_owner(self), name, value)

    def __delattr__(self, name: str) -> None:
        set_attribute(_owner(self), name, UNBOUND)

    def __getitem__(self, key: object) -> Any:
        return get_item(_owner(self), key)

    def __setitem__(self, key: object, value: object) -> None:
        set_item(_owner(self), key, value)

    def __delitem__(self, key: object) -> None:
        set_item(_owner(self), key, UNBOUND)


class _PassingView(_View):
    def __getattribute__(self, name: str) -> Any:
        return get_attribute(_owner(self), name, in_part=True)

    def __getitem__(self, key: object) -> Any:
        return get_item(_owner(self), key, in_part=True)


class _UpdatingView(_View):
    def __getattribute__(self, name: str) -> Any:
        return _Operand(get_attribute(_owner(self), name))

    def __getitem__(self, key: object) -> Any:
        return _Operand(get_item(_owner(self), key))


class _Operand:
    def __init__(self, value: object) -> None:
        self.value = value


for _symbol, _name in SYMBOLS.items():
    setattr(_Operand, f"__i{_name}__", lambda self, other, symbol=_symbol: inplace(self.value, f"{symbol}=", other))


def bound(variable: Callable[[], object]) -> Any:
    if not variable.__closure__:
        return variable()
    (slot,) = variables_of(variable)
    message = f"cannot access local variable {slot.name!r} where it is not associated with a value"
    return present(slot.get(), lambda: UnboundLocalError(message))


def bind(variable: Callable[[], object], value: object) -> object:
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


def globals_() -> dict[str, object]:
    namespace = sys._getframe(1).f_globals
    if current.tracer:
        current.tracer.enter(namespace, "globals()")
    return namespace


def imported(module: str, *names: str) -> None:
    """Follows `from module import names`."""
    if current.tracer:
        owner = sys.modules[importlib.util.resolve_name(module, sys._getframe(1).f_globals.get("__package__"))]
        for name in names:
            get_attribute(owner, name)


def contents(mapping: object) -> Any:
    """The operand of a `**`."""
    if current.tracer:
        current.tracer.read_whole(mapping)
    return mapping


def structure(subject: object, *attributes: str | int) -> Any:
    """The subject of a pattern that takes it apart."""
    if current.tracer:
        if type(subject) is Choice and len(subject.options) == 1:
            return structure(*subject.options.values(), *attributes)
        if isinstance(subject, Staged) or has_staged_items(subject):
            raise needs_value("the type and the length of a `match` subject")
        current.tracer.read_whole(subject)
        read_named(current.tracer, subject, attributes, {})
    return subject
