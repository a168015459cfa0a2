"""Removes nested expressions, so that the tensor work in a line can be told from the Python around it.

    action = int(tf.argmax(model(state)))   →   value_1 = model(state)
                                                value_2 = tf.argmax(value_1)
                                                action = int(value_2)

Everything is still evaluated in Python's order. What cannot be taken apart in that order stays in one piece.
"""

import copy
from collections.abc import Callable

import gast

from .. import nodes
from ..base import Function
from ..nodes import Node
from ..scopes import COMPREHENSIONS, names_in, targets_of

#: The fields that are always evaluated, in the order in which they are.
_OPERANDS = {
    gast.Attribute: ["value"],
    gast.BinOp: ["left", "right"],
    gast.Call: ["func", "args", "keywords"],
    gast.Subscript: ["value", "slice"],
    gast.UnaryOp: ["operand"],
    gast.Yield: ["value"],
}
#: Building these has no effect, so they can wait until their parts have been computed.
_DISPLAYS = {
    gast.List: ["elts"],
    gast.Slice: ["lower", "upper", "step"],
    gast.Starred: ["value"],
    gast.Tuple: ["elts"],
    gast.keyword: ["value"],
}


def is_lookup(node: Node) -> bool:
    """A name, or a chain of attributes of one."""
    return nodes.root_name(node) is not None


def _is_spread(node: Node) -> bool:
    return isinstance(node, gast.Starred) or (isinstance(node, gast.keyword) and node.arg is None)


def _fields(node: Node) -> list[str]:
    if isinstance(node, gast.Compare) and len(node.ops) == 1:
        return ["left", "comparators"]
    return _OPERANDS.get(type(node)) or _DISPLAYS.get(type(node), [])


def _children(node: Node) -> list[Node]:
    values = (getattr(node, field) for field in _fields(node))
    return [child for value in values for child in (value if isinstance(value, list) else [value]) if child]


def _operands(node: Node) -> list[Node]:
    """The parts of `node` that compute something, and each `*` after what it spreads."""
    found = []
    for child in _children(node):
        found += [*_operands(child), *[child] * _is_spread(child)] if type(child) in _DISPLAYS else [child]
    return found


def _is_work(node: Node) -> bool:
    is_number = isinstance(node, gast.UnaryOp) and isinstance(node.operand, gast.Constant)
    is_closure = isinstance(node, (gast.Lambda, gast.GeneratorExp))
    return not (is_lookup(node) or isinstance(node, gast.Constant) or is_number or is_closure or _is_spread(node))


def _replaced(node: Node, replacements: dict[Node, Node]) -> Node:
    def replace(child: Node) -> Node:
        if child in replacements:
            return replacements[child]
        return _replaced(child, replacements) if type(child) in _DISPLAYS else child

    result = copy.copy(node)
    for field in _fields(node):
        value = getattr(node, field)
        setattr(result, field, list(map(replace, value)) if isinstance(value, list) else replace(value))
    return result


