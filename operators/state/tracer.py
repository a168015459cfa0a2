"""One trace in progress: its graph, the blocks that are open, and what the graph will need when it runs."""

import threading
import types
from collections.abc import Callable
from typing import Any

from ..base.errors import ConversionError, Location
from ..base.libraries import is_users
from ..base.prelude import UnsureDict, drawn
from ..base.tf_private import Graph, default_graph, random_seeding
from ..base.values import has_unsure_keys
from . import user_operators
from .arguments import Arguments
from .ledger import Ledger
from .lessons import Lessons


class Tracer(Ledger):
    def __init__(self, graph: Graph, lessons: Lessons | None = None) -> None:
        super().__init__(lessons)
        self.graph = graph
        self.arguments = Arguments()

        # What is open now.
        self.blocks: list[Any] = []
        self.scopes: list[Any] = []
        self.loops: list[Any] = []
        #: An interrupt may keep their own code from closing these.
        self.subgraphs: dict[Any, None] = {}
        #: The graph in which each gradient tape last began to record.
        self.tapes: dict[Any, Graph] = {}
        self.cleanups: list[Callable[[], None]] = []
        self._classes: set[type] = set()

        #: The errors that the graph's checks stand for, by tag, and the ops whose errors a handler would catch.
        self.failures: dict[str, Any] = {}
        self.handled: list[tuple[list[Any], tuple[type, ...], Location]] = []
        #: Where a path raised an error of the kind that a plain Python value, in place of a stand-in, might avoid.
        self.misuses: set[Location] = set()
        #: Why the trace holds a value that the next call would not get again.
        self.frozen: ConversionError | None = None
        #: How often Python's iterators have moved on, which no rollback takes back.
        self.advances = 0
        #: Python's random generators, by id, that the call has made without a seed, and those that it has seeded.
        self.unseeded: dict[int, Any] = {}
        self.seeded: set[int] = set()
        #: TensorFlow's seeding when the trace began, and the graph's version when the call set each seed.
        self.seeding = random_seeding()
        self.seeds: dict[Any, int] = {}

        self.variables_created: list[Any] = []
        #: One of them began, in a staged block, with a value that is not known. That will do only if it is local.
        self.has_guessed = False
        #: Keras objects that the trace used, each with its settings at that time.
        self.settings: dict[int, tuple[Any, dict[str, Any]]] = {}
        #: The selectors of gradients that are None on some paths.
        self.gradient_selectors: set[Any] = set()
        #: Lists of run-time length that have been stacked, by the id of the tensor.
        self.stacks: dict[int, Any] = {}
        #: The text for each stream that kernels cannot print to.
        self.deferred: dict[Any, list] = {}
        self.notes: list[Any] | None = None

    def meet(self, cls: type) -> None:
        """Python may call the class's special methods."""
        if cls in self._classes or not is_users(cls):
            return
        self._classes.add(cls)
        if self.is_outside(cls):
            self.explore([member for base in filter(is_users, cls.__mro__) for member in vars(base).values()])
        user_operators.intercept(cls, converted_if_tracing, self.cleanups)

    def can_write_back(self) -> bool:
        """Whether the default graph is ours, or one of our own branches and loops."""
        graphs = (getattr(block, "graph", None) for block in self.blocks)
        return self.is_ours and all(graph is None or graph is default_graph() for graph in graphs)

    def is_tape_outside(self, tape: Any) -> bool:
        """Whether it began to record before the innermost staged block did."""
        return self.tapes.get(tape, default_graph()) is not default_graph()

    def roots(self) -> list[Any]:
        """What the open blocks can reach directly."""
        return [root for block in self.blocks for root in block.roots]

    def call(self, function: Any) -> Any:
        """What to call in place of `function`, as the running function would."""
        return self.scopes[-1].call(function)

    def special_method(self, value: Any, name: str) -> Any:
        """The converted method to call in place of Python's own, if the user's class or the prelude has one."""
        method = getattr(type(value), name, None)
        if isinstance(method, types.FunctionType) and is_users(method):
            return self.call(types.MethodType(method, value))
        if name in vars(UnsureDict) and has_unsure_keys(value):
            self.read_contents(value)
            return self.call(types.MethodType(vars(UnsureDict)[name], value))
        return None

    def iterable(self, source: Any) -> Any:
        method = self.special_method(source, "__iter__")
        source = method() if method else source
        advance = self.special_method(source, "__next__")
        return self.call(drawn)(advance) if advance else source


def converted_if_tracing(function: Any) -> Any:
    """Other threads, and code that runs after the function has returned, get the original."""
    return current.tracer.call(function) if current.tracer and current.tracer.scopes else function


class _Current(threading.local):
    tracer: Tracer | None = None
    #: The innermost scope that was entered with no graph in sight.
    eager_scope: Any = None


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
