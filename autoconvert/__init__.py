"""Runs ordinary eager TensorFlow as a graph: with the same results, and in Python where no graph can."""

import importlib
from typing import TYPE_CHECKING, Any

from .api import convert, do_not_convert, to_code, to_graph
from .function import Function
from .operators.base.errors import ConversionError
from .operators.base.options import Feature, Options
from .operators.scope import FunctionScope, with_function_scope
from .operators.staging.loops import set_loop_options

if TYPE_CHECKING:
    from .debugging import check, explain
    from .export import Computation, WrappedGraph, run_tensorflow, to_stablehlo
    from .installed import install, uninstall

#: Imported on first use, so that importing autoconvert stays quick.
_LAZY = dict.fromkeys(["check", "explain"], "debugging")
_LAZY |= dict.fromkeys(["Computation", "WrappedGraph", "run_tensorflow", "to_stablehlo"], "export")
_LAZY |= dict.fromkeys(["install", "uninstall"], "installed")


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


__all__ = [
    "Computation",
    "ConversionError",
    "Feature",
    "Function",
    "FunctionScope",
    "Options",
    "WrappedGraph",
    "check",
    "convert",
    "do_not_convert",
    "explain",
    "install",
    "run_tensorflow",
    "set_loop_options",
    "to_code",
    "to_graph",
    "to_stablehlo",
    "uninstall",
    "with_function_scope",
]
