"""Unpacking, and the `*` operator."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from . import streams
from .base.predicates import has_staged_items, is_symbolic, is_tensor
from .base.values import Choice, StagedArray
from .datatypes import arrays, lists
from .datatypes.cursors import StagedRange, first_dimension
from .datatypes.truth import truth
from .iteration import Stream
from .staging.branches import distribute, raise_if
from .state.tracer import active, current

_STAGED_ITERABLES = (*lists.SEQUENCES, Stream, StagedArray, StagedRange, tf.RaggedTensor, tf.TensorShape)


def spread(value: object) -> Any:
    """The operand of a `*`."""
    if current.tracer is None:
        return value
    if type(value) is StagedArray:
        return [arrays.result(row, is_view=True) for row in spread(value.tensor)]
    if is_symbolic(value) and isinstance(count := first_dimension(value), int):
        return tf.unstack(value, count)
    return streams.collect(value) if isinstance(value, (Iterable, Choice)) and not isinstance(value, str) else value


def _star(layout: tuple) -> int | None:
    return next((at for at, part in enumerate(layout) if isinstance(part, str) and part.startswith("*")), None)


def unpack(value: Any, layout: Any) -> Any:
    """Something that Python can assign to a target of this layout, which `converters.assignments` describes."""
    if current.tracer is None or not isinstance(layout, tuple):
        return value
    if type(value) is Choice:
        return distribute(value, lambda option: _nested_tuples(unpack(option, layout), layout))
    star = _star(layout)
    if is_symbolic(value) and star is None and not isinstance(count := first_dimension(value), int):
        _check_count(count, layout)
        value = tf.unstack(value, len(layout))
    elif isinstance(value, _STAGED_ITERABLES) or is_tensor(value):
        value = spread(value)
    else:
        active().read_whole(value)
        if isinstance(value, Iterator):
            active().advance(value)
        if not any(isinstance(part, tuple) for part in layout):
            return value
        value = list(value)
    if has_staged_items(value):
        _check_count(lists.length_of(value), layout)
        before, after = (len(layout), 0) if star is None else (star, len(layout) - star - 1)
        middle = [] if star is None else lists.sliced(value, slice(before, -after or None))
        ends = [lists.get_item(value, at) for at in (*range(before), *range(-after, 0))]
        value = ends[:before] + middle + ends[before:]
    if len(value) >= len(layout) - (star is not None):
        for at, part in enumerate(layout):
            if isinstance(part, tuple):
                position = at if star is None or at < star else at - len(layout)
                value[position] = unpack(value[position], part)
    return value


def _check_count(count: Any, layout: tuple) -> None:
    """`count` is an int or a tensor."""
    has_star = _star(layout) is not None
    wanted = len(layout) - has_star
    got = f", got {count}" if isinstance(count, int) else ""
    raise_if(truth(count < wanted), lambda: ValueError(f"not enough values to unpack (expected {wanted}{got})"))
    if not has_star:
        raise_if(truth(count > wanted), lambda: ValueError(f"too many values to unpack (expected {wanted})"))


def _items(value: Any, layout: tuple) -> list[Any]:
    """As many items as Python would take."""
    items = list(itertools.islice(value, len(layout) + 1 if _star(layout) is None else None))
    _check_count(len(items), layout)
    return items


def _nested_tuples(value: Any, layout: Any) -> object:
    """Tuples merge item by item, where lists of different kinds of items might not."""
    if not isinstance(layout, tuple):
        return value
    return tuple(map(_nested_tuples, _items(value, layout), layout)) if _star(layout) is None else tuple(value)


def bound_names(value: object, layout: object) -> list[Any]:
    """The values that a target's names get, from left to right."""
    if not isinstance(layout, tuple):
        return [value]
    items = _items(unpack(value, layout), layout)
    if (star := _star(layout)) is not None:
        end = len(items) - (len(layout) - star - 1)
        items[star:end] = [items[star:end]]
    return [name for item, part in zip(items, layout, strict=True) for name in bound_names(item, part)]
