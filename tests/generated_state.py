"""A Hypothesis strategy for programs that reach state in many ways, and whose caller changes it between calls."""

from typing import NamedTuple

from hypothesis import strategies as st

PREAMBLE = """\
import collections, copy, dataclasses, functools, io, math, operator, random, types
import numpy as np

class Plain:
    default = 3

class Slotted:
    __slots__ = ("value",)

class Property:
    @property
    def value(self):
        return self._value

    @value.setter
    def value(self, new):
        self._value = new

class Forwarding:
    def __init__(self):
        self.items = {}

    def __getitem__(self, key):
        return self.items[key]

    def __setitem__(self, key, value):
        self.items[key] = value

@dataclasses.dataclass
class Record:
    value: object = None

def closure():
    value = None

    def access(*new):
        nonlocal value
        value, = new or (value,)
        return value

    return access

FILE, CHANCE = io.StringIO(), random.Random(0)
"""


class Holder(NamedTuple):
    """How to make it, and how to get and set what it holds. `{0}` stands for the holder, and `{1}` for a value."""

    make: str
    get: str
    set: str


HOLDERS = [
    Holder("Plain()", "{0}.value", "{0}.value = {1}"),
    Holder("Plain()", "{0}.default", "{0}.default = {1}"),
    Holder("Plain()", "getattr({0}, 'value')", "setattr({0}, 'value', {1})"),
    Holder("Plain()", "vars({0})['value']", "{0}.value = {1}"),
    Holder("Plain()", "operator.attrgetter('value')({0})", "{0}.value = {1}"),
    Holder("type('Kind', (), {})", "{0}.value", "{0}.value = {1}"),
    Holder("Slotted()", "{0}.value", "{0}.value = {1}"),
    Holder("Property()", "{0}.value", "{0}.value = {1}"),
    Holder("Record()", "{0}.value", "{0}.value = {1}"),
    Holder("Record()", "copy.copy({0}).value", "{0}.value = {1}"),
    Holder("types.SimpleNamespace()", "{0}.value", "{0}.value = {1}"),
    Holder("Forwarding()", "{0}['key']", "{0}['key'] = {1}"),
    Holder("{}", "{0}['key']", "{0}['key'] = {1}"),
    Holder("{}", "{0}.get('key')", "{0}.update(key={1})"),
    Holder("{}", "list({0}.values())[0]", "{0}['key'] = {1}"),
    Holder("dict.fromkeys(range(100))", "{0}[len({0}) - 1]", "{0}[99] = {1}"),
    Holder("collections.OrderedDict()", "dict({0})['key']", "{0}['key'] = {1}"),
    Holder("collections.defaultdict(int)", "{0}['key']", "{0}['key'] = {1}"),
    Holder("[None]", "{0}[0]", "{0}[0] = {1}"),
    Holder("[None]", "({0} + [0])[0]", "{0}[0] = {1}"),
    Holder("[None] * 40", "{0}[7]", "{0}[7] = {1}"),
    Holder("[]", "{0}[-1]", "{0}.append({1})"),
    Holder("collections.deque(maxlen=2)", "{0}[-1]", "{0}.append({1})"),
    Holder("closure()", "{0}()", "{0}({1})"),
]
CONDITIONS = ["if x > 1:", "if x % 2 == 0:", "for _ in tf.range(x):", "if True:", "if True:"]
PYTHON_CALLS = ["FILE.write(str(int(y)))", "y = y + CHANCE.randrange(3)", "y = y + int(np.sum(y.numpy()))"]


class Program(NamedTuple):
    source: str
    needs_python: bool


@st.composite
def programs(draw):
    outer, inner = draw(st.sampled_from(HOLDERS)), draw(st.sampled_from(HOLDERS))
    holder = outer.get.format("root")
    value, assignment = inner.get.format(holder), lambda new: inner.set.format(holder, new)
    steps = [f"y = y + {value}", f"y = y * 2 - {value}", assignment(f"({value} + 1) % 7"), assignment("int(y) % 5")]
    lines = []
    for step in draw(st.lists(st.sampled_from(steps), min_size=1, max_size=3)):
        lines += [draw(st.sampled_from(CONDITIONS)), f"    {step}"]
    if needs_python := draw(st.integers(0, 3)) == 0:
        lines.insert(2 * draw(st.integers(0, len(lines) // 2)), draw(st.sampled_from(PYTHON_CALLS)))
    body = "\n    ".join(lines)
    source = f"""{PREAMBLE}
root = {outer.make}

def replace(value):
    {outer.set.format("root", inner.make)}
    change(value)

def change(value):
    {assignment("value")}

def state():
    return {value}, FILE.getvalue()

def program(x):
    y = x + 1
    {body}
    return y

replace(1)
"""
    return Program(source, needs_python)


#: Per call: the argument, what the caller does to the state before it, and with which value.
calls = st.lists(
    st.tuples(st.integers(0, 3), st.sampled_from([None, None, "change", "replace"]), st.integers(0, 4)),
    min_size=5,
    max_size=5,
)
