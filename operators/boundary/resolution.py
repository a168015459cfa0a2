"""Decides what a call in converted code really calls: a converted function, a staged builtin, or a library."""

import collections
import contextlib
import dataclasses
import enum
import functools
import inspect
import itertools
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import streams
from ..attributes import get_unhooked, store
from ..base import prelude, tf_private
from ..base.errors import ConversionError, needs_numpy
from ..base.libraries import is_generated, is_marked, is_users, knows_no_tensors, package_of
from ..base.options import Options
from ..base.values import Choice, StagedItems
from ..items import with_python_key
from ..models import ambient, builtins, gradients, numeric, tensorflow_functions  # noqa: F401  Importing these registers their replacements.
from ..models.methods import slot_method, staged_method
from ..models.replacements import REPLACEMENTS
from ..models.tensor_arrays import tensor_array_method
from ..staging.choices import on_each_option, on_options
from ..state import keras_objects
from ..state.interception import without_interception
from ..state.slots import Computed, variables_of
from ..state.tracer import Tracer, active
from .library_calls import call_library
from .policy import Effect, admit, admit_argument, effect_of, refusal_for

type Callee = Callable[..., object]
#: These look at their caller's frame, which must be the user's.
_FRAME_READERS = set(map(id, [globals, super, sys._getframe, inspect.currentframe, inspect.stack]))
_IMPURE_FRAME_READERS = set(map(id, [breakpoint, eval, exec, warnings.warn]))
_NO_MEMBER = vars(enum.Enum)["_missing_"]
_CONTAINERS = (list, dict, set, collections.deque)
_METHODS = (types.MethodType, types.BuiltinMethodType)
#: These store or pass on a choice without looking at it.
_KEEP_CHOICES = {id(builtin) for builtin in (print, setattr, min, max, bool, map, filter, zip, enumerate)}


def converted(function: Any) -> Any:
    """Mark a function as converted. The mark also keeps AutoGraph away from it."""
    function.autograph_info__ = function.__code__
    return function


def is_converted(function: Any) -> bool:
    return getattr(function, "autograph_info__", None) is function.__code__


def callback(function: object, options: Options) -> Any:
    """`function` converted, in a form that a library can inspect and call as it would the original."""
    if isinstance(function, types.MethodType):
        return types.MethodType(callback(function.__func__, options), function.__self__)
    if isinstance(function, functools.partial):
        return functools.partial(callback(function.func, options), *function.args, **function.keywords)
    function = without_interception(function) if type(function) is types.FunctionType else function
    if not (options.recursive and type(function) is types.FunctionType and is_users(function)) or is_marked(function):
        return function
    active().library_names.note_all(function)
    return options.convert(function, options)


def resolve(tracer: Tracer, function: Any, options: Options) -> Any:
    """What to call in place of `function` while tracing. The first resolver that has an answer decides."""
    for resolver in (_by_identity, _BY_TYPE.get(type(function)), _as_wrapper, _as_object, _as_custom_gradient):
        if resolver and (target := resolver(tracer, function, options)) is not None:
            return target
    return _resolve_library(tracer, function)


def _by_identity(tracer: Tracer, function: Callee, options: Options) -> Callee | None:
    if id(function) in _FRAME_READERS:
        return function
    if id(function) in _IMPURE_FRAME_READERS or (type(function) is types.FunctionType and function.__module__ == "pdb"):
        admit(tracer, function)
        return function
    return functools.partial(_call_replacement, function) if id(function) in REPLACEMENTS else None


def _as_function(tracer: Tracer, function: types.FunctionType, options: Options) -> Callee | None:
    if is_users(function) or is_converted(function) or package_of(function) == "autoconvert":
        return _resolve_function(tracer, function, options)
    if is_marked(function) and is_users(inspect.unwrap(function)):
        return functools.partial(_call_trusted, tracer, function)
    is_dispatcher = hasattr(function, "registry") and package_of(function) == "functools"
    return functools.partial(_call_dispatched, function) if is_dispatcher else None


def _as_method(tracer: Tracer, method: types.MethodType, options: Options) -> Callee | None:
    if model := REPLACEMENTS.get(id(method.__func__)):
        return functools.partial(model, method.__self__)
    if is_users(method.__func__) or package_of(method) in ("autoconvert", "functools"):
        keras_objects.watch(tracer, method.__self__)
        return functools.partial(resolve(tracer, method.__func__, options), method.__self__)
    if options.recursive and _only_calls_its_object(method):
        return functools.partial(options.convert(method.__func__, options), method.__self__)
    return None


def _as_partial(tracer: Tracer, partial: functools.partial, options: Options) -> Callee:
    tracer.read_contents(partial.keywords)
    return functools.partial(resolve(tracer, partial.func, options), *partial.args, **partial.keywords)


def _as_choice(tracer: Tracer, choice: Choice, options: Options) -> Callee:
    return functools.partial(_call_chosen, choice)


_BY_TYPE: dict[type, Callable[..., Callee | None]] = {
    types.FunctionType: _as_function,
    types.MethodType: _as_method,
    functools.partial: _as_partial,
    Choice: _as_choice,
}


