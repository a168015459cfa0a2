"""Removes each `raise` of a saved exception, since a tensor may decide which one that is.

raise last                     →  raise ac.raised(last)
raise TimeoutError from last   →  raise ac.raised(TimeoutError, last) from last
"""

import gast

from . import nodes
from .base import STATEMENTS, Pass
from .nodes import Node


class Raises(Pass):
    descends_into = STATEMENTS

    def visit_Raise(self, node: Node) -> Node:
        if isinstance(node.cause, gast.Name):
            node.exc = self.operator("raised", node.exc, nodes.load(node.cause.id))
        elif node.exc and not node.cause and not isinstance(node.exc, gast.Call):
            node.exc = self.operator("raised", node.exc)
        return node
