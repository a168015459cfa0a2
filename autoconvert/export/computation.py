"""A function as bytes, in TensorFlow Federated's format."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from ..operators.base import tf_private
from ..operators.base.tf_private import Graph, Operation, Tensor
from . import graph_defs, type_signatures, wire
from .building import Body, build, building
from .type_signatures import FunctionType


class Computation:
    """A typed graph. Its variables start fresh on every run."""

    autograph_info__ = None

    def __init__(self, body: Body) -> None:
        self._body = body

    @property
    def type_signature(self) -> FunctionType:
        return self._body.type_signature

    def __repr__(self) -> str:
        return f"Computation{self.type_signature}"

    @classmethod
    def from_function(cls, fn: Callable[..., object], parameter_type: object = None) -> Computation:
        """Convert and trace `fn`. The type is a `TensorSpec`, a dtype, or a nest of them."""
        return cls(build(fn, parameter_type))

    def to_bytes(self) -> bytes:
        body, message = self._body, wire.Message()
        kind, part = message.type.function, message.tensorflow
        if body.type_signature.parameter:
            body.type_signature.parameter.write(kind.parameter, part.parameter, iter(body.parameters))
        body.type_signature.result.write(kind.result, part.result, iter(body.results))
        part.graph_def.type_url = wire.GRAPH_TYPE_URL
        part.graph_def.value = body.graph.SerializeToString(deterministic=True)
        part.initialize_op, part.session_token_tensor_name = body.initialiser, body.session_token
        return message.SerializeToString()

    @classmethod
    def from_bytes(cls, data: bytes, trusted: bool = False) -> Computation:
        """Unless the bytes are `trusted`, ops that touch files, the network or Python are refused."""
        try:
            message = wire.Message.FromString(bytes(memoryview(data)))  # type: ignore
            graph = graph_defs.GraphDef.FromString(message.tensorflow.graph_def.value)
        except DecodeError as error:
            raise ValueError(f"The bytes are truncated, or are not a computation: {error}") from None
        kind, part = message.type.function, message.tensorflow
        if not message.type.HasField("function") or part.graph_def.type_url != wire.GRAPH_TYPE_URL:
            raise ValueError(
                "The bytes are truncated, or are not a computation: they lack a function type or a TensorFlow graph."
            )
        parameters: list[str] = []
        results: list[str] = []
        parameter = (
            type_signatures.read(kind.parameter, part.parameter, parameters) if kind.HasField("parameter") else None
        )
        signature = FunctionType(parameter, type_signatures.read(kind.result, part.result, results))
        graph_defs.check_no_recursion(graph)
        if not trusted:
            graph_defs.check_contained(graph)
        computation = cls(
            Body(signature, graph, parameters, results, part.initialize_op, part.session_token_tensor_name)
        )
        computation._check_graph()
        return computation

    def _check_graph(self) -> None:
        body, signature = self._body, self.type_signature
        try:
            graph = self._imported
            tensors = [graph.get_tensor_by_name(name) for name in (*body.parameters, *body.results)]
            if body.initialiser:
                graph.get_operation_by_name(body.initialiser)
        except (KeyError, ValueError, TypeError, RuntimeError, tf.errors.OpError) as error:
            raise ValueError(f"The computation's graph is malformed: {error}") from None
        leaves = (signature.parameter.leaves() if signature.parameter else []) + signature.result.leaves()
        for tensor, leaf in zip(tensors, leaves, strict=True):
            if tensor.dtype != leaf.dtype or not tensor.shape.is_compatible_with(leaf.shape):
                raise ValueError(f"The graph's tensor {tensor.name} is not of its declared type, {leaf}.")

    @functools.cached_property
    def _imported(self) -> Graph:
        with tf.Graph().as_default() as graph:
            tf.graph_util.import_graph_def(self._body.graph, name="")
        return graph

    def _arguments(self, arg: object) -> list[Tensor]:
        parameter = self.type_signature.parameter
        if (parameter is None) != (arg is None):
            wanted = f"an argument of type {parameter}" if parameter else "no argument"
            raise TypeError(f"This computation takes {wanted}, but got {arg!r}.")
        return parameter.flatten(arg, "arg") if parameter else []

    def _import(self, definition: Any, arguments: list[Tensor], wanted: list[str]) -> list[Any]:
        present = {node.name for node in definition.node}
        inputs = {
            name: tensor
            for name, tensor in zip(self._body.parameters, arguments, strict=True)
            if graph_defs.node_name(name) in present
        }
        if graph_defs.node_name(self._body.session_token) in present:
            inputs[self._body.session_token] = tf.constant("")
        tf_private.register_functions(definition.library)
        return tf.graph_util.import_graph_def(definition, inputs, wanted, name="computation") or []

    def stamp(self, arg: object, graph: Graph) -> tuple[Operation, object]:
        """Add a copy with variables of its own to `graph`. Returns the op that initialises them, and the result."""
        body = self._body
        with graph.as_default():
            wanted = body.results + [body.initialiser] * bool(body.initialiser)
            outputs = self._import(graph_defs.with_own_resources(body.graph), self._arguments(arg), wanted)
            initialiser = outputs.pop() if body.initialiser else tf.no_op()
        return initialiser, self.type_signature.result.pack(iter(outputs))

    def __call__(self, *args: object, **named: object) -> Any:
        """Run eagerly, or as part of the graph being built. A struct may be given as separate arguments."""
        arg = named or (args if len(args) > 1 else args[0] if args else None)
        if args and named:
            raise TypeError("Give a computation's arguments by position or by name, not both.")
        if tf.executing_eagerly():
            return tf.nest.map_structure(tf.constant, run_tensorflow(self, arg))
        body, arguments = self._body, self._arguments(arg)
        definition = graph_defs.with_own_resources(body.graph)

        def call(wanted: list[str]) -> Any:
            def part(*tensors: Tensor) -> list[Tensor]:
                outputs = self._import(graph_defs.part_of(definition, wanted), list(tensors), wanted)
                return [output for output in outputs if isinstance(output, tf.Tensor)] or [tf.constant(True)]

            return tf.function(part, autograph=False)(*arguments)

        initialised = []
        if body.initialiser:
            needed = {node.name for node in graph_defs.part_of(definition, [body.initialiser]).node}
            needs_no_argument = needed.isdisjoint(map(graph_defs.node_name, body.parameters))
            if needs_no_argument and tf_private.default_graph() is building.graph:
                building.initialisers.append(lambda: call([body.initialiser]))
            initialised = call([body.initialiser])
        with tf.control_dependencies(initialised):
            return self.type_signature.result.pack(iter(call(body.results)))


def run_tensorflow(computation: Computation, arg: object = None) -> Any:
    """Run in a fresh session, and return NumPy values in the result's structure."""
    body = computation._body
    with tf.init_scope():
        feed = {name: tensor.numpy() for name, tensor in zip(body.parameters, computation._arguments(arg), strict=True)}
    if body.session_token:
        feed[body.session_token] = ""
    # Grappler would take longer than most runs, and may regroup arithmetic.
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.compat.v1.Session(graph=computation._imported, config=config) as session:
        if body.initialiser:
            session.run(body.initialiser, feed)
        return computation.type_signature.result.pack(iter(session.run(body.results, feed)))
