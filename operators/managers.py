"""`with`. What a manager does on leaving may have to differ from path to path."""

import contextlib
from collections.abc import Callable
from typing import Any

from . import streams
from .base.values import holds, map_options
from .boundary.policy import admit_manager
from .datatypes.truth import truth
from .exceptions import staged_try, while_handling
from .library_managers import is_staged_manager, python_with
from .staging.blocks import Variables, statement_variables
from .staging.branches import branch, distribute, is_exception, resume, run_block
from .state.slots import box
from .state.tracer import Tracer, current


def with_(manager: Any, body: Callable[[Any], None], live: Callable[[], object] | None = None) -> None:
    tracer = current.tracer
    if tracer is None or not is_staged_manager(manager):
        if tracer:
            admit_manager(tracer, manager)
        return python_with(manager, body, live)
    variables = statement_variables(tracer, live, body)
    with variables.scope.protecting():
        if isinstance(manager, contextlib.suppress):
            return staged_try(
                tracer, variables, lambda: body(None), [(lambda: vars(manager)["_exceptions"], lambda error: None)]
            )
        if isinstance(manager, contextlib._GeneratorContextManager):
            return _generator_with(tracer, manager, body, variables)
        leave = tracer.call(manager.__exit__)
        entered = tracer.call(manager.__enter__)()
        jump, _ = run_block(lambda: body(entered), variables, lambda: (BaseException,))

        def leave_with(error: BaseException) -> None:
            swallowed = while_handling(error, lambda: leave(type(error), error, error.__traceback__))
            branch(truth(swallowed), lambda: None, lambda: resume(error))

        def leave_normally() -> None:
            leave(None, None, None)
            resume(jump)

        branch(holds(jump, is_exception), lambda: distribute(jump, leave_with), leave_normally, variables)


def _generator_with(tracer: Tracer, manager: Any, body: Callable[[object], None], variables: Variables) -> None:
    """Run the block where the `contextmanager` yields. It sees the block's exceptions, and not its other jumps."""
    held = box(None)

    def block(entered: object) -> None:
        jump, _ = run_block(lambda: body(entered), variables)
        tracer.merge(held, map_options(jump, lambda option: None if is_exception(option) else option))
        resume(map_options(jump, lambda option: option if is_exception(option) else None))

    stream = tracer.call(manager.func)(*manager.args, **manager.kwds)
    if not isinstance(stream, streams.Generator):
        return python_with(manager, body, None)
    tracer.unused_generators.append(manager.gen)
    resume(stream.run(block, variables))
    resume(held.get())
