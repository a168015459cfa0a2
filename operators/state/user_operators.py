"""Python calls `__add__`, `__post_init__` and their like unseen, so they are intercepted in their class."""

import functools
import types
from collections.abc import Callable
from typing import Any

from ..base.libraries import is_users

_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()
_OTHERS = "neg pos invert abs array float int index tf_tensor post_init".split()
NAMES = frozenset(f"__{name}__" for name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS))


def intercept(cls: type, resolve: Callable[[Any], Any], cleanups: list[Callable[[], None]]) -> None:
    """Until the clean-ups have run, each of the user's operators on `cls` calls what `resolve` gives for it."""
    for base in filter(is_users, cls.__mro__):
        for name in NAMES.intersection(vars(base)):
            if isinstance(method := vars(base)[name], types.FunctionType) and is_users(method):
                cleanups.append(functools.partial(type.__setattr__, base, name, method))
                type.__setattr__(base, name, _forwarder(method, resolve))


def _forwarder(method: Any, resolve: Callable[[Any], Any]) -> Any:
    return lambda *args, **kwargs: resolve(method)(*args, **kwargs)
