"""A cursor walks something by `more` and `take`. Its position is a slot, so a staged loop carries it like any other."""

import copy
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..base.errors import ConversionError
from ..base.predicates import has_staged_items, is_symbolic, is_tensor
from ..base.tf_private import runs_python
from ..base.values import Choice, Compound, Staged, StagedArray, StagedItems, StagedScalar, is_narrow, staged_int
from ..staging.branches import branch, distribute, raise_if
from ..staging.checks import fail_unless
from ..staging.tensors import to_tensor
from ..state.slots import Slot, box
from ..state.tracer import active, current
from . import arrays, lists
from .numbers import to_int


class Cursor:
    state: Sequence[Slot] = ()
    #: The objects that keep its position, and that a later loop might go on with.
    holders: Sequence[Any] = ()
    #: `more` has no effect, so it may be asked after the loop has been left.
    is_pure = True
    #: Its position has to stay a Python value.
    is_python = False

    def in_python(self) -> Cursor:
        self.is_python = True
        return self

    def more(self) -> bool | StagedScalar:
        raise NotImplementedError

    def take(self) -> Any:
        raise NotImplementedError

    def remaining(self) -> float | None:
        """How many items are left, if that is known while tracing."""
        return None

    def has_at_most(self, count: int) -> bool:
        return (remaining := self.remaining()) is not None and remaining <= count

    def can_stage(self) -> bool:
        """Whether a staged loop should walk the rest."""
        return not self.is_python

    def unrolled(self) -> Cursor | None:
        """A cursor at the same position, which knows in Python when it ends."""
        return None


class Counting(Cursor):
    """`range(start, stop, step)`, on Python numbers, staged ones or tensors, with `item` applied to each value."""

    def __init__(self, start: Any, stop: Any, step: Any = 1, item: Callable[[Any], Any] = lambda at: at) -> None:
        self._at = box(start)
        self._stop, self._step, self._item = stop, step, item
        self.state, self.holders = [self._at], [self._at.owner]

    def _end(self) -> Any:
        return self._stop

    def more(self) -> bool | StagedScalar:
        active().identities.check_current(self._at.owner)
        if self._stop is None:
            return True
        at, stop, step = self._at.get(), self._end(), self._step
        if isinstance(step, (int, float)):
            result = at < stop if step > 0 else at > stop
        else:
            result = ((step > 0) & (at < stop)) | ((step < 0) & (at > stop))
        return result if isinstance(result, (bool, StagedScalar)) else StagedScalar(result, bool)

    def take(self) -> Any:
        at = self._at.get()
        active().merge(self._at, self._following(at))
        return self._item(at)

    def _following(self, at: object) -> Any:
        following = at + self._step
        if type(at) is StagedScalar and at.narrow and is_narrow(self._stop):
            # Only values before the stop are ever used.
            following.narrow = True
        return following

    def remaining(self) -> float | None:
        bounds = [self._at.get(), self._end(), self._step]
        if self._stop is None:
            return math.inf
        return len(range(*bounds)) if all(type(bound) is int for bound in bounds) else None


class Indexed(Counting):
    """The rows of a tensor, which are staged even when their number is known."""

    def __init__(
        self, start: Any, stop: Any, step: Any, item: Callable[[Any], Any], dtype: tf.DType = tf.int32
    ) -> None:
        self._static_stop, stride = (tf.get_static_value(it) if is_tensor(it) else it for it in (stop, step))
        super().__init__(tf.convert_to_tensor(start, dtype), stop, step if stride is None else int(stride), item)

    def _static_position(self) -> Any:
        return tf.get_static_value(self._at.get()) if type(self._step) is int else None

    def more(self) -> bool | StagedScalar:
        remaining = self.remaining() if self.is_python else None
        return super().more() if remaining is None else remaining > 0

    def _following(self, at: Any) -> Any:
        position = self._static_position()
        return at + self._step if position is None else tf.constant(position + self._step, at.dtype)

    def remaining(self) -> float | None:
        active().identities.check_current(self._at.owner)
        bounds = [self._static_position(), self._static_stop, self._step]
        return None if any(bound is None for bound in bounds) else len(range(*bounds))

    def unrolled(self) -> Cursor | None:
        return None if self.remaining() is None else copy.copy(self).in_python()


