"""Staged loops. The slots that an iteration changes are carried, and their forms widen until they stop changing."""

import collections
import dataclasses
import signal
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..base.errors import ConversionError, too_deep
from ..base.frame_hooks import unwatched
from ..base.jumps import Exit
from ..base.tf_private import Tensor, is_graph_array
from ..base.values import DEAD, StagedScalar, holds, staged_scalar
from ..graphs.subgraphs import LoopGraph
from ..state.notes import note_carries
from ..state.slots import Computed, Contents, Flow, Slot
from ..state.threads import has_other_threads, other_threads
from ..state.tracer import Tracer, active, current
from .blocks import Variables
from .branches import MAX_DEPTH, branch, run_block
from .forms import NOTHING, Form, Struct, Union, snapshot, widen
from .joins import describe, is_numpy, is_string, join, join_all, seen_outside
from .memory import Memory
from .transactions import Transaction, reachable, slot_snapshot

#: One variable's form may widen this often, at the cost of a trace of the body each time.
MAX_WIDENINGS = 8
#: Each trace of a body may also find new variables, as when it keys a dict by its tensors.
MAX_TRACES = 64


def set_loop_options(
    parallel_iterations: int | None = None,
    swap_memory: object = None,
    maximum_iterations: object = None,
    shape_invariants: object = None,
) -> None:
    """Tune the staged loop whose body calls this. It does nothing in a loop that runs in Python.

    Shapes are inferred, so `shape_invariants` is accepted and not needed. So is `swap_memory`.
    """
    if current.tracer and current.tracer.loops and (memory := current.tracer.loops[-1]):
        memory.parallel_iterations = parallel_iterations or memory.parallel_iterations
        memory.maximum_iterations = maximum_iterations


def stage_loop(
    go_on: bool | StagedScalar,
    iteration: Callable[[], tuple[object, object]],
    variables: Variables,
    jump: Exit,
    state: Sequence[Slot] = (),
) -> object:
    """Repeat `iteration`, which returns its jump and whether to go on, while `go_on` holds. Return the last jump.

    `jump` is the one to return if no iteration runs, and `state` holds the caller's own loop variables.
    """
    tracer = active()
    if len(tracer.journals) > MAX_DEPTH:
        raise too_deep()
    enclosing = next(filter(None, reversed(tracer.loops)), None)
    memory = enclosing.recall(variables.site) if enclosing else Memory()
    loop = _Loop(tracer, iteration, variables, memory, state)
    for _ in range(MAX_TRACES):
        if loop.trace():
            _check_flags(tracer)
            return loop.emit(staged_scalar(go_on).tensor, jump)
    slot, form = loop.forms.popitem()
    raise _unstable(tracer.path(slot), form)


def _check_flags(tracer: Tracer) -> None:
    """A staged loop reads outside state once, and writes it at the end, so no flag gets through while it runs."""
    flags = [slot for slot, value in tracer.reads.items() if type(value) is bool and slot not in tracer.written]
    signs = [slot for slot in tracer.written if type(slot.get()) is bool]
    if not ((flags or signs) and tracer.is_closed and tracer.is_ours):
        return
    tracer.observe("the presence of other threads", has_other_threads)
    with unwatched():
        reach = other_threads([signal.getsignal(number) for number in signal.valid_signals()])
    for slot in (*filter(reach.may_assign, flags), *filter(reach.includes, signs)):
        cause = f"Another thread or a signal handler may use `{tracer.path(slot)}` while this loop runs."
        raise ConversionError(cause, "unstageable-state", "test it outside the converted function.", is_final=True)


def _unstable(name: str, form: Form) -> ConversionError:
    return ConversionError(
        f"`{name}` holds something new after every iteration ({describe(form):.80}), so the loop cannot be staged.",
        "unstable-loop",
        "keep tensors, numbers, and lists or dicts with fixed keys in it, or create the object outside the loop.",
        name,
    )


