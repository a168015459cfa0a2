"""Builtins and the standard library's iterators on tensors."""

import bisect
import contextlib
import enum
import functools
import io
import itertools
import math
import statistics

import pytest
import tensorflow as tf
from oracle import agrees, agrees_merging, agrees_with_breaks, assert_agrees, breaks_met, c

import autoconvert

slices = tf.data.Dataset.from_tensor_slices


@agrees
def test_range_with_tensor_bounds_and_step(jit):
    @jit
    def f(start, stop, step):
        total = 0
        for i in range(start, stop, step):
            total = total * 2 + i
        return total

    return [f(c(a), c(b), c(s)) for a, b, s in ((0, 7, 2), (7, 0, -3), (5, 2, 1), (2, 5, -1))]


@agrees
def test_enumerate_zip_reversed(jit):
    @jit
    def f(xs, ys):
        total = 0
        for k, (x, y) in enumerate(zip(reversed(xs), ys), start=1):
            if x > y:
                total += k * x
        return total

    return [f(c([1, 5, 9]), c([4, 4])), f(c([9, 5, 1]), c([4, 4]))]


@agrees
def test_min_max_sum_abs(jit):
    @jit
    def f(xs, floor):
        if sum(xs) > 0:
            return max(min(xs), floor)
        return max(xs, key=abs)

    return [f(c([3, 1, 2]), c(2)), f(c([3, -7, 2]), c(2))]


@agrees
def test_min_max_keep_first_argument_on_nan(jit):
    @jit
    def f(a, b):
        return max(a, b), min(a, b)

    nan = float("nan")
    return [f(c(1.0), c(2.0)), f(c(1.0), c(nan)), f(c(nan), c(1.0))]


@agrees_merging
def test_any_all_map_filter(jit):
    @jit
    def f(xs):
        if all(x > 0 for x in xs):
            return sum(map(lambda x: x * x, xs))
        if any(xs):
            return sum(filter(lambda x: x < 0, xs))
        return 99

    return [f(c([1, 2])), f(c([4, -2])), f(c([0, 0]))]


@agrees
def test_int_float_bool_round(jit):
    @jit
    def f(x):
        if bool(x):
            return int(x), round(float(x)), float(int(x)) / 2
        return 0, 0, 0.0

    return [f(c(2.5)), f(c(-3.5)), f(c(0.0))]


@agrees
def test_int_and_float_keep_64_bits(jit):
    @jit
    def f(n, x):
        if n > 0:
            return int(n) + 1, float(x) - 16777216.0
        return int(n), float(x)

    x = c(16777217.0, tf.float64)
    return [f(c(2**40, tf.int64), x), f(c(-1, tf.int64), x)]


@agrees
def test_sorted_tensors(jit):
    @jit
    def f(a, b, d):
        low, middle, high = sorted([a, b, d], key=abs, reverse=True)
        return low * 100 + middle * 10 + high

    return [f(c(1), c(-3), c(2)), f(c(2), c(-2), c(5))]


@agrees
def test_isinstance_of_python_number_carried_by_loop(jit):
    @jit
    def f(n):
        count = 0
        for _ in tf.range(n):
            count += 1
        return count if isinstance(count, int) else -1

    return [f(c(3)), f(c(0))]


