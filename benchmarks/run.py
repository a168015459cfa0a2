"""Prints the tables of docs/performance.md, and draws the README's chart. Needs the `examples` extra."""

import argparse
import os
import pathlib

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import calls  # noqa: E402
import conversion  # noqa: E402
import further_workloads  # noqa: E402
import speed  # noqa: E402
import workloads  # noqa: E402

CHART = pathlib.Path(__file__).parent.parent / "docs" / "speed.png"
PARTS = {
    "speed": lambda: speed.draw(speed.report(workloads), CHART),
    "further": lambda: speed.report(further_workloads),
    "calls": calls.report,
    "conversion": conversion.report,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args().only
    for part in [only] if only else PARTS:
        PARTS[part]()
