"""How one function, or one region of it, is traced and run."""

import dataclasses

from ..operators.base.options import Options


@dataclasses.dataclass
class Settings:
    name: str
    options: Options
    jit_compile: bool | None
    reduce_retracing: bool
    attributes: dict[str, object]
    #: What one graph cannot do is left to Python.
    can_break: bool = False
    is_explained: bool = False
    is_region: bool = False
    #: Code around the region may see an exception from it, and read the variables that were assigned until then.
    is_protected: bool = False
