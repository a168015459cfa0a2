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
from ..operators.base.tf_private import FlatFunction, Operation, Tensor, eager_context, eager_tensor, peek
from ..operators.graphs import subgraphs
from . import costs
from .emitter import needed_by_xla, obstacle
from .partition import Partition
from .program import LOOPS, Program, constant_of
from .regions import KernelBound, Padding, Region, can_enter
from .values import Unsupported

#: Microseconds of the executor's overhead, after which a program is compiled.
HOT = 0.0 if os.environ.get("AUTOCONVERT_COMPILE") == "always" else 10_000.0
#: One program has at most so many compiled versions, for its shapes and devices.
_MOST_VERSIONS = 32
#: Buffers are this long at first, and grow at most to that.
_LEAST_ROOM, _MOST_ROOM = 16, 2**16
#: Speculation stops when about so many calls in a row have fallen back.
MOST_DEBT = 4
#: The inputs, to the outputs, or to None if the plain graph has to be run instead.
Runner = Callable[[list[Tensor]], list[Tensor] | None]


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


class Plan:
    def __init__(self, program: Program, attributes: dict[str, Any], jit_compile: bool | None) -> None:
        self._program, self._attributes = program, attributes
        self._optimises = jit_compile is None and not attributes
        self._versions: dict[Any, Version] = {}
        self._lock = threading.Lock()
        self._room = _LEAST_ROOM
        #: For each input, the axis whose size varies from call to call, as long as padding it works.
        self._padded = _varying_axes(program)
        self.fallbacks = 0
        self.refusals: list[tuple[Operation, str]] = []

    def _function(self, outputs: list[Tensor]) -> FlatFunction:
        with tf_private.with_signature(self._program.graph, self._program.inputs, outputs) as graph:
            return FlatFunction(graph, self._attributes)

    @functools.cached_property
    def recorded(self) -> FlatFunction:
        """The graph that gradient tapes see."""
        return self._function(self._program.outputs)

    @functools.cached_property
    @compiler_settings()
    def _plain(self) -> tuple[FlatFunction, float, list[float]]:
        """The plain graph, which also returns its loops' counters; its overhead; and that of each loop's iteration."""
        ops = self._program.live_operations() if self._optimises else []
        loops = [
            op for op in ops if op.type in LOOPS and op.outputs[0].dtype == tf.int32 and op.outputs[0].shape.rank == 0
        ]
        if not loops:
            return self.recorded, costs.CALL + costs.executor_time(ops), []
        function = self._function(self._program.outputs + [loop.outputs[0] for loop in loops])
        return (
            function,
            costs.CALL + costs.executor_time([op for op in ops if op not in loops]),
            list(map(costs.iteration_time, loops)),
        )

    def run(self, inputs: list[Tensor], shapes: list[Any]) -> list[Tensor]:
        key = eager_context().device_name, *(self._buckets(shapes) if self._padded else shapes)
        version = self._versions.get(key)
        if version is None or not version.is_settled:
            version = self._prepare(key, inputs)
        if version.runner is None:
            return self._run_plainly(version, inputs)
        outputs = version.runner(inputs)
        if outputs is not None:
            version.debt *= 0.9
            return outputs
        self.fallbacks += 1
        outputs = self._run_plainly(version, inputs)
        self._reconsider(key, version)
        return outputs

    def _run_plainly(self, version: Version, inputs: list[Tensor]) -> list[Tensor]:
        function, overhead, iterations = self._plain
        outputs = function(inputs) or []
        for iteration in reversed(iterations):
            trips = int(peek(outputs.pop()))
            overhead += trips * iteration
            self._room = max(self._room, min(_power_of_two(trips), _MOST_ROOM))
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
            shape = shapes[position]
            buckets[position] = (*shape[:axis], _capacity(shape[axis]), *shape[axis + 1 :])
        return buckets

    def _prepare(self, key: Any, inputs: list[Tensor]) -> Version:
        with self._lock:
            if key not in self._versions and len(self._versions) >= 8 * _MOST_VERSIONS:
                self._versions = {key: version for key, version in self._versions.items() if version.is_settled}
            version = self._versions.setdefault(key, Version())
            # The few buckets warm up together, but each exact shape has to earn its own compile.
            heat = sum(other.heat for other in self._versions.values()) if self._padded else version.heat
            is_allowed = self._optimises and sum(other.is_settled for other in self._versions.values()) < _MOST_VERSIONS
            if is_allowed and not version.is_settled and heat >= HOT:
                self.compile(version, inputs)
            return version

    @compiler_settings()
    def compile(self, version: Version, inputs: list[Tensor]) -> None:
        program = self._program
        if program.draws_random_numbers():
            # A copy of a random op would start its stream again.
            self._optimises = False
            self.refusals = [
                (op, "its stream of numbers belongs to its kernel")
                for op in program.all_operations()
                if "seed2" in op.node_def.attr
            ]
            return
        ops = program.live_operations()
        try:
            if any(map(obstacle, needed_by_xla(ops, program.outputs))) or not all(map(can_enter, inputs)):
                raise Unsupported
            region = Region(
                ops, self._examples(inputs), program.outputs, max([self._room, *self._capacities(inputs).values()])
            )
            version.runner, version.regions = self._whole(region, version, self._capacities(inputs)), [region]
            version.is_whole = True
        except KernelBound as refusal:
            self.refusals = [
                (
                    next(
                        op
                        for op in program.all_operations()
                        if "MatMul" in op.type or op.type.startswith(("Einsum", "Conv"))
                    ),
                    str(refusal),
                )
            ]
        except Unsupported:
            if self._padded:
                self._padded, self._versions = {}, {}
                return
            self._compile_parts(version, inputs)
        version.is_settled = True

    def _capacities(self, inputs: list[Tensor]) -> dict[int, int]:
        return {position: _capacity(inputs[position].shape[axis]) for position, axis in self._padded.items()}

    def _examples(self, inputs: list[Tensor]) -> dict[Any, Any]:
        examples: list[Any] = [
            value if (constant := constant_of(tensor)) is None else constant
            for tensor, value in zip(self._program.inputs, inputs, strict=True)
        ]
        for position, capacity in self._capacities(inputs).items():
            axis, shape = self._padded[position], inputs[position].shape.as_list()
            examples[position] = Padding(
                tf.TensorSpec([*shape[:axis], capacity, *shape[axis + 1 :]], inputs[position].dtype), axis
            )
        return {tensor.name: example for tensor, example in zip(self._program.inputs, examples, strict=True)}

    def _whole(self, region: Region, version: Version, capacities: dict[int, int]) -> Runner:
        passed = [position for position, tensor in enumerate(self._program.inputs) if tensor.op.type != "Const"]
        is_direct = len(passed) == len(self._program.inputs) and not capacities
        function, axes = region.function, dict(self._padded)

        def arguments(inputs: list[Tensor]) -> list[Tensor]:
            if not capacities:
                return [inputs[at] for at in passed]
            return [
                tensor
                for at in passed
                for tensor in (_pad(inputs[at], axes[at], capacities[at]) if at in axes else [inputs[at]])
            ]

        def run(inputs: list[Tensor]) -> list[Tensor] | None:
            try:
                outputs = function(inputs if is_direct else arguments(inputs)) or []
            except (
                tf.errors.InvalidArgumentError,
                tf.errors.UnimplementedError,
                tf.errors.InternalError,
                tf.errors.NotFoundError,
            ) as error:
                # Compiled code cannot fail, so XLA has declined to compile it, or to use a variable on another device.
                self.refusals.append((region.ops[0], error.message))
                version.runner = None
                return None
            if region.has_flag and peek(outputs.pop()):
                return None
            return outputs if region.is_dense else region.decode(outputs)

        return run

    def _compile_parts(self, version: Version, inputs: list[Tensor]) -> None:
        partition, graph = Partition(4 * self._room), tf_private.FuncGraph(self._program.graph.name)
        with graph.as_default():
            placeholders = [tf_private.placeholder(tf.TensorSpec(value.shape, value.dtype), value) for value in inputs]
            constants = map(constant_of, self._program.inputs)
            values = [
                tensor if constant is None else tf.constant(constant, tensor.dtype)
                for tensor, constant in zip(placeholders, constants, strict=True)
            ]
            try:
                subgraphs.finish(graph, placeholders, partition.copy(self._program, values))
            except ValueError:
                # These shapes are wrong for some op, which the plain graph will report if it gets there.
                return
        self.refusals = partition.refusals
        if partition.regions:
            function = FlatFunction(graph, {})
            version.runner, version.regions = lambda inputs: function(inputs) or [], partition.regions

    def preview(self, inputs: list[Tensor]) -> tuple[list[Region], bool]:
        """The regions that frequent calls on these inputs would get, and whether one of them is the whole program."""
        version = Version()
        while self._optimises and not version.is_settled:
            self.compile(version, inputs)
        return version.regions, version.is_whole

    def regions(self) -> list[Region]:
        return [region for version in self._versions.values() if version.runner for region in version.regions]


def _varying_axes(program: Program) -> dict[int, int]:
    """Padding pays where a loop walks the axis, and costs where whole-tensor ops would work on the padding too."""
    unknown = {
        at: [axis for axis, size in enumerate(tensor.shape) if size is None]
        for at, tensor in enumerate(program.inputs)
        if tensor.shape.rank
    }
    if any(len(axes) > 1 for axes in unknown.values()) or not any(op.type in LOOPS for op in program.all_operations()):
        return {}
    return {at: axes[0] for at, axes in unknown.items() if axes}


def _power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def _capacity(length: int) -> int:
    """128, then 512, 2048 and so on."""
    capacity = 128
    while capacity < length:
        capacity *= 4
    return capacity


def _pad(tensor: Tensor, axis: int, capacity: int) -> list[Tensor]:
    shape = tf_private.shape_tuple(tensor)
    paddings = tuple((0, (capacity - size) * (at == axis)) for at, size in enumerate(shape))
    return [tf_private.eager_op("Pad", tensor, paddings), eager_tensor(shape[axis])]
