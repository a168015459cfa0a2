"""Runs a trace under the caller's gradient tape, where that gives the gradients that eager execution does."""

import functools
from collections.abc import Callable

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.errors import ConversionError
from ..operators.base.graph_types import Sizes
from ..operators.base.tf_private import Operation, Tensor, device_name
from ..operators.graphs.dataflow import certainly_upstream, is_gathered_in_block, upstream
from ..operators.graphs.ordering import BRANCHES, LOOPS, source
from ..optimiser import NeedsExecutor, Plan, Program
from ..optimiser.recording import Recorded, can_record
from ..optimiser.target import compiles_everything
from .settings import Settings


class UnderTape:
    def __init__(self, program: Program, plan: Plan, settings: Settings, is_closed: bool) -> None:
        """Without `is_closed`, the rules are those of `tf.function`, and so are the gradients."""
        self._program, self._plan, self._settings, self._is_closed = program, plan, settings, is_closed
        self._is_optimised = (settings.jit_compile is None and not settings.attributes) or settings.is_region
        self._watched = tf_private.variables_of_graph(program.graph)
        self._can_record = self._is_optimised and can_record(program)

    def run(self, inputs: list[Tensor], shapes: list[Sizes], save: Callable[[], None] | None) -> list[Tensor]:
        if self._is_closed and compiles_everything(device_name()):
            raise NeedsExecutor
        unsure = self._used_on_some_paths if self._is_closed and self._watched and not self._can_record else ()
        if any(inputs[at].dtype == tf.resource for at in unsure):
            # The tape must not even come to watch such a variable.
            raise _hidden_gradient()
        for variable in self._watched:
            tf_private.variable_accessed(variable())
        is_first_order = tf_private.takes_first_derivatives_only(inputs)
        if self._can_record and is_first_order:
            return self._recorded.run(inputs, shapes, save)
        if self._is_closed and not self._suits_tensorflows_gradient(inputs, is_first_order):
            raise _hidden_gradient()
        if save:
            save()
        outputs, trips = self._plan.plain.differentiable.run_recorded(inputs)
        if self._is_closed and 0 in trips and not self._program.has_effects():
            raise _hidden_gradient()
        return outputs

    def _suits_tensorflows_gradient(self, inputs: list[Tensor], is_first_order: bool) -> bool:
        """Whether the gradient that TensorFlow gives a whole function is eager's."""
        if self._settings.is_region:
            return False
        if self._settings.can_break and (not is_first_order or self._has_custom_gradient):
            # A second derivative would be zeros in place of None, and a custom gradient would be traced only once.
            return not any(map(tf_private.is_watched, inputs))
        is_unsure = any(tf_private.is_watched(inputs[at]) for at in self._used_on_some_paths)
        is_hidden = (is_unsure or self._has_dependent_outputs) and any(map(tf_private.is_watched, inputs))
        # TensorFlow cannot take a Jacobian of a branch's gradient.
        return not is_hidden and (is_first_order or not self._has_branch)

    @functools.cached_property
    def _recorded(self) -> Recorded:
        return Recorded(self._program)

    @functools.cached_property
    def _loops(self) -> list[Operation]:
        return [op for op in self._program.graph.get_operations() if op.type in LOOPS and self._is_optimised]

    @functools.cached_property
    def _has_branch(self) -> bool:
        return any(op.type in BRANCHES for op in self._program.graph.get_operations())

    @functools.cached_property
    def _has_custom_gradient(self) -> bool:
        return any(op.type == "IdentityN" for op in self._program.all_operations())

    @functools.cached_property
    def _used_on_some_paths(self) -> list[int]:
        """The positions of the inputs that could get zeros where eagerly they get None, or a dense gradient."""
        targets = list(filter(tf_private.has_gradient, self._program.outputs))
        # Where Python can still take over, the run shows whether a loop had an iteration.
        running = {} if self._program.has_effects() else dict.fromkeys(self._loops, True)
        used = upstream(targets)
        unsure = set().union(*(used - certainly_upstream([target], running) for target in targets))
        return [at for at, it in enumerate(self._program.inputs) if it.name in unsure or is_gathered_in_block(it)]

    @functools.cached_property
    def _has_dependent_outputs(self) -> bool:
        targets = [source(tensor) for tensor in self._program.outputs if tf_private.has_gradient(tensor)]
        made = {tensor.name for tensor in targets if tensor.op.inputs}
        return any(made & upstream([tensor]) - {tensor.name} for tensor in targets)


def _hidden_gradient() -> ConversionError:
    cause = "The tape around this graph would see it as one op, and so give other gradients than eagerly."
    return ConversionError(cause, "hidden-gradient", "take the gradient inside, with no break before it.").as_rare()
