"""What single features keep for the length of a trace."""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from ..base.errors import ConversionError
from ..base.locations import Location
from ..base.tf_private import Graph, Operation, default_graph, random_seeding, summary_settings
from ..base.values import Selector
from . import structures


@dataclasses.dataclass
class Seeds:
    #: TensorFlow's seeding when the trace began.
    at_start: object = dataclasses.field(default_factory=random_seeding)
    #: The graph's version when the call set each of TensorFlow's seeds.
    set_at: dict[object, int] = dataclasses.field(default_factory=dict)
    #: Python's random generators that the call has seeded, by id.
    generators: dict[int, object] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Summaries:
    #: The default writer, step and condition when the trace began.
    settings: tuple[object, ...] = dataclasses.field(default_factory=summary_settings)
    are_used: bool = False


@dataclasses.dataclass
class Tapes:
    #: The graph in which each gradient tape last began to record.
    graphs: dict[tf.GradientTape, Graph] = dataclasses.field(default_factory=dict)
    #: The selectors of gradients that are None on some paths.
    selectors: set[Selector] = dataclasses.field(default_factory=set)

    def is_outside(self, tape: tf.GradientTape) -> bool:
        """Whether it began to record before the innermost staged block did."""
        return self.graphs.get(tape, default_graph()) is not default_graph()


@dataclasses.dataclass
class Steps:
    """Which step of a region each read and each op belongs to, so that a refusal can blame one."""

    current: int | None = None
    #: How many slots had been read, and how many ops added, when each step began.
    reads_before: dict[int, int] = dataclasses.field(default_factory=dict)
    ops_before: dict[int, int] = dataclasses.field(default_factory=dict)

    def begin(self, step: int, reads: int, ops: int) -> None:
        self.current, self.reads_before[step], self.ops_before[step] = step, reads, ops

    def that_added(self, op: Operation) -> int | None:
        position = op.graph.get_operations().index(op)
        return next((step for step, start in reversed(self.ops_before.items()) if start <= position), None)


@dataclasses.dataclass
class Created:
    """The variables that the trace has created."""

    variables: list[tf.Variable] = dataclasses.field(default_factory=list)
    #: The step and the line that created the last of them.
    place: tuple[int | None, Location] | None = None
    #: One of them began, in a staged block, with a value that is not known. That will do only if it is local.
    has_guessed: bool = False


@dataclasses.dataclass
class Note:
    """What was decided for a branch or a loop, for `explain`."""

    location: Location
    construct: str
    staged: bool
    unrolled: int = 0
    carries: dict[str, str] | None = None


@dataclasses.dataclass
class Failure:
    """An exception to raise afresh each time. It holds no frame, and so none of the user's objects."""

    kind: structures.Kind
    children: tuple
    #: It stands for a `raise` or an `assert` that the user wrote.
    is_users: bool
    check: Operation
    step: int | None

    @property
    def needs_python(self) -> bool:
        return self.kind.cls is ConversionError

    def exception(self, message: str | None = None) -> BaseException:
        children = self.children if message is None else (*self.children[:-1], message)
        return structures.assemble(self.kind, children)


class Handled(NamedTuple):
    """Ops whose errors a handler would catch eagerly."""

    ops: list[Operation]
    caught: tuple[type, ...]
    location: Location


@dataclasses.dataclass
class Errors:
    #: What the graph's checks stand for, by tag.
    failures: dict[str, Failure] = dataclasses.field(default_factory=dict)
    handled: list[Handled] = dataclasses.field(default_factory=list)
    #: Where a path raised an error of the kind that a plain Python value, in place of a stand-in, might avoid.
    misuses: set[Location] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class KerasUse:
    is_called: bool = False
    #: By id, the objects that the trace used, each with its settings at that time.
    settings: dict[int, tuple[object, dict[str, object]]] = dataclasses.field(default_factory=dict)
