"""Calls into code that is not converted: its arguments must be real, and what it reads and changes must be noted."""

import collections
import contextlib
import copy
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from .. import streams
from ..base import tf_private
from ..base.diagnosis import as_eager_would
from ..base.errors import needs_value
from ..base.libraries import TENSOR_LIBRARIES, is_generated, is_users, package_of
from ..base.predicates import has_graph_tensors
from ..base.values import Choice, Staged, StagedArray, StagedItems, narrowed, scalar_kind
from ..datatypes import lists
from ..staging.choices import on_options
from ..staging.roots import barrier
from ..state import keras_objects, structures, variable_arguments
from ..state.hidden_state import read_deeply
from ..state.slots import Position, Slot, contents_slot
from ..state.structures import map_leaves
from ..state.tracer import Tracer, active
from . import keras_calls
from .draws import Reading, note_draw
from .policy import Effect, admit, admit_manager, admit_tape
from .tensor_calls import call_with_tensors

_INERT = frozenset(
    [tf_private.SymbolicTensor, tf_private.EagerTensor, int, float, bool, str, type(None), tf.DType, tf.TensorShape]
)
#: These do not look into their arguments.
_BLIND = ("id", "callable", "method", "partial", "wraps", "signature", "getfullargspec", "__init__", "__new__")
#: These functions of NumPy's work on a tensor whose value is not known.
_TAKE_NO_VALUE = ("ndim", "shape", "iscomplexobj")
#: These only store or pass on their arguments, so a list of run-time length is safe with them.
_TRANSPARENT = (
    copy.copy, copy.deepcopy, dataclasses.replace, dataclasses.asdict, functools.partial, types.SimpleNamespace, id,
)  # fmt: skip


def call_library(function: Any, args: tuple, kwargs: dict[str, object], model: Callable[..., Any] | None = None) -> Any:
    """`model` is tried in place of a function of TensorFlow's, and returns `NotImplemented` to pass."""
    tracer = active()
    effect, package = admit(tracer, function), package_of(function)
    takes_tensors = package in TENSOR_LIBRARIES
    if StagedItems in map(type, args):
        raise lists.unsupported("passing its items as separate arguments")
    if takes_tensors:
        # What `zip` and its like hold has to be seen, as in `apply_gradients(zip(gradients, variables))`.
        args = tuple(_collected(value) if isinstance(value, streams.Stream) else value for value in args)
    leaves = _note_reads(tracer, function, [*args, *kwargs.values()], package)
    variable_arguments.note_call(tracer, function, leaves, package)
    staged = [leaf for leaf in leaves if isinstance(leaf, Staged)]

    def call_with(replace: Callable[[Any], Any]) -> object:
        new_args, new_kwargs = map_leaves(replace, (args, kwargs))
        return call_library(function, new_args, new_kwargs, model)

    if Reading in map(type, leaves):
        is_logged = effect is Effect.LOGGING
        return call_with(lambda it: (it.value if is_logged else it.freeze()) if type(it) is Reading else it)
    choices = [leaf for leaf in staged if type(leaf) is Choice]
    if any(len(choice.options) == 1 for choice in choices):
        return call_with(narrowed)
    if takes_tensors and (choices := [choice for choice in choices if not _is_number(choice, args)]):
        return on_options(choices[0], lambda option: call_with(lambda leaf: option if leaf is choices[0] else leaf))
    if package == "numpy":
        _check_for_numpy(tracer, function, leaves, structures.is_staged([args, kwargs]))
    if StagedItems in map(type, staged) and not (takes_tensors or _only_stores(function)):
        raise lists.unsupported(f"passing it to `{getattr(function, '__name__', function)}`")
    if any(map(callable, leaves)) and getattr(function, "__name__", "") not in _BLIND:
        args, kwargs = map_leaves(functools.partial(_as_callback, tracer, takes_tensors), (args, kwargs))

    try:
        if model and (result := model(*args, **kwargs)) is not NotImplemented:
            return result
        with keras_calls.checked(tracer, function):
            if takes_tensors:
                result = call_with_tensors(tracer, function, args, kwargs, bool(staged))
            else:
                result = _call_in_python(tracer, function, args, kwargs, effect)
    except (TypeError, ValueError, AttributeError, RuntimeError) as error:
        if staged and as_eager_would(error) is error:
            # Eagerly the argument is a plain value, which the function may well accept.
            raise needs_value(staged[0].description) from error
        raise
    _check_sizes(tracer, [*args, *kwargs.values()], result)
    if effect is Effect.NONE and package != "tensorflow":
        _check_answer(tracer, function, args, result)
    return result


