"""Traces a function into a serialised graph that needs nothing from this process."""

import dataclasses
import inspect
import threading
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ..frontend.conversion import convert_for_tracing, options_for
from ..operators.base import tf_private
from ..operators.base.errors import ConversionError
from ..operators.base.tf_private import Graph, Operation, Tensor
from ..operators.graphs import subgraphs
from ..optimiser.program import names
from .capture import as_specs, capture
from .type_signatures import FunctionType, type_of


@dataclasses.dataclass
class Body:
    """A graph, and the names in it by which a computation is run."""

    type_signature: FunctionType
    graph: Any
    parameters: list[str]
    results: list[str]
    initialiser: str = ""
    session_token: str = ""


class _Building(threading.local):
    """The computation that this thread is tracing, if any, and what adds each of its initialising ops."""

    graph: Any = None
    initialisers: Any = None


building = _Building()


def build(function: Callable[..., object], parameter_type: object) -> Body:
    with tf.init_scope():
        graph = tf_private.new_graph("computation")
    initialisers: list[Callable[[], Any]] = []
    outer = building.graph, building.initialisers
    building.graph, building.initialisers = graph, initialisers

    def create_variable(create: Callable[..., tf.Variable], **keywords: Any) -> tf.Variable:
        initial = keywords["initial_value"]
        with graph.as_default():
            value = tf.convert_to_tensor(initial() if callable(initial) else initial, keywords.get("dtype"))
            variable = tf_private.named_variable(value, keywords.get("trainable"), f"variable_{len(initialisers)}")
        initialisers.append(lambda: tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value))
        return variable

    try:
        with graph.as_default():
            with tf_private.creating_variables(graph, create_variable):
                specs = [] if parameter_type is None else [as_specs(parameter_type)]
                captured = capture(_spreading(function, specs), specs)
            parameters: list[Tensor] = []
            results: list[Tensor] = []
            signature = FunctionType(
                type_of(captured.arguments[0], parameters) if specs else None, type_of(captured.result, results)
            )
            subgraphs.finish(graph, parameters, results)
            with tf.control_dependencies(graph.control_outputs):
                results = [tf.identity(tensor, "result") for tensor in graph.outputs]
            # Added only now, so that they are not among the effects of each run.
            initialisers += [
                lambda pair=pair: _copy_variable(*pair) for pair in graph.captures if pair[0].dtype == tf.resource
            ]
            ops = tf.nest.flatten([add() for add in initialisers])
            initialiser = tf.group(ops, name="initialise").name if ops else ""
    finally:
        building.graph, building.initialisers = outer
    return Body(signature, _self_contained(graph), names(parameters), names(results), initialiser)


def _spreading(function: Callable[..., object], specs: list[object]) -> Callable[..., object]:
    """A computation has one parameter. A function with several gets the elements of that struct."""
    try:
        inspect.signature(function).bind(*specs)
    except TypeError:
        if specs and tf.nest.is_nested(specs[0]):
            converted = convert_for_tracing(function, options_for(recursive=True, features=None))
            return lambda struct: converted(**struct) if isinstance(struct, Mapping) else converted(*struct)
        raise
    return function


def _copy_variable(outside: Tensor, inside: Tensor) -> Operation:
    """A variable from outside becomes the computation's own, and starts each run at its present value."""
    spec = tf_private.variable_spec(outside)
    if spec is None:
        raise ConversionError(
            "The function uses a table or an iterator from outside, which cannot be put into bytes.",
            "unexportable",
            "create it inside the function, or pass its contents as tensors.",
        )
    with tf.init_scope():
        value = tf.raw_ops.ReadVariableOp(resource=outside, dtype=spec.dtype).numpy()
    return tf.raw_ops.AssignVariableOp(resource=inside, value=tf.constant(value, spec.dtype))


def _self_contained(graph: Graph) -> object:
    definition = graph.as_graph_def()
    captured = {inside.op.name: outside for outside, inside in graph.captures if inside.op.type == "Placeholder"}
    for node in definition.node:
        if (outside := captured.get(node.name)) is None:
            continue
        node.ClearField("attr")
        if outside.dtype == tf.resource:
            spec: Any = tf_private.variable_spec(outside)
            node.op, node.attr["dtype"].type = "VarHandleOp", spec.dtype.as_datatype_enum
            node.attr["shared_name"].s = node.name.encode()
            node.attr["shape"].shape.CopyFrom(spec.shape.as_proto())
        else:
            node.op, node.attr["dtype"].type = "Const", outside.dtype.as_datatype_enum
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(outside.numpy(), outside.dtype))
    return definition
