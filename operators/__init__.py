"""What generated code calls, under the name `ac`. Nothing here sees a syntax tree."""

from .access import at, bind, bound, contents, globals_, imported, locals_, structure, updating, via
from .base.jumps import Break, Continue, Return
from .base.values import UNCHANGED
from .boundary.resolution import converted
from .comparisons import compare
from .comprehensions import Clause as each
from .comprehensions import dict_, generator, list_, set_
from .conditionals import and_, assert_, both, either, if_, if_exp, not_, or_
from .datatypes.arithmetic import inplace, union
from .datatypes.text import format_, join, mod
from .datatypes.truth import python_bool
from .exceptions import raised, try_
from .iteration import for_, while_
from .managers import with_
from .scope import FunctionScope, reached, suspended_scope, with_function_scope
from .streams import python_iterable
from .unpacking import spread, unpack

__all__ = [
    "Break", "Continue", "FunctionScope", "Return", "and_", "assert_", "at", "bind", "both", "bound", "compare",
    "contents", "converted", "dict_", "each", "either", "for_", "format_", "generator", "globals_", "if_", "if_exp",
    "imported", "inplace", "join", "list_", "locals_", "mod", "not_", "or_", "python_bool", "python_iterable", "raised",
    "set_", "spread", "structure", "suspended_scope", "try_", "union", "unpack", "updating", "via", "while_", "with_",
    "with_function_scope", "UNCHANGED", "reached",
]  # fmt: skip
