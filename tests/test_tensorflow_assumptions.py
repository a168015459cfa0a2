"""What we assume of TensorFlow's and Keras's private API. These do not import autoconvert, so a failure is theirs."""

import inspect
import itertools
import types

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, core, record, wrap_function
from tensorflow.python.eager.polymorphic_function import (
    atomic_function,
    concrete_function,
    eager_function_run,
    function_type_utils,
    polymorphic_function,
)
from tensorflow.python.framework import auto_control_deps, constant_op, convert_to_constants, func_graph, ops
from tensorflow.python.ops import (
    cond_v2,
    control_flow_util,
    control_flow_util_v2,
    custom_gradient,
    handle_data_util,
    list_ops,
    resource_variable_ops,
    tensor_array_ops,
    while_v2,
)
from tensorflow.python.saved_model import save_context
from tensorflow.python.trackable import data_structures

c = tf.constant
SCALAR = tf.TensorSpec([])
XLA = {"_XlaMustCompile": True, "_noinline": True}
BaseFunction = tf.__internal__.function.Function


def new_graph():
    return func_graph.FuncGraph("assumed")


def traced(function, *specs):
    return tf.function(function, autograph=False).get_concrete_function(*specs).graph


def registered(graph, attributes=None):
    return atomic_function.from_func_graph(f"assumed_{ops.uid()}", graph, attributes or {})


def execute(name, inputs, attributes=(), count=1):
    eager = context.context()
    eager.ensure_initialized()
    return pywrap_tfe.TFE_Py_Execute(eager._handle, eager.device_name, name, inputs, attributes, count)


def only(graph, kind):
    (op,) = [op for op in graph.get_operations() if op.type == kind]
    return op


def parameters(function):
    return list(inspect.signature(function).parameters)


def branching(x):
    return tf.cond(x > 0, lambda: x * 2, lambda: -x)


# Building graphs


def test_graphs_that_share_a_table_of_names_never_repeat_one():
    first, second = new_graph(), new_graph()
    second._names_in_use = first._names_in_use
    assert first.unique_name("op") != second.unique_name("op")


@pytest.mark.parametrize("kind", ["CondBranchFuncGraph", "WhileCondFuncGraph", "WhileBodyFuncGraph"])
def test_a_subgraph_takes_its_parents_collections_and_device(kind):
    with new_graph().as_default() as outer, tf.device("CPU:0"):
        name = control_flow_util_v2.unique_fn_name("cond_", "true")
        inner = getattr(control_flow_util_v2, kind)(name, collections=outer._collections)
        with inner.as_default():
            assert "CPU:0" in c(1.0).device
    assert inner._collections is outer._collections


def test_creating_an_op_captures_outer_tensors():
    with new_graph().as_default():
        outside = tf.compat.v1.placeholder(tf.float32, [])
        with new_graph().as_default() as inner:
            op = inner._create_op_internal("Neg", [outside], attrs={"T": AttrValue(type=1)}, name="negated")
    assert inner.external_captures[0] is outside and inner.internal_captures[0] is op.inputs[0]


def test_a_function_brings_its_functions_at_every_depth():
    # `_add_function_recursive` goes down one level only, so a function's children must include their own.
    innermost = tf.function(branching, autograph=False)
    graph = traced(tf.function(lambda x: innermost(x), autograph=False).__call__, SCALAR)
    other = new_graph()
    other._add_function_recursive(graph._get_function(only(graph, "PartitionedCall").get_attr("f").name))
    assert set(other._functions) == set(graph._functions) and len(other._functions) == 4


def test_a_call_leads_to_the_graph_that_it_runs():
    inner = tf.function(lambda x: -x, autograph=False)
    graph = traced(lambda x: inner(x), SCALAR)
    assert only(graph._get_function(only(graph, "PartitionedCall").get_attr("f").name).graph, "Neg")


