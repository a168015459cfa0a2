"""Clocks and Python's random numbers in a graph that others run, where a draw happens once and must not be kept."""

import operator
import random
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from ..base.errors import ConversionError
from ..state.tracer import Tracer, current
from .policy import GENERATORS, Effect, refusal_for


class Reading:
    """A clock's value, or a duration. It may be logged, and any other use would freeze it into the graph."""

    def __init__(self, value: float, refusal: ConversionError) -> None:
        self.value, self.refusal = value, refusal

    def freeze(self) -> float:
        if tracer := current.tracer:
            tracer.frozen = tracer.frozen or self.refusal
        return self.value

    def __repr__(self) -> str:
        return repr(self.value)

    def __format__(self, specification: str) -> str:
        return format(self.value, specification)


def _arithmetic(method: Callable[[float, object], float]) -> Callable[[Reading, object], object]:
    def apply(reading: Reading, other: object) -> object:
        result = method(reading.value, other.value if type(other) is Reading else other)
        return result if result is NotImplemented else Reading(result, reading.refusal)

    return apply


def _freezing(function: Callable[..., object]) -> Callable[..., object]:
    return lambda reading, *others: function(reading.freeze(), *others)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Reading, _method, _arithmetic(getattr(float, _method)))
for _function in (int, float, bool, round, abs, operator.neg, operator.lt, operator.le, operator.gt, operator.ge):
    setattr(Reading, f"__{_function.__name__}__", _freezing(_function))
tf.register_tensor_conversion_function(Reading, lambda it, dtype=None, **_: tf.convert_to_tensor(it.freeze(), dtype))


def note_draw(tracer: Tracer, function: object, effect: Effect, arguments: Sequence[object], result: object) -> object:
    """What to give the program in place of `result`. A generator that the call has seeded gives constants."""
    if effect is Effect.CLOCK and type(result) is float:
        return Reading(result, refusal_for(function, effect))
    generator = np.random.mtrand._rand if function is np.random.seed else getattr(function, "__self__", None)
    is_made = isinstance(result, (*GENERATORS, np.random.BitGenerator))
    if is_made or getattr(function, "__name__", "") == "seed":
        if any(argument is not None for argument in arguments):
            seeded = result if is_made else generator
            tracer.seeds.generators[id(seeded)] = seeded
    elif id(generator) not in tracer.seeds.generators or isinstance(generator, random.SystemRandom):
        tracer.frozen = tracer.frozen or refusal_for(function, effect)
    return result
