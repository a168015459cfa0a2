"""Keras calls the user's layers itself, and reads their settings where we cannot see it."""

import functools
import itertools
import operator
import sys
import types
import weakref
from typing import Any

import numpy as np

from ..base.errors import ConversionError
from ..base.libraries import is_users
from ..base.locations import user_location
from ..base.predicates import is_variable
from ..base.tf_private import EagerTensor, SymbolicTensor, keras_global
from . import heap
from .ledger import Observation
from .slots import Attribute, Contents, Item
from .tracer import Tracer

_SETTING_TYPES = (bool, int, float, str, type(None))
_PARTS = ("_trainable", "_dtype_policy", "_regularizer", "_constraint", "activity_regularizer")
_LONGEST_SETTING = 256
_REPLACEABLE = (EagerTensor, types.FunctionType, functools.partial, np.ndarray)


def read_configuration(tracer: Tracer, package: str) -> None:
    """Any function of Keras may consult its global settings."""
    tracer.keras.is_called = True
    backend, policy = sys.modules[package].backend, sys.modules[package].mixed_precision.global_policy
    tracer.observe(
        f"{package}'s settings",
        lambda: (backend.epsilon(), backend.floatx(), backend.image_data_format(), policy().name),
    )
    # `set_random_seed` replaces it.
    tracer.observe("Keras's seed generator", lambda: keras_global("global_seed_generator"), is_notable=False)


def _keras_types() -> tuple[type, ...]:
    """Nothing, unless the user has imported Keras."""
    kinds: list[type] = []
    for name in ("keras", "tf_keras"):
        keras: Any = sys.modules.get(name)
        if hasattr(keras, "optimizers"):
            kinds += [keras.layers.Layer, keras.losses.Loss, keras.metrics.Metric, keras.regularizers.Regularizer]
            kinds += [keras.optimizers.Optimizer, keras.optimizers.schedules.LearningRateSchedule]
            kinds += [keras.constraints.Constraint]
            kinds += [getattr(keras, "Variable", keras.Model)]
    return tuple(kinds)


def watch(tracer: Tracer, value: object) -> bool:
    """If `value` is a Keras object, prepare it and those in it for use in this trace, and return True."""
    if id(value) in tracer.keras.settings:
        return True
    kinds = _keras_types() if hasattr(type(value), "get_config") else ()
    if not isinstance(value, kinds):
        return False
    for member in heap.explore([value], {}, tracer.keras.settings).values():
        if issubclass(type(member), kinds):
            tracer.keras.settings[id(member)] = member, _settings_of(member)
            tracer.note_class(type(member))
            _read_replaceable_parts(tracer, member)
            if tracer.is_ours and isinstance(losses := vars(member).get("_losses"), list):
                tracer.cleanups.append(functools.partial(list.__setitem__, losses, slice(None), list(losses)))
    return True


def _read_replaceable_parts(tracer: Tracer, member: object) -> None:
    """A `Sequential` can be given more layers, an optimiser a schedule, and a layer new constants or an activation."""
    attributes = vars(member)
    names = list(attributes.keys() & {"_learning_rate", "lookup_table", "_functional" * bool(attributes.get("built"))})
    if not is_users(member):
        names += [name for name, value in attributes.items() if type(value) in _REPLACEABLE]
        for table in (value for name, value in attributes.items() if isinstance(value, dict) and name[0] != "_"):
            for key in (key for key, item in table.items() if type(item) in _REPLACEABLE):
                tracer.read_private(Item(table, key))
    for name in names:
        # Keras's own wrappers are no settings, and are the same for the layer's life.
        if name not in ("build", "quantize"):
            tracer.read_private(Attribute(member, name))
            tracer.intercept(attributes[name])


def _settings_of(member: object) -> dict[str, object]:
    public = {name: value for name, value in vars(member).items() if not name.startswith("_") and name != "name"}
    # An empty container of the user's is more likely a log, and is guarded where their code reads it.
    settings = (
        name for name, value in public.items() if _is_setting(value) and (_is_filled(value) or not is_users(member))
    )
    return {name: _copied(public[name]) for name in settings} | {
        name: vars(member)[name] for name in _PARTS if name in vars(member)
    }


def _is_filled(setting: object) -> bool:
    return not isinstance(setting, (list, tuple, dict)) or bool(setting)


def _is_setting(value: object) -> bool:
    if isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        return len(value) <= _LONGEST_SETTING and all(map(_is_setting, items))
    return type(value) in _SETTING_TYPES or isinstance(value, np.number)


def _copied(setting: object) -> object:
    if isinstance(setting, dict):
        return {key: _copied(item) for key, item in setting.items()}
    return list(map(_copied, setting)) if isinstance(setting, list) else setting


def has_changed_settings(tracer: Tracer) -> bool:
    return any(_settings_of(member) != before for member, before in _outside_settings(tracer))


def _outside_settings(tracer: Tracer) -> list[tuple[Any, dict[str, Any]]]:
    return [entry for key, entry in tracer.keras.settings.items() if key in tracer.outside]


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
    return (
        [Observation("a Keras setting", read, expected), *_observe_weights(tracer), _observe_calls(tracer)]
        if used
        else []
    )


def _observe_weights(tracer: Tracer) -> list[Observation]:
    """A layer may be given another's variable, to tie the two, or another layer to wrap."""
    layers = [member for member, _ in _outside_settings(tracer) if not is_users(member) and hasattr(member, "call")]
    kinds = _keras_types()
    places = [
        (layer, name)
        for layer in layers
        for name, value in vars(layer).items()
        if is_variable(value) or (isinstance(value, kinds) and not name.startswith("_"))
    ]
    owners, names = [weakref.ref(layer) for layer, _ in places], [name for _, name in places]
    expected = [vars(layer)[name] for layer, name in places]

    def are_the_same() -> bool:
        found = map(getattr, map(operator.call, owners), names, itertools.repeat(None))
        return all(map(operator.is_, found, expected))

    return [Observation("a layer's weight", are_the_same, True)] if places else []


def _observe_calls(tracer: Tracer) -> Observation:
    """A layer may be given a `call` of its own, which hides that of its class."""
    layers = [weakref.ref(member) for member, _ in _outside_settings(tracer) if hasattr(member, "call")]

    def own_calls() -> list[object]:
        return [vars(layer).get("call") for layer in map(operator.call, layers) if layer is not None]

    return Observation("a layer's `call`", own_calls, own_calls(), is_notable=False)


def write_back_losses(tracer: Tracer) -> None:
    """Keras keeps what `add_loss` is given in the layer, where code after the graph may read it."""
    for member, _ in _outside_settings(tracer):
        losses = vars(member).get("_losses")
        if isinstance(losses, list) and losses and all(type(loss) is SymbolicTensor for loss in losses):
            if any(loss.graph is not tracer.graph for loss in losses):
                raise ConversionError(
                    f"`{member.name}` adds a loss under a tensor condition, which the layer would have to keep.",
                    "unstageable-state",
                    "return the loss from the layer.",
                )
            slot = Contents(losses)
            added = slot.get()
            slot.set(())
            tracer.merge(slot, added)
            tracer.written[slot] = user_location()


def check_losses(tracer: Tracer, losses: list[object]) -> None:
    """Call on what a layer's `losses` has given."""
    if tracer.can_break and any(type(loss) is EagerTensor for loss in losses):
        raise ConversionError(
            "These losses are from a call of the layer outside this graph.",
            "eager-only",
            "call the layer and read its losses with no break in between.",
            is_final=True,
        )
