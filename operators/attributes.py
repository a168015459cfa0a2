"""Reads and writes attributes while tracing: slots are noted, and the user's properties are converted."""

import functools
import inspect
import os
import types
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from .base.errors import needs_value
from .base.libraries import is_generated, is_library, is_stateless_module, is_users
from .base.predicates import has_staged_items, identical, is_tensor
from .base.tf_private import SymbolicTensor, Tensor
from .base.values import UNBOUND, Choice, Staged, StagedArray, StagedScalar, is_bound, narrowed
from .boundary.policy import admit
from .datatypes import arrays
from .datatypes.shapes import shape_of, shape_of_composite
from .items import get_item, set_item
from .staging.branches import branch
from .staging.choices import on_options, present
from .state import keras_objects, variable_arguments
from .state.hidden_state import read_deeply, read_if_view
from .state.slots import Attribute, Computed, Listing, Shadowing, attribute_slot, class_member
from .state.tracer import Tracer, active
from .state.write_buffer import buffered_values, flush

#: These say nothing of an array's items.
_ARRAY_FACTS = ("shape", "ndim", "size", "dtype")
#: What the interpreter keeps for an exception or a function, outside its `__dict__`.
_RECORDS = ("args", "__defaults__", "__kwdefaults__", "__cause__")
_LISTINGS = ("__dict__", "__subclasses__")


def get_attribute(owner: object, name: str, in_part: bool = False) -> Any:
    if type(type(owner).__getattribute__) is types.FunctionType and not isinstance(owner, type):
        if hook := active().special_method(owner, "__getattribute__"):
            return _get_through(hook, owner, name)
    return get_unhooked(owner, name, in_part)


def _get_through(hook: Callable[[str], object], owner: object, name: str) -> object:
    try:
        return hook(name)
    except AttributeError:
        if not (fallback := active().special_method(owner, "__getattr__")):
            raise
    return fallback(name)


def get_unhooked(owner: object, name: str, in_part: bool = False) -> Any:
    """What `object.__getattribute__` does, and then `__getattr__`."""
    if getter := _GETTERS.get(type(owner)):
        return getter(owner, name)
    if name == "shape" and type(owner) in (tf.SparseTensor, tf.RaggedTensor):
        return shape_of_composite(owner)
    if name == "mark_used" and isinstance(owner, tf.TensorArray):
        return lambda: None
    if isinstance(owner, (type, types.ModuleType)):
        return _get_static(active(), owner, name)
    variable_arguments.note_attribute(owner, name)
    if is_tensor(owner) or isinstance(owner, (Staged, str, tuple)) and not is_users(owner):
        return getattr(owner, name)
    return _get_from_instance(active(), owner, name, in_part)


def _get_from_tensor(tensor: Tensor, name: str) -> object:
    if name == "get_shape":
        return lambda: shape_of(tensor)
    if name == "ref":
        active().require_original(tensor)
    if name == "ndim" and tensor.shape.rank is None:
        return shape_of(tensor).rank
    if name == "assign" and tensor.op.type == "Placeholder" and active().can_break:
        # Only Python can tell whether it is a slice of a variable.
        raise needs_value("a tensor, to assign to it,")
    return shape_of(tensor) if name == "shape" else getattr(tensor, name)


def _get_from_scalar(scalar: StagedScalar, name: str) -> NoReturn:
    # A name that the Python type lacks raises `AttributeError`, as it does eagerly.
    getattr(scalar.kind, name)
    raise needs_value(scalar.description)


#: For the exact types whose attributes are not found as an instance's are.
_GETTERS: dict[type, Callable[..., object]] = {
    SymbolicTensor: _get_from_tensor,
    StagedScalar: _get_from_scalar,
    StagedArray: arrays.get_attribute,
    Choice: lambda choice, name: on_options(choice, lambda option: get_attribute(option, name)),
    super: lambda proxy, name: _get_inherited(active(), proxy, name),
    **dict.fromkeys(weakref.ProxyTypes, lambda proxy, name: get_attribute(_behind(proxy), name)),
}


