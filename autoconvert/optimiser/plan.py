"""Decides, call by call, whether a program runs plain or compiled. It reads no clock, so reruns give the same bits."""

import contextlib
import dataclasses
import functools
import os
import threading
from collections.abc import Callable, Iterator

import tensorflow as tf

from ..operators.base import tf_private
from ..operators.base.graph_types import Sizes
from ..operators.base.tf_private import Tensor, device_name
from . import costs
from .background import Job
from .batches import BatchShapes
from .clusters import Cluster
from .compiling import Compiled, compile_program
from .plain import Original, Plain
from .program import Program
from .target import Target, compiles_everything, has_gpu
from .whole import padded_shape, varying_axes

#: A compile starts once the time that it would have saved is this share of the time that it takes.
HOT = 0.0 if os.environ.get("AUTOCONVERT_COMPILE") == "always" else 0.2
#: Its result is used once calls have taken this many times as long as it should. Past the first, they wait a little.
_UNDISTURBED, _DUE = 0.5, 2.5
#: What one call may wait, in microseconds.
_PAUSE = 20_000
#: One program has at most so many compiled versions, for its shapes and devices.
_MOST_VERSIONS = 32
#: Speculation stops when about so many calls in a row have fallen back.
MOST_DEBT = 4
#: It is tried again after so many calls, and after twice as many each time that it still fails, up to a limit.
_FIRST_REST, _LONGEST_REST = 32, 1024
#: Compiled parts are asked how they fare after so many calls.
_REVIEW = 8


class NeedsExecutor(Exception):
    """The device cannot run the plain graph, and compiled code cannot do this call."""


class _Warming(threading.local):
    is_on = False


_warming = _Warming()


@contextlib.contextmanager
def compiling_at_once() -> Iterator[None]:
    saved, _warming.is_on = _warming.is_on, True
    try:
        yield
    finally:
        _warming.is_on = saved


@dataclasses.dataclass
class Version:
    """How the calls with certain shapes, on one device, are run. Times are estimates, in microseconds."""

    target: Target
    compiled: Compiled = dataclasses.field(default_factory=Compiled)
    #: There is nothing more to compile.
    is_settled: bool = False
    #: The time that compiling would have saved, and what the latest call added to it.
    heat: float = 0.0
    latest: float = 0.0
    job: Job[Compiled] | None = None
    job_time: float = 0.0
    #: Fallbacks, less a share of the calls that needed none.
    debt: float = 0.0
    calls: int = 0
    #: The call at which speculation goes on, and how long its next rest would be.
    resumes_at: int = 0
    rest: int = _FIRST_REST
    batches: BatchShapes = dataclasses.field(default_factory=BatchShapes)

    def pause(self) -> None:
        self.resumes_at, self.rest = self.calls + self.rest, min(2 * self.rest, _LONGEST_REST)


