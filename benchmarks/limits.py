"""Goes past each limit of docs/staging.md, under a cap on memory and time."""

import resource

import tensorflow as tf
from conversion import define, elif_chain
from harness import forked, print_table, timed

import autoconvert

GIGABYTES, SECONDS = 4, 120
PROGRAMS = {
    "Nested staged blocks": elif_chain(300),
    "Endless recursion": ["x = f(x - 1) if x > 0 else x"],
    "Iterations of a Python loop": ["while True:", "    x = -x"],
    "Ops of a Python loop": ["while True:", *["    x = -x"] * 100],
    "Iterations that a tensor may end": ["for step in iter(int, 1):", "    x = x * 2", "    if x > 99: break"],
    "Changes of type": ["items = ()", "while x < 99:", "    x, items = x * 2, {'inner': items}", "x = items"],
    "Size of an int": ["n = 3", "while x > 0:", "    n *= n", "x = n"],
}


def refusal(body):
    resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTES * 2**30,) * 2)

    def call():
        try:
            autoconvert.convert(define(body), fullgraph=True)(tf.constant(3.0))
        except autoconvert.ConversionError as error:
            return f"`{error.kind}`"

    seconds, kind = timed(call)
    return kind, f"{seconds:.1f}"


def report():
    rows = [[name, *(forked(refusal, body, timeout=SECONDS) or ["fails", ""])] for name, body in PROGRAMS.items()]
    print_table(["Past the limit on", "Refusal", "Seconds"], rows)