def test_control_dependencies_can_be_added_after_the_ops():
    variable = tf.Variable(0.0)
    with new_graph().as_default() as graph:
        first, second = (variable.assign(value, read_value=False) for value in (1.0, 2.0))
        with auto_control_deps.AutomaticControlDependencies() as dependencies:
            dependencies._n_operations = 0
    assert second.control_inputs == [first] and dependencies.ops_which_must_run == {first, second}
    assert not dependencies.collective_manager_ids_used and graph.control_outputs == []


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_flag_on_the_graph_makes_tf_cond_order_its_effects(is_ordered):
    variable = tf.Variable(0.0)

    def arm():
        variable.assign(1.0)
        return c(0)

    with new_graph().as_default() as graph:
        assert graph._add_control_dependencies is False
        graph._add_control_dependencies = is_ordered
        tf.cond(tf.compat.v1.placeholder(tf.bool, []), arm, arm)
    assert bool(only(graph, "If")._true_graph.control_outputs) is is_ordered


def test_a_graph_notes_the_variables_that_it_reads():
    variable = tf.Variable(1.0)
    with new_graph().as_default() as graph:
        variable.read_value()
    graph.variables = graph._watched_variables
    assert any(found is variable for found in graph.variables)


def test_parameters_of_the_builders_that_are_passed_by_position():
    assert parameters(cond_v2._build_cond)[:7] == (
        "pred true_graph false_graph true_inputs false_inputs building_gradient add_identities".split()
    )
    assert parameters(while_v2._build_while_op) == (
        "loop_vars cond_graph body_graph output_shapes parallel_iterations name num_original_outputs".split()
    )
    assert (
        parameters(resource_variable_ops.BaseResourceVariable.__init__)[1:5] == "trainable shape dtype handle".split()
    )


def test_building_an_if_unites_the_captures_of_its_arms():
    def f(condition, x, y):
        arms = [control_flow_util_v2.CondBranchFuncGraph(f"arm_{ops.uid()}") for _ in range(2)]
        for arm, tensor in zip(arms, (x, y)):
            with arm.as_default():
                arm.outputs, arm.structured_outputs = [result := -tensor], [result]
        captures = [arm.external_captures for arm in arms]
        return cond_v2._build_cond(condition, *arms, *captures, False, add_identities=False, name="cond")

    function = tf.function(f, autograph=False)
    assert [float(function(c(which), c(1.0), c(2.0))[0]) for which in (True, False)] == [-1, -2]


def test_a_loop_or_branch_is_stateful_if_an_op_in_it_is():
    variable = tf.Variable(1.0)
    graph = traced(lambda x: tf.while_loop(lambda x: x < 9, lambda x: [branching(x) + variable], [x]), SCALAR)
    loop = only(graph, "While")
    assert loop._is_stateful and not only(loop._body_graph, "StatelessIf")._is_stateful


def test_a_gradient_adds_to_a_loop_in_place_and_keeps_its_outputs_names():
    def f(x):
        (y,) = tf.while_loop(lambda x: x < 9, lambda x: [x * x], [x])
        loop = only(y.graph, "StatelessWhile")
        names = [tensor.name for tensor in loop.outputs]
        tf.gradients(y, x)
        assert [tensor.name for tensor in loop.outputs][: len(names)] == names
        assert len(names) < len(loop.outputs) == len(loop._body_graph.outputs) == len(loop.inputs)

    traced(f, SCALAR)


def test_the_failing_arm_of_an_assert_is_known_by_its_name():
    graph = traced(lambda x: tf.Assert(x > 0, [x]) and None, SCALAR)
    assert "AssertGuard_false" in only(graph, "If")._false_graph.name


def test_an_ops_inputs_can_be_changed_after_it_is_made():
    with new_graph().as_default():
        old, new, earlier = c(1.0), c(2.0), tf.no_op()
        op = (-old).op
    op._update_input(0, new)
    op._add_control_inputs([earlier])
    assert op.inputs[0] is new and old.consumers() == [] and op.control_inputs == [earlier]


def test_a_value_captured_at_call_time_is_listed_as_a_function():
    counter = itertools.count()
    with new_graph().as_default() as graph:
        inside = graph.capture_call_time_value(lambda: c(next(counter)), tf.TensorSpec([], tf.int32))
    (closure,) = graph.deferred_external_captures
    first, second = tf.nest.flatten([closure(), closure()])
    assert graph.deferred_internal_captures[0] is inside and first < second


def test_the_xla_context_is_entered_only_if_asked_for():
    for is_compiled in (None, True):
        with new_graph().as_default() as graph, polymorphic_function.OptionalXlaContext(is_compiled):
            assert control_flow_util.GraphOrParentsInXlaContext(graph) is bool(is_compiled)


# Variables


