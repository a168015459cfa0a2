"""The rules of docs/architecture.md, and what we assume of TensorFlow's private API."""

import ast
import graphlib
import os
import pathlib

import tensorflow as tf
from oracle import c

from autoconvert.operators.base import tf_private

PACKAGE = pathlib.Path(__file__).parent.parent / "autoconvert"
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
    for folder, _, names in os.walk(PACKAGE, followlinks=True)
    for path in (pathlib.Path(folder, name) for name in names if name.endswith(".py"))
}


def imports(module):
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ".".join(filter(None, [module.rsplit(".", node.level)[0] if node.level else "", node.module]))
            members = [f"{base}.{alias.name}" for alias in node.names]
            found.update(name if {name, f"{name}.__init__"} & set(FILES) else base for name in members)
    return {f"{name}.__init__" if f"{name}.__init__" in FILES else name for name in found}


def test_no_import_cycles():
    assert set(graphlib.TopologicalSorter({module: imports(module) for module in FILES}).static_order()) >= set(FILES)


def test_layers():
    for module in FILES:
        layer, used = module.split(".")[1], imports(module)
        if layer in ("converters", "operators"):
            assert all(name.split(".")[1] == layer for name in used if name.startswith("autoconvert")), module
        assert layer != "converters" or not any(name.startswith("tensorflow") for name in used), module
        assert module.endswith(("tf_private", "tf_functions", "tf_iterators")) or not any(
            name.startswith("tensorflow.") for name in used
        ), module


def test_folders_of_operators_import_only_those_before_them():
    order = ["base", "state", "graphs", "staging", "datatypes"]
    for module in FILES:
        if (folder := module.split(".")[-2]) in order:
            used = {name.split(".")[2] for name in imports(module) if name.startswith("autoconvert")}
            assert used <= set(order[: order.index(folder) + 1]), module


def test_what_function_inherits():
    function = tf.function(lambda: None)
    names = "_attributes _clone _default_values _function_cache _function_type _generate_tracing_options _jit_compile"
    names += " _get_concrete_function_garbage_collected _list_all_concrete_functions _reduce_retracing"
    assert [name for name in names.split() if not hasattr(function, name)] == []


def test_loops_and_branches_keep_their_graphs_and_loops_count_first():
    def f(x):
        return tf.while_loop(lambda x: x < 9, lambda x: [tf.cond(x > 1, lambda: x * 2, lambda: x + 1)], [x])

    graph = tf.function(f, autograph=False).get_concrete_function(c(1.0)).graph
    (loop,) = [op for op in graph.get_operations() if op.type == "StatelessWhile"]
    _, body = tf_private.subgraphs(loop)
    assert "loop_counter" in loop.inputs[0].name and "maximum_iterations" in loop.inputs[1].name
    assert [len(tf_private.subgraphs(op)) for op in body.get_operations() if op.type == "StatelessIf"] == [2]


def test_small_captures_are_constants_and_inputs_at_once():
    small = c([1.0])
    graph = tf.function(lambda: small + 1).get_concrete_function().graph
    assert [tensor.op.type for tensor in graph.inputs] == ["Const"]


def test_wrappers_of_tf_module_share_the_users_containers():
    module, items, table = tf.Module(), [1], {"a": 1}
    module.items, module.table = items, table
    assert tf_private.unwrapped(module.items) is items and tf_private.unwrapped(module.table) is table
