"""Removes comprehensions and generator expressions.

[x * x for x in xs if x > 0]  →  ac.list_(ac.each(xs, lambda x: x * x, where=lambda x: x > 0))
"""

from collections.abc import Callable, Iterator

import gast

from . import nodes
from .assignments import SEQUENCES, layout
from .base import Pass
from .nodes import Node
from .scopes import names_in


class Comprehensions(Pass):
    def visit_ListComp(self, node: Node) -> Node:
        return self._lower(node, "list_")

    def visit_SetComp(self, node: Node) -> Node:
        return self._lower(node, "set_")

    def visit_DictComp(self, node: Node) -> Node:
        return self._lower(node, "dict_")

    def visit_GeneratorExp(self, node: Node) -> Node:
        return self._lower(node, "generator")

    def _lower(self, node: Node, collector: str) -> Node:
        lowerable = self._is_lowerable(node)
        self.descend(node)
        if not lowerable:
            for clause in node.generators:
                if not clause.is_async:
                    clause.iter = self.operator("python_iterable", clause.iter)
            return node
        result = nodes.tuple_of([node.key, node.value]) if isinstance(node, gast.DictComp) else node.elt
        for clause in reversed(node.generators):
            names = _parameters(clause.target, self.unit.fresh)
            condition = gast.BoolOp(gast.And(), clause.ifs) if len(clause.ifs) > 1 else next(iter(clause.ifs), None)
            # So that the pass which removes `and` runs.
            self.function.names.kinds.add(gast.BoolOp)
            result = self.operator(
                "each",
                clause.iter,
                nodes.thunk(result, names),
                where=condition and nodes.thunk(condition, names),
                unpack=nodes.constant(layout(clause.target)) if isinstance(clause.target, SEQUENCES) else None,
                nested=None if clause is node.generators[-1] else nodes.constant(True),
            )
        return gast.copy_location(self.operator(collector, result), node)

    def _is_lowerable(self, node: Node) -> bool:
        """Lambdas bind their parameters afresh, which differs for a closure that outlives its iteration."""
        targets = [clause.target for clause in node.generators]
        if not self.can_defer(node) or any(clause.is_async for clause in node.generators):
            return False
        if any(nodes.contains(target, gast.Attribute, gast.Subscript) for target in targets):
            return False
        short_lived: set[Node] = set()
        closures = []
        for child in gast.walk(node):
            if isinstance(child, gast.Call):
                short_lived.update(argument for argument in child.args if isinstance(argument, gast.GeneratorExp))
                short_lived.update(keyword.value for keyword in child.keywords if keyword.arg == "key")
            elif child is not node and isinstance(child, (gast.Lambda, gast.GeneratorExp)) and child not in short_lived:
                closures.append(child)
        return names_in(closures).captured.isdisjoint(names_in(targets).writes)


def _parameters(target: Node, fresh: Callable[[str], str]) -> list[str]:
    """The target's names from left to right. Of repeated ones the last wins."""
    names = list(_flatten(target))
    return [fresh(f"unused_{at}") if name in names[at + 1 :] else name for at, name in enumerate(names)]


def _flatten(target: Node) -> Iterator[str]:
    if isinstance(target, SEQUENCES):
        for part in target.elts:
            yield from _flatten(part)
    elif isinstance(target, gast.Starred):
        yield from _flatten(target.value)
    else:
        yield target.id