def test_the_creator_of_highest_priority_is_asked_first():
    def f():
        with ops.get_default_graph()._variable_creator_scope(lambda create, **keywords: "ours", priority=200):
            with tf.variable_creator_scope(lambda create, **keywords: "the user's"):
                assert tf.Variable(1.0) == "ours"

    traced(f)


def test_an_anonymous_variable_is_new_on_each_run():
    @tf.function(autograph=False)
    def f():
        handle = resource_variable_ops._variable_handle_from_shape_and_dtype(
            [], tf.float32, context.anonymous_name(), "local", graph_mode=True
        )
        existed = tf.raw_ops.VarIsInitializedOp(resource=handle)
        tf.raw_ops.AssignVariableOp(resource=handle, value=1.0)
        return existed

    assert not f() and not f()


def test_a_handle_tells_its_variables_shape_and_dtype():
    handle = tf.Variable([1.0, 2.0]).handle
    with new_graph().as_default():
        copy = tf.compat.v1.placeholder(tf.resource, [])
        handle_data_util.copy_handle_data(handle, copy)
    for data in (handle._handle_data, handle_data_util.get_resource_handle_data(copy)):
        (entry,) = data.shape_and_type
        assert data.is_set and tf.TensorSpec(entry.shape, entry.dtype) == tf.TensorSpec([2])


def test_assign_returns_a_view_of_the_same_handle():
    variable = tf.Variable(1.0)
    view = variable.assign(2.0)
    assert type(view) is resource_variable_ops._UnreadVariable and isinstance(view._handle_name, str)
    assert view._handle is variable.handle and view._unique_id == variable._unique_id


def test_freezing_a_bare_graph_turns_variables_into_constants():
    variable = tf.Variable(3.0)
    function = concrete_function.ConcreteFunction(registered(traced(lambda x: x * variable, SCALAR)))
    graph = convert_to_constants.convert_variables_to_constants_v2(function, lower_control_flow=False).graph
    assert [tensor.dtype for tensor in graph.inputs] == [tf.float32]


# Running graphs


def test_a_function_runs_by_name_for_as_long_as_its_object_lives():
    function = registered(traced(lambda x: -x, SCALAR))
    name = function.name.decode()
    assert float(execute(name, [c(1.0)])[0]) == -1
    del function
    assert not context.context().has_function(name)


def test_a_function_keeps_the_signature_that_its_graph_had_when_it_was_made():
    graph = traced(lambda x: [-x, x * 2], SCALAR)
    saved, graph.outputs, graph.structured_outputs = graph.outputs, graph.outputs[1:], graph.outputs[1:]
    function = registered(graph)
    graph.outputs = graph.structured_outputs = saved
    assert float(execute(function.name, [c(3.0)])[0]) == 6


def test_a_failing_kernel_raises_an_op_error_that_names_its_node():
    function = registered(traced(lambda x: tf.debugging.check_numerics(x, "bad", name="culprit"), SCALAR))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\{\{node culprit\}\}"):
        execute(function.name, [c(np.nan)])
    assert issubclass(core._NotOkStatusException, Exception) and callable(core._status_to_exception)


def test_an_errors_message_can_be_extended():
    error = tf.errors.InvalidArgumentError(None, None, "first")
    error._message += " second"
    assert str(error) == error.message == "first second"


def test_call_options_turn_off_grapplers_regrouping():
    function = registered(traced(lambda x: (x + 1e8) - 1e8, SCALAR))
    usual = context.context().function_call_options
    config = tf.compat.v1.ConfigProto.FromString(usual.config_proto_serialized)
    rewrites = config.graph_options.rewrite_options
    rewrites.constant_folding = rewrites.arithmetic_optimization = rewrites.OFF
    options = context.FunctionCallOptions(usual.executor_type, config).as_attrs()
    assert float(execute(function.name, [c(1.0)], tuple(itertools.chain(*options.items())))[0]) == 0


def test_a_flat_call_is_recorded_with_its_captures_passed_as_inputs():
    variable = tf.Variable(3.0)
    function = concrete_function.ConcreteFunction(registered(traced(lambda x: x * variable, SCALAR)))
    assert not record.could_possibly_record()
    with tf.GradientTape() as tape:
        assert record.could_possibly_record()
        y = function._call_flat([c(2.0), variable.handle], [])
    assert float(tape.gradient(y, variable)) == 2


