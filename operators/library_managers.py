"""`with` on a library's manager, such as a tape, which is entered and left once, in Python."""

import contextlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .base import tf_private
from .base.errors import ConversionError
from .base.jumps import Jump
from .base.libraries import is_users, is_users_frame
from .base.tf_private import default_graph
from .base.values import Choice
from .exceptions import recording_ops
from .staging.blocks import statement_variables
from .staging.branches import fail_at_once, is_exception, resume, run_block
from .staging.roots import graph_boundary
from .state.tracer import Tracer, current


def is_staged_manager(manager: Any) -> bool:
    """Whether what the manager does on leaving may have to differ from path to path."""
    if isinstance(manager, contextlib._GeneratorContextManager):
        frame = getattr(manager.gen, "gi_frame", None)
        return frame is not None and is_users_frame(frame)
    has_protocol = hasattr(type(manager), "__enter__") and hasattr(type(manager), "__exit__")
    return isinstance(manager, (contextlib.suppress, contextlib.closing)) or (
        has_protocol and is_users(type(manager).__exit__)
    )


def python_with(manager: Any, body: Callable[[Any], None], live: object) -> None:
    jump: Any = None
    graph = default_graph()
    with manager as entered, _trusting_if_lifted():
        try:
            if default_graph() is not graph:
                with graph_boundary() as tracer:
                    jump, _ = run_block(lambda: body(entered), statement_variables(tracer, live, body))
            elif current.tracer:
                variables = statement_variables(current.tracer, live, body)
                jump = _library_block(current.tracer, manager, lambda: run_block(lambda: body(entered), variables)[0])
            else:
                body(entered)
        except Jump as leaving:
            jump = leaving
        if is_exception(jump):
            jump, error = None, jump
            raise error
    resume(jump)


def _trusting_if_lifted() -> contextlib.AbstractContextManager[None]:
    """Code under `tf.init_scope` is meant to run while tracing."""
    return current.tracer.trusting() if current.tracer and tf.executing_eagerly() else contextlib.nullcontext()


def _library_block(tracer: Tracer, manager: object, run: Callable[[], object]) -> Any:
    """Run the block of a library's manager, which is left once and in Python, and return the block's jump."""
    if isinstance(manager, contextlib.ExitStack):
        with recording_ops(tracer, lambda: _suppressed_by(manager)):
            jump = run()
            return fail_at_once(jump) if type(jump) is Choice and _suppressed_by(manager) else jump
    frame = getattr(getattr(manager, "gen", None), "gi_frame", None)
    if isinstance(manager, tf.GradientTape):
        tracer.tapes.graphs[manager] = default_graph()
    if frame and frame.f_code.co_name == "stop_recording" and tracer.tapes.is_outside(frame.f_locals.get("self")):
        return _unrecorded(run)
    return run()


def _unrecorded(run: Callable[[], object]) -> object:
    """A tape from outside a staged block records that block as one op, with all that is in it."""
    if tf_private.could_record():
        raise ConversionError(
            "One of several tapes stops recording under a tensor condition, but a graph can only stop them all.",
            "hidden-gradient",
            "use `tf.stop_gradient`, or take this gradient inside the block.",
        )
    version, jump = default_graph().version, run()
    tf_private.stop_gradients(version)
    return jump


def _suppressed_by(stack: Any) -> tuple[type, ...]:
    managers = [callback.__self__ for _, callback in stack._exit_callbacks if hasattr(callback, "__self__")]
    return (BaseException,) if any(map(is_staged_manager, managers)) else ()
