"""Makes a function of the user's run converted whoever calls it, by swapping its code until the trace ends.

The function keeps its identity and its signature, and other threads get what the original does.
"""

import functools
import inspect
import types
from collections.abc import Callable

from ..base.libraries import mark_converted, nested_codes

Resolver = Callable[[types.FunctionType], Callable[..., object]]
_PLACEHOLDER = "forwarder"


class _Forwarder:
    """A constant of the code that is swapped in."""

    def __init__(self, original: types.FunctionType, resolve: Resolver) -> None:
        self.original, self._resolve = original, resolve

    def target(self) -> Callable[..., object]:
        return self._resolve(self.original)


def without_interception(function: types.FunctionType) -> types.FunctionType:
    """`function`, or while it is intercepted, a copy that has its own code."""
    forwarders = [constant for constant in function.__code__.co_consts if type(constant) is _Forwarder]
    return forwarders[0].original if forwarders else function


def intercept(function: types.FunctionType, resolve: Resolver, cleanups: list[Callable[[], None]]) -> None:
    """Until the clean-ups have run, `function` calls what `resolve` gives for it."""
    code = function.__code__
    if without_interception(function) is not function:
        return
    original = types.FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    functools.update_wrapper(original, function).__kwdefaults__ = function.__kwdefaults__  # type: ignore[attr-defined]
    original.__dict__ = function.__dict__
    template = _template(_parameters(code), code.co_freevars)
    forwarder = _Forwarder(original, resolve)
    forwarding = template.replace(
        co_consts=tuple(forwarder if constant == _PLACEHOLDER else constant for constant in template.co_consts),
        co_filename=code.co_filename,
        co_name=code.co_name,
        co_firstlineno=code.co_firstlineno,
    )
    mark_converted(forwarding)
    cleanups.append(functools.partial(setattr, function, "__code__", code))
    function.__code__ = forwarding


def _parameters(code: types.CodeType) -> tuple[str, str]:
    """The text of the code's parameters, and that of the arguments which pass them on."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    star = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
    stars = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    declared = [*positional, *(star or ["*"] * bool(keywords)), *keywords, *stars]
    if code.co_posonlyargcount:
        declared.insert(code.co_posonlyargcount, "/")
    return ", ".join(declared), ", ".join([*positional, *star, *(f"{name}={name}" for name in keywords), *stars])


@functools.lru_cache(maxsize=1024)
def _template(parameters: tuple[str, str], free: tuple[str, ...]) -> types.CodeType:
    """A function's code can only be replaced by one that has as many free variables."""
    declared, passed = parameters
    cells = ", ".join(free)
    declaration = f"nonlocal {cells}; " if free else ""
    inner = f"def inner({declared}): {declaration}return {_PLACEHOLDER!r}.target()({passed})"
    *_, code = nested_codes(compile(f"def outer({cells}):\n {inner}", "<interception>", "exec"))
    return code
