"""Removes the expressions that ask for a truth value or an identity, which Python cannot overload.

a and not b    →  ac.and_(a, lambda: ac.not_(b))
a if c else b  →  ac.if_exp(c, lambda: a, lambda: b)
0 < x <= 1     →  ac.compare(0, '<', x, '<=', lambda: 1)
"""

import gast

from . import nodes
from .base import Pass
from .nodes import Node

_SYMBOLS = {
    gast.Lt: "<", gast.LtE: "<=", gast.Gt: ">", gast.GtE: ">=", gast.Eq: "==", gast.NotEq: "!=",
    gast.Is: "is", gast.IsNot: "is not", gast.In: "in", gast.NotIn: "not in",
}  # fmt: skip
_ORDERINGS = (gast.Lt, gast.LtE, gast.Gt, gast.GtE)


class Logic(Pass):
    def visit_BoolOp(self, node: Node, as_test: bool = False) -> Node:
        if not self.can_defer(node):
            return self.descend(node)
        first, *rest = map(self._test if as_test else self.visit, node.values)
        names = ("both", "either") if as_test else ("and_", "or_")
        return gast.copy_location(
            self.operator(names[isinstance(node.op, gast.Or)], first, *map(self.defer, rest)), node
        )

    def visit_UnaryOp(self, node: Node) -> Node:
        if not isinstance(node.op, gast.Not):
            return self.descend(node)
        return gast.copy_location(self.operator("not_", self._test(node.operand)), node)

    def visit_IfExp(self, node: Node) -> Node:
        if not self.can_defer(node):
            return self.descend(node)
        arms = [self.defer(self.visit(arm)) for arm in (node.body, node.orelse)]
        return gast.copy_location(self.operator("if_exp", self._test(node.test), *arms), node)

    def visit_Compare(self, node: Node) -> Node:
        self.descend(node)
        # Beside a number, an ordering can only be of numbers or tensors, which Python handles.
        is_ordering = len(node.ops) == 1 and isinstance(node.ops[0], _ORDERINGS)
        if is_ordering and any(map(_is_literal, [node.left, *node.comparators])):
            return node
        if len(node.ops) > 1 and not self.can_defer(node):
            return node
        arguments = [node.left]
        for position, (op, operand) in enumerate(zip(node.ops, node.comparators, strict=True)):
            arguments += [nodes.constant(_SYMBOLS[type(op)]), self.defer(operand) if position else operand]
        return gast.copy_location(self.operator("compare", *arguments), node)

    def visit_If(self, node: Node) -> Node:
        node.test = self._test(node.test)
        node.body, node.orelse = self.visit(node.body), self.visit(node.orelse)
        return node

    visit_While = visit_If

    def visit_Assert(self, node: Node) -> Node:
        if not __debug__:
            return nodes.located(gast.Pass(), node)
        if not self.can_defer(node):
            return self.descend(node)
        message = [self.defer(self.visit(node.msg))] if node.msg else []
        return nodes.located(gast.Expr(self.operator("assert_", self._test(node.test), *message)), node)

    def _test(self, node: Node) -> Node:
        """Where only the truth matters, the operands of `and` and `or` need not have one type."""
        return self.visit_BoolOp(node, as_test=True) if isinstance(node, gast.BoolOp) else self.visit(node)


def _is_literal(node: Node) -> bool:
    return isinstance(node, gast.Constant) or (isinstance(node, gast.UnaryOp) and _is_literal(node.operand))
