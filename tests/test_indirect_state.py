"""State that a function reaches through a cache, an import, a descriptor, an operator or a pattern."""

import collections
import functools
import io
import sys
import threading
import types

import pytest
import tensorflow as tf
from oracle import agrees, assert_same, c

from autoconvert import convert

GAIN = 1


class Box:
    def __init__(self, value=1):
        self.value = value

    def set(self, value):
        self.value = value


class Field:
    """Keeps its value in the instance, under its own name."""

    def __set_name__(self, owner, name):
        self.name = name

    def __get__(self, instance, owner):
        return vars(instance)[self.name]

    def __set__(self, instance, value):
        vars(instance)[self.name] = value if value < 100 else value - 100


def cached_singleton():
    settings = functools.cache(lambda: Box())
    return lambda: settings().value, lambda n: settings().set(n)


def cleared_cache():
    box = Box()
    load = functools.lru_cache(lambda offset: box.value + offset)
    return lambda: load(1) + load(2), lambda n: (box.set(n), load.cache_clear())


def local_import():
    module = sys.modules["local_settings"] = types.ModuleType("local_settings")
    module.gain = 1

    def read():
        from local_settings import gain as factor

        return factor

    return read, lambda n: setattr(module, "gain", n)


def global_by_name():
    globals().update(GAIN=1)
    return lambda: globals()["GAIN"], lambda n: globals().update(GAIN=n)


def inherited_members():
    class Base(Box):
        offset = 1
        doubled = property(lambda self: 2 * self.value)

    class Derived(Base):
        def read(self):
            return super().doubled + super().offset

    derived = Derived()
    return derived.read, lambda n: derived.set(n) if n % 2 else setattr(Base, "offset", n)


def descriptor():
    owner = type("Owner", (), {"gain": Field()})()
    owner.gain = 1
    return lambda: owner.gain, lambda n: setattr(owner, "gain", n)


def properties_of_a_class():
    class OfClass(property):
        def __get__(self, instance, owner):
            return self.fget(owner)

    first, second = Box(), Box()
    meta = type("Meta", (type,), {"first": property(lambda cls: first.value)})
    cls = meta("Owner", (), {"second": OfClass(lambda cls: second.value)})
    return lambda: cls.first + cls.second, lambda n: (first if n % 2 else second).set(n)


def merged_dicts():
    changes = {}
    return lambda: ({"gain": 1} | changes)["gain"], lambda n: changes.update(gain=n)


def added_deques():
    items = collections.deque()
    return lambda: len(items + items), items.append


def class_pattern():
    box = Box()

    def read():
        match box:
            case Box(value=value):
                return value

    return read, box.set


def library_properties():
    thread, file = threading.Thread(name="1"), io.StringIO()
    return lambda: int(thread.name) + file.closed, lambda n: setattr(thread, "name", str(n)) if n % 2 else file.close()


@pytest.mark.parametrize(
    "make",
    [
        cached_singleton, cleared_cache, local_import, global_by_name, inherited_members, descriptor,
        properties_of_a_class, merged_dicts, added_deques, class_pattern, library_properties,
    ],
)  # fmt: skip
def test_change_between_calls_is_seen(make):
    read, change = make()
    f = convert(lambda x: x * read())
    for n in range(2, 7):
        assert_same(f(c(1)), read())
        change(n)
    assert_same(f(c(1)), read())


@agrees
def test_cached_singleton_is_written_back(jit):
    stats = functools.cache(lambda: Box(0))

    @jit
    def f(xs):
        for x in xs:
            if x > 0:
                stats().value += 1

    return [(f(c([1, -1, n])), int(stats().value)) for n in (1, -1, 1, 1)]


@agrees
def test_descriptor_is_set_under_a_tensor_condition(jit):
    owner = type("Owner", (), {"total": Field()})()
    owner.total = c(0)

    @jit
    def f(xs):
        for x in xs:
            if x > 0:
                owner.total += x
        return owner.total

    return [(f(c([40, -1, n])), owner.total) for n in (30, -1, 5, 70)]


@agrees
def test_descriptor_that_hides_itself(jit):
    class Once:
        def __get__(self, instance, owner):
            instance.first = instance.source * 2
            return instance.first

    owner = type("Owner", (), {"first": Once(), "source": tf.Variable(1)})()
    f = jit(lambda x: x + owner.first)
    return [(f(c(1)), int(owner.source.assign_add(1))) for _ in range(3)]


def test_cached_method_keeps_no_tensor_of_the_graph():
    class Masks:
        @functools.cache  # noqa: B019
        def ones(self, size):
            return tf.ones(size)

    masks = Masks()
    assert_same(convert(lambda x: x + masks.ones(2))(c(1.0)), [2.0, 2.0])
    assert_same(masks.ones(2), [1.0, 1.0])


def test_library_property_that_makes_a_new_string_is_traced_once():
    dtype = tf.float32
    f = convert(lambda x: tf.cast(x, dtype.name))
    assert [f(c(n)) for n in range(3)] == [0, 1, 2] and f.experimental_get_tracing_count() == 1
