"""The dump, `explain`, `check`, tracebacks, and the places where people work."""

import doctest
import logging
import os
import re
import subprocess
import sys
import traceback

import jupyter_client
import pytest
import tensorflow as tf
from oracle import c, define

import autoconvert
from autoconvert import check, convert, do_not_convert, explain
from autoconvert.command_line import main

SCRIPT = """\
import tensorflow as tf, autoconvert

class Shrinker:
    @autoconvert.convert
    def shrink(self, x):
        while x > 1:
            x = halve(x)
        return x

def halve(x):
    if x.dtype.is_integer:
        return x // 2
    return x / 2

if __name__ == "__main__":
    print(float(Shrinker().shrink(tf.constant(6.0))))
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "shrinking.py").write_text(SCRIPT)
    return tmp_path / "shrinking.py"


def python(*args, **options):
    return subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, timeout=120, **options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "ac.while_("),
        (["--beside"], "while x > 1:"),
        (["--passes"], "# After ControlFlow"),
        (["--tree"], "FunctionDef("),
    ],
)
def test_dump(script, capsys, options, expected):
    assert main(["dump", f"{script}:Shrinker.shrink", *options]) == 0
    text = capsys.readouterr().out
    assert expected in text and "\x1b" not in text


def test_dump_as_a_module(script):
    assert "ac.if_(" in python("-m", "autoconvert", "dump", "shrinking:halve", cwd=script.parent).stdout


@pytest.mark.parametrize(
    "target", ["nothing", "missing.py:f", "no_such_module:f", "{}:missing", "{}:Shrinker", "{}:tf", "math:sin"]
)
def test_dump_of_a_wrong_target(script, capsys, target):
    assert main(["dump", target.format(script)]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_dump_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOCONVERT_DUMP", str(tmp_path / "out"))
    module = define("größe = [lambda x: x + 1, lambda x: x + 2]\ndef f(x):\n    return größe[0](größe[1](x))")
    convert(module["f"])(c(1))
    files = list((tmp_path / "out").iterdir())
    assert len(files) == 3 and all(
        compile(path.read_bytes(), path.name, "exec") and path.name.isascii() for path in files
    )


class Worker:
    def __init__(self):
        self.gain, self.calls, self.total = 2.0, 0, tf.Variable(0.0)

    @convert
    def work(self, xs):
        self.calls += 1
        for _ in range(2):
            xs = xs * self.gain
        rows = tf.TensorArray(tf.float32, size=4)
        for i in tf.range(4):
            rows = rows.write(i, xs[i] * 2)
        level = 0.0
        while level < 50:
            level += xs[int(level) % 9]
        self.total.assign_add(level)
        return rows.stack(), tf.strings.as_string(level)


def test_explain(compile_at_once):
    worker = Worker()
    report = explain(worker.work, tf.ones(9))
    unrolled, rows, levels = report.statements
    assert (unrolled.staged, unrolled.unrolled, unrolled.location.text) == (False, 2, "for _ in range(2):")
    assert rows.vectorised and levels.compiled and levels.carries == {"level": "float32[]"}
    assert "self.gain" in report.guarded and report.written == ["self.calls"]
    assert report.compiled == "parts" and [obstacle.op for obstacle in report.obstacles] == ["AsString"]
    assert (worker.calls, worker.total, worker.work.experimental_get_tracing_count()) == (0, 0, 0)
    assert "unrolled 2 times" in str(report) and max(map(len, str(report).splitlines())) <= 80


def test_explain_tells_of_retraces_and_fallbacks(compile_at_once):
    f = convert(lambda xs, i: xs[i])
    f(tf.ones(2), c(1))
    with pytest.raises(tf.errors.InvalidArgumentError):
        f(tf.ones(2), c(5))
    f(tf.ones(3), c(1))
    report = explain(f, tf.ones(2), c(1))
    assert report.retraces == ["the first call", "a tensor's shape changed from (2,) to (3,)"] and report.fallbacks == 1


def test_check_leaves_state_as_it_was():
    worker = Worker()
    report = check(worker.work, tf.ones(9))
    assert report and report.eager_seconds > 0 and report.converted_seconds > 0
    assert (worker.calls, worker.total) == (0, 0)


def test_check_names_the_first_difference():
    state, is_eager = {"mode": None}, do_not_convert(lambda: tf.executing_eagerly())

    def result(x):
        return {"parts": [x, x + int(is_eager())]}

    def effect(x):
        state["mode"] = is_eager()

    with pytest.raises(AssertionError, match=r"result\['parts'\]\[1\]"):
        check(result, c(1))
    with pytest.raises(AssertionError, match=r"state\['mode'\]"):
        check(effect, c(1))
    assert state == {"mode": None}


def test_check_says_when_it_cannot_compare():
    report = check(lambda: tf.random.uniform([]))
    assert not report and "random" in str(report)


def fails(x):
    for i in tf.range(3):
        if i == x:
            raise KeyError("found")
    return tf.gather([1, 2], x)


@pytest.mark.parametrize(
    ("x", "kind", "text"),
    [(1, KeyError, 'raise KeyError("found")'), (7, tf.errors.OpError, "return tf.gather([1, 2], x)")],
)
def test_traceback_ends_at_the_users_line(x, kind, text):
    with pytest.raises(kind) as caught:
        convert(fails)(c(x))
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert (frames[-1].line, frames[-1].name) == (text, "fails")
    assert sum(frame.filename.startswith(os.path.dirname(autoconvert.__file__)) for frame in frames) <= 1


def test_repeated_retracing_warns_once(caplog):
    settings = {"mode": ""}
    f = convert(lambda x: x + len(settings["mode"]))
    with caplog.at_level(logging.WARNING, "autoconvert"):
        for _ in range(15):
            settings["mode"] += "x"
            f(c(1))
    (record,) = [record for record in caplog.records if record.name == "autoconvert"]
    assert "settings['mode']" in record.message


def test_asserts_that_pytest_has_rewritten():
    @convert
    def f(x):
        assert x > 0, "too small"
        return x if x < 5 else -x

    assert f(c(9)) == -9
    with pytest.raises(AssertionError, match="too small"):
        f(c(0))


def test_doctest():
    text = ">>> f = convert(lambda x: x if x > 0 else -x)\n>>> int(f(c(-2)))\n2\n"
    test = doctest.DocTestParser().get_doctest(text, {"convert": convert, "c": c}, "example", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, 2)


def test_breakpoint_stops_at_the_users_line(script):
    script.write_text(SCRIPT.replace("            x = halve(x)", "            breakpoint()\n            x = halve(x)"))
    output = python(script, input="p x.dtype\nc\n" * 3).stdout
    assert re.search(r"shrinking.py\([78]\)shrink", output) and "tf.float32" in output and "0.75" in output


def test_coverage_sees_the_users_lines(script):
    python("-m", "coverage", "run", script, cwd=script.parent)
    report = python("-m", "coverage", "report", "-m", "--include=shrinking.py", cwd=script.parent).stdout
    assert report.splitlines()[2].split()[-1] == "12"


def test_notebook_with_a_redefined_cell():
    manager, client = jupyter_client.manager.start_new_kernel()
    outputs = []
    definition = "@autoconvert.convert\ndef f(x):\n    return x * {} if x > 0 else x\nint(f(tf.constant(2)))"
    try:
        for cell in [
            "import tensorflow as tf, autoconvert",
            definition.format(3),
            definition.format(5),
            "autoconvert.explain(f, tf.constant(2))",
        ]:
            client.execute_interactive(
                cell, timeout=100, output_hook=lambda message: outputs.append(message["content"].get("data"))
            )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    first, second, report = filter(None, outputs)
    assert (first["text/plain"], second["text/plain"]) == ("6", "10") and "Compiled" in report["text/html"]


def test_type_checkers_see_the_signature(tmp_path):
    (tmp_path / "typed.py").write_text(
        "import autoconvert\n"
        "class A:\n    @autoconvert.convert(jit_compile=False)\n    def m(self, x: int) -> str: return ''\n"
        "@autoconvert.convert\ndef f(x: int) -> str: return ''\n"
        "f('wrong')\nA().m('wrong')\nlen(f(1) + A().m(1))\n"
    )
    root = os.path.dirname(os.path.dirname(autoconvert.__file__))
    arguments = ["-m", "mypy", "--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports", "typed.py"]
    lines = python(*arguments, cwd=tmp_path, env={**os.environ, "MYPYPATH": root}).stdout.splitlines()
    assert [line.split(":")[1] for line in lines if "error:" in line] == ["7", "8"]
