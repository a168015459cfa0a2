"""Lists whose length a tensor decides. Their items share one form, and each of its tensors has a column."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from ..base import tensor_lists
from ..base.tf_private import Tensor
from ..base.values import StagedItems
from ..state import structures
from ..state.structures import Kind
from .forms import HANDLE, INDEX, NOTHING, Form, Mutable, Same, Struct, snapshot


@dataclasses.dataclass(eq=False)
class Sequential(Mutable):
    """A list or a tuple whose length a tensor decides."""

    kind: Kind
    element: Form

    @property
    def _specs(self) -> list[tf.TensorSpec]:
        return [INDEX] + [HANDLE] * len(self.element.specs)

    def _tensors(self, value: Struct) -> list[Tensor]:
        rows = pack(self.element, value.children)
        return [rows.length, *rows.columns]

    def blanks(self) -> list[Tensor]:
        return self._tensors(Struct(self.kind, ())) if self.specs else []

    def _build(self, tensors: Iterator[Tensor], built: dict) -> object:
        rows = StagedItems(self.element, next(tensors), [next(tensors) for _ in self.element.specs])
        return structures.assemble(self.kind, [rows])

    def _covers_contents(self, value: Form) -> bool:
        return getattr(value, "kind", None) == self.kind and all(map(self.element.covers, elements(value)))

    @property
    def layout(self) -> object:
        return id(self.origin), self.kind, self.element.layout


def is_rows(form: Form) -> bool:
    return isinstance(form, Same) and type(form.value) is StagedItems


def elements(sequence: Any) -> list[Form]:
    """The forms of the items that a list may hold."""
    if isinstance(sequence, Sequential):
        return [sequence.element]
    return [child.value.element if is_rows(child) else child for child in sequence.children]


def pack(element: Form, items: Sequence[Any]) -> StagedItems:
    """Put snapshots of a list's items, some of them `StagedItems` already, into one `StagedItems`."""
    specs = element.specs
    if items and is_rows(items[0]) and items[0].value.element.layout == element.layout:
        length, columns, items = items[0].value.length, items[0].value.columns, items[1:]
    elif len(items) > 4 and not any(map(is_rows, items)) and all(spec.shape.is_fully_defined() for spec in specs):
        stacks = map(tf.stack, zip(*map(element.tensors, items), strict=True))
        return StagedItems(element, tf.constant(len(items)), list(map(tensor_lists.from_rows, stacks)))
    else:
        length, columns = tf.constant(0), list(map(tensor_lists.empty, specs))
    for item in items:
        if is_rows(item):
            columns = copy_rows(element, columns, item.value, tf.range(item.value.length))
            length += item.value.length
        else:
            columns = list(map(tensor_lists.push, columns, element.tensors(item)))
            length += 1
    return StagedItems(element, length, columns)


def row(rows: StagedItems, position: Tensor) -> object:
    pairs = zip(rows.columns, rows.element.specs, strict=True)
    return rows.element.build(iter([tensor_lists.get(column, position, spec) for column, spec in pairs]), {})


def copy_rows(
    element: Form, columns: list[Tensor] | None, rows: StagedItems, positions: Tensor, read: Any = None
) -> list[Tensor]:
    """Append the items of `rows` at `positions`, or what `read` gives for each, to `columns` or to new ones."""
    read = read or functools.partial(row, rows)
    columns = list(map(tensor_lists.empty, element.specs)) if columns is None else columns
    if not columns or rows.element is NOTHING:
        return columns

    def step(at: Tensor, columns: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        return at + 1, list(map(tensor_lists.push, columns, element.tensors(snapshot(read(positions[at])))))

    count = tf.size(positions)
    return tf.while_loop(lambda at, _: at < count, step, (0, columns))[1]


def select(rows: StagedItems, positions: Tensor) -> StagedItems:
    return StagedItems(rows.element, tf.size(positions), copy_rows(rows.element, None, rows, positions))
