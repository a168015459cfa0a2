"""Generated programs do the same eagerly, as plain graphs, and compiled.

For a long run: PROGRAMS=5000 SEED=1 pytest tests/test_generated_programs.py
"""

import os
from unittest import mock

from generated_programs import calls, programs
from hypothesis import HealthCheck, Phase, event, given, seed, settings
from hypothesis import strategies as st
from oracle import assert_same, c, define, raised_or_returned

import autoconvert
from autoconvert.optimiser import plan


def observe(source, decorate, arguments):
    module = define(source)
    function = decorate(module["program"])
    return [(raised_or_returned(function, *args), module["state"]()) for args in arguments]


@seed(int(os.environ.get("SEED", 0)))
@settings(
    max_examples=int(os.environ.get("PROGRAMS", 20)),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
@given(programs(), calls, st.booleans())
def test_generated_program_agrees_with_eager(source, values, b_is_python):
    arguments = [(c(a), b if b_is_python else c(b), c(xs)) for a, b, xs in values]
    eager = observe(source, lambda function: function, arguments)
    try:
        assert_same(eager, observe(source, autoconvert.convert(jit_compile=False), arguments))
        with mock.patch.object(plan, "HOT", 0.0):
            assert_same(eager, observe(source, autoconvert.convert, arguments))
    except autoconvert.ConversionError as refusal:
        event(f"refused: {refusal.kind}")