class OverList(Counting):
    """A list, which may grow while it is walked."""

    def __init__(self, items: Any) -> None:
        super().__init__(0, 0, 1, self._get)
        self._items = items

    def _end(self) -> Any:
        length = lists.length_of(self._items)
        return len(self._items) if length is None else staged_int(length)

    def _get(self, at: object) -> Any:
        if type(at) is int:
            return lists.get_item(self._items, at) if has_staged_items(self._items) else self._items[at]
        rows = lists.as_rows(self._items)
        return lists.item_at(rows, to_tensor(at), self._items)

    def more(self) -> bool | StagedScalar:
        active().identities.check_current(self._at.owner)
        at = self._at.get()
        if type(at) is int and at < len(self._items) and type(self._items[at]) is not StagedItems:
            return True
        return super().more()

    def take(self) -> Any:
        at = self._at.get()
        if type(at) is int and type(item := self._items[at]) is not StagedItems:
            active().merge(self._at, at + 1)
            return item
        return super().take()

    def can_stage(self) -> bool:
        return has_staged_items(self._items)


class OverIterator(Cursor):
    """A `tf.data` iterator."""

    is_pure = False

    def __init__(self, iterator: Any) -> None:
        self._iterator = iterator
        self._next = box(None)
        self.state = [self._next]

    def more(self) -> StagedScalar:
        optional = self._iterator.get_next_as_optional()
        active().merge(self._next, optional)
        return StagedScalar(optional.has_value(), bool)

    def take(self) -> Any:
        return self._next.get().get_value()


class OverPython(Cursor):
    """Any other iterable."""

    is_pure, is_python = False, True

    def __init__(self, iterable: Any) -> None:
        self.iterator = iter(iterable)
        self.holders = [iterable] if self.iterator is iterable else []

    def more(self) -> bool:
        if current.tracer and self.holders:
            current.tracer.advance(self.iterator)
        try:
            self._item = next(self.iterator)
        except StopIteration:
            return False
        return True

    def take(self) -> Any:
        return self._item


class Zipped(Cursor):
    def __init__(self, cursors: Sequence[Cursor], strict: bool = False) -> None:
        self._cursors, self._strict = cursors, strict
        self.state = [slot for cursor in cursors for slot in cursor.state]
        self.holders = [holder for cursor in cursors for holder in cursor.holders]
        self.is_pure = all(cursor.is_pure for cursor in cursors)
        self.is_python = any(cursor.is_python for cursor in cursors)

    def more(self) -> bool | StagedScalar:
        if self._strict:
            first, *others = [cursor.more() for cursor in self._cursors]
            for other in others:
                raise_if(first != other, lambda: ValueError("zip() arguments have different lengths"))
            return first
        result: Any = bool(self._cursors)
        for cursor in self._cursors:
            if result is True or (result is not False and not cursor.is_pure):
                result = branch(result, cursor.more, lambda: False)
            elif result is not False:
                result = False if (more := cursor.more()) is False else result & more
        return result

    def take(self) -> Any:
        return tuple(cursor.take() for cursor in self._cursors)

    def remaining(self) -> float | None:
        counts = [cursor.remaining() for cursor in self._cursors]
        return None if None in counts else min(counts, default=0)  # type: ignore

    def can_stage(self) -> bool:
        """A plain list is staged too, if it is zipped with something finite that asks for it."""
        asking = (cursor.can_stage() and cursor.remaining() != math.inf for cursor in self._cursors)
        return not self.is_python and any(asking)

    def unrolled(self) -> Cursor | None:
        if all(cursor.remaining() in (None, math.inf) for cursor in self._cursors):
            return None
        return Zipped([cursor.unrolled() or cursor for cursor in self._cursors], self._strict).in_python()


