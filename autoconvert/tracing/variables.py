"""Variables that a function creates: once, lazily, or afresh on every call."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.errors import ConversionError
from ..operators.base.locations import user_location
from ..operators.base.tf_private import SymbolicTensor, Tensor
from ..operators.state.tracer import Tracer


class Evaluator:
    """Computes a variable's initial value, by running the ops that lead to it."""

    def __init__(self, inputs: dict[int, Tensor]) -> None:
        #: What this call gives each placeholder, by the placeholder's id.
        self._values = inputs
        self.has_guessed = False

    def value_of(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self._values:
            op = tensor.op
            if (outer := tf_private.captured_from(tensor)) is not None:
                return self.value_of(outer) if type(outer) is SymbolicTensor else outer
            if op.type == "Placeholder" or op.type.endswith(("If", "While", "Case")):
                self.has_guessed = True
                return tf.zeros([size or 1 for size in tensor.shape or ()], tensor.dtype)
            outputs = tf_private.run_op(op, [self.value_of(operand) for operand in op.inputs])
            self._values.update(zip(map(id, op.outputs), outputs, strict=True))
        return self._values[id(tensor)]


class Creator:
    """Makes real variables, or with `local`, variables that live for one run of the graph."""

    def __init__(self, tracer: Tracer, local: bool) -> None:
        self._tracer, self._local = tracer, local

    def __call__(self, create: Callable[..., Any], **keywords: Any) -> Any:
        initial = value = keywords.get("initial_value")
        if self._local:
            tensor = tf.convert_to_tensor(initial() if callable(initial) else initial, keywords.get("dtype"))
            shape = tensor.shape if keywords.get("shape") is None else tf.TensorShape(keywords["shape"])
            return tf_private.graph_variable(tensor, shape, *map(keywords.get, ("trainable", "name", "constraint")))
        evaluator = Evaluator(dict(self._tracer.arguments.values))
        if is_computed(initial):
            initial = tf.convert_to_tensor(initial, keywords.get("dtype"))
            with tf.init_scope():
                value = evaluator.value_of(initial)
        # A break in the initialiser would leave its layer half built.
        with tf.init_scope(), self._tracer.trusting():
            variable = create(**{**keywords, "initial_value": value})
        if tf_private.default_graph() is not self._tracer.graph:
            self._tracer.created.has_guessed |= evaluator.has_guessed
        elif value is not initial:
            # Ops that ran earlier in this call may have changed what the value is computed from.
            variable.assign(initial, read_value=False)
        self._tracer.created.variables.append(variable)
        self._tracer.created.place = self._tracer.steps.current, user_location()
        return variable


def is_computed(initial: object) -> bool:
    return not callable(initial) and any(type(part) is SymbolicTensor for part in tf.nest.flatten(initial))


def unknown_initial_value() -> ConversionError:
    return ConversionError(
        "A variable is created lazily in a staged block, from a value that only the running graph knows.",
        "unstageable-state",
        "create it before the loop or branch, or from the value's shape alone, and assign to it here.",
    )


def variable_of_a_region(tracer: Tracer) -> ConversionError:
    cause = "Each call creates a variable here, which the Python around this graph may go on to use."
    refusal = ConversionError(cause, "unstageable-state", "create it outside the function.", is_final=True)
    assert tracer.created.place
    refusal.step, refusal.location = tracer.created.place
    return refusal
