"""Python's builtins, and a few functions of the standard library, for arguments that the graph decides."""

import abc
import bisect
import collections
import copy
import dataclasses
import functools
import itertools
import math
import operator
import statistics
from typing import Any

import numpy as np
import tensorflow as tf

from .. import attributes, streams
from ..base import prelude
from ..base.errors import needs_numpy, needs_value
from ..base.libraries import is_users
from ..base.predicates import has_staged_items, is_symbolic, is_tensor
from ..base.tf_private import EagerTensor, SymbolicTensor, Tensor
from ..base.values import UNBOUND, Staged, StagedArray, StagedScalar, holds, is_bound, map_options, staged_int
from ..boundary.library_calls import call_library
from ..boundary.policy import admit_argument
from ..comparisons import RICH, compare
from ..datatypes import lists, text
from ..datatypes.cursors import Counting, Indexed, StagedRange, cursor_for, first_dimension
from ..datatypes.shapes import Unranked
from ..datatypes.truth import truth
from ..items import get_item, set_item
from ..iteration import Stream
from ..staging.branches import branch, raise_if, resume, run_block
from ..staging.checks import fail_unless
from ..staging.forms import Dense, Scalar
from ..staging.rows import select
from ..state import heap
from ..state.slots import Attribute, Listing, attribute_slot
from ..state.structures import compares_in_graph
from ..state.tracer import active
from ..state.write_buffer import flush
from . import output
from .replacements import replaces

replaces(print)(output.print_)
replaces(format)(text.format_)
replaces(enumerate)(streams.enumerate_)
replaces(zip)(streams.zip_)
replaces(itertools.islice)(streams.islice)
replaces(bool)(lambda value=False: truth(value))
replaces(repr)(lambda value: text.format_(value, conversion="r"))
replaces(list)(lambda source=(): streams.collect(source))
replaces(tuple)(lambda source=(): tuple(streams.collect(source)))
replaces(set)(lambda source=(): set(lists.fixed(streams.collect(source), "the items of a set")))
replaces(collections.deque)(lambda iterable=(), maxlen=None: collections.deque(streams.collect(iterable), maxlen))
replaces(itertools.chain)(lambda *sources: streams.flattened(sources))
replaces(itertools.count)(lambda start=0, step=1: streams.Walked(Counting(start, None, step)))
replaces(operator.setitem)(set_item)
replaces(operator.getitem)(get_item)
replaces(setattr)(attributes.set_attribute)
replaces(delattr)(lambda owner, name: attributes.set_attribute(owner, name, UNBOUND))
for _symbol, _function in RICH.items():
    replaces(_function)(lambda left, right, symbol=_symbol: compare(left, symbol, right))


@replaces(str)
def _str(*args: object, **kwargs: object) -> Any:
    return text.format_(*args, conversion="s") if len(args) == 1 and not kwargs else str(*args, **kwargs)


@replaces(len)
def _len(value: Any) -> Any:
    tracer = active()
    if method := tracer.special_method(value, "__len__"):
        return method()
    tracer.read_length(value)
    if type(value) is StagedRange:
        return value.length()
    if type(value) is StagedArray:
        return _len(value.tensor)
    if type(value) is Unranked:
        return value.rank
    if type(value) is StagedScalar and value.kind is str:
        return staged_int(tf.strings.length(value.tensor, unit="UTF8_CHAR"))
    if isinstance(value, tf.data.Dataset) and not tf.executing_eagerly():
        count = StagedScalar(value.cardinality(), int)
        raise_if(count < 0, lambda: TypeError("The dataset's length is infinite or unknown."))
        return count
    length = first_dimension(value) if is_symbolic(value) else lists.length_of(value)
    return len(value) if length is None else length if isinstance(length, int) else staged_int(length)


@replaces(isinstance)
def _isinstance(value: Any, kinds: Any) -> bool:
    if isinstance(value, (Staged, SymbolicTensor)):
        return issubclass(type_(value), kinds)
    for kind in kinds if type(kinds) is tuple else [kinds]:
        if type(kind) is abc.ABCMeta and is_users(kind):
            # A class may be registered with it later.
            active().observe(
                f"the subclasses of {kind} at {id(type(value))}", functools.partial(issubclass, type(value), kind)
            )
    return isinstance(active().arguments.original(value), kinds)


