"""Comparisons, `is` and `in`."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .attributes import get_attribute
from .base import prelude
from .base.errors import ConversionError, needs_value
from .base.libraries import is_generated
from .base.predicates import is_symbolic, is_tensor
from .base.tf_private import SymbolicTensor, is_loop_body, unwrapped
from .base.values import (
    DTYPES,
    Choice,
    Staged,
    StagedArray,
    StagedScalar,
    holds,
    is_bound,
    is_choice_of_constants,
    scalar_kind,
)
from .conditionals import not_
from .datatypes import lists
from .datatypes.cursors import StagedRange
from .datatypes.numbers import COMPARISONS
from .datatypes.shapes import Shape
from .datatypes.truth import truth
from .items import with_python_key
from .iteration import Stream
from .staging.branches import branch
from .staging.choices import on_each_option, on_options
from .state.hidden_state import read_compared
from .state.slots import Item, Membership
from .state.structures import compares_in_graph
from .state.tracer import active, current
from .state.variable_arguments import pin

RICH = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
_PYTHON: dict[str, Callable[[Any, Any], Any]] = {
    **RICH,
    "is": operator.is_,
    "is not": operator.is_not,
    "in": lambda item, container: item in container,
    "not in": lambda item, container: item not in container,
}
_SHAPES = (Shape, tf.TensorShape, list, tuple)


def compare(left: object, symbol: str, right: Any, *chain: Any) -> Any:
    """`chain` holds further symbols, each followed by a thunk of its right operand."""
    result = _staged(left, symbol, right) if current.tracer else _PYTHON[symbol](left, right)
    if not chain:
        return result
    return branch(truth(result), lambda: compare(right, chain[0], chain[1](), *chain[2:]), lambda: result)


def _staged(left: object, symbol: str, right: object) -> object:
    if symbol in RICH:
        return _rich(RICH[symbol], left, right)
    result = _is(left, right) if symbol.startswith("is") else contains(right, left)
    return not_(result) if "not" in symbol else result


def _rich(function: Any, left: Any, right: Any) -> object:
    tracer, is_equality = active(), function in (operator.eq, operator.ne)
    if is_equality and is_choice_of_constants(left) and type(right) in DTYPES:
        return holds(left, lambda option: function(option, right))
    if Choice in (type(left), type(right)):
        return on_each_option((left, right), functools.partial(_rich, function))
    name = f"__{function.__name__}__"
    own_method = getattr(type(left), "__eq__" if is_equality else name)
    if type(left) is type(right) and dataclasses.is_dataclass(left) and is_generated(own_method):
        left, right = _compared_fields(left), _compared_fields(right)
    elif (method := tracer.special_method(left, name)) and (result := method(right)) is not NotImplemented:
        return result
    for operand in (left, right):
        tracer.will_compare(operand)
        tracer.read_whole(operand)
        read_compared(tracer, operand)
    if Shape in (type(left), type(right)) and isinstance(left, _SHAPES) and isinstance(right, _SHAPES):
        if any(getattr(shape, "rank", 0) is None for shape in (left, right)):
            return function is operator.ne
        left, right = list(left), list(right)
    are_sequences = any(isinstance(left, kind) and isinstance(right, kind) for kind in (list, tuple))
    if are_sequences and compares_in_graph((left, right)):
        return tracer.call(prelude.compare_sequences)(function, left, right, is_equality)
    if is_equality and (is_symbolic(left) or is_symbolic(right)):
        return _tensor_equality(function, left, right)
    return function(left, right)


def _compared_fields(record: Any) -> list[object]:
    return [get_attribute(record, field.name) for field in dataclasses.fields(record) if field.compare]


def _tensor_equality(function: Any, left: Any, right: Any) -> object:
    if left is None or right is None:
        return function is operator.ne
    if isinstance(left, Staged) or isinstance(right, Staged):
        return function(left, right)
    tensor, other = (left, right) if is_symbolic(left) else (right, left)
    tensor = tf.convert_to_tensor(tensor)
    # In a plain graph, `==` on tensors compares identity.
    compares_values = tensor.graph.building_function and tf.compat.v1.executing_eagerly_outside_functions()
    return function(left, right) if compares_values else COMPARISONS[function](tensor, other)


def _is(left: object, right: object) -> object:
    if left is not None and right is not None:
        pin(active(), left)
        pin(active(), right)
    if left is right:
        return True
    if type(right) in (Choice, StagedScalar) and type(left) is not Choice:
        left, right = right, left
    if type(left) is Choice:
        if not any(type(option) in (StagedScalar, SymbolicTensor) for option in left.options.values()) or right is None:
            return on_options(right, lambda other: holds(left, lambda option: option is other))
        return on_options(left, lambda option: _is(option, right))
    if type(left) is StagedScalar and scalar_kind(right) is left.kind:
        return left == right
    if is_tensor(left) and is_tensor(right) and any(map(_is_merged, (left, right))):
        raise ConversionError(
            "Whether these two tensors are the same object depends on a tensor condition.",
            "ambiguous-alias",
            "compare their values with `==`, or keep a flag that says which one was chosen.",
        )
    if StagedArray in (type(left), type(right)) and all(
        isinstance(it, (StagedArray, np.ndarray)) for it in (left, right)
    ):
        raise needs_value("two NumPy arrays, to tell whether they are one,")
    if type(left) is type(right) and _may_be_copy_of(left, right):
        raise needs_value(f"two values of type {type(left).__name__}, to tell whether they are one,")
    return active().arguments.are_one(left, right)


def _may_be_copy_of(one: object, other: object) -> bool:
    """The trace works on copies of its arguments. Their keys show which are one, except for tuples."""
    tracer = active()
    copies = sum(id(value) in tracer.copies for value in (one, other))
    if isinstance(one, tuple):
        return copies > 0
    return copies == 1 and tracer.is_outside(one) and tracer.is_outside(other)


def _is_merged(tensor: Any) -> bool:
    """Whether a branch or a loop made `tensor` from tensors that differ by path."""
    if type(tensor) is not SymbolicTensor:
        return False
    is_carried = tensor.op.type == "Placeholder" and is_loop_body(tensor.graph)
    return is_carried or tensor.op.type.endswith(("If", "While"))


def contains(container: Any, item: Any) -> object:
    tracer = active()
    if type(container) is Choice or (type(item) is Choice and not isinstance(container, dict)):
        return on_each_option((container, item), contains)
    tracer.will_compare(item)
    if type(container) is StagedArray:
        return StagedScalar(tf.reduce_any((container == item).tensor), bool)
    if method := tracer.special_method(container, "__contains__"):
        return truth(method(item))
    if isinstance(container, dict):
        return with_python_key(container, item, lambda key: is_bound(tracer.read(Item(unwrapped(container), key))))
    if type(container) is set and type(item) in DTYPES:
        tracer.read_fact(Membership(container, item))
        return item in container
    tracer.read_contents(container)
    read_compared(tracer, [container, item])
    is_unknown = isinstance(item, Staged) or is_tensor(item)
    if isinstance(container, str) and is_unknown or type(container) is StagedScalar:
        raise needs_value("a string")
    if isinstance(container, (range, StagedRange)) and (type(item) is StagedScalar or type(container) is StagedRange):
        steps = (item - container.start) // container.step
        length = container.length() if isinstance(container, StagedRange) else len(container)
        return truth(((item - container.start) % container.step == 0) & (steps >= 0) & (steps < length))
    if (is_tensor(container) or isinstance(container, np.ndarray) and is_unknown) and len(container.shape) == 1:
        matches = tf.equal(container, item) if is_tensor(container) else tf.equal(item, container)
        return StagedScalar(tf.reduce_any(matches), bool)
    if isinstance(container, (set, frozenset)) and type(item) is not StagedScalar:
        return item in container
    has_unknowns = isinstance(container, lists.SEQUENCES) and compares_in_graph(container)
    if is_unknown or has_unknowns or is_symbolic(container) or isinstance(container, Stream):
        return tracer.call(prelude.contains)(container, item)
    return item in container
