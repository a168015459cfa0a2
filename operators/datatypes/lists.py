"""Lists whose length, or whose index, a tensor decides."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from ..base import tensor_lists
from ..base.errors import ConversionError, needs_value
from ..base.locations import user_location
from ..base.predicates import graph_tensors, has_staged_items, is_symbolic, is_tensor
from ..base.tf_private import Tensor, unwrapped
from ..base.values import DEAD, Choice, StagedArray, StagedItems, StagedScalar
from ..staging import forms
from ..staging.branches import branch, distribute, raise_if
from ..staging.forms import NOTHING, Dense, Form, Scalar, snapshot, widen
from ..staging.joins import anonymous, describe, join_all, seen_outside
from ..staging.rows import copy_rows, elements, pack, row, select
from ..staging.tensors import to_tensor
from ..state import structures
from ..state.slots import Contents
from ..state.tracer import active

SEQUENCES = (list, tuple, collections.deque)


def length_of(items: Any) -> Tensor | None:
    """The length of a list that holds `StagedItems`, or None for any other value."""
    if not has_staged_items(items):
        return None
    lengths = [item.length for item in items if type(item) is StagedItems]
    total = sum(lengths[1:], lengths[0])
    return total + (len(items) - len(lengths)) if len(items) > len(lengths) else total


def as_rows(items: Iterable[Any], also: Sequence[Any] = ()) -> StagedItems:
    """All of `items` as one `StagedItems`, whose form covers the values `also` too."""
    items = list(items)
    if len(items) == 1 and type(items[0]) is StagedItems and not also:
        return items[0]
    snapshots = [snapshot(item) for item in items]
    everything = elements(forms.Struct(structures.LIST, [*snapshots, *map(snapshot, also)]))
    # Items that are tensors must be in the list's columns, or their gradients would be lost.
    element = join_all(
        seen_outside(form, lambda value: not has_staged_items(items), lambda tensor: True) for form in everything
    )
    element = anonymous(element)
    return pack(element, snapshots)


def is_staged_index(index: object) -> bool:
    if isinstance(index, slice):
        return any(map(is_staged_index, (index.start, index.stop, index.step)))
    return type(index) in (StagedScalar, Choice, StagedArray) or is_symbolic(index)


def index_tensor(index: Any) -> Tensor:
    if type(index) is Choice:
        return distribute(index, index_tensor)
    if is_tensor(index) or type(index) is StagedArray:
        index = tf.convert_to_tensor(index)
        if index.dtype.is_integer and not index.shape.rank:
            return tf.cast(index, tf.int32)
    elif isinstance(index, int) or (type(index) is StagedScalar and index.kind in (int, bool)):
        return tf.cast(to_tensor(index), tf.int32)
    elif hasattr(type(index), "__index__") and type(index) is not StagedScalar:
        return tf.constant(index.__index__())
    raise TypeError("only integer scalar arrays can be converted to a scalar index")


def _position(index: object, length: Tensor, message: str) -> Tensor:
    if type(index) is int:
        position = length + index if index < 0 else tf.constant(index)
        outside = position < 0 if index < 0 else position >= length
    else:
        index = index_tensor(index)
        position = tf.where(index < 0, index + length, index)
        outside = (position < 0) | (position >= length)
    raise_if(StagedScalar(outside, bool), lambda: IndexError(message))
    return position


def item_at(rows: StagedItems, position: Tensor, items: object = None) -> Any:
    """A copy of the item. If the program goes on to change it, the copy takes the item's place in the list `items`."""
    if rows.element is NOTHING:
        raise IndexError("list index out of range")
    tracer, item = active(), row(rows, position)
    for tensor in graph_tensors(item):
        tensor.op.picks_an_item = True
    if not (parts := list(_mutable_parts(item, rows.element))):
        return item
    site = user_location() if isinstance(items, list) and not tracer.is_outside(items) else None
    if site not in tracer.hints.changes_item:
        tracer.identities.sealed.update({id(part): (part, site) for part in parts})
        return item
    replace(items, [select(rows, tf.range(position)), item, select(rows, tf.range(position + 1, rows.length))])
    for part in parts:
        tracer.identities.pair_with_sealed(part)
    return item


