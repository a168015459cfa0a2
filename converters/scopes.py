"""Scope analysis: which names a piece of code reads, writes and captures."""

import dataclasses

import gast

from .nodes import Node

FUNCTIONS = (gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda)
COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)


@dataclasses.dataclass(slots=True)
class Names:
    reads: set[str] = dataclasses.field(default_factory=set)
    writes: set[str] = dataclasses.field(default_factory=set)
    #: Writes that may not happen, or that unbind: walruses, `del` and `except ... as`.
    unsure: set[str] = dataclasses.field(default_factory=set)
    #: Free in nested functions, which may run at any later time.
    captured: set[str] = dataclasses.field(default_factory=set)
    globals: set[str] = dataclasses.field(default_factory=set)
    nonlocals: set[str] = dataclasses.field(default_factory=set)
    kinds: set[type] = dataclasses.field(default_factory=set)
    nested: set[Node] = dataclasses.field(default_factory=set)

    def add(self, node: Node) -> Names:
        kind = type(node)
        if kind is gast.Name:
            self._add_name(node)
        elif kind is list:
            for child in node:
                self.add(child)
        elif isinstance(node, gast.AST):
            self.kinds.add(kind)
            if kind in FUNCTIONS or kind is gast.ClassDef:
                self._add_definition(node)
            elif kind in COMPREHENSIONS:
                self._add_comprehension(node)
            else:
                if kind in _BINDERS:
                    self._add_bindings(node)
                for field in node._fields:
                    self.add(getattr(node, field, None))
        return self

    @property
    def locals(self) -> set[str]:
        return self.writes - self.globals - self.nonlocals

    @property
    def free(self) -> set[str]:
        return (self.reads | self.captured | self.nonlocals) - self.locals - self.globals

    def _add_name(self, node: Node) -> None:
        context = type(node.ctx)
        if context is not gast.Load:
            self.writes.add(node.id)
        if context is gast.Del:
            self.unsure.add(node.id)
        if context in (gast.Load, gast.Del):
            self.reads.add(node.id)

    def _add_bindings(self, node: Node) -> None:
        match node:
            case gast.Global():
                self.globals.update(node.names)
            case gast.Nonlocal():
                self.nonlocals.update(node.names)
            case gast.alias():
                self.writes.add(node.asname or node.name.partition(".")[0])
            case gast.AugAssign(target=gast.Name(id=name)):
                self.reads.add(name)
            case gast.NamedExpr(target=gast.Name(id=name)) | gast.ExceptHandler(name=gast.Name(id=name)):
                self.unsure.add(name)
            case gast.MatchAs(name=str(name)) | gast.MatchStar(name=str(name)) | gast.MatchMapping(rest=str(name)):
                self.writes.add(name)

    def _add_definition(self, node: Node) -> None:
        self.nested.add(node)
        self.add(header(node))
        if not isinstance(node, gast.Lambda):
            self.writes.add(node.name)
        inner = scope_of(node)
        # A class's own names are invisible to its methods.
        self.captured |= inner.free | inner.captured if isinstance(node, gast.ClassDef) else inner.free

    def _add_comprehension(self, node: Node) -> None:
        targets = targets_of(node)
        inner = names_in([getattr(node, field) for field in node._fields])
        self.add(node.generators[0].iter)
        self.reads |= inner.reads - targets
        self.captured |= inner.captured - targets
        if isinstance(node, gast.GeneratorExp):
            self.captured |= (inner.reads | inner.unsure) - targets
        self.writes |= inner.unsure
        self.unsure |= inner.unsure
        self.kinds |= inner.kinds
        self.nested |= inner.nested


_BINDERS = frozenset(
    [gast.Global, gast.Nonlocal, gast.alias, gast.AugAssign, gast.NamedExpr, gast.ExceptHandler]
    + [gast.MatchAs, gast.MatchStar, gast.MatchMapping]
)


def names_in(node: Node) -> Names:
    return Names().add(node)


def targets_of(comprehension: Node) -> set[str]:
    return names_in([clause.target for clause in comprehension.generators]).writes


def parameter_nodes(function: Node) -> list[Node]:
    args = function.args
    return [node for node in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg) if node]


def header(node: Node) -> list[Node]:
    """The parts of a definition that are evaluated in the enclosing scope."""
    if isinstance(node, gast.ClassDef):
        return [node.decorator_list, node.bases, node.keywords]
    parts = [node.args.defaults, node.args.kw_defaults]
    if not isinstance(node, gast.Lambda):
        parts += [node.decorator_list, node.returns, [parameter.annotation for parameter in parameter_nodes(node)]]
    return parts


def scope_of(node: Node) -> Names:
    """The names of a function's or a class's own scope."""
    names = names_in(node.body)
    if not isinstance(node, gast.ClassDef):
        names.writes.update(parameter.id for parameter in parameter_nodes(node))
    return names
