"""Prints the tables of docs/performance.md, and draws the README's chart. Needs the `examples` and `jax` extras."""

import argparse
import os
import pathlib

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import calls  # noqa: E402
import cold_starts  # noqa: E402
import conversion  # noqa: E402
import keras_loops  # noqa: E402
import limits  # noqa: E402
import mixed  # noqa: E402
import speed  # noqa: E402
from workloads import core, set_1, set_2, set_3, set_4  # noqa: E402

CHART = pathlib.Path(__file__).parent.parent / "docs" / "speed.png"
PARTS = {
    "speed": lambda: speed.report(core),
    "further": lambda: speed.draw(speed.report(set_1, set_2, set_3, set_4), CHART),
    "mixed": mixed.report,
    "keras": keras_loops.report,
    "whole": cold_starts.report,
    "calls": calls.report,
    "conversion": conversion.report,
    "limits": limits.report,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args().only
    for part in [only] if only else PARTS:
        PARTS[part]()