class Flattener:
    """Flattens one statement, but not the blocks in it. `temporary` gives a name that is not in use."""

    def __init__(self, function: Function, temporary: Callable[[], str]) -> None:
        self._function, self._temporary = function, temporary
        self._statements: list[Node] = []
        #: The targets of the statement's walruses.
        self._reassigned: set[str] = set()

    def flatten(self, statement: Node) -> list[Node]:
        header = getattr(statement, "test", None) or getattr(statement, "iter", statement)
        self._reassigned = names_in(header).unsure
        last = copy.copy(statement)
        match statement:
            case gast.AugAssign() | gast.Assign() if _is_quick_store(statement):
                pass
            case gast.Expr() | gast.Assign(targets=[gast.Name()]):
                last.value = self._expression(statement.value)
            case gast.Assign() | gast.Return() if statement.value:
                last.value = self._computed(statement.value)
            case gast.AugAssign():
                last = self._update(statement)
            case gast.If():
                last.test = self._computed(statement.test)
                if self._statements and getattr(last.test, "id", None) not in self._function.temporaries:
                    last.test = self._stored(last.test)
            case gast.For():
                last.iter = self._computed(statement.iter)
        return [*self._statements, gast.copy_location(last, statement)]

    def _emit(self, statement: Node, origin: Node) -> None:
        self._statements.append(gast.copy_location(statement, origin))

    def _stored(self, value: Node) -> Node:
        name = self._temporary()
        self._emit(nodes.assign(name, value), value)
        return gast.copy_location(nodes.load(name), value)

    def _computed(self, node: Node) -> Node:
        """A name or a constant that has the value of `node`."""
        node = self._expression(node)
        return node if isinstance(node, (gast.Name, gast.Constant)) else self._stored(node)

    def _is_stable(self, node: Node) -> bool:
        """Whether no call can change its value."""
        function, root = self._function, nodes.root_name(node)
        if isinstance(node, gast.Name) and root not in function.names.captured and root not in self._reassigned:
            if root in function.names.locals or root in function.temporaries or root in function.builtins:
                return True
        return root in function.libraries or isinstance(node, (gast.Constant, gast.Lambda))

    def _pinned(self, node: Node) -> Node:
        node = self._expression(node)
        return node if self._is_stable(node) else self._stored(node)

    def _expression(self, node: Node) -> Node:
        """`node`, with its operands computed by earlier statements."""
        if isinstance(node, gast.NamedExpr):
            value = self._pinned(node.value)
            self._emit(gast.Assign([node.target], value, None), node)
            return value
        if isinstance(node, gast.IfExp):
            return self._conditional(node)
        if isinstance(node, gast.ListComp) and _is_plain_loop(node):
            return self._comprehension(node)
        operands = _operands(node)
        while operands and not _is_work(operands[-1]):
            operands.pop()
        if not operands or any(map(_is_spread, operands)):
            return node
        return _replaced(node, {operand: self._pinned(operand) for operand in operands})

    def _update(self, statement: Node) -> Node:
        """`a.b += c` reads `a.b` before it computes `c`."""
        target = statement.target
        if not _is_work(statement.value) or nodes.contains(target, gast.Slice, gast.Starred):
            return copy.copy(statement)
        if self._is_stable(target):
            return gast.AugAssign(target, statement.op, self._computed(statement.value))
        target = _replaced(target, {operand: self._pinned(operand) for operand in _operands(target)})
        load = copy.copy(target)
        load.ctx = gast.Load()
        old = self._stored(load)
        self._emit(gast.AugAssign(nodes.store(old.id), statement.op, self._computed(statement.value)), statement)
        return gast.Assign([target], old, None)

    def _conditional(self, node: Node) -> Node:
        test, name = self._computed(node.test), self._temporary()
        then, otherwise = ([gast.copy_location(nodes.assign(name, arm), arm)] for arm in (node.body, node.orelse))
        self._emit(gast.If(test, then, otherwise), node)
        return gast.copy_location(nodes.load(name), node)

    def _comprehension(self, node: Node) -> Node:
        source = self._computed(node.generators[0].iter)
        items = self._stored(gast.copy_location(gast.List([], gast.Load()), node))
        renamed = {name: self._temporary() for name in sorted(targets_of(node))}
        node = copy.deepcopy(node)
        for child in gast.walk(node):
            if isinstance(child, gast.Name):
                child.id = renamed.get(child.id, child.id)
        node.generators[0].iter = source
        append = gast.copy_location(nodes.attribute(items.id, "append"), node)
        body = gast.Expr(gast.copy_location(nodes.call(append, node.elt), node))
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = gast.If(test, [gast.copy_location(body, node)], [])
            body = gast.For(clause.target, clause.iter, [gast.copy_location(body, node)], [], None)
        self._emit(body, node)
        return items


def _is_quick_store(statement: Node) -> bool:
    """Such as `self.calls += 1`. In one piece, no other thread comes between its read and its write."""
    target = getattr(statement, "target", None) or statement.targets[0]
    return isinstance(target, (gast.Attribute, gast.Subscript)) and not nodes.contains(statement, gast.Call)


def _is_plain_loop(comprehension: Node) -> bool:
    """Whether no inner scope could tell that its variables have been renamed."""
    inner = (child for child in gast.walk(comprehension) if child is not comprehension)
    return not any(isinstance(child, (gast.Lambda, *COMPREHENSIONS)) for child in inner)
