"""Every use of TensorFlow's private API, except `tf_functions.py` and the attributes that `Function` inherits."""

import contextlib
import functools
import itertools
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python import pywrap_tfe
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.eager import cancellation, context, core, wrap_function
from tensorflow.python.eager import record as recording
from tensorflow.python.eager.polymorphic_function import (
    atomic_function,
    concrete_function,
    eager_function_run,
    function_type_utils,
    polymorphic_function,
    tracing_compilation,
)
from tensorflow.python.framework import (
    auto_control_deps,
    constant_op,
    convert_to_constants,
    func_graph,
    op_def_registry,
    ops,
)
from tensorflow.python.ops import (
    cond_v2,
    control_flow_util_v2,
    custom_gradient,
    gradients_util,
    handle_data_util,
    list_ops,
    resource_variable_ops,
    summary_ops_v2,
    tensor_array_ops,
    while_v2,
)
from tensorflow.python.saved_model import save_context
from tensorflow.python.trackable import data_structures

from .graph_types import Graph, Operation, Tensor

EagerTensor = ops.EagerTensor
SymbolicTensor = ops.SymbolicTensor
CompositeTensor = tf.__internal__.CompositeTensor
XLA_ATTRIBUTES = {"_XlaMustCompile": True, "_noinline": True}
ANONYMOUS = context.anonymous_name()
PrunedFunction = wrap_function.WrappedFunction
op_definition = op_def_registry.get
FuncGraph = func_graph.FuncGraph
BaseFunction: TypeAlias = tf.__internal__.function.Function
BaseVariable = resource_variable_ops.BaseResourceVariable
PlainVariable = resource_variable_ops.ResourceVariable
ListWrapper = data_structures.ListWrapper
ControlDependencies = auto_control_deps.AutomaticControlDependencies

default_graph = ops.get_default_graph
executing_eagerly = context.executing_eagerly
#: The method behind that function, which some libraries call directly.
context_executing_eagerly = context.Context.executing_eagerly
could_record = recording.could_possibly_record
copy_handle_data = handle_data_util.copy_handle_data
shape_tuple = EagerTensor._shape_tuple
dtype_number = EagerTensor._datatype_enum
#: An eager tensor's contents, not copied.
peek = EagerTensor._numpy_internal
in_save_context = save_context.in_save_context
xla_context = polymorphic_function.OptionalXlaContext
functions_run_eagerly = eager_function_run.functions_run_eagerly
#: The code under which a `tf.function` runs Python.
TRACES_A_FUNCTION = tracing_compilation.trace_function.__code__
#: Grows by one at each use, and with each eager tensor that is made.
next_id = pywrap_tfe.TFE_Py_UID
# Building graphs


def new_graph(name: str) -> Graph:
    """A graph in which TensorFlow orders the stateful ops of any `tf.cond` or `tf.while_loop`."""
    graph = FuncGraph(name)
    graph._add_control_dependencies = True
    return graph


def is_loop_body(graph: Graph) -> bool:
    return isinstance(graph, control_flow_util_v2.WhileBodyFuncGraph)


def is_gradient_of_branch(graph: Graph) -> bool:
    return isinstance(graph, cond_v2._CondGradFuncGraph)


def new_subgraph(role: str) -> Graph:
    """A graph for an arm ("true", "false") or a loop part ("cond", "body"), under the current device and name scope."""
    kinds = {"cond": control_flow_util_v2.WhileCondFuncGraph, "body": control_flow_util_v2.WhileBodyFuncGraph}
    kind = kinds.get(role, control_flow_util_v2.CondBranchFuncGraph)
    stem = "while_" if role in kinds else "cond_"
    graph = kind(control_flow_util_v2.unique_fn_name(stem, role), collections=default_graph()._collections)
    # A kernel's error names its op, so no two ops of a trace may share a name.
    graph._names_in_use = default_graph()._names_in_use
    graph._add_control_dependencies = True
    return graph


