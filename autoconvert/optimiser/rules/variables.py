"""Rules for variables. Their values are read when a cluster starts, and stored when it ends without the flag."""

import numpy as np
import tensorflow as tf

from ...operators.base.tf_private import Operation, Tensor
from ..algebra import opaque
from ..emitter import Emitter, rule
from ..table import CHECKS, outside
from ..values import Handle, Outputs, Unsupported, Value, dense
from .indexing import with_slice

#: Storing afterwards copies the whole variable, so a sparse update of a larger one stays with TensorFlow's kernel.
_LARGEST_SCATTERED = 2**16


def value_of(emitter: Emitter, handle: object) -> Tensor:
    if not isinstance(handle, Handle):
        raise Unsupported("its variable is chosen while the graph runs")
    return emitter.variables[handle]


@rule("ReadVariableOp")
def read(emitter: Emitter, op: Operation, handle: Value) -> Outputs:
    return [value_of(emitter, handle)]


@rule("DisableCopyOnRead")
def disable_copy_on_read(emitter: Emitter, op: Operation, handle: Value) -> Outputs:
    return []


@rule("VariableShape")
def shape(emitter: Emitter, op: Operation, handle: Value) -> Outputs:
    return [np.array(value_of(emitter, handle).shape.as_list(), op.outputs[0].dtype.as_numpy_dtype)]


@rule("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")
def assign(emitter: Emitter, op: Operation, handle: Handle, value: Value) -> Outputs:
    old, new = value_of(emitter, handle), opaque(value)
    if new.shape != old.shape:
        raise Unsupported("it changes a variable's shape")
    emitter.variables[handle] = old + new if "Add" in op.type else old - new if "Sub" in op.type else new
    return []


@rule("ResourceGather")
def gather(emitter: Emitter, op: Operation, handle: Value, indices: Value) -> Outputs:
    table, batch = value_of(emitter, handle), op.get_attr("batch_dims")
    emitter.flag_if(outside(dense(indices), table.shape[batch]))
    return [tf.gather(table, dense(indices), axis=batch, batch_dims=batch)]


@rule("ResourceGatherNd")
def gather_nd(emitter: Emitter, op: Operation, handle: Value, indices: Value) -> Outputs:
    table = value_of(emitter, handle)
    emitter.flag_if(CHECKS["GatherNd"](op, table, dense(indices)))
    return [tf.gather_nd(table, dense(indices))]


@rule("ResourceStridedSliceAssign")
def assign_slice(emitter: Emitter, op: Operation, handle: Handle, *operands: Value) -> Outputs:
    emitter.variables[handle] = with_slice(emitter, op, _updated(emitter, handle), *operands)
    return []


def _updated(emitter: Emitter, handle: Handle) -> Tensor:
    if (table := value_of(emitter, handle)).shape.num_elements() > _LARGEST_SCATTERED:
        raise Unsupported("it updates a few rows of a large variable")
    return table


@rule("ResourceScatterAdd", "ResourceScatterSub", "ResourceScatterUpdate")
@rule("ResourceScatterNdAdd", "ResourceScatterNdSub", "ResourceScatterNdUpdate")
def scatter(emitter: Emitter, op: Operation, handle: Handle, indices: Value, updates: Value) -> Outputs:
    table = _updated(emitter, handle)
    indices, updates = dense(indices) if "Nd" in op.type else dense(indices)[..., None], dense(updates)
    if "Nd" in op.type and (indices.shape.rank == 1 or not updates.shape.rank):
        raise Unsupported("TensorFlow's kernel reads its operands in another way")
    if indices.shape.rank == 1:
        indices, updates = indices[None], updates[None] if updates.shape.rank else updates
    if not updates.shape.rank:
        updates = tf.broadcast_to(updates, indices.shape[:-1] + table.shape[indices.shape[-1] :])
    kind = "TensorScatter" + op.type.removeprefix("ResourceScatter").removeprefix("Nd")
    if table.dtype == tf.bool and not kind.endswith("Update"):
        raise Unsupported("TensorFlow's kernel rejects it")
    emitter.flag_if(CHECKS[kind](op, table, indices, updates))
    emitter.variables[handle] = getattr(tf.raw_ops, kind)(tensor=table, indices=indices, updates=updates)
    return []
