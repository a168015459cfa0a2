"""Unpacking, comprehensions, and the other ways to consume an iterable at once."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from . import access, streams
from .base.errors import needs_value
from .base.values import Choice, Volatile, Weak, has_rows, is_symbolic, is_tensor
from .datatypes import lists
from .datatypes.cursors import StagedRange, first_dimension
from .iteration import Stream, each_item
from .staging.branches import distribute, raise_if
from .state.tracer import active, current


def spread(value: Any) -> Any:
    """The operand of a `*`."""
    if current.tracer is None or type(value) is Volatile:
        return value
    if is_symbolic(value) and isinstance(count := first_dimension(value), int):
        return tf.unstack(value, count)
    return streams.collect(value) if isinstance(value, (Iterable, Choice)) and not isinstance(value, str) else value


def unpack(value: Any, layout: Any) -> Any:
    """Something that Python can assign to a target of this layout, which `converters.assignments` describes."""
    if current.tracer is None or layout in (None, "*"):
        return value
    if type(value) is Choice:
        return distribute(value, lambda option: _nested_tuples(unpack(option, layout), layout))
    parts = (None,) * layout if isinstance(layout, int) else layout
    star = parts.index("*") if "*" in parts else None
    if is_symbolic(value) and star is None and not isinstance(count := first_dimension(value), int):
        _check_count(count, parts)
        value = tf.unstack(value, len(parts))
    elif isinstance(value, (*lists.SEQUENCES, Stream, StagedRange, tf.RaggedTensor, tf.TensorShape)) or is_tensor(
        value
    ):
        value = spread(value)
    else:
        active().read_whole(value)
        if all(part in (None, "*") for part in parts):
            return value
        value = list(value)
    if has_rows(value):
        _check_count(lists.length_of(value), parts)
        before, after = (len(parts), 0) if star is None else (star, len(parts) - star - 1)
        middle = [] if star is None else lists.sliced(value, slice(before, -after or None))
        value = [
            *(lists.get_item(value, at) for at in range(before)),
            *middle,
            *(lists.get_item(value, at) for at in range(-after, 0)),
        ]
    if len(value) < len(parts) - (star is not None):
        return value
    for at, part in enumerate(parts[: len(value) + 1]):
        position = at if star is None or at < star else at - len(parts)
        if part not in (None, "*"):
            value[position] = unpack(value[position], part)
    return value


def _nested_tuples(value: Any, layout: Any) -> Any:
    """Tuples merge item by item, where lists of different kinds of items might not."""
    parts = (None,) * layout if isinstance(layout, int) else layout
    items = tuple(value)
    if "*" in parts:
        return items
    if len(items) != len(parts):
        raise ValueError(f"wrong number of values to unpack (expected {len(parts)}, got {len(items)})")
    return tuple(item if part is None else _nested_tuples(item, part) for item, part in zip(items, parts, strict=True))


def _check_count(count: Any, parts: tuple) -> None:
    wanted = len(parts) - ("*" in parts)
    raise_if(Weak(count < wanted, bool), lambda: ValueError(f"not enough values to unpack (expected {wanted})"))
    if "*" not in parts:
        raise_if(Weak(count > wanted, bool), lambda: ValueError(f"too many values to unpack (expected {wanted})"))


def _bound_names(value: Any, layout: Any) -> list[Any]:
    """The values that a target's names get, from left to right."""
    if layout in (None, "*"):
        return [value]
    parts = (None,) * layout if isinstance(layout, int) else layout
    items = list(itertools.islice(unpack(value, layout), None if "*" in parts else len(parts) + 1))
    wanted = len(parts) - ("*" in parts)
    if len(items) < wanted:
        raise ValueError(f"not enough values to unpack (expected {wanted}, got {len(items)})")
    if "*" in parts:
        star = parts.index("*")
        end = len(items) - (wanted - star)
        items[star:end] = [items[star:end]]
    elif len(items) > wanted:
        raise ValueError(f"too many values to unpack (expected {wanted})")
    return [name for item, part in zip(items, parts, strict=True) for name in _bound_names(item, part)]


class Clause:
    """One `for` of a comprehension, with its conditions."""

    def __init__(self, source: Any, item: Any, where: Any = None, unpack: Any = None, nested: bool = False) -> None:
        self._source = source if current.tracer else iter(source)
        self._item, self._where, self._layout, self._nested = item, where, unpack, nested

    def stream(self) -> Stream:
        stream = streams.mapped(lambda value: _bound_names(value, self._layout), self._source)
        if self._where:
            stream = streams.filtered(lambda names: self._where(*names), stream)
        if self._nested:
            return streams.flattened(streams.mapped(lambda names: self._item(*names).stream(), stream))
        return streams.mapped(lambda names: self._item(*names), stream)

    def thunks(self) -> Iterator[Callable[[], Any]]:
        """The consumer computes each item, so that a `StopIteration` from one reaches it unchanged."""
        for value in self._source:
            names = _bound_names(value, self._layout)
            if not self._where or self._where(*names):
                yield from self._item(*names).thunks() if self._nested else [lambda: self._item(*names)]  # noqa: B023


def generator(clause: Clause) -> Iterator[Any]:
    return clause.stream() if current.tracer else (item() for item in clause.thunks())


def list_(clause: Clause) -> list:
    return streams.collect(clause.stream()) if current.tracer else [item() for item in clause.thunks()]


def fixed(items: Any, what: str) -> Any:
    if has_rows(items):
        raise needs_value(what, fix="use a list, or `tf.unique` on the stacked items.")
    return items


def set_(clause: Clause) -> set:
    return set(fixed(list_(clause), "the items of a set")) if current.tracer else {item() for item in clause.thunks()}


def dict_(clause: Clause) -> dict:
    if current.tracer is None:
        return dict(list_(clause))
    result: dict = {}
    each_item(clause.stream(), lambda entry: access.set_item(result, *unpack(entry, 2)))
    return result
