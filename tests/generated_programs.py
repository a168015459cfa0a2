"""A Hypothesis strategy for small programs: nested control flow, jumps, state, lists and exceptions."""

from hypothesis import strategies as st

PREAMBLE = """\
import contextlib

TOTAL = 0

class Box:
    def __init__(self):
        self.count, self.seen, self.table = 0, [], {"n": 1}
        self.variable = tf.Variable(0)

    def add(self, value):
        self.count = (self.count + value) % 50
        return self.count

box = Box()

def capped(value):
    if value > 6:
        return 6
    if value < -4:
        raise KeyError("low")
    return value

def countdown(value):
    while value > 0:
        yield value
        value = value - 2

@contextlib.contextmanager
def counting():
    try:
        yield 2
    finally:
        box.table["n"] = (box.table["n"] + 1) % 7

def state():
    return TOTAL, box.count, list(box.seen), dict(box.table), int(box.variable)

def program(a, b, xs):
    global TOTAL
    x, y, best, items = 0, a, None, [1]

    def bump(value):
        nonlocal y
        y = (y + value) % 11
        return y

"""
_NAMES = ["a", "b", "x", "y"]


def _pick(draw, options):
    return options[draw(st.integers(0, len(options) - 1))]


class _Writer:
    def __init__(self, draw):
        self.draw, self.loops, self.budget = draw, 0, 6

    def fill(self, template, names, depth):
        parts = {"e": lambda: self.expression(names, depth - 1), "c": lambda: self.condition(names, depth - 1)}
        parts |= {"n": lambda: _pick(self.draw, names), "k": lambda: str(self.draw(st.integers(0, 4)))}
        head, *rest = template.split("$")
        return head + "".join(parts[piece[0]]() + piece[1:] for piece in rest)

    def expression(self, names, depth):
        leaves = ["$n", "$n", "$n", "$k", "box.count", "TOTAL", "len(items)", 'box.table["n"]']
        composite = [
            "($e + $e)", "($e - $e)", "($e * $k)", "($e // 2)", "($e % 3)", "($e if $c else $e)", "($e or $e)",
            "($e and $e)", "max($e, $e)", "abs($e)", "int($e)", "capped($e)", "bump($e)", "box.add($e)", "items[-1]",
            "items[$e % 2]", "sum(v for v in items if v > $k)", "(0 if best is None else best)", "late", "xs[$e % 3]",
        ]  # fmt: skip
        return self.fill(_pick(self.draw, leaves + composite * (depth > 0)), names, depth)

    def condition(self, names, depth):
        simple = [
            "$e > $e",
            "$e == $k",
            "$e % 2 == 0",
            "$n < $k",
            "$e",
            "$e in (1, 3)",
            "best is None",
            "items",
            "0 < $e <= 4",
        ]
        composite = ["($c and $c)", "($c or $c)", "not ($c)", "any(v == $n for v in xs)"]
        return self.fill(_pick(self.draw, simple + composite * (depth > 0)), names, depth)

    def block(self, names, depth, in_loop):
        count = self.draw(st.integers(1, 3))
        return [f"    {line}" for _ in range(count) for line in self.statement(names, depth, in_loop)]

    def statement(self, names, depth, in_loop):
        self.budget -= 1
        simple = [
            "x = $e % 13", "y = $e % 13", "x = (x + $e) % 13", "x, y = y, $e % 5", "late = $e % 13", "best = $e % 13",
            "best = None", "TOTAL = (TOTAL + $e) % 17", "box.count = $e % 9", "box.add($e)", "box.seen.append($e % 9)",
            'box.table["n"] += 1', "items.append($e % 9)", "x = items.pop()", "items = [$e % 9]", "items[0] = $e % 9",
            "box.variable.assign_add($e % 5)", "assert $c", "if $c: return $e", "if $c: raise ValueError('bad')",
            "items = [v + 1 for v in items if v != $k]",
        ]  # fmt: skip
        simple += ["if $c: break", "if $c: continue", "if $c: break", "break"] * in_loop
        kinds = ["simple"] * 4 + ["if", "if", "for", "while", "try", "with"] * (depth > 0 and self.budget > 0)
        kind = _pick(self.draw, kinds)
        if kind == "simple":
            return [self.fill(_pick(self.draw, simple), names, 2)]

        def clause(header, inner_names=names, loop=in_loop):
            return [self.fill(header, names, 2), *self.block(inner_names, depth - 1, loop)]

        def optional(header, loop=in_loop):
            return clause(header, loop=loop) if self.draw(st.booleans()) else []

        if kind == "if":
            return clause("if $c:") + optional("elif $c:") + optional("else:")
        if kind == "with":
            return clause(_pick(self.draw, ["with counting():", "with contextlib.suppress(ValueError, IndexError):"]))
        if kind == "try":
            handler = _pick(self.draw, ["except ValueError:", "except LookupError:", "except Exception:"])
            return clause("try:") + clause(handler) + optional("else:") + optional("finally:", loop=False)
        self.loops += 1
        index = f"i{self.loops}"
        if kind == "while":
            start = [
                f"{index} = 0",
                self.fill(_pick(self.draw, ["while $c:", "while True:", f"while {index} < $n:"]), names, 2),
            ]
            start += [f"    {index} += 1", f"    if {index} > 3: break"]
            return start + self.block([*names, index], depth - 1, True) + optional("else:")
        sources = [
            "tf.range($e % 4)",
            "range($e % 4)",
            "range(2)",
            "xs",
            "list(items)[:3]",
            "countdown($e % 6)",
            "(v for v in xs if v > $k)",
        ]
        return clause(f"for {index} in {_pick(self.draw, sources)}:", [*names, index], True) + optional("else:")


@st.composite
def programs(draw):
    writer = _Writer(draw)
    lines = writer.block(_NAMES, 3, False)
    # The last line makes `late` a local variable even if nothing above assigns it.
    return PREAMBLE + "\n".join(lines) + "\n    return x, y, best, items\n    late = 0\n"


#: Per call: the values of `a` and `b`, and the items of `xs`.
calls = st.lists(
    st.tuples(st.integers(-3, 6), st.integers(-3, 6), st.lists(st.integers(-2, 5), min_size=3, max_size=3)),
    min_size=3,
    max_size=3,
)
