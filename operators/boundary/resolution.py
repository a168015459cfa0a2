"""Decides what a call in converted code really calls: a converted function, a staged builtin, or a library."""

import dataclasses
import enum
import functools
import inspect
import itertools
import sys
import types
import warnings
from typing import Any

import tensorflow as tf

from .. import streams
from ..attributes import store
from ..base import prelude, tf_private
from ..base.libraries import is_users, package_of
from ..base.options import Options
from ..base.values import Choice, Rows, Volatile
from ..items import with_python_key
from ..models import ambient, builtins, numeric, tensorflow_functions  # noqa: F401  Importing these registers their replacements.
from ..models.gradients import tape_gradient
from ..models.methods import staged_method, tensor_array_method
from ..models.replacements import REPLACEMENTS
from ..staging.choices import on_each_option, on_options
from ..state import keras_objects, volatile
from ..state.slots import variables_of
from ..state.tracer import Tracer, active
from . import glue
from .library_calls import call_library

#: These look at their caller's frame, which must be the user's.
_FRAME_READERS = set(
    map(id, [breakpoint, eval, exec, globals, super, sys._getframe, inspect.currentframe, inspect.stack, warnings.warn])
)
_NO_MEMBER = vars(enum.Enum)["_missing_"]
_METHODS = (types.MethodType, types.BuiltinMethodType)
#: These store or pass on a choice without looking at it.
_KEEP_CHOICES = {id(builtin) for builtin in (print, setattr, min, max, bool, map, filter, zip, enumerate)}


def converted(function: Any) -> Any:
    """Mark a function as converted. The mark also keeps AutoGraph away from it."""
    function.autograph_info__ = function.__code__
    return function


def is_converted(function: Any) -> bool:
    return getattr(function, "autograph_info__", None) is function.__code__


def is_marked(function: Any) -> bool:
    """Whether `function` is converted already, or must not be. `functools.wraps` copies marks, which do not count."""
    mark = getattr(function, "autograph_info__", False)
    return mark is getattr(function, "__code__", None) if isinstance(mark, types.CodeType) else mark is not False


def callback(function: Any, options: Options) -> Any:
    """`function` converted, in a form that a library can inspect and call as it would the original."""
    if isinstance(function, types.MethodType):
        return types.MethodType(callback(function.__func__, options), function.__self__)
    if isinstance(function, functools.partial):
        return functools.partial(callback(function.func, options), *function.args, **function.keywords)
    is_convertible = isinstance(function, types.FunctionType) and is_users(function) and not is_marked(function)
    return options.convert(function, options) if options.recursive and is_convertible else function


def resolve(tracer: Tracer, function: Any, options: Options) -> Any:
    """What to call in place of `function` while tracing."""
    kind = type(function)
    if kind is Choice:
        return functools.partial(_call_chosen, function)
    if kind is Volatile:
        return lambda *args, **kwargs: volatile.derived(lambda call, *rest: call(*rest, **kwargs), [function, *args])
    if id(function) in _FRAME_READERS or (kind is types.FunctionType and function.__name__ == "set_trace"):
        return function
    if id(function) in REPLACEMENTS:
        return functools.partial(_call_replacement, function)
    if kind is types.FunctionType and (is_users(function) or package_of(function) == "autoconvert"):
        return _resolve_function(tracer, function, options)
    if kind is types.MethodType and (
        is_users(function.__func__) or package_of(function) in ("autoconvert", "functools")
    ):
        keras_objects.watch(tracer, function.__self__)
        return functools.partial(resolve(tracer, function.__func__, options), function.__self__)
    if kind is types.MethodType and options.recursive and glue.is_mixin(function):
        return functools.partial(options.convert(function.__func__, options), function.__self__)
    if kind is types.MethodType and glue.is_glue(function.__self__):
        return functools.partial(glue.call_glue, tracer, function)
    if kind is types.FunctionType and hasattr(function, "registry") and package_of(function) == "functools":
        return functools.partial(_call_dispatched, function)
    if hasattr(kind, "cache_info") and tracer.is_outside(function):
        return functools.partial(ambient.call_cached, function)
    if kind is functools.partial:
        tracer.read_contents(function.keywords)
        return functools.partial(resolve(tracer, function.func, options), *function.args, **function.keywords)
    if isinstance(function, tf_private.BaseFunction) and hasattr(kind, "inline"):
        return function.inline
    if _is_closed_enum(function):
        return lambda value: with_python_key(function._value2member_map_, value, function)
    if method := tracer.special_method(function, "__call__"):
        return method
    if options.recursive and (cls := _constructed_by(function)) and is_users(cls):
        return functools.partial(_construct, tracer, cls, options)
    if target := tf_private.recomputed_target(function):
        function = tf.recompute_grad(callback(target, options))
    elif target := tf_private.custom_gradient_target(function):
        function = tf.custom_gradient(callback(target, options))
    return _resolve_library(tracer, function)


