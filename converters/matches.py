"""Removes `match`. Python still takes structures apart, but comparisons and guards become conditions.

match command:              subject = command
    case (0, size):     →   match ac.structure(subject):
        ...                     case (part_1, part_2):
                                    matched = True
                                case _:
                                    matched = False
                            if matched and part_1 == 0 and [(size := part_2)]:
                                ...
"""

import gast

from . import nodes
from .base import STATEMENTS, Function, Pass
from .nodes import Node
from .scopes import names_in, scope_of


class Matches(Pass):
    descends_into = STATEMENTS

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._temporaries = 0

    def applies(self) -> bool:
        return super().applies() and not self.function.suspends

    def run(self) -> None:
        if self.applies():
            super().run()
            names, rewritten = self.function.names, scope_of(self.function.node)
            names.writes |= rewritten.writes
            names.unsure |= rewritten.unsure
            names.kinds |= rewritten.kinds

    def visit_Match(self, node: Node) -> Node:
        subject = self._temporary("subject")
        remaining: list[Node] = []
        for case in reversed(node.cases):
            remaining = self._case(subject, case, remaining)
        return [nodes.located(nodes.assign(subject, node.subject), node), *remaining]

    def _case(self, subject: str, case: Node, otherwise: list[Node]) -> list[Node]:
        self._tests: list[Node] = []
        self._captures: list[Node] = []
        statements = []
        if _is_flat(case.pattern):
            self._check(case.pattern, subject)
        else:
            matched = self._temporary("matched")
            self._tests.append(nodes.load(matched))
            named = _attributes_in(case.pattern)
            outcomes = [(self._structure(case.pattern), True), (gast.MatchAs(None, None), False)]
            cases = [
                gast.match_case(pattern, None, [nodes.assign(matched, nodes.constant(ok))]) for pattern, ok in outcomes
            ]
            # The guard keeps the second case legal when the first cannot fail.
            cases[0].guard = nodes.constant(True)
            statements.append(gast.Match(self.operator("structure", nodes.load(subject), *named), cases))
        tests = self._tests + ([gast.List(self._captures, gast.Load())] if self._captures else [])
        tests += [case.guard] if case.guard else []
        test = gast.BoolOp(gast.And(), tests) if len(tests) > 1 else tests[0] if tests else nodes.constant(True)
        statements.append(gast.If(test, self.visit(case.body), otherwise))
        for statement in statements:
            for child in gast.walk(statement.test if isinstance(statement, gast.If) else statement):
                if isinstance(child, (gast.expr, gast.stmt, gast.pattern)) and not hasattr(child, "lineno"):
                    nodes.located(child, case.pattern)
        return [nodes.located(statement, case.pattern) for statement in statements]

    def _check(self, pattern: Node, name: str) -> None:
        """Turn a flat pattern into tests and captures on the variable `name`."""
        if isinstance(pattern, gast.MatchAs):
            if pattern.pattern:
                self._check(pattern.pattern, name)
            if pattern.name:
                self._captures.append(gast.NamedExpr(nodes.store(pattern.name), nodes.load(name)))
        else:
            self._tests.append(_comparison(pattern, name))

    def _structure(self, pattern: Node) -> Node:
        """Leave only the structure in `pattern`, with a temporary in place of each flat part."""
        if isinstance(pattern, gast.MatchOr):
            # Its alternatives bind the same names, so each name needs one temporary for all of them.
            renamed = {name: self._capture(name) for name in sorted(names_in(pattern).writes)}
            if renamed or not _is_flat(pattern):
                for child in gast.walk(pattern):
                    for field in ("name", "rest"):
                        if getattr(child, field, None) in renamed:
                            setattr(child, field, renamed[getattr(child, field)])
                return pattern
        if _is_flat(pattern):
            part = self._temporary("part")
            self._check(pattern, part)
            return gast.MatchAs(None, part)
        for field in ("patterns", "kwd_patterns"):
            if hasattr(pattern, field):
                setattr(pattern, field, [self._structure(child) for child in getattr(pattern, field)])
        if isinstance(pattern, gast.MatchAs):
            pattern.pattern = self._structure(pattern.pattern)
        for field in ("name", "rest"):
            if getattr(pattern, field, None):
                setattr(pattern, field, self._capture(getattr(pattern, field)))
        return pattern

    def _capture(self, name: str) -> str:
        part = self._temporary("part")
        self._check(gast.MatchAs(None, name), part)
        return part

    def _temporary(self, stem: str) -> str:
        self._temporaries += 1
        name = self.unit.fresh(f"{stem}_{self._temporaries}")
        self.function.temporaries.add(name)
        return name


def _is_flat(pattern: Node) -> bool:
    """Whether `pattern` only compares and captures."""
    if isinstance(pattern, gast.MatchAs):
        return not pattern.pattern or _is_flat(pattern.pattern)
    if isinstance(pattern, gast.MatchOr):
        return all(isinstance(option, (gast.MatchValue, gast.MatchSingleton)) for option in pattern.patterns)
    return isinstance(pattern, (gast.MatchValue, gast.MatchSingleton))


def _comparison(pattern: Node, name: str) -> Node:
    if isinstance(pattern, gast.MatchOr):
        return gast.BoolOp(gast.Or(), [_comparison(option, name) for option in pattern.patterns])
    if isinstance(pattern, gast.MatchSingleton):
        return gast.Compare(nodes.load(name), [gast.Is()], [nodes.constant(pattern.value)])
    return gast.Compare(nodes.load(name), [gast.Eq()], [pattern.value])


def _attributes_in(pattern: Node) -> list[Node]:
    """The attributes that its class patterns read, by name or by position."""
    classes = [node for node in gast.walk(pattern) if isinstance(node, gast.MatchClass)]
    names = (name for node in classes for name in (*range(len(node.patterns)), *node.kwd_attrs))
    return list(map(nodes.constant, dict.fromkeys(names)))
