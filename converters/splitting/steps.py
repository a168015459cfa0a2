"""The outline of a function: its blocks, their statements, and the steps that each statement is flattened into."""

import copy
import dataclasses
from collections.abc import Iterator

import gast

from .. import nodes
from ..base import Function, Unit
from ..declarations import Declarations
from ..frames import Frames, inspects_frame
from ..liveness import Liveness
from ..nodes import Node
from ..scopes import FUNCTIONS, names_in
from .flattening import Flattener, is_lookup

LOOPS = (gast.For, gast.While)
_COMPOUND = (gast.If, gast.Try, gast.With, *LOOPS)
JUMPS = {gast.Break: "break", gast.Continue: "continue", gast.Return: "return"}
#: These suspend the frame, or change its variables in ways that a region could not hand back.
_PYTHON_ONLY = (gast.Yield, gast.YieldFrom, gast.Delete, gast.Nonlocal)


@dataclasses.dataclass(eq=False)
class Step:
    """A simple statement, or a compound one with its blocks."""

    index: int
    #: What a graph traces. The blocks in it are as the user wrote them.
    node: Node
    #: The same, with those blocks flattened.
    flat: Node
    blocks: list[Suite]
    #: The function's variables that it may read before it assigns them, that it may assign, and that it surely does.
    reads: frozenset[str]
    writes: frozenset[str]
    surely_writes: frozenset[str]
    #: The jumps that leave it.
    jumps: frozenset[str]
    can_stage: bool
    #: It computes a part of an expression.
    is_temporary: bool
    #: The variables that may be read after it.
    live: frozenset[str] = frozenset()

    @property
    def is_lookup(self) -> bool:
        node = self.node
        return isinstance(node, gast.Assign) and isinstance(node.targets[0], gast.Name) and is_lookup(node.value)

    @property
    def path(self) -> list[str]:
        """For a lookup of `a.b.c`, those three names."""
        names: list[str] = []
        node = self.node.value
        while isinstance(node, gast.Attribute):
            node, names = node.value, [node.attr, *names]
        return [node.id, *names]

    @property
    def is_loop(self) -> bool:
        return isinstance(self.node, LOOPS)

    @property
    def has_only_an_effect(self) -> bool:
        return isinstance(self.node, gast.Expr)

    def with_inner_steps(self) -> Iterator[Step]:
        yield self
        for block in self.blocks:
            for step in block.steps:
                yield from step.with_inner_steps()


@dataclasses.dataclass(eq=False)
class Statement:
    original: Node
    steps: list[Step]
    temporaries: list[str]

    @property
    def only_its_test_can_be_plain(self) -> bool:
        """The blocks of an `if`, a `with` or a `try` decide for themselves, since any one may do tensor work."""
        return isinstance(self.original, (gast.If, gast.Try, gast.With))

    @property
    def test_steps(self) -> list[Step]:
        return self.steps[:-1]


@dataclasses.dataclass(eq=False)
class Suite:
    index: int
    statements: list[Statement]
    #: Whether code of this function may see an exception from here, and go on to read its variables.
    is_protected: bool

    @property
    def steps(self) -> list[Step]:
        return [step for statement in self.statements for step in statement.steps]


def can_split(node: Node, unit: Unit, free: frozenset[str]) -> bool:
    """Not if it looks at its own frame, is a coroutine, or has a variable whose name its class would change."""
    function = Function(node, unit, in_class=False, hidden=free, push=False)
    has_private = any(name.startswith("__") and not name.endswith("__") for name in function.names.reads)
    return not (inspects_frame(function) or has_private or isinstance(node, gast.AsyncFunctionDef))


