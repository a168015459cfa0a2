"""Calls a function at the start of each Python frame of one thread, and leaves debuggers and coverage working."""

import contextlib
import sys
import threading
import types
from collections.abc import Callable, Iterator

#: The files whose frames no hook needs to see.
QUIET_FILES: set[str] = set()
Hook = Callable[[types.FrameType], None]


class _Current(threading.local):
    hook: Hook | None = None
    #: A profiler whose place the hook has taken.
    displaced: Callable[..., object] | None = None


_current = _Current()

if sys.version_info >= (3, 12):
    #: One of the two ids that Python sets aside for no kind of tool.
    _TOOL = 4
    _hooked_threads: set[int] = set()
    _lock = threading.Lock()

    def _on_start(code: types.CodeType, offset: int) -> object:
        if code.co_filename in QUIET_FILES:
            return sys.monitoring.DISABLE
        return _current.hook(sys._getframe(1)) if _current.hook else None

    def _listen(is_on: bool) -> None:
        """Switching is slow here, so a hook that is only paused goes on listening."""

    @contextlib.contextmanager
    def _session() -> Iterator[None]:
        thread, monitoring = threading.get_ident(), sys.monitoring
        is_outermost = thread not in _hooked_threads
        try:
            with _lock:
                if monitoring.get_tool(_TOOL) is None:
                    monitoring.use_tool_id(_TOOL, "autoconvert")
                    monitoring.register_callback(_TOOL, monitoring.events.PY_START, _on_start)
                _hooked_threads.add(thread)
                monitoring.set_events(_TOOL, monitoring.events.PY_START)
            yield
        finally:
            with _lock:
                if is_outermost:
                    _hooked_threads.discard(thread)
                if not _hooked_threads:
                    monitoring.set_events(_TOOL, 0)

else:
    _session = contextlib.nullcontext

    def _on_event(frame: types.FrameType, event: str, argument: object) -> None:
        code = frame.f_code
        # A generator that is resumed, or closed because it is dropped, is past its first line.
        if code.co_filename not in QUIET_FILES and event == "call" and frame.f_lineno == code.co_firstlineno:
            if _current.hook:
                _current.hook(frame)

    def _listen(is_on: bool) -> None:
        """A trace function sees fewer events than a profiler, and so costs less. But a debugger needs that place."""
        hook, profiler = _on_event if is_on else None, sys.getprofile()
        if sys.gettrace() in (None, _on_event):
            sys.settrace(hook)
        elif is_on:
            _current.displaced = _current.displaced if profiler is _on_event else profiler
            sys.setprofile(hook)
        if profiler is _on_event and not is_on:
            displaced, _current.displaced = _current.displaced, None
            # cProfile's profiler is not a function, and installs itself.
            getattr(displaced, "enable", lambda: sys.setprofile(displaced))()


@contextlib.contextmanager
def hooked(hook: Hook) -> Iterator[None]:
    with _session(), _using(hook):
        yield


def unwatched() -> contextlib.AbstractContextManager[None]:
    """For code that can reach none of the user's, or that is trusted."""
    return _using(None) if _current.hook else contextlib.nullcontext()


@contextlib.contextmanager
def _using(hook: Hook | None) -> Iterator[None]:
    outer = _current.hook
    try:
        _current.hook = hook
        resume_hook()
        yield
    finally:
        _current.hook = outer
        resume_hook()


def resume_hook() -> None:
    """Python removes a trace function that raises, so call this where such an exception is handled."""
    _listen(_current.hook is not None)
