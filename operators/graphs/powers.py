"""Makes `x ** 2` a square. Grappler would, but only in a pass that also regroups sums, which we turn off."""

from typing import Any

import tensorflow as tf

from ..base import tf_private
from ..base.tf_private import Graph, Tensor


def _exponent(tensor: Tensor) -> Any:
    """The gradient of a power has the exponent `y - 1`."""
    if tensor.op.type == "Sub":
        left, right = map(_exponent, tensor.op.inputs)
        return None if left is None or right is None else left - right
    return tf.get_static_value(tensor) if tensor.op.type == "Const" and tensor.shape.rank == 0 else None


def simplify_powers(graph: Graph) -> None:
    """Call with `graph` as the default graph."""
    for op in graph.get_operations():
        if op.type == "Pow" and op.outputs[0].dtype.is_floating and (exponent := _exponent(op.inputs[1])) in (1, 2):
            with tf.device(op.device or None):
                tf_private.redirect(op.outputs[0], tf.square(op.inputs[0]) if exponent == 2 else op.inputs[0])
