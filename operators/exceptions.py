"""`try` and `raise`. While tracing, an exception is a jump like any other, and may be raised on some paths only."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from .base.errors import ConversionError
from .base.jumps import Jump
from .base.locations import user_location
from .base.tf_private import default_graph
from .base.values import Choice, holds
from .graphs.ordering import changes_state
from .staging.blocks import Variables, statement_variables
from .staging.branches import branch, distribute, is_exception, resume, run_block
from .staging.choices import on_each_option
from .state.records import Handled
from .state.tracer import Tracer, current

Thunk = Callable[[], Any]
#: What an `except` clause catches, or None for a bare one, and its block.
Handler = tuple[Thunk | None, Callable[[BaseException], None]]


def raised(error: Any, *cause: Any) -> Any:
    """The operand of a `raise`. Where a tensor decides it or its cause, it is raised here, on each path."""

    def raise_(error: Any, *cause: Any) -> None:
        if cause:
            raise error from cause[0]
        raise error

    return on_each_option((error, *cause), raise_) if Choice in map(type, (error, *cause)) else error


def try_(
    body: Thunk,
    *handlers: Handler,
    orelse: Thunk | None = None,
    final: Thunk | None = None,
    live: Callable[[], object] | None = None,
) -> None:
    tracer = current.tracer
    if tracer is None:
        return _python_try(body, handlers, orelse, final)
    variables = statement_variables(tracer, live, body, orelse, final, *(block for _, block in handlers))
    staged_try(tracer, variables, body, handlers, orelse, final)


def staged_try(
    tracer: Tracer, variables: Variables, body: Thunk, handlers: Any, orelse: Any = None, final: Any = None
) -> None:
    def handled() -> None:
        catches = functools.partial(_caught_types, handlers)
        with recording_ops(tracer, catches if handlers else None):
            jump, _ = run_block(body, variables, catches)
        is_caught = holds(jump, lambda option: is_exception(option) and _handler_for(option, handlers) is not None)

        def handle() -> None:
            distribute(
                jump, lambda error: while_handling(error, lambda: _handler_for(error, handlers)(error)), variables
            )

        def go_on() -> None:
            resume(jump)
            if orelse:
                orelse()

        branch(is_caught, handle, go_on, variables)

    with variables.scope.protecting():
        if not final:
            return handled()
        graph = default_graph()
        start = graph.version
        jump, _ = run_block(handled, variables, lambda: (BaseException,))
    end, is_same_graph = graph.version, default_graph() is graph
    while_handling(jump, final)
    if tracer.can_break and is_same_graph and any(map(changes_state, graph.get_operations()[end:])):
        # A kernel's error would skip these effects.
        tracer.errors.handled.append(Handled(graph.get_operations()[start:end], (tf.errors.OpError,), user_location()))
    resume(jump)


def _python_try(body: Thunk, handlers: tuple[Handler, ...], orelse: Thunk | None, final: Thunk | None) -> None:
    jump = None
    try:
        try:
            body()
        except Jump, ConversionError:
            raise
        except BaseException as error:
            handler = _handler_for(error, handlers)
            if handler is None:
                raise
            handler(error)
        else:
            if orelse:
                orelse()
    except Jump as leaving:
        # Held back, so that `finally` sees no exception in flight.
        jump = leaving
    finally:
        if final:
            final()
    if jump:
        raise jump


def _handler_for(error: BaseException, handlers: tuple[Handler, ...]) -> Any:
    for catches, block in handlers:
        if catches is None or any(kind in type(error).__mro__ for kind in _exception_types(catches())):
            return block
    return None


def _exception_types(caught: object) -> tuple[type, ...]:
    kinds = caught if isinstance(caught, tuple) else (caught,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise TypeError("catching classes that do not inherit from BaseException is not allowed")
    return kinds


def _caught_types(handlers: tuple[Handler, ...]) -> tuple[type, ...]:
    return tuple(
        kind for catches, _ in handlers for kind in (_exception_types(catches()) if catches else [BaseException])
    )


def while_handling(jump: Any, function: Thunk) -> Any:
    """Call `function` so that a bare `raise` and `sys.exc_info()` see the exception, if `jump` is one."""
    if not is_exception(jump):
        return function()
    traceback = jump.__traceback__
    try:
        raise jump
    except BaseException:
        jump.__traceback__ = traceback
        return function()


@contextlib.contextmanager
def recording_ops(tracer: Tracer, catches: Callable[[], tuple[type, ...]] | None) -> Iterator[None]:
    """A handler cannot catch a kernel's error, so we must know which ops it was meant to protect."""
    graph = default_graph()
    start = len(graph.get_operations()) if catches else 0
    yield
    if catches and (ops := graph.get_operations()[start:]):
        tracer.errors.handled.append(Handled(ops, catches(), user_location()))
