"""What a loop has learnt. It serves again when an enclosing loop is retraced, so that nesting is not exponential."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

from ..base.predicates import has_graph_tensors
from ..base.tf_private import Tensor, default_graph
from ..base.values import UNBOUND, scalar_kind
from .forms import Form, Same, Struct, Union
from .joins import seen_outside
from .rows import Sequential


@dataclasses.dataclass
class Memory:
    #: By a name, where the next trace may have other slots for the same variables, and otherwise by slot.
    forms: dict[object, Form] = dataclasses.field(default_factory=dict)
    inner: dict[Any, list[Memory]] = dataclasses.field(default_factory=dict)
    visits: dict[object, int] = dataclasses.field(default_factory=dict)
    parallel_iterations: int = 10
    maximum_iterations: Any = None

    def recall(self, site: Hashable) -> Memory:
        memories = self.inner.setdefault(site, [])
        visit = self.visits[site] = self.visits.get(site, -1) + 1
        if visit == len(memories):
            memories.append(Memory())
        return memories[visit]

    def outlive_trace(self, is_old: Callable[[object], bool]) -> None:
        """Have the inner loops forget the objects and tensors of the trace of this loop that has just ended."""
        for memory in (memory for memories in self.inner.values() for memory in memories):
            exported = {key: _generalised(form, is_old) for key, form in memory.forms.items()}
            memory.forms = {key: form for key, form in exported.items() if form is not None}
            memory.outlive_trace(is_old)


def _is_out_of_reach(tensor: Tensor) -> bool:
    graph = default_graph()
    while graph is not tensor.graph and graph.building_function:
        graph = graph.outer_graph
    return graph is not tensor.graph


def _generalised(form: Any, is_old: Callable[[object], bool]) -> Form | None:
    """None if the form depends on an object that may be gone."""
    if getattr(form, "origin", None) is not None:
        # The next trace may have a copy of it in its place.
        return None
    if isinstance(form, Same):
        value = form.value
        if has_graph_tensors(value):
            return seen_outside(form, is_old, _is_out_of_reach)
        return form if value is None or value is UNBOUND or scalar_kind(value) or is_old(value) else None
    if isinstance(form, Sequential):
        element = _generalised(form.element, is_old)
        return element and dataclasses.replace(form, element=element)
    parts = form.options.values() if isinstance(form, Union) else form.children if isinstance(form, Struct) else ()
    general: list[Any] = [_generalised(part, is_old) for part in parts]
    if any(part is None for part in general):
        return None
    if isinstance(form, Union):
        return Union(dict(enumerate(general)))
    return dataclasses.replace(form, children=general) if isinstance(form, Struct) else form
