"""Finds all of a function's breaks without running it. Each step is traced alone, and a break's result is unknown."""

import builtins
import dataclasses
import inspect
import types
from collections.abc import Callable
from typing import Any

import gast
import tensorflow as tf

from ..breaks.frames import Frame
from ..breaks.programs import Splitter
from ..breaks.source_function import SourceFunction
from ..converters.nodes import Node, root_name
from ..converters.scopes import names_in
from ..converters.splitting import Step, Suite, region_form
from ..operators.base.errors import ConversionError, needs_numpy, needs_value
from ..operators.base.frame_hooks import unwatched
from ..operators.base.libraries import TENSOR_LIBRARIES, is_installed, package_of
from ..operators.base.predicates import is_tensor
from ..operators.base.values import UNBOUND, UNCHANGED, options_of
from ..operators.boundary.resolution import refusal_of_call
from ..operators.staging.branches import run_block
from ..operators.state.notes import Note
from ..operators.state.slots import cells_of
from ..operators.state.tracer import Tracer, active
from ..runtime.dispatch import Dispatcher
from ..runtime.parameters import Checked
from ..tracing.request import Settings

Values = dict[str, object]


@dataclasses.dataclass(frozen=True)
class Unknown:
    is_tensor: bool = False


class Survey:
    def __init__(self, target: Callable[..., object], settings: Settings) -> None:
        self._target, self._splitter = target, Splitter(settings, Frame)
        self._open: list[SourceFunction] = []
        self.refusals: list[ConversionError] = []
        self.notes: list[Note] = []
        #: How many ops the steps between the breaks have.
        self.ops = 0

    def run(self, args: tuple, kwargs: dict[str, object]) -> None:
        try:
            Dispatcher(dataclasses.replace(self._splitter.settings, is_explained=True)).trace(self, args, kwargs)
        except ConversionError as end:
            if end.kind:
                self.refusals.append(end)

    def checked(self, args: tuple, kwargs: dict[str, object]) -> Checked:
        return args, kwargs, []

    def converted(self) -> Callable[..., Any]:
        return self._begin

    def review(self, tracer: Tracer) -> None:
        """The graph is of no use, since it lacks what the breaks do."""
        self.notes, self.ops = tracer.notes or [], tracer.graph.version
        raise ConversionError("The survey has ended.", is_final=True)

    def _begin(self, *args: object, **kwargs: object) -> None:
        tracer, self.refusals, self._open = active(), [], []
        tracer.checks_rare_arms = False
        tracer.explore(self._target)
        self._callee(self._target, args, kwargs)

    def _callee(self, callee: object, args: tuple, kwargs: dict[str, object]) -> None:
        with unwatched():
            function, program = self._splitter.split(callee)
        if program is None or program.source in self._open or is_installed(program.source.code.co_filename):
            return
        while not isinstance(function, types.FunctionType):
            args = (*getattr(function, "args", [getattr(function, "__self__", None)]), *args)
            kwargs = {**getattr(function, "keywords", {}), **kwargs}
            function = getattr(function, "func", None) or function.__func__  # type: ignore[attr-defined]
        bound = inspect.signature(function).bind_partial(*args, **kwargs)
        bound.apply_defaults()
        values: Values = {slot.name or "": slot.get() for slot in cells_of(function)} | bound.arguments
        self._open.append(program.source)
        self._block(program.source.outline.body, values)
        self._open.pop()

    def _block(self, block: Suite, values: Values) -> None:
        for step in block.steps:
            inputs = [values.get(name, UNBOUND) for name in step.reads]
            is_known = not any(type(value) is Unknown or value is UNBOUND for value in inputs)
            found, refusal = len(self.refusals), None
            if is_known and step.can_stage:
                try:
                    self._trace(step, values)
                    continue
                except ConversionError as error:
                    active().stopped_by, refusal = None, error.detached()
            has_tensors = any(value.is_tensor if type(value) is Unknown else is_tensor(value) for value in inputs)
            if step.blocks:
                self._compound(step, values)
            else:
                makes_tensor = self._calls(step, values, has_tensors, refusal is not None)
                values |= dict.fromkeys(step.writes, Unknown(makes_tensor))
            if refusal and len(self.refusals) == found:
                self._note(step, refusal)

    def _trace(self, step: Step, values: Values) -> None:
        source = self._open[-1]
        with unwatched():
            tree, inputs = region_form(source.outline, [step], step.writes & step.live)
            function = source.convert(tree, self._splitter.settings.options)
        _, result = run_block(lambda: function(*(values[name] for name in inputs)))
        endings = [ending for ending in options_of(result) if ending.keys() <= step.writes]
        for name, value in (endings[0] if endings else dict.fromkeys(step.writes, Unknown())).items():
            if value is not UNCHANGED:
                values[name] = Unknown() if any(option is UNCHANGED for option in options_of(value)) else value

    def _compound(self, step: Step, values: Values) -> None:
        node, blocks = step.node, step.blocks
        if isinstance(node, gast.If) and type(test := self._value(node.test, values)) is bool:
            blocks = blocks[:1] if test else blocks[1:]
        for item in getattr(node, "items", ()):
            self._check_callee(step, self._value(getattr(item.context_expr, "func", None), values), False)
        targets = [getattr(node, "target", None), getattr(node, "items", None)]
        source = self._value(getattr(node, "iter", None), values)
        has_tensors = is_tensor(source) or isinstance(source, tf.data.Dataset)
        values |= dict.fromkeys(names_in(targets).writes, Unknown(has_tensors))
        if isinstance(source, (list, tuple, range)) and source and isinstance(node.target, gast.Name):
            values[node.target.id] = source[0]
        for block in blocks:
            self._block(block, values)

    def _calls(self, step: Step, values: Values, has_tensors: bool, was_refused: bool) -> bool:
        """Look at the calls in a step that cannot be traced. Returns whether it is likely to give a tensor."""
        for call in (node for node in gast.walk(step.node) if isinstance(node, gast.Call)):
            if getattr(call.func, "attr", None) == "numpy":
                self._note(step, needs_numpy())
                return False
            callee = self._value(call.func, values)
            if not any(isinstance(value, gast.Starred) for value in call.args):
                keywords = {it.arg: self._value(it.value, values) for it in call.keywords if it.arg}
                self._callee(callee, tuple(self._value(value, values) for value in call.args), keywords)
            if not was_refused:
                self._check_callee(step, callee, has_tensors)
            has_tensors = package_of(callee) in TENSOR_LIBRARIES
        return has_tensors

    def _check_callee(self, step: Step, callee: object, has_tensors: bool) -> None:
        if callable(callee) and callee is not print and (refusal := refusal_of_call(callee)):
            self._note(step, refusal)
        elif has_tensors and package_of(callee) == "numpy":
            self._note(step, needs_value("a tensor's value"))

    def _value(self, node: Node | None, values: Values) -> object:
        """That of a name, a chain of attributes or a constant. No code of the user's is run to find it."""
        if isinstance(node, gast.Constant):
            return node.value
        if root_name(node) is None:
            return Unknown()
        if isinstance(node, gast.Name):
            namespace = self._open[-1].namespace
            if node.id in self._open[-1].outline.variables:
                return Unknown() if values.get(node.id, UNBOUND) is UNBOUND else values[node.id]
            return namespace.get(node.id, vars(builtins).get(node.id, Unknown()))
        owner = self._value(node.value, values)  # type: ignore[union-attr]
        member = inspect.getattr_static(owner, node.attr, None)  # type: ignore[union-attr]
        is_safe = isinstance(owner, types.ModuleType) or (member is not None and not inspect.isdatadescriptor(member))
        return getattr(owner, node.attr, Unknown()) if is_safe and type(owner) is not Unknown else Unknown()  # type: ignore[union-attr]

    def _note(self, step: Step, refusal: ConversionError) -> None:
        source = self._open[-1]
        is_within = (
            refusal.filename == source.code.co_filename and step.node.lineno <= refusal.lineno <= step.node.end_lineno
        )
        if not is_within:
            refusal.location = source.location(step)
        self.refusals.append(refusal)
