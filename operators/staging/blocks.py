"""A block is a piece of the user's code that catches jumps: an arm, a loop's body, a `try` body, a function."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from ..base.tf_private import default_graph
from ..state.heap import Machinery
from ..state.slots import Slot, cells_of, variables_of
from ..state.tracer import Tracer


@dataclasses.dataclass
class Variables:
    """The variables that a statement's blocks can assign."""

    watched: list[Slot] = dataclasses.field(default_factory=list)
    #: Its function's own, which it assigns and which are read later; and those that are not.
    live: list[Slot] = dataclasses.field(default_factory=list)
    dead: list[Slot] = dataclasses.field(default_factory=list)
    #: The function's scope.
    scope: Any = None
    #: For a loop: what identifies it in the source, and whether anything after it needs to know of a `break`.
    site: Hashable = None
    sees_break: bool = True


NO_VARIABLES = Variables()


def statement_variables(tracer: Tracer, live: object, *blocks: Callable[..., Any] | None) -> Variables:
    scope = tracer.scopes[-1]
    cells = dict.fromkeys(cell for block in blocks if block for cell in cells_of(block) if cell not in scope.read_only)
    live_cells = variables_of(live)
    for cell in cells:
        tracer.paths.setdefault(id(cell.get()), cell.name or "")
    kept = {*live_cells, *scope.shared}
    return Variables([*cells, *scope.shared], live_cells, [cell for cell in cells if cell not in kept], scope)


class Block(Machinery):
    def __init__(
        self, roots: Iterable[object] = (), variables: Variables = NO_VARIABLES, is_function: bool = False
    ) -> None:
        self.is_function = is_function
        #: What the block's code can reach.
        self.roots = [*roots, *(slot.owner for slot in variables.watched if not slot.is_global)]
        self.variables = variables
        #: Branches whose second arm is the rest of this block.
        self.regions: list[Any] = []
        #: What the user's code does with an exception that leaves this block: the types that it catches or sees.
        self.catches: Callable[[], tuple[type, ...]] | None = None


class Barrier(Block):
    """A call into unconverted code, through which no jump can be staged."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = default_graph()
