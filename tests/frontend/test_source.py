"""Source files as people really have them."""

import importlib
import sys
import zipfile

import pytest
import tensorflow as tf
from oracle import assert_agrees, c

from autoconvert import ConversionError, convert, to_graph

TEXT = '''\
class Größe:
    def ändern(self, é):
        """Odd
indentation"""
# a comment at the margin
        if é > 0:
            return é + len("""a
 ü""")
        return -é
'''
SAVED = {
    "plain": TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "coding line": ("# coding: latin-1\n" + TEXT).encode("latin-1"),
    "tabs": TEXT.replace("    ", "\t").encode(),
    "form feed": ("\f\n" + TEXT.replace("# a", "\f# \f a")).encode(),
    "no final newline": TEXT.rstrip().encode(),
}


@pytest.fixture
def load(monkeypatch):
    def load(folder):
        monkeypatch.syspath_prepend(folder)
        return importlib.import_module("saved")

    yield load
    del sys.modules["saved"]


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms(form, tmp_path, load):
    (tmp_path / "saved.py").write_bytes(SAVED[form])
    f = convert(load(tmp_path).Größe().ändern)
    assert [f(c(1)), f(c(-1))] == [5, 1]


@pytest.mark.parametrize("form", SAVED)
def test_zip_import(form, tmp_path, load):
    with zipfile.ZipFile(tmp_path / "archive.zip", "w") as archive:
        archive.writestr("saved.py", SAVED[form])
    assert convert(load(tmp_path / "archive.zip").Größe().ändern)(c(1)) == 5


@pytest.mark.parametrize(
    ("old", "new"),
    [("é + len", "é - len"), ("> 0", "> 9"), ("if é", "if not é"), ("class", "\nclass"), ("def", "def def")],
)
def test_file_edited_after_import_never_runs_as_the_new_text(old, new, tmp_path, load):
    (tmp_path / "saved.py").write_bytes(TEXT.encode())
    method = load(tmp_path).Größe().ändern
    (tmp_path / "saved.py").write_bytes(TEXT.replace(old, new).encode())
    with pytest.raises(ConversionError, match="changed since"):
        to_graph(method)
    with pytest.raises(ConversionError, match="has changed"):
        convert(method, fullgraph=True)(c(1))
    assert convert(method)(1) == 5 and convert(method)(c(1)) == 5


def test_file_edited_after_decoration_still_runs(tmp_path, load):
    (tmp_path / "saved.py").write_bytes(TEXT.encode())
    f = convert(load(tmp_path).Größe().ändern)
    (tmp_path / "saved.py").write_bytes(b"")
    assert f(c(1)) == 5


def test_lambdas_on_one_line_that_differ_little():
    x, outer, inner = c([1, 2, 3]), lambda *args: len(args), lambda *args: 5
    pairs = [
        (lambda: tf.identity(x[1:]), lambda: tf.identity(x[:1])),
        (lambda: tf.identity(outer(inner, x, x)), lambda: tf.identity(outer(inner(x, x)))),
    ]
    for function in sum(pairs, ()):
        assert_agrees(function, ())
