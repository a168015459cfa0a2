"""Tells what an exception that is raised while tracing would have been eagerly."""

import dis
import re
import traceback

import tensorflow as tf

from .errors import (
    ConversionError,
    needs_numpy,
    needs_value,
    too_deep,
)
from .libraries import TENSOR_LIBRARIES, is_users_frame
from .locations import raised_at


def raised_by_tensorflow(error: BaseException) -> bool:
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(modules) and modules[-1].partition(".")[0] in TENSOR_LIBRARIES


#: How Python and TensorFlow say that they were given a stand-in or a graph's tensor.
_SYMBOLIC = re.compile(
    r"symbolic|cannot infer argument|graph execution|graph mode|out of scope|eager execution"
    r"|'(stagedscalar|choice|stageditems|stagedarray)'"
)


def as_eager_would(error: Exception) -> Exception:
    """What `error`, raised while tracing, stands for: a refusal, a kernel's error, or just itself."""
    if isinstance(error, ConversionError):
        # Keras rebuilds the exceptions that pass through a layer.
        while not error.kind and isinstance(error.__context__, ConversionError):
            error = error.__context__
        return error
    if isinstance(error, RecursionError):
        return too_deep(raised_at(error))
    if type(error).__module__.partition(".")[0] not in ("builtins", "tensorflow"):
        return error
    message = str(error.args[0]) if error.args and isinstance(error.args[0], str) else ""
    if isinstance(error, ValueError) and "{{node" in message:
        return tf.errors.InvalidArgumentError(None, None, message).with_traceback(error.__traceback__)
    is_misuse = isinstance(error, (TypeError, ValueError, AttributeError, RuntimeError))
    if is_misuse and not _is_written_by_user(error) and _SYMBOLIC.search(message.lower()):
        is_numpy = getattr(error, "name", None) in ("numpy", "item")
        refusal = needs_numpy(raised_at(error)) if is_numpy else needs_value("a tensor's value", raised_at(error))
        if isinstance(error, tf.errors.OperatorNotAllowedInGraphError):
            refusal.cause = "A tensor is tested or iterated in code that is not converted."
            refusal.kind = "unconverted-code"
            refusal.fix = "put it in a plain function whose source file is present, without `do_not_convert`."
        refusal.__cause__ = error
        return refusal
    return error


def _is_written_by_user(error: BaseException) -> bool:
    """Whether a `raise` statement of the user's raised it."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    if entry is None or not is_users_frame(entry.tb_frame):
        return False
    return entry.tb_frame.f_code.co_code[entry.tb_lasti] == dis.opmap["RAISE_VARARGS"]
