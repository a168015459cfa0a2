"""Builtins and standard functions, as plain Python. They are converted like the user's code, and so staged like it."""

import math
import statistics
from collections.abc import Iterator
from typing import Any

from .values import is_known_to_be, possible_keys, refuse


class Absent:
    """No value yet, where None would be a value."""


def sum_(iterable: Any, start: object = 0) -> object:
    for item in iterable:
        start = start + item
    return start


def prod(iterable: Any, start: object = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def reduce(function: Any, iterable: Any, initial: Any = Absent) -> Any:
    for item in iterable:
        initial = item if initial is Absent else function(initial, item)
    if initial is Absent:
        raise TypeError("reduce() of empty iterable with no initial value")
    return initial


def fsum(items: Any) -> Any:
    """What each addition rounds away is summed apart, so that terms which cancel do not swamp the others."""
    total = lost = 0.0
    for item in map(float, items):
        rounded = total + item
        share = rounded - total
        lost += (total - (rounded - share)) + (item - share)
        total = rounded
    return total + lost if math.isfinite(total) else total


def fmean(items: Any, weights: Any = None) -> Any:
    if weights is not None:
        weights = list(weights)
        return fsum(item * weight for item, weight in zip(items, weights, strict=True)) / fsum(weights)
    if not items:
        raise statistics.StatisticsError("mean requires at least one data point")
    return fsum(items) / len(items)


def mean(items: Any) -> Any:
    """The mean of ints is an int where it is whole."""
    if not all(type(item) in (int, float, bool) for item in items):
        refuse("values other than Python's numbers, to take their mean,")
    result = fmean(items)
    return int(result) if all(isinstance(item, int) for item in items) and result % 1 == 0 else result


def median(data: Any) -> object:
    items = sorted(data)
    if not items:
        raise statistics.StatisticsError("no median for empty data")
    middle = len(items) // 2
    return items[middle] if len(items) % 2 == 1 else (items[middle - 1] + items[middle]) / 2


def any_(iterable: Any) -> object:
    for item in iterable:
        if item:
            return True
    return False


def all_(iterable: Any) -> object:
    for item in iterable:
        if not item:
            return False
    return True


def extreme(greatest: bool, *args: Any, key: Any = None, default: object = Absent) -> object:
    best: Any = Absent
    for item in args[0] if len(args) == 1 else args:
        rank = item if key is None else key(item)
        if best is Absent or (rank > best[0] if greatest else rank < best[0]):
            best = (rank,) if key is None else (rank, item)
    if best is not Absent:
        return best[-1]
    if default is Absent:
        raise ValueError(f"{'max' if greatest else 'min'}() iterable argument is empty")
    return default


def first(iterator: Any, default: object = Absent) -> Any:
    for item in iterator:
        return item
    if default is Absent:
        raise StopIteration
    return default


def drawn(advance: Any) -> Iterator[Any]:
    """The items of an iterator of the user's own class."""
    while True:
        try:
            item = advance()
        except StopIteration:
            return
        yield item


def _is_equal(one: object, other: object) -> object:
    """Containers take an object to equal itself."""
    return is_known_to_be(one, other) or one == other


def contains(container: Any, wanted: object) -> object:
    for item in container:
        if _is_equal(item, wanted):
            return True
    return False


def index(items: Any, wanted: object) -> Any:
    for position, item in enumerate(items):
        if _is_equal(item, wanted):
            return position
    raise ValueError("the value is not in the list")


def count(items: Any, wanted: Any) -> Any:
    return sum(1 for item in items if _is_equal(item, wanted))


def compare_sequences(function: Any, left: Any, right: Any, is_equality: bool) -> object:
    """Python compares the first items that differ, and failing that the lengths."""
    if is_equality and len(left) != len(right):
        return function(0, 1)
    for one, other in zip(left, right, strict=False):
        if not _is_equal(one, other):
            return function(0, 1) if is_equality else function(one, other)
    return function(len(left), len(right))


def ranks(keys: Any, reverse: bool) -> Any:
    """Where a stable sort puts each key. Quadratic, for keys that only their own `<` can order."""
    return [
        sum(
            1
            for at, other in enumerate(keys)
            if (not precedes(key, other, reverse) if at < own else precedes(other, key, reverse))
        )
        for own, key in enumerate(keys)
    ]


def precedes(one: Any, other: Any, reverse: bool) -> Any:
    return other < one if reverse else one < other


def bisect(right: bool, items: Any, value: object, lo: Any = 0, hi: Any = None, *, key: Any = None) -> object:
    hi = len(items) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        rank = items[middle] if key is None else key(items[middle])
        if not value < rank if right else rank < value:
            lo = middle + 1
        else:
            hi = middle
    return lo


def pairwise(iterable: Any) -> Iterator[object]:
    previous: object = Absent
    for item in iterable:
        if previous is not Absent:
            yield previous, item
        previous = item


def accumulate(iterable: Any, func: Any = None, *, initial: object = None) -> Iterator[object]:
    total = initial
    if total is not None:
        yield total
    for item in iterable:
        total = item if total is None else total + item if func is None else func(total, item)
        yield total


def takewhile(predicate: Any, iterable: Any) -> Iterator[object]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


def dropwhile(predicate: Any, iterable: Any) -> Iterator[object]:
    dropping = True
    for item in iterable:
        if dropping and not predicate(item):
            dropping = False
        if not dropping:
            yield item


def filterfalse(predicate: Any, iterable: Any) -> Iterator[object]:
    return (item for item in iterable if not (item if predicate is None else predicate(item)))


def compress(data: Any, selectors: Any) -> Iterator[Any]:
    return (item for item, is_selected in zip(data, selectors, strict=False) if is_selected)


def starmap(function: Any, iterable: Any) -> Iterator[object]:
    for arguments in iterable:
        yield function(*arguments)


def product(*iterables: Any, repeat: int = 1) -> Iterator[object]:
    yield from combine([list(iterable) for iterable in iterables] * repeat, ())


def combine(pools: Any, chosen: tuple) -> Iterator[object]:
    if len(chosen) == len(pools):
        yield chosen
    else:
        for item in pools[len(chosen)]:
            yield from combine(pools, (*chosen, item))


class UnsureDict:
    """The methods of a dict that has some of its keys on some paths only."""

    def keys(self: Any) -> Iterator[Any]:
        for key in possible_keys(self):
            if key in self:
                yield key

    __iter__ = keys

    def values(self: Any) -> Iterator[Any]:
        return (self[key] for key in self)

    def items(self: Any) -> Iterator[Any]:
        return ((key, self[key]) for key in self)

    def __len__(self: Any) -> int:
        return sum(1 for _ in self)
