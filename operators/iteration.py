"""`while` and `for`. A loop runs in Python until a tensor decides whether it goes on; the rest of it is staged."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from .base.errors import ConversionError, needs_value
from .base.jumps import Break, Continue, Exit
from .base.locations import user_location
from .base.values import Choice, StagedScalar, holds, map_options
from .datatypes.cursors import Cursor, OverPython, cursor_for
from .datatypes.truth import truth
from .staging.blocks import Variables, statement_variables
from .staging.branches import branch, distribute, is_none, resume, run_block
from .staging.loops import stage_loop
from .staging.unrolling import FEW, MAX_GUARDED, Unrolling
from .state.slots import Slot
from .state.tracer import Tracer, active, current

Body = Callable[[Any], Any]


class Stream(Iterator):
    """A lazy iterator of ours. A loop can have it push its items, which lets a tensor decide how many there are."""

    def push(self, body: Body, variables: Variables, unroll: int) -> Exit:
        """Call `body` on each item as a loop would, and return the jump that ended that loop."""
        raise NotImplementedError

    def cursor(self) -> Cursor:
        return OverPython(self)


def while_(
    test: Callable[[], Any],
    body: Callable[[], None],
    orelse: Callable[[], None] | None = None,
    live: Callable[[], object] | None = None,
) -> None:
    tracer = current.tracer
    if tracer is None:
        return _python_loop(iter(lambda: bool(test()), False), lambda _: body(), orelse)
    variables = _loop_variables(tracer, live, body, orelse)

    def after(jump: Exit) -> bool | StagedScalar:
        return branch(holds(jump, is_none), lambda: truth(test()), lambda: False)

    def iteration() -> tuple[Any, Any]:
        jump = run_body(body, variables)
        return jump, after(jump)

    jump, unrolling = None, Unrolling(tracer, variables.site)
    while (go_on := after(jump)) is True:
        unrolling.step()
        jump = _run_in_python(body, variables)
    unrolling.note("while", go_on is not False)
    if go_on is not False:
        jump = _stage_rest(go_on, iteration, variables, jump)
    _finish(jump, orelse, variables)


def for_(
    source: object, body: Body, orelse: Callable[[], None] | None = None, live: Callable[[], object] | None = None
) -> None:
    tracer = current.tracer
    if tracer is None:
        return _python_loop(source, body, orelse)
    variables = _loop_variables(tracer, live, body, orelse)

    def as_block(item: object) -> None:
        """A stream may call the body under a condition of its own, which knows nothing of these variables."""
        resume(run_block(lambda: body(item), variables)[0])

    is_direct = isinstance(source, (range, list, tuple, tf.Tensor, tf.data.Dataset))
    _finish(drive(source, body if is_direct else as_block, variables), orelse, variables)


def _loop_variables(
    tracer: Tracer, live: Callable[[], object] | None, body: Any, orelse: Callable[[], None] | None
) -> Variables:
    variables = statement_variables(tracer, live, body, orelse)
    variables.site, variables.sees_break = body.__code__, orelse is not None
    return variables


def _python_loop(source: Any, body: Body, orelse: Callable[[], None] | None) -> None:
    for item in source:
        try:
            body(item)
        except Continue:
            pass
        except Break:
            return
    if orelse:
        orelse()


def run_body(body: Callable[[], Any], variables: Variables) -> Exit:
    """One iteration's jump, other than `continue`."""
    jump, _ = run_block(body, variables)
    return map_options(jump, lambda option: None if type(option) is Continue else option)


def _run_in_python(body: Callable[[], Any], variables: Variables) -> Exit:
    """The None keeps a `set_loop_options` in the body from reaching an enclosing staged loop."""
    loops = active().loops
    loops.append(None)
    try:
        return run_body(body, variables)
    finally:
        loops.pop()


def _landed(jump: Exit, sees_break: object) -> Any:
    """A `break` has done its work once the loop has stopped, unless an `else` has to know of it."""
    return jump if sees_break else map_options(jump, lambda option: None if type(option) is Break else option)


def _stage_rest(
    go_on: Any, iteration: Callable[[], Any], variables: Variables, jump: Any, state: Sequence[Slot] = ()
) -> Any:
    def landing() -> tuple[Any, Any]:
        jump, go_on = iteration()
        return _landed(jump, variables.sees_break), go_on

    return stage_loop(go_on, landing, variables, _landed(jump, variables.sees_break), state)


