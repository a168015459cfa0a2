"""`if`, conditional expressions, `and`, `or`, `not` and `assert`."""

from collections.abc import Callable
from typing import Any

from .base.values import StagedScalar
from .datatypes.truth import truth
from .staging.blocks import NO_VARIABLES, Variables, statement_variables
from .staging.branches import branch, checked_arm, negation, raise_if
from .state.notes import note
from .state.tracer import active, current

Thunk = Callable[[], Any]


def _nothing() -> None:
    return None


def if_(test: object, body: Thunk, *rest: object, live: Callable[[], object] | None = None) -> None:
    """`rest` has a pair of a test and a body for each `elif`, and then the body of an `else`."""
    _if(test, body, rest, live, NO_VARIABLES)


def _if(
    test: object,
    body: Thunk,
    rest: tuple,
    live: Callable[[], object] | None,
    variables: Variables,
    where: Thunk | None = None,
) -> None:
    """The first test that is staged finds the `variables` for all that follow."""

    def orelse() -> None:
        if rest and isinstance(rest[0], tuple):
            next_test, next_body = rest[0]
            _if(next_test(), next_body, rest[1:], live, variables, next_test)
        elif rest:
            rest[0]()

    condition = truth(test)
    if tracer := current.tracer:
        note(tracer, "if", isinstance(condition, StagedScalar), at=where)
    if isinstance(condition, StagedScalar):
        if variables is NO_VARIABLES:
            blocks = [block for clause in rest for block in (clause if isinstance(clause, tuple) else [clause])]
            variables = statement_variables(active(), live, body, *blocks)
        branch(condition, checked_arm(body), checked_arm(orelse), variables)
    elif condition:
        body()
    else:
        orelse()


def if_exp(test: object, then: Thunk, otherwise: Thunk) -> object:
    condition = truth(test)
    if isinstance(condition, StagedScalar):
        return branch(condition, checked_arm(then), checked_arm(otherwise))
    return then() if condition else otherwise()


def not_(value: object) -> bool | StagedScalar:
    condition = truth(value)
    return negation(condition) if isinstance(condition, StagedScalar) else not condition


def and_(first: object, *rest: Thunk) -> Any:
    return branch(truth(first), lambda: and_(rest[0](), *rest[1:]), lambda: first) if rest else first


def or_(first: object, *rest: Thunk) -> object:
    return branch(truth(first), lambda: first, lambda: or_(rest[0](), *rest[1:])) if rest else first


def both(first: object, *rest: Thunk) -> bool | StagedScalar:
    """The truth of `first and ...`."""
    return branch(truth(first), lambda: both(rest[0](), *rest[1:]), lambda: False) if rest else truth(first)


def either(first: object, *rest: Thunk) -> bool | StagedScalar:
    """The truth of `first or ...`."""
    return branch(truth(first), lambda: True, lambda: either(rest[0](), *rest[1:])) if rest else truth(first)


def assert_(test: object, message: Thunk | None = None) -> None:
    def fail() -> None:
        assert message
        raise AssertionError(message())

    if message is None:
        raise_if(not_(test), AssertionError)
    else:
        if_exp(test, _nothing, fail)
