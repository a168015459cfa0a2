"""Python calls `__add__`, `__post_init__` and their like unseen, so they are intercepted in their class."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..base.libraries import is_users

_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()
_OTHERS = "neg pos invert abs array float int index tf_tensor post_init".split()
NAMES = frozenset(f"__{name}__" for name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS))

#: Methods, by their class and their name.
Methods = dict[tuple[type, str], Any]
Cleanups = list[Callable[[], None]]


def intercept(cls: type, resolve: Callable[[Any], Any], cleanups: Cleanups) -> None:
    """Until the clean-ups have run, each of the user's operators on `cls` calls what `resolve` gives for it."""
    if operators := _methods([cls], are_operators=True):
        cleanups.append(functools.partial(_install, operators))
        _install(_forwarders(operators, resolve))


@contextlib.contextmanager
def others_intercepted(classes: Iterable[type], resolve: Callable[[Any], Any], cleanups: Cleanups) -> Iterator[None]:
    """As `intercept`, for the other methods, while a library runs. Converted code must find the originals to guard."""
    methods = _methods(classes, are_operators=False)
    cleanups.append(functools.partial(_install, methods))

    def call(method: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _installed(methods):
            return resolve(method)(*args, **kwargs)

    with _installed(_forwarders(methods, lambda method: functools.partial(call, method))):
        yield


def _methods(classes: Iterable[type], are_operators: bool) -> Methods:
    return {
        (base, name): member
        for cls in classes
        for base in filter(is_users, cls.__mro__)
        for name, member in vars(base).items()
        if (name in NAMES) == are_operators and type(member) is types.FunctionType and is_users(member)
    }


def _forwarders(methods: Methods, resolve: Callable[[Any], Any]) -> Methods:
    def forwarder(method: Any) -> Any:
        return lambda *args, **kwargs: resolve(method)(*args, **kwargs)

    return {place: forwarder(method) for place, method in methods.items()}


@contextlib.contextmanager
def _installed(methods: Methods) -> Iterator[None]:
    before = {(base, name): vars(base)[name] for base, name in methods}
    _install(methods)
    try:
        yield
    finally:
        _install(before)


def _install(methods: Methods) -> None:
    for (base, name), method in methods.items():
        type.__setattr__(base, name, method)
