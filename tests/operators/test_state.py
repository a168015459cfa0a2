"""Python state that lasts from one call to the next."""

import collections
import contextvars
import copy
import dataclasses
import tempfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, assert_same, c, outcome

import autoconvert

PENALTY = 0.0


@agrees
def test_global_rebound_between_calls(jit):
    """A module global is read afresh on each call."""
    global PENALTY

    @jit
    def cost(error):
        return error + PENALTY if error > 1.0 else error

    results = []
    for PENALTY in (0.5, 4.0):
        results += [cost(c(2.0)), cost(c(0.5))]
    return results


@agrees
def test_attribute_rebound_between_calls(jit):
    """An instance attribute is read afresh on each call."""

    class Gate:
        threshold = 1.0

        @jit
        def passes(self, x):
            return x if x > self.threshold else c(0.0)

    gate = Gate()
    before = [gate.passes(c(2.0)), gate.passes(c(0.5))]
    gate.threshold = 3.0
    return before + [gate.passes(c(2.0)), gate.passes(c(4.0))]


@agrees
def test_tensor_stored_on_self(jit):
    """A tensor stored on an object carries over to the next call."""

    class Smoother:
        def __init__(self):
            self.level = c(0.0)

        @jit
        def feed(self, x):
            rate = 0.5 if x > self.level else 0.25
            self.level = self.level + rate * (x - self.level)
            return self.level

    smoother = Smoother()
    return [smoother.feed(c(8.0)), smoother.feed(c(8.0)), smoother.feed(c(2.0))]


@agrees
def test_local_variable_is_fresh_each_call(jit):
    """A variable created in the function starts from its initial value on every call."""

    @jit
    def positive_sum(values):
        total = tf.Variable(0.0)
        for value in values:
            if value > 0:
                total.assign_add(value)
        return total.read_value()

    return [positive_sum(c([1.0, -2.0, 3.0])), positive_sum(c([-1.0, 2.0, -3.0]))]


@agrees
def test_new_optimizer_on_later_call(jit):
    """A second optimizer builds its own slots when it is first used."""
    weight = keras.Variable(4.0)

    @jit
    def step(optimizer, target):
        with tf.GradientTape() as tape:
            error = weight - target
            loss = error * error if error > 0 else -error
        optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])
        return loss

    first, second = (keras.optimizers.SGD(0.1, momentum=0.5) for _ in range(2))
    return [step(first, c(1.0)), step(first, c(9.0)), step(second, c(1.0)), weight]


@agrees
def test_python_argument_changes_each_call(jit):
    """Each new value of a Python argument gives its own result."""

    @jit
    def decay(x, epoch):
        for _ in range(epoch):
            x = x / 2 if x > 1.0 else x
        return x

    return [decay(c(x), epoch) for epoch in range(6) for x in (12.0, 0.5)]


class Meter:
    total = 0

    def __init__(self):
        self.calls, self.log = 0, []

    def add(self, x):
        self.calls += 1
        self.log.append(x)
        if x > 0:
            self.total += x
        return x * self.calls


def test_counter_log_and_class_default_cause_no_trace_per_call():
    eager, meter = Meter(), Meter()
    add = autoconvert.convert(meter.add)
    for value in range(-2, 10):
        assert_same(eager.add(c(value)), add(c(value)))
    assert_same(vars(eager), vars(meter))
    assert type(meter.calls) is int
    assert add.experimental_get_tracing_count() <= 3


def test_changing_number_becomes_an_input_unless_python_needs_it():
    scaled = assert_agrees(lambda x, rate: x * rate, *[(c(2.0), 0.1 * step) for step in range(10)])
    assert scaled.experimental_get_tracing_count() == 3
    assert_agrees(lambda x, axis: tf.constant(np.zeros(axis)), *[(c(2.0), size) for size in range(6)], may_break=True)


@agrees
def test_containers_that_are_passed_in_are_changed(jit):
    @jit
    def f(x, log, stats):
        if x > 0:
            log.append(x)
            stats["seen"] += 1

    log, stats = [], {"seen": 0}
    for value in (1, -1, 2):
        f(c(value), log, stats)
    return log, stats


@agrees
def test_array_and_list_changed_in_place_between_calls(jit):
    weights, offsets = np.ones(2, np.float32), [1.0]
    f = jit(lambda x: x * weights + sum(offsets))
    before = f(c(1.0))
    weights[0] = 5
    middle = f(c(1.0))
    offsets.append(3.0)
    return before, middle, f(c(1.0))


@agrees
def test_state_changed_before_a_staged_raise_is_kept(jit):
    meter = Meter()

    @jit
    def f(x):
        meter.calls += 1
        if x < 0:
            raise ValueError("negative")
        meter.total += 1

    return [outcome(f, c(value)) for value in (1, -1, 1, -1)], meter.calls, meter.total


