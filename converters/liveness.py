"""Liveness analysis: which of the variables that a compound statement assigns may be read afterwards."""

from typing import NamedTuple

import gast

from .nodes import Node, root_name
from .scopes import Names, names_in

Live = frozenset[str]
NOTHING: Live = frozenset()


class Exits(NamedTuple):
    """What is live where each kind of jump lands."""

    break_: Live = NOTHING
    continue_: Live = NOTHING
    return_: Live = NOTHING
    raise_: Live = NOTHING

    def union(self) -> Live:
        return NOTHING.union(*self)


class Liveness:
    """A backward walk over the statements. Captured variables are left out: they are always live."""

    def __init__(self, body: list[Node], libraries: frozenset[str]) -> None:
        self._libraries = libraries
        self._names: dict[Node, Names] = {}
        self._exposed: dict[Node, Live] = {}
        #: For each compound statement, what is live wherever one of its blocks can end.
        self.around: dict[Node, Live] = {}
        #: For each statement, what is live after it, or where an exception from it lands.
        self.after: dict[Node, Live] = {}
        self.at_entry = self._block(body, NOTHING, Exits())
        #: For each compound statement, what it may assign.
        self.assigned: dict[Node, set[str]] = {}
        self._writes(body)

    def _writes(self, node: Node) -> set[str]:
        if isinstance(node, list):
            return set().union(*map(self._writes, node))
        if node in self.around:
            self.assigned[node] = self._writes([getattr(node, field) for field in node._fields])
            return self.assigned[node]
        if isinstance(node, gast.ExceptHandler):
            return self._writes([node.name, node.body])
        return self._names_in(node).writes

    def _names_in(self, node: Node) -> Names:
        if node not in self._names:
            self._names[node] = names_in(node)
        return self._names[node]

    def _block(self, body: list[Node], live: Live, exits: Exits) -> Live:
        for statement in reversed(body):
            self.after[statement] = self.after.get(statement, NOTHING) | live | exits.raise_
            live = self._statement(statement, live, exits) | exits.raise_
        return live

    def _through(self, node: Node, live: Live) -> Live:
        names = self._names_in(node)
        return (live - (names.writes - names.unsure)) | names.reads

    def _statement(self, node: Node, after: Live, exits: Exits) -> Live:
        match node:
            case gast.If():
                self.around[node] = after | exits.union()
                return self._through(
                    node.test, self._block(node.body, after, exits) | self._block(node.orelse, after, exits)
                )
            case gast.While() | gast.For():
                return self._loop(node, after, exits)
            case gast.Try():
                return self._try(node, after, exits)
            case gast.With():
                return self._with(node, after, exits)
            case gast.Break():
                return exits.break_
            case gast.Continue():
                return exits.continue_
            case gast.Return():
                return self._through(node, exits.return_)
            case gast.Raise():
                return self._through(node, NOTHING)
            case _ if hasattr(node, "handlers") or hasattr(node, "cases"):
                # Blocks that are never lowered: assume that they overwrite nothing.
                return after | exits.union() | self._through(node, NOTHING)
        return self._through(node, after)

    def _loop(self, node: Node, after: Live, exits: Exits) -> Live:
        def iteration(head: Live, exits: Exits) -> Live:
            live = self._block(node.body, head, exits)
            return self._through(node.target, live) if isinstance(node, gast.For) else live

        # What one iteration reads before writing does not depend on the context, so nesting is not exponential.
        if node not in self._exposed:
            self._exposed[node] = iteration(NOTHING, Exits())
        head = self._exposed[node] | self._block(node.orelse, after, exits) | exits.return_ | exits.raise_
        if node.orelse:
            head |= after
        if isinstance(node, gast.While):
            head = self._through(node.test, head)
        self.around[node] = head | after | exits.union()
        entry = iteration(head, exits._replace(break_=after, continue_=head))
        return self._through(node.iter, head | entry) if isinstance(node, gast.For) else head | entry

    def _try(self, node: Node, after: Live, exits: Exits) -> Live:
        everything = after | exits.union()
        if node.finalbody:
            cleanup = self._block(node.finalbody, NOTHING, Exits())
            self._block(node.finalbody, everything, exits)
            after, exits = after | cleanup, Exits(*(live | cleanup for live in exits))
        handling = exits.raise_
        for handler in node.handlers:
            handling |= self._block(handler.body, after, exits) - {getattr(handler.name, "id", None)}
            handling |= self._through(handler.type, NOTHING)
        success = self._block(node.orelse, after, exits)
        self.around[node] = everything | after | handling | success
        return self._block(node.body, success, exits._replace(raise_=handling))

    def _with(self, node: Node, after: Live, exits: Exits) -> Live:
        self.around[node] = after | exits.union()
        managers = [getattr(item.context_expr, "func", None) for item in node.items]
        if not all(root_name(manager) in self._libraries for manager in managers):
            # The manager may swallow an exception from anywhere in the body. TensorFlow's never do.
            exits = exits._replace(raise_=exits.raise_ | after)
        live = self._block(node.body, after, exits)
        for item in reversed(node.items):
            live = self._through(item, live)
        return live
