"""Traces that TensorFlow asks for, by `get_concrete_function` or to save a model. Others run those graphs."""

from collections.abc import Callable
from typing import Any

from . import tracing
from .cache import Entry, Variant
from .dispatch import Dispatcher
from .operators import roots
from .operators.boundary import for_library
from .operators.branches import fail_at_once, is_exception
from .operators.ordering import order_effects
from .operators.tracer import current
from .traces import STATE_LOCK


class ConcreteTrace:
    """Runs the function in TensorFlow's graph. Where our own trace would be the same graph, it serves as that too."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._adoptable: tuple[Any, ...] | None = None

    def __call__(self, target: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Any:
        outer, current.tracer = current.tracer, None
        try:
            with roots.foreign_trace(keep_tensors=False) as tracer:
                call, key = self._dispatcher.keys(args, kwargs)
                jump, value = tracing.run(tracer, target, self._dispatcher.settings.options, args, kwargs)
                if is_exception(jump):
                    raise jump
                fail_at_once(jump)
                checks = len(tracer.failures)
                result = for_library(value)
                if len(tracer.failures) == checks and not (
                    tracer.changed_outside() or tracer.variables_created or tracer.streams
                ):
                    self._adoptable = (
                        call,
                        key,
                        tracing.finish(tracer, call.tensors, (None, value), call.containers, set()),
                    )
                order_effects(tracer.graph)
                return result
        finally:
            current.tracer = outer

    def adopt(self) -> None:
        """Call once TensorFlow has finished the graph."""
        if self._adoptable is None:
            return
        call, key, trace = self._adoptable
        graph, settings = trace.program.graph, self._dispatcher.settings
        inputs = [*call.tensors, *graph.internal_captures]
        if trace.is_reusable and set(map(id, inputs)) == set(map(id, graph.inputs)):
            trace.program.inputs, trace.is_differentiable = inputs, False
            trace.prepare(settings.attributes, settings.jit_compile)
            with STATE_LOCK:
                family = self._dispatcher.family(call, key)
                if not family.state:
                    family.latest = Entry(trace, call.shapes, dict(enumerate(call.numbers)), [])
                    family.variants.setdefault((), Variant()).add(family.latest)
