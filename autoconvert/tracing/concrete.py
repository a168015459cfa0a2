"""Traces that TensorFlow asks for, by `get_concrete_function` or to save a model. Others run those graphs."""

from collections.abc import Callable
from typing import Any

from ..operators.boundary.results import for_library
from ..operators.graphs.ordering import order_effects
from ..operators.graphs.powers import simplify_powers
from ..operators.models.output import has_printed
from ..operators.state.threads import STATE_LOCK
from ..runtime.cache import Entry
from ..runtime.dispatch import Dispatcher
from ..runtime.guards import Guards, guards_of
from . import recording


class ConcreteTrace:
    """Runs the function in TensorFlow's graph. Where our own trace would be the same graph, it serves as that too."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.guards: Guards = []
        self._adoptable: tuple[Any, ...] | None = None

    def __call__(self, target: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Any:
        call = self._dispatcher.take_apart(args, kwargs)
        options = self._dispatcher.settings.options
        with recording.run_for_others(target, options, args, kwargs, call.tensors) as (tracer, value):
            checks = len(tracer.errors.failures)
            result = for_library(value)
            has_effects = tracer.changed_outside() or tracer.created.variables or has_printed(tracer)
            if len(tracer.errors.failures) == checks and not has_effects:
                trace = recording.finish(tracer, call.tensors, (None, value), call.containers, set())
                self._adoptable = call, trace
            arguments = {*map(id, call.containers)}
            unchanged = guards_of(tracer, lambda slot: id(slot.owner) in arguments)
            self.guards = [guard for guard in unchanged if guard.holds()]
            simplify_powers(tracer.graph)
            order_effects(tracer.graph)
            return result

    def adopt(self) -> None:
        """Call once TensorFlow has finished the graph."""
        if self._adoptable is None:
            return
        call, trace = self._adoptable
        graph, settings = trace.program.graph, self._dispatcher.settings
        inputs = [*call.tensors, *graph.internal_captures]
        if trace.is_reusable and set(map(id, inputs)) == set(map(id, graph.inputs)):
            trace.program.inputs, trace.is_differentiable = inputs, False
            with STATE_LOCK:
                trace.prepare(settings)
                family = self._dispatcher.family(call)
                if not family.state:
                    family.add(Entry(trace, call.shapes, dict(enumerate(call.numbers)), []))
