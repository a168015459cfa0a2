"""What code that we do not follow could see: that of other threads, and that which is trusted to run while tracing."""

import dis
import sys
import threading
import traceback
import types
from collections.abc import Iterable

from ..base.libraries import is_installed, is_library, is_users, is_users_frame, nested_codes
from . import heap
from .slots import Attribute, Slot

#: Held to read or write outside state for a call, and by a trace for as long as it has stand-ins in that state.
STATE_LOCK = threading.RLock()
#: The threads of test runners, shells and debuggers hold all of the user's code, and run none of it.
_TOOLS = frozenset(["_pytest", "xdist", "execnet", "IPython", "ipykernel", "debugpy", "_pydevd_bundle"])
_STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")


class OwnThread(threading.Thread):
    """A thread of ours, which runs none of the user's code."""


class Reach:
    """The objects and the variables that some frames and objects lead to, through the user's own code too."""

    def __init__(self, frames: Iterable[types.FrameType] = (), roots: Iterable[object] = ()) -> None:
        self.objects: dict[int, object] = {}
        self._names: set[str] = set()
        self._codes: set[types.CodeType] = set()
        pending = [*roots, *(value for frame in frames for value in self._of_frame(frame))]
        while pending:
            known = len(self.objects)
            heap.explore(pending, self.objects, closed=_TOOLS)
            pending = [inner for value in list(self.objects.values())[known:] for inner in self._behind(value)]

    def includes(self, slot: Slot) -> bool:
        return slot.name in self._names or (not slot.is_global and id(slot.owner) in self.objects)

    def may_assign(self, slot: Slot) -> bool:
        codes = (code for code in self._codes if code.co_name not in ("__init__", "<module>"))
        stored = {step.argval for code in codes for step in dis.get_instructions(code) if step.opname in _STORES}
        is_indirect = (
            id(setattr) in self.objects or "setattr" in self._names or not (slot.name or isinstance(slot, Attribute))
        )
        return self.includes(slot) and (is_indirect or (slot.name or slot.key) in stored)

    def _of_frame(self, frame: types.FrameType) -> list[object]:
        variables = [] if frame.f_code.co_name == "<module>" else list(frame.f_locals.values())
        if not is_users_frame(frame) or is_installed(frame.f_code.co_filename):
            return variables
        self._names.update(frame.f_code.co_freevars, frame.f_code.co_cellvars)
        return variables + self._globals(frame.f_code, frame.f_globals)

    def _globals(self, code: types.CodeType, namespace: dict[str, object]) -> list[object]:
        self._codes.update(nested_codes(code))
        names = {name for inner in nested_codes(code) for name in inner.co_names}
        self._names.update(names)
        return [namespace.get(name) for name in names]

    def _behind(self, value: object) -> list[object]:
        """`heap.explore` stops at code."""
        if type(value) is types.FunctionType and is_users(value) and not is_installed(value.__code__.co_filename):
            return self._globals(value.__code__, value.__globals__)
        if issubclass(type(value), type) and _is_own(sys.modules.get(value.__module__)):
            return [*vars(value).values(), *value.__bases__]  # type: ignore[attr-defined]
        if type(value) is types.ModuleType and _is_own(value):
            return list(vars(value).values())
        return []


def _is_own(module: types.ModuleType | None) -> bool:
    return module is None or not (is_library(module.__name__) or is_installed(vars(module).get("__file__") or ""))


def has_other_threads() -> bool:
    return threading.active_count() > 1 and sum(type(it) is not OwnThread for it in threading.enumerate()) > 1


def other_threads(roots: Iterable[object] = ()) -> Reach:
    ours = {threading.get_ident(), *(thread.ident for thread in threading.enumerate() if type(thread) is OwnThread)}
    stacks = [frame for thread, frame in sys._current_frames().items() if thread not in ours]
    return Reach((frame for innermost in stacks for frame, _ in traceback.walk_stack(innermost)), roots)