class Outline:
    """`free` names the variables of the enclosing functions."""

    def __init__(self, node: Node, unit: Unit, free: frozenset[str]) -> None:
        if isinstance(node, gast.Lambda):
            body = [gast.copy_location(gast.Return(node.body), node.body)]
            node = gast.copy_location(gast.FunctionDef("<lambda>", node.args, body, [], None, None, []), node)
        self.function = function = Function(node, unit, in_class="__class__" in free, hidden=free, push=False)
        Declarations(function).run()
        _ExplicitSuper(function).run()
        self._free = free
        self.steps: list[Step] = []
        self.blocks: list[Suite] = []
        self._temporaries_in_use: list[str] = []
        self.body = self._block(node.body, is_protected=False)
        #: Other functions can see these.
        self.shared = free | (function.names.captured & function.names.locals)
        liveness = Liveness([step.flat for step in self.body.steps], function.libraries)
        for step in self.steps:
            where_jumps_land = liveness.around.get(step.flat, self.variables) if step.jumps else frozenset()
            step.live = liveness.after.get(step.flat, self.variables) | where_jumps_land | self.shared

    @property
    def variables(self) -> frozenset[str]:
        return self._free | self.function.names.locals | self.function.temporaries

    def _temporary(self) -> str:
        name = self.function.unit.fresh(f"value_{len(self._temporaries_in_use) + 1}")
        self._temporaries_in_use.append(name)
        self.function.temporaries.add(name)
        return name

    def _block(self, body: list[Node], is_protected: bool) -> Suite:
        self.blocks.append(block := Suite(len(self.blocks), [], is_protected))
        for original in body:
            first = len(self._temporaries_in_use)
            flattened = Flattener(self.function, self._temporary).flatten(original)
            steps = [self._step(node, is_protected) for node in flattened]
            block.statements.append(Statement(original, steps, self._temporaries_in_use[first:]))
            del self._temporaries_in_use[first:]
        return block

    def _step(self, node: Node, is_protected: bool) -> Step:
        flat, blocks = _with_test_in_body(node), []
        is_protected = is_protected or self._sees_exceptions(node)
        for owner, field in bodies_of(flat):
            blocks.append(self._block(getattr(owner, field), is_protected))
            setattr(owner, field, [step.flat for step in blocks[-1].steps])
        names, libraries, jumps = names_in(node), self.function.libraries, frozenset(_jumps_out_of(node))
        writes = frozenset(names.writes & self.variables)
        reads = Liveness([node], libraries).at_entry | names.captured
        uses_all = gast.Expr(nodes.tuple_of(map(nodes.load, writes)))
        surely_writes = writes - Liveness([node, uses_all], libraries).at_entry
        has_finally = any(getattr(child, "finalbody", None) for child in gast.walk(node))
        can_stage = not (nodes.contains(node, *_PYTHON_ONLY) or (jumps and has_finally))
        step = Step(
            len(self.steps),
            node,
            flat,
            blocks,
            reads & self.variables,
            writes,
            surely_writes,
            jumps,
            can_stage,
            writes <= self.function.temporaries,
        )
        self.steps.append(step)
        return step

    def _sees_exceptions(self, node: Node) -> bool:
        managers = [getattr(item.context_expr, "func", None) for item in getattr(node, "items", ())]
        return isinstance(node, gast.Try) or any(nodes.root_name(it) not in self.function.libraries for it in managers)


class _ExplicitSuper(Frames):
    def visit_Call(self, node: Node) -> Node:
        return super().visit_Call(node) if getattr(node.func, "id", None) == "super" else self.descend(node)


def bodies_of(statement: Node) -> list[tuple[Node, str]]:
    """Where a compound statement keeps each of its blocks."""
    if not isinstance(statement, _COMPOUND):
        return []
    places = [(statement, "body"), *((handler, "body") for handler in getattr(statement, "handlers", ()))]
    return places + [(statement, field) for field in ("orelse", "finalbody") if getattr(statement, field, None)]


def shallow_copy(statement: Node) -> Node:
    """A copy whose blocks can be replaced."""
    result = copy.copy(statement)
    if isinstance(statement, gast.Try):
        result.handlers = list(map(copy.copy, statement.handlers))
    return result


def _with_test_in_body(node: Node) -> Node:
    """A copy. A `while` loop's test becomes steps of its body, since it is computed on each iteration."""
    result = shallow_copy(node)
    if isinstance(node, gast.While) and not (node.orelse or isinstance(node.test, gast.Constant)):
        go_on, leave = (nodes.located(statement, node) for statement in (gast.Pass(), gast.Break()))
        result.test = nodes.constant(True)
        result.body = [nodes.located(gast.If(node.test, [go_on], [leave]), node), *node.body]
    return result


def inner_statements(node: Node, in_loop: bool) -> Iterator[tuple[list[Node], bool]]:
    """Each list of statements directly in `node`, and whether a loop would catch a `break` in it."""
    if not isinstance(node, (*FUNCTIONS, gast.ClassDef)):
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            if isinstance(children := getattr(node, field, None), list):
                yield children, in_loop or (field == "body" and isinstance(node, LOOPS))


def _jumps_out_of(node: Node, in_loop: bool = False) -> Iterator[str]:
    if isinstance(node, gast.Return) or (type(node) in JUMPS and not in_loop):
        yield JUMPS[type(node)]
    for children, is_caught in inner_statements(node, in_loop):
        for child in children:
            yield from _jumps_out_of(child, is_caught)
