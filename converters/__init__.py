"""Tree to tree: rewrites one function so that its body runs through the operators. Knows nothing of TensorFlow."""

from collections.abc import Callable

import gast

from .access import Access
from .assignments import Assignments
from .base import Function, Pass, Unit
from .calls import Calls
from .classes import ClassLogic
from .comprehensions import Comprehensions
from .control_flow import ControlFlow
from .declarations import Declarations
from .frames import Frames
from .function_scopes import FunctionScopes
from .jumps import Jumps
from .logic import Logic
from .matches import Matches
from .nested import Nested, is_converted_in_place
from .nodes import Node
from .raises import Raises
from .scopes import names_in
from .strings import Strings
from .suspended import Suspended
from .unbound import UnboundReads
from .yields import Yields

__all__ = ["Unit", "convert_tree"]

#: These rewrite Python into simpler Python, which the analysis then reads.
SIMPLIFYING: list[type[Pass]] = [Declarations, Matches]
#: These rewrite Python into operator calls: first expressions, then statements.
LOWERING: list[type[Pass]] = [
    Raises, UnboundReads, Frames, Yields, Comprehensions, Assignments, Logic, Strings, Calls, Access,
    Nested, Jumps, Suspended, ControlFlow, FunctionScopes,
]  # fmt: skip


def convert_tree(
    node: Node,
    unit: Unit,
    *,
    in_class: bool = False,
    hidden: frozenset[str] = frozenset(),
    push: bool = False,
    after_pass: Callable[[str], None] | None = None,
) -> None:
    """Convert a `def` or a lambda in place, and the functions nested in it.

    `hidden` names the variables of the enclosing functions. `push` asks for a generator's pushing form.
    """
    function = Function(node, unit, in_class=in_class, hidden=hidden, push=push)
    if function.is_lambda and function.suspends:
        return
    for rewrite in SIMPLIFYING + LOWERING:
        if rewrite is LOWERING[0]:
            function.analyse()
        rewrite(function).run()
        if after_pass:
            after_pass(rewrite.__name__)
    for nested in function.names.nested:
        _convert_nested(nested, function, in_class)


def _convert_nested(node: Node, parent: Function, in_class: bool) -> None:
    if isinstance(node, gast.ClassDef):
        members = names_in(node.body).nested
        ClassLogic(parent, node).run()
        for member in members:
            _convert_nested(member, parent, in_class=True)
    elif is_converted_in_place(node):
        convert_tree(node, parent.unit, in_class=in_class, hidden=parent.hidden)
