"""Makes a traceback show the user's lines, as it would eagerly."""

import sys
import types
from collections.abc import Sequence

from .frame_hooks import unwatched
from .locations import Location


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