def _mutable_parts(value: object, form: Form) -> Iterator[Any]:
    if isinstance(form, forms.Union) and type(value) is Choice:
        for code, option in value.options.items():
            yield from _mutable_parts(option, form.options[code])
    elif forms.is_copied(form):
        if isinstance(form, forms.Array) or form.kind.is_mutable:  # type: ignore
            yield value
        if isinstance(form, forms.Struct):
            for child, part in zip(structures.split(value)[1], form.children, strict=False):  # type: ignore
                yield from _mutable_parts(child, part)


def get_item(items: Any, index: Any) -> Any:
    if type(index) is int:
        # Items at either end, outside the rows, are still Python's own.
        end = list(items)[: index + 1] if index >= 0 else list(items)[index:]
        if not has_staged_items(end):
            return items[index]
    if isinstance(index, slice):
        return type(items)(sliced(items, index)) if type(items) is tuple else sliced(items, index)
    rows = as_rows(items)
    return item_at(rows, _position(index, rows.length, f"{type(items).__name__} index out of range"), items)


def sliced(items: Any, span: slice) -> list:
    if span == slice(None):
        return list(items)
    rows = as_rows(items)
    bounds = [bound if bound is None else index_tensor(bound) for bound in (span.start, span.stop, span.step)]
    return [select(rows, tf.range(rows.length)[slice(*bounds)])]


def replace(items: object, contents: Sequence[Any]) -> None:
    active().write(Contents(unwrapped(items)), contents)


def set_item(items: Any, index: object, value: Any) -> None:
    if isinstance(index, slice):
        if index.step is not None:
            raise unsupported("assigning to a slice with a step")
        before = [] if index.start is None else sliced(items, slice(index.start))
        after = [] if index.stop is None else sliced(items, slice(index.stop, None))
        if before and after:
            # A slice that stops before its start is empty, and removes nothing.
            after = sliced(items, slice(tf.maximum(length_of(before), as_rows(items).length - length_of(after)), None))
        return replace(items, [*before, *value, *after])
    rows = as_rows(items, also=[value])
    position = _position(index, rows.length, "list assignment index out of range")
    pairs = zip(rows.columns, rows.element.tensors(snapshot(value)), strict=True)
    columns = [tensor_lists.put(column, position, tensor) for column, tensor in pairs]
    replace(items, [StagedItems(rows.element, rows.length, columns)])


def pop(items: Any, index: object = -1) -> Any:
    contents = list(items)
    if type(index) is int and index in (0, -1) and contents and type(contents[index]) is not StagedItems:
        item = contents.pop(index)
        replace(items, contents)
        return item
    rows = as_rows(items)
    raise_if(StagedScalar(tf.equal(rows.length, 0), bool), lambda: IndexError(f"pop from empty {type(items).__name__}"))
    if rows.element is NOTHING:
        raise IndexError("pop from empty list")
    if type(index) is int and index == -1:
        popped = list(map(tensor_lists.pop, rows.columns, rows.element.specs))
        replace(items, [StagedItems(rows.element, rows.length - 1, [column for column, _ in popped])])
        return rows.element.build(iter(tensor for _, tensor in popped), {})
    position = _position(index, rows.length, "pop index out of range")
    kept = tf.range(rows.length - 1)
    replace(items, [select(rows, tf.where(kept < position, kept, kept + 1))])
    return row(rows, position)


def append(items: Any, value: Any) -> None:
    tracer = active()
    storage = unwrapped(items)
    tracer.will_write(slot := tracer.appended_slot(storage))
    items = items if slot.owner is storage else slot.owner
    limit = getattr(items, "maxlen", None)
    if limit is None or not has_staged_items(items):
        return items.append(value)
    branch(StagedScalar(length_of(items) >= limit, bool), lambda: pop(items, 0), lambda: DEAD)
    replace(items, [as_rows([*items, value])])


def insert(items: Any, index: object, value: Any) -> None:
    if type(index) is int and index == 0:
        return replace(items, [value, *items])
    replace(items, [*sliced(items, slice(index)), value, *sliced(items, slice(index, None))])


def repeated(items: Sequence[Any], times: object) -> list:
    rows = as_rows(items)
    return [select(rows, tf.tile(tf.range(rows.length), [tf.maximum(index_tensor(times), 0)]))]


