"""Whole runs in a new process, with tracing and compiling counted."""

from harness import ENGINES, forked, print_table, timed
from workloads import whole_runs


def seconds(run, engine):
    return timed(lambda: sum(1 for _ in run(ENGINES[engine])))[0]


def report():
    runs = {name.removeprefix("run_"): run for name, run in vars(whole_runs).items() if name.startswith("run_")}
    rows = [
        [name, *(f"{forked(seconds, run, engine):.2f}" for engine in ("default", "autoconvert"))]
        for name, run in runs.items()
    ]
    print_table(["Run", "`tf.function`, s", "autoconvert, s"], rows)
