"""`ConversionError`, and how errors point at the user's line."""

import dis
import linecache
import re
import sys
import traceback
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from .frame_hooks import unwatched
from .libraries import TENSOR_LIBRARIES, is_installed, is_users_file, is_users_frame


class Location(NamedTuple):
    filename: str
    lineno: int
    function: str

    @property
    def text(self) -> str:
        return linecache.getline(self.filename, self.lineno).strip()

    def __str__(self) -> str:
        return f'File "{self.filename}", line {self.lineno}'


def _locate(frame: types.FrameType, lineno: int | None) -> Location:
    return Location(frame.f_code.co_filename, lineno or frame.f_code.co_firstlineno, frame.f_code.co_name)


def user_location(frame: types.FrameType | None = None) -> Location:
    """The innermost line of the user's that is running now, in `frame` or its callers."""
    frame = frame or sys._getframe(1)
    while frame.f_back and not is_users_frame(frame):
        frame = frame.f_back
    return _locate(frame, frame.f_lineno)


def own_location(location: Location) -> Location:
    """`location`, or if that is in an installed package, the line of the user's own that is running."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame and is_installed(location.filename):
        if is_users_frame(frame) and not is_installed(frame.f_code.co_filename):
            return _locate(frame, frame.f_lineno)
        frame = frame.f_back
    return location


def raised_at(error: BaseException) -> Location:
    """The innermost line of the user's that `error` has passed through."""
    frames = [entry for entry in traceback.walk_tb(error.__traceback__) if is_users_frame(entry[0])]
    return _locate(*frames[-1]) if frames else user_location()


def raised_by_tensorflow(error: BaseException) -> bool:
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(modules) and modules[-1].partition(".")[0] in TENSOR_LIBRARIES


def made_at(op: Any) -> Location | None:
    """The innermost line of the user's that was running when `op` was added to its graph."""
    op = getattr(op, "copied_from", op)
    frames = [frame for frame in op.traceback or () if is_users_file(frame.filename)]
    return Location(frames[-1].filename, frames[-1].lineno, frames[-1].name) if frames else None


class ConversionError(Exception):
    """No graph can do what this program does eagerly. `docs/errors.md` explains each `kind`."""

    def __init__(
        self,
        cause: str,
        kind: str = "",
        fix: str = "",
        variable: str | None = None,
        location: Location | None = None,
        is_final: bool = False,
    ) -> None:
        super().__init__(cause)
        self.cause, self.kind, self.fix, self.variable = cause, kind, fix, variable
        self.location = own_location(place := location or user_location())
        self.is_in_library = is_installed(place.filename)
        #: Tracing again, with constants in place of inputs or a loop unrolled, would not help.
        self.is_final = is_final
        #: The program builds something here, which later calls may well find done.
        self.is_first_use = False
        #: Only the calls that take a certain path need Python, and a check in the graph finds them.
        self.is_rare = False
        #: In a region, the step that needs Python, or the position of the argument that does.
        self.step: int | None = None
        self.argument: int | None = None

    def detached(self) -> ConversionError:
        """A copy that holds no frame, and so none of the user's objects."""
        copy = ConversionError(self.cause)
        vars(copy).update(vars(self))
        return copy

    filename = property(lambda self: self.location.filename)
    lineno = property(lambda self: self.location.lineno)
    text = property(lambda self: self.location.text)

    def __str__(self) -> str:
        return f"{self.cause} [{self.kind}]\n  {self.location}\n    {self.text}\n  Fix: {self.fix}"


def needs_value(what: str, location: Location | None = None, fix: str = "") -> ConversionError:
    return ConversionError(
        f"This line needs {what} in Python, but it is known only when the graph runs.",
        "needs-value",
        fix or "use TensorFlow ops on the tensor here, or return it and do this outside the converted function.",
        location=location,
    )


def needs_numpy(location: Location | None = None) -> ConversionError:
    fix = "drop `.numpy()`: conditions, `int()`, `float()` and `print()` work on the tensor itself."
    refusal = needs_value("a tensor's value", location, fix)
    refusal.is_final = True
    return refusal


def frozen(source: str) -> ConversionError:
    return ConversionError(
        f"The value of `{source}` would be frozen into the graph, and every call would get the same one.",
        "frozen-value",
        "pass the value in as an argument, or use `tf.random`, `tf.timestamp` or a `tf.data` iterator.",
        is_final=True,
    )


def built_once(cause: str, fix: str) -> ConversionError:
    refusal = ConversionError(cause, "eager-only", fix, is_final=True)
    refusal.is_first_use = True
    return refusal


def rejected(error: BaseException) -> ConversionError:
    """For an error that may come only from tracing. Running the line eagerly shows whether it does."""
    summary = next(filter(None, map(str.strip, str(error).splitlines())), "")
    refusal = ConversionError(
        f"This line fails in a graph, with {type(error).__name__}: {summary:.200}",
        "eager-only",
        "if it works eagerly, move it out of the converted function.",
        location=raised_at(error),
    )
    refusal.__cause__ = error
    return refusal


def cannot_store_in_array() -> ConversionError:
    fix = "collect the values in a list and `tf.stack` it, or use `tf.tensor_scatter_nd_update`."
    return needs_value("a tensor's value, to store it in a NumPy array,", fix=fix)


#: How Python and TensorFlow say that they were given a stand-in or a graph's tensor.
_SYMBOLIC = re.compile(
    r"symbolic|cannot infer argument|graph execution|graph mode|out of scope|eager execution"
    r"|'(weak|choice|rows|stagedarray)'"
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


def too_deep(location: Location | None = None) -> ConversionError:
    return ConversionError(
        "Calls or staged blocks nest too deeply. A graph cannot recurse to a depth that a tensor decides.",
        "too-deep",
        "write the recursion as a loop, with a list as its stack, or bound it by a Python number.",
        location=location,
    )


def uninterrupted(action: Callable[[], None]) -> None:
    """Finish `action`, which can be repeated, before letting an interrupt through."""
    try:
        action()
    except KeyboardInterrupt:
        action()
        raise


def with_traceback_at(error: BaseException, location: Location) -> BaseException:
    """Give `error` a traceback of one entry, the user's line that raised it while tracing."""
    code = compile("\n" * (location.lineno - 1) + "frame = getframe()", location.filename, "exec")
    namespace: dict = {"getframe": sys._getframe}
    with unwatched():
        exec(code.replace(co_name=location.function), namespace)
    # An instruction offset past the end has no columns, so no part of the line is underlined.
    return error.with_traceback(types.TracebackType(None, namespace["frame"], -1, location.lineno))


def hide_our_frames(error: BaseException) -> BaseException:
    """Leave one entry per user function: that of its innermost block."""
    kept: list[types.TracebackType] = []
    entry = error.__traceback__
    while entry:
        if not entry.tb_frame.f_globals.get("__name__", "").startswith("autoconvert."):
            if kept and _is_block_of(entry.tb_frame.f_code, kept[-1].tb_frame.f_code):
                kept.pop()
            kept.append(entry)
        entry = entry.tb_next
    return error.with_traceback(_linked(kept))


def _is_block_of(inner: types.CodeType, outer: types.CodeType) -> bool:
    return inner.co_name == outer.co_name and inner in outer.co_consts


def _linked(entries: Sequence[types.TracebackType]) -> types.TracebackType | None:
    chain = None
    for entry in reversed(entries):
        chain = types.TracebackType(chain, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return chain
