"""A variable that is passed in, and only read or updated, could be any other of its shape and dtype."""

import types

import tensorflow as tf

from ..base.tf_private import PlainVariable
from .tracer import Tracer, current

#: These say nothing of which variable it is.
_GENERAL = frozenset(
    """assign assign_add assign_sub dtype gather_nd read_value scatter_add scatter_nd_add scatter_nd_sub
    scatter_nd_update scatter_sub scatter_update shape sparse_read trainable value""".split()
)


def pin(tracer: Tracer, value: object) -> None:
    """If it is a variable, the trace depends on its being this very one."""
    if type(value) is PlainVariable:
        tracer.pinned.add(id(value))


def note_attribute(owner: object, name: str) -> None:
    if name not in _GENERAL and current.tracer:
        pin(current.tracer, owner)


def note_call(tracer: Tracer, function: object, leaves: list[object], package: str) -> None:
    """TensorFlow's ops and tapes use a variable's handle alone. An optimiser, for one, tells variables apart."""
    owner = getattr(function, "__self__", None)
    is_op = package == "tensorflow" and (
        isinstance(owner, (tf.GradientTape, tf.Variable)) or type(function) is types.FunctionType
    )
    for leaf in () if is_op else leaves:
        pin(tracer, leaf)
