"""How a function is converted. Every scope hands these on to its callees."""

import dataclasses
import enum
from collections.abc import Callable
from typing import Any


class Feature(enum.Enum):
    """Optional behaviour of a `FunctionScope`."""

    #: Name each op under the function that made it.
    NAME_SCOPES = "NAME_SCOPES"
    #: Run stateful ops in program order in a plain `tf.Graph`, as `tf.function` does.
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    ALL = "ALL"


def features_of(requested: object) -> frozenset[Feature]:
    """Accepts ours and TensorFlow's. Those of TensorFlow's that we lack, such as `LISTS`, are always on."""
    if not isinstance(requested, (tuple, list, set, frozenset)):
        requested = () if requested is None else (requested,)
    for feature in requested:
        if type(feature).__name__ != "Feature":
            raise TypeError(f"Expected a Feature, such as autoconvert.Feature.NAME_SCOPES, but got {feature!r}.")
    names = {feature.name for feature in requested}
    return frozenset(feature for feature in Feature if feature.name in names or "ALL" in names)


@dataclasses.dataclass(frozen=True)
class Options:
    #: Converts a callee, or returns it as it is if it has no source.
    convert: Callable[[Any, Options], Any] = lambda function, options: function
    recursive: bool = True
    features: frozenset[Feature] = frozenset()
    #: Where the pushing form of a generator sends its items.
    sink: Callable[[object], None] | None = None

    def for_callees(self) -> Options:
        """The outermost scope orders the ops of all those inside it."""
        if self.sink is None and Feature.AUTO_CONTROL_DEPS not in self.features:
            return self
        return dataclasses.replace(self, sink=None, features=self.features - {Feature.AUTO_CONTROL_DEPS})