class _Loop:
    def __init__(
        self,
        tracer: Tracer,
        iteration: Callable[[], object],
        variables: Variables,
        memory: Memory,
        state: Sequence[Slot],
    ) -> None:
        self._tracer, self._iteration, self._variables, self._memory = tracer, iteration, variables, memory
        self._certain = [*variables.live, *state]
        self._widenings: collections.Counter[Slot] = collections.Counter()
        self._entry: dict[Slot, Form] = {}
        self.forms: dict[Slot, Form] = {}
        for slot in self._certain:
            self._carry(slot, _open_up(self._at_entry(slot)))
            if isinstance(array := slot.get(), tf.TensorArray) and is_graph_array(array):
                self._carry(Flow(array), widen(self._at_entry(Flow(array))))
        for slot in variables.watched:
            if isinstance(items := slot.get(), list) and (slot.name, Contents) in memory.forms:
                self._carry(Contents(items), self._at_entry(Contents(items)), (slot.name, Contents))
        if slots := [key for key in memory.forms if isinstance(key, Slot) and key not in self.forms]:
            # Their objects may be those of an earlier trace.
            present = reachable(tracer, [iteration, *tracer.roots()])
            for slot in slots:
                if id(slot.owner) in present or tracer.is_outside(slot.owner):
                    self._carry(slot, self._at_entry(slot))

    def _at_entry(self, slot: Slot) -> Form:
        if slot not in self._entry:
            self._entry[slot] = slot_snapshot(slot)
        return seen_outside(self._entry[slot], lambda value: True, lambda tensor: False)

    def _carry(self, slot: Slot, form: Form, key: object = None) -> None:
        remembered = self._memory.forms.get(key or slot.name or slot)
        self.forms[slot] = join(form, remembered, self._tracer.path(slot)) if remembered else form

    def trace(self) -> bool:
        """Trace the body once, and return whether the forms held."""
        tracer = self._tracer
        self._body = body = LoopGraph()
        inputs = {slot: body.carry(form.specs, form.tensors(self._entry[slot])) for slot, form in self.forms.items()}
        self._memory.visits = {}
        notes_before = len(tracer.notes or ())
        body.open()
        transaction = self._transaction = Transaction(tracer, self._variables.watched)
        tracer.loops.append(self._memory)
        try:
            built: dict = {}
            for slot, form in self.forms.items():
                tracer.merge(slot, form.build(iter(inputs[slot]), built))
            raised, result = run_block(self._iteration, dataclasses.replace(self._variables, dead=[]))
            jump, go_on = _settle(raised, result)
            self._go_on = self._within_limit(go_on)
        finally:
            tracer.loops.pop()
            body.suspend()
            transaction.roll_back([self._iteration], self.forms)
        for slot in self._variables.dead:
            transaction.changes.pop(slot, None)
        for switch in [slot for slot in transaction.changes if isinstance(slot, Computed)]:
            # Each iteration sets it anew.
            tracer.switch(switch, transaction.changes.pop(switch))
        transaction.check_stageable()
        with transaction.replayed():
            slots = dict.fromkeys([*self.forms, *transaction.changes])
            self._exit = {slot: NOTHING if jump is DEAD else slot_snapshot(slot) for slot in slots}
            self._jump = snapshot(jump)
        self._jump_form = seen_outside(self._jump, transaction.is_old, body.owns)
        held = True
        for slot, value in self._exit.items():
            form = self.forms.get(slot) or self._at_entry(slot)
            leaving = seen_outside(value, transaction.is_old, body.owns)
            if not form.covers(leaving) or (form.specs and slot not in self.forms):
                self.forms[slot] = join(form, leaving, tracer.path(slot), distinct=4)
                self._widenings[slot] += 1
                if self._widenings[slot] > MAX_WIDENINGS:
                    raise _unstable(tracer.path(slot), self.forms[slot])
                held = False
        if not held:
            self._memory.outlive_trace(transaction.is_old)
            del (tracer.notes or [])[notes_before:]
        return held

    def _within_limit(self, go_on: object) -> Tensor:
        condition = staged_scalar(go_on).tensor
        if (limit := self._memory.maximum_iterations) is None:
            return condition
        return tf.logical_and(condition, self._body.counter + 1 < tf.cast(limit, tf.int32))

    def emit(self, go_on: Tensor, initial_jump: Exit) -> Exit:
        tracer, body = self._tracer, self._body
        # The body never reads the jump, so it can become a loop variable after the fact.
        before = snapshot(initial_jump)
        jump_form = join(seen_outside(before, lambda value: True, lambda tensor: False), self._jump_form, "the result")
        body.carry(jump_form.specs, jump_form.tensors(before))
        with body.graph.as_default():
            outputs = [tensor for slot, form in self.forms.items() for tensor in form.tensors(self._exit[slot])]
            body.finish(self._go_on, outputs + jump_form.tensors(self._jump))
        if isinstance(limit := self._memory.maximum_iterations, int) and limit <= 0:
            go_on = tf.constant(False)
        tensors = iter(body.emit(go_on, self._memory.parallel_iterations))
        self._transaction.commit()
        built: dict = {}
        for slot, form in self.forms.items():
            tracer.merge(slot, form.build(tensors, built))
        self._remember()
        shown = [(slot, form) for slot, form in self.forms.items() if form.specs and not slot.is_internal]
        note_carries(
            tracer,
            lambda: {
                tracer.path(slot): "TensorArray" if type(slot) is Flow else describe(form) for slot, form in shown
            },
        )
        return jump_form.build(tensors, built)

    def _remember(self) -> None:
        names = {id(slot.get()): slot.name for slot in self._variables.watched}
        for slot, form in self.forms.items():
            is_named_list = slot == Contents(slot.owner) and id(slot.owner) in names
            self._memory.forms[(names[id(slot.owner)], Contents) if is_named_list else slot.name or slot] = form


def _settle(raised: Exit, result: Any) -> tuple[object, object]:
    """Fold a jump out of the loop's own test into the iteration's result."""
    if raised is None:
        return result
    if result is DEAD:
        return raised, False
    from_test = holds(raised, lambda option: option is not None)
    return branch(from_test, lambda: (raised, False), lambda: result)


def _open_up(form: Form) -> Form:
    """Guess that a variable which the body assigns will keep its type but not its value."""
    if isinstance(form, Struct) and not form.kind.is_mutable:
        return Struct(form.kind, [_open_up(child) for child in form.children])
    if isinstance(form, Union):
        return join_all(map(_open_up, form.options.values()))
    return form if is_string(form) or is_numpy(form) else widen(form)
