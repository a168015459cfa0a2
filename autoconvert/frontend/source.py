"""Finds the syntax tree of a running function."""

import __future__

import ast
import functools
import importlib.util
import linecache
import types
import warnings
import zipimport
from typing import Any, NamedTuple

from ..operators.base.libraries import nested_codes
from .bytecode import same_code

FUTURE_FLAGS = __future__.annotations.compiler_flag
#: Lambdas on one line have the same position, so each is compiled as if it began on a line of its own, from here on.
_LAMBDA_LINES = 10_000_000


class SourceError(Exception):
    """The source is missing, or is not that of the running code."""


class Definition(NamedTuple):
    node: Any
    #: The innermost class around it, whose name Python puts into private names.
    class_name: str | None
    identifiers: frozenset[str]


def source_of(function: Any) -> str:
    """The text of the function's file, as it was when this was first asked. Empty if there is none."""
    path, namespace = function.__code__.co_filename, getattr(function, "__globals__", {})
    if path.startswith("<frozen "):
        path = namespace.get("__file__", path)
    try:
        if isinstance(archive := namespace.get("__loader__"), zipimport.zipimporter):
            # Its own `get_source` takes every file for plain UTF-8.
            return importlib.util.decode_source(archive.get_data(path))
        return "".join(linecache.getlines(path, namespace))
    except UnicodeDecodeError, OSError, zipimport.ZipImportError:
        return ""


def find_definition(function: types.FunctionType) -> Definition:
    if not (text := source_of(function)):
        raise SourceError("its source is not available")
    try:
        return _find(function.__code__, text)
    except SourceError:
        # The module may have been reloaded since its text was cached.
        linecache.checkcache(function.__code__.co_filename)
        return _find(function.__code__, source_of(function))


def _find(code: types.CodeType, text: str) -> Definition:
    try:
        for statement in _parse(text):
            if _first_line(statement) <= code.co_firstlineno <= statement.end_lineno:
                for definition, compiled in _definitions(statement, code.co_flags & FUTURE_FLAGS):
                    node = definition.node
                    if _first_line(node) == code.co_firstlineno and same_code(code, compiled, node):
                        return definition
    except SyntaxError:
        pass
    raise SourceError("its source file has changed since it was imported")


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text).body


def _first_line(node: Any) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


@functools.lru_cache(maxsize=128)
def _definitions(statement: ast.stmt, flags: int) -> list[tuple[Definition, types.CodeType]]:
    """The functions in a top-level statement, each with the code that it compiles to."""
    found: list[tuple[object, str | None]] = []
    _collect(statement, None, found)
    lambdas = [(node, node.lineno, node.end_lineno) for node, _ in found if isinstance(node, ast.Lambda)]
    for number, (node, _, _) in enumerate(lambdas):
        node.lineno, node.end_lineno = _LAMBDA_LINES + number, _LAMBDA_LINES + len(lambdas)
    try:
        module = compile_quietly(ast.Module([statement], []), "<source>", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        codes = {(code.co_firstlineno, code.co_name): code for code in nested_codes(module)}
        keys = [(_first_line(node), getattr(node, "name", "<lambda>")) for node, _ in found]
    finally:
        for node, first, last in lambdas:
            node.lineno, node.end_lineno = first, last
    return [
        (Definition(*entry, _identifiers(codes[key])), codes[key])
        for entry, key in zip(found, keys, strict=True)
        if key in codes
    ]


def compile_quietly(module: ast.Module, filename: str, flags: int) -> types.CodeType:
    """The user has seen this code's warnings when it was imported."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return compile(module, filename, "exec", flags, dont_inherit=True)


def _collect(node: ast.AST, class_name: str | None, found: list) -> None:
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
        found.append((node, class_name))
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (ast.Name, ast.Constant)):
            _collect(child, node.name if isinstance(node, ast.ClassDef) and child in node.body else class_name, found)


def _identifiers(code: types.CodeType) -> frozenset[str]:
    groups = (
        (*inner.co_names, *inner.co_varnames, *inner.co_freevars, *inner.co_cellvars) for inner in nested_codes(code)
    )
    return frozenset().union(*groups)
