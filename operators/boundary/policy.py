"""The one place that says whether a call of unconverted code may run while tracing."""

import enum
import functools
import inspect
import random

import numpy as np
import tensorflow as tf

from ..base import pure
from ..base.errors import ConversionError, frozen, needs_numpy
from ..base.libraries import TENSOR_LIBRARIES, is_generated, is_users, package_of
from ..base.tf_private import EagerTensor
from ..state.tracer import Tracer


class Effect(enum.Enum):
    NONE = enum.auto()
    LOGGING = enum.auto()
    #: Each call gives another value.
    CLOCK = enum.auto()
    RANDOM = enum.auto()
    #: A function of TensorFlow's or Keras's that does its work in Python, and not by adding ops.
    EAGER_ONLY = enum.auto()
    UNKNOWN = enum.auto()


_EAGER_MODULES = (
    *(f"tensorflow.python.{name}" for name in """checkpoint lib.io platform profiler saved_model.load saved_model.save
        training.checkpoint training.py_checkpoint_reader""".split()),
    *(f"{keras}.src.{name}" for keras in ("keras", "tf_keras") for name in """callbacks datasets saving utils.file_utils
        utils.io_utils utils.model_visualization utils.progbar""".split()),
    "tensorflow.lite",
)  # fmt: skip
_EAGER_NAMES = frozenset(
    """adapt as_numpy_iterator clear_session close compile create_file_writer create_file_writer_v2 evaluate export fit
    flush get_weights load_weights numpy predict predict_on_batch run_functions_eagerly save save_weights summary
    test_on_batch train_on_batch Progbar""".split()
)
#: These look like setters of a global or a Python object, but act on the graph.
_GRAPH_SETTERS = frozenset(["set_shape", "set_diag", "set_difference", "set_intersection", "set_size", "set_union"])
_CLOCK_METHODS = ("now", "utcnow", "today")
GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


def effect_of(function: object) -> Effect:
    if isinstance(function, functools.partial):
        return effect_of(function.func)
    if is_users(function) and (inherited := _inherited_implementation(function)):
        return effect_of(inherited)
    module, _, name = pure.identify(function)
    package, owner = pure.package_in(module), getattr(function, "__self__", None)
    if package_of(function) in TENSOR_LIBRARIES or package in TENSOR_LIBRARIES:
        return _effect_in_tensorflow(module, name, owner)
    if package == "autoconvert" or pure.is_pure(function) or is_generated(getattr(function, "__func__", function)):
        return Effect.NONE
    if package in ("logging", "warnings") or module.startswith("absl.logging"):
        return Effect.LOGGING
    if package == "time" and name != "sleep" or (package == "datetime" and name in _CLOCK_METHODS):
        return Effect.CLOCK
    is_random = package in ("random", "secrets") or module.startswith("numpy.random") or name in ("urandom", "rvs")
    return Effect.RANDOM if is_random or isinstance(owner, GENERATORS) else Effect.UNKNOWN


def _inherited_implementation(function: object) -> object:
    """For a class of the user's or a callable object, what a base class in a library does for it."""
    if isinstance(function, type):
        return next(base for base in function.__mro__ if not is_users(base))
    method = None if inspect.isroutine(function) else type(function).__call__
    return None if is_users(method) else method


def _effect_in_tensorflow(module: str, name: str, owner: object) -> Effect:
    if module.endswith("tf_logging"):
        return Effect.LOGGING
    is_setter = name.startswith(("set_", "enable_", "disable_")) and name not in _GRAPH_SETTERS
    is_eager = name in _EAGER_NAMES or is_setter or module.startswith(_EAGER_MODULES)
    return Effect.EAGER_ONLY if is_eager and type(owner) is not EagerTensor else Effect.NONE


def refusal_for(function: object, effect: Effect) -> ConversionError:
    name = _name_of(function)
    if effect in (Effect.CLOCK, Effect.RANDOM):
        return frozen(f"{name}()")
    if name.endswith(".numpy"):
        return needs_numpy()
    if effect is Effect.EAGER_ONLY:
        cause, kind = f"`{name}` does its work in Python, so a graph cannot repeat it.", "eager-only"
        fix = "call it outside the converted function."
    elif function is print:
        cause, kind = "In a function that has another break, `print` is left to Python.", "python-call"
        fix = "remove the other breaks, and it is staged."
    elif effect is Effect.LOGGING:
        cause, kind = f"`{name}` has to be called each time, which a graph cannot do.", "python-call"
        fix = "return the values and log them outside, or use `print` or `tf.print`."
    else:
        cause, kind = f"`{name}` is not known to be pure, so it has to be called each time.", "python-call"
        fix = "use TensorFlow ops, or call it outside and pass the result in. `do_not_convert` runs it once, to trace."
    return ConversionError(cause, kind, fix, is_final=True)


def _name_of(function: object) -> str:
    module, top_level_name, name = pure.identify(function)
    if name == "__call__" or module == "builtins" and top_level_name == name:
        return top_level_name
    return f"{pure.package_in(module) if top_level_name == name else top_level_name}.{name}"


def admit(tracer: Tracer, function: object) -> Effect:
    """Raise, unless `function` may run now."""
    effect = effect_of(function)
    if tracer.is_closed and tracer.can_write_back() and not tracer.is_trusting:
        _check_better_eagerly(tracer, function)
    if effect is Effect.NONE or tracer.is_trusting:
        return effect
    is_conditional = tracer.is_in_staged_block() and effect in (Effect.UNKNOWN, Effect.EAGER_ONLY, Effect.RANDOM)
    if tracer.is_closed or is_conditional:
        raise refusal_for(function, effect)
    return effect


def _check_better_eagerly(tracer: Tracer, function: object) -> None:
    """A graph can hold these, but Python in it sees no state that the call has changed, and a table is filled once."""
    is_table = isinstance(function, type) and issubclass(function, tf.saved_model.experimental.TrackableResource)
    # TensorFlow takes a read of a file to be pure, and may do it once for all calls.
    reads_files = tracer.can_break and (function is tf.io.read_file or function is tf.io.matching_files)
    if is_table or reads_files or function is tf.numpy_function or function is tf.py_function:
        refusal = refusal_for(function, Effect.EAGER_ONLY)
        refusal.is_first_use = is_table
        raise refusal


def admit_argument(tracer: Tracer, value: object) -> None:
    """A library may call a function that it is given."""
    if (inspect.isroutine(value) or isinstance(value, functools.partial)) and not is_users(
        getattr(value, "func", value)
    ):
        admit(tracer, value)


def admit_manager(tracer: Tracer, manager: object) -> None:
    """Entering a library's context manager is a call like any other."""
    if isinstance(manager, tf.GradientTape):
        admit_tape(tracer, manager)
    elif enter := getattr(manager, "func", None) or getattr(manager, "__enter__", None):
        if not is_users(enter):
            admit(tracer, enter)


def admit_tape(tracer: Tracer, tape: tf.GradientTape) -> None:
    if tracer.is_closed and tracer.is_outside(tape):
        raise ConversionError(
            "This tape was made outside the graph, and a graph cannot use what it has recorded.",
            "hidden-gradient",
            "make the tape, and take its gradient, with no break in between.",
            is_final=True,
        )
