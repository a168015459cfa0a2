"""`FunctionScope`: the context that every converted body runs in."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from .base import prelude, tf_private
from .base.jumps import Exit, Return
from .base.options import Feature, Options
from .base.values import DEAD, map_options
from .boundary import resolution
from .boundary.results import for_library, marked
from .iteration import each_item
from .staging.blocks import Barrier, Block, Variables
from .staging.branches import abandon_regions, as_jump, close_regions, fail_at_once, is_exception, resume
from .staging.roots import changing_nothing, foreign_trace
from .state.heap import Machinery
from .state.hidden_state import read_if_view
from .state.slots import Slot, variables_of
from .state.tracer import Tracer, active, current
from .streams import Generator


class FunctionScope(Machinery):
    """Holds a call's options, catches its `return`, and in a graph makes it a block of the trace.

    `uses` is a lambda that mentions the variables which the function shares with others, and `assigns` one that
    mentions the globals and nonlocals which it assigns. `indexes` has those that it only indexes, searches, measures
    or appends to.
    """

    def __init__(
        self,
        name: str,
        options: Options | None = None,
        uses: object = None,
        assigns: object = None,
        indexes: object = None,
    ) -> None:
        self.name, self.options = name, options or Options()
        self.callee_options = self.options.for_callees()
        self.result: Any = None
        self.shared: list[Slot] = []
        #: How many `try` and `with` statements are open, whose code may read variables after a `return`.
        self.protected = 0
        #: Outside variables that it only reads. A change in one is another thread's, and must not be taken back.
        self.read_only: set[Slot] = set()
        self._uses, self._assigns, self._indexes = uses, assigns, indexes
        self._tracer: Tracer | None = None
        self.is_users = True

    def __enter__(self) -> FunctionScope:
        if current.tracer is None and tf_private.executing_eagerly():
            self._outer, current.eager_scope = current.eager_scope, self
            return self
        with contextlib.ExitStack() as stack:
            frame = sys._getframe(1)
            self.is_users = frame.f_globals is not vars(prelude)
            self._begin(stack, frame.f_locals)
            self._stack = stack.pop_all()
        return self

    def _begin(self, stack: contextlib.ExitStack, arguments: dict[str, object]) -> None:
        self._is_root = current.tracer is None
        tracer = self._tracer = current.tracer or stack.enter_context(foreign_trace())
        self._from_library = self._is_root or type(tracer.blocks[-1]) is Barrier
        features = self.options.features
        if Feature.NAME_SCOPES in features:
            stack.enter_context(tf.name_scope(scope_name(self.name)))
        self._ordering = None
        if Feature.AUTO_CONTROL_DEPS in features and not tracer.is_ours:
            self._ordering = stack.enter_context(tf_private.ControlDependencies())
        if self._is_root:
            if "self" in arguments:
                tracer.enter(arguments["self"], "self")
            if self._uses:
                tracer.explore(self._uses)
        for name, value in arguments.items():
            tracer.paths.setdefault(id(value), name)
            read_if_view(tracer, value)
        if not self._is_root and self._from_library and _is_staged_by_library(tracer.blocks[-1]):
            stack.enter_context(changing_nothing(tracer, [self._uses]))
        self.observe(tracer)
        self._block = Block([list(arguments.values()), self.options.sink], Variables(self.shared), is_function=True)
        tracer.scopes.append(self)
        tracer.blocks.append(self._block)
        stack.callback(tracer.scopes.pop)
        stack.callback(tracer.blocks.pop)
        stack.callback(abandon_regions, self._block)

    def observe(self, tracer: Tracer) -> None:
        used, assigned, indexed = map(variables_of, (self._uses, self._assigns, self._indexes))
        for slot in used:
            read_if_view(tracer, tracer.read_shared(slot, in_part=slot in indexed))
        self.read_only = {slot for slot in used if tracer.is_outside(slot.owner) and slot not in assigned}
        self.shared = [slot for slot in used if slot not in self.read_only]
        tracer.watch(self.shared)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if self._tracer is None:
            current.eager_scope = self._outer
            self.result = error.args[0] if type(error) is Return else None
            return type(error) is Return
        with self._stack:
            jump, _ = close_regions(self._block, (Return() if error is None else as_jump(error), DEAD))
            pending = self._settle(jump)
        if pending is error and error is not None:
            return False
        resume(pending)
        return True

    def _settle(self, jump: Exit) -> Exit:
        """Set the result, and return the jumps that go on in the caller."""
        if self._from_library and not is_exception(jump):
            jump = fail_at_once(jump)
        self.result = map_options(jump, lambda option: option.args[0] if type(option) is Return else DEAD)
        if self._from_library and not is_exception(jump):
            self.result = for_library(self.result)
            if self._ordering:
                self.result = marked(self.result, self._ordering)
            return None
        return map_options(jump, lambda option: None if type(option) is Return else option)

    @contextlib.contextmanager
    def protecting(self) -> Iterator[None]:
        self.protected += 1
        try:
            yield
        finally:
            self.protected -= 1

    def call(self, function: object) -> Any:
        """What to call in place of `function`. With no graph in sight, Python's own meaning needs no help."""
        tracer = current.tracer
        return function if tracer is None else resolution.resolve(tracer, function, self.callee_options)

    def callback(self, function: object) -> Any:
        return resolution.callback(function, self.callee_options)

    def yield_(self, item: object) -> None:
        assert self.options.sink
        self.options.sink(item)

    def yield_from(self, source: object) -> object:
        each_item(source, self.yield_)
        return source.result if isinstance(source, Generator) else None


def _is_staged_by_library(barrier: Barrier) -> bool:
    """Whether this is a callback of `tf.while_loop`, `tf.map_fn`, `tf.case` or their like."""
    graph = tf_private.default_graph()
    return graph is not barrier.graph and getattr(graph, "is_control_flow_graph", False)


def with_function_scope(
    body: Callable[[FunctionScope], object], name: str, options: Options | None = None, **variables: object
) -> object:
    """`FunctionScope` for a lambda, which has no statements."""
    with FunctionScope(name, options, **variables) as scope:
        raise Return(body(scope))
    return scope.result


def suspended_scope(name: str, options: Options, **variables: object) -> FunctionScope:
    """The scope of a generator or a coroutine. It is never entered, since it would stay open between steps."""
    scope = FunctionScope(name, options, **variables)
    if current.tracer:
        scope.observe(current.tracer)
    return scope


def scope_name(name: str) -> str:
    """`name`, made valid for TensorFlow."""
    name = re.sub(r"[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):04x}", name)
    return f"fn{name}" if name.startswith("_") else name


def reached(step: int) -> None:
    """Marks the start of a region's step, so that a break can be blamed on it."""
    tracer = active()
    tracer.steps.begin(step, len(tracer.reads), tracer.graph.version)
