"""What the optimiser works on."""

import dataclasses
from collections.abc import Iterator, Sequence

from ..operators import tf_private
from ..operators.tf_private import Graph, Operation, Tensor


@dataclasses.dataclass
class Program:
    graph: Graph
    #: The arguments, and then the captures.
    inputs: list[Tensor]
    outputs: list[Tensor]

    def all_operations(self, ops: Sequence[Operation] | None = None) -> Iterator[Operation]:
        """With those of branches and loops."""
        for op in self.graph.get_operations() if ops is None else ops:
            yield op
            for inner in tf_private.subgraphs(op):
                yield from self.all_operations(inner.get_operations())

    def draws_random_numbers(self) -> bool:
        return any(tf_private.is_stateful(op) and "seed2" in op.node_def.attr for op in self.all_operations())