class Plan:
    def __init__(
        self,
        program: Program,
        attributes: dict[str, object],
        jit_compile: bool | None,
        original: Original | None = None,
    ) -> None:
        self.plain = Plain(program, attributes, jit_compile, original)
        self.program = self.plain.program
        # A copy of such an op would start its stream again.
        self.refusals = [(op, "its stream of numbers belongs to its kernel") for op in self.program.random_ops]
        self._optimises = jit_compile is None and not (attributes or self.refusals)
        self._is_exact = not jit_compile
        self._versions: dict[object, Version] = {}
        self._lock = threading.Lock()
        #: For each input, the axis whose size varies from call to call, as long as padding it works.
        self._padded = varying_axes(self.program)
        self._has_gpu = has_gpu()
        self.fallbacks = 0
        self.failures: list[str] = []
        self.on_change: Callable[[Plan], None] = lambda plan: None

    def _key(self, device: str, shapes: list[Sizes]) -> tuple:
        if self._padded:
            shapes = [padded_shape(it, self._padded[at]) if at in self._padded else it for at, it in enumerate(shapes)]
        # XLA fixes the precision of products when it compiles.
        return device, self._has_gpu and tf.config.experimental.tensor_float_32_execution_enabled(), *shapes

    def run(self, inputs: list[Tensor], shapes: list[Sizes], prepare: Callable[[], None] | None = None) -> list[Tensor]:
        """`prepare` is called before any code that could fail after it has had an effect."""
        inputs, device = self.plain.with_streams(inputs), device_name()
        version = self._versions.get(key := self._key(device, shapes))
        if version is None or not version.is_settled:
            version = self._advance(key, inputs)
        version.calls += 1
        compiled = version.compiled
        runner = compiled.runner if version.calls > version.resumes_at else None
        if runner and compiled.is_whole:
            try:
                outputs = runner(inputs, device)
            except tf.errors.OpError as error:
                # Compiled code has had no effect yet.
                self._adopt(version, Compiled(failure=error.message))
                outputs = runner = None
            if outputs is not None:
                if version.debt:
                    version.debt, version.rest = version.debt * 0.9 * (version.debt > 0.1), _FIRST_REST
                return outputs
        if prepare:
            prepare()
        if runner and not compiled.is_whole:
            if (outputs := self._run_parts(version, inputs)) is not None:
                return outputs
            runner = None
        self.fallbacks += runner is not None
        if device and self._is_exact and compiles_everything(device):
            if runner:
                self._reconsider(version)
            self._raise_failed_check(inputs)
            raise NeedsExecutor
        outputs, version.latest = self.plain.run(inputs)
        # Beside large ops, a compile finds no idle core. So what fusing them saves has to repay all of it.
        version.heat += version.latest - (1 - HOT) * self.plain.time_in_large_ops
        if runner:
            self._reconsider(version)
        return outputs

    def _raise_failed_check(self, inputs: list[Tensor]) -> None:
        """The host's executor can tell which check failed. Its kernels' results and errors may not be the device's."""
        if self.program.has_effects() or any(tensor.dtype == tf.resource for tensor in inputs):
            return
        try:
            with tf.device("CPU:0"):
                self.plain.run(inputs)
        except tf.errors.OpError as error:
            if (blamed := self.program.blamed_by(error.message)) and blamed.type == "Assert":
                raise

    def _run_parts(self, version: Version, inputs: list[Tensor]) -> list[Tensor] | None:
        compiled = version.compiled
        assert compiled.runner and compiled.keeps_failing
        try:
            outputs = compiled.runner(inputs, version.target.device)
        except tf.errors.ResourceExhaustedError as error:
            # Each part has run once already, but the memory that was free then may be taken now.
            self._adopt(version, Compiled(failure=error.message))
            if self.program.has_effects():
                raise
            return None
        if version.calls % _REVIEW == 0 and compiled.keeps_failing():
            self.fallbacks += _REVIEW
            if not self._make_room(version):
                version.pause()
        return outputs

    def _reconsider(self, version: Version) -> None:
        """The plain graph has succeeded where the compiled one gave up."""
        version.debt += 1
        if not self._make_room(version, may_guess=version.debt > 1.5) and version.debt > MOST_DEBT:
            version.pause()

    def _make_room(self, version: Version, may_guess: bool = True) -> bool:
        """If a buffer may have been full, have the version compiled again with larger ones."""
        counted = dataclasses.replace(version.target, trips=dict(self.plain.trips))
        guessed = dataclasses.replace(counted, growth=4 * counted.growth)
        for target in (counted, guessed) if may_guess else (counted,):
            if any(cluster.has_less_room_than(target) for cluster in version.compiled.clusters):
                # The failed compile is paid for again, so that growing stays a share of what it saves.
                version.target, version.compiled, version.is_settled = target, Compiled(), False
                version.heat = version.debt = 0.0
                return True
        return False

    def _advance(self, key: tuple, inputs: list[Tensor]) -> Version:
        with self._lock:
            if key not in self._versions and len(self._versions) >= 8 * _MOST_VERSIONS:
                self._versions = {key: it for key, it in self._versions.items() if it.is_settled or it.job}
            version = self._versions.setdefault(key, Version(Target(key[0])))
            if version.job:
                self._await(version)
            elif not self._optimises:
                version.is_settled = True
            elif not version.is_settled and sum(it.is_settled for it in self._versions.values()) < _MOST_VERSIONS:
                self._start_if_hot(version, inputs)
            return version

    def _start_if_hot(self, version: Version, inputs: list[Tensor]) -> None:
        is_long = self.plain.loop_time(inputs) > self._compile_time
        is_urgent = is_long or not HOT or _warming.is_on or version.target.compiles_everything
        if not (is_urgent or version.heat >= HOT * self._compile_time):
            return
        version.target = dataclasses.replace(version.target, trips=dict(self.plain.trips))
        work = functools.partial(compile_program, self.program, inputs, self._padded, version.target, version.batches)
        if is_urgent:
            self._adopt(version, work())
        else:
            version.job, version.job_time = Job(work), 0.0

    def _await(self, version: Version) -> None:
        """The call at which the plan changes is fixed. If the compile is late, the calls before it share the wait."""
        assert version.job
        version.job_time += version.latest + self.plain.time_in_large_ops
        if version.job_time > _DUE * self._compile_time or _warming.is_on:
            self._adopt(version, version.job.wait() or Compiled())
        elif version.job_time > _UNDISTURBED * self._compile_time:
            version.job_time += _PAUSE
            version.job.wait(_PAUSE / 1e6)

    def _adopt(self, version: Version, compiled: Compiled) -> None:
        version.compiled, version.job, self.refusals = compiled, None, compiled.refusals
        version.is_settled = not (compiled.runner and version.batches.is_watching)
        if compiled.failure:
            self.note_failure(compiled.failure)
        if compiled.cannot_pad:
            self._padded, self._versions = {}, {}
        self.on_change(self)

    def note_failure(self, failure: str) -> None:
        self.failures.append(failure)

    @functools.cached_property
    def _compile_time(self) -> float:
        return costs.compile_time(self.program)

    def warm_up(self, inputs: list[Tensor], shapes: list[Sizes]) -> None:
        """Do now all that would otherwise make a later call with these shapes slow. No variable changes."""
        inputs, device = inputs + self.plain.states, device_name()
        if not self._is_exact:
            self.plain.function.run(list(map(_scratch_copy, inputs)), device)
        elif not compiles_everything(device):
            self.plain.function.instantiate(inputs, device)
        with compiling_at_once():
            # The second is for a program that turns out not to take padding.
            for _ in range(2):
                self._advance(self._key(device, shapes), inputs)

    def preview(self, inputs: list[Tensor]) -> Compiled:
        """What frequent calls on these inputs would get."""
        compiled, batches = Compiled(refusals=self.refusals), BatchShapes()
        target, axes = Target(device_name(), is_real=False), self._padded
        while self._optimises:
            compiled = compile_program(self.program, inputs + self.plain.states, axes, target, batches)
            if not (compiled.cannot_pad or (compiled.runner and batches.is_watching)):
                break
            axes = {}
        return compiled

    def is_whole(self) -> bool:
        return all(version.compiled.is_whole for version in self._versions.values() if version.compiled.runner)

    def clusters(self) -> list[Cluster]:
        return [cluster for version in self._versions.values() for cluster in version.compiled.clusters]


def _scratch_copy(tensor: Tensor) -> Tensor:
    spec = tf_private.variable_spec(tensor) if tensor.dtype == tf.resource else None
    return tf_private.hidden_variable(tf.raw_ops.ReadVariableOp(resource=tensor, dtype=spec.dtype)) if spec else tensor
