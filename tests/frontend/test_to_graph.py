"""`to_graph`, `to_code` and `FunctionScope`."""

import argparse
import ast
import inspect
import shutil
import statistics
import sys
import tempfile

import pytest
import tensorflow as tf
from oracle import c, define

import autoconvert
from autoconvert import Feature, FunctionScope, to_code, to_graph, with_function_scope


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def test_python_values_stay_python():
    assert to_graph(collatz)(6) == 8 and type(to_graph(collatz)(6)) is int
    assert to_graph(statistics.median)([3, 1, 2]) == 2


def test_stages_under_tf_function_and_in_a_plain_graph():
    assert tf.function(to_graph(collatz), autograph=False)(c(6)) == 8
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        n = tf.compat.v1.placeholder(tf.int32, [])
        assert session.run(to_graph(collatz)(n), {n: 27}) == 111


def test_graph_that_the_function_opens_itself():
    def f():
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            return session.run(tf.convert_to_tensor(collatz(tf.constant(6))))

    assert to_graph(f)() == 8


@pytest.mark.parametrize("function", [collatz, statistics.median, lambda x: x if x else -x])
def test_code_is_valid_and_short(function):
    code = to_code(function)
    ast.parse(code)
    assert "FunctionScope" in code or "with_function_scope" in code
    if function is collatz:
        assert len(code) <= len(tf.autograph.to_code(function)) / 2


@pytest.mark.parametrize(("name", "scope"), [("f", "f"), ("_f", "fn_f"), ("größe", "gru00f6u00dfe")])
def test_name_scopes(name, scope):
    module = define(f"def {name}(x):\n    return (lambda: x + 1)() if x > 0 else x, x * 2")
    with tf.Graph().as_default():
        _, doubled = to_graph(module[name], experimental_optional_features=Feature.NAME_SCOPES)(c(1))
        assert doubled.op.name == f"{scope}/mul"
    with tf.Graph().as_default():
        assert to_graph(lambda x: x + 1, True, Feature.NAME_SCOPES)(c(1)).op.name == "lambda/add"


@pytest.mark.parametrize("feature", [Feature.AUTO_CONTROL_DEPS, tf.autograph.experimental.Feature.AUTO_CONTROL_DEPS])
def test_auto_control_dependencies(feature):
    def bump(v):
        v.assign(v * 2)

    def f(v, x):
        v.assign_add(1)
        if x > 0:
            bump(v)
        return {"pair": [x + 0, "text"], "nothing": None}

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        v = tf.Variable(1)
        result = to_graph(f, experimental_optional_features=feature)(v, c(1))
        assert result["pair"][1] == "text" and result["nothing"] is None
        assert to_graph(bump, experimental_optional_features=feature)(v) is None
        session.run(v.initializer)
        session.run(result["pair"][0])
        assert session.run(v) == 4


def test_scopes_unwind_on_an_exception():
    def f(x):
        raise KeyError(x)

    with tf.Graph().as_default() as graph:
        with pytest.raises(KeyError):
            to_graph(f, experimental_optional_features=Feature.ALL)(1)
        assert graph.get_name_scope() == "" and c(1).op.name == "Const"


def test_scopes_by_hand():
    with FunctionScope("f") as scope:
        assert scope.call(len)("ab") == 2
    assert with_function_scope(lambda scope: scope.options.recursive, "f") is True


SYNTAX = """
import asyncio, contextlib

class _Outer:
    __hidden = 3

    def reveal(self):
        if self:
            return [self.__hidden for _ in range(2)], super().__repr__()[:1], __class__.__name__

def frames(a):
    b = 2
    for c in range(1):
        if a:
            return sorted(locals()), eval("a + b + c")

def patterns(value):
    seen = []
    for subject in (value, [1, [2, 3], 4], {"k": 1, "z": 2}, 5.0, None):
        match subject:
            case [1, [a, b] as pair, *rest] if a < b:
                seen.append((pair, rest))
            case {"k": 1 | 2 as k, **others}:
                seen.append((k, others))
            case float(x) | int(x):
                seen.append(x)
            case None:
                break
    return seen

def handlers(value):
    log = []
    for step in range(3):
        try:
            try:
                if step == 1:
                    continue
                raise KeyError(step)
            except KeyError as error:
                log.append(sys.exc_info()[0].__name__)
                raise ValueError from error
            finally:
                log.append("finally")
        except ValueError as error:
            log.append(repr(error.__cause__))
    with contextlib.suppress(NameError):
        log.append(error)
    return log

def nested(value):
    global COUNT
    COUNT = value
    async def coroutine():
        return [x async for x in numbers()]
    async def numbers():
        yield value
    def inner(a: int = 1) -> int:
        "Doc."
        nonlocal value
        value += a
    if value:
        class Local:
            pass
    inner()
    late = [lambda: i for i in range(2)]
    return asyncio.run(coroutine()), inner.__qualname__, Local.__qualname__, inner.__doc__, [f() for f in late], COUNT

def names(ac):
    scope = options = if_body = value = 1
    if ac:
        del value
    return scope + options + if_body + (total := ac) + total
"""


@pytest.mark.parametrize("name", ["frames", "patterns", "handlers", "nested", "names"])
def test_python_keeps_its_meaning(name):
    function = define(SYNTAX, sys=sys)[name]
    assert to_graph(function)(7) == function(7)


def test_private_names_and_super():
    outer = define(SYNTAX)["_Outer"]()
    assert to_graph(outer.reveal)() == outer.reveal()


@pytest.mark.parametrize("module", [argparse, shutil, tempfile])
def test_generated_source_of_real_functions_is_python(module):
    functions = [value for value in vars(module).values() if inspect.isfunction(value)]
    assert functions and all(ast.parse(autoconvert.to_code(function)).body for function in functions)
