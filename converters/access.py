"""Removes direct access to attributes and items, so that tracing sees all state that is read or written.

self.counts[label] = 0  →  ac.at(ac.at(self).counts)[label] = 0
{**defaults}            →  {**ac.contents(defaults)}
defaults | changes      →  ac.union(defaults, changes)
from config import rate →  from config import rate; ac.imported('config', 'rate')
"""

import gast

from . import nodes
from .base import Pass
from .nodes import Node


class Access(Pass):
    def visit_Attribute(self, node: Node) -> Node:
        if self.is_generated(node) or (
            nodes.root_name(node) in self.function.libraries and isinstance(node.ctx, gast.Load)
        ):
            return node
        return self.visit_Subscript(node)

    def visit_Subscript(self, node: Node) -> Node:
        owner = self.descend(node).value
        is_view = isinstance(owner, gast.Call) and self.is_generated(owner.func) and owner.func.attr == "updating"
        if not is_view:
            node.value = self.operator("at", owner)
        return node

    def visit_Dict(self, node: Node) -> Node:
        self.descend(node)
        pairs = zip(node.keys, node.values, strict=True)
        node.values = [value if key else self.operator("contents", value) for key, value in pairs]
        return node

    def visit_BinOp(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.op, gast.BitOr):
            return gast.copy_location(self.operator("union", node.left, node.right), node)
        return node

    def visit_ImportFrom(self, node: Node) -> Node:
        names = ["." * node.level + (node.module or ""), *(alias.name for alias in node.names)]
        return [node, nodes.located(gast.Expr(self.operator("imported", *map(nodes.constant, names))), node)]
