"""Keras calls the user's layers itself, and reads their settings where we cannot see it."""

import functools
import operator
import sys
import types
import weakref
from typing import Any

from ..base.libraries import is_users
from ..base.tf_private import EagerTensor
from . import heap
from .ledger import Observation
from .slots import Attribute
from .tracer import Tracer

#: The methods that Keras calls on the user's subclasses.
_HOOKS = ("call", "update_state", "result", "update_step", "compute_loss", "compute_metrics", "train_step", "test_step")
#: The attributes in which Keras's own classes keep a function of the user's.
_CALLBACKS = {"activation", "recurrent_activation", "function", "fn", "_fn"}
_SETTING_TYPES = (bool, int, float, str, type(None))


def read_configuration(tracer: Tracer, package: str) -> None:
    """Any function of Keras may consult its global settings."""
    backend = sys.modules[package].backend
    tracer.observe(f"{package}'s settings", lambda: (backend.epsilon(), backend.floatx(), backend.image_data_format()))


def _keras_types() -> tuple[type, ...]:
    """Nothing, unless the user has imported Keras."""
    kinds: list[type] = []
    for name in ("keras", "tf_keras"):
        keras: Any = sys.modules.get(name)
        if hasattr(keras, "optimizers"):
            kinds += [keras.layers.Layer, keras.losses.Loss, keras.metrics.Metric, keras.regularizers.Regularizer]
            kinds += [keras.optimizers.Optimizer, keras.optimizers.schedules.LearningRateSchedule]
            kinds += [getattr(keras, "Variable", keras.Model)]
    return tuple(kinds)


def watch(tracer: Tracer, value: Any) -> bool:
    """If `value` is a Keras object, prepare it and those in it for use in this trace, and return True."""
    if id(value) in tracer.settings:
        return True
    kinds = _keras_types() if hasattr(type(value), "get_config") else ()
    if not isinstance(value, kinds):
        return False
    for member in heap.explore([value], {}, tracer.settings).values():
        if issubclass(type(member), kinds):
            tracer.settings[id(member)] = member, _settings_of(member)
            _convert_hooks(tracer, member)
            _read_replaceable_parts(tracer, member)
    return True


def _read_replaceable_parts(tracer: Tracer, member: Any) -> None:
    """A `Sequential` can be given more layers, an optimiser a schedule, and a layer new constants by `adapt`."""
    attributes = vars(member)
    names = ["_functional"] if hasattr(type(member), "add") and attributes.get("built") else []
    names += attributes.keys() & {"_learning_rate", "lookup_table"}
    if not is_users(member):
        names += [name for name, value in attributes.items() if type(value) is EagerTensor]
    for name in names:
        tracer.read_private(Attribute(member, name))


def _settings_of(member: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(member).items()
        if name in ("_trainable", "_dtype_policy")
        or (type(value) in _SETTING_TYPES and not name.startswith("_") and name != "name")
    }


def has_changed_settings(tracer: Tracer) -> bool:
    return any(_settings_of(member) != before for member, before in _outside_settings(tracer))


def _outside_settings(tracer: Tracer) -> list[tuple[Any, dict[str, Any]]]:
    return [entry for key, entry in tracer.settings.items() if key in tracer.outside]


def observe_settings(tracer: Tracer) -> list[Observation]:
    """One observation for all the outside objects that the trace used, since a model has hundreds."""
    used = [(member, values) for member, values in _outside_settings(tracer) if values]
    readers = [(operator.attrgetter(*values), weakref.ref(member)) for member, values in used]

    def read() -> Any:
        try:
            return [getter(member()) for getter, member in readers]
        except AttributeError:
            return None

    expected = [operator.itemgetter(*values)(values) for _, values in used]
    return [Observation("a Keras setting", read, expected)] if used else []


def _convert_hooks(tracer: Tracer, member: Any) -> None:
    """Until the trace ends, shadow each hook with its converted form, which does the same outside a graph."""
    attributes = vars(member)
    for name in _HOOKS:
        method = getattr(type(member), name, None)
        if method and name not in attributes and is_users(method):
            attributes[name] = tracer.scopes[-1].callback(getattr(member, name))
            tracer.cleanups.append(lambda name=name: attributes.pop(name, None))  # type: ignore
    for name in attributes.keys() & _CALLBACKS if not is_users(member) else ():
        if type(function := attributes[name]) is types.FunctionType and is_users(function):
            tracer.read(Attribute(member, name))
            tracer.cleanups.append(functools.partial(attributes.__setitem__, name, function))
            attributes[name] = converted = tracer.scopes[-1].callback(function)
            tracer.hooks[converted] = function
