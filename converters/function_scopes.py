"""Puts a function's body inside a `FunctionScope`.

    def f(x):           def f(x):
        ...         →       with ac.FunctionScope('f', options, uses=lambda: GAIN) as scope:
                                ...
                            return scope.result

`uses` lists the variables that other functions can see, and so can change. `assigns` lists the globals and nonlocals
that this function changes itself, and `indexes` those of which it uses only a part.
"""

import gast

from . import nodes
from .base import Pass
from .control_flow import assigned_directly, declarations
from .nodes import Node


class FunctionScopes(Pass):
    def run(self) -> None:
        function, node, unit = self.function, self.function.node, self.unit
        names = function.names
        shared = names.free | (names.captured & names.locals) | names.globals
        shared -= function.libraries | function.builtins | {"__class__", unit.operators}
        variables = {
            "uses": nodes.variables(shared),
            "assigns": nodes.variables(names.writes - names.locals),
            "indexes": nodes.variables((shared & function.indexed) - function.loaded - names.captured),
        }
        arguments = [nodes.constant(getattr(node, "name", "lambda")), nodes.load(unit.options)]
        if function.is_lambda:
            scoped = self.operator("with_function_scope", nodes.thunk(node.body, [unit.scope]), *arguments, **variables)
            node.body = gast.copy_location(scoped, node.body)
            return
        docstring = node.body[:1] if node.body and _is_docstring(node.body[0]) else []
        body = node.body[len(docstring) :] or [gast.Pass()]
        # A bare annotation makes a name local without binding it.
        unassigned = names.locals - assigned_directly(body) - set(function.parameters)
        prologue = declarations(names.globals, names.nonlocals)
        prologue += [gast.AnnAssign(nodes.store(name), nodes.constant(...), None, 1) for name in sorted(unassigned)]
        if function.suspends:
            body = [
                nodes.assign(unit.scope, self.operator("suspended_scope", *arguments, **variables)),
                *body,
            ]
        else:
            item = gast.withitem(self.operator("FunctionScope", *arguments, **variables), nodes.store(unit.scope))
            body = [gast.With([item], body, None), gast.Return(nodes.attribute(unit.scope, "result"))]
        generated = [statement for statement in prologue + body if not hasattr(statement, "lineno")]
        for statement in generated:
            nodes.located(statement, node)
        node.body = docstring + prologue + body


def _is_docstring(statement: Node) -> bool:
    return isinstance(statement, gast.Expr) and isinstance(getattr(statement.value, "value", None), str)
