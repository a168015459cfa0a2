"""Functions written for TensorFlow 1, with Python control flow, made callable eagerly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.predicates import is_composite, is_variable
from ..operators.base.tf_private import EagerTensor, Operation, Tensor
from ..operators.staging.checks import is_check
from ..optimiser.program import all_operations
from ..tracing.variables import Evaluator, is_computed
from .capture import as_specs, capture, checked_tensor


class WrappedGraph:
    """One graph, and its variables, shared by several functions.

    TensorFlow 1's rules hold: a variable is created once, and a stateful op runs only if something returned needs it.
    """

    def __init__(self) -> None:
        self.graph = tf_private.FuncGraph("wrapped_graph", collections={})
        #: In the order of their creation.
        self.variables: list[tf.Variable] = []
        self.functions: dict[str, Callable[..., Any]] = {}
        self._whole = tf_private.prunable(self.graph)

    def wrap_function(
        self, fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None
    ) -> Callable[..., Any]:
        """Convert `fn`, and add it to the graph. `signature` has a `TensorSpec`, or a nest of them, per parameter."""
        name = name or getattr(fn, "__name__", type(fn).__name__)
        specs = as_specs(list(signature))
        start = len(self.graph.get_operations())
        with self.graph.as_default(), tf_private.creating_variables(self.graph, self._create_variable):
            captured = capture(fn, specs)
            fetches = _fetches(captured.result, _checks(self.graph.get_operations()[start:]))
        feeds = tf.nest.flatten(captured.arguments)
        pruned = tf_private.prune(self._whole, feeds, fetches, (tuple(specs), {}))
        pruned.__class__, pruned.specs = WrappedFunction, specs
        self.functions[name] = pruned
        return pruned

    def _create_variable(self, create: Callable[..., Any], **keywords: Any) -> tf.Variable:
        initial = keywords.get("initial_value")
        if is_computed(initial):
            evaluator = Evaluator({})
            initial = tf.convert_to_tensor(initial, keywords.get("dtype"))
            with tf.init_scope():
                initial = evaluator.value_of(initial)
            if evaluator.has_guessed:
                raise ValueError(
                    "A wrapped function's variable is created once, so its initial value cannot depend on an argument."
                )
        with tf.init_scope():
            variable = create(**{**keywords, "initial_value": initial, "use_resource": True, "collections": None})
        keys = tf.compat.v1.GraphKeys
        collections = keywords.get("collections") or [keys.GLOBAL_VARIABLES]
        self.graph.add_to_collections({*collections, *[keys.TRAINABLE_VARIABLES] * variable.trainable}, variable)
        self.variables.append(variable)
        return variable


def _checks(ops: list[Operation]) -> list[Operation]:
    """The ops that hold a staged `raise`, which has to run whether or not a result needs it."""
    return [op for op in ops if any(map(is_check, all_operations([op])))]


def _fetches(result: object, checks: list[Operation]) -> tuple[Any, list[Operation]]:
    """The result with tensors and None for its leaves, and the ops to run. Variables are read last."""
    leaves = tf.nest.flatten(result)
    ops = [leaf for leaf in leaves if isinstance(leaf, tf.Operation)] + checks
    earlier = ops + [leaf.op for leaf in leaves if type(leaf) is tf_private.SymbolicTensor]

    def fetch(leaf: object) -> object:
        if leaf is None or isinstance(leaf, tf.Operation):
            return None
        with tf.control_dependencies(earlier if is_variable(leaf) else []):
            return leaf if is_composite(leaf) else tf.identity(leaf)

    return tf.nest.map_structure(fetch, result), ops


class WrappedFunction(tf_private.PrunedFunction):
    """A concrete function, so it can be saved, with a short path for eager calls."""

    autograph_info__ = None
    specs: list[Any]

    def __call__(self, *args: object) -> Any:
        if len(args) != len(self.specs):
            raise TypeError(f"The function takes {len(self.specs)} arguments, but got {len(args)}.")
        inputs = [
            tensor
            for position, pair in enumerate(zip(args, self.specs, strict=True))
            for tensor in _tensors(*pair, position)
        ]
        if not tf.executing_eagerly():
            return self._call_flat(inputs, self.captured_inputs)
        if tf_private.could_record():
            with tf_private.exact_arithmetic():
                return self._call_flat(inputs, self.captured_inputs)
        function, captures = self._direct
        outputs = function.run(inputs + captures, tf_private.device_name())
        return outputs[0] if isinstance(self.structured_outputs, tf.Tensor) else self.function_type.pack_output(outputs)

    @functools.cached_property
    def _direct(self) -> tuple[tf_private.FlatFunction, list[Tensor]]:
        return tf_private.FlatFunction(self.graph, {}), self.captured_inputs


def _tensors(value: Any, spec: Any, position: int) -> list[Tensor]:
    is_flat = type(value) is EagerTensor and isinstance(spec, tf.TensorSpec)
    if is_flat and value.dtype == spec.dtype and value.shape == spec.shape:
        return [value]
    try:
        leaves = tf.__internal__.nest.flatten_up_to(spec, value, check_types=False)
    except (TypeError, ValueError, KeyError) as error:
        raise TypeError(f"Argument {position} must be nested like {spec}.") from error
    return [
        checked_tensor(leaf, part, f"argument {position}")
        for leaf, part in zip(leaves, tf.nest.flatten(spec), strict=True)
    ]