def placeholder(spec: tf.TensorSpec, like: Tensor | None = None) -> Tensor:
    graph = default_graph()
    attributes = {"dtype": AttrValue(type=spec.dtype.as_datatype_enum), "shape": AttrValue(shape=spec.shape.as_proto())}
    tensor = graph._create_op_internal("Placeholder", [], [spec.dtype], attrs=attributes, name=spec.name).outputs[0]
    if like is not None:
        copy_handle_data(like, tensor)
    return tensor


def add_op(kind: str, inputs: Sequence[Tensor], attributes: dict[str, object], name: str | None = None) -> Operation:
    return default_graph()._create_op_internal(kind, list(inputs), attrs=attributes, name=name)


def copy_op(op: Operation, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Add to the default graph an op like `op`, on other inputs."""
    graph, attributes = default_graph(), dict(op.node_def.attr)
    attributes.pop("_class", None)
    for attribute in attributes.values():
        for function in (attribute.func, *attribute.list.func):
            if function.name and (definition := op.graph._get_function(function.name)):
                graph._add_function_recursive(definition)
    with graph.device(op.device or None) if op.device else contextlib.nullcontext():
        return list(graph._create_op_internal(op.type, list(inputs), attrs=attributes, name=op.name).outputs)


def variable_spec(handle: Tensor) -> tf.TensorSpec | None:
    data = handle_data_util.get_resource_handle_data(handle) if type(handle) is SymbolicTensor else handle._handle_data
    entries = data.shape_and_type if data is not None and data.is_set else []
    return tf.TensorSpec(tf.TensorShape(entries[0].shape), entries[0].dtype) if len(entries) == 1 else None


def variable_kind(variable: tf.Variable) -> tuple[int, tuple[int | None, ...] | None, bool, str]:
    return variable._dtype._type_enum, variable._shape._dims, variable._trainable, variable._handle.device


def is_variable_handle(handle: Tensor) -> bool:
    """Rather than that of an iterator, a table or a writer."""
    return type(handle) is EagerTensor and variable_spec(handle) is not None


def dynamic_slice(tensor: Tensor, starts: Sequence[object], sizes: Sequence[int]) -> Tensor:
    return gen_xla_ops.xla_dynamic_slice(tensor, tf.stack(starts), tf.constant(sizes))


def dynamic_update(tensor: Tensor, update: Tensor, starts: Sequence[object]) -> Tensor:
    return gen_xla_ops.xla_dynamic_update_slice(tensor, update, tf.stack(starts))


def optimisation_barrier(tensor: Tensor) -> Tensor:
    return gen_xla_ops.xla_optimization_barrier([tensor])[0]


def finish_graph(graph: Graph, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Give the default graph its signature, and make its stateful ops run, in order."""
    graph.outputs = [graph.capture(tensor) for tensor in outputs]
    graph.structured_outputs = list(graph.outputs)
    graph.inputs = [*inputs, *graph.internal_captures, *graph.deferred_internal_captures]
    graph.variables = graph._watched_variables
    if any(map(is_stateful, graph.get_operations())):
        with ControlDependencies() as dependencies:
            dependencies._n_operations = 0
        graph.control_outputs.extend(dependencies.ops_which_must_run)
        graph.collective_manager_ids_used = dependencies.collective_manager_ids_used


def orders_stateful_ops(graph: Graph) -> bool:
    return graph._add_control_dependencies


def build_if(condition: Tensor, true: Graph, false: Graph) -> list[Tensor]:
    captures = true.external_captures, false.external_captures
    fetchable = not default_graph().building_function
    return cond_v2._build_cond(condition, true, false, *captures, False, add_identities=fetchable, name="cond") or []


def build_while(initial: list[Tensor], cond: Graph, body: Graph, parallel_iterations: int) -> list[Tensor]:
    """`body` is finished, and `cond` still lacks the body's captures."""
    shapes = [tensor.shape for tensor in body.inputs]
    captures = captured_inputs(body)
    body.outputs.extend(body.inputs[len(initial) :])
    with cond.as_default():
        cond.inputs += [
            placeholder(tf.TensorSpec(tensor.shape, tensor.dtype)) for tensor in body.inputs[len(initial) :]
        ]
    outputs = while_v2._build_while_op(
        initial + captures, cond, body, shapes, parallel_iterations, "while", len(shapes)
    )
    outputs = list(outputs[: len(initial)])
    return outputs if default_graph().building_function else [tf.identity(tensor) for tensor in outputs]


def subgraphs(op: Operation) -> list[Graph]:
    """The arms of an `If`, or the condition and the body of a `While`."""
    names = ("_true_graph", "_false_graph") if op.type.endswith("If") else ("_cond_graph", "_body_graph")
    return [getattr(op, name) for name in names if hasattr(op, name)]


def import_subgraphs(op: Operation) -> list[Graph]:
    """Those of an op that was loaded from a file, which has only their definitions."""
    if not hasattr(op, "imported_graphs"):
        is_branch = op.type.endswith("If")
        names = [op.get_attr(role).name for role in (("then_branch", "else_branch") if is_branch else ("cond", "body"))]
        operands = op.inputs[is_branch:]
        shapes = [tensor.shape for tensor in (operands if is_branch else op.outputs)]
        op.imported_graphs = [control_flow_util_v2.get_func_graph(op, shapes, name) for name in names]
        for graph in op.imported_graphs:
            for operand, tensor in zip(operands, graph.inputs, strict=True):
                copy_handle_data(operand, tensor)
    return op.imported_graphs


def called_graph(op: Operation) -> Graph | None:
    function = op.graph._get_function(op.get_attr("f").name)
    # One that was imported from a `GraphDef` has none.
    return getattr(function, "graph", None)


def without_autograph() -> contextlib.AbstractContextManager[object]:
    """tf-keras, for one, has AutoGraph convert each layer's `call` unless it is turned off."""
    return ag_ctx.ControlStatusCtx(ag_ctx.Status.DISABLED)


def is_stateful(op: Operation) -> bool:
    return op._is_stateful


def redirect(old: Tensor, new: Tensor) -> None:
    """Make every other op that reads `old` read `new`."""
    for op in (consumer for consumer in old.consumers() if consumer is not new.op):
        for position, operand in enumerate(list(op.inputs)):
            if operand is old:
                op._update_input(position, new)


def stop_gradients(version: int) -> None:
    """Let no gradient through the ops that the default graph has gained since it had this version."""
    for op in default_graph().get_operations()[version:]:
        op._gradient_function = _no_gradient


def _no_gradient(op: Operation, *gradients: Tensor) -> list[None]:
    return [None] * len(op.inputs)


def stops_gradient(op: Operation) -> bool:
    return op.type in _NO_GRADIENT or op._gradient_function is _no_gradient


_NO_GRADIENT = frozenset(["StopGradient", "Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"])


def run_after(op: Operation, earlier: Sequence[Operation]) -> None:
    op._add_control_inputs(earlier)


@contextlib.contextmanager
def creating_variables(graph: Graph, creator: Callable[..., object]) -> Iterator[None]:
    with graph._variable_creator_scope(creator, priority=200):
        yield


def graph_variable(
    initial: Tensor, shape: tf.TensorShape, trainable: bool | None, name: str | None = None, constraint: object = None
) -> tf.Variable:
    """A variable that exists for one run of the default graph."""
    variable = _variable(shape, initial.dtype, trainable, name or "Variable", ANONYMOUS)
    variable._constraint = constraint
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=initial)
    return variable


