"""Runs ordinary eager TensorFlow as a graph: with the same results, or a clear error at your line."""

from .api import convert, do_not_convert, to_code, to_graph
from .function import Function
from .operators.errors import ConversionError
from .operators.loops import set_loop_options
from .operators.options import Feature, Options
from .operators.scope import FunctionScope, with_function_scope

__all__ = [
    "ConversionError",
    "Feature",
    "Function",
    "FunctionScope",
    "Options",
    "convert",
    "do_not_convert",
    "set_loop_options",
    "to_code",
    "to_graph",
    "with_function_scope",
]
