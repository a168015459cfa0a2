"""Time to trace, time to the first results, steady time and peak memory, beside `tf.function` with and without XLA."""

import gc
import pathlib
import subprocess
import sys
from statistics import geometric_mean

import numpy as np
import tensorflow as tf
from harness import ENGINES, fastest, forked, print_table, timed
from matplotlib.figure import Figure

from autoconvert.optimiser.plan import compiling_at_once


def one_pass(function, calls):
    return [function(*args) for args in calls]


def warm_up(n):
    while n > 0:
        n -= 1
    return n


def cold(load, size, engine):
    """Seconds to trace and to the first results. Fails if those are not eager's."""
    ENGINES[engine](warm_up)(tf.constant(3))
    expected = tf.nest.flatten(one_pass(*load(size)))
    function, calls = load(size)
    staged = ENGINES[engine](function)
    # A full collection takes longer than a trace, and would fall on whichever engine is unlucky.
    gc.freeze()
    trace, _ = timed(lambda: staged.get_concrete_function(*calls[0]))
    run, results = timed(lambda: one_pass(staged, calls))
    for want, got in zip(map(np.asarray, expected), map(np.asarray, tf.nest.flatten(results)), strict=True):
        assert (
            np.allclose(want, got, 2e-3, 1e-3, equal_nan=True) if want.dtype.kind in "fc" else np.array_equal(want, got)
        )
    return trace, trace + run


def steady(load, size, engines):
    """The fastest pass of each engine. They take turns, so that a busy spell of the machine hits them all."""
    loaded = {engine: (ENGINES[engine](function), calls) for engine in engines for function, calls in [load(size)]}
    with compiling_at_once():
        for pair in 2 * list(loaded.values()):
            one_pass(*pair)
    rounds = [{engine: fastest(lambda pair=pair: one_pass(*pair)) for engine, pair in loaded.items()} for _ in range(8)]
    return {engine: min(times[engine] for times in rounds) for engine in engines}


def peak_memory(load, engine):
    command = [sys.executable, pathlib.Path(__file__).with_name("memory.py"), load.__module__, load.__name__, engine]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


def measure(load, size):
    """How many times better autoconvert is, by each measure. For memory, how many times more it takes."""
    start = {engine: times for engine in ENGINES if (times := forked(cold, load, size, engine))}
    seconds = forked(steady, load, size, list(start))
    best = min(set(seconds) - {"autoconvert"}, key=seconds.get)
    ours = seconds["autoconvert"]
    row = {"ms": ours * 1e3, "default": seconds["default"] / ours, "best": seconds[best] / ours}
    row |= {"trace": start["default"][0] / start["autoconvert"][0], "first": start[best][1] / start["autoconvert"][1]}
    if size == "large":
        row["memory"] = peak_memory(load, "autoconvert") / peak_memory(load, best)
    return row


def report(*modules):
    members = (member for module in modules for member in vars(module).items())
    loads = {name.removeprefix("load_"): load for name, load in members if name.startswith("load_")}
    rows = {(name, size): measure(load, size) for name, load in loads.items() for size in ("small", "large")}

    def both(name, key):
        return " / ".join(f"{rows[name, size][key]:.3g}" for size in ("small", "large"))

    table = [
        [name, *(both(name, key) for key in ("ms", "default", "best")), f"{rows[name, 'large']['memory']:.2f}"]
        for name in loads
    ]
    print_table(["Workload (small / large)", "ms", "Times the default", "Times the better setting", "Memory"], table)
    means = {key: geometric_mean(row[key] for row in rows.values()) for key in ("default", "best", "trace", "first")}
    print("Geometric means: " + ", ".join(f"{key} {value:.2f}x" for key, value in means.items()) + "\n")
    return rows


def draw(rows, path):
    names = sorted({name for name, _ in rows}, key=lambda name: -rows[name, "small"]["default"])
    figure, places = Figure(figsize=(9, 8), layout="constrained"), np.arange(len(names))
    for axes, size in zip(figure.subplots(1, 2, sharex=True, sharey=True), ("small", "large"), strict=True):
        for offset, key, label in [(-0.2, "default", "than tf.function"), (0.2, "best", "than its better setting")]:
            axes.barh(places + offset, [rows[name, size][key] - 1 for name in names], 0.4, left=1, label=label)
        axes.set(xscale="log", xlabel="Times faster once warm", title=f"{size.capitalize()} inputs")
        axes.set_yticks(places, [name.replace("_", " ") for name in names], fontsize=8)
        axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_ylim(len(names), -1)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)
