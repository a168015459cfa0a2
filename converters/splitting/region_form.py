"""A run of steps as a function of its live variables, which is then converted like any other.

    x = tf.tanh(x @ w)              def f(w, x):
    if x[0] > limit:         →          ac.reached(3); x = tf.tanh(x @ w)
        break                           ac.reached(4); if x[0] > limit: return {'break': None, 'x': x}
                                        return {'x': x}

Dicts with different keys are never merged, so each way out keeps its own values.
"""

import copy
from collections.abc import Collection, Sequence

import gast

from .. import nodes
from ..control_flow import declarations
from ..nodes import Node
from .steps import JUMPS, Outline, Step, inner_statements


def region_form(outline: Outline, steps: Sequence[Step], outputs: Collection[str]) -> tuple[Node, list[str]]:
    """The function, and the variables that it takes. An output that a path leaves alone is `ac.UNCHANGED` there."""
    function, inputs = outline.function, set[str]()
    for step in reversed(steps):
        inputs = (inputs - step.surely_writes) | step.reads
    operators, outputs = function.unit.operators, sorted(outputs)
    body = declarations(function.names.globals, set())
    body += [nodes.assign(name, nodes.attribute(operators, "UNCHANGED")) for name in outputs if name not in inputs]
    for step in steps:
        reached = nodes.call(nodes.attribute(operators, "reached"), nodes.constant(step.index))
        body += [nodes.located(gast.Expr(reached), step.node), copy.deepcopy(step.node)]
    _replace_jumps(body, outputs, in_loop=False)
    body.append(nodes.located(_leaving(outputs), steps[-1].node))
    for statement in body:
        if not hasattr(statement, "lineno"):
            nodes.located(statement, steps[0].node)
    return nodes.located(nodes.define(function.node.name, sorted(inputs), body), steps[0].node), sorted(inputs)


def _leaving(outputs: list[str], jump: Node | None = None) -> Node:
    values = {JUMPS[type(jump)]: getattr(jump, "value", None) or nodes.constant(None)} if jump else {}
    values |= {name: nodes.load(name) for name in outputs}
    return gast.Return(gast.Dict(list(map(nodes.constant, values)), list(values.values())))


def _replace_jumps(body: list[Node], outputs: list[str], in_loop: bool) -> None:
    for position, statement in enumerate(body):
        if isinstance(statement, gast.Return) or (type(statement) in JUMPS and not in_loop):
            body[position] = nodes.located(_leaving(outputs, statement), statement)
        for children, is_caught in inner_statements(statement, in_loop):
            _replace_jumps(children, outputs, is_caught)
