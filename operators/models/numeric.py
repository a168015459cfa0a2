"""The builtins and the functions of `math` that take numbers, for numbers that the graph decides."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ..base.errors import needs_value
from ..base.predicates import is_symbolic
from ..base.tf_private import Tensor
from ..base.values import StagedArray, StagedScalar, scalar_kind, staged_scalar
from ..datatypes import numbers, text
from ..datatypes.cursors import StagedRange
from ..staging.branches import raise_if
from ..staging.checks import fail_unless
from ..state.tracer import active
from .replacements import replaces

_OVERFLOWING = (tf.math.exp, tf.math.expm1, tf.math.sinh, tf.math.cosh, tf.math.pow)


class _Domain(NamedTuple):
    #: As Python's error words it.
    description: str
    is_outside: Callable[[Any], StagedScalar]

    def check(self, value: StagedScalar, given: object) -> None:
        # Python's logarithms leave an int out of the message.
        shows_value = not (self is _POSITIVE and scalar_kind(given) in (int, bool))
        message = f"expected {self.description}"
        raise_if(
            self.is_outside(value),
            lambda: ValueError(text.join(message, ", got ", text.format_(value)) if shows_value else message),
        )


_POSITIVE = _Domain("a positive input", lambda value: value <= 0)
_FINITE = _Domain("a finite input", lambda value: abs(value) == math.inf)
_NO_POLE = _Domain("a noninteger or positive integer", lambda value: (value <= 0) & (value % 1 == 0))


def _is_staged_number(value: object) -> bool:
    return type(value) in (StagedScalar, StagedArray) or is_symbolic(value)


def _on_numbers(original: Callable[..., Any], staged: Callable[..., object], special: str | None = None) -> None:
    def replacement(*args: object, **kwargs: object) -> object:
        if any(map(_is_staged_number, args)):
            return staged(*args, **kwargs)
        method = args and special and active().special_method(args[0], special)
        return method(*args[1:]) if method else original(*args, **kwargs)

    replaces(original)(replacement)


def _int(value: object, base: object = 10) -> object:
    if type(base) is not int or base != 10:
        raise needs_value("a string, to read it in another base,")
    return numbers.to_int(value)


def _round(value: Any, ndigits: Any = None) -> object:
    if is_symbolic(value):
        raise TypeError("type Tensor doesn't define __round__ method")
    if ndigits is None:
        return numbers.to_int(value, tf.round)
    if type(value) is StagedArray:
        raise value.refusal()
    if value.kind is not float or type(ndigits) is not int or ndigits < 0:
        return +value if type(ndigits) is int and ndigits >= 0 else round(value)
    # Python rounds the exact decimal value, as formatting does.
    return numbers.to_float(tf.strings.as_string(value.tensor, precision=ndigits))


def _math(staged: Callable[..., Any], kind: type = float, domain: _Domain | None = None) -> Callable[..., Any]:

    def function(*args: Any) -> StagedScalar:
        values = [
            numbers.to_float(value) if _is_staged_number(value) else staged_scalar(float(value)) for value in args
        ]
        if domain:
            # `math.log` takes its base from the same domain.
            for value, given in zip(values, args, strict=True):
                domain.check(value, given)
        tensors = [value.tensor for value in values]
        result = staged(*tensors)
        if staged is tf.math.pow:
            is_undefined = tf.math.is_nan(result) & ~tf.reduce_any(tf.math.is_nan(tensors))
            is_pole = tf.math.is_inf(result) & tf.equal(tensors[0], 0)
            raise_if(StagedScalar(is_undefined | is_pole, bool), lambda: ValueError("math domain error"))
        if staged in _OVERFLOWING:
            overflows = tf.math.is_inf(result) & tf.reduce_all(tf.math.is_finite(tensors))
            raise_if(StagedScalar(overflows, bool), lambda: OverflowError("math range error"))
        return StagedScalar(result, kind)

    return function


def _hypot(*sides: Tensor) -> Tensor:
    """The squares could overflow where the result does not. Scaling by a power of two rounds nothing."""
    largest = tf.reduce_max(tf.abs(sides))
    scale = tf.where(
        largest > 1e150,
        tf.constant(2.0**600, tf.float64),
        tf.where(largest < 1e-150, tf.constant(2.0**-600, tf.float64), 1),
    )
    return tf.norm(tf.stack(sides) / scale) * scale


def _log(value: Tensor, base: object = None) -> Tensor:
    if base is None:
        return tf.math.log(value)
    raise_if(StagedScalar(tf.equal(base, 1), bool), lambda: ZeroDivisionError("division by zero"))
    return tf.math.log(value) / tf.math.log(base)


def _exact_log(base: int) -> Callable[[Tensor], Tensor]:
    """A power of the base has a whole logarithm, which a quotient may just miss."""

    def log(value: Tensor) -> Any:
        quotient = tf.math.log(value) / math.log(base)
        return tf.where(
            tf.equal(tf.constant(base, tf.float64) ** tf.round(quotient), value), tf.round(quotient), quotient
        )

    return log


def _power(base: Any, exponent: Any, mod: Any = None) -> object:
    if mod is not None and not is_symbolic(exponent):
        fail_unless(staged_scalar(exponent >= 0).tensor, needs_value("an int, to find its modular inverse,"))
    return base**exponent if mod is None else base**exponent % mod


_on_numbers(int, _int, "__int__")
_on_numbers(float, numbers.to_float, "__float__")
_on_numbers(round, _round, "__round__")
_on_numbers(abs, abs, "__abs__")
_on_numbers(pow, _power)
_on_numbers(divmod, lambda a, b: (a // b, a % b))
_on_numbers(range, StagedRange)
_on_numbers(math.floor, lambda value: numbers.to_int(value, tf.floor))
_on_numbers(math.ceil, lambda value: numbers.to_int(value, tf.math.ceil))
_on_numbers(math.trunc, numbers.to_int)
_on_numbers(math.sqrt, _math(tf.sqrt, domain=_Domain("a nonnegative input", lambda value: value < 0)))
_on_numbers(math.log, _math(_log, domain=_POSITIVE))
_on_numbers(math.log2, _math(_exact_log(2), domain=_POSITIVE))
_on_numbers(math.log10, _math(_exact_log(10), domain=_POSITIVE))
for _name in ("exp", "expm1", "sinh", "cosh", "tanh", "atan", "atan2", "erf", "pow"):
    _on_numbers(getattr(math, _name), _math(getattr(tf.math, _name)))
for _name in ("sin", "cos", "tan"):
    _on_numbers(getattr(math, _name), _math(getattr(tf.math, _name), domain=_FINITE))
for _name in ("nan", "inf", "finite"):
    _on_numbers(getattr(math, f"is{_name}"), _math(getattr(tf.math, f"is_{_name}"), bool))
_on_numbers(math.lgamma, _math(tf.math.lgamma, domain=_NO_POLE))
_on_numbers(math.fabs, _math(tf.abs))
_on_numbers(math.hypot, _math(_hypot))
