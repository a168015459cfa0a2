"""`check`: runs a function eagerly and converted, from the same state, and compares."""

import contextlib
import dataclasses
import logging
import math
import re
import reprlib
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from rich.text import Text

from ..operators.base import tf_private
from ..operators.base.errors import ConversionError
from ..operators.base.predicates import is_composite, is_tensor
from ..operators.base.values import UNBOUND
from ..operators.graphs.ordering import draws_random_numbers
from ..operators.state import structures
from .explaining import as_function
from .printing import Printable
from .snapshots import State

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-4, 1e-5
_DECIMAL = re.compile(r"(\d+\.\d+(?:e[-+]?\d+)?)")
_DATA = (tf.Tensor, np.ndarray, np.generic, int, float, complex, str, bytes)


@dataclasses.dataclass(repr=False)
class Comparison(Printable):
    """True if the two runs were compared, and so agreed."""

    eager_seconds: float
    converted_seconds: float
    #: Why nothing could be concluded, if that is so.
    caveat: str | None = None

    def __bool__(self) -> bool:
        return self.caveat is None

    def __rich__(self) -> object:
        verdict = Text("Same as eager.", "green") if self else Text(f"Not compared: {self.caveat}.", "yellow")
        return Text.assemble(
            verdict, f" Eager {self.eager_seconds * 1e3:.3g} ms, converted {self.converted_seconds * 1e3:.3g} ms."
        )


def check(fn: Callable[..., object], /, *args: object, **kwargs: object) -> Comparison:
    """Raise `AssertionError` where results, state, log records or warnings differ. State is left as it was."""
    function = as_function(fn)
    # Tracing creates any lazy variables, so that both runs begin with the same ones.
    traced = function.dry_trace(args, kwargs)
    has_break = isinstance(traced, ConversionError)
    ops = [] if isinstance(traced, ConversionError) else list(traced[0].program.all_operations())
    state = State({"": function, **{f"args[{position}]": value for position, value in enumerate(args)}, **kwargs})
    if state.iterators and (
        has_break or any(op.type.startswith(("IteratorGetNext", "LookupTableInsert")) for op in ops)
    ):
        caveat = f"running it would advance `{state.iterators[0]}`, which cannot be put back"
        return Comparison(math.nan, math.nan, caveat)

    def observe(run: Callable[..., object]) -> tuple[float, dict[Any, Any]]:
        start = time.perf_counter()
        with _messages() as messages:
            try:
                result = run(*args, **kwargs)
            except ConversionError:
                raise
            except Exception as error:
                result = Raised(type(error))
        seconds = time.perf_counter() - start
        return seconds, {
            place: _frozen(value) for place, value in {"result": result, **messages, **state.read()}.items()
        }

    def from_the_start(run: Callable[..., object]) -> tuple[float, dict[object, object]]:
        try:
            return observe(run)
        finally:
            state.restore()

    def compare(expected: dict[object, object], actual: dict[object, object]) -> None:
        for place in {**expected, **actual}:
            path = place if isinstance(place, str) else state.path(place)
            _compare(expected.get(place, UNBOUND), actual.get(place, UNBOUND), path)

    with tf_private.running_functions_eagerly():
        eager_seconds, expected = from_the_start(function.original())
        again = from_the_start(function.original())[1] if has_break else expected
    # The statements around a break become graphs once Python has run them.
    runs = [from_the_start(function) for _ in range(3 if has_break else 2)]
    comparison = Comparison(eager_seconds, runs[-1][0])
    try:
        compare(expected, again)
    except AssertionError:
        comparison.caveat = "two eager runs differ too, as they do with a clock, a file or unseeded random numbers"
    if any(map(draws_random_numbers, ops)):
        comparison.caveat = (
            "stateful random ops draw other numbers in a graph; use stateless ones or a `tf.random.Generator`"
        )
    for _, actual in runs if comparison else ():
        compare(expected, actual)
    return comparison