def hidden_variable(initial: np.ndarray) -> Tensor:
    """The handle of a variable that no creator, strategy or tape knows of."""
    with tf.init_scope():
        value = eager_tensor(initial)
        handle = resource_variable_ops.eager_safe_variable_handle(value, value.shape, None, "hidden", False)
        tf.raw_ops.AssignVariableOp(resource=handle, value=value)
    return handle


def named_variable(like: Tensor, trainable: bool | None, name: str) -> tf.Variable:
    """A variable that a session keeps from run to run. It is not initialised."""
    return _variable(like.shape, like.dtype, trainable, name, name)


def _variable(
    shape: tf.TensorShape, dtype: tf.DType, trainable: bool | None, name: str, shared_name: str
) -> tf.Variable:
    handle = resource_variable_ops._variable_handle_from_shape_and_dtype(
        shape, dtype, shared_name, name, graph_mode=True
    )
    return BaseVariable(trainable, shape, dtype, handle, name=name, unique_id=f"local_{ops.uid()}", handle_name=name)


def with_constants(graph: Graph) -> Graph:
    """A copy in which the captured variables and tensors are constants."""
    function = concrete_function.ConcreteFunction(
        atomic_function.from_func_graph(f"{graph.name}_{ops.uid()}", graph, {})
    )
    return convert_to_constants.convert_variables_to_constants_v2(function, lower_control_flow=False).graph