def _get_from_instance(tracer: Tracer, owner: object, name: str, in_part: bool) -> Any:
    """In Python's order: a descriptor of the user's, a stored value, and then what the class has."""
    kind = type(owner)
    tracer.identities.check_current(owner)
    keras_objects.watch(tracer, owner)
    if isinstance(owner, np.ndarray) and name not in _ARRAY_FACTS:
        tracer.read_contents(owner)
    slot = attribute_slot(owner, name)
    if type(slot) is Shadowing and (tracer.may_change(slot) or tracer.may_change(slot.source())):
        slot = Attribute(owner, name)
    is_own = type(slot) is Attribute and slot.get() is not UNBOUND and not _takes_precedence(kind, name)
    is_own = is_own or (type(slot) is Shadowing and tracer.is_outside(owner))
    descriptor = None if is_own else _class_attribute(tracer, kind.__mro__, name)
    if getter := _users_getter(tracer, descriptor):
        if slot and not inspect.isdatadescriptor(descriptor):
            # It may leave its result in the instance, which then hides it.
            tracer.read(slot)
        try:
            return getter(owner, kind)
        except AttributeError:
            if not (fallback := tracer.special_method(owner, "__getattr__")):
                raise
        return fallback(name)
    # An instance may come to hide a method of the user's, as under `mock.patch.object`.
    is_stored = is_users(descriptor) if type(descriptor) is types.FunctionType else not isinstance(descriptor, property)
    if slot and is_stored and (value := tracer.read(slot, in_part)) is not UNBOUND:
        if type(value) is Choice and class_member(kind, name) is not UNBOUND and type(slot) is Attribute:
            return branch(is_bound(value), lambda: narrowed(value), lambda: _get_default(tracer, owner, name))
        read_if_view(tracer, value)
        return present(value, lambda: AttributeError(f"{kind.__name__!r} object has no attribute {name!r}"))
    return _get_from_class(tracer, owner, name, descriptor)


def _get_from_class(tracer: Tracer, owner: object, name: str, descriptor: object) -> Any:
    if isinstance(descriptor, functools.cached_property) and is_users(descriptor.func):
        return _cache(tracer, owner, name, descriptor)
    if isinstance(descriptor, property) and name.endswith(("variables", "submodules")):
        read_deeply(tracer, owner)
    if descriptor is UNBOUND:
        return _get_missing(tracer, owner, name)
    flush(owner if name == "__dict__" else None)
    value = getattr(owner, name)
    if name == "losses" and id(owner) in tracer.keras.settings:
        keras_objects.check_losses(tracer, value)
    elif name == "__dict__" and tracer.is_outside(owner):
        tracer.enter(value, tracer.path(Attribute(owner, name)))
    elif inspect.isdatadescriptor(descriptor) and (_is_plain_data(value) or name in _RECORDS):
        _read_computed(tracer, owner, name, value)
    elif inspect.isdatadescriptor(descriptor) and tracer.is_outside(owner) and not name.startswith("__"):
        # A library's property may give anything, so it is a call like any other.
        admit(tracer, getattr(descriptor, "fget", descriptor))
    return value


def _is_plain_data(value: object) -> bool:
    return all(map(_is_plain_data, value)) if type(value) is tuple else type(value) in (bool, int, float, str)


def _takes_precedence(cls: type, name: str) -> bool:
    """Whether a descriptor comes before the instance's own attribute, in which it may well keep its value."""
    return inspect.isdatadescriptor(class_member(cls, name))


def _users_getter(tracer: Tracer, descriptor: Any) -> Any:
    """The converted `__get__` of a property or a descriptor that the user wrote."""
    getter = descriptor.fget if getattr(type(descriptor), "__get__", None) is property.__get__ else None
    if getter and (is_users(getter) or hasattr(getter, "cache_info")):
        return lambda instance, cls: descriptor if instance is None else tracer.call(getter)(instance)
    return tracer.special_method(descriptor, "__get__")


def _get_inherited(tracer: Tracer, proxy: Any, name: str) -> object:
    """For `super().name`."""
    instance, cls = proxy.__self__, proxy.__self_class__
    bases = cls.__mro__[cls.__mro__.index(proxy.__thisclass__) + 1 :] if cls else ()
    getter = _users_getter(tracer, _class_attribute(tracer, bases, name))
    return getter(None if instance is cls else instance, cls) if getter else getattr(proxy, name)


def _get_default(tracer: Tracer, owner: object, name: str) -> Any:
    """For the paths on which the instance has no attribute of its own."""
    default = _class_attribute(tracer, type(owner).__mro__, name)
    if isinstance(default, functools.cached_property):
        return _cache(tracer, owner, name, default)
    return default.__get__(owner, type(owner)) if hasattr(type(default), "__get__") else default


def _cache(tracer: Tracer, owner: Any, name: str, descriptor: Any) -> object:
    tracer.write(Attribute(owner, name), value := tracer.call(descriptor.func)(owner))
    return value


def _get_missing(tracer: Tracer, owner: Any, name: str) -> Any:
    if fallback := tracer.special_method(owner, "__getattr__"):
        return fallback(name)
    if (hook := getattr(type(owner), "__getattr__", None)) in (dict.__getitem__, dict.get):
        return get_item(owner, name) if hook is dict.__getitem__ else tracer.call(owner.get)(name)
    _read_computed(tracer, owner, name, value := getattr(owner, name))
    return value


def _read_computed(tracer: Tracer, owner: object, name: str, value: object) -> None:
    if tracer.is_outside(owner) and identical(value, getattr(owner, name)):
        tracer.read_private(Computed(owner, name))