@replaces(type)
def type_(value: object, *rest: object) -> type:
    if type(value) is SymbolicTensor and active().can_break:
        return EagerTensor
    if rest or not isinstance(value, Staged):
        return type(active().arguments.original(value), *rest)
    if type(value) is StagedArray:
        return value.dtype.type if value.is_scalar else np.ndarray
    return value.kind if type(value) is StagedScalar else range if type(value) is StagedRange else tf.TensorShape


@replaces(callable)
def _callable(value: object) -> bool:
    return not isinstance(value, Staged) and callable(value)


@replaces(np.isscalar)
def _is_scalar(element: object) -> bool:
    return element.is_scalar if type(element) is StagedArray else type(element) is StagedScalar or np.isscalar(element)


@replaces(id)
def _id(value: object) -> int:
    active().require_original(value)
    return call_library(id, (value,), {})


@replaces(getattr)
def _getattr(owner: object, name: str, *default: object) -> Any:
    if not default:
        return attributes.get_attribute(owner, name)
    return branch(_hasattr(owner, name), lambda: attributes.get_attribute(owner, name), lambda: default[0])


@replaces(hasattr)
def _hasattr(owner: object, name: str) -> Any:
    if type(owner) in (StagedScalar, StagedArray):
        return hasattr(type_(owner), name)
    if type(owner) is SymbolicTensor and name == "numpy" and active().can_break:
        raise needs_numpy()
    slot = Attribute(owner, name) if isinstance(owner, type) else attribute_slot(owner, name)
    if slot and not isinstance(owner, Staged) and (value := active().read(slot)) is not UNBOUND:
        return is_bound(value)
    if not active().special_method(owner, "__getattr__"):
        return hasattr(owner, name)
    jump, _ = run_block(lambda: attributes.get_attribute(owner, name), catches=lambda: (AttributeError,))
    resume(map_options(jump, lambda option: None if isinstance(option, AttributeError) else option))
    return holds(jump, lambda option: option is None)


def _copying(original: object) -> None:
    @replaces(original)
    def copy_(*args: object, **kwargs: object) -> Any:
        """A graph's tensor is immutable, and so its own copy, as an eager one is."""
        for value in heap.explore(args, {}).values():
            if type(value) is SymbolicTensor:
                value.__deepcopy__ = lambda memo, tensor=value: tensor
        return call_library(original, args, kwargs)


for _original in (copy.deepcopy, dataclasses.asdict, dataclasses.astuple):
    _copying(_original)


@replaces(vars)
def _vars(owner: object) -> dict:
    return attributes.get_attribute(owner, "__dict__")


@replaces(dir)
def _dir(owner: object) -> list[str]:
    if is_symbolic(owner) or isinstance(owner, Staged):
        raise needs_value("a value, to list its attributes,")
    flush(owner)
    active().read_private(Listing(owner, "dir"))
    return dir(owner)


@replaces(map)
def _map(function: object, *sources: object) -> Stream:
    call = active().call(function)
    if len(sources) == 1:
        return streams.mapped(call, *sources)
    return streams.mapped(lambda items: call(*items), streams.zip_(*sources))


@replaces(filter)
def _filter(function: object, source: object) -> Stream:
    return streams.filtered((lambda item: item) if function is None else active().call(function), source)


@replaces(reversed)
def _reversed(source: Any) -> Any:
    active().read_whole(source)
    if type(source) is StagedRange:
        last = source.start + (source.length() - 1) * source.step
        return streams.Walked(Counting(last, source.start - source.step, -source.step))
    if has_staged_items(source):
        rows = lists.as_rows(source)
        return streams.Walked(Indexed(rows.length - 1, -1, -1, lambda at: lists.item_at(rows, at)))
    if is_tensor(source):
        return streams.Walked(Indexed(first_dimension(source) - 1, -1, -1, lambda at: tf.gather(source, at)))
    if isinstance(source, list):
        return streams.Walked(Counting(len(source) - 1, -1, -1, functools.partial(_item_now, source)).in_python())
    return streams.Walked(cursor_for(source[::-1])) if isinstance(source, (range, tuple)) else reversed(source)


def _item_now(items: list, position: int) -> object:
    """The loop may have changed the list."""
    if type(position) is int and position >= len(items):
        raise needs_value("a list that shrinks while it is walked")
    return get_item(items, position)


