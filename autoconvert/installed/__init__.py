"""`install()`: TensorFlow still traces every `tf.function`, and our call path and optimiser run the result."""

from ..operators.base import tf_functions, tf_iterators
from . import calls, graphs, iterators, keras_loops


def install() -> None:
    """Make every `tf.function` in the process faster, with its meaning unchanged."""
    if not tf_functions.is_patched():
        graphs.Installation.begin()
        tf_functions.patch(calls.call, graphs.call_flat)
        tf_iterators.patch(iterators.get_next, iterators.get_next_as_optional)
        keras_loops.patch()


def uninstall() -> None:
    tf_functions.unpatch()
    tf_iterators.unpatch()
    keras_loops.unpatch()
