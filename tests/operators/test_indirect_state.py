"""State that a function reaches through a cache, an import, a descriptor, an operator or a pattern."""

import collections
import contextlib
import dataclasses
import functools
import gc
import io
import operator
import statistics
import sys
import threading
import types
import weakref

import keras
import pytest
import tensorflow as tf
from oracle import agrees, agrees_merging, agrees_with_breaks, assert_values, c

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


def nested_positional_pattern():
    pair = dataclasses.make_dataclass("Pair", ["first", "second"])
    box = Box()
    subject = {"pair": pair(0, [box])}

    def read():
        match subject:
            case {"pair": pair(_, [Box(value=value)])}:
                return value

    return read, box.set


def subclass_that_gains_an_attribute():
    derived = type("Derived", (type("Base", (), {"gain": 1}),), {})
    instance = derived()
    return lambda: instance.gain, lambda n: setattr(derived, "gain", n)


def decorated_by_a_library():
    first, second, third = Box(), Box(), Box()

    @contextlib.contextmanager
    def scope():
        yield

    class Owner(tf.Module):
        @scope()
        def first(self):
            return first.value

        @tf.Module.with_name_scope
        def second(self):
            return second.value

        @functools.singledispatchmethod
        def third(self, offset):
            return third.value + offset

    owner = Owner()
    return lambda: owner.first() + owner.second() + owner.third(1), lambda n: (first, second, third)[n % 3].set(n)


def singleton_by_new():
    class Settings:
        instance, value = None, 1

        def __new__(cls):
            if cls.instance is None:
                cls.instance = super().__new__(cls)
            return cls.instance

    Settings()
    return lambda: Settings().value, lambda n: setattr(Settings(), "value", n)


def singleton_by_metaclass():
    class Single(type):
        instances = {}

        def __call__(cls):
            if cls not in cls.instances:
                cls.instances[cls] = super().__call__()
            return cls.instances[cls]

    settings = Single("Settings", (Box,), {})
    settings()
    return lambda: settings().value, lambda n: settings().set(n)


def post_init_with_slots():
    box = Box()

    @dataclasses.dataclass(slots=True)
    class Scaled:
        value: int

        def __post_init__(self):
            self.value *= box.value

    return lambda: Scaled(2).value, box.set


def property_over_a_cache():
    class Owner:
        @property
        @functools.cache  # noqa: B019
        def settings(self):
            return Box()

    owner = Owner()
    return lambda: owner.settings.value, lambda n: owner.settings.set(n)


def keras_callbacks():
    first, second = Box(), Box()
    dense = keras.layers.Dense(1, activation=lambda x: x * first.value, kernel_initializer="ones")
    model = keras.Sequential([dense, keras.layers.Lambda(lambda x: x + second.value)])
    return lambda: tf.cast(model(tf.ones([1, 1]))[0, 0], tf.int32), lambda n: (first if n % 2 else second).set(n)


def item_by_operator():
    table = {"gain": 1}
    return lambda: operator.getitem(table, "gain"), lambda n: table.update(gain=n)


@pytest.mark.parametrize(
    "make",
    [
        cached_singleton, cleared_cache, local_import, global_by_name, inherited_members, descriptor,
        properties_of_a_class, merged_dicts, added_deques, class_pattern, library_properties,
        nested_positional_pattern, subclass_that_gains_an_attribute, decorated_by_a_library, singleton_by_new,
        singleton_by_metaclass, post_init_with_slots, property_over_a_cache, keras_callbacks, item_by_operator,
    ],
)  # fmt: skip
def test_change_between_calls_is_seen(make):
    read, change = make()
    f = convert(lambda x: x * read())
    for n in range(2, 7):
        assert_values(f(c(1)), read())
        change(n)
    assert_values(f(c(1)), read())


@agrees_with_breaks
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
    assert_values(convert(lambda x: x + masks.ones(2))(c(1.0)), [2.0, 2.0])
    assert_values(masks.ones(2), [1.0, 1.0])


def test_library_property_that_makes_a_new_string_is_traced_once():
    dtype = tf.float32
    f = convert(lambda x: tf.cast(x, dtype.name))
    assert [f(c(n)) for n in range(3)] == [0, 1, 2] and f.experimental_get_tracing_count() == 1


