"""Merging paths makes copies of objects. These records catch a program that could tell a copy from its source."""

from collections.abc import Callable, Iterable
from typing import Any

from ..base.errors import ConversionError
from ..base.locations import Location, user_location
from .hints import RetraceHint


class Identities:
    def __init__(self, paths: dict[int, str]) -> None:
        self._paths = paths
        #: Objects that are one and the same on some paths only, and those that a write to a alias has outdated.
        self.aliases: dict[int, list[object]] = {}
        self.outdated: dict[int, tuple[Any, Callable[[], ConversionError]]] = {}
        #: Objects of which a staged list holds a copy, and copies taken from such a list, with the line that took them.
        self.sealed: dict[int, tuple[Any, Location | None]] = {}

    def pair(self, copy: object, sources: Iterable[object]) -> None:
        for source in sources:
            if id(source) in self.sealed:
                self.sealed[id(copy)] = copy, None
            group = self.aliases.setdefault(id(source), [source])
            for alias in group:
                self.aliases.setdefault(id(copy), [copy]).append(alias)
                if alias is not source:
                    self.aliases.setdefault(id(alias), [alias]).append(copy)
            group.append(copy)

    def pair_with_sealed(self, item: object) -> None:
        """`item` comes from a staged list, and so may be any of the objects that such a list holds."""
        self.aliases[id(item)] = [item, *(other for other, _ in self.sealed.values() if type(other) is type(item))]

    def check_current(self, value: object) -> None:
        if id(value) in self.outdated:
            raise self.outdated[id(value)][1]()

    def will_change(self, owner: object, changes_item: RetraceHint) -> None:
        """`changes_item` learns the lines whose items must stay in their list."""
        self.check_current(owner)
        kind, path = type(owner).__name__, self._paths.get(id(owner))
        if id(owner) in self.sealed:
            if taken_at := self.sealed[id(owner)][1]:
                changes_item.learn(taken_at)
            raise ConversionError(
                f"This {kind} is changed in place, but a list of run-time length holds a copy of it.",
                "staged-list",
                "assign a changed copy to the list, as in `items[i] = dataclasses.replace(item, ...)`.",
                path,
            )
        if id(owner) not in self.aliases:
            return
        location = user_location()

        def refusal() -> ConversionError:
            return ConversionError(
                f"This changes a {kind} that is read later under another name, which has it on some paths only.",
                "ambiguous-alias",
                "copy it before changing it, or change it in place on every path.",
                path,
                location,
            )

        for alias in self.aliases[id(owner)]:
            if alias is not owner:
                self.outdated.setdefault(id(alias), (alias, refusal))