@agrees
def test_comprehension_over_tensor(jit):
    """A list comprehension can iterate over a tensor and branch on its items."""

    @jit
    def collatz_each(values):
        return [v // 2 if v % 2 == 0 else 3 * v + 1 for v in values]

    return [collatz_each(c([4, 5, 6])), collatz_each(c([1, 2, 3]))]


@agrees
def test_generator_around_dataset(jit):
    """A generator that wraps a dataset ends when the dataset does."""

    def doubled(data):
        for value in data:
            yield 2 * value

    @jit
    def total(values):
        result = c(0)
        for value in itertools.islice(doubled(slices(values)), 8):
            if value > 0:
                result += value
        return result

    return [total(c([1, -2, 3])), total(c([-1, 5, -3]))]


@agrees_merging
def test_min_max_of_scalars(jit):
    """The min and max builtins compare scalar tensors with each other and with literals."""

    @jit
    def clamp(x, high):
        return max(min(x, high), 0.0)

    return [clamp(c(7.0), c(5.0)), clamp(c(-1.0), c(5.0)), clamp(c(2.0), c(5.0))]


@agrees
def test_any_over_dataset(jit):
    """The any builtin reduces a dataset of booleans."""

    @jit
    def sign_flag(values):
        return c(-1) if any(slices(values < 0)) else c(1)

    return [sign_flag(c([1, -2, 3])), sign_flag(c([1, 2, 3]))]


@agrees
def test_enumerate_dataset(jit):
    """The enumerate builtin numbers the items of a dataset."""

    @jit
    def last_negative(values):
        found = c(-1, tf.int64)
        for at, value in enumerate(slices(values)):
            if value < 0:
                found = tf.cast(at, tf.int64)
        return found

    return [last_negative(c([-1, 2, -3, 4])), last_negative(c([1, 2, 3, 4]))]


@agrees
def test_zip_two_tensors(jit):
    """The zip builtin walks two tensors in step."""

    @jit
    def matches(guesses, labels):
        right = c(0)
        for guess, label in zip(guesses, labels):
            if guess == label:
                right += 1
        return right

    return [matches(c([1, 2, 3]), c([1, 0, 3])), matches(c([1, 2, 3]), c([0, 0, 0]))]


@agrees
def test_unpack_shape_tensor(jit):
    """A shape tensor can be unpacked into names."""

    @jit
    def kept_area(grid):
        rows, columns = tf.shape(tf.boolean_mask(grid, grid[:, 0] > 0))
        return rows * columns

    return [kept_area(c([[1, 2], [3, 4]])), kept_area(c([[-1, 2], [3, 4]]))]


def test_loop_over_filter_assigns_only_for_kept_items():
    def f(a, b):
        count = 0
        for _ in filter(lambda x: x > 0, [a, b]):
            count += 1
        return count

    assert_agrees(f, (c(1), c(-1)), (c(-1), c(-1)), (c(1), c(1)))


@pytest.mark.parametrize(
    "use",
    [
        lambda items: [b - a for a, b in itertools.pairwise(items)],
        lambda items: list(itertools.accumulate(items)),
        lambda items: list(itertools.takewhile(lambda x: x > 2, items)),
        lambda items: list(itertools.dropwhile(lambda x: x > 2, items)),
        lambda items: [a * b for a, b in itertools.product(items, (1, 2))],
        lambda items: list(itertools.chain(items, [c(0)])),
        lambda items: list(itertools.islice(items, 1, 3)),
        lambda items: sorted(items),
        lambda items: sorted((x % 2, -x) for x in items),
        lambda items: (items.index(2), items.count(5), 7 in items, items == items[:]),
        lambda items: bisect.bisect_left([1, 3, 5], items[0]),
        lambda items: functools.reduce(lambda a, b: 2 * a + b, items),
        lambda items: next((x for x in items if x < 3), -1),
        lambda items: [math.floor(math.sqrt(x)) for x in items],
        lambda items: ", ".join(f"{int(x):>3d}|{float(x) / 3:.2f}" for x in items),
        lambda items: "%d of %s" % (items[0], "many") + "{}!".format(len(items)),  # noqa: UP031, UP032
    ],
)
def test_standard_functions_on_a_list_of_run_time_length(use):
    assert_agrees(lambda xs: use([x for x in xs if x > 0]), (c([5, -1, 2, 5]),), (c([2, 9, -4, 1]),))


def test_generator_that_is_sent_values_in_a_tensor_loop():
    def running_total():
        total = 0
        while True:
            total += yield total

    def f(xs):
        totals = running_total()
        next(totals)
        return [totals.send(x) for x in xs]

    assert_agrees(f, (c([1, 2, 3]),), (c([4, 5, 6]),))


def test_generator_resumed_after_a_loop_left_it():
    def f(x):
        source = (x * k for k in range(4))
        return list(itertools.islice(source, 2)), list(source)

    assert_agrees(f, (c(3),))


def test_print_follows_a_redirected_stream():
    @autoconvert.convert
    def f(n):
        for i in range(n):
            print("step", i, sep=":")

    with contextlib.redirect_stdout(io.StringIO()) as text:
        f(c(2))
        f(c(1))
    assert text.getvalue() == "step:0\nstep:1\nstep:0\n"


def test_print_is_a_kernel_where_that_reaches_the_stream(capfd):
    f = autoconvert.convert(lambda x: print(f"{x:.1f}", x > 1))
    f(c(2.0))
    f(c(0.5))
    assert capfd.readouterr().out == "2.0 True\n0.5 False\n"


@pytest.mark.parametrize("template", ["%5d|%s", "%-4s|%r", "%.2f|%d%%", "%x|%d", "%X|%d", "% d|%d", "%.3d|%s", "%d|%x"])
def test_percent_formats_agree_or_are_refused(template):
    agrees_with_breaks(lambda jit: jit(lambda x: template % (int(x), 27))(c(26)))()


def test_int_in_another_base_is_refused():
    with pytest.raises(autoconvert.ConversionError, match="base"):
        autoconvert.convert(lambda text: int(text, 16), fullgraph=True)(c("10"))


@agrees
def test_keywords_that_our_own_functions_have(jit):
    def f(x):
        table = dict(builtin=x)
        table.update(mapping=x)
        return table, f"{int(x)}"

    return jit(f)(c(1))


@agrees
def test_format_and_repr_are_not_str(jit):
    class Score:
        def __format__(self, specification):
            return "formatted"

        def __str__(self):
            return "plain"

    return jit(lambda x: [f"{Score()} {Score()!s}", repr(ValueError(f"got {int(x)}"))])(c(1))


def test_filters_of_itertools():
    def f(xs):
        return list(itertools.filterfalse(lambda x: x > 0, xs)), list(itertools.compress("ab", [xs[0] > 0, xs[1] > 0]))

    assert_agrees(f, (c([1, -1]),), (c([-1, 2, -3]),))


def test_enum_member_chosen_by_a_tensor():
    action = enum.IntEnum("Action", "LEFT RIGHT", start=0)
    assert_agrees(lambda scores: action(int(tf.argmax(scores))).name, (c([0, 1, 0]),), (c([1, 0, 0]),), (c([0, 0, 1]),))


def test_percent_with_a_template_in_a_variable():
    template = "%d left, %.1f each"
    assert_agrees(lambda x: template % (int(x), float(x) / 2), (c(3),))


def rest_after_break(it):
    for item in it:
        if item > 2:
            break
    return list(it)


@pytest.mark.parametrize(
    "use",
    [rest_after_break, lambda it: (next(it), list(it)), lambda it: list(zip(it, it)), lambda it: (sum(it), sum(it))],
)
def test_iterator_over_a_tensor_keeps_its_position(use):
    assert_agrees(lambda xs: use(iter(xs)), (c([1, 3, 2, 5]),), (c([4, 1, 1, 1]),), numbers_merge=True)


@agrees_with_breaks
def test_iterator_over_a_list_keeps_its_position(jit):
    @jit
    def f(limit):
        it = iter([1, 2, 3, 4])
        return any(item > limit for item in it), next(it, -1)

    return f(c(1)), f(c(9))


def test_math_overflow():
    assert_agrees(lambda x: math.exp(float(x)), (c(1.0),), (c(1200.0),))


@pytest.mark.parametrize("total", [math.fsum, statistics.fmean, statistics.mean])
@pytest.mark.parametrize("jit_compile", [None, False])
def test_exact_sums_survive_cancellation(total, jit_compile, compile_at_once):
    lists = [c([1e20, 3.0, -1e20])], [c([math.inf, 1.0, 2.0])], [c([0.0, 0.0, 0.0])]
    assert_agrees(lambda xs: total(float(x) for x in xs if x != 0), *lists, jit_compile=jit_compile)
    assert_agrees(lambda xs: total([1e20, float(xs[1]), -1e20]), *lists, jit_compile=jit_compile)
    assert_agrees(lambda xs: xs * total(term for term in (1e20, 3.0, -1e20)), *lists, jit_compile=jit_compile)


def test_exact_sums_keep_their_types():
    assert_agrees(lambda xs: math.fsum(xs), (c([1e9, 1.0, -1e9]),))
    assert_agrees(lambda xs: repr(statistics.mean(int(x) for x in xs)), (c([1, 3]),), (c([1, 2]),))


def test_sorting_nan_is_refused():
    f = assert_agrees(lambda xs: sorted(xs), (c([3.0, 1.0, 2.0]),), fullgraph=True)
    with pytest.raises(autoconvert.ConversionError, match="NaN"):
        f(c([3.0, math.nan, 1.0]))


@pytest.mark.parametrize(
    "function",
    [
        lambda xs: statistics.median(xs),
        lambda xs: statistics.median(data=[xs[0], xs[1], xs[2]]),
        lambda xs: statistics.median(x for x in xs if x > 0),
        lambda xs: statistics.median(float(x) for x in xs if x > 0),
        lambda xs: statistics.median(int(x) for x in xs if x > 0),
    ],
    ids=["tensor", "list", "filtered", "floats", "ints"],
)
def test_median(function):
    """The filter leaves an even count, an odd one, and nothing. The median of an even count of ints is a float."""
    rows = [9.0, 1.0, 4.0, 3.0], [7.0, -1.0, 2.0, 5.0], [-1.0, -4.0, -2.0, -3.0]
    assert_agrees(function, *[(c(row),) for row in rows])


def test_median_of_int_tensors_needs_a_known_count():
    """It is int32 for an odd count and float64 for an even one, and one graph cannot give both."""
    rows = (c([9, 1, 4, 3]),), (c([7, -1, 2, 5]),)
    assert_agrees(lambda xs: statistics.median(xs), *rows, (c([3, 1, 2]),))
    f = assert_agrees(lambda xs: statistics.median(x for x in xs if x > 0), *rows, may_break=True)
    assert "dtype" in breaks_met(f)[0]


def test_median_of_nan_is_left_to_python():
    f = assert_agrees(lambda xs: statistics.median(xs), (c([3.0, math.nan, 1.0]),), may_break=True)
    assert "NaN" in breaks_met(f)[0]


def test_median_of_python_numbers():
    assert_agrees(lambda x: (x * statistics.median([4, 1, 2]), statistics.median(n for n in (1, 2))), (c(2),))