def _constructed_by(function: Any) -> Any:
    """The class, if `function` is one, or is what a metaclass's `super().__call__` gives."""
    if type(function) is types.MethodWrapperType and function.__objclass__ is type and function.__name__ == "__call__":
        return function.__self__
    return function if isinstance(function, type) and type(function).__call__ is type.__call__ else None


def _is_closed_enum(cls: Any) -> bool:
    """Whether calling it finds one of its members or raises."""
    return type(cls) is enum.EnumMeta and len(cls) > 0 and inspect.getattr_static(cls, "_missing_") is _NO_MEMBER


def _resolve_function(tracer: Tracer, function: Any, options: Options) -> Any:
    if is_converted(function):
        return function
    is_prelude = function.__module__ == prelude.__name__
    if not (is_users(function) or is_marked(function) or is_prelude):
        return function
    if not (options.recursive or is_prelude) or is_marked(function):
        return _resolve_library(tracer, function)
    result = options.convert(function, options)
    if result is function:
        # With no source, all that can be seen of its state is the variables that it mentions.
        for slot in variables_of(function):
            tracer.read(slot)
        return _resolve_library(tracer, function)
    if not inspect.isgeneratorfunction(function):
        return result

    def generator(*args: Any, **kwargs: Any) -> streams.Generator:
        def pushing_form(sink: Any) -> Any:
            return options.convert(function, dataclasses.replace(options, sink=sink))(*args, **kwargs)

        pulled = result(*args, **kwargs)
        return streams.Generator(function.__code__, pushing_form, lambda: pulled)

    return generator


def _resolve_library(tracer: Tracer, function: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return call_library(function, args, kwargs)

    if getattr(function, "__name__", "") == "__setattr__" and not is_users(function):
        return functools.partial(_call_base_setattr, function)
    if isinstance(function, _METHODS) and not isinstance(owner := function.__self__, types.ModuleType):
        if isinstance(owner, tf.TensorArray) and tf_private.is_graph_array(owner):
            return tensor_array_method(owner, function.__name__, call)
        if isinstance(owner, tf.GradientTape) and function.__name__ == "gradient":
            return functools.partial(tape_gradient, call)
        if function == itertools.chain.from_iterable:
            return streams.flattened
        if isinstance(owner, types.GeneratorType):
            volatile.advance(tracer, owner)
        if method := staged_method(tracer, function):
            return method
    return volatile.watch_source(tracer, function, call) or call


def _call_replacement(builtin: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(type(value) is Volatile for value in args) and builtin is not print:
        return volatile.derived(functools.partial(_call_replacement, builtin), args, kwargs)
    if Rows in map(type, args):
        return streams.transposed(list(args)) if builtin is zip else call_library(builtin, args, kwargs)
    if Choice in map(type, args) and id(builtin) not in _KEEP_CHOICES:
        return on_each_option(args, functools.partial(_call_replacement, builtin, **kwargs))
    return REPLACEMENTS[id(builtin)](*args, **kwargs)


def _construct(tracer: Tracer, cls: Any, options: Options, /, *args: Any, **kwargs: Any) -> Any:
    tracer.meet(cls)
    if Rows in map(type, args) or not (isinstance(cls.__init__, types.FunctionType) or is_users(cls.__new__)):
        return call_library(type.__call__.__get__(cls) if is_users(type(cls).__call__) else cls, args, kwargs)
    new = resolve(tracer, cls.__new__, options) if is_users(cls.__new__) else cls.__new__
    instance = new(cls) if new is object.__new__ else new(cls, *args, **kwargs)
    if isinstance(instance, cls) and type(instance).__init__ is not object.__init__:
        resolve(tracer, glue.with_converted_factories(tracer, type(instance)), options)(instance, *args, **kwargs)
    return instance


def _call_chosen(function: Choice, /, *args: Any, **kwargs: Any) -> Any:
    return on_options(function, lambda option: active().call(option)(*args, **kwargs))


def _call_dispatched(function: Any, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For `functools.singledispatch`."""
    return active().call(function.dispatch(builtins.type_(first)))(first, *args, **kwargs)


def _call_base_setattr(function: Any, /, *args: Any) -> None:
    """For `super().__setattr__` and `object.__setattr__`."""
    owner, name, value = (function.__self__, *args) if hasattr(function, "__self__") else args
    store(owner, name, value, lambda value: function(*args[:-1], value))
