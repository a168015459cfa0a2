"""`autoconvert run`: runs an unchanged script after `install()`."""

import os
import runpy
import sys

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from . import install
from .graphs import Installation


def run(target: str, arguments: list[str], is_module: bool, reports: bool) -> int:
    """As `python` would. The script's exceptions, `SystemExit` among them, go on."""
    if not (is_module or os.path.exists(target)):
        print(f"autoconvert: cannot run {target}: there is no such file", file=sys.stderr)
        return 2
    install()
    sys.argv = [target, *arguments]
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.abspath(target))
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(target), run_name="__main__")
    finally:
        if reports:
            Console(stderr=True).print(_report())
    return 0


def _report() -> Table:
    headings = "Function", "Calls", "Traces", "Compiled", "Why not more"
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD, pad_edge=False)
    for name, usage in sorted(Installation.usages.items(), key=lambda entry: -entry[1].calls):
        table.add_row(*map(Text, (name, str(usage.calls), str(usage.traces), usage.compiled, usage.reason)))
    return table
