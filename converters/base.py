"""What every pass shares: the function being converted, and the tree walk."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, ClassVar

import gast

from . import nodes
from .liveness import Liveness
from .nodes import Node
from .scopes import Names, parameter_nodes, scope_of


@dataclasses.dataclass
class Unit:
    """One function with everything nested in it."""

    #: Every identifier in the user's text, which generated names must avoid.
    taken: frozenset[str]
    #: Global names of numerical libraries, like `tf`. Their attributes are not state.
    libraries: frozenset[str]
    #: Global and builtin names whose values need no watching.
    builtins: frozenset[str]

    def __post_init__(self) -> None:
        self.operators, self.options, self.scope = map(self.fresh, ("ac", "options", "scope"))

    def fresh(self, stem: str) -> str:
        candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
        return next(name for name in candidates if name not in self.taken)


class Function:
    """One function's node and its analyses. Nested functions are converted on their own."""

    def __init__(self, node: Node, unit: Unit, *, in_class: bool, hidden: frozenset[str], push: bool) -> None:
        self.node, self.unit, self.in_class, self.push = node, unit, in_class, push
        self.is_lambda = isinstance(node, gast.Lambda)
        self.parameters = [parameter.id for parameter in parameter_nodes(node)]
        self.names: Names = scope_of(node)
        #: Variables of this function and of those around it, which hide the globals of the same name.
        self.hidden = hidden | self.names.locals
        self.libraries = unit.libraries - self.hidden
        self.builtins = unit.builtins - self.hidden - self.names.globals
        suspends = self.names.kinds & {gast.Yield, gast.YieldFrom} or isinstance(node, gast.AsyncFunctionDef)
        #: A frame that Python suspends cannot be split into nested functions.
        self.suspends = bool(suspends) and not push
        self.live: dict[Node, frozenset[str]] = {}
        self.assigned: dict[Node, set[str]] = {}
        self.maybe_unbound: frozenset[str] = frozenset()
        self.temporaries: set[str] = set()
        #: The names of which some use takes only a part, and those of which some use takes the whole value.
        self.indexed: set[str] = set()
        self.loaded: set[str] = set()

    def analyse(self) -> None:
        if not (self.is_lambda or self.suspends):
            liveness = Liveness(self.node.body, self.libraries)
            self.live, self.assigned = liveness.around, liveness.assigned
            self.maybe_unbound = ((liveness.at_entry - set(self.parameters)) | self.names.unsure) & self.names.locals


class Pass:
    """Rewrites one function in place. `visit_Kind` returns the node, or for a statement a list, to put in its place."""

    handlers: ClassVar[dict[type, Callable[[Any, Node], Node]]]
    #: Statement passes skip expressions, which are most of a tree.
    descends_into: ClassVar[tuple[type, ...]] = (gast.AST,)

    def __init_subclass__(cls) -> None:
        names = (name for name in dir(cls) if name.startswith("visit_"))
        cls.handlers = {getattr(gast, name.removeprefix("visit_")): getattr(cls, name) for name in names}

    def __init__(self, function: Function) -> None:
        self.function, self.unit = function, function.unit

    def applies(self) -> bool:
        return not self.function.names.kinds.isdisjoint(self.handlers)

    def run(self) -> None:
        if self.applies():
            self.function.node.body = self.visit(self.function.node.body)

    def visit(self, node: Node) -> Node:
        kind = type(node)
        if kind is list:
            rewritten: list[Node] = []
            for child in map(self.visit, node):
                rewritten += child if type(child) is list else [child]
            return rewritten
        if handler := self.handlers.get(kind):
            return handler(self, node)
        if kind in _LEAVES or not isinstance(node, self.descends_into):
            return node
        return self.descend(node)

    def descend(self, node: Node) -> Node:
        if node in self.function.names.nested:
            return self._visit_header(node)
        for field in node._fields:
            child = getattr(node, field, None)
            if child and field not in _OPAQUE_FIELDS:
                setattr(node, field, self.visit(child))
        return node

    def _visit_header(self, node: Node) -> Node:
        if not isinstance(node, gast.Lambda):
            node.decorator_list = self.visit(node.decorator_list)
        if not isinstance(node, gast.ClassDef):
            node.args.defaults = self.visit(node.args.defaults)
            node.args.kw_defaults = self.visit(node.args.kw_defaults)
        return node

    def operator(self, name: str, *args: Node, **keywords: Node | None) -> Node:
        return nodes.call(nodes.attribute(self.unit.operators, name), *args, **keywords)

    def defer(self, expression: Node) -> Node:
        return nodes.thunk(expression)

    def can_defer(self, node: Node) -> bool:
        """Whether `node` means the same inside a lambda."""
        if self.function.suspends and any(map(_suspends, gast.walk(node))):
            return False
        return not (self.function.is_lambda and nodes.contains(node, gast.NamedExpr))

    def is_generated(self, node: Node) -> bool:
        return nodes.root_name(node) in (self.unit.operators, self.unit.scope)


def _suspends(node: Node) -> bool:
    return isinstance(node, (gast.Yield, gast.YieldFrom, gast.Await)) or bool(getattr(node, "is_async", False))


STATEMENTS = (gast.stmt, gast.ExceptHandler, gast.match_case)
_LEAVES = frozenset([gast.Name, gast.Constant, str])
_OPAQUE_FIELDS = frozenset(["ctx", "op", "ops", "annotation", "pattern"])
