"""Where a graph alone would differ from eager execution, a guard, a check or a break makes up for it."""

import abc
import collections
import datetime
import functools
import math
import operator
import string
import types
import warnings
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, assert_same, c, raised_or_returned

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


@agrees
def test_container_class_that_stores_through_its_base(jit):
    class Output(collections.OrderedDict):
        def __setitem__(self, key, value):
            super().__setitem__(key, value)
            super().__setattr__(key, value)

    @jit
    def double(output):
        for key in output:
            output[key] = output[key] * 2

    output = Output(logits=c(1.0))
    return [(double(output), output.logits, output["logits"]) for _ in range(3)]


def keras_changes():
    scaling, padding = keras.layers.Rescaling(np.float64(2)), keras.layers.ZeroPadding2D(((1, 0), (0, 0)))
    scalings, shifted = keras.layers.Rescaling([2.0]), keras.layers.Lambda(lambda x, by: x + by, arguments={"by": 1})
    dense, other = (keras.layers.Dense(1, kernel_initializer="ones", bias_initializer=it) for it in ("zeros", "ones"))
    leaky = keras.layers.Activation(functools.partial(keras.activations.relu, max_value=0.5))
    other.build((1,))
    return [
        (scaling, lambda: setattr(scaling, "scale", np.float64(3))),
        (scalings, lambda: scalings.scale.__setitem__(0, 3.0)),
        (padding, lambda: setattr(padding, "padding", ((0, 1), (0, 0)))),
        (shifted, lambda: shifted.arguments.update({"by": 2})),
        (dense, lambda: vars(dense).update(bias=other.bias)),
        (leaky, lambda: setattr(leaky, "activation", functools.partial(keras.activations.relu, max_value=0.25))),
    ]


@pytest.mark.parametrize("case", range(6))
def test_change_of_a_keras_layer_is_seen(case):
    layer, change = keras_changes()[case]
    f, x = convert(lambda x: layer(x), fullgraph=True), tf.ones([1, 1, 1, 1])
    before = f(x), f(x)
    change()
    assert_same(layer(x), f(x))
    assert np.any(before[1] != f(x))


@agrees
def test_logits_cross_a_branch(jit):
    @jit
    def loss(x):
        chances = keras.activations.softmax(x) if x[0, 0] > 0 else keras.activations.softmax(-x)
        return keras.losses.sparse_categorical_crossentropy(c([1]), chances)

    return loss(c([[30.0, -30.0]]))


