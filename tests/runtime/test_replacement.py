"""Code that was written for `tf.function`, as libraries write it, works under `convert` in one graph."""

import inspect
import linecache
import logging

import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, assert_same, breaks_met, c

from autoconvert import convert

LIBRARY = """
import uuid
import numpy as np, tensorflow as tf
from tensorflow.python.eager import context

def by_mode(x):
    x = tf.abs(x) + 0 - 0
    if context.context().executing_eagerly():
        return x * 2
    name = str(uuid.uuid4())
    return x * 2 if tf.inside_function() else name

def flatten(x):
    sizes = x.shape.as_list()
    return tf.reshape(x, [-1 if None in sizes else np.prod(sizes)])
"""


@pytest.fixture
def library():
    filename, namespace = "/site-packages/library.py", {"__name__": "library"}
    linecache.cache[filename] = (len(LIBRARY), None, LIBRARY.splitlines(keepends=True), filename)
    exec(compile(LIBRARY, filename, "exec"), namespace)
    return namespace


def test_library_gets_none_for_a_size_that_it_cannot_take_staged(library):
    f = convert(lambda x: library["flatten"](x), [tf.TensorSpec([None, 2])], fullgraph=True)
    assert f(tf.ones([3, 2])).shape == f.get_concrete_function()(tf.ones([3, 2])).shape == [6]


def test_attribute_hook_of_a_configuration_stays_in_the_graph():
    class Configuration:
        aliases = {"width": "units"}
        units = 3

        def __getattribute__(self, name):
            return super().__getattribute__(type(self).aliases.get(name, name))

    configuration = Configuration()
    f = convert(lambda x: x * configuration.width, fullgraph=True)
    assert f(c(2)) == 6
    configuration.units = 5
    assert f(c(2)) == 10


def test_logger_is_a_break_only_while_it_would_write(caplog):
    logger = logging.getLogger("quiet.library")

    @convert
    def f(x):
        logger.info("called")
        return x + 1

    assert f(c(1)) == 2 and not breaks_met(f) and not caplog.messages
    with caplog.at_level(logging.INFO, logger.name):
        assert [f(c(1)), f(c(2))] == [2, 3] and caplog.messages == ["called"] * 2


def test_surface():
    class Scale(tf.Module):
        weight = 2

        def __call__(self, x, shift=0):
            return x * self.weight + shift

    model = convert(Scale(), None, False)
    assert model(c(1)) == model.weight == 2 and inspect.getfullargspec(model).args == ["x", "shift"]


class Settings:
    def __init__(self, scale):
        self.scale = scale

    def __tf_tracing_type__(self, context):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda n: tf.Variable(float(n)), lambda variable: variable.assign_add(1.0) * 2),
        (lambda n: Settings(c(n)), lambda settings: settings.scale * 2),
        (lambda n: tf.ragged.constant([[n], [1, 2]]), lambda rows: tf.reduce_sum(rows)),
    ],
)
def test_like_arguments_share_a_trace(make, use):
    f = convert(use, fullgraph=True)
    assert_same([use(make(n)) for n in range(6)], [f(make(n)) for n in range(6)])
    assert f.experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda variable, own: variable is own,
        lambda variable, own: variable.name,
        lambda variable, own: variable,
        lambda variable, own: (variable.assign_add(1.0), own + 0)[1],
        lambda variable, own: {own.ref(): 1}.get(variable.ref()),
    ],
)
def test_variables_are_told_apart_where_it_matters(use):
    def observe(decorate):
        variables = [tf.Variable(float(n), name=f"v{n}") for n in range(3)]
        own = variables[1]
        f = decorate(lambda variable: use(variable, own))
        return [f(variable) for variable in variables * 2]

    assert_same(observe(lambda function: function), observe(convert))


def test_saved_model_takes_every_call_that_worked(tmp_path):
    module = tf.Module()
    module.inner = convert(lambda x: x * 2)
    module.outer = convert(lambda x, k: module.inner(x) + k)
    for k in range(5):
        module.outer(c(1), k)
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert (loaded.inner(c(2)), loaded.outer(c(2), 4)) == (4, 8)


def test_one_time_build_in_a_concrete_function():
    class Centre:
        def __init__(self):
            self.axis, self.weight, self.done = -1, None, set()

        def __call__(self, x):
            first = tf.gather(x, 0)
            if self.weight is None:
                self.axis, self.weight = self.axis % x.shape.rank, tf.Variable(tf.random.uniform([], 2.0, 2.0))
                self.done.add("build")
            return tf.reduce_sum(x, self.axis) * self.weight + first

    assert convert(Centre()).get_concrete_function(tf.TensorSpec([None]))(c([1.0, 2.0])) == 7


def test_table_of_constants_is_made_once():
    tables = []

    @convert(fullgraph=True)
    def look_up(word):
        if not tables:
            tables.append(tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), -1))
        return tables[0].lookup(word)

    assert (look_up(c("a")), look_up(c("b"))) == (1, -1)


def test_inner_function_that_takes_an_array_for_a_tensor():
    inner = convert(lambda a: tf.reshape(a, [a.shape.num_elements()]))
    assert convert(lambda: inner(np.ones((2, 2))), fullgraph=True)().shape == [4]


@agrees
def test_loop_body_updates_its_own_variable_and_a_callee_uses_autograph(jit):
    def magnitude(x):
        return x if x > 0 else -x

    def body(at, state):
        state["total"] += 1.0
        return at + 1, state

    is_eager = jit(abs) is abs
    convert_helper = (lambda function: function) if is_eager else tf.autograph.to_graph
    return jit(lambda x: tf.while_loop(lambda at, _: at < 3, body, (0, {"total": convert_helper(magnitude)(x)}))[1])(
        c(-2.0)
    )


@agrees
def test_jacobian_under_the_callers_tape(jit):
    x = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        y = jit(lambda x: x**2)(x)
    return tape.jacobian(y, x)


def test_library_that_asks_the_context_for_its_mode_and_then_breaks(library):
    f = convert(lambda x: library["by_mode"](x * 2 + 1))
    assert [f(c(n)) for n in range(6)] == [4 * n + 2 for n in range(6)]
