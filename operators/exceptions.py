"""`try` and `with`. While tracing, an exception is a jump like any other, and may be raised on some paths only."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from . import streams
from .base.errors import ConversionError, user_location
from .base.jumps import Jump
from .base.libraries import is_users
from .base.tf_private import default_graph
from .base.values import holds, map_options
from .datatypes.truth import truth
from .staging.blocks import Variables, statement_variables
from .staging.branches import attempt, branch, distribute, is_exception, resume
from .staging.roots import graph_boundary
from .state.slots import box
from .state.tracer import Tracer, current

Thunk = Callable[[], Any]
#: What an `except` clause catches, or None for a bare one, and its block.
Handler = tuple[Thunk | None, Callable[[BaseException], None]]


def try_(
    body: Thunk, *handlers: Handler, orelse: Thunk | None = None, final: Thunk | None = None, live: Any = None
) -> None:
    tracer = current.tracer
    if tracer is None:
        return _python_try(body, handlers, orelse, final)
    variables = statement_variables(tracer, live, body, orelse, final, *(block for _, block in handlers))
    _staged_try(tracer, variables, body, handlers, orelse, final)


def _staged_try(
    tracer: Tracer, variables: Variables, body: Thunk, handlers: Any, orelse: Any = None, final: Any = None
) -> None:
    def handled() -> None:
        catches = functools.partial(_caught_types, handlers)
        with _recording_ops(tracer, catches if handlers else None):
            jump, _ = attempt(body, variables, catches)
        is_caught = holds(jump, lambda option: is_exception(option) and _handler_for(option, handlers) is not None)

        def handle() -> None:
            distribute(
                jump, lambda error: _while_handling(error, lambda: _handler_for(error, handlers)(error)), variables
            )

        def go_on() -> None:
            resume(jump)
            if orelse:
                orelse()

        branch(is_caught, handle, go_on, variables)

    with variables.scope.protecting():
        if not final:
            return handled()
        jump, _ = attempt(handled, variables, lambda: (BaseException,))
    _while_handling(jump, final)
    resume(jump)


def _python_try(body: Thunk, handlers: tuple[Handler, ...], orelse: Thunk | None, final: Thunk | None) -> None:
    jump = None
    try:
        try:
            body()
        except (Jump, ConversionError):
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


def _exception_types(caught: Any) -> tuple[type, ...]:
    kinds = caught if isinstance(caught, tuple) else (caught,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise TypeError("catching classes that do not inherit from BaseException is not allowed")
    return kinds


def _caught_types(handlers: tuple[Handler, ...]) -> tuple[type, ...]:
    return tuple(
        kind for catches, _ in handlers for kind in (_exception_types(catches()) if catches else [BaseException])
    )


def _while_handling(jump: Any, function: Thunk) -> Any:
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
def _recording_ops(tracer: Tracer, catches: Any) -> Any:
    """A handler cannot catch a kernel's error, so we must know which ops it was meant to protect."""
    graph = default_graph()
    start = len(graph.get_operations()) if catches else 0
    yield
    if catches and (ops := graph.get_operations()[start:]):
        tracer.handled.append((ops, catches(), user_location()))


def with_(manager: Any, body: Callable[[Any], None], live: Any = None) -> None:
    tracer = current.tracer
    if tracer is None or not _is_staged_manager(manager):
        return _python_with(manager, body, live)
    variables = statement_variables(tracer, live, body)
    with variables.scope.protecting():
        if isinstance(manager, contextlib.suppress):
            return _staged_try(
                tracer, variables, lambda: body(None), [(lambda: vars(manager)["_exceptions"], lambda error: None)]
            )
        if isinstance(manager, contextlib._GeneratorContextManager):
            return _generator_with(tracer, manager, body, variables)
        leave = tracer.call(manager.__exit__)
        entered = tracer.call(manager.__enter__)()
        jump, _ = attempt(lambda: body(entered), variables, lambda: (BaseException,))

        def leave_with(error: BaseException) -> None:
            swallowed = _while_handling(error, lambda: leave(type(error), error, error.__traceback__))
            branch(truth(swallowed), lambda: None, lambda: resume(error))

        def leave_normally() -> None:
            leave(None, None, None)
            resume(jump)

        branch(holds(jump, is_exception), lambda: distribute(jump, leave_with), leave_normally, variables)


def _is_staged_manager(manager: Any) -> bool:
    """Whether what the manager does on leaving may have to differ from path to path."""
    if isinstance(manager, contextlib._GeneratorContextManager):
        return hasattr(manager, "func") and is_users(manager.func)
    has_protocol = hasattr(type(manager), "__enter__") and hasattr(type(manager), "__exit__")
    return isinstance(manager, contextlib.suppress) or (has_protocol and is_users(type(manager).__exit__))


def _python_with(manager: Any, body: Callable[[Any], None], live: Any) -> None:
    jump: Any = None
    graph = default_graph()
    with manager as entered:
        try:
            if default_graph() is not graph:
                with graph_boundary() as tracer:
                    jump, _ = attempt(lambda: body(entered), statement_variables(tracer, live, body))
            elif current.tracer:
                jump, _ = attempt(lambda: body(entered), statement_variables(current.tracer, live, body))
            else:
                body(entered)
        except Jump as leaving:
            jump = leaving
        if is_exception(jump):
            jump, error = None, jump
            raise error
    resume(jump)


def _generator_with(tracer: Tracer, manager: Any, body: Callable[[Any], None], variables: Variables) -> None:
    """Run the block where the `contextmanager` yields. It sees the block's exceptions, and not its other jumps."""
    held = box(None)

    def block(entered: Any) -> None:
        jump, _ = attempt(lambda: body(entered), variables)
        tracer.merge(held, map_options(jump, lambda option: None if is_exception(option) else option))
        resume(map_options(jump, lambda option: option if is_exception(option) else None))

    stream = tracer.call(manager.func)(*manager.args, **manager.kwds)
    if not isinstance(stream, streams.Generator):
        return _python_with(manager, body, None)
    resume(stream.run(block, variables))
    resume(held.get())
