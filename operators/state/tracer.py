"""One trace in progress: its graph, the blocks that are open, and what the graph will need when it runs."""

import contextlib
import inspect
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..base.errors import ConversionError, frozen, needs_value
from ..base.frame_hooks import unwatched
from ..base.libraries import is_converted_code, is_generated, is_installed, is_marked, is_users
from ..base.locations import Location, user_location
from ..base.prelude import UnsureDict, drawn
from ..base.pure import is_unknown_container
from ..base.tf_private import Graph, Tensor, default_graph
from ..base.values import LARGE_ARRAY, UNBOUND, has_unsure_keys
from . import interception
from .arguments import Arguments
from .hints import RetraceHints
from .ledger import Ledger
from .library_names import LibraryNames
from .records import Created, Errors, KerasUse, Note, Seeds, Steps, Summaries, Tapes
from .slots import Attribute, Position, Slot
from .threads import STATE_LOCK, Reach, other_threads
from .write_buffer import WriteBuffer, buffering, flush

_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()
_OTHERS = "neg pos invert abs lt le gt ge call array float int index tf_tensor post_init".split()
#: Methods that are often called out of sight. They are intercepted at once, to save a trace for each, and since a graph
#: that others run cannot be traced again.
_OFTEN_UNSEEN = frozenset(
    [f"__{name}__" for name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS)]
    + "call update_state result update_step compute_loss compute_metrics train_step test_step".split()
)


