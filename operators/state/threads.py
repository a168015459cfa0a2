"""What code that we do not follow could see: that of other threads, and that which is trusted to run while tracing."""

import sys
import threading
import traceback
import types
from collections.abc import Iterable

from ..base.libraries import is_installed, is_library, is_users, is_users_frame, nested_codes
from . import heap
from .slots import Slot

#: Held to read or write outside state for a call, and by a trace for as long as it has stand-ins in that state.
STATE_LOCK = threading.RLock()
#: The threads of test runners, shells and debuggers hold all of the user's code, and run none of it.
_TOOLS = frozenset(["_pytest", "xdist", "execnet", "IPython", "ipykernel", "debugpy", "_pydevd_bundle"])


class Reach:
    """The objects and the variables that some frames and objects lead to, through the user's own code too."""

    def __init__(self, frames: Iterable[types.FrameType] = (), roots: Iterable[object] = ()) -> None:
        self.objects: dict[int, object] = {}
        self._names: set[str] = set()
        pending = [*roots, *(value for frame in frames for value in self._of_frame(frame))]
        while pending:
            known = len(self.objects)
            heap.explore(pending, self.objects, closed=_TOOLS)
            pending = [inner for value in list(self.objects.values())[known:] for inner in self._behind(value)]

    def includes(self, slot: Slot) -> bool:
        return slot.name in self._names or (not slot.is_global and id(slot.owner) in self.objects)

    def _of_frame(self, frame: types.FrameType) -> list[object]:
        variables = [] if frame.f_code.co_name == "<module>" else list(frame.f_locals.values())
        if not is_users_frame(frame) or is_installed(frame.f_code.co_filename):
            return variables
        self._names.update(frame.f_code.co_freevars, frame.f_code.co_cellvars)
        return variables + self._globals(frame.f_code, frame.f_globals)

    def _globals(self, code: types.CodeType, namespace: dict[str, object]) -> list[object]:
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


def other_threads() -> Reach:
    stacks = [frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident()]
    return Reach(frame for innermost in stacks for frame, _ in traceback.walk_stack(innermost))
