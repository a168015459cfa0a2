"""Compiles a program for certain shapes: whole if it can be, and otherwise in parts."""

import dataclasses
import traceback
from collections.abc import Callable

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.interpreter import compiler_settings
from ..operators.base.tf_private import FlatFunction, Operation, Tensor
from .batches import BatchShapes
from .clusters import Cluster, KernelBound
from .partition import Partition
from .program import Program
from .target import Target
from .values import Unsupported
from .whole import Whole

#: The inputs and the device, to the outputs, or to None if the plain graph has to be run instead.
Runner = Callable[[list[Tensor], str], list[Tensor] | None]


@dataclasses.dataclass
class Compiled:
    runner: Runner | None = None
    clusters: list[Cluster] = dataclasses.field(default_factory=list)
    is_whole: bool = False
    #: Why ops were left out: the op that is the cause, and the reason.
    refusals: list[tuple[Operation, str]] = dataclasses.field(default_factory=list)
    #: For parts: whether most of their runs, since it was last asked, have fallen back.
    keeps_failing: Callable[[], bool] | None = None
    cannot_pad: bool = False
    #: A fault of the optimiser's own, or a lack of memory or of a backend.
    failure: str | None = None


def compile_program(
    program: Program, inputs: list[Tensor], axes: dict[int, int], target: Target, batches: BatchShapes
) -> Compiled:
    """Never raises, since the plain graph can always answer. It runs no op on the program's own variables."""
    try:
        with tf.device(target.device or None), tf_private.not_recording():
            compiled = _rewrite(program, inputs, axes, target, batches)
            for cluster in compiled.clusters if compiled.is_whole and target.is_real else ():
                cluster.warm_up()
        return compiled
    except Exception as error:
        return Compiled(failure="".join(traceback.format_exception(error)))


@compiler_settings()
def _rewrite(
    program: Program, inputs: list[Tensor], axes: dict[int, int], target: Target, batches: BatchShapes
) -> Compiled:
    try:
        whole = Whole(program, inputs, axes, target)
        return Compiled(whole.run, [whole.cluster], is_whole=True)
    except Unsupported as refusal:
        refusals = [(refusal.cause, str(refusal))] if refusal.cause else []
        if isinstance(refusal, KernelBound):
            return Compiled(refusals=refusals)
    if axes or target.compiles_everything:
        return Compiled(refusals=refusals, cannot_pad=bool(axes))
    batches.is_watching = False
    partition = Partition(target, batches)
    try:
        graph = partition.whole(program, inputs).graph
    except ValueError:
        # These shapes are wrong for some op, which the plain graph will report if it gets there.
        return Compiled(refusals=refusals)
    compiled = Compiled(None, partition.clusters, False, refusals + partition.refusals, partition.tally.keeps_failing)
    if partition.clusters or batches.is_watching:
        function, captures = FlatFunction(graph, {}), tf_private.captured_inputs(graph)
        if target.is_real:
            function.instantiate(inputs + captures, target.device)
        compiled.runner = lambda inputs, device: function.run(inputs + captures, device)
    return compiled
