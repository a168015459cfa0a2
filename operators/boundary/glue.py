"""Library code whose work is to call the user's. What it calls must be converted."""

import contextlib
import dataclasses
import types
from collections.abc import Iterator
from typing import Any

from ..base.libraries import is_generated, is_users
from ..state import user_operators
from ..state.slots import Attribute, Position
from ..state.tracer import Tracer, converted_if_tracing


def is_mixin(method: types.MethodType) -> bool:
    """Whether it is one that a container of the user's inherits, such as `Mapping.get`. Those are converted."""
    return getattr(method, "__module__", None) == "collections.abc" and is_users(method.__self__)


def is_glue(owner: Any) -> bool:
    return isinstance(owner, (contextlib.ExitStack, contextlib.closing)) or type(owner).__name__ == "CallbackList"


def call_glue(tracer: Tracer, method: types.MethodType, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of an `ExitStack`, a `closing` or Keras's `CallbackList`."""
    if isinstance(owner := method.__self__, contextlib.ExitStack):
        tracer.watch([Position(owner)])
        args = (*(_converted(tracer, value) for value in args[:1]), *args[1:])
    classes = set(map(type, [*args[:1], *_held_by(tracer, owner)]))
    with user_operators.others_intercepted(classes, converted_if_tracing, tracer.cleanups):
        return method(*args, **kwargs)


def _held_by(tracer: Tracer, owner: Any) -> Iterator[Any]:
    for name, value in list(vars(owner).items()):
        tracer.read_private(Attribute(owner, name))
        tracer.read_contents(value)
        yield from value if isinstance(value, list) else [value]


def _converted(tracer: Tracer, manager: Any) -> Any:
    """A callback, or a manager that is made of a generator."""
    if not (isinstance(manager, contextlib._GeneratorContextManager) and is_users(getattr(manager, "func", None))):
        return tracer.scopes[-1].callback(manager)
    return type(manager)(tracer.scopes[-1].callback(manager.func), manager.args, manager.kwds)


def with_converted_factories(tracer: Tracer, cls: Any) -> Any:
    """The class's `__init__`. That of a dataclass has no source, and keeps each `default_factory` in a cell."""
    initialise = cls.__init__
    if not (is_generated(initialise) and dataclasses.is_dataclass(cls)):
        return initialise
    factories = {id(field.default_factory) for field in dataclasses.fields(cls) if is_users(field.default_factory)}
    if not factories:
        return initialise
    cells = tuple(
        types.CellType(tracer.call(cell.cell_contents)) if id(cell.cell_contents) in factories else cell
        for cell in initialise.__closure__
    )
    copy = types.FunctionType(initialise.__code__, initialise.__globals__, None, initialise.__defaults__, cells)
    copy.__kwdefaults__ = initialise.__kwdefaults__
    return copy
