"""Removes `if`, `while`, `for`, `try` and `with`. Each block becomes a function that an operator runs or stages.

while n > 0:        def loop_body():
    n -= 1      →       nonlocal n
                        n = ac.inplace(n, '-=', 1)
                    ac.while_(lambda: n > 0, loop_body, live=lambda: n)
"""

import re

import gast

from . import nodes
from .assignments import Assignments
from .base import STATEMENTS, Pass
from .nodes import Node
from .scopes import names_in

#: The names that blocks get here.
BLOCK_NAME = re.compile(r"(?:(?:if|elif|else|loop|with|try)_body|(?:loop|try)_else|try_finally|handler)(?:_\d+)*")


class ControlFlow(Pass):
    descends_into = STATEMENTS

    def applies(self) -> bool:
        return super().applies() and not self.function.suspends

    def visit_If(self, node: Node) -> Node:
        blocks, last = _Blocks(self, node), node
        arms = [blocks.add("if_body", node.body)]
        while len(last.orelse) == 1 and isinstance(last.orelse[0], gast.If):
            last = last.orelse[0]
            test = nodes.located(nodes.thunk(last.test), last)
            arms.append(nodes.tuple_of([test, blocks.add(f"elif_body_{len(arms)}", last.body)]))
        return blocks.finish("if_", node.test, *arms, *filter(None, [blocks.add("else_body", last.orelse)]))

    def visit_While(self, node: Node) -> Node:
        blocks = _Blocks(self, node)
        body = blocks.add("loop_body", node.body)
        return blocks.finish("while_", nodes.thunk(node.test), body, orelse=blocks.add("loop_else", node.orelse))

    def visit_For(self, node: Node) -> Node:
        blocks = _Blocks(self, node)
        body = blocks.add_receiver("loop_body", node.target, node.body)
        return blocks.finish("for_", node.iter, body, orelse=blocks.add("loop_else", node.orelse))

    def visit_With(self, node: Node) -> Node:
        first, *others = node.items
        blocks = _Blocks(self, node)
        if others:
            node.body = [gast.copy_location(gast.With(others, node.body, None), node)]
            self.function.live[node.body[0]] = blocks.live
        return blocks.finish(
            "with_", first.context_expr, blocks.add_receiver("with_body", first.optional_vars, node.body)
        )

    def visit_Try(self, node: Node) -> Node:
        blocks = _Blocks(self, node)
        body = blocks.add("try_body", node.body)
        handlers = []
        for number, handler in enumerate(node.handlers, 1):
            block = blocks.add_receiver(f"handler_{number}", handler.name, handler.body, unbind=True)
            handlers.append(
                nodes.tuple_of([nodes.thunk(handler.type) if handler.type else nodes.constant(None), block])
            )
        orelse, final = blocks.add("try_else", node.orelse), blocks.add("try_finally", node.finalbody)
        return blocks.finish("try_", body, *handlers, orelse=orelse, final=final)


class _Blocks:
    """The functions that one compound statement turns into."""

    def __init__(self, lowering: ControlFlow, statement: Node) -> None:
        self._lowering, self._statement = lowering, statement
        self._names = lowering.function.names
        self._definitions: list[Node] = []
        self._assigned = lowering.function.assigned.get(statement, self._names.writes)
        self.live = lowering.function.live.get(statement, frozenset(self._names.writes)) | self._names.captured

    def add(self, stem: str, body: list[Node]) -> Node | None:
        return self._define(stem, [], self._lowering.visit(body)) if body else None

    def add_receiver(self, stem: str, target: Node | None, body: list[Node], unbind: bool = False) -> Node:
        """A block that is given a value to assign to `target`."""
        body = self._lowering.visit(body)
        if isinstance(target, gast.Name) and target.id in self._names.locals - self.live - self._names.unsure:
            if isinstance(self._statement, gast.For):
                return self._define(stem, [target.id], body)
        parameter = self._lowering.unit.fresh("value")
        if target is None:
            return self._define(stem, [parameter], body)
        if unbind:
            name = gast.Name(target.id, gast.Del(), None, None)
            body = [gast.Try(body, [], [], [nodes.assign(target.id, nodes.constant(None)), gast.Delete([name])])]
            target = nodes.store(target.id)
        value = Assignments(self._lowering.function).unpacked(target, nodes.load(parameter))
        return self._define(stem, [parameter], [gast.Assign([target], value, None), *body])

    def finish(self, operator: str, *args: Node, **keywords: Node | None) -> list[Node]:
        live = nodes.variables(self._assigned & self.live & self._names.locals)
        call = gast.Expr(self._lowering.operator(operator, *args, **keywords, live=live))
        return [nodes.located(statement, self._statement) for statement in (*self._definitions, call)]

    def _define(self, stem: str, parameters: list[str], body: list[Node]) -> Node:
        name = self._lowering.unit.fresh(stem)
        assigned = assigned_directly(body).intersection(self._names.writes).difference(parameters)
        declared = declarations(assigned & self._names.globals, assigned - self._names.globals)
        self._definitions.append(nodes.define(name, parameters, declared + body))
        return nodes.load(name)


def assigned_directly(body: list[Node]) -> set[str]:
    """The names that lowered statements bind in their own frame."""
    names = set()
    for statement in body:
        if isinstance(statement, (gast.FunctionDef, gast.AsyncFunctionDef, gast.ClassDef)):
            names.add(statement.name)
        elif isinstance(statement, gast.Assign):
            names |= names_in(statement.targets).writes
        elif isinstance(statement, gast.Try):
            names |= assigned_directly(statement.body + statement.finalbody)
        elif not isinstance(statement, (gast.Expr, gast.Raise)):
            names |= names_in(statement).writes
    return names


def declarations(globals_: set[str], nonlocals: set[str]) -> list[Node]:
    return [kind(sorted(names)) for kind, names in ((gast.Global, globals_), (gast.Nonlocal, nonlocals)) if names]
