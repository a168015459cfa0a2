"""Runs compiles beside the program, one at a time."""

import atexit
import ctypes
import sys
import threading
from collections.abc import Callable

from ..operators.state.threads import OwnThread

_ONE_AT_A_TIME = threading.Lock()


class Job[T]:
    def __init__(self, work: Callable[[], T]) -> None:
        self._work, self._results = work, list[T]()
        self._thread = OwnThread(target=self._run, name="autoconvert", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with _ONE_AT_A_TIME:
            self._results.append(self._work())

    def wait(self, seconds: float | None = None) -> T | None:
        """The result, once it is there."""
        if not self._results:
            self._thread.join(seconds)
        return self._results[0] if self._results else None


@atexit.register
def _exit_without_waiting() -> None:
    """XLA cannot be interrupted, and would crash if C++ destroyed its globals under it. So the process skips that."""
    if _ONE_AT_A_TIME.acquire(blocking=sys.platform != "linux"):
        return
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)
