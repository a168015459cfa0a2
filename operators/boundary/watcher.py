"""Sees each Python frame that starts while tracing, and stops the trace before unconverted code of the user's runs.

Tracing then starts again, with that function intercepted. This is how special methods, Keras's schedules and the
callbacks of any library come to be converted, with no list of them.
"""

import contextlib
import gc
import types
import weakref
from collections.abc import Iterator

from ..base import pure, tf_private
from ..base.errors import ConversionError
from ..base.frame_hooks import QUIET_FILES, hooked
from ..base.interpreter import signal_handlers
from ..base.libraries import (
    TENSOR_LIBRARIES,
    is_converted_code,
    is_generated_code,
    is_helper_frame,
    is_installed,
    is_users_frame,
)
from ..base.locations import Location, user_location
from ..state.tracer import Tracer

_OWN_PACKAGES = TENSOR_LIBRARIES | {"autoconvert"}
#: The interpreter calls these at any time, and not for the program that is traced.
_FINALISERS = ("__del__",)
#: A library may make a new function for each attempt, and tracing has to end.
_MOST_INTERCEPTED = 32


#: The code of functions that someone has put in the place of TensorFlow's own, and that count as a part of it.
_PATCHES: weakref.WeakValueDictionary[int, types.CodeType] = weakref.WeakValueDictionary()


def watching(tracer: Tracer) -> contextlib.AbstractContextManager[None]:
    def check(frame: types.FrameType) -> None:
        try:
            _check(tracer, frame)
        except BaseException as stop:
            # The code that it is raised in may swallow it.
            tracer.stopped_by = stop
            raise

    return hooked(check) if tracer.is_closed else contextlib.nullcontext()


def _check(tracer: Tracer, frame: types.FrameType) -> None:
    code, caller = frame.f_code, frame.f_back
    if is_converted_code(code) or id(code) in _PATCHES or tracer.is_trusting or caller is None:
        return
    module = frame.f_globals.get("__name__") or ""
    if not is_users_frame(frame):
        if module.partition(".")[0] in _OWN_PACKAGES or pure.package_in(module) in pure.MODELLED_PACKAGES:
            QUIET_FILES.add(code.co_filename)
        elif is_converted_code(caller.f_code) and "importlib" not in module and code.co_name not in _FINALISERS:
            raise _needs_python(f"An operator here runs code of `{module}`, which is not known to be pure.", caller)
    elif _is_librarys_helper(frame) or code.co_name == "__getattribute__":
        # Even `isinstance` calls that. Where the program itself reads an attribute, it runs converted.
        return
    elif is_generated_code(code) or _is_trusted(tracer, frame):
        tracer.flush_for([frame], [])
    else:
        _convert_next_time(tracer, frame)


def _is_librarys_helper(frame: types.FrameType) -> bool:
    """TensorFlow and Keras call other packages, such as protobuf and optree, that know nothing of tensors."""
    caller = frame.f_back
    assert caller is not None
    is_ours = is_converted_code(caller.f_code) or caller.f_globals.get("__name__", "").startswith("autoconvert.")
    return not is_ours and is_helper_frame(frame)


def _unconverted_stack(frame: types.FrameType | None) -> Iterator[types.FrameType]:
    while frame and not is_converted_code(frame.f_code):
        yield frame
        frame = frame.f_back


def _is_trusted(tracer: Tracer, frame: types.FrameType) -> bool:
    """Whether it is part of what eagerly happens once too: an import, a layer's build or a `tf.function`'s trace."""
    handlers = signal_handlers()
    for outer in _unconverted_stack(frame):
        code = outer.f_code
        if (
            id(code) in _PATCHES
            or code is tf_private.TRACES_A_FUNCTION
            or code in handlers
            or code.co_name in _FINALISERS
        ):
            return True
        if code.co_name == "<module>" and (is_installed(code.co_filename) or not tracer.can_break):
            return True
        if code.co_name in ("build_wrapper", "_maybe_build") and not is_users_frame(outer):
            return True
    return False


def _convert_next_time(tracer: Tracer, frame: types.FrameType) -> None:
    code = frame.f_code
    functions = _matching(code, list(tracer.outside.values()))
    if not functions:
        # A frame does not say which function it belongs to. Searching the whole heap is slow, so that comes last.
        functions = _matching(code, gc.get_referrers(code))
        if _is_patched_into_tensorflow(functions):
            _PATCHES[id(code)] = code
            return
    if not tracer.expects_cache_hit and len(tracer.hints.intercepted) < _MOST_INTERCEPTED:
        tracer.hints.intercepted.learn_all(functions)
    location = Location(code.co_filename, code.co_firstlineno, code.co_name)
    refusal = _needs_python(
        f"`{code.co_name}` is called here out of sight, and cannot be converted ({location}).", frame.f_back
    )
    refusal.is_first_use = tracer.expects_cache_hit or code.co_name == "<module>"
    raise refusal


def _matching(code: types.CodeType, candidates: list[object]) -> list[types.FunctionType]:
    return [value for value in candidates if type(value) is types.FunctionType and value.__code__ is code]


def _is_patched_into_tensorflow(functions: list[types.FunctionType]) -> bool:
    namespaces = (holder for holder in gc.get_referrers(*functions) if type(holder) is dict)
    modules = (namespace.get("__module__", namespace.get("__name__")) for namespace in namespaces)
    return any(isinstance(module, str) and module.partition(".")[0] == "tensorflow" for module in modules)


def _needs_python(cause: str, caller: types.FrameType | None) -> ConversionError:
    fix = "do this outside the converted function, and pass the result in."
    return ConversionError(cause, "python-call", fix, location=user_location(caller), is_final=True)