def _as_wrapper(tracer: Tracer, function: Callee, options: Options) -> Callee | None:
    """For `functools.cache`, and for our own `Function`."""
    if hasattr(type(function), "cache_info") and tracer.is_outside(function):
        return functools.partial(ambient.call_cached, function)
    is_ours = isinstance(function, tf_private.BaseFunction) and hasattr(type(function), "inline")
    return function.inline if is_ours else None  # type: ignore[attr-defined]


def _as_object(tracer: Tracer, function: Any, options: Options) -> Callee | None:
    """For an enum, a class, or an instance with `__call__`."""
    if _is_closed_enum(function):
        return lambda value: with_python_key(function._value2member_map_, value, function)
    if method := tracer.special_method(function, "__call__"):
        return method
    cls = options.recursive and _constructed_by(function)
    return functools.partial(_construct, tracer, cls, options) if cls and is_users(cls) else None


def _as_custom_gradient(tracer: Tracer, function: Callee, options: Options) -> Callee | None:
    """The decorator is put on the converted function instead."""
    if target := tf_private.recomputed_target(function):
        if tracer.is_closed and any(tracer.loops):
            raise refusal_for(tf.recompute_grad, Effect.EAGER_ONLY)
        return _resolve_library(tracer, tf.recompute_grad(callback(target, options)))
    if target := tf_private.custom_gradient_target(function):
        return _resolve_library(tracer, tf.custom_gradient(callback(target, options)))
    return None


def refusal_of_call(function: object) -> ConversionError | None:
    """Why a call that Python is about to make had better stay in Python, as far as its callee shows."""
    plain = getattr(function, "__func__", function)
    if type(plain) is types.FunctionType and is_users(plain):
        return refusal_for(function, Effect.UNKNOWN) if knows_no_tensors(plain.__code__, plain.__globals__) else None
    if function is print:
        return refusal_for(function, Effect.LOGGING)
    if getattr(function, "__name__", None) == "numpy":
        return needs_numpy()
    is_modelled = id(function) in _FRAME_READERS or (
        id(function) in REPLACEMENTS and function is not tf.random.set_seed
    )
    if (
        is_modelled
        or is_users(function)
        or hasattr(type(function), "cache_info")
        or type(function) is functools.partial
    ):
        return None
    return None if (effect := effect_of(function)) is Effect.NONE else refusal_for(function, effect)


def _only_calls_its_object(method: types.MethodType) -> bool:
    """Such a method of a library's, like `Mapping.get` on a class of the user's, is converted."""
    is_mixin = getattr(method, "__module__", None) == "collections.abc" and is_users(method.__self__)
    return is_mixin or isinstance(method.__self__, contextlib.closing)


def _constructed_by(function: object) -> object:
    """The class, if `function` is one, or is what a metaclass's `super().__call__` gives."""
    if type(function) is types.MethodWrapperType and function.__objclass__ is type and function.__name__ == "__call__":
        return function.__self__
    return function if isinstance(function, type) and type(function).__call__ is type.__call__ else None


def _is_closed_enum(cls: object) -> bool:
    """Whether calling it finds one of its members or raises."""
    return type(cls) is enum.EnumMeta and len(cls) > 0 and inspect.getattr_static(cls, "_missing_") is _NO_MEMBER


def _resolve_function(tracer: Tracer, function: Any, options: Options) -> Callable[..., Any]:
    if is_users(function):
        tracer.library_names.note_all(without_interception(function))
    if is_converted(function):
        return function
    for name in ("__defaults__", "__kwdefaults__"):
        if getattr(function, name) and tracer.is_outside(function) and is_users(function):
            tracer.read_private(Computed(function, name))
            tracer.read_contents(getattr(function, name) if name == "__kwdefaults__" else None)
    function = without_interception(function)
    is_prelude = function.__module__ == prelude.__name__
    if not (is_users(function) or is_marked(function) or is_prelude):
        return function
    if not (options.recursive or is_prelude) or is_marked(function):
        return functools.partial(_call_trusted, tracer, function)
    result = options.convert(function, options)
    if result is function:
        if tracer.is_closed and not (is_generated(function) or tracer.is_trusting):
            raise ConversionError(
                f"`{function.__qualname__}` has no source to convert, or its file has changed since it was imported.",
                "unconverted-code",
                "define it in a file or a notebook cell, and import that file again after editing it.",
                is_final=True,
            )
        # With no source, all that can be seen of its state is the variables that it mentions.
        for slot in variables_of(function):
            tracer.read(slot)
        return _resolve_library(tracer, function)
    if not inspect.isgeneratorfunction(function):
        return result

    def generator(*args: Any, **kwargs: Any) -> streams.Generator:
        def pushing_form(sink: Any) -> object:
            return options.convert(function, dataclasses.replace(options, sink=sink))(*args, **kwargs)

        pulled = result(*args, **kwargs)
        return streams.Generator(function.__code__, pushing_form, lambda: pulled)

    return generator


