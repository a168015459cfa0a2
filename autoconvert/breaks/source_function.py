"""A function's code, cut into steps, from which its Python form and its regions are compiled."""

import types

from ..converters.nodes import Node
from ..converters.splitting import Outline, Step, can_split, python_form
from ..frontend.code_objects import compile_tree
from ..frontend.conversion import convert_region, tree_of
from ..frontend.source import SourceError, find_definition
from ..operators.base.interpreter import compiler_settings
from ..operators.base.locations import Location
from ..operators.base.options import Options


class SourceFunction:
    """It holds no closure, so it serves every function that has this code. Raises `SourceError`."""

    @compiler_settings()
    def __init__(self, function: types.FunctionType) -> None:
        self.code, self.namespace = function.__code__, function.__globals__
        definition, free = find_definition(function), frozenset(self.code.co_freevars)
        tree, self._unit = tree_of(definition, self.namespace)
        if not can_split(tree, self._unit, free):
            raise SourceError("it cannot be cut into steps")
        self._class_name = definition.class_name
        self.outline = Outline(tree, self._unit, free)
        #: Where each variable's cell is, among those that the Python form hands over.
        self.positions = {name: position for position, name in enumerate(sorted(self.outline.variables))}
        self._python = compile_tree(
            python_form(self.outline), self.code, self._unit, self._class_name, has_blocks=False
        )
        self._program_at = self._python.co_freevars.index(self._unit.options)

    def in_python(self, function: types.FunctionType, program: types.CellType) -> types.FunctionType:
        """`function`, in the form that asks `program` before each step."""
        cells, at = function.__closure__ or (), self._program_at
        result = types.FunctionType(
            self._python, self.namespace, function.__name__, function.__defaults__, (*cells[:at], program, *cells[at:])
        )
        result.__kwdefaults__, result.__qualname__ = function.__kwdefaults__, function.__qualname__
        if function.__dict__:
            result.__dict__ = function.__dict__
        return result

    def convert(self, region: Node, options: Options) -> types.FunctionType:
        return convert_region(region, self._unit, self._class_name, self.code, self.namespace, options)

    def location(self, step: Step) -> Location:
        return Location(self.code.co_filename, step.node.lineno, self.code.co_name)
