"""`print`, which prints each time the graph runs."""

import io
import os
import sys
from typing import Any

import tensorflow as tf

from ..base.errors import needs_value
from ..datatypes import lists
from ..datatypes.text import format_, join, separated
from ..state.structures import is_staged
from ..state.tracer import Tracer, active

_DESCRIPTORS = {"stdout": 1, "stderr": 2}
_REDIRECTION = "the redirection of sys."


class Deferred(list):
    """Text for a stream that no kernel can write to. It is carried like a log, and written after the call."""

    __slots__ = ("stream",)

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def extend(self, texts: Any) -> None:
        (getattr(sys, self.stream) if isinstance(self.stream, str) else self.stream).write("".join(texts))


def _kernels_reach(name: str) -> bool:
    """Whether a kernel's text ends up in `sys.stdout` or `sys.stderr`. It flushes, so that the text comes in order."""
    stream = getattr(sys, name)
    stream.flush()
    if type(stream).__module__.startswith("ipykernel"):
        return True
    try:
        return os.path.sameopenfile(stream.fileno(), _DESCRIPTORS[name])
    except io.UnsupportedOperation, AttributeError:
        return False


def _is_reached(tracer: Tracer, name: str) -> bool:
    return tracer.observe(_REDIRECTION + name, lambda: _kernels_reach(name))


def has_printed(tracer: Tracer) -> bool:
    return any(path.startswith(_REDIRECTION) for path in tracer.observations)


def print_(
    *values: object, sep: str | None = " ", end: str | None = "\n", file: Any = None, flush: bool = False
) -> None:
    tracer = active()
    separator, end = " " if sep is None else sep, "\n" if end is None else end
    text = join(separated(separator, map(format_, values)), end)
    name = "stdout" if file in (None, sys.stdout) else "stderr" if file is sys.stderr else None
    if tf.executing_eagerly():
        print(text, end="", file=file, flush=flush)
    elif name and (_is_reached(tracer, name) or not tracer.can_write_back()):
        tf.raw_ops.PrintV2(input=text, output_stream=name, end="")
    elif tracer.can_write_back() and (name or tracer.is_outside(file)):
        log = tracer.deferred.setdefault(name or id(file), Deferred(name or file))
        if len(tracer.deferred) > 1 and tracer.can_break:
            raise needs_value("the text for two streams, to keep its order,")
        tracer.enter(log, "printed text", in_part=True)
        lists.append(log, text)
    elif is_staged(text) or tracer.is_in_staged_block() or tracer.is_closed:
        raise needs_value("the text to write to a file")
    else:
        print(text, end="", file=file, flush=flush)
