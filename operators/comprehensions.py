"""Comprehensions and generator expressions."""

from collections.abc import Callable, Iterator
from typing import Any

from . import streams
from .datatypes.lists import fixed
from .items import set_item
from .iteration import Stream, each_item
from .state.tracer import current
from .unpacking import bound_names, unpack


class Clause:
    """One `for` of a comprehension, with its conditions."""

    def __init__(self, source: Any, item: Any, where: Any = None, unpack: Any = None, nested: bool = False) -> None:
        self._source = source if current.tracer else iter(source)
        self._item, self._where, self._layout, self._nested = item, where, unpack, nested
        self.is_filtered = where is not None

    def stream(self) -> Stream:
        stream = streams.mapped(lambda value: bound_names(value, self._layout), self._source)
        if self._where:
            stream = streams.filtered(lambda names: self._where(*names), stream)
        if self._nested:
            return streams.flattened(streams.mapped(lambda names: self._item(*names).stream(), stream))
        return streams.mapped(lambda names: self._item(*names), stream)

    def thunks(self) -> Iterator[Callable[[], Any]]:
        """The consumer computes each item, so that a `StopIteration` from one reaches it unchanged."""
        for value in self._source:
            names = bound_names(value, self._layout)
            if not self._where or self._where(*names):
                yield from self._item(*names).thunks() if self._nested else [lambda: self._item(*names)]  # noqa: B023


def generator(clause: Clause) -> Iterator[Any]:
    return clause.stream() if current.tracer else (item() for item in clause.thunks())


def list_(clause: Clause) -> list:
    if current.tracer is None:
        return [item() for item in clause.thunks()]
    return (streams.collect_by_cases if clause.is_filtered else streams.collect)(clause.stream())


def set_(clause: Clause) -> set:
    return set(fixed(list_(clause), "the items of a set")) if current.tracer else {item() for item in clause.thunks()}


def dict_(clause: Clause) -> dict:
    if current.tracer is None:
        return dict(list_(clause))
    result: dict = {}
    each_item(clause.stream(), lambda entry: set_item(result, *unpack(entry, ("key", "value"))))
    return result
