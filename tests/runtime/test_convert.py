"""`convert` stands in for `tf.function`."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_agrees, assert_same, assert_values, c

import autoconvert
from autoconvert import ConversionError, convert


def halve(x, times=1):
    """Halve while positive."""
    for _ in range(times):
        if x > 0:
            x = x / 2
    return x


class Halver:
    factor = 2.0

    @convert
    def method(self, x):
        return x / self.factor if x > 0 else x

    @classmethod
    @convert
    def class_method(cls, x):
        return x / cls.factor if x > 0 else x

    @convert
    @staticmethod
    def static_method(x):
        return halve(x)

    @convert(input_signature=[tf.TensorSpec([])])
    def with_signature(self, x):
        return halve(x)

    def __call__(self, x):
        return x / 2 if x > 0 else x


def test_is_a_real_tf_function():
    f = convert(halve)
    assert isinstance(f, tf.types.experimental.PolymorphicFunction)
    assert (f.__name__, f.__doc__, f.python_function) == ("halve", "Halve while positive.", halve)
    concrete = f.get_concrete_function(tf.TensorSpec([]))
    assert concrete(c(4.0)) == f(c(4.0)) == f(x=c(4.0)) == 2
    assert "StatelessIf" in [op.type for op in concrete.graph.get_operations()]
    assert f.experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: convert(lambda x: x / 2 if x > 0 else x),
        lambda: Halver().method,
        lambda: Halver.class_method,
        lambda: Halver().static_method,
        lambda: Halver().with_signature,
        lambda: convert(Halver()),
        lambda: convert(Halver().__call__),
        lambda: convert(functools.partial(halve, times=1)),
        lambda: convert(jit_compile=True)(halve),
        lambda: convert(
            halve, reduce_retracing=True, experimental_autograph_options=tf.autograph.experimental.Feature.ALL
        ),
        lambda: tf.function(convert(halve)),
        lambda: convert(tf.function(halve)),
        lambda: convert(lambda x: tf.function(halve)(x)),
        lambda: convert(convert(halve)),
    ],
)
def test_every_kind_of_callable(make):
    f = make()
    assert [f(c(4.0)), f(c(-4.0))] == [2, -4]


def test_library_function():
    assert convert(tf.add)(c(1), c(2)) == 3


def test_gradient_through_a_call():
    weight = tf.Variable(3.0)
    f = convert(lambda x: halve(x * weight))
    f.get_concrete_function(c(1.0))
    for _ in range(2):
        x = c(2.0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        assert tape.gradient(y, [x, weight]) == [1.5, 1.0]


def test_input_signature_casts_checks_and_traces_once():
    f = convert(
        lambda xs, table: tf.reduce_sum(xs) + table["b"],
        [tf.TensorSpec([None]), {"a": tf.TensorSpec([None]), "b": tf.TensorSpec([])}],
    )
    table = {"b": c(1.0), "a": c([1.0])}
    assert [f([1, 2], table), f(np.ones(3), table), f(c([5.0]), table=table)] == [4, 4, 6]
    assert f.experimental_get_tracing_count() == 1
    for bad in (c([[1.0]]), c([1])):
        with pytest.raises(TypeError):
            f(bad, table)


def test_new_lengths_cause_no_storm_of_traces():
    f = assert_agrees(lambda xs: sum(xs) / len(xs), *[(tf.ones(length),) for length in range(1, 12)])
    assert f.experimental_get_tracing_count() == 3


def test_arguments_that_are_equal_but_differ():
    assert_agrees(lambda x: str(x), (1,), (1.0,), (True,), (0.0,), (-0.0,), (float("nan"),), (None,), (b"1",))


def python_values(n):
    return 1, 0.5, True, "a", None, int(n) * 2**40, float(n) / 3, bool(n > 1), f"{int(n)}", np.arange(2), np.float32(1)


def test_python_results_are_python_values():
    want, got = python_values(c(2)), convert(python_values, fullgraph=True)(c(2))
    assert list(map(type, got)) == list(map(type, want)) and got[:9] == want[:9]


def test_graphs_that_others_run_give_tensors():
    f = lambda n: (1, float(n), np.arange(2))
    for results in (convert(f).get_concrete_function(c(2))(c(2)), convert(f, jit_compile=True)(c(2))):
        assert [result.dtype for result in results] == [tf.int32, tf.float32, tf.int64]


def test_run_functions_eagerly():
    tf.config.run_functions_eagerly(True)
    try:
        assert convert(lambda x: x.numpy() + 1)(c(1)) == 2
    finally:
        tf.config.run_functions_eagerly(False)


def test_recursive_false_leaves_callees_alone():
    with pytest.raises(ConversionError, match="not converted"):
        convert(lambda x: halve(x), recursive=False, fullgraph=True)(c(1.0))


@pytest.mark.parametrize("mark", [autoconvert.do_not_convert, tf.autograph.experimental.do_not_convert])
def test_do_not_convert(mark):
    marked = mark(halve)
    assert convert(lambda x: marked(8.0) + x)(c(1.0)) == 5
    with pytest.raises(ConversionError, match="not converted"):
        convert(lambda x: marked(x), fullgraph=True)(c(1.0))


def test_concrete_function_is_traced_again_when_its_state_has_changed():
    halver = Halver()
    assert halver.method.get_concrete_function(c(1.0))(c(8.0)) == 4
    halver.factor = 4.0
    assert halver.method.get_concrete_function(c(1.0))(c(8.0)) == 2


def test_staged_raise_in_a_graph_that_others_run():
    @convert
    def f(x):
        if x < 0:
            raise ValueError(f"got {int(x)}")
        return x

    with pytest.raises(ValueError, match="^got -3$"):
        f(c(-3))
    for other in (f.get_concrete_function(c(0)), tf.function(lambda x: f(x))):
        assert_values(other(c(1)), 1)
        with pytest.raises(tf.errors.InvalidArgumentError, match="got -3"):
            other(c(-3))


def test_not_callable():
    with pytest.raises(TypeError, match="callable"):
        convert(3)


def test_one_bad_call_does_not_fix_the_shapes_of_later_ones():
    f = convert(lambda x, y: x + y)
    for size in (1, 2, 3):
        f(tf.ones([size, 2]), tf.ones(2))
    with pytest.raises(tf.errors.InvalidArgumentError):
        f(tf.ones([4, 2]), tf.ones(3))
    for size in (5, 6):
        f(tf.ones([size, 3]), tf.ones(3))
    traces = f.experimental_get_tracing_count()
    assert_same([f(tf.ones([7, 3]), tf.ones(3)), f.experimental_get_tracing_count()], [2 * tf.ones([7, 3]), traces])
