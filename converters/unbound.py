"""Removes plain reads of variables that some path leaves unassigned, since a tensor may choose that path.

return last  →  return ac.bound(lambda: last)
"""

import gast

from . import nodes
from .base import Pass
from .nodes import Node
from .scopes import targets_of


class UnboundReads(Pass):
    def applies(self) -> bool:
        return bool(self.function.maybe_unbound)

    def visit_Name(self, node: Node) -> Node:
        if node.id in self.function.maybe_unbound and isinstance(node.ctx, gast.Load):
            return gast.copy_location(self.operator("bound", nodes.thunk(node)), node)
        return node

    def _visit_comprehension(self, node: Node) -> Node:
        """Its own variables hide the function's, except in the first iterable."""
        first, unsure = node.generators[0], self.function.maybe_unbound
        source, first.iter = self.visit(first.iter), None
        self.function.maybe_unbound -= targets_of(node)
        self.descend(node)
        self.function.maybe_unbound, first.iter = unsure, source
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension

    def visit_AugAssign(self, node: Node) -> Node:
        return [*self._checks([node.target], node), self.descend(node)]

    def visit_Delete(self, node: Node) -> Node:
        return [*self._checks(node.targets[:1], node), self.descend(node)]

    def _checks(self, targets: list[Node], statement: Node) -> list[Node]:
        names = [target.id for target in targets if getattr(target, "id", None) in self.function.maybe_unbound]
        return [nodes.located(gast.Expr(self.operator("bound", nodes.variables([name]))), statement) for name in names]
