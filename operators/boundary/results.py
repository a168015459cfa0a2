"""What a converted function returns to unconverted code, which knows tensors and not our stand-ins."""

from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import ConversionError
from ..base.predicates import has_staged_items, is_composite, is_tensor
from ..base.values import DEAD, Choice, StagedArray, StagedScalar, scalar_kind
from ..datatypes import lists
from ..datatypes.shapes import Shape, Unranked
from ..staging.choices import on_options
from ..staging.forms import Struct, snapshot
from ..staging.joins import describe
from ..staging.tensors import to_tensor
from ..state import structures
from .draws import Reading


def for_library(result: object) -> object:
    """Staged numbers become tensors, and a list whose length a tensor decides is stacked."""
    return structures.map_leaves(_as_tensor, result, has_staged_items)


def _as_tensor(value: Any) -> object:
    if value is DEAD:
        return None
    if type(value) in (StagedScalar, StagedArray):
        return to_tensor(value)
    if type(value) is Unranked:
        return value.sizes
    if type(value) is Shape:
        return tf.stack([to_tensor(size) for size in value])
    if has_staged_items(value):
        rows = lists.as_rows(value)
        if isinstance(rows.element, Struct):
            raise _unrepresentable(f"a list of {describe(rows.element)} whose length a tensor decides")
        return lists.stacked([rows])
    if type(value) is Choice:
        return _one_tensor(value)
    return value.freeze() if type(value) is Reading else value


def _one_tensor(choice: Choice) -> object:
    options = list(choice.options.values())
    if len(options) == 1:
        return for_library(options[0])
    if not all(is_tensor(it) or scalar_kind(it) or isinstance(it, (StagedArray, np.ndarray)) for it in options):
        raise _unrepresentable(describe(snapshot(choice)))
    dtypes = [tf.as_dtype(option.dtype) for option in options if is_tensor(option)]
    dtype = dtypes[0] if dtypes else tf.float32 if float in map(scalar_kind, options) else None

    ranks = {tf.TensorShape(option.shape).rank if is_tensor(option) else 0 for option in options}

    def convert(option: object) -> Any:
        tensor = to_tensor(option, dtype)
        return tf.raw_ops.PlaceholderWithDefault(input=tensor, shape=None) if len(ranks) > 1 else tensor

    return on_options(choice, convert)


def _unrepresentable(what: str) -> ConversionError:
    return ConversionError(
        f"The result is {what}, but its caller is a graph that runs without Python, and needs fixed tensors.",
        "unrepresentable-result",
        "return tensors of one structure on every path, with a flag in place of None.",
    )


def marked(result: object, ordering: Any) -> object:
    """Make the tensors in `result` wait for the function's stateful ops."""

    def mark(value: Any) -> object:
        is_markable = is_tensor(value) or isinstance(value, (tf.TensorArray, tf.SparseTensor, tf.IndexedSlices))
        if is_markable:
            return ordering.mark_as_return(tf.convert_to_tensor(value) if is_tensor(value) else value)
        return tf.nest.map_structure(mark, value, expand_composites=True) if is_composite(value) else value

    return structures.map_leaves(mark, result)
