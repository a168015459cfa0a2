"""Removes `yield`, for the form of a generator that pushes its items into the loop that consumes them.

    yield digit  →  scope.yield_(digit)

In that form the generator's own loops and branches can be staged like any others.
"""

import gast

from . import nodes
from .base import Pass
from .nodes import Node


class Yields(Pass):
    def applies(self) -> bool:
        return self.function.push

    def visit_Yield(self, node: Node) -> Node:
        return self._send("yield_", node)

    def visit_YieldFrom(self, node: Node) -> Node:
        return self._send("yield_from", node)

    def _send(self, method: str, node: Node) -> Node:
        value = self.visit(node.value) or nodes.constant(None)
        return gast.copy_location(nodes.call(nodes.attribute(self.unit.scope, method), value), node)
