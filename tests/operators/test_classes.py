"""Functions, lambdas, classes and their special methods."""

import dataclasses
import functools

import tensorflow as tf
from oracle import agrees, agrees_with_breaks, assert_agrees, c


@agrees
def test_class_defined_in_loop_body(jit):
    @jit
    def f(n):
        total = c(0)
        for i in tf.range(n):

            class Step:
                base = i * 2
                size = base + 1 if base > 2 else base

            total += Step.size
        return total

    return [f(c(4)), f(c(0))]


@agrees
def test_super_and_private_name_in_branch(jit):
    class Base:
        def apply(self, x):
            return x + 1 if x > 5 else x

    class Child(Base):
        __scale = 10

        @jit
        def apply(self, x):
            if x > 0:
                x = super().apply(x) * self.__scale
            return x

    return [Child().apply(c(v)) for v in (7, 2, -2)]


@agrees
def test_property_with_tensor_branches(jit):
    class Tank:
        @property
        def level(self):
            return self.raw

        @level.setter
        def level(self, value):
            self.raw = value if value < 10 else c(10)

    @jit
    def f(n):
        tank = Tank()
        tank.raw = c(0)
        for i in tf.range(n):
            tank.level += i
        return tank.level

    return [f(c(3)), f(c(9))]


@agrees
def test_special_methods_with_tensor_branches(jit):
    class Ring:
        def __init__(self, xs):
            self.xs = xs

        def __getitem__(self, i):
            return self.xs[i] if i < 3 else self.xs[i - 3]

        def __call__(self, i):
            return self[i] if self[i] > 0 else -self[i]

    f = jit(lambda xs, i: Ring(xs)(i))
    return [f(c([1, -2, 3]), c(i)) for i in (0, 4)]


@agrees
def test_method_mutates_object_in_loop(jit):
    class Meter:
        def __init__(self):
            self.total = c(0)

        def add(self, value):
            self.total += value

    @jit
    def f(n):
        meter = Meter()
        for i in tf.range(n):
            meter.add(i)
        return meter.total

    return [f(c(5)), f(c(0))]


@agrees
def test_attribute_changes_between_calls(jit):
    class Model:
        training = True

        @jit
        def run(self, x):
            if self.training and x > 0:
                return x * 2
            return x

    model = Model()
    before = [model.run(c(3)), model.run(c(-3))]
    model.training = False
    return [before, model.run(c(3))]


@agrees
def test_tensor_stored_on_self_and_read_after_call(jit):
    class Tracker:
        @jit
        def see(self, x):
            if x > self.best:
                self.best = x
            return self.best

    tracker = Tracker()
    tracker.best = c(0)
    return [[tracker.see(c(v)), int(tracker.best)] for v in (3, 1, 7)]


@agrees
def test_python_counter_in_tensor_branch(jit):
    stats = {"clipped": 0}

    def note():
        stats["clipped"] += 1

    @jit
    def f(x):
        if x > 5:
            note()
        return tf.minimum(x, 5)

    return [f(c(9)), f(c(1)), f(c(8)), int(stats["clipped"])]


@agrees
def test_two_lambdas_on_one_line(jit):
    """Two lambdas with the same signature on one continuation line keep their own bodies."""
    rules = dict(
        zip(("double", "lower"), (lambda v: v * 2 if v > 0 else v, lambda v: v - 1 if v > 4 else v)),
    )

    @jit
    def apply(x):
        return rules["lower"](rules["double"](x))

    return [apply(c(3)), apply(c(1)), apply(c(-2))]


@agrees_with_breaks
def test_function_without_source(jit):
    """A function built by exec branches on a tensor."""
    namespace = {}
    exec("def fold(x):\n    return x - 10 if x > 10 else x", namespace)
    fold = jit(namespace["fold"])
    return [fold(c(14)), fold(c(4))]


@agrees
def test_lambdas_share_loop_variable(jit):
    """Lambdas made in a loop all see the last value of the loop variable."""

    @jit
    def spread(x):
        scalers = []
        for gain in (2.0, 3.0, 5.0):
            scalers.append(lambda v: v * gain)
        if x < 0:
            x = -x
        return [scale(x) for scale in scalers]

    return [spread(c(1.0)), spread(c(-2.0))]


@agrees
def test_wrapped_by_checking_decorator(jit):
    """Both a functools.wraps wrapper and the function it wraps are converted."""

    def capped(fn):
        @functools.wraps(fn)
        def wrapper(*args, **kwargs):
            result = fn(*args, **kwargs)
            return c(10) if result > 10 else result

        return wrapper

    @jit
    @capped
    def square_or_zero(x):
        return x * x if x > 0 else c(0)

    return [square_or_zero(c(2)), square_or_zero(c(5)), square_or_zero(c(-5))]


