"""Objects of the standard library, NumPy and Keras, whose state unconverted code keeps."""

import argparse
import collections
import gc
import io
import queue
import random
import threading
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from absl import flags
from oracle import agrees, agrees_with_breaks, assert_agrees, c

from autoconvert import ConversionError, convert


def flag_values():
    values = flags.FlagValues()
    flags.DEFINE_integer("gain", 1, "", flag_values=values)
    values(["program"])
    return values


@pytest.mark.parametrize("make", [argparse.Namespace, threading.local, flag_values])
def test_setting_changed_between_calls(make):
    settings = make()
    f = convert(lambda x: x * settings.gain)
    for settings.gain in (1, 2, 3, 4):
        assert f(c(5)) == 5 * settings.gain


def test_settings_passed_through_vars():
    settings, scale = argparse.Namespace(), lambda x, gain: x * gain
    f = convert(lambda x: scale(x, **vars(settings)))
    for settings.gain in (1, 2, 3):
        assert f(c(5)) == 5 * settings.gain


class AliasedDict(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


class HookedDict(dict):
    def __getattr__(self, name):
        return self[name]

    def __setattr__(self, name, value):
        self[name] = value


@pytest.mark.parametrize("kind", [AliasedDict, HookedDict])
def test_dict_whose_attributes_are_its_items(kind):
    state = kind(hits=0)

    @convert
    def f(x):
        if x > 0:
            state.hits += 1

    assert [(f(c(x)), state["hits"])[1] for x in (-1, 1, -1, 1)] == [0, 1, 1, 2]


@agrees
def test_user_dict(jit):
    counts = collections.UserDict(hits=0)

    @jit
    def f(x):
        if x > 0:
            counts["hits"] += 1
        return counts["hits"]

    return [f(c(x)) for x in (-1, 1, -1, 1)]


@agrees_with_breaks
def test_queue_is_filled_by_every_call(jit):
    jobs = queue.SimpleQueue()
    f = jit(lambda: (jobs.put("job"), jobs.qsize()))
    return [f() for _ in range(3)]


def write_to_buffer(x):
    buffer = io.StringIO()
    if x > 0:
        buffer.write("positive")
    return buffer.getvalue()


JOBS, TOTALS, GENERATOR = queue.Queue(), weakref.WeakKeyDictionary(), np.random.default_rng(0)


def store_weakly(x):
    TOTALS[JOBS] = x


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (write_to_buffer, "python-call"),
        (lambda x: JOBS.put(1) if x > 0 else None, "python-call"),
        (lambda x: JOBS.put(x), "python-call"),
        (store_weakly, "needs-value"),
        (lambda x: -x if random.random() < 0.5 else x, "frozen-value"),
        (lambda x: -x if np.random.rand() < 0.5 else x, "frozen-value"),
        (lambda x: -x if GENERATOR.random() < 0.5 else x, "frozen-value"),
        (lambda x: [(tf.random.set_seed(1), tf.random.uniform([])) for _ in range(2)], "unstageable-state"),
    ],
)
def test_what_no_graph_can_do_is_refused(function, kind):
    with pytest.raises(ConversionError) as refusal:
        convert(function, fullgraph=True)(c(1))
    assert refusal.value.kind == kind and not TOTALS


@agrees
def test_preprocessing_layers_adapted_between_calls(jit):
    scale, words = keras.layers.Normalization(), keras.layers.StringLookup(vocabulary=["a", "b"])
    f, results = jit(lambda x, word: (scale(x), words(word))), []
    for top, vocabulary in [(2.0, ["a", "b"]), (20.0, ["c", "b", "a"])]:
        scale.adapt(np.array([[0.0], [top]]))
        words.set_vocabulary(vocabulary)
        results.append(f(c([[3.0]]), c(["a"])))
    return results


def test_layer_frozen_under_a_tensor_condition_is_refused_and_left_as_it_was():
    layer = keras.layers.BatchNormalization()

    @convert(fullgraph=True)
    def f(freeze):
        if freeze:
            layer.trainable = False

    with pytest.raises(ConversionError, match="tensor condition"):
        f(c(False))
    assert layer.trainable


@agrees
def test_layer_frozen_in_each_iteration(jit):
    layer = keras.layers.BatchNormalization()
    layer.build((2, 1))

    @jit
    def f(batches):
        total = 0.0
        for batch in batches:
            layer.trainable = True
            total += layer(batch, training=True)[0, 0]
            layer.trainable = False
            total += layer(batch, training=True)[0, 0]
        return total

    return [f(c([[[1.0], [5.0]]] * 2)) for _ in range(3)], layer.trainable


