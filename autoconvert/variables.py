"""Variables that a function creates: once, lazily, or afresh on every call."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .operators import tf_private
from .operators.errors import ConversionError
from .operators.tf_private import SymbolicTensor, Tensor
from .operators.tracer import Tracer


class Creator:
    """Makes real variables, or with `local`, variables that live for one run of the graph."""

    def __init__(self, tracer: Tracer, inputs: dict[int, Tensor], local: bool) -> None:
        self._tracer, self._local = tracer, local
        #: What this call gives each placeholder, by the placeholder's id.
        self._values = inputs

    def __call__(self, create: Callable[..., Any], **keywords: Any) -> Any:
        initial = keywords.get("initial_value")
        if self._local:
            tensor = tf.convert_to_tensor(initial() if callable(initial) else initial, keywords.get("dtype"))
            shape = tensor.shape if keywords.get("shape") is None else tf.TensorShape(keywords["shape"])
            return tf_private.graph_variable(tensor, shape, keywords.get("trainable"), keywords.get("name"))
        is_symbolic = not callable(initial) and any(type(part) is SymbolicTensor for part in tf.nest.flatten(initial))
        if is_symbolic:
            initial = tf.convert_to_tensor(initial, keywords.get("dtype"))
        with tf.init_scope():
            variable = create(**{**keywords, "initial_value": self._evaluate(initial) if is_symbolic else initial})
        if is_symbolic and len(self._tracer.journals) <= 2:
            # Ops that ran earlier in this call may have changed what the value is computed from.
            variable.assign(initial, read_value=False)
        self._tracer.variables_created.append(variable)
        return variable

    def _evaluate(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self._values:
            op = tensor.op
            outer = next((outer for outer, inner in op.graph.captures if inner is tensor), None)
            if outer is not None:
                return self._evaluate(outer) if type(outer) is SymbolicTensor else outer
            if op.type == "Placeholder" or tf_private.subgraphs(op):
                return self._unknown(tensor)
            outputs = tf_private.run_op(op, [self._evaluate(operand) for operand in op.inputs])
            self._values.update(zip(map(id, op.outputs), outputs, strict=True))
        return self._values[id(tensor)]

    def _unknown(self, tensor: Tensor) -> Tensor:
        """The result of a staged block. The graph assigns the real value, or the variable is local."""
        self.has_guessed = self.has_guessed or len(self._tracer.journals) > 2
        return tf.zeros([size or 1 for size in tensor.shape or ()], tensor.dtype)

    #: A variable inside a staged block began with a value that is not known, which will do only if it is local.
    has_guessed = False


def unknown_initial_value() -> ConversionError:
    return ConversionError(
        "A variable is created lazily in a staged block, from a value that only the running graph knows.",
        "unstageable-state",
        "create it before the loop or branch, or from the value's shape alone, and assign to it here.",
    )
