"""The interpreter's settings while a function is converted, traced or optimised."""

import contextlib
import gc
import signal
import sys
import types
from collections.abc import Iterator

#: Each staged block takes several Python frames, and `MAX_DEPTH` of them must fit.
_RECURSION_LIMIT = 8_000


@contextlib.contextmanager
def compiler_settings() -> Iterator[None]:
    """A deeper stack, and no garbage collection, since one pass over TensorFlow's objects outlasts most traces."""
    limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
    try:
        gc.disable()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        yield
    finally:
        # Only the thread that changed a setting restores it.
        if was_collecting:
            gc.enable()
        if limit < _RECURSION_LIMIT:
            sys.setrecursionlimit(limit)


def signal_handlers() -> list[types.CodeType]:
    """The interpreter runs these at any time, and not for the program that is traced."""
    handlers = map(signal.getsignal, signal.valid_signals())
    return [code for handler in handlers if (code := getattr(handler, "__code__", None))]