def _call_in_python(tracer: Tracer, function: Any, args: tuple, kwargs: dict[str, object], effect: Effect) -> object:
    arguments = [*args, *kwargs.values()]
    with barrier(tracer), _noting_changes(tracer, arguments):
        result = function(*args, **kwargs)
    if isinstance(result, str) and effect is Effect.NONE and tracer.is_closed and structures.is_staged(arguments):
        raise needs_value("a value, to make text of it,")
    is_draw = effect in (Effect.CLOCK, Effect.RANDOM) and not tracer.is_trusting
    return note_draw(tracer, function, effect, arguments, result) if is_draw else result


def _check_for_numpy(tracer: Tracer, function: object, leaves: list[object], is_staged: bool) -> None:
    """Some of its functions, such as `array_equal`, would swallow a stand-in's refusal and give an answer."""
    tracer.observe("NumPy's handling of errors", np.geterr)
    stand_ins = [leaf for leaf in leaves if isinstance(leaf, Staged)]
    for array in stand_ins:
        if type(array) is StagedArray:
            raise array.refusal()
    has_variable = any(hasattr(type(leaf), "assign") for leaf in leaves)
    if (is_staged or has_variable) and getattr(function, "__name__", "") not in _TAKE_NO_VALUE:
        raise needs_value(stand_ins[0].description if stand_ins else "a tensor's value")


def _check_answer(tracer: Tracer, function: object, args: tuple, result: object) -> None:
    """A function that makes a plain answer of a stand-in, with no error, has looked at the stand-in's own type."""
    stand_in = next((value for value in args if isinstance(value, Staged)), None)
    if stand_in is not None and tracer.is_closed and type(result) in (bool, int, float):
        raise needs_value(f"{stand_in.description}, to pass it to `{getattr(function, '__name__', function)}`,")


def _check_sizes(tracer: Tracer, arguments: list[object], result: object) -> None:
    """Eagerly a tensor's sizes are all known, so no result that is made from them has None for one."""
    if isinstance(result, tf.RaggedTensor):
        shape = None if result.uniform_row_length is None else result.shape[1:2]
    else:
        shape = result.shape if isinstance(result, tf.TensorSpec) else result
    if isinstance(shape, tf.TensorShape) and not shape.is_fully_defined() and any(map(has_graph_tensors, arguments)):
        if tracer.can_break and tracer.can_write_back() and not tracer.is_in_library_code():
            raise needs_value("a tensor's sizes")


def _as_callback(tracer: Tracer, is_for_tensorflow: bool, value: object) -> object:
    """A library may call a function that it is given."""
    function = getattr(value, "func", value) if isinstance(value, functools.partial) else value
    if not (inspect.isroutine(function) or isinstance(function, types.MethodWrapperType)):
        return value
    if not is_users(function):
        admit(tracer, function)
        # A container's own method would change it out of our sight.
        return (
            tracer.call(value)
            if isinstance(getattr(function, "__self__", None), (list, dict, set, collections.deque))
            else value
        )
    if is_for_tensorflow:
        # AutoGraph would convert it otherwise.
        return tracer.scopes[-1].callback(value)
    tracer.intercept(getattr(function, "__func__", function))
    return value


