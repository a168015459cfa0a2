"""`explain`: what was staged, carried, guarded and compiled, by the user's line."""

import dataclasses
import os
import types
from collections.abc import Callable
from typing import Any

from rich import box
from rich.console import Group
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ..api import convert
from ..function import Function
from ..operators.base.errors import Location, made_at
from ..operators.graphs.ordering import LOOPS
from ..optimiser.program import all_operations, inner_graphs
from ..runtime.traces import Trace
from .printing import Printable


@dataclasses.dataclass
class Statement:
    """A branch or a loop. One that ran several times while tracing has one entry per kind of treatment."""

    location: Location
    construct: str
    staged: bool
    #: How many iterations ran in Python, before any that were staged.
    unrolled: int = 0
    #: The type of each variable that a staged loop carries.
    carries: dict[str, str] = dataclasses.field(default_factory=dict)
    compiled: bool = False
    vectorised: bool = False

    lineno = property(lambda self: self.location.lineno)

    def describe(self) -> str:
        if not self.staged:
            return "Python" if self.construct == "if" else f"Python, unrolled {self.unrolled} times"
        words = ["staged", *[f"after {self.unrolled} in Python"] * bool(self.unrolled)]
        words += ["vectorised"] if self.vectorised else ["compiled"] * self.compiled
        return "\n".join([", ".join(words), *(f"  {name}: {kind}" for name, kind in self.carries.items())])


@dataclasses.dataclass
class Obstacle:
    """An op that keeps the code around it from being compiled."""

    op: str
    reason: str
    location: Location | None


@dataclasses.dataclass(repr=False)
class Report(Printable):
    name: str
    statements: list[Statement]
    #: The outside state that a change of would cause a new trace, and the state that each call stores.
    guarded: list[str]
    written: list[str]
    #: What XLA runs once the function is called often enough: "all", "parts" or "nothing".
    compiled: str
    obstacles: list[Obstacle]
    #: Why each trace so far was made, and how often compiled code had to leave a call to the plain graph.
    retraces: list[str]
    fallbacks: int

    def __rich__(self) -> Any:
        table = Table("Line", "Statement", "Treatment", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        files = {statement.location.filename for statement in self.statements}
        for statement in self.statements:
            line = f"{os.path.basename(statement.location.filename)}:" * (len(files) > 1) + str(statement.lineno)
            table.add_row(
                Text(line),
                Text(statement.location.text),
                Text(statement.describe(), "green" if statement.staged else "yellow"),
            )
        facts = Table.grid(padding=(0, 2))
        reasons = [
            f"{item.op}{f' (line {item.location.lineno})' if item.location else ''}: {item.reason}"
            for item in self.obstacles
        ]
        rows = {
            "Guarded": ", ".join(self.guarded),
            "Written back": ", ".join(self.written),
            "Compiled": self.compiled,
            "Not compiled": "\n".join(reasons),
            "Traces": "\n".join(f"{number}. {reason}" for number, reason in enumerate(self.retraces, 1)),
            "Fallbacks": str(self.fallbacks) if self.retraces else "",
        }
        for label, text in rows.items():
            if text:
                facts.add_row(Text(label, "bold"), Text(text))
        return Group(Text(self.name, "bold"), Padding(table, (0, 0, 1, 0)) if self.statements else "", facts)


def as_function(fn: Callable[..., Any]) -> Function:
    if isinstance(fn, types.MethodType) and isinstance(fn.__func__, Function):
        fn = types.MethodType(fn.__func__.original(), fn.__self__)
    return fn if isinstance(fn, Function) else convert(fn)


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Trace `fn` for these arguments, without running it, and report what was done."""
    function = as_function(fn)
    trace, inputs = function.dry_trace(args, kwargs)
    regions, is_whole = trace.plan.preview(inputs)
    reasons = {(op.type, made_at(op)): reason for op, reason in trace.plan.refusals}
    return Report(
        name=str(getattr(function, "__qualname__", function.name)),
        statements=_statements(trace, regions),
        guarded=list(dict.fromkeys(guard.path for guard in trace.guards if getattr(guard, "is_notable", True))),
        written=[write.path for write in trace.writes],
        compiled="all" if is_whole else "parts" if regions else "nothing",
        obstacles=[Obstacle(kind, reason, location) for (kind, location), reason in reasons.items()],
        retraces=list(function.dispatcher.history.reasons),
        fallbacks=function.dispatcher.fallbacks(),
    )


def _statements(trace: Trace, regions: list[Any]) -> list[Statement]:
    def places(ops: Any) -> set[Any]:
        return {location[:2] for op in ops if op.type in LOOPS and (location := made_at(op))}

    compiled = places(op for region in regions for op in all_operations(region.ops))
    bodies = [body for region in regions for body in region.emitter.vectorised]
    vectorised = places(
        op for op in trace.plan.program.all_operations() if any(graph in bodies for graph in inner_graphs(op))
    )
    statements: dict[Any, Statement] = {}
    for note in trace.notes or ():
        place = note.location[:2]
        statement = statements.setdefault(
            (place, note.construct, note.staged), Statement(note.location, note.construct, note.staged)
        )
        statement.unrolled = max(statement.unrolled, note.unrolled)
        statement.carries = note.carries or statement.carries
        if note.staged and note.construct != "if":
            statement.compiled, statement.vectorised = place in compiled, place in vectorised
    return sorted(statements.values(), key=lambda statement: statement.location[:2])
