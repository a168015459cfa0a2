"""Source to converted function: runs the passes, compiles the tree, and binds it to the original's variables."""

import builtins
import functools
import hashlib
import inspect
import os
import pathlib
import re
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import gast

from .. import converters, operators
from ..operators.base.errors import ConversionError
from ..operators.base.frame_hooks import unwatched
from ..operators.base.interpreter import compiler_settings
from ..operators.base.libraries import is_marked, is_stateless_module, is_users, mark_converted, package_of
from ..operators.base.locations import Location
from ..operators.base.options import Options, features_of
from ..operators.boundary.resolution import is_converted
from ..operators.state.interception import without_interception
from .code_objects import compile_tree
from .source import Definition, SourceError, find_definition

_OPERATORS = types.CellType(operators)


class _Compiled(NamedTuple):
    code: types.CodeType
    unit: converters.Unit


#: By the id of the original code, since equal code objects may come from different files; and by form.
_cache: dict[tuple[int, bool], _Compiled] = {}


@compiler_settings()
def convert_tree(
    function: types.FunctionType, push: bool = False, after_pass: Any = None
) -> tuple[Any, converters.Unit, Definition]:
    definition = find_definition(function)
    tree, unit = tree_of(definition, function.__globals__)
    free = frozenset(function.__code__.co_freevars)
    report = after_pass and functools.partial(after_pass, tree)
    converters.convert_tree(tree, unit, in_class="__class__" in free, hidden=free, push=push, after_pass=report)
    return tree, unit, definition


def source_of(tree: gast.AST) -> str:
    """The passes give no line to some of the nodes that they make, and the printer asks for it."""
    return gast.unparse(gast.fix_missing_locations(tree))


def tree_of(definition: Definition, namespace: dict[str, Any]) -> tuple[Any, converters.Unit]:
    """A new tree of the function, without its decorators."""
    names = definition.identifiers
    libraries = frozenset(name for name in names if is_stateless_module(namespace.get(name)))
    builtin_names = frozenset(name for name in names if name not in namespace and hasattr(builtins, name))
    tree = gast.ast_to_gast(definition.node)
    if not isinstance(tree, gast.Lambda):
        tree.decorator_list = []
    return tree, converters.Unit(names, libraries, builtin_names)


@compiler_settings()
def _compile(function: types.FunctionType, push: bool) -> _Compiled:
    tree, unit, definition = convert_tree(function, push)
    if (folder := os.environ.get("AUTOCONVERT_DUMP")) and is_users(function):
        _dump(function, source_of(tree), folder)
    return _Compiled(compile_tree(tree, function.__code__, unit, definition.class_name), unit)


def _dump(function: types.FunctionType, source: str, folder: str) -> None:
    code = function.__code__
    text = f"# From {code.co_filename!r}, line {code.co_firstlineno}\n{source}\n"
    name = re.sub(r"\W+", "_", f"{function.__module__}.{function.__qualname__}", flags=re.ASCII).strip("_")[-100:]
    os.makedirs(folder, exist_ok=True)
    pathlib.Path(folder, f"{name}_{hashlib.sha256(text.encode()).hexdigest()[:8]}.py").write_text(
        text, encoding="utf-8"
    )


def convert_function(function: types.FunctionType, options: Options) -> types.FunctionType:
    """Raises `SourceError` if there is no source to convert."""
    function = without_interception(function)
    original = function.__code__
    if is_converted(function):
        return function
    key = id(original), options.sink is not None
    if key not in _cache:
        with unwatched():
            _cache[key] = _compile(function, key[1])
        mark_converted(_cache[key].code)
        weakref.finalize(original, _cache.pop, key, None).atexit = False
    code, unit = _cache[key]
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[unit.operators], cells[unit.options] = _OPERATORS, types.CellType(options)
    closure = tuple(cells[name] for name in code.co_freevars)
    converted = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__kwdefaults__"):
        setattr(converted, name, getattr(function, name))
    converted.__dict__.update(function.__dict__)
    return operators.converted(converted)


@compiler_settings()
def convert_region(
    tree: object,
    unit: converters.Unit,
    class_name: str | None,
    code: types.CodeType,
    namespace: dict[str, Any],
    options: Options,
) -> types.FunctionType:
    """`tree` is a function made of some statements of `code`. It has no free variables."""
    converters.convert_tree(tree, unit)
    mark_converted(compiled := compile_tree(tree, code, unit, class_name))
    cells = {unit.operators: _OPERATORS, unit.options: types.CellType(options)}
    closure = tuple(cells.get(name, types.CellType()) for name in compiled.co_freevars)
    return operators.converted(types.FunctionType(compiled, namespace, code.co_name, None, closure))


def convert_callee(function: types.FunctionType, options: Options) -> types.FunctionType:
    """A callee without source is returned as it is."""
    try:
        return convert_function(function, options)
    except SourceError:
        return function


def convert_callable(target: object, options: Options, convert: Callable[..., Any] = convert_function) -> Any:
    """Convert the function behind a method, a partial or a callable object."""
    if isinstance(target, types.FunctionType):
        return convert(target, options)
    if isinstance(target, types.MethodType):
        return types.MethodType(convert_callable(target.__func__, options, convert), target.__self__)
    if isinstance(target, functools.partial):
        return functools.partial(convert_callable(target.func, options, convert), *target.args, **target.keywords)
    if hasattr(target, "python_function"):
        return convert_callable(target.python_function, options, convert)
    if not callable(target):
        raise TypeError(f"Expected a function or another callable, but got {target!r}.")
    method = type(target).__call__
    if isinstance(method, types.FunctionType) and is_users(method):
        return types.MethodType(convert(method, options), target)

    def call(*args: object, **kwargs: object) -> Any:
        return operators.with_function_scope(
            lambda scope: scope.call(target)(*args, **kwargs), type(target).__name__, options
        )

    return call


def convert_for_tracing(target: object, options: Options) -> Any:
    """As `convert_callable`, but what is a library's, has no source or must not be converted stays as it is."""

    def convert(function: Any, options: Options) -> Any:
        # A library makes a closure for `tf.function` as a user would, and counts on its being converted.
        is_written_for_us = "<locals>" in function.__qualname__ and package_of(function).endswith("keras")
        is_left_alone = not (is_users(function) or is_written_for_us) or is_marked(function)
        is_left_alone = is_left_alone or inspect.isgeneratorfunction(function)
        return function if is_left_alone else convert_callee(function, options)

    return convert_callable(target, options, convert)


def options_for(recursive: bool, features: object) -> Options:
    return Options(convert_callee, recursive, features_of(features))


def no_source(target: object, error: SourceError) -> ConversionError:
    code = getattr(target, "__code__", None)
    return ConversionError(
        f"`{getattr(target, '__qualname__', target)}` cannot be converted: {error}.",
        "no-source",
        "define it in a file or a notebook cell, and import that file again after editing it.",
        location=code and Location(code.co_filename, code.co_firstlineno, code.co_name),
    )


def function_behind(target: object) -> types.FunctionType:
    """The function that `convert_callable` would convert."""
    found: list[types.FunctionType] = []
    convert_callable(target, Options(), lambda function, options: found.append(function) or function)  # type: ignore
    if not found:
        raise SourceError("it is not written in Python")
    return found[0]
