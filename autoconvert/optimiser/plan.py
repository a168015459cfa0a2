"""Decides, call by call, whether a program runs plain or compiled: it is compiled once that is likely to pay."""

import dataclasses
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.interpreter import compiler_settings
from ..operators.base.tf_private import FlatFunction, Operation, Tensor, device_name, peek
from ..operators.graphs.ordering import LOOPS
from . import costs
from .batches import BatchShapes
from .partition import Partition
from .program import Program, names
from .random_state import RandomState
from .regions import KernelBound, Region
from .values import Unsupported
from .whole import DECLINED, Whole, padded_shape, varying_axes

#: Microseconds of the executor's overhead, after which a program is compiled.
HOT = 0.0 if os.environ.get("AUTOCONVERT_COMPILE") == "always" else 10_000.0
#: One program has at most so many compiled versions, for its shapes and devices.
_MOST_VERSIONS = 32
#: Buffers are this long at first, and grow at most to that.
_LEAST_ROOM, _MOST_ROOM = 16, 2**16
#: Speculation stops when about so many calls in a row have fallen back.
MOST_DEBT = 4
#: The inputs and the device, to the outputs, or to None if the plain graph has to be run instead.
Runner = Callable[[list[Tensor], str], list[Tensor] | None]


@dataclasses.dataclass
class Version:
    """How the calls with certain shapes, on one device, are run."""

    heat: float = 0.0
    runner: Runner | None = None
    regions: list[Region] = dataclasses.field(default_factory=list)
    is_settled: bool = False
    is_whole: bool = False
    #: Fallbacks, less a share of the calls that needed none.
    debt: float = 0.0
    batches: BatchShapes = dataclasses.field(default_factory=BatchShapes)