@contextlib.contextmanager
def _messages() -> Iterator[dict[str, list[object]]]:
    """The log records and the warnings of the block, other than our own."""
    records: list[object] = []
    found, make = {"log records": records}, logging.getLogRecordFactory()

    def noting(*args: object, **kwargs: object) -> logging.LogRecord:
        record = make(*args, **kwargs)
        if record.name != "autoconvert":
            records.append((record.name, record.levelname, *_words(record.getMessage())))
        return record

    logging.setLogRecordFactory(noting)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield found
        found["warnings"] = [(it.category.__name__, *_words(str(it.message))) for it in caught]
    finally:
        logging.setLogRecordFactory(make)


def _words(text: str) -> list[str | float]:
    """Its numbers may differ by rounding."""
    return [float(part) if position % 2 else part for position, part in enumerate(_DECIMAL.split(text))]


@dataclasses.dataclass
class Raised:
    exception: type

    def __repr__(self) -> str:
        return f"a raised {self.exception.__name__}"


def _frozen(value: object, within: tuple[int, ...] = ()) -> Any:
    """A copy that later changes of state do not reach."""
    if is_tensor(value):
        return tf.convert_to_tensor(value)
    if isinstance(value, tf.TensorArray):
        return value.stack()
    if isinstance(value, (tf.RaggedTensor, tf.SparseTensor, tf.IndexedSlices, tf.experimental.ExtensionType)):
        return _frozen(tuple(tf.nest.flatten(value, expand_composites=True)))
    parts = id(value) not in within and not isinstance(value, Raised) and structures.split(value)
    if not parts:
        return value.copy() if isinstance(value, np.ndarray) else value
    return _Frozen(parts[0], [_frozen(child, (*within, id(value))) for child in parts[1]])


@dataclasses.dataclass
class _Frozen:
    kind: structures.Kind
    children: list[Any]

    def is_like(self, other: _Frozen) -> bool:
        return self.kind == other.kind and len(self.children) == len(other.children)

    def __repr__(self) -> str:
        return f"a {self.kind.cls.__name__} of {list(self.kind.keys) or len(self.children)}"


def _compare(expected: object, actual: object, path: str) -> None:
    if isinstance(expected, _Frozen) and isinstance(actual, _Frozen) and expected.is_like(actual):
        for position, pair in enumerate(zip(expected.children, actual.children, strict=True)):
            _compare(*pair, expected.kind.child_path(path, position))
    elif isinstance(expected, _DATA) and isinstance(actual, _DATA) and type(expected) is not type(actual):
        types = f"{type(expected).__name__} eagerly, and {type(actual).__name__} converted"
        raise AssertionError(f"`{path}` differs in type: {types}.")
    elif not _agree(expected, actual):
        shown = f"eagerly it is {_shown(expected)}, and converted it is {_shown(actual)}"
        raise AssertionError(f"`{path}` differs: {shown}.")


def _agree(expected: object, actual: object) -> bool:
    if not (isinstance(expected, _DATA) and isinstance(actual, _DATA)):
        if isinstance(expected, _Frozen) or type(expected) is not type(actual):
            return False
        return type(expected).__eq__ is object.__eq__ or is_composite(expected) or expected == actual
    if getattr(expected, "dtype", None) != getattr(actual, "dtype", None):
        return False
    one, other = (np.asarray(value.encode() if isinstance(value, str) else value) for value in (expected, actual))
    # NumPy gives bfloat16 the kind "V".
    kinds = {one.dtype.kind, other.dtype.kind}
    if one.shape != other.shape or not (kinds <= set("fciuV") and kinds & set("fcV")):
        return bool(one.tolist() == other.tolist())
    close = np.isclose(other.astype(complex), one.astype(complex), RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, True)
    return bool(close.all())


def _shown(value: object) -> str:
    if isinstance(value, tf.Tensor):
        return f"{np.array2string(np.asarray(value), threshold=12)} ({value.dtype.name})"
    return "unset" if value is UNBOUND else repr(value) if isinstance(value, (_Frozen, Raised)) else reprlib.repr(value)
