"""`if`, conditional expressions, `and`, `or`, `not` and `assert`."""

from collections.abc import Callable
from typing import Any

from .blocks import statement_variables
from .branches import branch, negation, raise_if
from .tracer import active, current
from .truth import truth
from .values import Weak

Thunk = Callable[[], Any]


def _nothing() -> None:
    return None


def if_(test: Any, body: Thunk, orelse: Thunk = _nothing, live: Any = None) -> None:
    condition = truth(test)
    tracer = current.tracer
    if tracer:
        tracer.note("if", isinstance(condition, Weak))
    if isinstance(condition, Weak):
        branch(condition, body, orelse, statement_variables(active(), live, body, orelse))
    elif condition:
        body()
    else:
        orelse()


def if_exp(test: Any, then: Thunk, otherwise: Thunk) -> Any:
    return branch(truth(test), then, otherwise)


def not_(value: Any) -> bool | Weak:
    condition = truth(value)
    return negation(condition) if isinstance(condition, Weak) else not condition


def and_(first: Any, *rest: Thunk) -> Any:
    return branch(truth(first), lambda: and_(rest[0](), *rest[1:]), lambda: first) if rest else first


def or_(first: Any, *rest: Thunk) -> Any:
    return branch(truth(first), lambda: first, lambda: or_(rest[0](), *rest[1:])) if rest else first


def both(first: Any, *rest: Thunk) -> bool | Weak:
    """The truth of `first and ...`."""
    return branch(truth(first), lambda: both(rest[0](), *rest[1:]), lambda: False) if rest else truth(first)


def either(first: Any, *rest: Thunk) -> bool | Weak:
    """The truth of `first or ...`."""
    return branch(truth(first), lambda: True, lambda: either(rest[0](), *rest[1:])) if rest else truth(first)


def assert_(test: Any, message: Thunk | None = None) -> None:
    def fail() -> None:
        assert message
        raise AssertionError(message())

    if message is None:
        raise_if(not_(test), AssertionError)
    else:
        branch(truth(test), _nothing, fail)