@pytest.mark.parametrize(
    "function",
    [
        lambda n: int(math.log10(10.0**n)),
        lambda n: math.ceil(math.log2(2.0 ** (n + 26))),
        lambda n: pow(n + 1, -1, 11),
        lambda n: (2**53 + n > 2.0**53, -n // math.inf),
        lambda n: math.log(8, n - 2),
        lambda n: math.lgamma(3 - n),
        lambda n: int(f"{n / 2}"[:3] if n % 2 else f"{n}"),
        lambda n: (f"{n * 50.0:.3}", "%-05d" % n, round(n > 2, 1)),  # noqa: UP031
        lambda n: f"{n / 2:d}",
        lambda n: str(collections.OrderedDict(n=n)),
        lambda n: string.Template("$n").substitute(n=n),
    ],
)
def test_number_that_has_become_an_input_is_still_pythons(function):
    assert_agrees(function, *[(n,) for n in (0, 1, 2, 3, 4, 5)], may_break=True)


@agrees_with_breaks
def test_exceptions_keep_their_details(jit):
    def stopping(x):
        yield x
        raise StopIteration

    @jit
    def fail(x, how):
        if how == "key":
            return {1: 2}[int(x)]
        if how == "generator":
            return sum(stopping(x))
        if x > 0:
            try:
                raise OSError(2, "missing", "weights.h5")
            except OSError as error:
                if how == "file":
                    raise
                raise ValueError(error.filename)  # noqa: B904

    def details(how):
        with pytest.raises(Exception) as caught:  # noqa: B017
            fail(c(3), how)
        return caught.typename, str(caught.value), how == "context" and type(caught.value.__context__).__name__

    return list(map(details, ["key", "generator", "file", "context"]))


@agrees_with_breaks
def test_finally_runs_when_a_kernel_fails(jit):
    attempts = tf.Variable(0)

    @jit
    def pick(x, at):
        try:
            return tf.gather(x, at)
        finally:
            attempts.assign_add(1)

    return [raised_or_returned(pick, c([1]), c(at)) for at in (0, 5, 0)], attempts


@agrees_with_breaks
def test_generator_that_a_variable_holds_is_not_closed_by_a_break(jit):
    state = types.SimpleNamespace(is_open=False)

    def source(xs):
        state.is_open = True
        try:
            yield from xs
        finally:
            state.is_open = False

    @jit
    def f(xs):
        items = source(xs)
        for x in items:
            if x > 2:
                break
        return state.is_open

    return [f(c([1, x, 1])) for x in (1, 3)]


def changes_of_state():
    class Idle:
        rate = 1

    class Busy:
        pass

    class Kind(abc.ABC):  # noqa: B024
        pass

    def helper(*, scale=1):
        return scale

    machine, counts, rows = Idle(), collections.defaultdict(lambda: 1), [{"a": 1}]
    return [
        (lambda: isinstance(machine, Busy), lambda: setattr(machine, "__class__", Busy)),
        (lambda: isinstance(machine, Kind), lambda: Kind.register(Idle)),
        (lambda: bool(machine), lambda: setattr(Idle, "__bool__", lambda self: False)),
        (lambda: operator.attrgetter("rate")(Idle), lambda: setattr(Idle, "rate", 2)),
        (lambda: helper(), lambda: helper.__kwdefaults__.update(scale=2)),
        (lambda: rows == [{"a": 1}], lambda: rows[0].update(a=2)),
        (lambda: (counts["new"], counts.pop("new"))[0], lambda: setattr(counts, "default_factory", lambda: 2)),
    ]


@pytest.mark.parametrize("case", range(7))
def test_change_of_outside_state_is_seen(case):
    read, change = changes_of_state()[case]
    f = convert(read)
    before = f(), f()
    change()
    assert f() == read() != before[1]


@agrees
def test_equal_times_in_other_zones_are_not_one_argument(jit):
    noon = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)
    hour = jit(lambda time: time.hour)
    return hour(noon), hour(noon.astimezone(datetime.timezone(datetime.timedelta(hours=2))))


def test_list_in_a_deque_that_only_an_operator_reads():
    window = collections.deque([[1]], maxlen=2)
    f = convert(lambda x: x * (window[-1] + [0])[0])
    for factor in range(1, 5):
        window[-1][0] = factor
        assert f(c(2)) == 2 * factor


@agrees_with_breaks
def test_patched_function_of_a_library_is_seen(jit):
    f = jit(lambda x: tf.nn.relu(x) * math.pi + tf.cond(x > 9, lambda: tf.abs(x), lambda: tf.square(x)))
    seen = [f(c(-2.0)), f(c(-2.0))]
    for module, name, value in [(tf.nn, "relu", lambda x: x + 100), (math, "pi", 3.0), (tf, "square", tf.sign)]:
        with mock.patch.object(module, name, value):
            seen += [f(c(-2.0)), f(c(2.0))]
    return seen, f(c(-2.0))


@agrees_with_breaks
def test_second_derivative_under_the_callers_tapes_may_be_none(jit):
    weight, bias, x = tf.Variable(2.0), tf.Variable(1.0), c(0.5)
    f = jit(lambda x: tf.tanh(weight * x) + bias)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = f(x)
        slope = inner.gradient(y, x)
    return outer.gradient(slope, [weight, bias])


@agrees_with_breaks
def test_custom_gradient_reads_state_when_the_callers_tape_runs_it(jit):
    settings = types.SimpleNamespace(scale=1.0)

    @tf.custom_gradient
    def reverse(x):
        return tf.identity(x), lambda upstream: -settings.scale * upstream

    f, x, gradients = jit(lambda x: reverse(x) * 2), tf.Variable(1.0), []
    for scale in (1.0, 2.0, 3.0):
        with tf.GradientTape() as tape:
            y = f(x + 0)
        settings.scale = scale
        gradients.append(tape.gradient(y, x))
    return gradients


@agrees_with_breaks
def test_attribute_that_is_also_read_through_vars_after_it_has_become_an_input(jit):
    holder = types.SimpleNamespace(value=1)

    @jit
    def f(x):
        if x > 0:
            holder.value = vars(holder)["value"] + 1
        return x + vars(holder)["value"]

    return [(f(c(x)), setattr(holder, "value", 10 * x + step))[0] for step, x in enumerate([0, 0, 1, 1, 0, 1])]