class Plan:
    def __init__(self, program: Program, attributes: dict[str, Any], jit_compile: bool | None) -> None:
        self.program, self._streams, self._states = program, [], []
        if not jit_compile and any(not op.device for op in program.random_ops):
            state = RandomState()
            self.program, self._streams = state.whole(program, program.inputs), list(state.streams.values())
            self._states = tf_private.captured_inputs(self.program.graph)
        self._attributes = attributes
        # A copy of such an op would start its stream again.
        self.refusals = [(op, "its stream of numbers belongs to its kernel") for op in self.program.random_ops]
        self._optimises = jit_compile is None and not (attributes or self.refusals)
        self._versions: dict[Any, Version] = {}
        self._lock = threading.Lock()
        self._room = _LEAST_ROOM
        #: For each input, the axis whose size varies from call to call, as long as padding it works.
        self._padded = varying_axes(self.program)
        self.fallbacks = 0

    def _function(self, outputs: list[Tensor]) -> FlatFunction:
        with tf_private.with_signature(self.program.graph, self.program.inputs, outputs) as graph:
            return FlatFunction(graph, self._attributes)

    @functools.cached_property
    def _recorded(self) -> FlatFunction:
        return self._function(self.program.outputs)

    @functools.cached_property
    def _size(self) -> int:
        return sum(1 for _ in self.program.all_operations())

    @functools.cached_property
    @compiler_settings()
    def _ops(self) -> list[Operation]:
        return self.program.live_operations() if self._optimises else []

    @functools.cached_property
    @compiler_settings()
    def _loops(self) -> dict[Operation, float]:
        """The outermost loops that have a counter, with the overhead of one iteration."""
        loops = (op for op in self._ops if op.type in LOOPS)
        return {
            op: costs.iteration_time(op)
            for op in loops
            if op.outputs[0].dtype == tf.int32 and op.outputs[0].shape.rank == 0
        }

    @functools.cached_property
    @compiler_settings()
    def _plain(self) -> tuple[FlatFunction, float]:
        """The plain graph, which also returns the counters of those loops, and the overhead outside them."""
        counters = [loop.outputs[0] for loop in self._loops]
        function = self._function(self.program.outputs + counters) if counters else self._recorded
        return function, costs.CALL + costs.executor_time([op for op in self._ops if op not in self._loops])

    def _with_streams(self, inputs: list[Tensor]) -> list[Tensor]:
        for stream in self._streams:
            stream.rewind_if_seeded()
        return inputs + self._states

    def run_recorded(self, inputs: list[Tensor]) -> tuple[list[Tensor], list[int]]:
        """Gradient tapes see the plain graph. Returns its outputs, and the iterations of its outermost loops."""
        outputs, count = self._plain[0].call_recorded(self._with_streams(inputs)), len(self.program.outputs)
        return outputs[:count], [int(peek(counter)) for counter in outputs[count:]]

    def run(self, inputs: list[Tensor], shapes: list[Any], prepare: Callable[[], None] | None = None) -> list[Tensor]:
        """`prepare` is called before any code that could fail after it has had an effect."""
        if self._streams:
            inputs = self._with_streams(inputs)
        device = device_name()
        key = device, *(self._buckets(shapes) if self._padded else shapes)
        version = self._versions.get(key)
        if version is None or not version.is_settled:
            version = self._prepare(key, inputs)
        runner = version.runner
        if prepare and not (runner and version.is_whole):
            prepare()
        if runner is None:
            return self._run_plainly(version, inputs)
        try:
            outputs = runner(inputs, device)
        except DECLINED as error:
            if not version.is_whole:
                raise
            self.refusals.append((version.regions[0].ops[0], error.message))
            version.runner = outputs = None
        if outputs is not None:
            version.debt *= 0.9
            return outputs
        self.fallbacks += 1
        if prepare:
            prepare()
        outputs = self._run_plainly(version, inputs)
        self._reconsider(key, version)
        return outputs

    def _run_plainly(self, version: Version, inputs: list[Tensor]) -> list[Tensor]:
        function, overhead = self._plain
        outputs = function(inputs, device_name())
        for iteration in reversed(self._loops.values()):
            trips = int(peek(outputs.pop()))
            overhead += trips * iteration
            self._make_room(trips)
        version.heat += overhead
        return outputs

    def _reconsider(self, key: Any, version: Version) -> None:
        """The plain graph has succeeded where the compiled one gave up."""
        version.debt += 1
        (region,) = version.regions
        may_be_full = region.emitter.uses_room and region.room < _MOST_ROOM
        if may_be_full and (self._room > region.room or version.debt > 1.5):
            # If the loops' counters do not show how much room is needed, guess.
            self._room = self._room if self._room > region.room else min(4 * region.room, _MOST_ROOM)
            self._versions[key] = Version()
        elif version.debt > MOST_DEBT:
            version.runner = None

    def _buckets(self, shapes: list[Any]) -> list[Any]:
        """Lengths of one order share a compiled version."""
        buckets = list(shapes)
        for position, axis in self._padded.items():
            buckets[position] = padded_shape(shapes[position], axis)
        return buckets

    def _prepare(self, key: Any, inputs: list[Tensor]) -> Version:
        with self._lock:
            if key not in self._versions and len(self._versions) >= 8 * _MOST_VERSIONS:
                self._versions = {key: version for key, version in self._versions.items() if version.is_settled}
            version = self._versions.setdefault(key, Version())
            # The few buckets warm up together, but each exact shape has to earn its own compile.
            heat = sum(other.heat for other in self._versions.values()) if self._padded else version.heat
            is_allowed = self._optimises and sum(other.is_settled for other in self._versions.values()) < _MOST_VERSIONS
            if is_allowed and not version.is_settled:
                # A larger program takes longer to compile.
                if version.runner or heat >= HOT * max(1, self._size / 1000) or self._is_long(inputs):
                    self._compile(version, inputs)
            return version

    def _is_long(self, inputs: list[Tensor]) -> bool:
        """Whether the loops of this one call will outlast a compile."""
        given = dict(zip(names(self.program.inputs), inputs, strict=True))

        def value_of(tensor: Tensor) -> Any:
            while tensor.op.type in ("Cast", "Identity"):
                tensor = tensor.op.inputs[0]
            return peek(given[tensor.name]) if tensor.name in given else tf.get_static_value(tensor)

        counts = {loop: costs.trips(loop, value_of) or 0 for loop in self._loops}
        self._make_room(max(counts.values(), default=0))
        time = sum(counts[loop] * iteration for loop, iteration in self._loops.items())
        return time > costs.COMPILE + costs.COMPILE_OP * self._size

    def _make_room(self, trips: int) -> None:
        self._room = max(self._room, min(1 << max(trips - 1, 0).bit_length(), _MOST_ROOM))

    @compiler_settings()
    def _compile(self, version: Version, inputs: list[Tensor]) -> None:
        version.is_settled = True
        try:
            whole = Whole(self.program, inputs, self._padded, self._room)
            version.runner, version.regions, version.is_whole = whole.run, [whole.region], True
        except KernelBound as refusal:
            self.refusals = [(refusal.op, str(refusal))]
        except Unsupported as refusal:
            self.refusals = [(refusal.cause, str(refusal))] if refusal.cause else []
            if self._padded:
                self._padded, self._versions, version.is_settled = {}, {}, False
            else:
                self._compile_parts(version, inputs)

    def _compile_parts(self, version: Version, inputs: list[Tensor]) -> None:
        version.batches.is_watching = False
        partition = Partition(4 * self._room, version.batches)
        try:
            graph = partition.whole(self.program, inputs).graph
        except ValueError:
            # These shapes are wrong for some op, which the plain graph will report if it gets there.
            version.runner = None
            return
        version.runner, version.regions = None, partition.regions
        if partition.regions or version.batches.is_watching:
            function, captures = FlatFunction(graph, {}), tf_private.captured_inputs(graph)
            version.runner = lambda inputs, device: function(inputs + captures, device)
        version.is_settled = not version.batches.is_watching
        self.refusals += partition.refusals

    def preview(self, inputs: list[Tensor]) -> tuple[list[Region], bool]:
        """The regions that frequent calls on these inputs would get, and whether one of them is the whole program."""
        version = Version()
        while self._optimises and not version.is_settled:
            self._compile(version, inputs + self._states)
        return version.regions, version.is_whole

    def regions(self) -> list[Region]:
        return [region for version in self._versions.values() if version.runner for region in version.regions]