def test_an_op_named_after_a_compiled_function_runs_under_xla():
    # Only XLA has a kernel for this op.
    function = registered(traced(lambda x: gen_xla_ops.xla_optimization_barrier([x])[0], SCALAR), XLA)

    @tf.function(autograph=False)
    def f(x):
        x.graph._add_function_recursive(function)
        signature, attributes = function.cached_definition.signature, {name: AttrValue(b=True) for name in XLA}
        return x.graph._create_op_internal(signature.name, [x], attrs=attributes, op_def=signature).outputs[0]

    assert float(f(c(2.0))) == 2


def test_lowering_raises_value_error_for_what_xla_lacks():
    def lowered(body):
        function, x = registered(traced(body, SCALAR), XLA), c(1.0)
        return context.context().get_compiler_ir(x.device, None, function.name.decode(), [x], [], "hlo")

    assert b"negate" in lowered(lambda x: -x)
    with pytest.raises(ValueError):
        lowered(lambda x: tf.strings.length(tf.strings.as_string(x)))


def test_xla_moves_a_block_back_to_fit():
    @tf.function(jit_compile=True, autograph=False)
    def f(x, start):
        return gen_xla_ops.xla_dynamic_slice(x, start, [2]), gen_xla_ops.xla_dynamic_update_slice(x, -x[:2], start)

    assert [tensor.numpy().tolist() for tensor in f(c([1, 2, 3]), c([9]))] == [[2, 3], [1, -1, -2]]


def test_a_barrier_keeps_xla_from_cancelling_constants():
    @tf.function(jit_compile=True, autograph=False)
    def f(x):
        first, second = (gen_xla_ops.xla_optimization_barrier([c(1e8)])[0] for _ in range(2))
        return (x + first) - second

    assert float(f(c(1.0))) == 0


def test_a_graphs_op_runs_eagerly_with_its_own_attributes():
    op = only(traced(lambda x: tf.reduce_sum(x, 0, keepdims=True), tf.TensorSpec([2])), "Sum")
    attributes = tuple(item for attr in op.op_def.attr for item in (attr.name, op.get_attr(attr.name)))
    assert execute("Sum", [c([1.0, 2.0]), c(0)], attributes)[0].numpy().tolist() == [3]


def test_the_fast_path_infers_type_attributes():
    padded = pywrap_tfe.TFE_Py_FastPathExecute(context.context(), "Pad", None, c([1.0]), c([[0, 1]]))
    assert padded.numpy().tolist() == [1, 0]


def test_an_eager_tensor_can_be_made_and_inspected_while_a_graph_is_built():
    with new_graph().as_default():
        tensor = constant_op.convert_to_eager_tensor(((1, 2),), context.context(), None)
        assert type(c(1)) is ops.SymbolicTensor
    assert type(tensor) is ops.EagerTensor and tensor._numpy_internal().tolist() == [[1, 2]]
    assert tensor._shape_tuple() == (1, 2) and tensor._datatype_enum() == tf.int32.as_datatype_enum


def test_one_global_makes_functions_run_eagerly(monkeypatch):
    monkeypatch.setattr(eager_function_run, "RUN_FUNCTIONS_EAGERLY", True)
    assert eager_function_run.functions_run_eagerly() and tf.function(lambda: tf.executing_eagerly())()


def test_the_context_holds_the_global_seed():
    saved = context.global_seed()
    tf.random.set_seed(7)
    found = context.global_seed()
    tf.random.set_seed(saved)
    assert found == 7


def test_the_default_graph_knows_the_strategy_and_the_replica():
    strategy = tf.distribute.OneDeviceStrategy("CPU:0")

    def top():
        return ops.get_default_graph()._distribution_strategy_stack[-1]

    assert not ops.get_default_graph()._distribution_strategy_stack
    with strategy.scope():
        assert top().strategy is strategy and top().replica_context is None
    assert strategy.run(lambda: top().replica_context is not None)


# Subclassing `tf.function`


def test_tf_function_leaves_our_attributes_names_free():
    function = tf.function(lambda: None, autograph=False)
    function()
    names = "_target _options _keywords _owner _methods _tracing _concrete_guards dispatcher parameters"
    names += " _pending _instance _call_in_graph _trace_concretely original converted inline"
    assert [name for name in names.split() if hasattr(function, name)] == []


