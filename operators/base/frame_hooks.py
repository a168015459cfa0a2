"""Calls a function at the start of each Python frame of one thread, and leaves debuggers and coverage working."""

import contextlib
import sys
import threading
import types
from collections.abc import Callable, Iterator

#: The files whose frames no hook needs to see.
QUIET_FILES: set[str] = set()
#: One of the two ids that Python sets aside for no kind of tool.
_TOOL = 4
type Hook = Callable[[types.FrameType], None]


class _Current(threading.local):
    hook: Hook | None = None


_current = _Current()
_hooked_threads: set[int] = set()
_lock = threading.Lock()


def _on_start(code: types.CodeType, offset: int) -> object:
    if code.co_filename in QUIET_FILES:
        return sys.monitoring.DISABLE
    return _current.hook(sys._getframe(1)) if _current.hook else None


@contextlib.contextmanager
def hooked(hook: Hook) -> Iterator[None]:
    thread, monitoring = threading.get_ident(), sys.monitoring
    is_outermost = thread not in _hooked_threads
    try:
        with _lock:
            if monitoring.get_tool(_TOOL) is None:
                monitoring.use_tool_id(_TOOL, "autoconvert")
                monitoring.register_callback(_TOOL, monitoring.events.PY_START, _on_start)
            _hooked_threads.add(thread)
            monitoring.set_events(_TOOL, monitoring.events.PY_START)
        with _using(hook):
            yield
    finally:
        with _lock:
            if is_outermost:
                _hooked_threads.discard(thread)
            if not _hooked_threads:
                monitoring.set_events(_TOOL, 0)


def unwatched() -> contextlib.AbstractContextManager[None]:
    """For code that can reach none of the user's, or that is trusted."""
    return _using(None) if _current.hook else contextlib.nullcontext()


@contextlib.contextmanager
def _using(hook: Hook | None) -> Iterator[None]:
    outer = _current.hook
    try:
        _current.hook = hook
        yield
    finally:
        _current.hook = outer