@agrees
def test_one_time_initialisation_may_be_random(jit):
    class Lazy(tf.Module):
        weight = None

        @jit
        def __call__(self, x):
            for _ in tf.range(2):
                if self.weight is None:
                    self.weight = tf.Variable(np.random.rand() * 0 + 2.0)
                x *= self.weight
            return x

    lazy = Lazy()
    return lazy(c(1.0)), lazy(c(3.0)), len(lazy.variables)


@agrees_with_breaks
def test_generator_seeded_inside_the_call(jit):
    f = jit(lambda x: x + np.random.default_rng(0).normal())
    return f(c(1.0)), f(c(2.0))


def test_refusal_leaves_objects_as_they_were():
    meter = Meter()

    @autoconvert.convert(fullgraph=True)
    def f(x):
        meter.add(x)
        return x.numpy()

    with pytest.raises(autoconvert.ConversionError):
        f(c(1))
    assert vars(meter) == {"calls": 0, "log": []}


@dataclasses.dataclass
class Setting:
    value: int

    def __neg__(self):
        return -self.value


@pytest.mark.parametrize(
    "read",
    [
        lambda setting, table: dataclasses.asdict(setting)["value"],
        lambda setting, table: copy.copy(setting).value,
        lambda setting, table: int(setting == Setting(2)),
        lambda setting, table: len("{0.value}".format(setting) * setting.value),  # noqa: UP030, UP032
        lambda setting, table: -setting,
        lambda setting, table: table["value"],
    ],
)
def test_state_that_unconverted_code_reads_is_guarded(read):
    setting, table = Setting(0), collections.UserDict()
    f = autoconvert.convert(lambda x: x + read(setting, table))
    for setting.value in range(6):
        table["value"] = setting.value
        assert f(c(1)) == 1 + read(setting, table)


@agrees
def test_closure_of_a_converted_callee(jit):
    meter = Meter()
    inner = jit(lambda x: meter.add(x))
    outer = jit(lambda x: inner(x) + 1)
    return [outer(c(value)) for value in range(4)], meter.calls


@agrees
def test_order_of_a_dict_is_state(jit):
    turns = {"a": 1, "b": 2, "c": 3}

    @jit
    def rotate(x):
        first = next(iter(turns))
        turns[first] = turns.pop(first)
        return x * turns[first]

    return [(rotate(c(1)), list(turns)) for _ in range(7)]


@agrees
def test_containers_of_a_module_are_changed_and_can_still_be_saved(jit):
    module = tf.Module()
    module.counts, module.log, module.weights = {"seen": 0}, [], [tf.Variable(1.0)]

    @jit
    def f(x):
        if x > 0:
            module.counts["seen"] += 1
            module.log.append(x)
        return len(module.trainable_variables)

    sizes = [f(c(value)) for value in (1, -1, 2)]
    module.weights.append(tf.Variable(2.0))
    with tempfile.TemporaryDirectory() as folder:
        tf.train.Checkpoint(module).write(f"{folder}/saved")
    return sizes, f(c(3)), dict(module.counts), list(module.log)


@agrees
def test_object_that_the_call_replaces_is_returned(jit):
    holder = Meter()
    holder.current = Meter()

    @jit
    def take():
        taken, holder.current = holder.current, None
        return taken

    return type(take()).__name__, holder.current


@agrees
def test_log_that_is_also_read_by_an_operator(jit):
    log = []

    @jit
    def f(x):
        before = log + [x]
        log.append(x)
        return tf.add_n(before), len(log * 2)

    return [f(c(n)) for n in (1, 2, 3)], log


@agrees
def test_context_variable(jit):
    scale = contextvars.ContextVar("scale", default=1.0)
    f = jit(lambda x: x * scale.get())
    first = f(c(2.0))
    scale.set(3.0)
    second = f(c(2.0))

    @jit
    def double(x):
        if x > 0:
            scale.set(scale.get() * 2)

    return first, second, [(double(c(x)), scale.get()) for x in (-1, 1, 1, -1)]


@agrees
def test_global_setting_of_keras(jit):
    f = jit(lambda x: keras.losses.binary_crossentropy(x, 1 - x) + keras.config.epsilon())
    first, epsilon = f(c([1.0])), keras.config.epsilon()
    keras.config.set_epsilon(0.1)
    try:
        return first, f(c([1.0]))
    finally:
        keras.config.set_epsilon(epsilon)


@agrees
def test_objects_in_an_outside_list_stay_the_same_objects(jit):
    class Track:
        def __init__(self, age):
            self.age = age

    oldest, newest = Track(5), Track(1)
    tracks = [oldest, newest]

    @jit
    def f(x):
        if x > 0:
            tracks.pop(0)
        return len(tracks)

    return f(c(-1)), tracks[0] is oldest, f(c(1)), tracks[0] is newest


@agrees
def test_method_replaced_on_the_instance(jit):
    class Policy:
        def act(self, x):
            return x

    policy = Policy()
    f = jit(lambda x: policy.act(x))
    before, policy.act = f(c(1)), tf.negative
    return before, f(c(1))
