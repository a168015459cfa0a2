"""Cold conversion beside AutoGraph, and how conversion and tracing grow with the function."""

import base64
import colorsys
import contextlib
import gc
import inspect
import linecache
import posixpath
import quopri
import statistics

import tensorflow as tf
from harness import forked, print_table, timed

import autoconvert


def beside_autograph():
    theirs, ours, lengths = [], [], []
    for module in (statistics, colorsys, base64, quopri, posixpath):
        for _, function in inspect.getmembers(module, inspect.isfunction):
            # AutoGraph cannot convert them all.
            with contextlib.suppress(Exception):
                if function.__module__ == module.__name__:
                    theirs.append(timed(lambda function=function: tf.autograph.to_graph(function))[0])
                    ours.append(timed(lambda function=function: autoconvert.to_graph(function))[0])
                    lengths.append([code(function).count("\n") for code in (autoconvert.to_code, tf.autograph.to_code)])
    share = sum(pair[0] for pair in lengths) / sum(pair[1] for pair in lengths)
    return f"{len(ours)} functions: {sum(theirs) / sum(ours):.1f}x faster than AutoGraph, {share:.0%} of its lines.\n"


def lines(count):
    return ["x = x * 0.5 + 1"] * count


def branches(count):
    return [line for at in range(count) for line in (f"if x > {at}:", "    x = x - 1")]


def elif_chain(count):
    return [line for at in range(count) for line in (f"{'elif' if at else 'if'} x < {at}:", f"    x = x + {at}")]


def nested_loops(count):
    headers = ["    " * depth + f"for i{depth} in tf.range(2):" for depth in range(count)]
    return ["total, seen = 0, []", *headers, "    " * count + "total += x; seen.append(x)", "x = total + len(seen)"]


def variables(count):
    names = [f"v{at}" for at in range(count)]
    return [
        " = ".join(names) + " = x",
        "while v0 < 9:",
        *(f"    {name} += 1" for name in names),
        f"x = tf.add_n([{', '.join(names)}])",
    ]


def define(body):
    source = "def f(x):\n" + "".join(f"    {line}\n" for line in [*body, "return x"])
    linecache.cache["<grown>"] = (len(source), None, source.splitlines(keepends=True), "<grown>")
    namespace = {"tf": tf, "__name__": "grown"}
    exec(compile(source, "<grown>", "exec"), namespace)
    return namespace["f"]


def grow(body):
    """Seconds to convert, to trace, and to run for the first time."""
    original = define(body)
    function, x = autoconvert.convert(original), tf.constant(3.0)
    steps = [
        lambda: autoconvert.to_graph(original),
        lambda: function.get_concrete_function(x),
        lambda: function(x),
    ]
    return [f"{timed(step)[0]:.2f}" for step in steps]


def report():
    gc.freeze()
    print(forked(beside_autograph))
    shapes = [
        (lines, 300, 3000),
        (branches, 100, 1000),
        (elif_chain, 20, 200),
        (nested_loops, 4, 8),
        (variables, 100, 1000),
    ]
    rows = []
    for shape, *sizes in shapes:
        times = [forked(grow, shape(size)) or ["fails"] * 3 for size in sizes]
        rows.append(
            [f"{shape.__name__.replace('_', ' ')}: {sizes[0]} / {sizes[1]}", *map(" / ".join, zip(*times, strict=True))]
        )
    print_table(["Function", "Convert, s", "Trace, s", "First run, s"], rows)
