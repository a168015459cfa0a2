"""Gives the stand-ins of `values` Python's operators."""

import collections
import copy
import operator
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import cannot_store_in_array, needs_value
from ..base.predicates import is_composite, is_tensor
from ..base.tf_private import unwrapped
from ..base.values import Choice, Staged, StagedArray, StagedScalar, scalar_kind
from ..staging.choices import on_each_option, on_options
from ..staging.tensors import to_tensor
from ..state.slots import contents_slot
from ..state.tracer import current
from . import arrays, lists, numbers, text

SYMBOLS = {
    "+": "add", "-": "sub", "*": "mul", "@": "matmul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor",
}  # fmt: skip


def apply(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """`function(left, right)`, where one of the two is a stand-in."""
    if Choice in (type(left), type(right)):
        return on_each_option((left, right), function)
    if any(isinstance(value, (StagedArray, np.ndarray, np.generic)) for value in (left, right)):
        return _on_arrays(function, left, right)
    if scalar_kind(left) and scalar_kind(right):
        return numbers.binary(function, left, right)
    number, other = (left, right) if type(left) is StagedScalar else (right, left)
    if isinstance(other, (list, tuple)) and function is operator.mul:
        return type(other)(lists.repeated(other, number))
    if is_tensor(other) or is_composite(other) and hasattr(other, "dtype"):
        other = other if is_composite(other) else tf.convert_to_tensor(other)
        operands = to_tensor(number, other.dtype), other
        if operands[0].dtype != other.dtype:
            raise TypeError(f"Cannot convert a Python {number.kind.__name__} to a tensor of dtype {other.dtype.name}.")
    elif isinstance(other, (Number, str, bytes, bytearray)):
        # Such as a member of an `IntEnum`, which cannot answer for a stand-in.
        raise needs_value(number.description)
    elif type(other).__module__ == "builtins":
        # The answer, or the error, is the same for every number.
        return function(number.kind(), other) if number is left else function(other, number.kind())
    else:
        return NotImplemented
    function = numbers.COMPARISONS.get(function, function) if not is_composite(other) else function
    return function(*operands) if number is left else function(*reversed(operands))


def _on_arrays(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if arrays.is_operand(left) and arrays.is_operand(right):
        return arrays.binary(function, left, right)
    array, other = (left, right) if isinstance(left, Staged) else (right, left)
    if not is_tensor(other):
        raise needs_value(array.description)
    # An array gives way to a tensor, and takes its dtype.
    other = tf.convert_to_tensor(other)
    tensor, function = tf.convert_to_tensor(array, dtype_hint=other.dtype), numbers.COMPARISONS.get(function, function)
    return function(tensor, other) if array is left else function(other, tensor)


def _apply_unary(function: Callable[[Any], Any], value: Any) -> object:
    if type(value) is Choice:
        return on_options(value, function)
    return arrays.unary(function, value) if type(value) is StagedArray else numbers.unary(function, value)


def inplace(target: object, symbol: str, value: object) -> object:
    """`target += value` and its like, which may change `target` itself."""
    name = f"__i{SYMBOLS[symbol[:-1]]}__"
    tracer = current.tracer
    if type(target) is StagedArray and not (target.is_scalar or is_tensor(value)):
        # An array gives way to a tensor, and is otherwise changed in place.
        raise target.refusal()
    if tracer and not isinstance(target, (tf.Tensor, int, float, StagedScalar, StagedArray)):
        if type(target) is Choice:
            return on_options(target, lambda option: inplace(option, symbol, value))
        if method := tracer.special_method(target, name):
            if (result := method(value)) is not NotImplemented:
                return result
        elif isinstance(target, (list, collections.deque)) and symbol == "+=":
            tracer.call(target.extend)(value)
            return target
        elif isinstance(target, str) and symbol == "%=":
            return text.mod(target, value)
        elif isinstance(target, dict) and symbol == "|=" and not isinstance(target, collections.Counter):
            tracer.call(target.update)(value)
            return target
        elif isinstance(target, np.ndarray) and is_tensor(value):
            pass
        elif isinstance(target, np.ndarray) and isinstance(value, Staged):
            raise cannot_store_in_array()
        elif slot := contents_slot(unwrapped(target)):
            tracer.will_write(slot)
        elif tracer.is_closed and hasattr(target, name) and not (is_tensor(target) or is_composite(target)):
            raise needs_value(f"a {type(target).__name__}, to change it in place,")
    return getattr(operator, name)(target, value)


def union(left: Any, right: Any) -> object:
    """`left | right`, which reads all of two dicts."""
    if tracer := current.tracer:
        if type(left) is type(right) is dict:
            return inplace(tracer.call(left.copy)(), "|=", right)
        tracer.read_whole(left)
        tracer.read_whole(right)
    return left | right


def _install(cls: type) -> None:
    def forward(function: Any) -> object:
        return lambda self, other: apply(function, self, other)

    def reflected(function: Any) -> object:
        return lambda self, other: apply(function, other, self)

    for name in SYMBOLS.values():
        setattr(cls, f"__{name}__", forward(getattr(operator, f"__{name}__")))
        setattr(cls, f"__r{name}__", reflected(getattr(operator, f"__{name}__")))
    for function in numbers.COMPARISONS:
        setattr(cls, f"__{function.__name__}__", forward(function))
    for name in ("neg", "pos", "invert", "abs"):
        setattr(cls, f"__{name}__", lambda self, name=name: _apply_unary(getattr(operator, name), self))


def _choice_to_tensor(
    value: Choice, dtype: tf.DType | None = None, name: str | None = None, as_ref: bool = False
) -> object:
    ranks = {option.shape.rank if isinstance(option, tf.Tensor) else 0 for option in value.options.values()}
    result = None if len(ranks) > 1 else on_options(value, lambda option: tf.convert_to_tensor(option, dtype))
    if not isinstance(result, tf.Tensor):
        # On this error, a tensor's operator lets the choice try.
        raise TypeError("A symbolic 'Choice' of tensors of different ranks is not one tensor.")
    return result


for _stand_in in (StagedScalar, Choice, StagedArray):
    _install(_stand_in)
Choice.__copy__ = lambda self: on_options(self, copy.copy)  # type: ignore
Choice.__deepcopy__ = lambda self, memo: on_options(self, copy.deepcopy)  # type: ignore
tf.register_tensor_conversion_function(Choice, _choice_to_tensor)
