from ..operators import tf_private
from .program import Program


class Plan:
    def __init__(self, program, attributes, jit):
        with tf_private.with_signature(program.graph, program.inputs, program.outputs) as graph:
            self.plain = tf_private.FlatFunction(graph, attributes)

    def run(self, inputs, shapes):
        return self.plain(inputs)
