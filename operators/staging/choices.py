"""Uses a `Choice` by staging a branch for each of its options."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..base.errors import ConversionError
from ..base.jumps import Unwind
from ..base.values import DEAD, UNBOUND, Choice, holds, options_of
from .branches import distribute, raise_if
from .checks import fail_unless


def _require_bound(value: object) -> object:
    if value is UNBOUND:
        raise NameError("a variable is used on a path that has not assigned it")
    return value


def on_options(value: object, function: Callable[[Any], object]) -> Any:
    def use(option: object) -> Any:
        try:
            return function(_require_bound(option))
        except ConversionError as refusal:
            if option is not None or len(options_of(value)) > 1:
                raise
            # The program most likely rules None out, by a test that we cannot follow.
            fail_unless(tf.constant(False), refusal)
            raise Unwind(DEAD) from None

    return distribute(value, use) if type(value) is Choice else function(_require_bound(value))


def on_each_option(values: Sequence[object], function: Callable[..., object]) -> Any:
    """`function(*values)`, with each choice among them replaced by whichever option it turns out to be."""
    at = next((at for at, value in enumerate(values) if type(value) is Choice), None)
    if at is None:
        return function(*values)
    return on_options(values[at], lambda option: on_each_option([*values[:at], option, *values[at + 1 :]], function))


def present(value: object, error: Callable[[], BaseException]) -> Any:
    """`value`, on the paths where its slot is not empty."""
    raise_if(holds(value, lambda option: option is UNBOUND), error)
    return value.keeping(lambda option: option is not UNBOUND) if type(value) is Choice else value
