"""Removes direct access to attributes and items, so that tracing sees all state that is read or written.

self.counts[label] = 0  →  ac.at(ac.via(self).counts)[label] = 0
{**defaults}            →  {**ac.contents(defaults)}
defaults | changes      →  ac.union(defaults, changes)
from config import rate →  from config import rate; ac.imported('config', 'rate')
"""

import gast

from . import nodes
from .base import Function, Pass
from .nodes import Node

#: These attributes of a list or an array read none of its items.
_PARTS = ("append", "extend", "shape", "ndim", "size", "dtype")


class Access(Pass):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        #: The expressions of whose value only a part is used, so that a large container need not be guarded whole.
        self._in_part: set[Node] = set()

    def visit_Name(self, node: Node) -> Node:
        (self.function.indexed if node in self._in_part else self.function.loaded).add(node.id)
        return node

    def visit_Attribute(self, node: Node) -> Node:
        if self.is_generated(node) or (
            nodes.root_name(node) in self.function.libraries and isinstance(node.ctx, gast.Load)
        ):
            return node
        return self.visit_Subscript(node)

    def visit_Subscript(self, node: Node) -> Node:
        if isinstance(node, gast.Subscript) or node.attr in _PARTS:
            self._in_part.add(node.value)
        owner = self.descend(node).value
        if self._generated_call(owner) != "updating":
            node.value = self.operator("via" if node in self._in_part else "at", owner)
        return node

    def visit_Call(self, node: Node) -> Node:
        is_length = self._generated_call(node.func) == "call" and getattr(node.func.args[0], "id", None) == "len"
        is_search = self._generated_call(node) == "compare" and len(node.args) == 3 and "in" in node.args[1].value
        if is_search or (is_length and "len" in self.function.builtins):
            self._in_part.update(node.args[-1:])
        return self.descend(node)

    def _generated_call(self, node: Node) -> str | None:
        """The name of the operator that `node` calls."""
        is_call = isinstance(node, gast.Call) and isinstance(node.func, gast.Attribute)
        return node.func.attr if is_call and self.is_generated(node.func) else None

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