def _finish(jump: Exit, orelse: Callable[[], None] | None, variables: Variables) -> None:
    resume(_landed(jump, False))
    if orelse:
        branch(holds(jump, is_none), orelse, lambda: None, variables)


def each_item(source: object, body: Body) -> None:
    """A loop of an operator's own, such as that of `sum`."""
    resume(_landed(drive(source, body, Variables(site=user_location(), sees_break=False), FEW), False))


def drive(source: object, body: Body, variables: Variables, unroll: int = 0) -> Exit:
    """Call `body` on each item, and return the jump that ended the loop. Tensors of `unroll` rows are unrolled."""
    if type(source) is Choice:
        return distribute(source, lambda option: drive(option, body, variables, unroll))
    source = active().iterable(source)
    if isinstance(source, Stream):
        return source.push(body, variables, unroll)
    return walk(cursor_for(source), body, variables, unroll)


def walk(cursor: Cursor, body: Body, variables: Variables, unroll: int = 0, jump: Exit = None) -> Exit:
    """Run iterations in Python for as long as that is possible and cheap, and stage the rest."""
    tracer = active()
    may_stage = variables.site not in tracer.hints.unrolled
    if not (may_stage and cursor.can_stage()) or (unroll and cursor.has_at_most(unroll)):
        cursor = cursor.unrolled() or cursor
    unrolling = Unrolling(tracer, variables.site)
    while (running := holds(jump, is_none)) is not False and (more := _more(cursor, running)) is not False:
        is_certain = more is True
        if may_stage and cursor.can_stage() and (not is_certain or unrolling.should_stop(cursor.remaining(), running)):
            advances = tracer.advances
            try:
                unrolling.note("for", True)
                return _stage(cursor, more if running is True else running & more, body, variables, jump)
            except ConversionError as refusal:
                if refusal.is_final and tracer.can_break:
                    raise
                # The body may need the Python value of its item, as an index or a key.
                _require_unrollable(refusal, cursor, is_certain, tracer.advances > advances, variables.site)
                if not is_certain:
                    return _walk_instead(refusal, cursor.unrolled(), body, variables, jump)
                may_stage = False
        if not is_certain:
            raise needs_value("the length of a sequence that is zipped with a Python iterator")
        unrolling.step(guarded=running is not True)
        step = functools.partial(_run_in_python, functools.partial(body, cursor.take()), variables)
        jump = branch(running, step, lambda: jump, variables)  # noqa: B023
    if unrolling.guarded:
        # The cursor has moved on whether or not those iterations run.
        tracer.identities.outdated.update({id(holder): (holder, _overdrawn) for holder in cursor.holders})
    unrolling.note("for", False)
    return jump


def _more(cursor: Cursor, running: bool | StagedScalar) -> bool | StagedScalar:
    """An iterator of the graph's must not advance on the paths that have left the loop."""
    if running is True or cursor.is_pure or not cursor.can_stage():
        return cursor.more()
    return branch(running, cursor.more, lambda: False)


def _require_unrollable(
    refusal: ConversionError, cursor: Cursor, is_certain: bool, has_drawn: bool, site: Hashable
) -> None:
    if not (is_certain or (cursor.unrolled() and cursor.has_at_most(MAX_GUARDED))):
        raise refusal
    if has_drawn or refusal.kind == "unstageable-state":
        # What the attempt did to an iterator cannot be taken back.
        active().hints.unrolled.learn(site)
    if refusal.kind == "unstageable-state":
        raise refusal


def _walk_instead(refusal: ConversionError, cursor: Any, body: Body, variables: Variables, jump: Any) -> Exit:
    """Unroll a loop that could not be staged. If that is refused too, the first reason is the more telling."""
    try:
        return walk(cursor, body, variables, jump=jump)
    except ConversionError:
        raise refusal from None


def _stage(cursor: Cursor, go_on: bool | StagedScalar, body: Body, variables: Variables, jump: Exit) -> Exit:
    def iteration() -> tuple[Any, Any]:
        item = cursor.take()
        jump = run_body(lambda: body(item), variables)
        running = holds(jump, is_none)
        if cursor.is_pure and isinstance(running, StagedScalar):
            return jump, running & cursor.more()
        return jump, branch(running, cursor.more, lambda: False)

    return _stage_rest(go_on, iteration, variables, jump, cursor.state)


def _overdrawn() -> ConversionError:
    return ConversionError(
        "A tensor decides where an earlier loop left this iterator.",
        "unstageable-state",
        "loop over a list or a tensor by index, or use a `tf.data` iterator.",
    )
