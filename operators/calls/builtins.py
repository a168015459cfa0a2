"""Python's builtins, and a few functions of the standard library, for arguments that the graph decides."""

import bisect
import collections
import functools
import itertools
import math
import statistics
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import access, prelude, streams
from ..base.errors import needs_value
from ..base.values import UNBOUND, Staged, Weak, has_rows, has_unsure_keys, holds, is_bound, is_symbolic, is_tensor
from ..datatypes import lists, numbers, text
from ..datatypes.cursors import Counting, Indexed, StagedRange, cursor_for, first_dimension
from ..datatypes.shapes import Unranked
from ..datatypes.truth import truth
from ..iteration import Stream
from ..staging.branches import attempt, branch, raise_if, resume
from ..staging.forms import Dense
from ..state.slots import Attribute, attribute_slot
from ..state.structures import compares_in_graph
from ..state.tracer import active
from ..unpacking import fixed
from . import output

#: The staged form of each builtin, by the builtin's id. Choices among the arguments have been distributed.
BUILTINS: dict[int, Callable[..., Any]] = {}


def _replaces(*originals: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        BUILTINS.update(dict.fromkeys(map(id, originals), function))
        return function

    return register


def _is_staged_number(value: Any) -> bool:
    return type(value) is Weak or is_symbolic(value)


def _on_numbers(original: Callable[..., Any], staged: Callable[..., Any], special: str | None = None) -> None:
    def replacement(*args: Any, **kwargs: Any) -> Any:
        if any(map(_is_staged_number, args)):
            return staged(*args, **kwargs)
        method = args and special and active().special_method(args[0], special)
        return method(*args[1:]) if method else original(*args, **kwargs)

    _replaces(original)(replacement)


def _int(value: Any, base: Any = 10) -> Any:
    if type(base) is not int or base != 10:
        raise needs_value("a string, to read it in another base,")
    return numbers.to_int(value)


def _round(value: Any, ndigits: Any = None) -> Any:
    if is_symbolic(value):
        raise TypeError("type Tensor doesn't define __round__ method")
    if ndigits is None:
        return numbers.to_int(value, tf.round)
    if value.kind is not float or type(ndigits) is not int or ndigits < 0:
        return value if type(ndigits) is int and ndigits >= 0 else round(value)
    # Python rounds the exact decimal value, as formatting does.
    return numbers.to_float(tf.strings.as_string(value.tensor, precision=ndigits))


def _math(
    staged: Callable[..., Any], kind: type = float, outside: Callable[[Any], Any] | None = None
) -> Callable[..., Any]:
    def function(*args: Any) -> Weak:
        values = [
            numbers.to_float(value) if _is_staged_number(value) else Weak(tf.constant(value, tf.float64), float)
            for value in args
        ]
        if outside:
            raise_if(outside(values[0]), lambda: ValueError("math domain error"))
        return Weak(staged(*(value.tensor for value in values)), kind)

    return function


def _log(value: Any, base: Any = None) -> Any:
    return tf.math.log(value) if base is None else tf.math.log(value) / tf.math.log(base)


_on_numbers(int, _int, "__int__")
_on_numbers(float, numbers.to_float, "__float__")
_on_numbers(round, _round, "__round__")
_on_numbers(abs, abs, "__abs__")
_on_numbers(pow, lambda base, exponent, mod=None: base**exponent if mod is None else base**exponent % mod)
_on_numbers(divmod, lambda a, b: (a // b, a % b))
_on_numbers(range, StagedRange)
_on_numbers(math.floor, lambda value: numbers.to_int(value, tf.floor))
_on_numbers(math.ceil, lambda value: numbers.to_int(value, tf.math.ceil))
_on_numbers(math.trunc, numbers.to_int)
_on_numbers(math.sqrt, _math(tf.sqrt, outside=lambda value: value < 0))
for _name, _staged in {
    "log": _log,
    "log2": lambda x: _log(x) / math.log(2),
    "log10": lambda x: _log(x) / math.log(10),
}.items():
    _on_numbers(getattr(math, _name), _math(_staged, outside=lambda value: value <= 0))
for _name in ("exp", "expm1", "sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "atan2", "erf", "lgamma", "pow"):
    _on_numbers(getattr(math, _name), _math(getattr(tf.math, _name)))
for _name in ("nan", "inf", "finite"):
    _on_numbers(getattr(math, f"is{_name}"), _math(getattr(tf.math, f"is_{_name}"), bool))
_on_numbers(math.fabs, _math(tf.abs))
_on_numbers(math.hypot, _math(lambda *sides: tf.norm(tf.stack(sides))))

_replaces(print)(output.print_)
_replaces(format)(text.format_)
_replaces(enumerate)(streams.enumerate_)
_replaces(zip)(streams.zip_)
_replaces(itertools.islice)(streams.islice)
_replaces(bool)(lambda value=False: truth(value))
_replaces(repr)(lambda value: text.format_(value, conversion="r"))
_replaces(str)(
    lambda *args, **kwargs: (
        text.format_(*args, conversion="s") if len(args) == 1 and not kwargs else str(*args, **kwargs)
    )
)
_replaces(list)(lambda source=(): streams.collect(source))
_replaces(tuple)(lambda source=(): tuple(streams.collect(source)))
_replaces(set)(lambda source=(): set(fixed(streams.collect(source), "the items of a set")))
_replaces(collections.deque)(lambda iterable=(), maxlen=None: collections.deque(streams.collect(iterable), maxlen))
_replaces(itertools.chain)(lambda *sources: streams.flattened(sources))
_replaces(itertools.count)(lambda start=0, step=1: streams.Walked(Counting(start, None, step)))
_replaces(setattr)(access.set_attribute)
_replaces(delattr)(lambda owner, name: access.set_attribute(owner, name, UNBOUND))


@_replaces(len)
def _len(value: Any) -> Any:
    tracer = active()
    if method := tracer.special_method(value, "__len__"):
        return method()
    if has_unsure_keys(value):
        return tracer.call(prelude.sum_)(streams.mapped(lambda key: 1, value))
    tracer.read_contents(value)
    if type(value) is StagedRange:
        return value.length()
    if type(value) is Unranked:
        return value.rank
    if type(value) is Weak and value.kind is str:
        return lists.weak_int(tf.strings.length(value.tensor, unit="UTF8_CHAR"))
    if isinstance(value, tf.data.Dataset) and not tf.executing_eagerly():
        count = Weak(value.cardinality(), int)
        raise_if(count < 0, lambda: TypeError("The dataset's length is infinite or unknown."))
        return count
    length = first_dimension(value) if is_symbolic(value) else lists.length_of(value)
    return len(value) if length is None else length if isinstance(length, int) else lists.weak_int(length)


@_replaces(isinstance)
def _isinstance(value: Any, kinds: Any) -> bool:
    if isinstance(value, Staged):
        return issubclass(_type(value), kinds)
    return isinstance(active().arguments.original(value), kinds)


@_replaces(type)
def _type(value: Any, *rest: Any) -> type:
    if rest or not isinstance(value, Staged):
        return type(active().arguments.original(value), *rest)
    return value.kind if type(value) is Weak else range if type(value) is StagedRange else tf.TensorShape


@_replaces(getattr)
def _getattr(owner: Any, name: str, *default: Any) -> Any:
    if not default:
        return access.get_attribute(owner, name)
    return branch(_hasattr(owner, name), lambda: access.get_attribute(owner, name), lambda: default[0])


@_replaces(hasattr)
def _hasattr(owner: Any, name: str) -> Any:
    if type(owner) is Weak:
        return hasattr(owner.kind, name)
    slot = Attribute(owner, name) if isinstance(owner, type) else attribute_slot(owner, name)
    if slot and not isinstance(owner, Staged) and (value := active().read(slot)) is not UNBOUND:
        return is_bound(value)
    return hasattr(owner, name)


@_replaces(vars)
def _vars(owner: Any) -> dict:
    return access.get_attribute(owner, "__dict__")


@_replaces(map)
def _map(function: Any, *sources: Any) -> Stream:
    call = active().call(function)
    return (
        streams.mapped(call, *sources)
        if len(sources) == 1
        else streams.mapped(lambda items: call(*items), streams.zip_(*sources))
    )


@_replaces(filter)
def _filter(function: Any, source: Any) -> Stream:
    return streams.filtered((lambda item: item) if function is None else active().call(function), source)


@_replaces(reversed)
def _reversed(source: Any) -> Any:
    active().read_whole(source)
    if type(source) is StagedRange:
        last = source.start + (source.length() - 1) * source.step
        return streams.Walked(Counting(last, source.start - source.step, -source.step))
    if has_rows(source):
        rows = lists.as_rows(source)
        return streams.Walked(Indexed(rows.length - 1, -1, -1, lambda at: lists.item_at(rows, at)))
    if is_tensor(source):
        return streams.Walked(Indexed(first_dimension(source) - 1, -1, -1, lambda at: tf.gather(source, at)))
    if isinstance(source, (range, list, tuple)):
        return streams.Walked(cursor_for(source[::-1]))
    return reversed(source)


@_replaces(iter)
def _iter(source: Any, *sentinel: Any) -> Any:
    if method := active().special_method(source, "__iter__"):
        return method()
    is_ours = isinstance(source, (*lists.SEQUENCES, range, StagedRange, tf.RaggedTensor)) or is_tensor(source)
    active().read_whole(source)
    return streams.Walked(cursor_for(source)) if is_ours else iter(source, *sentinel)


@_replaces(next)
def _next(iterator: Any, *default: Any) -> Any:
    def exhausted() -> Any:
        if default:
            return default[0]
        raise StopIteration

    tracer = active()
    if method := tracer.special_method(iterator, "__next__"):
        jump, item = attempt(method, catches=lambda: (StopIteration,) * len(default))
        stopped = holds(jump, lambda option: bool(default) and isinstance(option, StopIteration))
        return branch(stopped, exhausted, lambda: (resume(jump), item)[1])  # type: ignore
    if isinstance(iterator, streams.Lazy) and iterator.can_push():
        return tracer.call(prelude.first)(iterator, *default)
    if not isinstance(iterator, collections.abc.Iterator):
        return next(iterator)
    cursor = streams.any_cursor(iterator)
    return branch(cursor.more(), cursor.take, exhausted)


def _is_plain(value: Any) -> bool:
    """Whether Python's own builtin can be trusted with this argument."""
    if isinstance(value, (list, tuple)):
        active().read_contents(value)
        return all(map(_is_plain, value))
    return value is None or type(value) in (int, float, bool, str, range)


def _from_prelude(original: Any, replacement: Any, *leading: Any) -> None:
    def call(*args: Any, **kwargs: Any) -> Any:
        if _is_plain((*args, *kwargs.values())):
            return original(*args, **kwargs)
        return active().call(replacement)(*leading, *args, **kwargs)

    _replaces(original)(call)


for _entry in [
    (sum, prelude.sum_), (any, prelude.any_), (all, prelude.all_), (math.prod, prelude.prod), (math.fsum, prelude.sum_),
    (min, prelude.extreme, False), (max, prelude.extreme, True), (functools.reduce, prelude.reduce),
    (bisect.bisect_left, prelude.bisect, False), (bisect.bisect_right, prelude.bisect, True),
    (statistics.mean, prelude.mean), (statistics.fmean, prelude.mean),
    *((getattr(itertools, name), getattr(prelude, name))
      for name in ("pairwise", "accumulate", "takewhile", "dropwhile", "starmap", "product")),
]:  # fmt: skip
    _from_prelude(*_entry)


@_replaces(sorted)
def sorted_(iterable: Any, key: Any = None, reverse: bool = False) -> list:
    items = streams.collect(iterable)
    keys = items if key is None else streams.collect(_map(key, items))
    if not compares_in_graph(keys):
        return [items[at] for at in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
    rows = lists.as_rows(items)
    form = lists.as_rows(keys).element
    is_numeric = (
        isinstance(form, Dense)
        and form.shape.rank == 0
        and form.dtype.is_numeric
        or getattr(form, "kind", None) in (int, float)
    )
    if is_numeric:
        order = tf.argsort(
            lists.stacked(keys, exact=True), direction="DESCENDING" if reverse else "ASCENDING", stable=True
        )
    else:
        order = tf.math.invert_permutation(active().call(tf.stack)(active().call(prelude.ranks)(keys, reverse)))
    if has_rows(items):
        return [lists.select(rows, order)]
    return [lists.item_at(rows, order[at]) for at in range(len(items))]


@_replaces(dict)
def _dict(*source: Any, **named: Any) -> dict:
    if source and not hasattr(source[0], "keys"):
        source = (fixed(streams.collect(source[0]), "the keys of a dict"),)
    active().read_contents(source and source[0])
    return dict(*source, **named)
