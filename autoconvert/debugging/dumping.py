"""The `dump` command."""

import argparse
import functools
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import textwrap
from typing import Any

import astunparse
import gast
from rich.console import Console
from rich.syntax import Syntax
from rich.table import Column, Table

from ..frontend.conversion import convert_tree, function_behind, source_of
from ..frontend.source import SourceError

_FILE_WIDTH = 240


def dump(arguments: argparse.Namespace) -> int:
    stages: dict[str, str] = {}
    try:
        function = function_behind(_find(arguments.target))
        tree = convert_tree(
            function,
            after_pass=lambda tree, name: stages.setdefault(source_of(tree), name) if arguments.passes else None,
        )[0]
    except (LookupError, SourceError, TypeError) as error:
        print(f"autoconvert: cannot dump {arguments.target}: {error}", file=sys.stderr)
        return 1
    console = Console()
    if arguments.beside:
        table = Table(Column("Original", overflow="fold"), Column("Converted", overflow="fold"))
        console.width = console.width if console.is_terminal else _FILE_WIDTH
        table.add_row(
            _highlighted(textwrap.dedent(inspect.getsource(function.__code__))), _highlighted(source_of(tree))
        )
        console.print(table)
        return 0
    text = "\n\n".join(f"# After {name}\n{source}" for source, name in stages.items()) or source_of(tree)
    text = astunparse.dump(gast.gast_to_ast(tree)) if arguments.tree else text
    console.print(_highlighted(text)) if console.is_terminal else print(text)
    return 0


def _highlighted(source: str) -> Syntax:
    return Syntax(source, "python", theme="ansi_dark", word_wrap=True, background_color="default")


def _find(target: str) -> Any:
    place, _, name = target.rpartition(":")
    if not (place and name):
        raise LookupError("name it as FILE.py:NAME or package.module:Class.method")
    is_file = place.lower().endswith(".py")
    if is_file and not os.path.isfile(place):
        raise LookupError("there is no such file")
    sys.path.insert(0, os.path.dirname(os.path.abspath(place)) if is_file else os.getcwd())
    try:
        module = _load(place) if is_file else importlib.import_module(place)
    except Exception as error:
        raise LookupError(
            f"importing it raised {type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"
        ) from error
    try:
        found = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise LookupError(f"{place} defines no `{name}`") from None
    if isinstance(found, type):
        raise LookupError(f"it is a class; name one of its methods, as in {name}.__call__")
    return found.fget if isinstance(found, property) else found


def _load(path: str) -> object:
    spec: Any = importlib.util.spec_from_loader("__dumped__", importlib.machinery.SourceFileLoader("__dumped__", path))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
