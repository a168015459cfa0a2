"""The form of a function that Python runs itself. Before each step it asks whether a graph has done that step.

    total += float(loss(x))   →   if layout_0.is_plain[2]():
                                      total += float(loss(x))
                                  elif frame.finished is not layout_0.covering[2]:
                                      if frame.step(layout_0, 5):
                                          value_1 = frame.call(5, loss)(x)
                                          frame.done(5)
                                      ...

A statement that does no tensor work runs as it was written, and so at Python's own speed.
"""

import copy

import gast

from .. import nodes
from ..base import Function, Pass
from ..control_flow import declarations
from ..nodes import Node
from ..scopes import FUNCTIONS
from .steps import Outline, Statement, Step, Suite, bodies_of, shallow_copy


def python_form(outline: Outline) -> Node:
    """The function gets its frame by calling what it finds under the unit's name for options."""
    function = outline.function
    writer, names = _Writer(outline), function.names
    begin = nodes.call(nodes.load(function.unit.options), nodes.variables(outline.variables) or _NONE)
    # A bare annotation makes a name local without binding it.
    unassigned = sorted(names.locals - set(function.parameters))
    result = copy.copy(function.node)
    result.body = [
        *declarations(names.globals, names.nonlocals),
        *(gast.AnnAssign(nodes.store(name), nodes.constant(...), None, 1) for name in unassigned),
        nodes.assign(writer.frame, begin),
        *writer.block(outline.body),
    ]
    return result


_NONE = nodes.thunk(nodes.constant(None))


class _Writer:
    def __init__(self, outline: Outline) -> None:
        self._function = outline.function
        self.frame = outline.function.unit.fresh("frame")

    def _ask(self, method: str, *args: Node) -> Node:
        return nodes.call(nodes.attribute(self.frame, method), *args)

    def block(self, block: Suite) -> list[Node]:
        layout = self._function.unit.fresh(f"layout_{block.index}")
        body = [nodes.assign(layout, self._ask("enter", nodes.constant(block.index)))]
        for position, statement in enumerate(block.statements):
            body += self._statement(statement, position, layout)
        return [nodes.located(body[0], block.statements[0].original), *body[1:]] if block.statements else body

    def _statement(self, statement: Statement, position: int, layout: str) -> list[Node]:
        original, last = statement.original, statement.steps[-1]
        is_plain = nodes.call(
            gast.Subscript(nodes.attribute(layout, "is_plain"), nodes.constant(position), gast.Load())
        )
        stepwise = [self._step(step, layout) for step in statement.steps]
        if statement.temporaries:
            # They would keep their values alive, and so a file open.
            clear = gast.Assign(list(map(nodes.store, statement.temporaries)), nodes.constant(None), None)
            stepwise[-1].body.append(clear)
        if not statement.only_its_test_can_be_plain:
            covering = gast.Subscript(nodes.attribute(layout, "covering"), nodes.constant(position), gast.Load())
            is_left = gast.Compare(nodes.attribute(self.frame, "finished"), [gast.IsNot()], [covering])
            return [nodes.located(gast.If(is_plain, [original], [gast.If(is_left, stepwise, [])]), original)]
        if not statement.test_steps:
            return stepwise
        test = nodes.assign(last.node.test.id, original.test)
        count = len(statement.test_steps)
        return [nodes.located(gast.If(is_plain, [test], stepwise[:count]), original), *stepwise[count:]]

    def _with_blocks(self, statement: Node, step: Step) -> Node:
        result = shallow_copy(statement)
        for (owner, field), block in zip(bodies_of(result), step.blocks, strict=True):
            setattr(owner, field, self.block(block))
        return result

    def _step(self, step: Step, layout: str) -> Node:
        index = nodes.constant(step.index)
        if step.blocks:
            body = [self._with_blocks(step.flat, step)]
        else:
            body = [_Callees(self.frame, self._function, index).visit(copy.deepcopy(step.node))]
            body.append(gast.Expr(self._ask("done", index)))
        test = self._ask("step", nodes.load(layout), index)
        return nodes.located(gast.If(test, body, list(map(self._jump, sorted(step.jumps)))), step.node)

    def _jump(self, name: str) -> Node:
        """Make the jump that a graph has ended with."""
        jumps = {"break": gast.Break(), "continue": gast.Continue()}
        jump = jumps.get(name) or gast.Return(nodes.attribute(self.frame, "result"))
        return gast.If(self._ask("takes", nodes.constant(name)), [jump], [])


class _Callees(Pass):
    def __init__(self, frame: str, function: Function, index: Node) -> None:
        super().__init__(function)
        self._frame, self._index = frame, index

    def descend(self, node: Node) -> Node:
        return node if isinstance(node, (*FUNCTIONS, gast.ClassDef)) else super().descend(node)

    def visit_Call(self, node: Node) -> Node:
        self.descend(node)
        node.func = nodes.call(nodes.attribute(self._frame, "call"), self._index, node.func)
        return node
