"""A graph may find out as it runs that a call needs Python. Then what it has done so far has to be taken back."""

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.errors import ConversionError
from ..operators.base.locations import Location, made_at
from ..operators.base.tf_private import Operation, Tensor
from ..operators.graphs.ordering import can_fail, changes_state, draws_random_numbers, program_order
from ..operators.state.tracer import Tracer
from ..optimiser.program import all_operations, inner_graphs

#: Keeping a variable's old value makes its update a copy, which is too slow past so many bytes.
_MOST_BYTES = 2**23
_UPDATES = ("Assign", "ResourceApply", "ResourceScatter", "ResourceSparseApply", "ResourceStridedSlice", "RngRead")


class Undo:
    """Saves and restores some variables. A read shares the variable's memory until that is written."""

    def __init__(self, handles: list[Tensor]) -> None:
        self._handles = handles
        with tf.init_scope():
            graph = tf_private.new_graph("save")
            with graph.as_default():
                inputs = [tf_private.placeholder(tf.TensorSpec([], tf.resource), handle) for handle in handles]
                values = [tf.raw_ops.ReadVariableOp(resource=it, dtype=_spec(it).dtype) for it in inputs]
                tf_private.finish_graph(graph, inputs, values)
            self._read = tf_private.FlatFunction(graph, {})

    def save(self, saved: list[Tensor]) -> None:
        saved[:] = self._read.run(self._handles, tf_private.device_name())

    def restore(self, saved: list[Tensor]) -> None:
        for handle, value in zip(self._handles, saved, strict=False):
            tf.raw_ops.AssignVariableOp(resource=handle, value=value)


def _spec(handle: Tensor) -> tf.TensorSpec:
    spec = tf_private.variable_spec(handle)
    assert spec is not None
    return spec


def undo_for(tracer: Tracer, is_protected: bool, may_raise_at_end: bool) -> Undo | None:
    """None if nothing has happened by the time of the last such check. Raises if what has cannot be taken back."""
    stops = _stops(tracer)
    if not (stops or is_protected):
        return None
    ops = program_order(tracer.graph)

    def may_stop(op: Operation) -> bool:
        return any(inner in stops or (is_protected and can_fail(inner)) for inner in all_operations([op]))

    last = next(
        (at for at in reversed(range(len(ops))) if (is_protected and may_raise_at_end) or may_stop(ops[at])), -1
    )
    effects = [op for op in ops[: last + 1] if any(map(_is_effect, all_operations([op])))]
    captured = {id(inner): outer for outer, inner in tracer.graph.captures}
    used = {
        id(it): captured[id(it)] for op in effects for it in op.inputs if it.dtype == tf.resource and id(it) in captured
    }
    handles = list(used.values())
    are_variables = all(map(tf_private.is_variable_handle, handles))
    is_reversible = all(map(_is_reversible, filter(_is_effect, all_operations(effects))))
    if are_variables and is_reversible and sum(map(_bytes, handles)) <= _MOST_BYTES:
        return Undo(handles) if handles else None
    stop = next((stops[op] for op in all_operations([ops[last]]) if op in stops), None)
    if stop is None:
        cause = "A kernel may fail here after the graph has had effects, and code around it would go on."
        stop = ConversionError(cause, "uncatchable-error", "move the `try` or the `with`.", location=made_at(ops[last]))
    stop.step, stop.is_final = tracer.steps.that_added(ops[last]), False
    raise stop


def _stops(tracer: Tracer) -> dict[Operation, ConversionError]:
    """The ops whose failure means that Python has to run the call."""
    stops = {}
    for ops, caught, location in tracer.errors.handled:
        catches_kernels = any(issubclass(tf.errors.OpError, it) or issubclass(it, tf.errors.OpError) for it in caught)
        for op in all_operations(ops):
            if can_fail(op) if catches_kernels else op.type == "Assert":
                stops[op] = _handled(location)
    for failure in tracer.errors.failures.values():
        if failure.needs_python and isinstance(refusal := failure.exception(), ConversionError):
            stops[failure.check] = refusal
    return stops


def _handled(location: Location) -> ConversionError:
    cause = "A handler here may catch a kernel's error, after the graph has had effects that cannot be taken back."
    return ConversionError(cause, "uncatchable-error", "test for the bad input before the op.", location=location)


def _is_effect(op: Operation) -> bool:
    return changes_state(op) and not (op.type == "Assert" or inner_graphs(op) or draws_random_numbers(op))


def _is_reversible(op: Operation) -> bool:
    """Datasets and iterators that the graph makes itself are gone with it."""
    return op.type.startswith(_UPDATES) or "Dataset" in op.type or "Iterator" in op.type


def _bytes(handle: Tensor) -> int:
    spec = _spec(handle)
    return (spec.shape.num_elements() or 0) * (spec.dtype.size if spec.dtype.is_numeric else 1)