def test_the_signature_is_read_from_what_a_decorator_wraps():
    described = types.MethodType(lambda self, x, y=2.0: None, object())
    forwarder = tf.__internal__.decorator.make_decorator(described, lambda *args, **kwargs: None)
    function = BaseFunction(forwarder, "f", autograph=False, input_signature=[SCALAR, SCALAR])
    bound = function_type_utils.canonicalize_function_inputs(
        (), {"x": 1}, function._function_type, function._default_values
    )
    assert [tensor.numpy() for tensor in bound.args] == [1, 2] and bound.args[0].dtype == tf.float32
    with pytest.raises(TypeError):
        function_type_utils.canonicalize_function_inputs((c(1),), {}, function._function_type, function._default_values)


def test_tracing_options_hold_the_attributes_for_xla():
    def attributes(**keywords):
        return tf.function(lambda: None, **keywords)._generate_tracing_options(lambda: None, None).attributes

    assert attributes() == {} and attributes(jit_compile=True) == XLA


def test_clearing_the_cache_makes_a_function_trace_again():
    traces = []
    function = tf.function(lambda: traces.append(1), autograph=False)
    function()
    function._function_cache.clear()
    function()
    assert len(traces) == 2


def test_saving_asks_the_methods_that_we_override(tmp_path):
    asked = set()

    class Spy(BaseFunction):
        def _list_all_concrete_functions(self):
            asked.add(("list", save_context.in_save_context()))
            return super()._list_all_concrete_functions()

        def _get_concrete_function_garbage_collected(self, *args, **kwargs):
            asked.add(("trace", save_context.in_save_context()))
            return super()._get_concrete_function_garbage_collected(*args, **kwargs)

    module = tf.Module()
    module.f = Spy(lambda x: -x, "f", autograph=False)
    module.f.get_concrete_function(SCALAR)
    tf.saved_model.save(module, str(tmp_path))
    assert asked == {("trace", False), ("list", True), ("trace", True)}


def test_a_mirrored_strategy_runs_a_clone_that_calls_python_function():
    class Spy(BaseFunction):
        # Without this mark, the strategy wraps it in a plain function first.
        autograph_info__ = None
        python_function = staticmethod(lambda: c(2))

        def _clone(self, python_function):
            return tf.function(lambda: python_function() * 10, autograph=False)

    assert int(tf.distribute.MirroredStrategy(["CPU:0"]).run(Spy(lambda: c(1), "f", autograph=False))) == 20


# Pruning


def test_pruning_sees_later_ops_and_keeps_only_what_is_fetched():
    variable, graph = tf.Variable(0.0), new_graph()
    whole = wrap_function.WrappedFunction(graph, wrap_function.VariableHolder())
    with graph.as_default():
        x = tf.compat.v1.placeholder(tf.float32, [])
        wanted, _ = (variable.assign_add(step, read_value=False) for step in (1.0, 10.0))
        fetches = [[x * 2, -x], [wanted]]
    pruned = whole.prune([x], fetches)
    pruned._call_flat([c(1.0)], pruned.captured_inputs)
    assert float(variable) == 1 and [tensor.op.type for tensor in pruned.graph.outputs] == ["Mul", "Neg"]


def test_a_wrapped_function_packs_its_outputs_as_its_graph_says():
    graph = traced(lambda x: {"a": -x, "b": None}, SCALAR)
    function = wrap_function.WrappedFunction(graph, wrap_function.VariableHolder())
    assert {"_num_positional_args", "_arg_keywords"} <= set(vars(function)) and not hasattr(function, "specs")
    assert function.function_type.pack_output([tensor := c(1.0)]) == {"a": tensor, "b": None}


# Values


def test_an_eager_array_is_a_list_that_writes_change_in_place():
    array = tf.TensorArray(tf.float32, 2)
    array.write(1, item := c(1.0)).mark_used()
    assert array._implementation._tensor_array == [None, item]


