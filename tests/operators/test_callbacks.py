"""Code of the user's that a library calls."""

import collections.abc
import concurrent.futures
import contextlib
import dataclasses
import heapq
import itertools
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_values, c, outcome

from autoconvert import convert


class Resource:
    def __init__(self):
        self.uses = 0

    def __enter__(self):
        self.uses += 1

    def __exit__(self, kind, error, traceback):
        self.uses += 10
        return kind is KeyError

    def close(self):
        self.uses += 100

    @contextlib.contextmanager
    def borrowed(self):
        self.uses += 1000
        yield
        self.uses += 10000


class Table(collections.abc.MutableMapping):
    def __init__(self, **items):
        self.stored = items

    def __getitem__(self, key):
        return self.stored[key]

    def __setitem__(self, key, value):
        self.stored[key] = value

    def __delitem__(self, key):
        del self.stored[key]

    def __iter__(self):
        return iter(self.stored)

    def __len__(self):
        return len(self.stored)


def in_a_thread(function):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(function, 1).result()


def from_a_factory(function):
    field = dataclasses.field(default_factory=lambda: function(1))
    record = dataclasses.make_dataclass("Record", [("value", int, field)])
    record.__module__ = __name__
    return lambda: record().value


def from_a_mixin(function):
    table = type("Computed", (Table,), {"__getitem__": lambda self, key: function(key), "__module__": __name__})()
    return lambda: table.get(1)


def vectorized_outside(function):
    vectorized = np.vectorize(function)
    return lambda: int(vectorized(np.arange(3)).sum())


@pytest.mark.parametrize(
    "make",
    [
        lambda f: lambda: int(np.apply_along_axis(f, 0, np.arange(3)).sum()),
        lambda f: lambda: heapq.nlargest(1, [0, 1], key=f)[0],
        lambda f: lambda: len(list(itertools.groupby([0, 1], f))),
        lambda f: lambda: int(re.sub("a", lambda match: str(f(1)), "a")),
        lambda f: lambda: in_a_thread(f),
        vectorized_outside,
        from_a_factory,
        from_a_mixin,
    ],
)
def test_change_in_what_a_callback_reads_is_seen(make):
    settings = {}

    def scaled(value):
        return value * settings["gain"]

    read = make(scaled)
    f = convert(lambda x: x * read())
    for settings["gain"] in (2, 0):
        assert_values(read(), f(c(1)))


@agrees
def test_exit_stack_and_closing_run_on_each_call(jit):
    resource = Resource()

    @jit
    def f(x):
        with contextlib.ExitStack() as stack, contextlib.closing(resource):
            stack.enter_context(resource)
            stack.enter_context(resource.borrowed())
            stack.callback(resource.close)
            if x > 0:
                return x + resource.uses
        return x - resource.uses

    return [(f(c(n)), resource.uses) for n in (1, -1, 2, -2, 3)]


@agrees
def test_closing_when_some_paths_raise(jit):
    resource = Resource()

    @jit
    def f(x):
        with contextlib.closing(resource):
            if x > 0:
                raise ValueError

    return [(outcome(f, c(n), kind=ValueError), resource.uses) for n in (1, -1, 2, -2)]


@agrees
def test_exit_stack_with_a_tape_and_a_manager_that_swallows(jit):
    resource = Resource()

    @jit
    def f(x):
        with contextlib.ExitStack() as stack:
            tape = stack.enter_context(tf.GradientTape())
            stack.enter_context(resource)
            tape.watch(x)
            y = x * x
            raise KeyError
        return tape.gradient(y, x)

    return [(f(c(n)), resource.uses) for n in (1.0, 2.0, 3.0)]


@agrees_with_breaks
def test_callback_pushed_on_some_paths(jit):
    resource = Resource()

    @jit
    def f(x):
        with contextlib.ExitStack() as stack:
            if x > 0:
                stack.callback(resource.close)

    return [(f(c(n)), resource.uses) for n in (1, -1)]


@agrees
def test_mixin_writes_on_its_path_only(jit):
    table = Table(total=c(0), calls=0)

    @jit
    def f(x):
        table.update(calls=table.get("calls") + 1)
        if x > 0:
            table.update(total=table["total"] + x)
        return table.get("missing", x)

    return [(f(c(n)), dict(table.stored)) for n in (1, -1, 2, -2, 3)]


@agrees_with_breaks
def test_keras_callback_list(jit):
    class Counter(keras.callbacks.Callback):
        batches = 0

        def on_train_batch_end(self, batch, logs=None):
            self.batches += 1

    counter = Counter()
    callbacks = keras.callbacks.CallbackList([counter])
    f = jit(lambda x: callbacks.on_train_batch_end(0))
    return [(f(c(n)), counter.batches) for n in range(5)]


def test_classes_are_left_as_they_were_and_traces_are_reused():
    before, table = dict(vars(Table)), Table(gain=2)
    f = convert(lambda x: x * table.get("gain") + table["gain"])
    assert [f(c(n)) for n in range(4)] == [2, 4, 6, 8]
    assert dict(vars(Table)) == before and f.experimental_get_tracing_count() == 1


@agrees
def test_mixin_catches_a_key_error_on_some_paths_and_keeps_numbers_pythons(jit):
    counts = Table(calls=0)

    @jit
    def f(x):
        table = Table()
        if x > 0:
            table["x"] = x
        counts["calls"] += 1
        return table.get("x", x - 5) * counts.get("calls")

    return [f(c(n)) for n in (1.0, -1.0, 2.0, -2.0)]


@agrees
def test_entered_manager_is_the_same_object(jit):
    @dataclasses.dataclass
    class Counter:
        count: int = 0

        def __enter__(self):
            self.count += 1
            return self

        def __exit__(self, *exception):
            pass

    counter = Counter()

    @jit
    def f(x):
        with contextlib.ExitStack() as stack:
            entered = stack.enter_context(counter)
            entered.count += 10
            return x * entered.count

    return [(f(c(1.0)), counter.count) for _ in range(4)]


def test_activation_is_converted_for_keras_and_unchanged_for_the_user():
    def flipped(x):
        return x if tf.reduce_sum(x) > 0 else -x

    layer = keras.layers.Activation(flipped)
    layer(c([1.0]))
    f = convert(lambda x: (layer(x), layer.activation is flipped))
    assert_values([f(c([n])) for n in (1.0, -2.0)], [([1.0], True), ([2.0], True)])
    assert layer.activation is flipped and f.experimental_get_tracing_count() == 1