class Tracer(Ledger):
    def __init__(self, graph: Graph, hints: RetraceHints | None = None) -> None:
        super().__init__(hints)
        self.graph = graph
        self.arguments = Arguments()
        #: The ids of the variables that the trace has told apart from others.
        self.pinned: set[int] = set()
        self.buffer: WriteBuffer | None = None
        #: The ids of the structures that the trace was given in place of the caller's own.
        self.copies: set[int] = set()
        #: Only converted code, TensorFlow, Keras and pure functions may run. With `can_break`, Python runs the rest.
        self.is_closed = self.can_break = False
        #: The user has asked for the code that is running to run while tracing.
        self.is_trusting = False
        self.expects_cache_hit = False
        self.checks_rare_arms = True
        #: What other threads can see, once the trace has had to put a value of its own in an outside object.
        self._exposed: Reach | None = None
        #: What the watcher has raised, until it is handled.
        self.stopped_by: BaseException | None = None
        #: Held until the trace ends. Dropping one enters its frame, which would look like a call of unconverted code.
        self.unused_generators: list[object] = []
        # What is open now.
        self.blocks: list[Any] = []
        self.scopes: list[Any] = []
        self.loops: list[Any] = []
        #: An interrupt may keep their own code from closing these.
        self.subgraphs: dict[Any, None] = {}
        self.cleanups: list[Callable[[], None]] = []
        self.held = contextlib.ExitStack()
        self._classes: set[type] = set()

        #: Why the trace holds a value that the next call would not get again.
        self.frozen: ConversionError | None = None
        #: How often Python's iterators have moved on, which no rollback takes back.
        self.advances = 0

        self.seeds, self.summaries, self.tapes = Seeds(), Summaries(), Tapes()
        self.steps, self.created, self.library_names = Steps(), Created(), LibraryNames()
        self.errors, self.keras = Errors(), KerasUse()
        #: The exception that the caller is handling.
        self.callers_exception = sys.exception()
        #: Lists of run-time length that have been stacked, by the id of the tensor.
        self.stacks: dict[int, tuple[Tensor, Location]] = {}
        #: The text for each stream that kernels cannot print to.
        self.deferred: dict[str | int, list[object]] = {}
        self.notes: list[Note] | None = None

    def note_class(self, cls: type) -> None:
        """Python may call the class's special methods."""
        if cls.__module__ == "decimal":
            self.observe("the decimal context", _decimal_settings)
        if cls in self._classes or not is_users(cls):
            return
        self._classes.add(cls)
        if self.is_outside(cls):
            self.explore([member for base in filter(is_users, cls.__mro__) for member in vars(base).values()])
        for base in filter(is_users, cls.__mro__):
            for name in _OFTEN_UNSEEN.intersection(vars(base)):
                self.intercept(vars(base)[name])

    def intercept(self, function: object) -> None:
        """If it is a function of the user's, it runs converted from now on, whoever calls it."""
        if type(function) is types.FunctionType and is_users(function) and not is_generated(function):
            if not is_marked(function) and not is_converted_code(function.__code__):
                interception.intercept(function, _converted_if_tracing, self.cleanups)

    @contextlib.contextmanager
    def trusting(self) -> Iterator[None]:
        saved, self.is_trusting = self.is_trusting, True
        try:
            with unwatched():
                yield
        finally:
            self.is_trusting = saved

    def is_in_staged_block(self) -> bool:
        # The first two journals are the trace's own.
        return len(self.journals) > 2

    def is_in_library_code(self) -> bool:
        """Such code gets a graph's answers, except in a region, where the Python around it would act on them."""
        return self.steps.current is None and is_installed(user_location().filename)

    def require_original(self, value: object) -> None:
        """The program is about to use the identity of `value`, which may only stand for the caller's own object."""
        is_copy = id(value) in self.copies or id(value) in self.arguments.values
        if is_copy and self.is_closed and not self.is_in_library_code():
            raise needs_value("the identity of an argument")

    def will_compare(self, value: object) -> None:
        """With no `__eq__`, a record is found in a container by its identity."""
        if type(value).__eq__ is object.__eq__:
            self.require_original(value)

    def is_in_branch(self) -> bool:
        return any(subgraph.role in ("true", "false") for subgraph in self.subgraphs)

    def advance(self, iterator: object) -> None:
        """Note that a Python iterator is about to move on."""
        self.identities.check_current(iterator)
        if self.is_outside(iterator) and not self.is_trusting:
            refusal = frozen(f"next({self.paths.get(id(iterator), 'iterator')})")
            if self.is_closed or not any(value is None for value in self.reads.values()):
                # No initialisation is under way, so refuse while the iterator is still where the user left it.
                raise refusal
            self.frozen = self.frozen or refusal
        self.advances += 1
        self.watch([Position(iterator)])

    def read_contents(self, container: object) -> None:
        if self.is_closed and is_unknown_container(container) and not self.is_trusting:
            raise ConversionError(
                f"A graph cannot tell when the items of a {type(container).__name__} change.",
                "python-call",
                "take the items out before the call, and pass them in.",
                is_final=True,
            )
        super().read_contents(container)

    def will_touch(self, slot: Slot) -> None:
        if not self.is_ours:
            return
        if self._exposed is None:
            self.held.enter_context(STATE_LOCK)
            with unwatched():
                self._exposed = other_threads() if self.is_closed else Reach()
        if self._exposed.includes(slot):
            refusal = ConversionError(
                f"Tracing would have to change `{self.path(slot)}`, which another thread can see.",
                "unstageable-state",
                "keep it in an attribute of a plain object, or call this function twice before the threads start.",
                is_final=True,
            )
            refusal.is_first_use = True
            raise refusal

    def flush_for(self, frames: list[types.FrameType], roots: list[object]) -> None:
        """Code that is not converted is about to run, and must find what the trace has assigned."""
        buffer = buffering.buffer
        if buffer and (written := [slot for slot in self.written if id(slot.owner) in buffer.values]):
            with unwatched():
                reach = Reach(frames, roots)
            for slot in filter(reach.includes, written):
                buffer.flush(slot.owner)

    def will_guard_array(self, array: np.ndarray) -> None:
        if self.can_break and array.nbytes > LARGE_ARRAY:
            raise ConversionError(
                f"`{self.paths.get(id(array), 'An array')}` is too large to check for changes on each call.",
                "python-call",
                "make it a tensor, or pass it as an argument.",
                is_final=True,
            )

    def can_write_back(self) -> bool:
        """Whether the default graph is ours, or one of our own branches and loops."""
        graphs = (getattr(block, "graph", None) for block in self.blocks)
        return self.is_ours and all(graph is None or graph is default_graph() for graph in graphs)

    def roots(self) -> list[Any]:
        """What the open blocks can reach directly."""
        return [root for block in self.blocks for root in block.roots]

    def call(self, function: object) -> Any:
        """What to call in place of `function`, as the running function would."""
        return self.scopes[-1].call(function)

    def read_method(self, cls: type, name: str) -> None:
        """Python finds a special method itself, and it may be patched between calls."""
        for base in filter(is_users, cls.__mro__):
            if self.read(Attribute(base, name)) is not UNBOUND:
                return

    def special_method(self, value: object, name: str) -> Callable[..., Any] | None:
        """The converted method to call in place of Python's own, if the user's class or the prelude has one."""
        method = getattr(type(value), name, None)
        if id(value) in self.outside and is_users(type(value)):
            self.read_method(type(value), name)
        if isinstance(method, types.FunctionType) and is_users(method):
            self.read_method(type(value), name)
            is_static = type(inspect.getattr_static(type(value), name)) is staticmethod
            return self.call(method if is_static else types.MethodType(method, value))
        if name in vars(UnsureDict) and isinstance(value, dict):
            flush(value)
        if name in vars(UnsureDict) and has_unsure_keys(value):
            self.read_contents(value)
            return self.call(types.MethodType(vars(UnsureDict)[name], value))
        return None

    def iterable(self, source: object) -> Any:
        method = self.special_method(source, "__iter__")
        source = method() if method else source
        advance = self.special_method(source, "__next__")
        return self.call(drawn)(advance) if advance else source


def _decimal_settings() -> tuple[int, str]:
    context = sys.modules["decimal"].getcontext()
    return context.prec, context.rounding


def _converted_if_tracing(function: types.FunctionType) -> Callable[..., object]:
    """Other threads get the original."""
    return current.tracer.call(function) if current.tracer and current.tracer.scopes else function


class _Current(threading.local):
    tracer: Tracer | None = None
    #: The innermost scope that was entered with no graph in sight.
    eager_scope: object = None


current = _Current()


def active() -> Tracer:
    """The tracer, for code that runs only while there is one."""
    if current.tracer is None:
        raise ConversionError(
            "A value that stood in for a Python value while tracing is used after the trace has ended.",
            "needs-value",
            "return the value from the converted function, or store it in an attribute, a list or a dict.",
        )
    return current.tracer
