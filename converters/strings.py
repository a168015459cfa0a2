"""Removes string formatting, whose result is not known while tracing.

f"loss={loss:.3f}"  →  ac.join('loss=', ac.format_(loss, '.3f'))
"%d left" % count   →  ac.mod('%d left', count)
"""

import gast

from . import nodes
from .base import Pass
from .nodes import Node


class Strings(Pass):
    def visit_JoinedStr(self, node: Node) -> Node:
        if all(isinstance(part, gast.Constant) for part in node.values):
            return node
        parts = self.visit(node.values)
        return gast.copy_location(parts[0] if len(parts) == 1 else self.operator("join", *parts), node)

    def visit_FormattedValue(self, node: Node) -> Node:
        specification = [self.visit(node.format_spec)] if node.format_spec else []
        conversion = nodes.constant(chr(node.conversion)) if node.conversion >= 0 else None
        return self.operator("format_", self.visit(node.value), *specification, conversion=conversion)

    def visit_BinOp(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.op, gast.Mod) and not isinstance(node.right, gast.Constant):
            return gast.copy_location(self.operator("mod", node.left, node.right), node)
        return node
