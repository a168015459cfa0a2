"""The `autoconvert` command."""

import argparse

from .debugging.dumping import dump
from .installed.running import run


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if arguments.command == "dump":
        return dump(arguments)
    return run(arguments.target, arguments.arguments, arguments.module, arguments.report)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="autoconvert")
    commands = parser.add_subparsers(required=True, dest="command")

    running = commands.add_parser("run", help="run a script with every tf.function made faster")
    running.add_argument("--report", action="store_true", help="end with a table of the functions")
    running.add_argument("-m", dest="module", action="store_true", help="the target is a module")
    running.add_argument("target", help="a script, or with -m a module")
    running.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to it")

    dumping = commands.add_parser("dump", help="print a function's generated source")
    dumping.add_argument("target", help="FILE.py:NAME or package.module:Class.method")
    views = dumping.add_mutually_exclusive_group()
    views.add_argument("--beside", action="store_true", help="beside the original")
    views.add_argument("--passes", action="store_true", help="after each pass that changes it")
    views.add_argument("--tree", action="store_true", help="as a syntax tree")
    return parser