def register_functions(library: Any) -> None:
    """Importing into a function's graph does not tell the eager runtime, which would crash looking for them."""
    for function in library.function if default_graph().building_function else ():
        if not context.context().has_function(function.signature.name):
            context.context().add_function_def(function)


def prunable(graph: Graph) -> object:
    return PrunedFunction(graph, wrap_function.VariableHolder())


def prune(whole: Any, feeds: list[Tensor], fetches: tuple[object, list[Operation]], signature: object) -> Any:
    """A concrete function of the part of `whole` that a result, whose leaves may be None, and some ops need."""
    result, targets = fetches
    leaves = tf.nest.flatten(result, expand_composites=True)
    graph = whole.prune(feeds, [[leaf for leaf in leaves if leaf is not None], targets]).graph
    outputs = iter(graph.outputs)
    graph.structured_outputs = tf.nest.pack_sequence_as(
        result, [leaf if leaf is None else next(outputs) for leaf in leaves], True
    )
    graph.structured_input_signature = signature
    function = PrunedFunction(graph, wrap_function.VariableHolder())
    function._num_positional_args, function._arg_keywords = len(feeds), [tensor.op.name for tensor in feeds]
    return function


# Gradients


def has_gradient(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex or tensor.dtype in (tf.resource, tf.variant)


def partial_gradients(target: Tensor, sources: list[Tensor], upstream: Tensor) -> list[Tensor | None]:
    """Add to the default graph the gradients for tensors of another. None flows on from one source to the next."""
    positions = {source.name: position for position, source in enumerate(sources)}
    if target.name in positions:
        return [upstream if source is sources[positions[target.name]] else None for source in sources]
    return gradients_util._GradientsHelper(
        [target], sources, [upstream], stop_gradients=sources, src_graph=target.graph
    )


def variables_of_graph(graph: Graph) -> list[Callable[[], tf.Variable | None]]:
    """Weak references to the trainable variables that it reads, which a tape watches."""
    return [weakref.ref(variable) for variable in graph.variables if variable.trainable]


def record(output: Tensor, inputs: list[Tensor], backward: Callable[[Tensor], list[Tensor]]) -> None:
    pywrap_tfe.TFE_Py_TapeSetRecordOperation("Converted", [output], inputs, backward, None)


def is_watched(tensor: Tensor) -> bool:
    return pywrap_tfe.TFE_Py_TapeSetPossibleGradientTypes([tensor]) != gradients_util.POSSIBLE_GRADIENT_TYPES_NONE


def takes_first_derivatives_only(tensors: list[Tensor]) -> bool:
    """Not if several tapes watch them, or one that is persistent, or a forward accumulator."""
    kinds = pywrap_tfe.TFE_Py_TapeSetPossibleGradientTypes(tensors)
    is_nested = kinds == gradients_util.POSSIBLE_GRADIENT_TYPES_HIGHER_ORDER
    return not (is_nested or pywrap_tfe.TFE_Py_PackJVPs(tensors)[1])


def float_variable_handle(value: object) -> Tensor | None:
    """For a plain variable of TensorFlow's or of Keras's that can have a gradient."""
    variable: Any = getattr(value, "_value", value)
    is_plain = type(variable) is resource_variable_ops.ResourceVariable and variable.dtype.is_floating
    return variable.handle if is_plain and not variable.handle.is_packed else None


def is_finished(tape: tf.GradientTape) -> bool:
    """Whether it has stopped recording, and can give one gradient."""
    return tape._tape is not None and not (tape._recording or tape._persistent)


def take_gradient(tape: tf.GradientTape, target: Tensor, handles: list[Tensor], sources: list[object]) -> list[Tensor]:
    gradients = pywrap_tfe.TFE_Py_TapeGradient(tape._tape._tape, [target], handles, None, sources, "none")
    tape._watched_variables, tape._tape = tape._tape.watched_variables(), None
    return gradients


variable_accessed = pywrap_tfe.TFE_Py_TapeVariableAccessed
not_recording = recording.stop_recording


# Running graphs


def executor(
    name: str | bytes, attributes: tuple[object, ...], count: int
) -> Callable[[list[Tensor], str], list[Tensor]]:
    """What runs an op or a registered function, which has `count` outputs, on some inputs and a device."""
    eager, name = context.context(), tf.compat.as_str(name)

    def execute(inputs: list[Tensor], device: str) -> list[Tensor]:
        try:
            return pywrap_tfe.TFE_Py_Execute(eager._handle, device, name, inputs, attributes, count) or []
        except core._NotOkStatusException as status:
            raise core._status_to_exception(status) from None

    return execute


def call_options() -> tuple[object, ...]:
    """The attributes with which a function would be called now."""
    return tuple(itertools.chain(*context.context().function_call_options.as_attrs().items()))


class FlatFunction:
    """A graph, registered with the runtime and called with none of `tf.function`'s overhead."""

    def __init__(self, graph: Graph, attributes: dict[str, Any], is_exact: bool = True) -> None:
        is_compiled = bool(attributes.get("_XlaMustCompile"))
        name = f"__inference_{graph.name}_{ops.uid()}"
        self._function = atomic_function.from_func_graph(name, graph, attributes)
        self._name, self._count, self._attributes = name, len(graph.outputs), attributes
        self._context = context.context()
        self._context.ensure_initialized()
        with exact_arithmetic() if is_exact else contextlib.nullcontext():
            self._options = () if is_compiled else call_options()
        self._execute = executor(name, self._options, self._count)
        self._differentiable: Any = None

    def run(self, inputs: list[Tensor], device: str) -> list[Tensor]:
        """The runtime knows the function only for as long as this object lives."""
        return self._execute(inputs, device)

    def instantiate(self, inputs: list[Tensor], device: str) -> None:
        """Have Grappler do now what it would at the first call. A call that is cancelled beforehand runs no op."""
        manager = cancellation.CancellationManager()
        manager.start_cancel()
        with contextlib.suppress(tf.errors.CancelledError):
            handle, options = self._context._handle, self._options
            pywrap_tfe.TFE_Py_ExecuteCancelable(handle, device, self._name, inputs, options, manager._impl, self._count)

    def call_in_graph(self, inputs: list[Tensor]) -> list[Tensor]:
        """An op of the function's own name goes straight to XLA, where a `PartitionedCall` changes threads."""
        graph = default_graph()
        graph._add_function_recursive(self._function)
        attributes = {name: AttrValue(b=True) for name in self._attributes}
        signature = self._function.cached_definition.signature
        outputs = list(
            graph._create_op_internal(self._name, inputs, attrs=attributes, name="compiled", op_def=signature).outputs
        )
        for output, original in zip(outputs, self._function.graph.outputs, strict=True):
            output.set_shape(original.shape)
            copy_handle_data(original, output)
        return outputs

    def lower(self, inputs: list[Tensor], stage: str) -> str:
        """What XLA makes of the graph. Raises `ValueError` if it cannot compile it."""
        device = eager_tensor(0.0).device
        return self._context.get_compiler_ir(device, None, self._name, inputs, [], stage).decode()

    def call_recorded(self, inputs: list[Tensor]) -> list[Tensor]:
        """Call where a gradient tape can see it."""
        if self._differentiable is None:
            self._differentiable = concrete_function.ConcreteFunction(self._function)
        with exact_arithmetic():
            if not self._count:
                return self.run(inputs, device_name())
            return tf.nest.flatten(self._differentiable._call_flat(inputs, []))


@contextlib.contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Two of Grappler's passes turn `(x + C) - C` into `x`, and its fused `relu` turns NaN into 0."""
    eager = context.context()
    saved = eager.function_call_options
    try:
        eager.function_call_options = _exact_options(saved.executor_type, saved.config_proto_serialized)
        yield
    finally:
        eager.function_call_options = saved


@functools.lru_cache(maxsize=16)
def _exact_options(executor: str | None, serialised: bytes) -> object:
    config = tf.compat.v1.ConfigProto.FromString(serialised)
    rewrites = config.graph_options.rewrite_options
    rewrites.constant_folding = rewrites.arithmetic_optimization = rewrites.remapping = rewrites.OFF
    return context.FunctionCallOptions(executor, config)


@contextlib.contextmanager
def with_signature(graph: Graph, inputs: list[Tensor], outputs: list[Tensor]) -> Iterator[Graph]:
    """View a finished graph with other inputs and outputs."""
    saved = graph.inputs, graph.outputs, graph.structured_outputs
    graph.inputs, graph.outputs, graph.structured_outputs = inputs, outputs, outputs
    try:
        yield graph
    finally:
        graph.inputs, graph.outputs, graph.structured_outputs = saved


def distribution_context() -> object:
    """What a trace made under a strategy's scope depends on."""
    stack = default_graph()._distribution_strategy_stack
    if not stack:
        return None
    # Each replica runs on a device of its own.
    return weakref.ref(stack[-1].strategy), stack[-1].replica_context is None, device_name()


@contextlib.contextmanager
def running_functions_eagerly() -> Iterator[None]:
    """As `tf.config.run_functions_eagerly`, without its warning about `tf.data`."""
    saved, eager_function_run.RUN_FUNCTIONS_EAGERLY = eager_function_run.RUN_FUNCTIONS_EAGERLY, True
    try:
        yield
    finally:
        eager_function_run.RUN_FUNCTIONS_EAGERLY = saved


def device_name() -> str:
    """That of the enclosing `tf.device`, if there is one."""
    return context.context().device_name


def summary_settings() -> tuple[object, ...]:
    """The default writer, step and condition. They are compared by identity, since some may be tensors."""
    state = summary_ops_v2._summary_state
    return state.writer, state.step, state.is_recording


def intercepting_scopes() -> tuple[object, ...]:
    """What changes the meaning of every op or variable: `enable_check_numerics`, and Keras's `StatelessScope`."""
    return keras_global("stateless_scope"), *context._context._thread_local_data.op_callbacks


def keras_global(name: str) -> object:
    keras = sys.modules.get("keras.src.backend.common.global_state")
    return keras and vars(keras.GLOBAL_STATE_TRACKER).get(name)


def is_asynchronous() -> bool:
    # The Python wrapper of an executor waits when it is dropped, where an error can only be printed.
    executor = pywrap_tfe.TFE_ContextGetExecutorForThread(context.context()._handle)
    answer = pywrap_tfe.TFE_ExecutorIsAsync(executor)
    pywrap_tfe.TFE_DeleteExecutor(executor)
    return answer


def wait_if_asynchronous() -> None:
    """Raises the error of any op that is still under way."""
    # Ops on another job of a cluster are only queued.
    if context.context()._server_def is not None or is_asynchronous():
        context.context().sync_executors()


def random_seed() -> int | None:
    return context.global_seed()


def random_seeding() -> object:
    """An object that each call of `tf.random.set_seed` replaces."""
    return getattr(context.context(), "_rng", None)


def annotate(error: tf.errors.OpError, text: str) -> None:
    error._message += text


def captured_inputs(graph: Graph) -> list[Tensor]:
    return graph.external_captures + tf.nest.flatten([c() for c in graph.deferred_external_captures], True)


def captured_from(tensor: Tensor) -> Tensor | None:
    """The tensor of an enclosing graph that `tensor` stands for."""
    is_input = tensor.op.type in ("Placeholder", "Const") and tensor.graph.building_function
    return next((outer for outer, inner in tensor.graph.captures if inner is tensor), None) if is_input else None


def home_of(handle: Tensor | None) -> str | None:
    """The device of the variable that an input stands for. None if it is not an input."""
    while handle is not None and type(handle) is SymbolicTensor and not hasattr(handle, "lives_on"):
        handle = captured_from(handle)
    return None if handle is None else getattr(handle, "lives_on", handle.device)


def eager_tensor(value: object, dtype: tf.DType | None = None) -> Tensor:
    return constant_op.convert_to_eager_tensor(value, context.context(), dtype)


def number_tensor(number: object, dtype: int | None = None) -> Tensor:
    """As `eager_tensor`, and several times as quick, once any op has run. `dtype` is a dtype's number."""
    return EagerTensor(number, None, dtype)


def host_tensor(array: np.ndarray | np.generic) -> Tensor:
    """As `eager_tensor`, less the time that it takes to place it on the current device."""
    context.context().ensure_initialized()
    # A tensor shares an aligned array's memory, which its owner may fill again.
    return EagerTensor(array.copy(), None, None)


def eager_op(kind: str, tensor: Tensor, *indices: tuple) -> Tensor:
    """Run an op that has one output and needs no attribute, with none of the Python wrapper's overhead."""
    return pywrap_tfe.TFE_Py_FastPathExecute(context.context(), kind, None, tensor, *map(_index_tensor, indices))


_index_tensor = functools.lru_cache(maxsize=4096)(eager_tensor)


def run_op(op: Operation, inputs: list[Tensor]) -> list[Tensor]:
    """Run one graph op eagerly."""
    if op.type == "Const":
        return [eager_tensor(tf.make_ndarray(op.get_attr("value")), op.outputs[0].dtype)]
    attributes = []
    for attribute in op.op_def.attr:
        value = op.get_attr(attribute.name)
        attributes += [attribute.name, tf.TensorShape(value) if attribute.type == "shape" else value]
    return executor(op.type, tuple(attributes), len(op.outputs))(inputs, device_name())


def binder(function: BaseFunction) -> Callable[[tuple, dict], tuple[tuple, dict]]:
    """What binds and casts a call's arguments to a function's input signature, or raises `TypeError`."""
    function_type, defaults = function._function_type, function._default_values

    def bind(args: tuple, kwargs: dict) -> tuple[tuple, dict]:
        bound = function_type_utils.canonicalize_function_inputs(args, kwargs, function_type, defaults)
        return bound.args, bound.kwargs

    return bind


# Values


def runs_python(dataset: tf.data.Dataset) -> bool:
    """Whether it has a generator or a `py_function`, in any of its stages."""
    graphs = [wrapper.function.graph for wrapper in dataset._functions()]
    definitions = [function.cached_definition for graph in graphs for function in graph._functions.values()]
    kinds = [op.type for graph in graphs for op in graph.get_operations()]
    kinds += [node.op for definition in definitions for node in definition.node_def]
    return any("PyFunc" in kind for kind in kinds) or any(map(runs_python, dataset._inputs()))


def type_spec(composite: Any) -> tf.TypeSpec:
    return composite._type_spec


def component_specs(spec: tf.TypeSpec) -> list[tf.TensorSpec]:
    return tf.nest.flatten(spec, expand_composites=True)


def empty_list(element_shape: Tensor, spec: tf.TensorSpec) -> Tensor:
    handle = list_ops.empty_tensor_list(element_shape, spec.dtype)
    list_ops._set_handle_data(handle, spec.shape, spec.dtype)
    return handle


def flow_of(array: tf.TensorArray) -> Tensor:
    return array._implementation._flow


def set_flow(array: tf.TensorArray, flow: Tensor) -> None:
    array._implementation._flow = flow


def is_graph_array(array: tf.TensorArray) -> bool:
    return isinstance(array._implementation, tensor_array_ops._GraphTensorArrayV2)


def eager_items(array: tf.TensorArray) -> list[Tensor | None]:
    return array._implementation._tensor_array


class ArrayKind(NamedTuple):
    """What a `TensorArray` keeps for life, under the names of its constructor."""

    dtype: tf.DType
    dynamic_size: bool
    infer_shape: bool


def array_kind(array: tf.TensorArray) -> ArrayKind:
    return ArrayKind(array.dtype, bool(array.dynamic_size), bool(array._infer_shape))


def forget_size(array: tf.TensorArray) -> None:
    array._implementation._size = None


def graph_array(kind: ArrayKind, size: int | None, element_shape: tf.TensorShape, flow: Tensor) -> tf.TensorArray:
    array = object.__new__(tf.TensorArray)
    inner = array._implementation = tensor_array_ops._GraphTensorArrayV2(**kind._asdict(), flow=flow)
    inner._size, inner._element_shape = size, [element_shape]
    return array


def static_size(array: tf.TensorArray) -> int | None:
    size = array._implementation._size
    size = None if array.dynamic_size or size is None else tf.get_static_value(size)
    return None if size is None else int(size)


def settled(value: object) -> object:
    """What `assign` returns is tied to the graph that made it. Return a plain view of the same variable."""
    if not isinstance(value, resource_variable_ops._UnreadVariable):
        return value
    return resource_variable_ops.BaseResourceVariable(
        value.trainable,
        value.shape,
        value.dtype,
        value._handle,
        unique_id=value._unique_id,
        handle_name=value._handle_name,
    )


def unwrapped(container: Any) -> Any:
    """The real container behind a wrapper of `tf.Module`'s."""
    if type(container) in (data_structures._DictWrapper, data_structures._TupleWrapper):
        return container.__wrapped__
    return container._storage if type(container) is ListWrapper else container


def is_wrapper(value: object) -> bool:
    return type(value) in (ListWrapper, data_structures._DictWrapper)


def accept_changes(wrapper: Any) -> None:
    """A wrapper that finds its container changed behind its back refuses to be saved in a checkpoint."""
    if type(wrapper) is ListWrapper:
        wrapper._last_wrapped_list_snapshot = list(wrapper._storage)
    elif wrapper is not None:
        wrapper._self_last_wrapped_dict_snapshot = dict(wrapper.__wrapped__)


def keras_mask(value: Any) -> Tensor | None:
    """The mask that Keras has attached to a tensor, if it is over the leading axes, as Keras's own are."""
    mask: Any = getattr(value, "_keras_mask", None)
    is_usual = isinstance(mask, tf.Tensor) and mask.dtype == tf.bool and mask.shape.rank and value.shape.rank
    return mask if is_usual and value.shape[: mask.shape.rank].is_compatible_with(mask.shape) else None


def with_keras_mask(tensor: Tensor, mask: Tensor) -> Tensor:
    tensor._keras_mask = mask
    return tensor


def attachments(tensor: Tensor) -> dict[str, Tensor]:
    """What Keras has left on a tensor: its mask, and the logits that it was computed from."""
    found = ((name, getattr(tensor, name, None)) for name in ("_keras_mask", "_keras_logits"))
    return {name: other for name, other in found if isinstance(other, tf.Tensor) and other is not tensor}


def attach(tensor: Tensor, attached: dict[str, Tensor]) -> Tensor:
    for name, other in attached.items():
        setattr(tensor, name, other)
    return tensor


def recomputed_target(function: Any) -> Callable[..., object] | None:
    """The function that `tf.recompute_grad` decorated, if that is what `function` is."""
    inner = custom_gradient_target(function)
    is_recomputed = inner and inner.__qualname__.startswith("recompute_grad.") and hasattr(function, "_tf_decorator")
    return function._tf_decorator.decorated_target if is_recomputed else None


def custom_gradient_target(function: Any) -> Callable[..., object] | None:
    """The function that `tf.custom_gradient` decorated, if that is what `function` is."""
    return function._f if type(function) is custom_gradient.Bind else None
