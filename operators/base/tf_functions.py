"""The uses of `tf.function`'s private API that `install()` needs. All other private uses are in `tf_private.py`."""

from collections.abc import Callable
from typing import TypeAlias

from tensorflow.python.eager import cancellation, context
from tensorflow.python.eager.polymorphic_function import (
    atomic_function,
    concrete_function,
    function_type_utils,
    polymorphic_function,
    tracing_compilation,
)
from tensorflow.python.framework import ops
from tensorflow.python.ops import handle_data_util
from tensorflow.python.profiler import trace

from .tf_private import (
    BaseFunction,
    Graph,
    Tensor,
    call_options,
    default_graph,
    executing_eagerly,
    executor,
    functions_run_eagerly,
)

AtomicFunction: TypeAlias = atomic_function.AtomicFunction
ConcreteFunction: TypeAlias = concrete_function.ConcreteFunction
explaining_errors = atomic_function.InterpolateRuntimeError
next_function_id = ops.uid
original_call, original_call_flat = BaseFunction.__call__, AtomicFunction.call_flat
#: These attributes do not change what a function does.
_BOOKKEEPING = frozenset(
    ["_construction_context", "_input_shapes", "_original_func_name", "backward_function_name", "forward_function_name"]
)


def is_patched() -> bool:
    return AtomicFunction.call_flat is not original_call_flat


def patch(call: Callable[..., object], call_flat: Callable[..., list[Tensor]]) -> None:
    BaseFunction.__call__, AtomicFunction.call_flat = call, call_flat


def unpatch() -> None:
    patch(original_call, original_call_flat)


# A `tf.function`


def is_plain_call() -> bool:
    """Whether nothing but the arguments and the device decides which trace runs, and no profiler looks on."""
    return executing_eagerly() and not (
        functions_run_eagerly() or trace.enabled() or default_graph()._distribution_strategy_stack
    )


#: TensorFlow warns if too many of a function's latest calls, which are so many, have traced it.
WATCHED_CALLS = polymorphic_function.FREQUENT_TRACING_WARNING_MAX_CALL_HISTORY


def note_call_without_tracing(function: BaseFunction) -> None:
    polymorphic_function._frequent_tracing_detector_manager.called_without_tracing(function._key_for_call_stats)


def routes_of(function: BaseFunction) -> dict:
    """A table that lives as long as the function's traces, and is left out with them when it is pickled."""
    primary = function._function_cache._primary
    return vars(primary).setdefault("autoconvert_routes", {})


def trace_for(function: BaseFunction, args: tuple, kwargs: dict) -> tuple[ConcreteFunction, list[Tensor]] | None:
    """The trace that has just run for these arguments, and the tensors that it was given."""
    options = (
        function._no_variable_creation_config if function._created_variables else function._variable_creation_config
    )
    if options is None or function._function_captures.by_ref_internal:
        return None
    bound = function_type_utils.canonicalize_function_inputs(
        args, kwargs, function._function_type, function._default_values, function._is_pure
    )
    concrete = tracing_compilation.trace_function(bound.args, bound.kwargs, options)
    if not all(type(capture) is ops.EagerTensor for capture in concrete._captured_inputs):
        return None
    return concrete, concrete.function_type.unpack_inputs(concrete.function_type.bind(*bound.args, **bound.kwargs))


def inference_function(concrete: ConcreteFunction) -> AtomicFunction:
    return concrete._inference_function


def captures(concrete: ConcreteFunction) -> list[Tensor]:
    return concrete._captured_inputs


def call_recorded(concrete: ConcreteFunction, inputs: list[Tensor]) -> object:
    return concrete._call_flat(inputs, concrete._captured_inputs)


# One of its graphs


def traced_graph(function: AtomicFunction) -> Graph | None:
    return function._cached_graph


def id_of(function: AtomicFunction) -> int:
    """TensorFlow ends a function's name with a number that grows."""
    number = function.cached_definition.signature.name.rpartition("_")[2]
    return int(number) if number.isdigit() else 0


def telling_attributes(function: AtomicFunction) -> list[str]:
    attributes = function.cached_definition.attr
    return [
        name for name in attributes if name not in _BOOKKEEPING and (name != "_XlaMustCompile" or attributes[name].b)
    ]


def context_options() -> tuple[str | None, bytes]:
    options = context.context().function_call_options
    return options.executor_type, options.config_proto_serialized


def has_options(options: tuple[str | None, bytes]) -> bool:
    """Whether a call would be made with these, and cannot be cancelled."""
    return context_options() == options and cancellation.context() is None


def direct_call(function: AtomicFunction) -> Callable[[list[Tensor], str], list[Tensor]]:
    """The function as TensorFlow has registered it, with the present options. It does not keep the function alive."""
    return executor(function.name, call_options(), len(function.cached_definition.signature.output_arg))


def describe_handles(function: AtomicFunction, outputs: list[Tensor]) -> None:
    for output, kind in zip(outputs, function.function_type.flat_outputs, strict=True):
        if data := kind.dtype._handle_data:
            handle_data_util.set_handle_data(output, data.shape_inference)
