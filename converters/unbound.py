"""Removes plain reads of variables that some path leaves unassigned, since a tensor may choose that path.

return last  →  return ac.bound(lambda: last)
"""

import gast

from . import nodes
from .base import Pass
from .nodes import Node


class UnboundReads(Pass):
    def applies(self) -> bool:
        return bool(self.function.maybe_unbound)

    def visit_Name(self, node: Node) -> Node:
        if node.id in self.function.maybe_unbound and isinstance(node.ctx, gast.Load):
            return gast.copy_location(self.operator("bound", nodes.thunk(node)), node)
        return node

    def visit_AugAssign(self, node: Node) -> Node:
        return [*self._checks([node.target], node), self.descend(node)]

    def visit_Delete(self, node: Node) -> Node:
        return [*self._checks(node.targets[:1], node), self.descend(node)]

    def _checks(self, targets: list[Node], statement: Node) -> list[Node]:
        names = [target.id for target in targets if getattr(target, "id", None) in self.function.maybe_unbound]
        return [nodes.located(gast.Expr(self.operator("bound", nodes.variables([name]))), statement) for name in names]