def stacked(items: Any, dtype: tf.DType | None = None, exact: bool = False) -> Tensor:
    """What `tf.convert_to_tensor` makes of the list. With `exact`, Python numbers keep their 64 bits."""
    rows = as_rows(items)
    if rows.element is NOTHING:
        return tf.zeros([0], dtype or tf.float32)
    rows = _as_tensors(rows, dtype)
    (column,), (spec,) = rows.columns, rows.element.specs

    def stack() -> Tensor:
        result = tensor_lists.stack(column, spec)
        result.set_shape(tf.TensorShape([None]).concatenate(spec.shape))
        return result

    if isinstance(rows.element, Scalar):
        return stack() if exact else to_tensor(StagedScalar(stack(), rows.element.kind, rows.element.narrow), dtype)
    if spec.shape.is_fully_defined():
        return stack()
    # With no item to tell the shape, the kernel would fail.
    return branch(
        StagedScalar(rows.length > 0, bool),
        stack,
        lambda: tf.zeros([0, *(size or 0 for size in spec.shape or ())], spec.dtype),
    )


def concatenated(items: Any, axis: object) -> Tensor:
    rows = _as_tensors(as_rows(items), None)
    raise_if(
        StagedScalar(tf.equal(rows.length, 0), bool),
        lambda: tf.errors.InvalidArgumentError(None, None, "tf.concat of an empty list"),
    )
    (spec,) = rows.element.specs
    rank = spec.shape.rank
    if not rank or (axis := tf.get_static_value(axis)) is None:
        raise unsupported("`tf.concat` without a known rank and axis")
    axis = int(axis) % rank
    sizes = spec.shape.as_list()
    shape = tf.TensorShape([*sizes[:axis], None, *sizes[axis + 1 :]])
    if spec.shape.is_fully_defined():
        merged = [-1 if size is None else size for size in shape]
        return tf.reshape(move_first_axis(stacked([rows]), axis), merged)
    first = row(rows, tf.constant(0))
    step = lambda at, whole: (at + 1, tf.concat([whole, row(rows, at)], axis))  # noqa: E731
    return tf.while_loop(
        lambda at, _: at < rows.length, step, (1, first), shape_invariants=(tf.TensorShape([]), shape)
    )[1]


def ragged(items: Any) -> tf.RaggedTensor:
    """`tf.ragged.stack(items)`."""
    rows = _as_tensors(as_rows(items), None)
    lengths = tf.map_fn(
        lambda at: tf.shape(row(rows, at), tf.int64)[0], tf.range(rows.length), fn_output_signature=tf.int64
    )
    return tf.RaggedTensor.from_row_lengths(concatenated([rows], 0), lengths)


def move_first_axis(tensor: Tensor, axis: int) -> Tensor:
    if axis == 0:
        return tensor
    order = list(range(1, len(tensor.shape)))
    order.insert(axis % len(tensor.shape), 0)
    return tf.transpose(tensor, order)


def _as_tensors(rows: StagedItems, dtype: tf.DType | None) -> StagedItems:
    """Staged items of one tensor each, from those of nested lists, constants or variables."""
    if isinstance(rows.element, (Dense, Scalar)):
        return rows

    def convert(position: Tensor) -> Tensor:
        return distribute(row(rows, position), lambda item: active().call(tf.convert_to_tensor)(item, dtype_hint=dtype))

    # Converting one item shows the form that all will have.
    sample = branch(StagedScalar(rows.length > 0, bool), lambda: convert(tf.constant(0)), lambda: DEAD)
    element = anonymous(widen(snapshot(sample)))
    if not isinstance(element, Dense):
        raise unsupported(f"making one tensor of items that are {describe(rows.element)}")
    return StagedItems(element, rows.length, copy_rows(element, None, rows, tf.range(rows.length), convert))


def fixed(items: object, what: str) -> Any:
    if has_staged_items(items):
        raise needs_value(what, fix="use a list, or `tf.unique` on the stacked items.")
    return items


def unsupported(what: str) -> ConversionError:
    return ConversionError(
        f"A tensor decides the length of this list, and {what} is not supported then.",
        "staged-list",
        "stack the list with `tf.stack` and use TensorFlow ops on the result.",
    )
