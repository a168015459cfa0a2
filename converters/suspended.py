"""Marks the conditions and iterables of generators and coroutines, whose statements Python has to run itself.

while queue:            while ac.python_bool(queue):
    yield ...       →       yield ...
"""

from .base import STATEMENTS, Pass
from .nodes import Node


class Suspended(Pass):
    descends_into = STATEMENTS

    def applies(self) -> bool:
        return self.function.suspends

    def visit_If(self, node: Node) -> Node:
        node.test = self.operator("python_bool", node.test)
        return self.descend(node)

    visit_While = visit_If

    def visit_For(self, node: Node) -> Node:
        node.iter = self.operator("python_iterable", node.iter)
        return self.descend(node)
