"""Generated programs do the same eagerly, as plain graphs, and compiled.

For a long run: PROGRAMS=1700 SEED=1 pytest tests/test_generated_programs.py
"""

import ast
import contextlib
import io
import os
from unittest import mock

import generated_programs
import generated_state
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from oracle import assert_same, breaks_met, c, define, raised_or_returned

import autoconvert
from autoconvert.debugging.snapshots import State
from autoconvert.optimiser import plan


def for_generated(*strategies):
    """Runs a check on generated cases, and returns the share of them for which it gave True."""

    def run(check):
        verdicts = []

        @seed(int(os.environ.get("SEED", 0)))
        @settings(
            max_examples=int(os.environ.get("PROGRAMS", 15)),
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate],
        )
        @given(st.tuples(*strategies))
        def test(case):
            verdicts.append(bool(check(*case)))

        test()
        return sum(verdicts) / len(verdicts)

    return run


def both_plans():
    return contextlib.nullcontext(), mock.patch.object(plan, "HOT", 0.0)


def observe(source, decorate, arguments, **namespace):
    module = define(source, **namespace)
    function = decorate(module["program"])
    return function, [(raised_or_returned(function, *args), module["state"]()) for args in arguments]


def as_arguments(values, b_is_python):
    return [(c(a), b if b_is_python else c(b), c(xs)) for a, b, xs in values]


def test_control_flow_agrees_with_eager_and_stays_in_the_graph():
    def has_breaks(source, values, b_is_python):
        arguments = as_arguments(values, b_is_python)
        _, eager = observe(source, lambda function: function, arguments)
        for using_plan in both_plans():
            with using_plan:
                function, converted = observe(source, autoconvert.convert, arguments)
            assert_same(eager, converted, numbers_merge=True)
        return breaks_met(function)

    assert for_generated(generated_programs.programs(), generated_programs.calls, st.booleans())(has_breaks) <= 0.15


def with_breaks(source, chance):
    """The program, with a line written to a file before some of its statements."""
    tree = ast.parse(source)
    program = next(node for node in tree.body if getattr(node, "name", None) == "program")
    fields = (getattr(node, field, None) for node in ast.walk(program) for field in ("body", "orelse", "finalbody"))
    blocks = [block for block in fields if isinstance(block, list) and block]
    for number, block in enumerate([program.body, *chance.choices(blocks, k=2)]):
        first = sum(isinstance(statement, (ast.Global, ast.Nonlocal)) for statement in block)
        block.insert(chance.randint(first, max(len(block) - 1, first)), ast.parse(f"FILE.write('{number}')").body[0])
    return ast.unparse(tree)


def test_control_flow_with_breaks_agrees_with_eager():
    def has_breaks(source, values, b_is_python, chance):
        source, arguments = with_breaks(source, chance), as_arguments(values, b_is_python) * 3
        _, eager = observe(source, lambda function: function, arguments, FILE=(eager_file := io.StringIO()))
        for using_plan in both_plans():
            with using_plan:
                function, converted = observe(source, autoconvert.convert, arguments, FILE=(file := io.StringIO()))
            assert_same(eager, converted, numbers_merge=True)
            assert eager_file.getvalue() == file.getvalue()
        return breaks_met(function)

    strategies = (
        generated_programs.programs(),
        generated_programs.calls,
        st.booleans(),
        st.randoms(use_true_random=False),
    )
    assert for_generated(*strategies)(has_breaks) >= 0.5


def observe_state(source, decorate, calls):
    module, seen = define(source), []
    function = decorate(module["program"])
    for argument, action, value in calls:
        if action:
            module[action](value)
        seen.append((function(c(argument)), module["state"]()))
    return function, seen


def assert_tracing_changes_nothing(source):
    module = define(source)
    heap = State({"program": module["program"], "state": module["state"]})

    def read():
        # `copy` leaves this cache on a class, as it does eagerly.
        return {slot: value for slot, value in heap.read().items() if slot.key != "__slotnames__"}

    before = read()
    autoconvert.convert(module["program"]).dry_trace((c(2),), {})
    after = read()
    assert before.keys() == after.keys() and all(slot.same(before[slot], after[slot]) for slot in before)


def test_state_agrees_with_eager_and_tracing_leaves_it_alone():
    def breaks_needlessly(program, calls):
        assert_tracing_changes_nothing(program.source)
        _, eager = observe_state(program.source, lambda function: function, calls)
        for using_plan in both_plans():
            with using_plan:
                function, converted = observe_state(program.source, autoconvert.convert, calls)
            assert_same(eager, converted)
        return breaks_met(function) and not program.needs_python

    assert for_generated(generated_state.programs(), generated_state.calls)(breaks_needlessly) <= 0.35