class StagedRange(Compound):
    """What `range` returns for bounds that tensors decide."""

    description = "the bounds of a range"

    def __init__(self, *bounds: Any) -> None:
        numbers = [bound if type(bound) is int else _integer(bound) for bound in bounds]
        self.start, self.stop, self.step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
        raise_if(self.step == 0, lambda: ValueError("range() arg 3 must not be zero"))

    def concrete(self) -> range:
        return range(self.start, self.stop, self.step)

    def length(self) -> Any:
        count = -((self.start - self.stop) // self.step)
        return count * (count > 0)


def _integer(value: Any) -> Any:
    if not (isinstance(value, Staged) or is_symbolic(value)):
        return operator.index(value)
    if type(value) is Choice:
        return distribute(value, _integer)
    value = value.tensor if type(value) is StagedArray else value
    if not (value.kind in (int, bool) if type(value) is StagedScalar else value.dtype.is_integer):
        raise TypeError("a float cannot be interpreted as an integer")
    return to_int(value)


def first_dimension(tensor: Any) -> Any:
    """An int, or a tensor."""
    if isinstance(tensor, tf.RaggedTensor):
        return tensor.shape[0] if tensor.shape[0] is not None else tf.cast(tensor.nrows(), tf.int32)
    if tensor.shape.rank == 0:
        raise TypeError("A scalar tensor has no length and cannot be iterated over.")
    return tensor.shape[0] if tensor.shape.rank and tensor.shape[0] is not None else tf.shape(tensor)[0]


def _check_range(start: Any, stop: Any, step: Any) -> None:
    """The loop counts by itself, so the op that would fail for these bounds never runs."""
    first, last, stride = map(tf.get_static_value, (start, stop, step))
    is_size = stop.op.type == "StridedSlice" and stop.op.inputs[0].op.type == "Shape"
    if stride is not None and first is not None and (last is not None or (is_size and first == 0 and stride > 0)):
        return
    if stride is None:
        is_valid = ((step > 0) & (start <= stop)) | ((step < 0) & (start >= stop))
    else:
        is_valid = start <= stop if stride > 0 else start >= stop
    fail_unless(
        is_valid,
        tf.errors.InvalidArgumentError(None, None, "tf.range needs a step that leads from its start to its limit."),
    )


def cursor_for(source: object) -> Cursor:
    """Call only while tracing."""
    tracer = active()
    if isinstance(source, (range, StagedRange)):
        return Counting(source.start, source.stop, source.step)
    if isinstance(source, lists.SEQUENCES) and not tracer.special_method(source, "__iter__"):
        tracer.read_contents(source)
        return OverList(source)
    if tf.executing_eagerly():
        return OverPython(source)
    if type(source) is StagedArray:
        rows = source.tensor
        return Indexed(0, first_dimension(rows), 1, lambda at: arrays.result(tf.gather(rows, at), is_view=True))
    if isinstance(source, tf.RaggedTensor):
        return Indexed(0, first_dimension(source), 1, lambda at: source[at])
    if is_tensor(source):
        tensor = tf.convert_to_tensor(source)
        if is_symbolic(tensor) and tensor.op.type == "Range" and tensor.dtype.is_integer:
            start, stop, step = tensor.op.inputs
            _check_range(start, stop, step)
            return Indexed(start, stop, step, lambda at: at, tensor.dtype)
        return Indexed(0, first_dimension(tensor), 1, lambda at: tf.gather(tensor, at))
    if isinstance(source, (tf.data.Dataset, tf.distribute.DistributedDataset)):
        if tracer.can_break and isinstance(source, tf.data.Dataset) and tracer.can_write_back() and runs_python(source):
            cause = "This dataset runs Python, which may share state with the function."
            raise ConversionError(cause, "python-call", "make the dataset of tensors or files.", is_final=True)
        return OverIterator(iter(source))
    if isinstance(source, (tf.data.Iterator, tf.distribute.DistributedIterator)):
        return OverIterator(source)
    tracer.read_whole(source)
    return OverPython(source)
