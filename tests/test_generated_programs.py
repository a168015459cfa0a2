"""Generated programs do the same eagerly, as plain graphs, and compiled.

For a long run: PROGRAMS=5000 SEED=1 pytest tests/test_generated_programs.py
"""

import ast
import io
import os
from unittest import mock

from generated_programs import calls, programs
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from oracle import assert_same, c, define, raised_or_returned

import autoconvert
from autoconvert.optimiser import plan


def observe(source, decorate, arguments, **namespace):
    module = define(source, **namespace)
    function = decorate(module["program"])
    return [(raised_or_returned(function, *args), module["state"]()) for args in arguments]


def generated(test):
    test = settings(
        max_examples=int(os.environ.get("PROGRAMS", 20)),
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )(test)
    return seed(int(os.environ.get("SEED", 0)))(test)


def as_arguments(values, b_is_python):
    return [(c(a), b if b_is_python else c(b), c(xs)) for a, b, xs in values]


@generated
@given(programs(), calls, st.booleans())
def test_generated_program_agrees_with_eager(source, values, b_is_python):
    arguments = as_arguments(values, b_is_python)
    eager = observe(source, lambda function: function, arguments)
    assert_same(eager, observe(source, autoconvert.convert(jit_compile=False), arguments))
    with mock.patch.object(plan, "HOT", 0.0):
        assert_same(eager, observe(source, autoconvert.convert, arguments))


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


@generated
@given(programs(), calls, st.booleans(), st.randoms(use_true_random=False))
def test_generated_program_with_breaks_agrees_with_eager(source, values, b_is_python, chance):
    source, arguments = with_breaks(source, chance), as_arguments(values, b_is_python) * 3
    eager_file, converted_file = io.StringIO(), io.StringIO()
    eager = observe(source, lambda function: function, arguments, FILE=eager_file)
    assert_same(eager, observe(source, autoconvert.convert, arguments, FILE=converted_file))
    assert eager_file.getvalue() == converted_file.getvalue()
