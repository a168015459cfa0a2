"""A short way from a `tf.function`'s arguments to its graph, for calls like one that TensorFlow has already made."""

import dataclasses
from collections.abc import Iterable

import tensorflow as tf

from ..operators.base import tf_functions, tf_private
from ..operators.base.tf_functions import ConcreteFunction
from ..operators.base.tf_private import BaseFunction, EagerTensor, Tensor, dtype_number, shape_tuple
from ..runtime.cache import remember
from .graphs import Runner, runner_of

_CONSTANTS = frozenset([type(None), bool, int, str])


class _Unusual(Exception):
    """Only TensorFlow knows which trace such an argument asks for."""


@dataclasses.dataclass
class _Route:
    concrete: ConcreteFunction
    runner: Runner
    #: For each of the graph's arguments, its position among the call's tensors.
    order: list[int]
    #: A new trace may suit the same arguments better.
    traces: int
    calls: int = 0

    def call(self, tensors: list[Tensor]) -> object:
        inputs, concrete = [tensors[at] for at in self.order], self.concrete
        if tf_private.could_record():
            return tf_functions.call_recorded(concrete, inputs)
        outputs = self.runner.run(tf_functions.inference_function(concrete), inputs + tf_functions.captures(concrete))
        return concrete.function_type.pack_output(outputs)


def _flatten(values: Iterable[object], tensors: list[Tensor]) -> tuple:
    keys: list[object] = []
    for value in values:
        kind = type(value)
        if isinstance(value, EagerTensor):
            tensors.append(value)
            keys.append((dtype_number(value), shape_tuple(value)))
        elif isinstance(value, (tuple, list)) and kind in (tuple, list):
            keys.append((kind, _flatten(value, tensors)))
        elif isinstance(value, dict) and kind is dict:
            keys.append((kind, _flatten(value, tensors), _flatten(value.values(), tensors)))
        elif kind in _CONSTANTS or kind is float:
            keys.append((kind, repr(value) if kind is float else value))
        elif isinstance(value, tf.data.Iterator):
            keys.append(
                (tf_private.type_spec(value), _flatten(tf.nest.flatten(value, expand_composites=True), tensors))
            )
        else:
            raise _Unusual
    return tuple(keys)


def call(function: BaseFunction, /, *args: object, **kwargs: object) -> object:
    tensors: list[Tensor] = []
    try:
        key = tf_functions.is_plain_call() and _flatten((args, kwargs) if kwargs else (args,), tensors)
    except _Unusual:
        key = False
    if key is False:
        return tf_functions.original_call(function, *args, **kwargs)
    routes, place = tf_functions.routes_of(function), (key, tf_private.device_name())
    route = routes.get(place)
    if route and route.traces == function.experimental_get_tracing_count():
        route.calls += 1
        if route.calls <= tf_functions.WATCHED_CALLS:
            tf_functions.note_call_without_tracing(function)
        return route.call(tensors)
    result = tf_functions.original_call(function, *args, **kwargs)
    # Arguments that come only once are not worth a route.
    remember(routes, place, _route(function, args, kwargs, tensors) if place in routes else None)
    return result


def _route(function: BaseFunction, args: tuple, kwargs: dict[str, object], tensors: list[Tensor]) -> _Route | None:
    positions = {id(tensor): at for at, tensor in enumerate(tensors)}
    if len(positions) < len(tensors) or not (found := tf_functions.trace_for(function, args, kwargs)):
        return None
    concrete, inputs = found
    runner = runner_of(tf_functions.inference_function(concrete))
    if runner is None or not all(id(tensor) in positions for tensor in inputs):
        return None
    return _Route(concrete, runner, [positions[id(it)] for it in inputs], function.experimental_get_tracing_count())
