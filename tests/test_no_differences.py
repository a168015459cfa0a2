"""Where a graph alone would differ from eager execution, a guard, a check or a break makes up for it."""

import functools
import types
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, c, raised_or_returned

from autoconvert import ConversionError, convert


def test_guards_of_large_containers_hold_when_other_items_change():
    words, ids, seen = list(range(100)), dict.fromkeys(range(100)), set(range(100))
    holder, table = types.SimpleNamespace(words=words), np.zeros((10**5, 4))
    f = convert(lambda x: x + words[5] + holder.words[-1] + len(ids) + (7 in seen) + table.shape[0], fullgraph=True)
    for value in range(6):
        words[20] = ids[3] = table[value] = value
        seen.add(200 + value)
        assert f(c(0)) == 5 + 99 + 100 + 1 + 10**5
    assert f.experimental_get_tracing_count() == 1


@agrees_with_breaks
def test_guards_of_large_containers_see_the_fact_that_was_read(jit):
    words, ids, seen = [[at] for at in range(100)], dict.fromkeys(range(100)), set(range(100))
    f = jit(lambda x: x + (words[5] + [1])[0] + 10 * len(ids) + 1000 * (7 in seen))
    changes = [lambda: words[5].insert(0, 9), ids.popitem, lambda: seen.remove(7), words.reverse]
    return [(f(c(0)), change())[0] for change in changes], f(c(0))


@agrees
def test_instance_gets_its_own_attribute_only_on_the_path_that_sets_it(jit):
    class Counter:
        count = 0.5

    @jit
    def bump(counter, x):
        if x > 0:
            counter.count += 1
        return counter.count

    counter = Counter()
    return [(bump(counter, c(x)), dict(vars(counter))) for x in (0, 1, 1)]


@agrees_with_breaks
def test_list_that_a_loop_may_replace_stays_the_callers(jit):
    holder = types.SimpleNamespace(items=(kept := [1.0]))

    @jit
    def reset(n):
        for _ in tf.range(n):
            holder.items = [0.0]

    return [(reset(c(n)), holder.items is kept) for n in (0, 1)]


@agrees_with_breaks
def test_numpy_scalar_stays_one_on_its_path(jit):
    f = jit(lambda x: x if x > 0 else np.float32(2))
    return [type(f(c(x))).__name__ for x in (1.0, -1.0)]


@agrees_with_breaks
def test_numpy_warns_of_its_arithmetic(jit):
    f = jit(lambda a, x: x * (1 / a))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return [f(np.float32([a]), c(1.0)) for a in (2, 0, 4)], [str(warning.message) for warning in caught]


@agrees_with_breaks
def test_zip_takes_no_more_of_a_generator_than_it_needs(jit):
    taken = []

    def positives(xs):
        for x in xs:
            taken.append(x)
            if x > 0:
                yield x

    return jit(lambda xs: list(zip("a", positives(xs), strict=False)))(c([-1, 2, 3])), taken


@agrees
def test_interpreters_own_records_are_guarded(jit):
    class Base:
        size = 1

        def __call__(self):
            return 1

    def helper(scale=1):
        return scale

    error, instance, kinds, dispatch = ValueError(1), Base(), [], functools.singledispatch(lambda value: 1)

    def read():
        return [error.args[0], helper(), len(Base.__subclasses__()), vars(Base)["size"], instance(), dispatch(1)]

    changes = [
        lambda: setattr(error, "args", (2,)),
        lambda: setattr(helper, "__defaults__", (2,)),
        lambda: kinds.append(type("Kind", (Base,), {})),
        lambda: setattr(Base, "size", 2),
        lambda: setattr(Base, "__call__", lambda self: 2),
        lambda: dispatch.register(int, lambda value: 2),
    ]
    return [((f := jit(read))(), change(), f())[::2] for change in changes]


@agrees_with_breaks
def test_objects_that_share_their_attributes(jit):
    class Shared:
        pass

    first, second = Shared(), Shared()
    second.__dict__ = first.__dict__
    first.value = 0

    @jit
    def f(x):
        first.value = x * 2
        return second.value + 1

    return [f(c(n)) for n in range(4)]


