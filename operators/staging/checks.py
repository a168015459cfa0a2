"""Checks in the graph. One that fails stops the run, with a tag by which the caller finds the exception."""

import codecs
import itertools
import os
import re
import traceback

import tensorflow as tf

from ..base.errors import ConversionError
from ..base.libraries import is_users_frame
from ..base.locations import raised_at
from ..base.predicates import has_graph_tensors
from ..base.tf_private import Operation, Tensor
from ..base.tracebacks import with_traceback_at
from ..base.values import StagedScalar
from ..state import structures
from ..state.records import Failure
from ..state.tracer import current

_tags = itertools.count()
_TAGGED = re.compile(r"\(check (\d+)\)\](?: \[(.*)\] \[end\])?", re.DOTALL)


def is_constant(value: object) -> bool:
    if parts := structures.split(value):
        return all(map(is_constant, parts[1]))
    return not has_graph_tensors(value)


def _staged_message(error: BaseException) -> StagedScalar | None:
    last = error.args[-1] if error.args else None
    return last if type(last) is StagedScalar and last.kind is str else None


def fits_in_check(error: BaseException) -> bool:
    """A check carries one string from the graph, and no tensor."""
    children = structures.split(error)[1]  # type: ignore
    return all(map(is_constant, children[:-1] if _staged_message(error) is not None else children))


def fail_unless(condition: Tensor, error: BaseException) -> Operation:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_users = isinstance(error, AssertionError) or (bool(frames) and is_users_frame(frames[-1]))
    if not frames:
        with_traceback_at(error, raised_at(error))
    kind, children = structures.split(error)  # type: ignore
    tag = str(next(_tags))
    message = _staged_message(error)
    text = "" if message is not None else error.cause if isinstance(error, ConversionError) else str(error)
    # The graph may be exported, and must not show the folders of its author.
    heading = (
        f"{type(error).__name__}: {text} at {os.path.basename(kind.extra.filename)}:{kind.extra.lineno} (check {tag})"
    )
    data = [heading] if message is None else [heading, message.tensor, "end"]
    check = tf.raw_ops.Assert(condition=condition, data=data, name="check")
    check.stands_for_a_raise = True
    if current.tracer:
        constants = tuple(child if is_constant(child) else repr(child) for child in children)
        current.tracer.errors.failures[tag] = Failure(kind, constants, is_users, check, current.tracer.steps.current)
    return check


def is_check(op: Operation) -> bool:
    """Rather than an `Assert` that the user asked TensorFlow for."""
    return getattr(op, "stands_for_a_raise", False)


def find_failure(error: tf.errors.OpError, failures: dict[str, Failure]) -> BaseException | None:
    """The exception that a failed check stands for."""
    tagged = _TAGGED.search(error.message)
    if not tagged or tagged[1] not in failures:
        return None
    message = tagged[2] and codecs.escape_decode(tagged[2].encode())[0].decode(errors="replace")
    failure = failures[tagged[1]]
    exception = failure.exception(message)
    if isinstance(exception, ConversionError):
        exception.step = failure.step
    return exception