def compared_counter():
    box = Box(0)

    def read():
        box.value += 1
        return 0 if box.value == 0 else 1

    return read, lambda n: None


def field_that_no_pattern_names():
    box = Box()

    def read():
        match box:
            case Box(value=value):
                return value

    return read, lambda n: setattr(box, "label", str(n))


def counter_in_a_user_dict():
    counts = collections.UserDict(steps=0)

    def read():
        counts["steps"] += 1
        return len(counts)

    return read, lambda n: None


def cache_that_overflows():
    scaled = functools.lru_cache(2)(lambda n: 2.5 * n)
    return lambda: int(sum(scaled(n) for n in range(4))), lambda n: None


def bound_method():
    box = Box()
    return lambda: types.MethodType(lambda self: self.value, box)(), lambda n: setattr(box, "label", str(n))


@pytest.mark.parametrize(
    "make", [compared_counter, field_that_no_pattern_names, counter_in_a_user_dict, cache_that_overflows, bound_method]
)
def test_change_that_does_not_matter_is_not_traced_again(make):
    read, change = make()
    f = convert(lambda x: x * read())
    for n in range(12):
        assert_values(f(c(1)), read())
        change(n)
    assert f.experimental_get_tracing_count() <= 3


def test_guard_on_a_cache_neither_calls_it_nor_keeps_its_arguments():
    seen = []
    size = functools.cache(lambda box: seen.append(1) or box.value)
    f, box = convert(lambda x, box: x * size(box)), Box(2)
    assert [f(c(n), box) for n in range(3)] == [0, 2, 4] and len(seen) == 1
    reference = weakref.ref(box)
    size.cache_clear()
    del box
    gc.collect()
    assert reference() is None


@agrees_merging
def test_union_of_a_dict_whose_keys_differ_by_path(jit):
    @jit
    def f(x):
        found = {"low": x}
        if x > 0:
            found["high"] = 2 * x
        return (found | {"low": 7}).get("high", x - 1), ({"high": 5} | found)["high"], {1} | {2} == {1, 2}, 1 | 2

    return [f(c(n)) for n in (1, -1)]


@agrees
def test_descriptor_that_defers_to_getattr(jit):
    class Owner:
        @property
        def gain(self):
            raise AttributeError("gain")

        def __getattr__(self, name):
            if name != "gain":
                raise AttributeError(name)
            return 3

    owner = Owner()
    return jit(lambda x: x * owner.gain)(c(2))


@agrees
def test_class_counter_moves_to_the_subclass(jit):
    base = type("Base", (), {"calls": 0})
    derived = type("Derived", (base,), {})

    @jit
    def f(x):
        derived.calls += 1
        return x * derived.calls

    return [f(c(1)) for _ in range(4)], base.calls, derived.calls


@agrees
def test_deleter_and_setitem_run_on_their_path_only(jit):
    class Owner(Box):
        gain = property(lambda self: self.value, fdel=lambda self: self.set(0))

    owner, table = Owner(5), {"last": c(0)}

    @jit
    def f(x):
        if x > 0:
            del owner.gain
            operator.setitem(table, "last", x)

    return [(f(c(n)), owner.value, table["last"]) for n in (-1, 2, -3)]


@agrees_with_breaks
def test_event_is_set_on_its_path_only(jit):
    done = threading.Event()

    @jit
    def f(x):
        if x > 0 and not done.is_set():
            done.set()

    return [(f(c(n)), done.is_set()) for n in (-1, 2)]


@agrees
def test_text_of_a_local_dataclass(jit):
    @dataclasses.dataclass
    class Reading:
        count: int

    return jit(lambda x: f"{Reading(int(x))}")(c(3))


@agrees
def test_mean_with_weights_from_a_generator(jit):
    return jit(lambda x: statistics.fmean([float(x), 2.0], (weight for weight in (1, 3))))(c(4.0))


@agrees
def test_union_with_a_subclass_of_dict(jit):
    return jit(lambda x: ({"a": x} | collections.defaultdict(int))["missing"] + x)(c(1))
