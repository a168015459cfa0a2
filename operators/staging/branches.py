"""Staged branches, and how jumps travel through them.

After a branch in which only some paths jumped, the rest of the block must run on the other paths alone. So
`resume` opens a second branch and leaves its arm open, as a *region*, until the enclosing block ends.
"""

import contextlib
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ..base.diagnosis import as_eager_would, raised_by_tensorflow
from ..base.errors import ConversionError, built_once, rejected, too_deep
from ..base.interpreter import signal_handlers
from ..base.jumps import Break, Continue, Exit, Jump, Unwind
from ..base.locations import raised_at
from ..base.values import DEAD, Choice, Selector, StagedScalar, holds, map_options, narrowed, options_of
from ..graphs import subgraphs
from ..state.hints import Retrace
from ..state.slots import Position, Slot
from ..state.tracer import Tracer, active
from . import checks
from .blocks import NO_VARIABLES, Barrier, Block, Variables
from .forms import NOTHING, Form, Union, snapshot
from .joins import join, seen_outside
from .transactions import Transaction, slot_snapshot

#: Staged blocks nest at most this deep, counting each `elif` and each early exit.
MAX_DEPTH = 250
#: How TensorFlow and Keras say that they cannot do something in a graph, or with these arguments.
_REJECTIONS = (TypeError, ValueError, AttributeError, RuntimeError, LookupError, tf.errors.OpError)
#: A block's jump, which is None if it ran to its end, and its value.
Outcome = tuple[Any, Any]


def run_block(
    function: Callable[[], Any],
    variables: Variables = NO_VARIABLES,
    catches: Callable[[], tuple[type, ...]] | None = None,
) -> Outcome:
    """Run `function` as a block."""
    tracer = active()
    block = Block([function], variables)
    block.catches = catches
    tracer.watch(variables.watched if len(tracer.journals) > 1 else ())
    dead = [(slot, slot.get()) for slot in variables.dead]
    tracer.blocks.append(block)
    try:
        try:
            outcome = None, function()
        except BaseException as error:
            outcome = as_jump(error), DEAD
        return close_regions(block, outcome)
    finally:
        abandon_regions(block)
        tracer.blocks.pop()
        for slot, value in dead:
            slot.set(value)


def as_jump(error: BaseException) -> Any:
    """The jump that an exception stands for. Refusals and interrupts are none, and go on."""
    if isinstance(error, Jump):
        return error.args[0] if type(error) is Unwind else error
    if isinstance(error, Exception):
        error = as_eager_would(error)
    tracer = active()
    if isinstance(error, (ConversionError, Retrace, KeyboardInterrupt)) or _comes_from_a_signal(error):
        raise error
    # With no Python to go back to, an error that may well be eager's too is left as it is.
    rejections = _REJECTIONS if tracer.can_break else RuntimeError if tracer.is_closed else ()
    if isinstance(error, rejections) and raised_by_tensorflow(error) and not tracer.is_trusting:
        if not (tracer.is_in_staged_block() and tracer.can_write_back()):
            raise rejected(error)
        # This path may never be taken. If it is, Python shows whether the error is eager's too.
        tracer.errors.misuses.add(raised_at(error))
        checks.fail_unless(tf.constant(False), rejected(error).detached())
        return DEAD
    if isinstance(error, (TypeError, AttributeError)) or raised_by_tensorflow(error):
        tracer.errors.misuses.add(raised_at(error))
    return error


def _comes_from_a_signal(error: BaseException) -> bool:
    handlers = signal_handlers()
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def close_regions(block: Block, outcome: Outcome) -> Outcome:
    while block.regions:
        outcome = block.regions[-1].close(outcome, block.variables.dead)
        block.regions.pop()
    return outcome


def abandon_regions(block: Block) -> None:
    while block.regions:
        block.regions.pop().abandon()


def is_none(value: object) -> bool:
    return value is None


def resume(jump: Exit) -> None:
    """Go on from a block that ended with `jump`."""
    jump = narrowed(jump)
    if jump is None:
        return
    if not any(map(is_none, options_of(jump))):
        raise Unwind(jump) if jump is DEAD or type(jump) is Choice else jump
    tracer = active()
    jumped = holds(jump, lambda option: option is not None)
    assert isinstance(jumped, StagedScalar)
    region = Branch(tracer, jumped, tracer.blocks[-1].variables)
    region.switch((jump.keeping(lambda option: option is not None), DEAD))
    tracer.blocks[-1].regions.append(region)


