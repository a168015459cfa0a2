"""`install()`: TensorFlow still traces every `tf.function`, and our call path and optimiser run the result."""

from ..operators.base import tf_functions
from . import calls, graphs


def install() -> None:
    """Make every `tf.function` in the process faster, with its meaning unchanged."""
    if not tf_functions.is_patched():
        graphs.Installation.begin()
        tf_functions.patch(calls.call, graphs.call_flat)


def uninstall() -> None:
    tf_functions.unpatch()
