"""oneDNN merges a `Pad` into the convolution that follows it, and then pads only the image's height and width."""

import tensorflow as tf

from ..base import tf_private
from ..base.tf_private import Graph


def protect_padding(graph: Graph) -> None:
    """Call with `graph` as the default graph."""
    for op in graph.get_operations():
        users = op.outputs[0].consumers() if op.type == "Pad" else ()
        convolutions = [user for user in users if "Conv" in user.type and "data_format" in user.node_def.attr]
        if convolutions:
            margins, layout = tf.get_static_value(op.inputs[1]), convolutions[0].get_attr("data_format")
            if margins is None or margins[[layout.index(b"N"), layout.index(b"C")]].any():
                tf_private.redirect(op.outputs[0], tf.raw_ops.Snapshot(input=op.outputs[0]))