@agrees
def test_learning_rate_lowered_on_a_plateau(jit):
    optimiser = keras.optimizers.SGD(0.1)

    @jit
    def f(loss):
        if loss > 1:
            optimiser.learning_rate = max(float(optimiser.learning_rate) / 2, 0.03)

    return [(f(c(loss)), float(optimiser.learning_rate)) for loss in (1.0, 2.0, 2.0)]


def test_mask_crosses_branches_and_loops():
    embed, dense = keras.layers.Embedding(5, 1, mask_zero=True), keras.layers.Dense(1)
    pool = keras.layers.GlobalAveragePooling1D()

    def f(ids):
        hidden = embed(ids)
        states = [hidden * 1]
        if ids[0, 0] > 2:
            hidden = dense(hidden)
        for _ in tf.range(ids[0, 0]):
            hidden = dense(hidden)
            states.append(states[-1] * 2)
        return pool(hidden), tf.stack(states)

    assert_agrees(f, (c([[1, 2, 0]]),), (c([[3, 0, 0]]),))


@agrees
def test_counter_in_a_layer_changed_in_a_branch(jit):
    layer = keras.layers.Identity()
    layer.hits = 0

    @jit
    def f(x):
        if x > 0:
            layer.hits += 1
        return layer(x)

    return [(f(c(x)), layer.hits) for x in (1, -1, 1, 1)]


@agrees_with_breaks
def test_lock_that_is_held_on_some_calls(jit):
    lock = threading.Lock()
    f = jit(lambda x: x + 1 if lock.locked() else x)
    free = f(c(1))
    with lock:
        held = f(c(1))
    return free, held, f(c(1))


@agrees
def test_each_thread_sees_itself(jit):
    f = jit(lambda x: (x + len(threading.current_thread().name), threading.get_ident() % 2**30))
    results = []

    def work():
        length, identity = f(c(0))
        results.append((length, identity == threading.get_ident() % 2**30))

    work()
    thread = threading.Thread(target=work, name="a")
    thread.start()
    thread.join()
    return results


class Parent:
    gain, calls = 2, 0


@pytest.mark.parametrize(
    ("link", "follow"),
    [
        (weakref.ref, lambda link: link()),
        (weakref.proxy, lambda link: link),
        (lambda parent: weakref.WeakValueDictionary(parent=parent), lambda link: link["parent"]),
        (lambda parent: weakref.WeakSet([parent]), lambda link: list(link)[0]),
    ],
)
def test_state_behind_a_weak_reference(link, follow):
    parent = Parent()
    linked = link(parent)

    @convert
    def f(x):
        follow(linked).calls += 1
        return x * follow(linked).gain

    for parent.gain in (1, 2, 3, 4):
        assert f(c(5)) == 5 * parent.gain and parent.calls == parent.gain


def test_weak_reference_that_dies():
    parent = Parent()
    link = weakref.ref(parent)
    f = convert(lambda x: x * link().gain if link() else x)
    assert f(c(1)) == 2
    del parent
    gc.collect()
    assert f(c(1)) == 1


@pytest.mark.parametrize(
    ("make", "add"),
    [
        (collections.UserList, lambda items, item: items.append(item)),
        (weakref.WeakSet, lambda items, item: items.add(item)),
        *(
            (kind, lambda items, item: items.update({item: 1}))
            for kind in (collections.UserDict, collections.ChainMap, weakref.WeakKeyDictionary)
        ),
    ],
)
@pytest.mark.parametrize("use", [len, lambda items: 1 if items else 0, lambda items: sum(item.gain for item in items)])
def test_library_container_changed_between_calls(make, add, use):
    items, parents = make(), [Parent() for _ in range(4)]
    f = convert(lambda x: x * use(items))
    for parent in parents:
        assert f(c(5)) == 5 * use(items)
        add(items, parent)
        assert f(c(5)) == 5 * use(items)
        parent.gain += 1


@agrees_with_breaks
def test_library_container_changed_by_the_function(jit):
    seen, totals = collections.UserList(), collections.UserDict(calls=0)

    @jit
    def f(x):
        before = len(seen) + len(totals)
        seen.append(1)
        totals["calls"] += 1
        return x + before + sum(totals[name] for name in totals)

    return [f(c(0)) for _ in range(5)], len(seen), totals["calls"]
