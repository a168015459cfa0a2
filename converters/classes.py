"""Removes conditional expressions and logic from the assignments of a class body.

    size = base if base > 2 else 0  →  size = ac.if_exp(base > 2, lambda base=base: base, lambda: 0)

A lambda cannot see its class's variables, so they are passed as defaults.
"""

import gast

from . import nodes
from .base import Function
from .logic import Logic
from .nodes import Node
from .scopes import COMPREHENSIONS, names_in


class ClassLogic(Logic):
    def __init__(self, function: Function, definition: Node) -> None:
        super().__init__(function)
        self._definition = definition
        self._variables = names_in(definition.body).writes

    def run(self) -> None:
        assigned: set[str] = set()
        for statement in self._definition.body:
            if not isinstance(statement, gast.Assign):
                assigned -= names_in(statement).writes
                continue
            has_scope = nodes.contains(statement, gast.Lambda, gast.NamedExpr, *COMPREHENSIONS)
            if not has_scope and names_in(statement.value).reads & self._variables <= assigned:
                statement.value = self.visit(statement.value)
            assigned |= names_in(statement.targets).writes

    def defer(self, expression: Node) -> Node:
        names = sorted(names_in(expression).reads & self._variables)
        return gast.Lambda(nodes.parameters(names, map(nodes.load, names)), expression)
