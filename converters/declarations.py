"""Removes declarations, which are not allowed everywhere that a block's statements will end up.

    global total
    gap: float = a - b  →   gap = a - b

The passes that create functions declare each name again where it is needed.
"""

import gast

from . import nodes
from .base import STATEMENTS, Pass
from .nodes import Node


class Declarations(Pass):
    descends_into = STATEMENTS

    def visit_Global(self, node: Node) -> Node:
        return []

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: Node) -> Node:
        if not isinstance(node.target, gast.Name):
            return node
        return nodes.located(gast.Assign([node.target], node.value, None), node) if node.value else []

    def descend(self, node: Node) -> Node:
        super().descend(node)
        if getattr(node, "body", None) == []:
            node.body = [gast.Pass()]
        if isinstance(node, gast.Try) and not (node.handlers or node.finalbody):
            node.finalbody = [gast.Pass()]
        return node
