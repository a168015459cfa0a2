"""Marks the nested functions that are converted with this one, so that nothing converts them again.

def step(x):        @ac.converted
    ...         →   def step(x):
                        ...
"""

import gast

from . import nodes
from .base import Pass
from .nodes import Node
from .scopes import scope_of


def is_converted_in_place(definition: Node) -> bool:
    """A generator is converted when it is called, since its consumer picks the form."""
    return scope_of(definition).kinds.isdisjoint([gast.Yield, gast.YieldFrom])


class Nested(Pass):
    def visit_Lambda(self, node: Node) -> Node:
        self.descend(node)
        if node in self.function.names.nested and is_converted_in_place(node):
            return gast.copy_location(self.operator("converted", node), node)
        return node

    def visit_FunctionDef(self, node: Node) -> Node:
        if is_converted_in_place(node):
            node.decorator_list.append(nodes.located(nodes.attribute(self.unit.operators, "converted"), node))
        return self.descend(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: Node) -> Node:
        for member in node.body:
            if isinstance(member, gast.FunctionDef) and is_converted_in_place(member):
                member.decorator_list.append(nodes.located(nodes.attribute(self.unit.operators, "converted"), member))
        return node
