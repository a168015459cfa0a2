"""Finds the user's line behind a frame, an exception or an op."""

import linecache
import sys
import traceback
import types
from typing import Any, NamedTuple

from .libraries import is_installed, is_users_file, is_users_frame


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


def made_at(op: Any) -> Location | None:
    """The innermost line of the user's that was running when `op` was added to its graph."""
    op = getattr(op, "copied_from", op)
    frames = [frame for frame in op.traceback or () if is_users_file(frame.filename)]
    return Location(frames[-1].filename, frames[-1].lineno, frames[-1].name) if frames else None
