"""What a program is compiled for: a device, and the lengths that its loops have had."""

import dataclasses
import functools

import tensorflow as tf

from ..operators.base.tf_private import Operation
from ..operators.graphs.ordering import LOOPS

#: A buffer has room for so many items at least, if they fit in so many bytes.
_LEAST_ROOM, _FREE_BYTES = 16, 2**18
#: It never has more items than this, nor more bytes of room that no run is known to have needed.
_MOST_ROOM, _MOST_GUESSED_BYTES = 2**16, 2**24


@dataclasses.dataclass(frozen=True)
class Target:
    #: That of the caller's `tf.device`, if any.
    device: str
    #: The most iterations that each outermost loop has run.
    trips: dict[Operation, int] = dataclasses.field(default_factory=dict)
    #: A factor for when those do not show how much room is needed.
    growth: int = 1
    #: False if it is only to see what would be compiled.
    is_real: bool = True

    @functools.cached_property
    def _spec(self) -> tf.DeviceSpec:
        spec = tf.DeviceSpec.from_string(self.device)
        kind = spec.device_type or ("GPU" if has_gpu() else "CPU")
        return spec.replace(
            job=spec.job or "localhost", task=spec.task or 0, device_type=kind, device_index=spec.device_index or 0
        )

    @property
    def is_cpu(self) -> bool:
        return self._spec.device_type == "CPU"

    @property
    def compiles_everything(self) -> bool:
        return compiles_everything(self.device)

    def holds(self, device: str) -> bool:
        """XLA can use only the variables of the device that it runs on."""
        return _place(self._spec) == _place(tf.DeviceSpec.from_string(device))

    def room(self, op: Operation, item_bytes: int) -> int:
        """How many items to allow for in a buffer that `op` makes or fills."""
        loops = [op] if op in self.trips else [it for it in _loops_using(op) if it in self.trips]
        known = max((self.trips[loop] for loop in loops), default=0)
        item_bytes = max(item_bytes, 1)
        guess = max(
            known, max(self.trips.values(), default=0) * (not loops), min(_LEAST_ROOM, _FREE_BYTES // item_bytes), 1
        )
        wanted = max(known, min(guess * self.growth, _MOST_GUESSED_BYTES // item_bytes), 1)
        return min(1 << (wanted - 1).bit_length(), _MOST_ROOM)


def _place(spec: tf.DeviceSpec) -> tuple[object, ...]:
    return spec.job, spec.task, spec.device_type, spec.device_index


def _loops_using(op: Operation) -> list[Operation]:
    return [user for output in op.outputs for user in output.consumers() if user.type in LOOPS]


@functools.lru_cache(maxsize=64)
def compiles_everything(device: str) -> bool:
    """Such a device would compile the plain graph too, and drop its checks."""
    return (tf.DeviceSpec.from_string(device).device_type or "").startswith(("XLA_", "TPU"))


@functools.cache
def has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))