@replaces(iter)
def _iter(source: Any, *sentinel: Any) -> Any:
    if method := active().special_method(source, "__iter__"):
        return method()
    is_ours = isinstance(source, (*lists.SEQUENCES, range, StagedArray, StagedRange, tf.RaggedTensor)) or is_tensor(
        source
    )
    active().read_whole(source)
    if sentinel:
        admit_argument(active(), source)
    return streams.Walked(cursor_for(source)) if is_ours else iter(source, *sentinel)


@replaces(next)
def _next(iterator: Any, *default: object) -> Any:
    def exhausted() -> Any:
        if default:
            return default[0]
        raise StopIteration

    tracer = active()
    if method := tracer.special_method(iterator, "__next__"):
        jump, item = run_block(method, catches=lambda: (StopIteration,) * len(default))
        stopped = holds(jump, lambda option: bool(default) and isinstance(option, StopIteration))

        def go_on() -> object:
            resume(jump)
            return item

        return branch(stopped, exhausted, go_on)
    if isinstance(iterator, streams.Lazy) and iterator.can_push():
        return tracer.call(prelude.first)(iterator, *default)
    if not isinstance(iterator, collections.abc.Iterator):
        return next(iterator)
    cursor = streams.any_cursor(iterator)
    return branch(cursor.more(), cursor.take, exhausted)


def _is_plain(value: object) -> bool:
    """Whether Python's own builtin can be trusted with this argument."""
    if isinstance(value, (list, tuple)):
        active().read_contents(value)
        return all(map(_is_plain, value))
    return value is None or type(value) in (int, float, bool, str, range)


def _from_prelude(original: Any, replacement: object, *leading: object) -> None:
    def call(*args: Any, **kwargs: Any) -> Any:
        if _is_plain((*args, *kwargs.values())):
            return original(*args, **kwargs)
        return active().call(replacement)(*leading, *args, **kwargs)

    replaces(original)(call)


for _entry in [
    (sum, prelude.sum_), (any, prelude.any_), (all, prelude.all_), (math.prod, prelude.prod),
    (min, prelude.extreme, False), (max, prelude.extreme, True), (functools.reduce, prelude.reduce),
    (bisect.bisect_left, prelude.bisect, False), (bisect.bisect_right, prelude.bisect, True),
    (statistics.median, prelude.median),
    *((getattr(itertools, name), getattr(prelude, name))
      for name in "pairwise accumulate takewhile dropwhile filterfalse compress starmap product".split()),
]:  # fmt: skip
    _from_prelude(*_entry)


def _exact_on_python_numbers(original: Any) -> None:
    """Use the prelude's function of the same name for staged items, and the exact original for plain ones."""

    @replaces(original)
    def call(data: object, *rest: Any, **named: Any) -> Any:
        items = streams.collect(data)
        if compares_in_graph((items, rest, named)):
            return active().call(getattr(prelude, original.__name__))(items, *rest, **named)
        return original(items, *rest, **named)


for _total in (math.fsum, statistics.fmean, statistics.mean):
    _exact_on_python_numbers(_total)


@replaces(sorted)
def sorted_(iterable: object, key: object = None, reverse: bool = False) -> list:
    items = streams.collect(iterable)
    keys = items if key is None else streams.collect(_map(key, items))
    if not compares_in_graph(keys):
        return [items[at] for at in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
    rows = lists.as_rows(items)
    form = lists.as_rows(keys).element
    if isinstance(form, (Dense, Scalar)) and form.specs[0].shape.rank == 0 and form.specs[0].dtype.is_numeric:
        order = _order_of(lists.stacked(keys, exact=True), reverse)
    else:
        order = tf.math.invert_permutation(active().call(tf.stack)(active().call(prelude.ranks)(keys, reverse)))
    if has_staged_items(items):
        return [select(rows, order)]
    return [lists.item_at(rows, order[at]) for at in range(len(items))]


def _order_of(keys: Tensor, reverse: bool) -> Any:
    if keys.dtype.is_floating:
        # Where Python leaves a NaN depends on the steps of its own algorithm.
        refusal = needs_value("a list with NaN, to sort it,", fix="filter out the NaNs first, or use `tf.sort`.")
        fail_unless(~tf.reduce_any(tf.math.is_nan(keys)), refusal)
    return tf.argsort(keys, direction="DESCENDING" if reverse else "ASCENDING", stable=True)


@replaces(dict)
def dict_(*source: object, **named: object) -> dict:
    if source and not hasattr(source[0], "keys"):
        source = (lists.fixed(streams.collect(source[0]), "the keys of a dict"),)
    active().read_contents(source and source[0])
    return dict(*source, **named)