def branch(
    condition: bool | StagedScalar,
    then: Callable[[], Any],
    otherwise: Callable[[], Any],
    variables: Variables = NO_VARIABLES,
) -> Any:
    """`then() if condition else otherwise()`."""
    if not isinstance(condition, StagedScalar):
        return then() if condition else otherwise()
    tracer = active()
    enclosing = tracer.blocks[-1]
    staged = Branch(tracer, condition, variables, [then, otherwise])
    try:
        jump, value = staged.switch(run_block(then, variables), enclosing.variables)
        if jump is not DEAD and not any(map(is_none, options_of(jump))) and type(enclosing) is not Barrier:
            # Only the second arm reaches the code that follows, so that code can join it.
            staged.outlive_statement(enclosing)
            return otherwise()
        jump, value = staged.close(run_block(otherwise, variables))
    finally:
        if staged not in enclosing.regions:
            staged.abandon()
    resume(jump)
    return value


def checked_arm(arm: Callable[[], object]) -> Callable[[], object]:
    """If the arm turns out to need Python, a check takes its place, and the calls that fail it run in Python."""
    tracer = active()
    if not (tracer.can_break and tracer.checks_rare_arms and tracer.can_write_back()):
        return arm

    def run() -> Any:
        advances, journal = tracer.advances, tracer.journals[-1]
        try:
            return arm()
        except Exception as error:
            refusal = as_eager_would(error)
            # What the arm has done to an iterator cannot be taken back.
            can_undo = tracer.advances == advances and Position not in map(type, journal)
            if not (isinstance(refusal, ConversionError) and refusal.is_final and can_undo):
                raise
            tracer.stopped_by = None
            checks.fail_unless(tf.constant(False), refusal.detached())
            raise Unwind(DEAD) from None

    return run


def distribute(value: object, function: Callable[[Any], Any], variables: Variables = NO_VARIABLES) -> Any:
    """Apply `function` to whichever option `value` turns out to be."""
    if type(value) is not Choice:
        return function(value)
    first = next(iter(value.options.values()))
    is_first = holds(value, lambda option: option is first)
    return branch(is_first, lambda: function(first), lambda: distribute(value, function, variables), variables)


def raise_if(condition: bool | StagedScalar, error: Callable[[], BaseException]) -> None:
    """Raise `error()` where `condition` holds. `error` must build no ops that could fail."""

    def fail() -> None:
        raise error()

    if isinstance(condition, StagedScalar) and _can_fail_at_once(active(), exception := error()):
        checks.fail_unless(negation(condition).tensor, exception)
    else:
        branch(condition, fail, lambda: None)


def negation(condition: StagedScalar) -> StagedScalar:
    source = condition.tensor.op
    result = StagedScalar(source.inputs[0] if source.type == "LogicalNot" else tf.logical_not(condition.tensor), bool)
    if condition.implies:
        selector, passing, failing = condition.implies
        result.implies = selector, failing, passing
    return result


def is_exception(jump: Exit) -> bool:
    return isinstance(jump, BaseException) and not isinstance(jump, Jump)


def _can_fail_at_once(tracer: Tracer, error: BaseException) -> bool:
    """Whether stopping the graph here is all that raising `error` would do."""
    for block in reversed(tracer.blocks):
        if type(block) is Barrier:
            return True
        if block.catches and isinstance(error, block.catches()):
            return False
    return not tracer.is_ours or (not tracer.changed_outside() and checks.fits_in_check(error))


def fail_at_once(jump: Exit) -> Exit:
    """Turn the exceptions among the options of `jump` into checks, and return the other options."""
    for error in filter(is_exception, options_of(jump)):
        checks.fail_unless(tf.convert_to_tensor(holds(jump, lambda option: option is not error)), error)  # noqa: B023
    return map_options(jump, lambda option: DEAD if is_exception(option) else option)


class _Arm:
    def __init__(self, tracer: Tracer, role: str, watched: list[Slot], assumed: tuple[Selector, list] | None) -> None:
        self.subgraph = subgraphs.Subgraph(role)
        self.subgraph.open()
        self.transaction = Transaction(tracer, watched)
        self.is_open = True
        self.outcome: Outcome = DEAD, DEAD
        #: Variables that nothing reads after this arm.
        self.dead: set[Slot] = set()
        self._assumed = assumed
        self._assuming = contextlib.ExitStack()
        self._assuming.enter_context(self._assumption())

    @contextlib.contextmanager
    def _assumption(self) -> Iterator[None]:
        if self._assumed is None:
            yield
            return
        selector, allowed = self._assumed
        saved, selector.allowed = selector.allowed, allowed
        try:
            yield
        finally:
            selector.allowed = saved

    def end(self, roots: list[object], known_old: list[Slot]) -> None:
        self.is_open = False
        self._assuming.close()
        self.subgraph.suspend()
        self.transaction.roll_back(roots, known_old)

    def changes(self) -> list[Slot]:
        return [] if self.outcome[0] is DEAD else [slot for slot in self.transaction.changes if slot not in self.dead]

    def export(self, value: Form) -> Form:
        return seen_outside(value, self.transaction.is_old, self.subgraph.owns)

    def snapshots(self, slots: list[Slot]) -> list[Form]:
        """Of the jump, the value and the slots, as this arm left them."""
        if self.outcome[0] is DEAD:
            return [NOTHING] * (2 + len(slots))
        with self.transaction.replayed(), self._assumption():
            return [
                *map(snapshot, self.outcome),
                *(NOTHING if slot in self.dead else slot_snapshot(slot) for slot in slots),
            ]


