"""StableHLO, for any XLA runtime."""

import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..operators import graphs, tf_private
from ..operators.errors import ConversionError, made_at
from ..operators.tf_private import Tensor
from ..optimiser import Program
from .capture import as_specs, capture


def to_stablehlo(fn: Callable[..., Any], *specs: Any) -> str:
    """A module whose `main` takes the flattened arguments and returns the flattened result.

    The variables and tensors that `fn` reads are constants in it. XLA's semantics hold, which drop checks.
    """
    described = as_specs(list(specs))
    if not all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(described)):
        raise TypeError("StableHLO needs every dimension of every argument.")
    graph = tf_private.FuncGraph("exported")
    tf_private.inherit_control_dependencies(graph)
    with graph.as_default(), tf_private.xla_context(True):
        captured = capture(fn, described)
        leaves = [leaf for leaf in tf.nest.flatten(captured.result, expand_composites=True) if leaf is not None]
        graphs.finish(graph, tf.nest.flatten(captured.arguments), list(map(tf.convert_to_tensor, leaves)))
    for failure in captured.failures.values():
        if failure.is_users:
            raise ConversionError(
                f"StableHLO cannot raise this {failure.kind.cls.__name__}.",
                "unexportable",
                "return a flag in place of the `raise` or `assert`, and test it in the caller.",
                location=failure.kind.extra,
            )
    program = Program.of(graph)
    for op in program.all_operations():
        if op.type.startswith(("Assign", "ResourceScatter", "ResourceApply", "RngReadAndSkip")) and _reaches_outside(op.inputs[0]):
            raise _refusal(op, "changes a variable, which StableHLO would lose", "pass the value in, and return the new one.")

    inner = tf_private.FlatFunction(graph, {})
    outer = tf_private.FuncGraph("main")
    with outer.as_default():
        inputs = [tf_private.placeholder(spec) for spec in tf.nest.flatten(described)]
        graphs.finish(outer, inputs, inner.call_in_graph(inputs + list(map(_frozen, graph.external_captures))))
    try:
        return tf_private.FlatFunction(outer, tf_private.XLA_ATTRIBUTES).lower([tf.zeros(tensor.shape, tensor.dtype) for tensor in inputs], "stablehlo")
    except ValueError as error:
        op = program.named(re.findall(r"\{\{node ([^}]+)\}\}", str(error)))
        if op is None:
            raise
        raise _refusal(op, "cannot be compiled by XLA", "use ops on numbers whose shapes do not depend on values.") from error


def _reaches_outside(handle: Tensor) -> bool:
    while handle.op.type == "Placeholder":
        handle = next((outer for outer, inner in handle.graph.captures if inner is handle), None)
        if type(handle) is not tf_private.SymbolicTensor:
            return True
    return False


def _frozen(captured: Tensor) -> Tensor:
    spec = tf_private.variable_spec(captured) if captured.dtype == tf.resource else None
    if not spec and captured.dtype in (tf.resource, tf.variant):
        raise ConversionError("StableHLO cannot hold a table, a dataset or an iterator.", "unexportable", "pass tensors in their place.")
    with tf.init_scope():
        value = (tf.raw_ops.ReadVariableOp(resource=captured, dtype=spec.dtype) if spec else captured).numpy()
    return tf_private.graph_variable(tf.constant(value), spec.shape, False, None).handle if spec else tf.constant(value)


def _refusal(op: Any, problem: str, fix: str) -> ConversionError:
    return ConversionError(f"The op {op.type} {problem}.", "unexportable", fix, location=made_at(op))