def _entered(value: object, path: str) -> Any:
    """`value`, which was there before the call although no slot led to it."""
    active().enter(value, path)
    return value


def _behind(proxy: Any) -> object:
    tracer, target = active(), proxy.__repr__.__self__
    return _entered(target, tracer.paths.get(id(proxy), "<proxy>")) if tracer.is_outside(proxy) else target


def _class_attribute(tracer: Tracer, bases: tuple[type, ...], name: str) -> Any:
    for base in bases:
        # A subclass that lacks the name may come to have it.
        value = tracer.read(Attribute(base, name)) if is_users(base) else base.__dict__.get(name, UNBOUND)
        if value is not UNBOUND:
            return value
    return UNBOUND


def _get_static(tracer: Tracer, owner: Any, name: str) -> object:
    tracer.paths.setdefault(id(owner), owner.__name__)
    if isinstance(owner, type):
        member = _class_attribute(tracer, owner.__mro__, name)
        if getter := _users_getter(tracer, member):
            return getter(None, owner)
        inherited = _class_attribute(tracer, type(owner).__mro__, name) if member is UNBOUND else None
        if getter := _users_getter(tracer, inherited):
            return getter(owner, type(owner))
    elif is_stateless_module(owner):
        tracer.library_names.note(vars(owner), name)
    elif name in vars(owner) or not is_library(owner.__name__):
        tracer.read(Attribute(owner, name))
    if name in _LISTINGS and isinstance(owner, type) and is_users(owner) and tracer.is_closed:
        _observe_listing(tracer, owner, name)
    if name == "__dict__" and isinstance(owner, types.ModuleType) or (owner is os and name == "environ"):
        return _entered(getattr(owner, name), f"{owner.__name__}.{name}")
    return getattr(owner, name)


def _observe_listing(tracer: Tracer, cls: type, name: str) -> None:
    if tracer.is_outside(cls):
        tracer.read_private(Listing(cls, name))
        tracer.explore(Listing.read(cls, name))


def set_attribute(owner: object, name: str, value: object) -> None:
    """`UNBOUND` deletes."""
    if type(owner) is Choice:
        return on_options(owner, lambda option: set_attribute(option, name, value))
    if type(owner) in weakref.ProxyTypes:
        return set_attribute(_behind(owner), name, value)
    tracer = active()
    hook, arguments = ("__delattr__", [name]) if value is UNBOUND else ("__setattr__", [name, value])
    if getattr(type(owner), hook) in (dict.__setitem__, dict.__delitem__):
        return set_item(owner, name, value)
    if method := tracer.special_method(owner, hook):
        # It may store the value through `__dict__`.
        if slot := _slot_to_assign(owner, name):
            tracer.will_write(slot)
        return method(*arguments)
    store(owner, name, value, lambda value: delattr(owner, name) if value is UNBOUND else setattr(owner, name, value))


def store(owner: object, name: str, value: object, assign: Callable[[object], None]) -> None:
    """Set an attribute where no hook of the user's is in the way. `assign` does that as Python or a library would."""
    tracer = active()
    if type(owner) is SymbolicTensor and tracer.can_break:
        tracer.require_original(owner)
    descriptor = inspect.getattr_static(type(owner), name, None)
    if method := tracer.special_method(descriptor, "__delete__" if value is UNBOUND else "__set__"):
        return method(owner) if value is UNBOUND else method(owner, value)
    if isinstance(descriptor, property):
        if value is not UNBOUND and descriptor.fset:
            return _set_property(tracer, owner, name, descriptor.fset, value)
        if value is UNBOUND and descriptor.fdel:
            return tracer.call(descriptor.fdel)(owner)
    elif slot := _slot_to_assign(owner, name):
        if value is UNBOUND or is_generated(type(owner).__setattr__) or inspect.isgetsetdescriptor(descriptor):
            flush(owner)
        tracer.will_write(slot)
        # TensorFlow and Keras would look inside a stand-in for variables to track.
        if buffered_values(slot) or isinstance(value, Staged) or has_staged_items(value):
            return slot.set(value)
    assign(value)


def _slot_to_assign(owner: object, name: str) -> Attribute | None:
    """An instance that gets an attribute of its own on some paths only is its class's default on the others."""
    slot = Attribute(owner, name) if isinstance(owner, type) else attribute_slot(owner, name)
    return Attribute(owner, name) if type(slot) is Shadowing else slot


def _set_property(tracer: Tracer, owner: Any, name: str, setter: Any, value: Any) -> None:
    keras_objects.watch(tracer, owner)
    if is_users(setter) or isinstance(value, Staged):
        tracer.call(setter)(owner, value)
    elif type(value) is bool:
        tracer.switch(Computed(owner, name), value)
    else:
        setter(owner, value)
