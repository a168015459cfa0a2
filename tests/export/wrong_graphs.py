"""Opens computations whose graphs are well formed and wrong. A crash ends this process, so a test starts it."""

import random
import sys

import tensorflow as tf

from autoconvert import Computation
from autoconvert.export import graph_defs, wire


def program(x):
    total = tf.Variable(0.0)
    for value in x:
        total.assign_add(tf.function(tf.square, autograph=False)(value) if value > 0 else 1.0)
    return total + tf.stack([value * 2 for value in x[:2]])


def damage(graph, chance):
    functions, nodes = list(graph.library.function), list(graph_defs.all_nodes(graph))
    function, node, other = chance.choice(functions), chance.choice(nodes), chance.choice(nodes)
    body = chance.choice([graph.node, function.node_def or graph.node])
    caller = chance.choice([node for node in nodes if graph_defs._functions_named(node)])
    kind = chance.randrange(9)
    if kind == 0 and (user := chance.choice(body)).input:
        user.input[0] = chance.choice(chance.choice(body).input or [user.name])
    elif kind == 1:
        chance.choice(body).input.append(f"^{chance.choice(body).name}")
    elif kind == 2:
        chance.choice(graph_defs._functions_named(caller)).name = function.signature.name
    elif kind == 3 and node.attr and other.attr:
        node.attr[chance.choice(sorted(node.attr))].CopyFrom(other.attr[chance.choice(sorted(other.attr))])
    elif kind == 4 and node.attr:
        del node.attr[chance.choice(sorted(node.attr))]
    elif kind == 5:
        node.op = chance.choice([other.op, function.signature.name])
    elif kind == 6:
        del chance.choice([node.input, function.signature.input_arg, function.signature.output_arg, body])[-1:]
    elif kind == 7 and function.ret:
        function.ret[chance.choice(sorted(function.ret))] = chance.choice(other.input or ["missing"])
    elif kind == 8:
        for value in caller.attr.values():
            del value.list.type[-1:], value.list.shape[-1:]


original = Computation.from_function(program, tf.TensorSpec([None])).to_bytes()
opened = 0
for seed in range(int(sys.argv[1]), int(sys.argv[2])):
    message = wire.Message.FromString(original)
    graph = graph_defs.GraphDef.FromString(message.tensorflow.graph_def.value)
    damage(graph, random.Random(seed))
    message.tensorflow.graph_def.value = graph.SerializeToString()
    print(seed, file=sys.stderr, flush=True)
    try:
        Computation.from_bytes(message.SerializeToString())
        opened += 1
    except ValueError:
        pass
print(f"opened {opened}")
