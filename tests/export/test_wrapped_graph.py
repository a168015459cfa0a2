"""`WrappedGraph`."""

import pytest
import tensorflow as tf
from oracle import assert_values, c

from autoconvert import WrappedGraph

v1 = tf.compat.v1
SCALAR = tf.TensorSpec([], tf.int32)


def shared():
    with v1.variable_scope("shared", reuse=v1.AUTO_REUSE):
        return v1.get_variable("total", [], tf.int32, v1.constant_initializer(3))


def test_functions_share_the_graph_and_its_variables():
    def add(x):
        return shared().assign_add(x) if x > 0 else x

    graph = WrappedGraph()
    adder = graph.wrap_function(add, [SCALAR])
    reader = graph.wrap_function(lambda: (shared(), tf.Variable(tf.ones(2)) * 2), [], name="read")
    assert [adder(c(2)), adder(-1), adder(4)] == [5, -1, 9]
    assert_values(reader(), (9, [2.0, 2.0]))
    assert graph.functions == {"add": adder, "read": reader}
    assert_values(graph.variables, [9, [1.0, 1.0]])


def test_stateful_op_runs_only_if_needed_and_before_variables_are_read():
    def f(x):
        total = shared()
        total.assign_add(100)
        return {"value": total, "op": total.assign_add(x).op, "nested": [None, x + 1]}

    function = WrappedGraph().wrap_function(f, [SCALAR])
    assert_values([function(1), function(1)], [{"value": value, "op": None, "nested": [None, 2]} for value in (4, 5)])


def test_nested_signature_without_variables():
    def f(pair, table):
        total = pair[0]
        while total < table["limit"]:
            total += pair[1]
        return total

    function = WrappedGraph().wrap_function(f, [(SCALAR, SCALAR), {"limit": SCALAR}])
    assert function((1, 3), {"limit": 9}) == tf.function(lambda: function((1, 3), {"limit": 9}))() == 10
    for bad in [((1, 3),), ((1, 3.5), {"limit": 9}), (1, {"limit": 9}), ((1, [3]), {"limit": 9})]:
        with pytest.raises(TypeError):
            function(*bad)


def test_staged_raise_runs():
    def f(x):
        assert x > 0
        return x

    with pytest.raises(tf.errors.InvalidArgumentError, match="AssertionError"):
        WrappedGraph().wrap_function(f, [SCALAR])(0)


def test_initial_value_cannot_be_an_argument():
    with pytest.raises(ValueError, match="created once"):
        WrappedGraph().wrap_function(lambda x: tf.Variable(x), [SCALAR])