def test_a_graphs_array_can_be_rebuilt_around_its_flow():
    @tf.function(autograph=False)
    def f(x):
        written = tf.TensorArray(tf.float32, 2).write(0, x)._implementation
        assert type(written) is tensor_array_ops._GraphTensorArrayV2 and written._size == 2
        array = object.__new__(tf.TensorArray)
        inner = array._implementation = type(written)(tf.float32, dynamic_size=False, flow=written._flow)
        inner._size, inner._element_shape = 2, [x.shape]
        assert array.stack().shape == [2]
        return array.write(1, -x).stack()

    assert f(c(1.0)).numpy().tolist() == [1, -1]


def test_an_empty_list_can_be_told_the_shape_of_its_items():
    handle = list_ops.empty_tensor_list(c([2]), tf.float32)
    list_ops._set_handle_data(handle, tf.TensorShape([2]), tf.float32)
    assert tf.TensorShape(handle._handle_data.shape_and_type[0].shape) == [2]


def test_a_composite_is_rebuilt_from_its_spec_and_its_tensors():
    ragged = tf.ragged.constant([[1], [2, 3]])
    tensors = tf.nest.flatten(ragged, expand_composites=True)
    assert isinstance(ragged, tf.__internal__.CompositeTensor)
    assert tf.nest.pack_sequence_as(ragged._type_spec, tensors, expand_composites=True).to_list() == [[1], [2, 3]]


def test_a_new_snapshot_lets_a_changed_container_be_saved():
    module, items, table = tf.Module(), [], {}
    module.items, module.table = items, table
    items.append(1)
    table["a"] = 1
    module.items._last_wrapped_list_snapshot = list(items)
    module.table._self_last_wrapped_dict_snapshot = dict(table)
    # These raise if they notice the change.
    assert module.items._trackable_children() == module.table._trackable_children() == {}


def test_tf_module_wraps_a_tuple_that_holds_a_list():
    module = tf.Module()
    module.pair = ([], 1)
    assert type(module.pair) is data_structures._TupleWrapper and type(module.pair.__wrapped__) is tuple


def test_tf_modules_own_attributes_are_known_by_their_prefixes():
    module = tf.Module()
    module.items = [tf.Variable(1.0)]
    assert [name for name in vars(module) if not name.startswith(("_self_", "_name", "_scope_", "_tf_"))] == ["items"]


def test_custom_gradient_returns_an_object_that_holds_the_function():
    function = lambda x: (x, lambda gradient: gradient)
    decorated = tf.custom_gradient(function)
    assert type(decorated) is custom_gradient.Bind and decorated._f is function


def test_recompute_grad_is_a_custom_gradient_that_names_its_function():
    decorated = tf.recompute_grad(function := lambda x: x)
    assert decorated._f.__qualname__.startswith("recompute_grad.")
    assert decorated._tf_decorator.decorated_target is function


def test_an_ops_own_gradient_function_comes_first_and_versions_count_ops():
    with new_graph().as_default() as graph:
        x, version = c(1.0), graph.version
        y = x * x
        graph.get_operations()[version]._gradient_function = lambda op, gradient: [None, None]
        assert tf.gradients(y, x) == [None]


# Keras


def test_keras_keeps_a_mask_in_an_attribute_of_the_tensor():
    layer = tf.keras.layers.Masking()
    with new_graph().as_default():
        assert vars(layer(c([[0.0]])))["_keras_mask"].dtype == tf.bool


def test_keras_keeps_trainable_in_a_private_attribute():
    layer = tf.keras.layers.Dense(1)
    layer.build((1, 1))
    layer.trainable = False
    assert vars(layer)["_trainable"] is False and vars(layer.kernel)["_trainable"] is False


def test_adding_to_a_built_sequential_replaces_its_functional_model():
    model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.ReLU()])
    before = model._functional
    model.add(tf.keras.layers.ReLU())
    assert vars(model)["built"] and model._functional is not before


def test_keras_looks_up_call_on_the_instance():
    layer = tf.keras.layers.ReLU()
    vars(layer)["call"] = lambda inputs: inputs * 10
    assert float(layer(c([1.0]))[0]) == 10


def test_each_set_seed_replaces_the_contexts_generator():
    tf.random.set_seed(1)
    first = context.context()._rng
    tf.random.set_seed(1)
    assert context.context()._rng is not first


def test_variables_and_arrays_keep_their_settings_in_these_attributes():
    variable = tf.Variable(1.0)
    variable._constraint = abs
    assert variable.constraint is abs
    assert not tf.TensorArray(tf.float32, 1, infer_shape=False)._infer_shape
