"""Tells whether a definition compiles to the code that is running, or has been edited since."""

import ast
import dis
import types

_MEANINGFUL = frozenset([*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hascompare, *dis.hasfree])
_OPERATIONS = ("LOAD_SMALL", "BINARY", "UNARY", "INPLACE", "IS_OP", "CONTAINS", "BUILD", "RAISE", "YIELD", "FOR_ITER")
_CALLS = ("CALL", "CALL_METHOD", "CALL_FUNCTION")


def same_code(running: types.CodeType, compiled: types.CodeType, node: ast.AST) -> bool:
    if running.co_name != compiled.co_name:
        return False
    if _exactly(running) == _exactly(compiled):
        return True
    # pytest rewrites asserts, and how a call is compiled depends on the module's imports.
    asserts = [child for child in ast.walk(node) if isinstance(child, ast.Assert)]
    skipped = {line for child in asserts for line in range(child.lineno, (child.end_lineno or 0) + 1)}
    return _loosely(running, skipped) == _loosely(compiled, skipped)


def _exactly(code: types.CodeType) -> object:
    constants = [_exactly(value) if isinstance(value, types.CodeType) else repr(value) for value in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


def _loosely(code: types.CodeType, skipped: set[int]) -> list[object]:
    """The operands and operations of `code`, less those on the skipped lines and those that only arrange the stack."""
    starts = dict(dis.findlinestarts(code))
    summary: list[object] = [code.co_varnames[: code.co_argcount]]
    line = None
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset, line)
        value = instruction.argval
        if line in skipped or instruction.opname == "MAKE_CELL":
            continue
        if isinstance(value, types.CodeType):
            summary.append(_loosely(value, skipped))
        elif skipped and value is None and instruction.opcode in _MEANINGFUL:
            continue
        elif instruction.opcode in _MEANINGFUL:
            summary.append(sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value))
        elif instruction.opname in _CALLS:
            summary.append(("CALL", instruction.arg))
        elif instruction.opname.startswith(_OPERATIONS):
            summary.append((instruction.opname, None if instruction.opname == "FOR_ITER" else instruction.arg))
        elif "JUMP" in instruction.opname and "IF" in instruction.opname and not skipped:
            summary.append(instruction.opname.rpartition("IF")[2])
    return summary