class Branch:
    """An `If` in the making: its first arm is open until `switch`, and its second until `close`."""

    def __init__(
        self, tracer: Tracer, condition: StagedScalar, variables: Variables, roots: list[object] | None = None
    ) -> None:
        if len(tracer.journals) > MAX_DEPTH:
            raise too_deep()
        self._tracer, self._condition, self._variables, self._roots = tracer, condition, variables, roots or []
        self._arms: list[_Arm] = []
        self._ignored: set[Slot] = set()
        self._open_arm("true", variables.watched)

    def _open_arm(self, role: str, watched: list[Slot]) -> None:
        implies = self._condition.implies
        assumed = (implies[0], implies[2] if self._arms else implies[1]) if implies else None
        self._arms.append(_Arm(self._tracer, role, watched, assumed))

    def _end_arm(self, outcome: Outcome) -> None:
        arm, (jump, value), variables = self._arms[-1], outcome, self._variables
        if is_exception(jump) and _can_fail_at_once(self._tracer, jump):
            jump = fail_at_once(jump)
        leaves_function = not any(option is None or type(option) in (Break, Continue) for option in options_of(jump))
        if leaves_function and variables.scope and not variables.scope.protected:
            arm.dead = set(variables.live)
        arm.outcome = jump, value
        if self._tracer.is_closed and self._tracer.is_ours and arm.transaction.initialisation():
            arm.transaction.forget_variables()
            raise built_once("A tensor decides whether this variable is created.", "create it beforehand.")
        # A region can reach all that its block had made before it, some of it only through the jump that skips it.
        arm.end([*self._roots, *(other.outcome for other in self._arms[:-1])], variables.live)
        if jump is not DEAD:
            arm.transaction.check_stageable()

    def switch(self, outcome: Outcome, enclosing: Variables = NO_VARIABLES) -> Outcome:
        self._end_arm(outcome)
        self._open_arm("false", self._variables.watched + enclosing.watched)
        return self._arms[0].outcome

    def outlive_statement(self, block: Block) -> None:
        block.regions.append(self)
        if block.is_function:
            # The branch ends when the function does, and its variables with it.
            self._ignored = set(self._variables.watched) - set(block.variables.watched)

    def abandon(self) -> None:
        if self._arms[-1].is_open:
            self._arms[-1].end([], [])

    def close(self, outcome: Outcome, dead: list[Slot] | None = None) -> Outcome:
        self._end_arm(outcome)
        tracer, arms = self._tracer, self._arms
        ignored = self._ignored.union(dead or ())
        slots = [slot for slot in dict.fromkeys(arms[0].changes() + arms[1].changes()) if slot not in ignored]
        arms[0].transaction.compare_key_order(arms[1].transaction)
        snapshots = [arm.snapshots(slots) for arm in arms]
        exported = [list(map(arm.export, forms)) for arm, forms in zip(arms, snapshots, strict=True)]
        paths = ["the result", "the expression", *map(tracer.path, slots)]
        forms = list(map(join, *exported, paths))

        def outputs(at: int) -> list[Any]:
            return [tensor for form, value in zip(forms, snapshots[at], strict=True) for tensor in form.tensors(value)]

        tensors = iter(subgraphs.emit_if(self._condition.tensor, [arm.subgraph for arm in arms], outputs))
        for arm in arms:
            arm.transaction.commit()
        built: dict = {}
        results = [form.build(tensors, built) for form in forms]
        jump, value, *values = map(self._tied, results, forms, *snapshots)
        for slot, merged in zip(slots, values, strict=True):
            if merged is not DEAD:
                tracer.merge(slot, merged)
        return jump, value

    def _tied(self, merged: Any, form: Any, *sides: Form) -> object:
        """A choice that follows from another hangs on its selector, so that a hundred of them still have two cases."""
        if not (self._condition.implies and type(merged) is Choice) or any(type(side) is Union for side in sides):
            return merged
        selector, *codes = self._condition.implies
        pairs = [(known, side) for known, side in zip(codes, sides, strict=True) if side is not NOTHING]
        return Choice(selector, {code: merged.options[form.code_for(side)] for known, side in pairs for code in known})
