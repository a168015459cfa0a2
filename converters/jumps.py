"""Removes `return`, `break` and `continue`, which could not leave a nested function.

    return total  →  raise ac.Return(total)

Like any exception, a jump unwinds to the operator that it is meant for.
"""

import gast

from . import nodes
from .base import STATEMENTS, Pass
from .nodes import Node


class Jumps(Pass):
    descends_into = STATEMENTS

    def applies(self) -> bool:
        return super().applies() and not self.function.suspends

    def visit_Return(self, node: Node) -> Node:
        return self._raise(self.operator("Return", *filter(None, [node.value])), node)

    def visit_Break(self, node: Node) -> Node:
        return self._raise(nodes.attribute(self.unit.operators, "Break"), node)

    def visit_Continue(self, node: Node) -> Node:
        return self._raise(nodes.attribute(self.unit.operators, "Continue"), node)

    def _raise(self, jump: Node, origin: Node) -> Node:
        return nodes.located(gast.Raise(jump, None), origin)
