"""`Function`: a real `tf.function` whose eager calls take our own path."""

import dataclasses
import functools
import inspect
import sys
import threading
import types
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, overload

import numpy as np
import tensorflow as tf

from .breaks.fallback import Fallback, placed_in
from .frontend.conversion import convert_for_tracing
from .frontend.source import source_of
from .operators.base import tf_private
from .operators.base.errors import ConversionError
from .operators.base.interpreter import compiler_settings
from .operators.base.options import Options
from .operators.base.tf_private import BaseFunction, executing_eagerly, functions_run_eagerly
from .operators.base.tracebacks import hide_our_frames
from .operators.boundary.library_calls import call_library
from .operators.state import structures
from .operators.state.threads import STATE_LOCK
from .operators.state.tracer import Tracer, current
from .optimiser import compiling_at_once
from .runtime.dispatch import Dispatcher
from .runtime.guards import Guards
from .runtime.locking import tracing_alone
from .runtime.parameters import Checked, Parameters
from .runtime.results import as_tensors
from .runtime.settings import Settings
from .runtime.traces import Trace
from .tracing.concrete import ConcreteTrace


class Function[**P, R](BaseFunction):
    """What `convert` returns."""

    # A method shares its `__dict__` with the one cached for its instance, which must not keep that instance alive.
    if not TYPE_CHECKING:
        __slots__ = ("_instance",)
    autograph_info__ = None

    def __init__(self, target: Callable[P, R], options: Options, keywords: dict[str, Any], owner: Any = None) -> None:
        """`keywords` has those of `tf.function`, and `fullgraph`."""
        self._target, self._options, self._keywords, self._owner = target, options, keywords, owner
        self._methods: dict[int, Function] = {}
        self._tracing = threading.local()
        self._concrete_guards: Guards = []
        name = getattr(target, "__name__", type(target).__name__).strip("<>")
        # TensorFlow reads the signature of a bound method to leave out `self`.
        described = target if owner is None else types.MethodType(target, object())
        staged = tf.__internal__.decorator.make_decorator(described, _forwarder(weakref.ref(self)))
        super().__init__(
            staged, name, autograph=False, **{key: keywords[key] for key in keywords.keys() - {"fullgraph"}}
        )
        attributes = self._generate_tracing_options(staged, None).attributes
        can_break = not (keywords["fullgraph"] or self._jit_compile)
        settings = Settings(name, options, self._jit_compile, self._reduce_retracing, attributes, can_break)
        self.dispatcher = Dispatcher(settings)
        self.fallback = Fallback(self.dispatcher)
        self.parameters = Parameters(described, self.input_signature, tf_private.binder(self))
        for attribute in functools.WRAPPER_ASSIGNMENTS:
            if hasattr(target, attribute):
                setattr(self, attribute, getattr(target, attribute))
        self.__wrapped__ = described
        if hasattr(described, "__code__"):
            # The file may be edited before the first call converts the function.
            source_of(described)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            if functions_run_eagerly():
                return self.original()(*args, **kwargs)
            if not executing_eagerly():
                return self._call_in_graph(args, kwargs)
            if kwargs or len(args) != self.parameters.plain_count:
                args = self.parameters.positional(args, kwargs)  # type: ignore[assignment]
            refusal = None
            if not self.fallback.is_permanent:
                try:
                    result = self.dispatcher.call(self, args, kwargs)
                    return as_tensors(result) if self._jit_compile else result
                except ConversionError as error:
                    if not self.dispatcher.settings.can_break:
                        raise
                    refusal = error.detached()
            return self.fallback.call(self.original(), *self.checked(args, kwargs)[:2], refusal)
        except Exception as error:
            raise hide_our_frames(error)  # noqa: B904

    def warm_up(self, *args: P.args, **kwargs: P.kwargs) -> None:
        """Trace and compile for arguments like these now, so that no later call with them has to.

        A function that is one graph is not run. One that has breaks is called three times, which shows its regions.
        """
        try:
            call, entry = self.dispatcher.trace(
                self, self.parameters.positional(args, keywords := dict(kwargs)), keywords
            )
            if isinstance(entry.trace, Trace):
                return entry.trace.warm_up(call, entry.inputs(call))
        except ConversionError:
            if not self.dispatcher.settings.can_break:
                raise
        with compiling_at_once():
            for _ in range(3):
                self(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        """After `model = convert(model)`, the model's attributes are still in reach."""
        if name.startswith("_") or "_target" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(inspect.unwrap(self._target), name)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__)

    def checked(self, args: tuple, kwargs: dict[str, object]) -> Checked:
        return self.parameters.checked(args, kwargs)

    def review(self, tracer: Tracer) -> None:
        """A whole function has no code around it that a trace could be at odds with."""

    def original(self) -> Callable[..., Any]:
        return self._target if self._owner is None else types.MethodType(self._target, self._owner())

    def converted(self) -> Callable[..., Any]:
        return convert_for_tracing(self.original(), self._options)

    @property
    def python_function(self) -> Callable[..., object]:
        """The original. TensorFlow also calls this while it builds graphs, and gets it converted then."""
        return self.original() if executing_eagerly() else self.converted()

    def dry_trace(self, args: tuple, kwargs: dict[str, object]) -> tuple[Trace, list[Any]] | ConversionError:
        """A trace with notes, which is neither run nor kept, and its inputs. Or the first break."""
        dispatcher = Dispatcher(dataclasses.replace(self.dispatcher.settings, is_explained=True))
        try:
            call, entry = dispatcher.trace(self, args, kwargs)
        except Exception as error:
            if isinstance(error, ConversionError) and dispatcher.settings.can_break:
                return placed_in(error.detached(), self.original())
            raise hide_our_frames(error)  # noqa: B904
        assert isinstance(entry.trace, Trace)
        return entry.trace, entry.inputs(call) + entry.trace.captures

    # Graphs that others run

    def _call_in_graph(self, args: tuple, kwargs: dict[str, object]) -> Any:
        if self._jit_compile or self._attributes or not tf_private.orders_stateful_ops(tf_private.default_graph()):
            self._forget_stale_traces()
            return super().__call__(*args, **kwargs)
        return self.inline(*args, **kwargs)

    def inline(self, /, *args: object, **kwargs: object) -> object:
        """Become part of the caller's trace."""
        if self._jit_compile or self._attributes:
            return call_library(super().__call__, args, kwargs)
        args, kwargs, _ = self.parameters.checked(args, kwargs)
        tracer, target = current.tracer, self.converted()
        if tracer is None or not tracer.is_ours or self.name in tracer.hints.wants_tensors:
            args, kwargs = structures.map_leaves(_array_as_tensor, (args, kwargs))
        self.dispatcher.note_inlined(args, kwargs)
        if tracer is None:
            return target(*args, **kwargs)
        if self._owner or tracer.is_outside(self):
            tracer.explore(self._target)
        try:
            return tracer.call(target)(*args, **kwargs)
        except AttributeError as error:
            is_tensors = any(hasattr(kind, error.name or "") for kind in (tf.Tensor, tf.TensorShape))
            if is_tensors and np.ndarray in map(type, tf.nest.flatten((args, kwargs))):
                tracer.hints.wants_tensors.learn(self.name)
            raise

    def _trace_concretely(self, args: tuple, kwargs: dict[str, object]) -> object:
        self.dispatcher.history.count += 1
        trace = getattr(self._tracing, "concrete", None) or ConcreteTrace(self.dispatcher)
        with tracing_alone(can_break=False), STATE_LOCK:
            result = trace(self.converted(), args, kwargs)
        self._concrete_guards += trace.guards
        return result

    def _forget_stale_traces(self) -> None:
        """TensorFlow's cache knows nothing of the state that its traces read."""
        if not all(guard.holds() for guard in self._concrete_guards):
            self._function_cache.clear()
            self._concrete_guards.clear()

    def _get_concrete_function_garbage_collected(self, *args: object, **kwargs: object) -> object:
        self._forget_stale_traces()
        trace = self._tracing.concrete = ConcreteTrace(self.dispatcher)
        try:
            concrete = super()._get_concrete_function_garbage_collected(*args, **kwargs)
        except Exception as error:
            raise hide_our_frames(error)  # noqa: B904
        finally:
            self._tracing.concrete = None
        self._pending = trace
        return concrete

    @compiler_settings()
    def get_concrete_function(self, *args: object, **kwargs: object) -> object:
        concrete = super().get_concrete_function(*args, **kwargs)
        trace = self.__dict__.pop("_pending", None)
        if trace and executing_eagerly() and not tf_private.in_save_context():
            trace.adopt()
        return concrete

    def _list_all_concrete_functions(self) -> list[object]:
        if self.input_signature is None:
            for args, kwargs in self.dispatcher.saved_signatures():
                self.get_concrete_function(*args, **kwargs)
        return super()._list_all_concrete_functions()

    def experimental_get_tracing_count(self) -> int:
        return self.dispatcher.history.count

    def _clone(self, python_function: Any) -> Function:
        return Function(python_function or self.original(), self._options, self._keywords)

    # Methods

    @overload
    def __get__(self, instance: None, owner: object = None) -> Function[P, R]: ...

    @overload
    def __get__[**Q](
        self: Function[Concatenate[object, Q], R], instance: object, owner: object = None
    ) -> Function[Q, R]: ...

    def __get__(self, instance: object, owner: object = None) -> Any:
        if instance is None or self._owner is not None:
            return self
        cached = self._methods.get(id(instance))
        if cached is None:
            if not type(instance).__weakrefoffset__ or isinstance(instance, tf_private.CompositeTensor):
                return types.MethodType(self, instance)
            methods, key = self._methods, id(instance)
            reference = weakref.ref(instance, lambda _: methods.pop(key, None))
            cached = methods.setdefault(key, Function(self._target, self._options, self._keywords, reference))
        method = object.__new__(Function)
        method.__dict__, method._instance = cached.__dict__, instance
        return method

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and self.__dict__ is other.__dict__

    def __hash__(self) -> int:
        return id(self.__dict__)

    def __reduce__(self) -> Any:
        if self._owner is not None:
            return getattr, (self._owner(), self.__name__)
        found: object = sys.modules.get(self.__module__)
        for name in getattr(self, "__qualname__", "").split("."):
            found = getattr(found, name, None)
        return self.__qualname__ if found is self else (Function, (self._target, self._options, self._keywords))


def _array_as_tensor(value: object) -> object:
    return tf.constant(value) if type(value) is np.ndarray and value.dtype.kind in "biufc" else value


def _forwarder(function: Callable[[], Any]) -> Callable[..., Any]:
    """What TensorFlow traces."""
    return lambda *args, **kwargs: function()._trace_concretely(args, kwargs)
