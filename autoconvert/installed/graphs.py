"""Runs the graphs that TensorFlow has traced or loaded through a `Plan`."""

import dataclasses
import functools

import tensorflow as tf

from ..operators.base import tf_functions
from ..operators.base.tf_functions import AtomicFunction
from ..operators.base.tf_private import EagerTensor, Tensor, device_name, executing_eagerly, shape_tuple
from ..optimiser import Plan, Program
from ..optimiser.plain import Original
from ..optimiser.target import compiles_everything


@dataclasses.dataclass
class Usage:
    """What the graphs of one name have done. It outlives them, for the report."""

    calls: int = 0
    traces: int = 0
    compiled: str = "nothing"
    reason: str = "not called often enough"


class Installation:
    usages: dict[str, Usage] = {}
    #: Functions with a lower id may have run before.
    first_id = 0

    @classmethod
    def begin(cls) -> None:
        cls.first_id = tf_functions.next_function_id()


class Runner:
    """One graph of a `tf.function`."""

    def __init__(self, function: AtomicFunction) -> None:
        graph = function.graph
        self.usage = Installation.usages.setdefault(graph.name, Usage())
        self.usage.traces += 1
        self._options = tf_functions.context_options()
        self._plan: Plan | None = None
        signature = function.cached_definition.signature
        program = Program(graph, list(graph.inputs), graph.outputs[: len(signature.output_arg)])
        if reason := _reason_to_leave(function, program):
            self.usage.reason = reason
            return
        original = Original(tf_functions.direct_call(function), tf_functions.id_of(function) > Installation.first_id)
        self._plan = Plan(program, {}, None, original)
        self._plan.on_change = functools.partial(_note, self.usage)
        _note(self.usage, self._plan)
        self._count = len(program.inputs)
        self._shaped = max((at + 1 for at, it in enumerate(program.inputs) if it.dtype != tf.resource), default=0)
        self._has_handles = any(tensor.dtype in (tf.resource, tf.variant) for tensor in program.outputs)

    def run(self, function: AtomicFunction, inputs: list[Tensor]) -> list[Tensor]:
        self.usage.calls += 1
        device = device_name()
        is_usual = (
            self._plan and tf_functions.has_options(self._options) and not (device and compiles_everything(device))
        )
        if not (is_usual and len(inputs) == self._count and _ONLY_TENSORS.issuperset(map(type, inputs))):
            return tf_functions.original_call_flat(function, *inputs)
        assert self._plan
        try:
            outputs = self._plan.run(inputs, list(map(shape_tuple, inputs[: self._shaped])))
        except tf.errors.OpError:
            with tf_functions.explaining_errors(function):
                raise
        if self._has_handles:
            tf_functions.describe_handles(function, outputs)
        return outputs


_ONLY_TENSORS = frozenset([EagerTensor])


def _reason_to_leave(function: AtomicFunction, program: Program) -> str | None:
    if attributes := tf_functions.telling_attributes(function):
        return (
            "it has `jit_compile=True`" if "_XlaMustCompile" in attributes else f"it has the attribute {attributes[0]}"
        )
    if len(program.inputs) != len(function.cached_definition.signature.input_arg):
        return "its graph has changed since it was traced"
    if not program.runs_every_effect():
        return "some of its stateful ops need not run"
    return None


def _note(usage: Usage, plan: Plan) -> None:
    if clusters := plan.clusters():
        usage.compiled, usage.reason = (
            ("all", "") if plan.is_whole() else ("parts", "the rest has too few ops in a row")
        )
    for op, reason in plan.refusals[:1]:
        usage.reason = f"{op.type}: {reason}"
    for failure in plan.failures[:1]:
        usage.compiled = usage.compiled if clusters else "nothing"
        usage.reason = f"the optimiser failed: {failure.strip().splitlines()[-1]}"


def runner_of(function: AtomicFunction) -> Runner | None:
    """It is kept in the function's graph, and so lives no longer than that."""
    if (graph := tf_functions.traced_graph(function)) is None:
        return None
    runners: dict[str, Runner] = getattr(graph, "autoconvert_runners", {})
    graph.autoconvert_runners = runners
    return runners.get(function.name) or runners.setdefault(function.name, Runner(function))


def call_flat(function: AtomicFunction, *inputs: Tensor) -> list[Tensor]:
    runner = executing_eagerly() and runner_of(function)
    return runner.run(function, list(inputs)) if runner else tf_functions.original_call_flat(function, *inputs)
