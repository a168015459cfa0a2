"""Compiles a converted tree into code that has the user's file name, line numbers and function names."""

import ast
import inspect
import types
from typing import Any

import gast

from .. import converters
from ..converters.control_flow import BLOCK_NAME
from ..operators.base.libraries import nested_codes
from .source import FUTURE_FLAGS, compile_quietly


def compile_tree(
    tree: object, original: types.CodeType, unit: converters.Unit, class_name: str | None, has_blocks: bool = True
) -> types.CodeType:
    node = gast.gast_to_ast(tree)
    # The original's defaults are used as they are, and lambdas among them would only be in the way.
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kw_defaults)
    # An enclosing function makes the free variables cells, and an enclosing class mangles private names.
    free = [*original.co_freevars, unit.operators, unit.options]
    module = ast.parse(f"def factory({', '.join(free)}): pass")
    factory: Any = module.body[0]
    factory.body = [ast.Expr(node) if isinstance(node, ast.Lambda) else node]
    if not isinstance(node, ast.Lambda) and node.name not in free:
        factory.body.insert(0, ast.Global([node.name]))
    if class_name:
        module = ast.parse(f"class {class_name}: pass")
        module.body[0].body = [factory]  # type: ignore
    _place(module, factory)
    compiled = compile_quietly(module, original.co_filename, original.co_flags & FUTURE_FLAGS)
    code = next(
        code for code in nested_codes(compiled) if code.co_name == original.co_name and unit.options in code.co_freevars
    )
    return _renamed(code, original, original.co_qualname, unit, has_blocks)


def _place(node: Any, parent: Any) -> None:
    """Put each generated node at the start of its parent."""
    if node._attributes and getattr(node, "lineno", None) is None:
        node.lineno = node.end_lineno = parent.lineno
        node.col_offset = node.end_col_offset = parent.col_offset
    parent = node if node._attributes else parent
    for field in node._fields:
        value = getattr(node, field, None)
        for child in value if type(value) is list else (value,):
            if isinstance(child, ast.AST) and (child._fields or child._attributes):
                _place(child, parent)


def _renamed(
    code: types.CodeType, original: types.CodeType, qualified: str, unit: converters.Unit, has_blocks: bool
) -> types.CodeType:
    """Give each block the name of its function, so that tracebacks and `__qualname__` show no name of ours."""

    def rename(inner: types.CodeType, name: str, qualified: str) -> types.CodeType:
        constants, is_class = [], not inner.co_flags & inspect.CO_NEWLOCALS
        for constant in inner.co_consts:
            if isinstance(constant, types.CodeType):
                own = constant.co_name
                is_block = BLOCK_NAME.fullmatch(own) and own not in unit.taken
                is_thunk = own == "<lambda>" and "with_function_scope" not in constant.co_names
                is_global = constant.co_qualname == own
                path = own if is_global else f"{qualified}{'.' if is_class else '.<locals>.'}{own}"
                constant = (
                    rename(constant, name, qualified)
                    if has_blocks and (is_block or is_thunk)
                    else rename(constant, own, path)
                )
            elif is_class and constant == inner.co_qualname:
                constant = qualified
            constants.append(constant)
        return inner.replace(co_name=name, co_consts=tuple(constants), co_qualname=qualified)

    return rename(code, original.co_name, qualified)
