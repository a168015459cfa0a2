"""The manual's code and the examples run."""

import functools
import pathlib
import re
import runpy

import pytest
from oracle import assert_same, assert_values, define

import autoconvert

FULLGRAPH = functools.partial(autoconvert.convert, fullgraph=True)
ROOT = pathlib.Path(__file__).parent.parent
ERRORS = dict(re.findall(r"^## ([\w-]+)\n(.*?)(?=^## |\Z)", (ROOT / "docs/errors.md").read_text(), re.S | re.M))


def code_in(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/tutorial.md", "docs/breaks.md", "docs/debugging.md", "docs/export.md"]
)
def test_page(page):
    blocks = code_in((ROOT / page).read_text())
    assert blocks and define("\n".join(blocks))


@pytest.mark.parametrize("kind", ERRORS)
def test_error_entry_fails_so_and_its_fix_works(kind):
    failing, fixed = code_in(ERRORS[kind])
    with pytest.raises(autoconvert.ConversionError) as caught:
        define(failing, autoconvert=autoconvert, convert=FULLGRAPH)
    error = caught.value
    assert type(error) is autoconvert.ConversionError and error.kind == kind and error.fix
    assert kind == "no-source" or (error.text and error.text in failing and error.text in str(error))
    define(fixed, autoconvert=autoconvert, convert=FULLGRAPH)


def test_every_kind_has_an_entry():
    sources = "".join(
        path.read_text() for folder in ("autoconvert", "operators") for path in (ROOT / folder).rglob("*.py")
    )
    assert set(re.findall(r'"([a-z]+-[a-z]+|overflow|unexportable)",\s+f?"', sources)) <= set(ERRORS)


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"]


@pytest.mark.parametrize("name", ["early_stopping", "decoder", "solver"])
def test_example_agrees_with_eager(name):
    assert_same(example(name)(lambda function: function), example(name)())


def test_cartpole(capsys):
    lengths = example("cartpole")(episodes=120)
    assert sum(lengths[-20:]) > 2 * sum(lengths[:20]) and "120/120" in capsys.readouterr().err
    assert example("cartpole")(lambda function: function, episodes=8) == lengths[:8]


def test_tour(capsys):
    example("tour")()
    assert capsys.readouterr().out.count("97 takes 118 steps") == 2


def test_digits(tmp_path):
    assert example("digits")(tmp_path / "plot.png")[-1] > 0.88
    assert (tmp_path / "plot.png").stat().st_size


def test_stablehlo_in_jax():
    pytest.importorskip("jax")
    assert_values(*example("stablehlo_in_jax")())
