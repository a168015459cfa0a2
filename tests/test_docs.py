"""The manual's code and the examples run."""

import functools
import pathlib
import re
import runpy
import subprocess
import sys
import types

import pytest
import tensorflow as tf
from oracle import assert_same, assert_values, define

import autoconvert

FULLGRAPH = functools.partial(autoconvert.convert, fullgraph=True)
ROOT = pathlib.Path(__file__).parent.parent
ERRORS = dict(re.findall(r"^## ([\w-]+)\n(.*?)(?=^## |\Z)", (ROOT / "docs/errors.md").read_text(), re.S | re.M))


def code_in(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ["tutorial", "keras", "breaks", "debugging", "export"])]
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


def test_architecture_shows_what_happens():
    page = (ROOT / "docs/architecture.md").read_text()
    assert autoconvert.to_code(define("\n".join(code_in(page)))["shrink"]).strip() in page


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


class TinyLanguageModel(tf.Module):
    """One attention layer with random weights, called as a model of Transformers is."""

    def __init__(self):
        self.embedding = tf.Variable(tf.random.stateless_normal([50, 8], [1, 2]))

    def __call__(self, ids, past_key_values=None, use_cache=False):
        queries = tf.gather(self.embedding, ids)
        keys = queries if past_key_values is None else tf.concat([past_key_values[0], queries], 1)
        mixed = tf.nn.softmax(queries @ tf.linalg.matrix_transpose(keys)) @ keys
        return types.SimpleNamespace(logits=0.2 * mixed @ tf.transpose(self.embedding), past_key_values=(keys,))


def test_language_model():
    sampler, shown = runpy.run_path(str(ROOT / "examples/language_model.py"))["sampler"], []
    sample = sampler(TinyLanguageModel(), shown.append)
    converted, ids = autoconvert.convert(sample), tf.constant([[3, 1, 4]])
    for seed in range(3):
        tokens = sample(ids, 12, seed)
        assert converted(ids, 12, seed) == tokens and shown[-24:] == 2 * tokens and len(set(tokens)) > 1


def test_tour():
    run = subprocess.run([sys.executable, ROOT / "examples/tour.py"], capture_output=True, text=True, check=True)
    losses = re.findall(r"epoch \d: loss .*", run.stdout)
    assert len(set(losses)) == 3 and losses == 3 * losses[:3]


def test_digits(tmp_path):
    assert example("digits")(tmp_path / "plot.png")[-1] > 0.88
    assert (tmp_path / "plot.png").stat().st_size


def test_stablehlo_in_jax():
    pytest.importorskip("jax")
    assert_values(*example("stablehlo_in_jax")())
