"""StableHLO, for any XLA runtime."""

from collections.abc import Callable

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.errors import ConversionError
from ..operators.base.locations import made_at
from ..operators.base.tf_private import Operation, Tensor
from ..operators.graphs import subgraphs
from ..optimiser import Program
from .capture import as_specs, capture

_UPDATES = ("Assign", "ResourceScatter", "ResourceApply", "RngReadAndSkip")


def to_stablehlo(fn: Callable[..., object], *specs: object) -> str:
    """A module whose `main` takes the flattened arguments and returns the flattened result.

    The variables and tensors that `fn` reads are constants in it. XLA's semantics hold, which drop checks.
    """
    described = as_specs(list(specs))
    if not all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(described)):
        raise TypeError("StableHLO needs every dimension of every argument.")
    graph = tf_private.new_graph("exported")
    with graph.as_default(), tf_private.xla_context(True):
        captured = capture(fn, described)
        leaves = [leaf for leaf in tf.nest.flatten(captured.result, expand_composites=True) if leaf is not None]
        subgraphs.finish(graph, tf.nest.flatten(captured.arguments), list(map(tf.convert_to_tensor, leaves)))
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
        if op.type.startswith(_UPDATES) and _reaches_outside(op.inputs[0]):
            fix = "pass the value in, and return the new one."
            raise _refusal(op, "changes a variable, which StableHLO would lose", fix)
    for tensor in graph.external_captures:
        if tensor.dtype == tf.variant or (tensor.dtype == tf.resource and not tf_private.variable_spec(tensor)):
            cause = "StableHLO cannot hold a table, a dataset or an iterator."
            raise ConversionError(cause, "unexportable", "pass tensors in their place.")
    examples = [tf.zeros(spec.shape, spec.dtype) for spec in tf.nest.flatten(described)]
    try:
        function = tf_private.FlatFunction(tf_private.with_constants(graph), tf_private.XLA_ATTRIBUTES)
        return function.lower(examples, "stablehlo")
    except ValueError as error:
        if (blamed := program.blamed_by(str(error))) is None:
            raise
        raise _refusal(
            blamed, "cannot be compiled by XLA", "use ops on numbers whose shapes do not depend on values."
        ) from error


def _reaches_outside(handle: Tensor) -> bool:
    while handle.op.type == "Placeholder":
        outer = tf_private.captured_from(handle)
        if outer is None or type(outer) is not tf_private.SymbolicTensor:
            return True
        handle = outer
    return False


def _refusal(op: Operation, problem: str, fix: str) -> ConversionError:
    return ConversionError(f"The op {op.type} {problem}.", "unexportable", fix, location=made_at(op))
