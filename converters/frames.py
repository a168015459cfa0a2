"""Removes calls that look at their caller's frame, which is about to be split into several functions.

super()     →  super(__class__, self)
eval(text)  →  eval(text, None, ac.locals_(lambda: (self, text)))
"""

import gast

from . import nodes
from .base import Function, Pass
from .nodes import Node
from .scopes import targets_of

_INSPECTORS = frozenset(["locals", "vars", "dir", "eval", "exec"])


def inspects_frame(function: Function) -> bool:
    return not _INSPECTORS.isdisjoint(function.names.reads & function.builtins)


class Frames(Pass):
    def applies(self) -> bool:
        return not self.function.names.reads.isdisjoint(["super", "globals"]) or inspects_frame(self.function)

    def visit_Call(self, node: Node) -> Node:
        self.descend(node)
        name = getattr(node.func, "id", None)
        if name not in self.function.builtins or node.keywords:
            return node
        arguments = self.function.node.args
        match name, node.args:
            case "super", [] if self.function.in_class and (arguments.posonlyargs or arguments.args):
                node.args = [nodes.load("__class__"), nodes.load(self.function.parameters[0])]
            case "locals" | "vars", []:
                return gast.copy_location(self._locals(), node)
            case "globals", []:
                return gast.copy_location(self.operator("globals_"), node)
            case "dir", []:
                return gast.copy_location(self._locals(names_only=nodes.constant(True)), node)
            case "eval" | "exec", [source] if not isinstance(source, gast.Starred):
                node.args += [nodes.constant(None), self._locals()]
        return node

    def _visit_comprehension(self, node: Node) -> Node:
        outer = self._targets
        self._targets |= targets_of(node)
        self.descend(node)
        self._targets = outer
        return node

    _targets: frozenset[str] = frozenset()
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension

    def _locals(self, **keywords: Node) -> Node:
        function = self.function
        visible = (function.names.locals | function.names.free | self._targets) - function.temporaries
        function.names.captured |= visible & function.names.locals
        return self.operator("locals_", nodes.variables(visible) or nodes.thunk(nodes.constant(None)), **keywords)