def _collected(stream: object) -> object:
    return streams.collect_by_cases(stream) if isinstance(stream, streams.Lazy) else streams.collect(stream)


def _note_reads(tracer: Tracer, function: Any, arguments: list[object], package: str) -> list[object]:
    """The trace depends on all that the function is given. Returns the leaves of that."""
    owner, takes_tensors = getattr(function, "__self__", function), package in TENSOR_LIBRARIES
    keras_objects.watch(tracer, owner)
    if takes_tensors and "summary" in (getattr(function, "__module__", None) or ""):
        tracer.summaries.are_used = True
    if takes_tensors and package.endswith("keras"):
        keras_objects.read_configuration(tracer, package)
    leaves = list(_leaves(tracer, arguments))
    if getattr(function, "__name__", "") not in _BLIND:
        for value in (*arguments, None if takes_tensors or isinstance(owner, (list, dict)) else owner):
            if type(value) not in _INERT:
                read_deeply(tracer, value)
    if isinstance(owner, tf.GradientTape):
        admit_tape(tracer, owner)
    elif isinstance(owner, contextlib.ExitStack) and function.__name__ == "enter_context":
        admit_manager(tracer, *arguments)
    for leaf in leaves:
        if isinstance(leaf, Iterator) and not (isinstance(leaf, Staged) or takes_tensors or hasattr(leaf, "write")):
            tracer.advance(leaf)
    return leaves


def _is_number(choice: Choice, args: tuple) -> bool:
    """An int or a float in a list is converted on its own, to save a branch per combination."""
    return all(choice is not value for value in args) and all(
        scalar_kind(option) in (int, float) for option in choice.options.values()
    )


def _only_stores(function: object) -> bool:
    is_constructor = isinstance(function, type) and issubclass(function, (BaseException, tuple, dict))
    is_record_method = is_generated(function) or getattr(function, "__name__", "") == "_replace"
    return is_constructor or is_record_method or any(function is known for known in _TRANSPARENT)


def _leaves(tracer: Tracer, values: Any) -> Iterator[object]:
    """What the containers among `values` hold, other than plain tensors and constants. All of it is read."""
    for value in values:
        if type(value) in _INERT:
            continue
        tracer.read_whole(value)
        keras_objects.watch(tracer, value)
        if isinstance(value, (list, tuple, dict, collections.deque)) or structures.is_record(value):
            if parts := structures.split(value):
                yield from _leaves(tracer, parts[1])
        else:
            yield value


@contextlib.contextmanager
def _noting_changes(tracer: Tracer, arguments: list[object]) -> Iterator[None]:
    """Functions like `heapq.heappush` change their arguments."""
    containers = [tf_private.unwrapped(value) for value in arguments]
    slots: list[Slot] = [
        slot for container in containers if (slot := contents_slot(container)) and not _is_large(container)
    ]
    before = [(slot, slot.get()) for slot in slots]
    hidden = [(slot, slot.get()) for slot in tracer.private.difference(slots) if slot in tracer.reads]
    yield
    _check_hidden_changes(tracer, hidden)
    for slot, old in before:
        if not slot.same(old, new := slot.get()):
            slot.set(old)
            tracer.write(slot, new)


def _check_hidden_changes(tracer: Tracer, before: list[tuple[Slot, object]]) -> None:
    """A library's object changes while tracing, so it can neither do so on some paths only nor hold a staged value."""
    changes = [(slot, old) for slot, old in before if not slot.same(old, slot.get())]
    if any(structures.is_staged(slot.get()) for slot, _ in changes):
        for slot, old in changes:
            slot.set(old)
        raise needs_value("a value, to store it in a library's object,")
    # What was None is a cache that has been filled.
    tracer.watch(Position(slot.owner) for slot, old in changes if old is not None)


def _is_large(container: object) -> bool:
    return isinstance(container, np.ndarray) and container.nbytes > 2**20
