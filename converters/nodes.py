"""Tiny builders of syntax tree nodes."""

from collections.abc import Iterable, Sequence
from typing import Any

import gast

Node = Any


def load(name: str) -> Node:
    return gast.Name(name, gast.Load(), None, None)


def store(name: str) -> Node:
    return gast.Name(name, gast.Store(), None, None)


def constant(value: object) -> Node:
    return gast.Constant(value, None)


def tuple_of(items: Iterable[Node]) -> Node:
    return gast.Tuple(list(items), gast.Load())


def attribute(owner: str, name: str) -> Node:
    return gast.Attribute(load(owner), name, gast.Load())


def call(function: Node, *args: Node, **keywords: Node | None) -> Node:
    """Keywords that are None are left out."""
    return gast.Call(function, list(args), [gast.keyword(key, value) for key, value in keywords.items() if value])


def assign(name: str, value: Node) -> Node:
    return gast.Assign([store(name)], value, None)


def parameters(names: Iterable[str] = (), defaults: Iterable[Node] = ()) -> Node:
    return gast.arguments(
        [gast.Name(name, gast.Param(), None, None) for name in names], [], None, [], [], None, list(defaults)
    )


def thunk(body: Node, names: Iterable[str] = ()) -> Node:
    return gast.Lambda(parameters(names), body)


def variables(names: Iterable[str]) -> Node | None:
    """`lambda: (a, b)`, which is never called: its closure hands the variables themselves to an operator."""
    loads = [load(name) for name in sorted(names)]
    return thunk(loads[0] if len(loads) == 1 else tuple_of(loads)) if loads else None


def define(name: str, names: Sequence[str], body: list[Node]) -> Node:
    return gast.FunctionDef(name, parameters(names), body, [], None, None, [])


def located(node: Node, origin: Node) -> Node:
    """Put `node` on the first line of `origin`, so that tracebacks and debuggers point there."""
    node.lineno = node.end_lineno = origin.lineno
    node.col_offset = origin.col_offset
    node.end_col_offset = origin.end_col_offset if origin.end_lineno == origin.lineno else origin.col_offset
    return node


def root_name(node: Node) -> str | None:
    """`a` for `a.b.c`."""
    while isinstance(node, gast.Attribute):
        node = node.value
    return node.id if isinstance(node, gast.Name) else None


def contains(node: Node, *kinds: type) -> bool:
    return any(isinstance(child, kinds) for child in gast.walk(node))