@agrees
def test_super_in_conditional_expression(jit):
    """Zero-argument super() works inside a conditional expression."""

    class Price(tf.Module):
        def __call__(self, units):
            return units * 4.0

    class BulkPrice(Price):
        def __call__(self, units):
            return super().__call__(units) if units < 10.0 else 0.5 * super().__call__(units)

    price = BulkPrice()

    @jit
    def quote(units):
        return price(units)

    return [quote(c(3.0)), quote(c(20.0))]


@agrees
def test_private_method_and_attribute(jit):
    """Double-underscore names are mangled as in the class body."""

    class Limiter:
        def __init__(self):
            self.__ceiling = 3.0

        def __soften(self, x):
            return self.__ceiling + 0.1 * x

        @jit
        def apply(self, x):
            if x > self.__ceiling:
                x = self.__soften(x)
            return x

    limiter = Limiter()
    return [limiter.apply(c(1.0)), limiter.apply(c(8.0))]


@agrees
def test_annotation_without_value(jit):
    """A local may be annotated before the branches that assign it."""

    @jit
    def gap(a, b):
        distance: tf.Tensor
        if a > b:
            distance = a - b
        else:
            distance = b - a
        return distance

    return [gap(c(7), c(2)), gap(c(2), c(9))]


@agrees
def test_dataclass_in_and_out(jit):
    """A dataclass of tensors can be an argument and a result."""

    @dataclasses.dataclass
    class Ball:
        height: tf.Tensor
        speed: tf.Tensor

    @jit
    def advance(ball):
        height = ball.height + ball.speed
        if height < 0:
            return Ball(-height, -ball.speed)
        return Ball(height, ball.speed)

    return [advance(Ball(c(5.0), c(-1.0))), advance(Ball(c(1.0), c(-3.0)))]


@agrees
def test_result_key_order(jit):
    """A returned dict keeps its insertion order."""

    @jit
    def stats(values):
        top = tf.reduce_max(values)
        return {"top": top, "clipped": c(5) if top > 5 else top, "low": tf.reduce_min(values)}

    return [list(stats(c([1, 9])).values()), list(stats(c([2, 3])).values())]


@agrees
def test_arithmetic_operators_are_converted(jit):
    settings = {"limit": 4.0}

    class Clipped:
        additions = 0

        def __init__(self, value):
            self.value = value

        def __add__(self, other):
            Clipped.additions += 1
            total = self.value + other.value
            return Clipped(total if total < settings["limit"] else c(settings["limit"]))

        def __neg__(self):
            return self if self.value > 2 else Clipped(-self.value)

    start, original = Clipped(c(0.0)), Clipped.__add__

    @jit
    def f(xs):
        total = start
        for x in xs:
            total += Clipped(x)
        return (-(total + start)).value

    results = [f(c([1.0, 0.5])), f(c([3.0, 3.0]))]
    settings["limit"] = 5.0
    return results, f(c([3.0, 3.0])), Clipped.additions, Clipped.__add__ is original


@agrees
def test_class_counter_read_through_an_instance(jit):
    class Worker:
        served = 0

    worker = Worker()

    @jit
    def f(x):
        before = worker.served
        if x > 0:
            Worker.served += 1
        return before, worker.served

    return [f(c(x)) for x in (3, 0, 7, 1, 1, 0)], vars(worker)


@agrees
def test_setattr_hook_writes_through_its_base(jit):
    class Audited:
        writes = value = 0

        def __setattr__(self, name, value):
            super().__setattr__("writes", self.writes + 1)
            object.__setattr__(self, name, value)

    audited = Audited()

    @jit
    def f(x):
        if x > 2:
            audited.value += 1

    return [(f(c(x)), audited.writes, audited.value) for x in (3, 0, 7, 4, 0)]


def test_cached_property_first_read_in_a_branch():
    class Point:
        def __init__(self, x):
            self.x = x

        @functools.cached_property
        def square(self):
            return self.x * self.x

    def f(x):
        point = Point(x)
        return (point.square if x > 2 else x) + point.square

    assert_agrees(f, (c(3),), (c(1),))


def test_iterator_class_that_a_tensor_stops():
    class Countdown:
        def __init__(self, count):
            self.count = count

        def __iter__(self):
            return self

        def __next__(self):
            if self.count <= 0:
                raise StopIteration
            self.count -= 2
            return self.count

    assert_agrees(lambda count: list(Countdown(count)), (c(5),), (c(0),))