@agrees_with_breaks
def test_gradient_is_none_for_a_source_in_an_untaken_nested_branch(jit):
    used, unused = tf.Variable(1.0), tf.Variable(2.0)

    @jit
    def step(x):
        with tf.GradientTape() as tape:
            loss = used * x
            for _ in tf.range(2):
                if x > 0:
                    loss *= unused
        return tape.gradient(loss, [used, unused])

    return [step(c(x)) for x in (1.0, -1.0)]


@agrees_with_breaks
def test_tape_watches_only_on_the_path_that_asks(jit):
    @jit
    def slope(x):
        with tf.GradientTape() as tape:
            if x > 0:
                tape.watch(x)
            y = x * x
        return tape.gradient(y, x)

    return [slope(c(x)) for x in (1.0, -1.0)]


@agrees_with_breaks
def test_callers_tape_sees_through_branches_and_loops(jit):
    @jit
    def f(x, y, n):
        hidden = x * 2 if x > 0 else x * 3
        for _ in tf.range(n):
            hidden *= y
        return hidden, hidden * hidden

    single = jit(lambda x, y, n: f(x, y, n)[1])

    def gradients(n):
        x, y = c(1.0), c(2.0)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([x, y])
            (hidden, square), alone = f(x, y, c(n)), single(x, y, c(n))
        return tape.gradient(square, [hidden, y]), tape.gradient(alone, y)

    return [gradients(n) for n in (2, 0, 1)]


@agrees_with_breaks
def test_gradient_through_a_loop_is_as_sparse_as_eagerly(jit):
    table = tf.Variable(tf.ones([5, 2]))

    @jit
    def step(ids):
        with tf.GradientTape() as tape:
            loss = 0.0
            for at in ids:
                if at > 0:
                    loss += tf.reduce_sum(tf.gather(table, [at]))
        return tape.gradient(loss, table)

    return step(c([1, 0, 3]))


@agrees_with_breaks
def test_untaken_branch_builds_no_metric_and_no_variable(jit):
    score, holder = keras.metrics.R2Score(), types.SimpleNamespace(weight=None)

    @jit
    def f(x):
        if x[0, 0] > 0:
            score.update_state(x, x)
        if x[0, 0] > 1 and holder.weight is None:
            holder.weight = tf.Variable(1.0)
        return x + 1

    return [(f(c([[x]])), len(score.variables), holder.weight) for x in (0.0, 1.0, 2.0)]


@agrees_with_breaks
def test_layer_keeps_real_losses_from_a_branch(jit):
    layer = keras.layers.ActivityRegularization(l2=0.5)
    layer(c([[0.0]]))
    f = jit(lambda x: layer(x) if x[0, 0] > 0 else layer(2 * x))
    return [(f(c([[x]])), [float(loss) for loss in layer.losses]) for x in (1.0, -1.0)]


@agrees_with_breaks
def test_mask_of_a_lists_item(jit):
    embed, pool = keras.layers.Embedding(5, 1, "ones", mask_zero=True), keras.layers.GlobalAveragePooling1D()
    embed.build()
    embed.set_weights([np.arange(5.0)[:, None]])
    return jit(lambda ids, n: pool([embed(ids) for _ in tf.range(n)][-1]))(c([[2, 0]]), c(2))


@agrees_with_breaks
def test_keras_checks_a_size_that_a_tensor_decides(jit):
    layer = keras.layers.Dense(1, kernel_initializer="ones")
    layer.build((None, 2))
    f = jit(lambda x: layer(x[x > 0][None]))
    return [raised_or_returned(f, c(x)) for x in ([1.0, 2.0, -1.0], [1.0, 2.0, 3.0])]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.shape(tf.stack([row for row in x if row[0] > 0])),
        lambda x: tf.numpy_function(np.sum, [x], tf.int32),
    ],
)
def test_fullgraph_refuses_what_python_would_have_to_do(function):
    with pytest.raises(ConversionError):
        convert(function, fullgraph=True)(c([[-1, 2]]))
