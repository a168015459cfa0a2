"""Puts a call's arguments into one form, so that calls which mean the same share a trace."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.graph_types import Sizes
from ..operators.base.tf_private import EagerTensor

#: A call's arguments as the input signature wants them, and the shapes that it declares.
type Checked = tuple[tuple, dict[str, object], list[Sizes]]


class Parameters:
    def __init__(self, function: Callable[..., Any], signature: Any, bind: Callable[..., Any]) -> None:
        """`bind` casts arguments to the input signature, if there is one, or raises `TypeError`."""
        code = getattr(function, "__code__", None)
        self._names = () if code is None or code.co_posonlyargcount else positional_names(function)
        defaults = getattr(function, "__defaults__", None) or ()
        are_constants = all(value is None or type(value) in (bool, int, float, str) for value in defaults)
        self._defaults = defaults if are_constants else ()
        self._signature, self._bind = signature, bind
        #: A call with so many arguments, and no keywords, is in that form already.
        self.plain_count = len(self._names) if signature is None else None

    def positional(self, args: tuple, kwargs: dict[str, object]) -> tuple:
        """Takes from `kwargs` the arguments that can be given by position."""
        names = self._names
        while kwargs and len(args) < len(names) and names[len(args)] in kwargs:
            args += (kwargs.pop(names[len(args)]),)
        if self._signature is not None:
            return tuple(map(_cast, args, self._signature)) if len(args) == len(self._signature) else args
        if not kwargs and 0 < (missing := len(names) - len(args)) <= len(self._defaults):
            return args + self._defaults[-missing:]
        return args

    def checked(self, args: tuple, kwargs: dict[str, object]) -> Checked:
        """The arguments as the input signature wants them, and the shapes that it declares."""
        if self._signature is None:
            return args, kwargs, []
        args, kwargs = self._bind(args, kwargs)
        specs = _in_call_order(args, self._signature)
        return args, kwargs, [None if spec.shape.rank is None else tuple(spec.shape) for spec in specs]


def positional_names(function: object) -> tuple[str, ...]:
    code = getattr(function, "__code__", None)
    return code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()


def _cast(value: Any, spec: Any) -> Any:
    if type(value) is EagerTensor or type(spec) is not tf.TensorSpec:
        return value
    try:
        return tf.convert_to_tensor(value, spec.dtype)
    except TypeError, ValueError:
        # `checked` words the error.
        return value


def _in_call_order(value: Any, spec: Any) -> list[tf.TensorSpec]:
    """The tensor specs of `spec`, with dicts in the order that `value` has them."""
    if isinstance(spec, dict):
        return [leaf for key in value for leaf in _in_call_order(value[key], spec[key])]
    if isinstance(spec, (list, tuple)):
        return [leaf for pair in zip(value, spec, strict=False) for leaf in _in_call_order(*pair)]
    return tf_private.component_specs(spec)
