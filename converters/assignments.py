"""Removes the assignments that do more than bind a name: they iterate, mutate, or sit inside an expression.

head, *rest = row  →  head, *rest = ac.unpack(row, ('head', '*rest'))
items += more      →  items = ac.inplace(items, '+=', more)
(half := n // 2)   →  ac.bind(lambda: half, n // 2)
"""

import gast

from . import nodes
from .base import Pass
from .nodes import Node

_SYMBOLS = {
    gast.Add: "+=", gast.Sub: "-=", gast.Mult: "*=", gast.MatMult: "@=", gast.Div: "/=", gast.FloorDiv: "//=",
    gast.Mod: "%=", gast.Pow: "**=", gast.LShift: "<<=", gast.RShift: ">>=", gast.BitAnd: "&=", gast.BitOr: "|=",
    gast.BitXor: "^=",
}  # fmt: skip
SEQUENCES = (gast.Tuple, gast.List)


def layout(target: Node) -> str | tuple:
    """How `target` takes a value apart: its names, in nested tuples. Only the stars among them have a meaning."""
    if isinstance(target, SEQUENCES):
        return tuple(map(layout, target.elts))
    if isinstance(target, gast.Starred):
        return "*" + getattr(target.value, "id", "")
    return getattr(target, "id", "_")


def _is_flat(node: Node) -> bool:
    return isinstance(node, SEQUENCES) and not any(isinstance(item, (*SEQUENCES, gast.Starred)) for item in node.elts)


class Assignments(Pass):
    def applies(self) -> bool:
        return True

    def visit_Assign(self, node: Node) -> Node:
        self.descend(node)
        if len(node.targets) == 1:
            node.value = self.unpacked(node.targets[0], node.value)
        return node

    def unpacked(self, target: Node, value: Node) -> Node:
        if not isinstance(target, SEQUENCES) or (_is_flat(target) and _is_flat(value)):
            return value
        return self.operator("unpack", value, nodes.constant(layout(target)))

    def visit_AugAssign(self, node: Node) -> Node:
        self.descend(node)
        if not isinstance(node.target, gast.Name):
            node.target.value = self.operator("updating", node.target.value)
            return node
        value = self.operator(
            "inplace", nodes.load(node.target.id), nodes.constant(_SYMBOLS[type(node.op)]), node.value
        )
        return nodes.located(gast.Assign([node.target], value, None), node)

    def visit_NamedExpr(self, node: Node) -> Node:
        self.descend(node)
        if self.function.is_lambda:
            return node
        return gast.copy_location(self.operator("bind", nodes.variables([node.target.id]), node.value), node)

    def visit_Starred(self, node: Node) -> Node:
        self.descend(node)
        if isinstance(node.ctx, gast.Load):
            node.value = self.operator("spread", node.value)
        return node
