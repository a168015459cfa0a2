"""Prints the peak memory of one large workload. A forked process would not count the libraries that it has mapped."""

import importlib
import pathlib
import re
import sys

from harness import ENGINES

if __name__ == "__main__":
    module, name, engine = sys.argv[1:]
    function, calls = getattr(importlib.import_module(module), name)("large")
    staged = ENGINES[engine](function)
    for args in calls * 16:
        staged(*args)
    print(re.search(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())[1])