def _call_trusted(tracer: Tracer, function: object, /, *args: object, **kwargs: object) -> object:
    tracer.flush_for([], [function, args, kwargs])
    with tracer.trusting():
        return call_library(function, args, kwargs)


def _resolve_library(tracer: Tracer, function: object) -> Callable[..., Any]:
    for resolver in (_as_attribute_hook, _as_container_slot, _as_bound_method):
        if (target := resolver(tracer, function)) is not None:
            return target
    return _as_plain_call(function)


def _as_plain_call(function: object) -> Callee:
    return lambda *args, **kwargs: call_library(function, args, kwargs)


def _as_attribute_hook(tracer: Tracer, function: object) -> Callee | None:
    """For the `__setattr__` and the `__getattribute__` of a base class."""
    if getattr(function, "__name__", "") == "__setattr__" and not is_users(function):
        return functools.partial(_call_base_setattr, function)
    if type(function) is types.MethodWrapperType and function.__name__ == "__getattribute__":
        return functools.partial(get_unhooked, function.__self__)
    return get_unhooked if function is object.__getattribute__ else None


def _as_container_slot(tracer: Tracer, function: object) -> Callee | None:
    """As in `super().__setitem__(key, value)` and `list.append(items, item)`."""
    if type(function) is types.MethodWrapperType and isinstance(function.__self__, _CONTAINERS):
        return slot_method(tracer, function)
    if not isinstance(function, (types.MethodDescriptorType, types.WrapperDescriptorType)):
        return None
    is_modelled = type(function) is types.WrapperDescriptorType or not function.__name__.startswith("__")
    if is_modelled and issubclass(function.__objclass__, _CONTAINERS):
        return lambda owner, *args, **kwargs: _resolve_library(tracer, function.__get__(owner))(*args, **kwargs)
    return None


def _as_bound_method(tracer: Tracer, method: object) -> Callee | None:
    if not isinstance(method, _METHODS) or isinstance(owner := method.__self__, types.ModuleType):
        return None
    if isinstance(owner, tf.TensorArray) and tf_private.is_graph_array(owner):
        return tensor_array_method(owner, method.__name__, _as_plain_call(method))
    if ambient.is_silent(method):
        return lambda *args, **kwargs: None
    if method == itertools.chain.from_iterable:
        return streams.flattened
    if isinstance(owner, types.GeneratorType) or method.__name__ == "__next__":
        tracer.advance(owner)
    admit(tracer, method)
    return staged_method(tracer, method)


def _call_replacement(builtin: object, /, *args: object, **kwargs: object) -> object:
    if "key" in kwargs:
        admit_argument(active(), kwargs["key"])
    if StagedItems in map(type, args):
        return streams.transposed(list(args)) if builtin is zip else call_library(builtin, args, kwargs)
    if Choice in map(type, args) and id(builtin) not in _KEEP_CHOICES:
        return on_each_option(args, functools.partial(_call_replacement, builtin, **kwargs))
    return REPLACEMENTS[id(builtin)](*args, **kwargs)


def _construct(tracer: Tracer, cls: Any, options: Options, /, *args: Any, **kwargs: Any) -> object:
    tracer.note_class(cls)
    tracer.read_method(cls, "__init__")
    if StagedItems in map(type, args) or not (isinstance(cls.__init__, types.FunctionType) or is_users(cls.__new__)):
        return call_library(type.__call__.__get__(cls) if is_users(type(cls).__call__) else cls, args, kwargs)
    new = resolve(tracer, cls.__new__, options) if is_users(cls.__new__) else cls.__new__
    instance = new(cls) if new is object.__new__ else new(cls, *args, **kwargs)
    if isinstance(instance, cls) and type(instance).__init__ is not object.__init__:
        _prepare_factories(tracer, type(instance))
        resolve(tracer, type(instance).__init__, options)(instance, *args, **kwargs)
    return instance


def _prepare_factories(tracer: Tracer, cls: type) -> None:
    """A dataclass's `__init__` has no source, and calls each `default_factory`."""
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if type(factory := field.default_factory) is types.FunctionType and is_users(factory):
            tracer.intercept(factory)
        elif factory is not dataclasses.MISSING and not is_users(factory):
            admit(tracer, factory)


def _call_chosen(function: Choice, /, *args: object, **kwargs: object) -> object:
    return on_options(function, lambda option: active().call(option)(*args, **kwargs))


def _call_dispatched(function: Any, first: Any, /, *args: Any, **kwargs: Any) -> object:
    """For `functools.singledispatch`."""
    active().observe(f"the registry of {function.__name__} at {id(function)}", lambda: dict(function.registry))
    return active().call(function.dispatch(builtins.type_(first)))(first, *args, **kwargs)


def _call_base_setattr(function: Any, /, *args: Any) -> None:
    """For `super().__setattr__` and `object.__setattr__`."""
    owner, name, value = (function.__self__, *args) if hasattr(function, "__self__") else args
    store(owner, name, value, lambda value: function(*args[:-1], value))
