"""Keras calls the user's layers itself, and reads their settings where we cannot see it."""

import operator
import sys
from typing import Any

from ..base.libraries import is_users
from . import heap
from .slots import Attribute, Setting
from .tracer import Tracer

#: The methods that Keras calls on the user's subclasses.
_HOOKS = ("call", "update_state", "result", "update_step", "compute_loss", "compute_metrics", "train_step", "test_step")
_SETTING_TYPES = (bool, int, float, str, type(None))
_CONFIGURATION = {name: operator.methodcaller(name) for name in ("epsilon", "floatx", "image_data_format")}


def read_configuration(tracer: Tracer, package: str) -> None:
    """Any function of Keras may consult its global settings."""
    for name, query in _CONFIGURATION.items():
        slot = Setting(sys.modules[package].backend, query, f"{package}.backend.{name}()")
        tracer.reads.setdefault(slot, slot.get())
        tracer.private.add(slot)


def _keras_types() -> tuple[type, ...]:
    """Nothing, unless the user has imported Keras."""
    modules: list[Any] = [
        module for name in ("keras", "tf_keras") if hasattr(module := sys.modules.get(name), "optimizers")
    ]
    kinds = [
        (
            k.layers.Layer,
            k.optimizers.Optimizer,
            k.losses.Loss,
            k.metrics.Metric,
            k.optimizers.schedules.LearningRateSchedule,
            k.regularizers.Regularizer,
            getattr(k, "Variable", k.Model),
        )
        for k in modules
    ]
    return tuple(kind for group in kinds for kind in group)


def watch(tracer: Tracer, value: Any) -> bool:
    """If `value` is a Keras object, prepare it and those in it for use in this trace, and return True."""
    if id(value) in tracer.settings:
        return True
    kinds = _keras_types() if hasattr(type(value), "get_config") else ()
    if not isinstance(value, kinds):
        return False
    for member in heap.explore([value], {}, tracer.settings).values():
        if issubclass(type(member), kinds):
            tracer.settings[id(member)] = member, settings_of(member)
            _convert_hooks(tracer, member)
            _read_replaceable_part(tracer, member)
    return True


def _read_replaceable_part(tracer: Tracer, member: Any) -> None:
    """A `Sequential` can be given more layers, and an optimiser a schedule."""
    is_sequential = hasattr(type(member), "add") and vars(member).get("built")
    if is_sequential or "_learning_rate" in vars(member):
        tracer.private.add(slot := Attribute(member, "_functional" if is_sequential else "_learning_rate"))
        tracer.read(slot)


def settings_of(member: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(member).items()
        if name in ("_trainable", "_dtype_policy")
        or (type(value) in _SETTING_TYPES and not name.startswith("_") and name != "name")
    }


def _convert_hooks(tracer: Tracer, member: Any) -> None:
    """Until the trace ends, shadow each hook with its converted form, which does the same outside a graph."""
    attributes = vars(member)
    for name in _HOOKS:
        method = getattr(type(member), name, None)
        if method and name not in attributes and is_users(method):
            attributes[name] = tracer.scopes[-1].callback(getattr(member, name))
            tracer.cleanups.append(lambda name=name: attributes.pop(name, None))  # type: ignore
