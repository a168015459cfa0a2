"""Times programs that need Python: one decorator on the whole, beside the best split by hand under `tf.function`."""

import time
from statistics import geometric_mean

import numpy as np
import tensorflow as tf
from harness import ENGINES, forked, print_table, timed
from workloads import mixed

import autoconvert

WARM_UP_SECONDS, ROUNDS = 4, 15


def one_pass(function, calls):
    return [np.asarray(leaf) for leaf in tf.nest.flatten([function(*args) for args in calls])]


def measure(load):
    """The seconds of each engine's fastest pass."""
    programs = {name: load(ENGINES[name])[1:] for name in ("default", "xla")}
    for name, decorate in (("eager", lambda function: function), ("autoconvert", autoconvert.convert)):
        natural, _, calls = load(tf.function)
        programs[name] = decorate(natural), calls
    first = {name: one_pass(*program) for name, program in programs.items()}
    for want, got in zip(first["eager"], first["autoconvert"], strict=True):
        np.testing.assert_allclose(got, want, rtol=2e-3, atol=1e-3)
    deadline = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < deadline:
        one_pass(*programs["autoconvert"])
    rounds = [{name: timed(lambda: one_pass(*program))[0] for name, program in programs.items()} for _ in range(ROUNDS)]
    return {name: min(times[name] for times in rounds) for name in programs}


def report():
    rows, gains = [], []
    for name, load in vars(mixed).items():
        if name.startswith("load_"):
            best = forked(measure, load)
            ours = best["autoconvert"]
            gains.append((best["eager"] / ours, min(best["default"], best["xla"]) / ours))
            rows.append([name.removeprefix("load_"), f"{ours * 1e3:.3g}", *(f"{gain:.3g}" for gain in gains[-1])])
    rows.append(["Geometric mean", "", *(f"{geometric_mean(column):.3g}" for column in zip(*gains))])
    print_table(["Program", "ms", "Times eager", "Times the best split by hand"], rows)
