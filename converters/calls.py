"""Removes direct calls, so that callees are converted and builtins are staged.

    helper(x, **extra)  →  scope.call(helper)(x, **ac.contents(extra))

The call itself stays in the user's frame, so tracebacks and warnings see no frame of ours.
"""

from . import nodes
from .base import Pass
from .nodes import Node


class Calls(Pass):
    def visit_Call(self, node: Node) -> Node:
        generated = self.is_generated(node.func)
        self.descend(node)
        if not generated:
            node.func = nodes.call(nodes.attribute(self.unit.scope, "call"), node.func)
            for keyword in node.keywords:
                if keyword.arg is None:
                    keyword.value = self.operator("contents", keyword.value)
        return node
