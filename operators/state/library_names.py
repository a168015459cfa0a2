"""Generated code looks up `tf.nn.relu` with no help from us, though a test may patch it between two calls."""

import operator
import types

from ..base.libraries import is_stateless_module, nested_codes
from .ledger import Observation


class LibraryNames:
    """The names in libraries' modules that a trace may have used. One guard checks them all, since they are many."""

    def __init__(self) -> None:
        self._found: dict[tuple[int, str], tuple[dict[str, object], str, object]] = {}
        self._functions: dict[tuple[int, int], types.FunctionType] = {}

    def note(self, namespace: dict[str, object], name: str) -> None:
        if name in namespace:
            self._found.setdefault((id(namespace), name), (namespace, name, namespace[name]))

    def note_all(self, function: types.FunctionType) -> None:
        """Its code lists the names that it uses, but not which follows which, so each module is asked for them all."""
        if (key := (id(function.__code__), id(function.__globals__))) in self._functions:
            return
        self._functions[key] = function
        names = {name for code in nested_codes(function.__code__) for name in code.co_names}
        pending, seen = [function.__globals__], set()
        while pending:
            namespace = pending.pop()
            for name in names & namespace.keys():
                is_module = is_stateless_module(value := namespace[name])
                if is_module or namespace is not function.__globals__:
                    self.note(namespace, name)
                if is_module and id(value) not in seen:
                    seen.add(id(value))
                    pending.append(vars(value))

    def observations(self) -> list[Observation]:
        if not self._found:
            return []
        namespaces, names, expected = zip(*self._found.values(), strict=True)

        def are_the_same() -> bool:
            return all(map(operator.is_, map(dict.get, namespaces, names), expected))

        return [Observation("a library's function", are_the_same, True, is_notable=False)]
