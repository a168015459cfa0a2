"""`explain`: what was staged, carried, guarded, compiled and left to Python, by the user's line."""

import dataclasses
import os
import types
from collections.abc import Callable, Iterable

from rich import box
from rich.console import Group
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from ..api import convert
from ..breaks.planning import FEWEST_OPS
from ..function import Function
from ..operators.base.errors import ConversionError
from ..operators.base.locations import Location, made_at
from ..operators.base.tf_private import Operation, Tensor
from ..operators.graphs.ordering import LOOPS
from ..operators.state.notes import Note
from ..optimiser.clusters import Cluster
from ..optimiser.program import all_operations, inner_graphs
from ..runtime.traces import Trace
from .printing import Printable
from .survey import Survey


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


@dataclasses.dataclass
class Break:
    """A place where the function goes back to Python."""

    location: Location
    kind: str
    reason: str
    #: How to remove it.
    fix: str

    lineno = property(lambda self: self.location.lineno)

    def describe(self) -> str:
        return f"Python [{self.kind}]\n{self.reason}\nFix: {self.fix}"


@dataclasses.dataclass(repr=False)
class Report(Printable):
    name: str
    statements: list[Statement]
    breaks: list[Break]
    #: The outside state that a change of would cause a new trace, and the state that each call stores.
    guarded: list[str]
    written: list[str]
    #: What XLA runs once the function is called often enough: "all", "parts" or "nothing".
    compiled: str
    obstacles: list[Obstacle]
    #: Why each trace so far was made, and how often compiled code had to leave a call to the plain graph.
    retraces: list[str]
    fallbacks: int
    #: What went wrong in the optimiser itself, so that the plain graph runs.
    failures: list[str]

    def __rich__(self) -> object:
        table = Table(
            "Line",
            Column("Statement", overflow="fold"),
            Column("Treatment", overflow="fold"),
            box=box.SIMPLE_HEAD,
            pad_edge=False,
            show_edge=False,
        )
        entries: list[Statement | Break] = [*self.statements, *self.breaks]
        files = {entry.location.filename for entry in entries}
        for entry in sorted(entries, key=lambda entry: entry.location[:2]):
            line = f"{os.path.basename(entry.location.filename)}:" * (len(files) > 1) + str(entry.lineno)
            colour = "red" if isinstance(entry, Break) else "green" if entry.staged else "yellow"
            table.add_row(Text(line), Text(entry.location.text), Text(entry.describe(), colour))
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
            "Optimiser failed": "\n".join(failure.strip().splitlines()[-1] for failure in self.failures),
            "Traces": "\n".join(f"{number}. {reason}" for number, reason in enumerate(self.retraces, 1)),
            "Fallbacks": str(self.fallbacks) if self.retraces else "",
        }
        for label, text in rows.items():
            if text:
                facts.add_row(Text(label, "bold"), Text(text))
        return Group(Text(self.name, "bold"), Padding(table, (0, 0, 1, 0)) if entries else "", facts)


def as_function(fn: Callable[..., object]) -> Function:
    if isinstance(fn, types.MethodType) and isinstance(fn.__func__, Function):
        fn = types.MethodType(fn.__func__.original(), fn.__self__)
    return fn if isinstance(fn, Function) else convert(fn)


def explain(fn: Callable[..., object], /, *args: object, **kwargs: object) -> Report:
    """Trace `fn` for these arguments, without running it, and report what was done."""
    function = as_function(fn)
    dispatcher = function.dispatcher
    name = str(getattr(function, "__qualname__", function.name))
    retraces, failures = list(dispatcher.history.reasons), [it for plan in dispatcher.plans() for it in plan.failures]
    report = Report(name, [], [], [], [], "nothing", [], retraces, dispatcher.fallbacks(), failures)
    traced = function.dry_trace(args, kwargs)
    if isinstance(traced, ConversionError):
        refusals = [traced]
    else:
        _describe(report, *traced)
        checks = (failure.exception() for failure in traced[0].failures.values() if failure.needs_python)
        refusals = [check for check in checks if isinstance(check, ConversionError) and check.is_final]
    if refusals and dispatcher.settings.can_break:
        survey = Survey(function.original(), dispatcher.settings)
        survey.run(*function.checked(args, kwargs)[:2])
        if isinstance(traced, ConversionError):
            report.statements = _statements(survey.notes, set(), set())
            report.compiled = "parts" if survey.ops >= FEWEST_OPS else "nothing"
        refusals += survey.refusals
    report.breaks = _breaks([*refusals, *function.fallback.splitter.tally.breaks.values()])
    return report


def _breaks(refusals: list[ConversionError]) -> list[Break]:
    found: dict[tuple[str, int, str], Break] = {}
    for it in refusals:
        found.setdefault((it.filename, it.lineno, it.kind), Break(it.location, it.kind, it.cause, it.fix))
    return [found[key] for key in sorted(found)]


def _describe(report: Report, trace: Trace, inputs: list[Tensor]) -> None:
    compiled = trace.plan.preview(inputs)
    clusters, is_whole = compiled.clusters, compiled.is_whole
    reasons = {(op.type, made_at(op)): reason for op, reason in compiled.refusals}
    report.failures += filter(None, [compiled.failure])
    report.statements = _statements(trace.notes or [], *_loops_in(trace, clusters))
    report.guarded = list(dict.fromkeys(guard.path for guard in trace.guards if guard.is_notable))
    report.written = [write.path for write in trace.writes]
    report.compiled = "all" if is_whole else "parts" if clusters else "nothing"
    report.obstacles = [Obstacle(kind, reason, location) for (kind, location), reason in reasons.items()]


def _loops_in(trace: Trace, clusters: list[Cluster]) -> tuple[set[object], set[object]]:
    """The places of the loops that are compiled, and of those that are vectorised."""

    def places(ops: Iterable[Operation]) -> set[object]:
        return {location[:2] for op in ops if op.type in LOOPS and (location := made_at(op))}

    compiled = places(op for cluster in clusters for op in all_operations(cluster.ops))
    bodies = [body for cluster in clusters for body in cluster.emitter.vectorised]
    vectorised = places(
        op for op in trace.plan.program.all_operations() if any(graph in bodies for graph in inner_graphs(op))
    )
    return compiled, vectorised


def _statements(notes: list[Note], compiled: set[object], vectorised: set[object]) -> list[Statement]:
    statements: dict[object, Statement] = {}
    for note in notes:
        place = note.location[:2]
        statement = statements.setdefault(
            (place, note.construct, note.staged), Statement(note.location, note.construct, note.staged)
        )
        statement.unrolled = max(statement.unrolled, note.unrolled)
        statement.carries = note.carries or statement.carries
        if note.staged and note.construct != "if":
            statement.compiled, statement.vectorised = place in compiled, place in vectorised
    return sorted(statements.values(), key=lambda statement: statement.location[:2])
