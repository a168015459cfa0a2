"""Strings made of values that the graph decides."""

import dataclasses
import re
import string
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import needs_value
from ..base.predicates import has_staged_items, is_composite, is_symbolic
from ..base.tf_private import Tensor
from ..base.values import Choice, StagedArray, StagedScalar, options_of, staged_scalar
from ..staging.checks import fail_unless
from ..staging.choices import on_options
from ..staging.forms import Dense
from ..state import structures
from ..state.hidden_state import read_deeply
from ..state.structures import is_staged
from ..state.tracer import active, current
from . import lists
from .shapes import Shape, Unranked

_BRACKETS: dict[type, tuple[str, str]] = {dict: ("{", "}"), tuple: ("(", ")"), slice: ("slice(", ")")}
_CONVERSIONS = {"r": repr, "s": str, "a": ascii}
_SPECIFICATION = re.compile(
    r"(?P<align>[<>]?)(?P<sign>\+?)(?P<zero>0?)(?P<width>\d*)(?:\.(?P<precision>\d+))?(?P<type>[dfegs%]?)"
)
_FLOAT_STYLES = ("f", "e", "g", "%")
_PERCENT = re.compile(r"%(?:\((\w+)\))?(-?)([^a-zA-Z%]*)([a-zA-Z%])")


def _read_all(values: Iterable[Any]) -> None:
    """Formatting may look at any part of a value."""
    for value in values:
        read_deeply(active(), value)
        if isinstance(value, (np.ndarray, list, tuple, dict)):
            active().observe("NumPy's print options", np.get_printoptions)


def join(*parts: Any) -> Any:
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)
    tensors = [on_options(part, staged_scalar).tensor for part in parts]
    return StagedScalar(tf.strings.join(tensors), str)


def separated(separator: str, parts: Iterable[Any]) -> Any:
    return join(*[piece for part in parts for piece in (separator, part)][1:])


def format_(value: Any, specification: Any = "", conversion: str | None = None) -> Any:
    tracer = current.tracer
    if tracer:
        tracer.read_whole(value)
        _read_all([value])
        if not conversion and (method := tracer.special_method(value, "__format__")):
            return method(specification)
        name = "__repr__" if conversion == "r" else "__str__"
        if not specification and (method := tracer.special_method(value, name)):
            return method()
    if not (tracer and is_staged(value)):
        return format(_CONVERSIONS[conversion](value) if conversion else value, specification)
    if type(value) is Choice:
        return on_options(value, lambda option: format_(option, specification, conversion))
    if type(value) in (StagedScalar, StagedArray) or is_symbolic(value):
        if (
            tracer.can_break
            and not is_symbolic(value)
            and not _is_formatted_as_by_python(value, specification, conversion)
        ):
            raise needs_value(f"{value.description}, to format it so,")
        text = _scalar_text(value, specification)
        return _quoted(text) if conversion == "r" and type(value) is StagedScalar and value.kind is str else text
    if isinstance(value, BaseException):
        if conversion == "r":
            arguments = [format_(argument, conversion="r") for argument in value.args]
            return join(type(value).__name__, "(", separated(", ", arguments), ")")
        if type(value).__str__ not in (BaseException.__str__, KeyError.__str__) and tracer.can_break:
            raise needs_value("an exception, to format it,")
        message = value.args[0] if len(value.args) == 1 else value.args
        return format_(message, conversion="r" if isinstance(value, KeyError) else None)
    if type(value) is Unranked:
        return format_(value.sizes)
    if has_staged_items(value):
        if tracer.can_break and not isinstance(lists.as_rows(value).element, Dense):
            raise needs_value("a list of Python values, to format it,")
        return format_(lists.stacked(value))
    if is_composite(value):
        return format_(tuple(tf.nest.flatten(value, expand_composites=True)))
    if type(value) is Shape and conversion == "r":
        return join("TensorShape(", _container_text(list(value)), ")")
    return _container_text(tuple(value) if type(value) is Shape else value)


def _quoted(text: StagedScalar) -> StagedScalar:
    if active().can_break and active().can_write_back():
        needs_no_escape = tf.strings.regex_full_match(text.tensor, r"[ -&(-\[\]-~]*")
        fail_unless(needs_no_escape, needs_value("a string, to escape it,"))
    return join("'", text, "'")


def _is_formatted_as_by_python(value: StagedScalar | StagedArray, specification: str, conversion: str | None) -> bool:
    parsed = _SPECIFICATION.fullmatch(specification)
    if not parsed or (parsed["zero"] and parsed["align"]):
        return False
    style = parsed["type"] or ("." if parsed["precision"] else "")
    if isinstance(value, StagedArray):
        styles = {"f": _FLOAT_STYLES, "i": ("", "d", *_FLOAT_STYLES)}.get(value.dtype.kind, ())
        return value.is_scalar and conversion != "r" and style in styles
    if value.kind is str:
        return (
            (conversion != "r" or not specification)
            and not (parsed["precision"] or parsed["sign"] or parsed["zero"])
            and style in ("", "s")
        )
    is_plain = not conversion or not specification
    return (
        is_plain
        and style in ("", *_FLOAT_STYLES, *("d" * (value.kind is not float)))
        and not (style == "d" and parsed["precision"])
    )


def _has_usual_text(kind: structures.Kind) -> bool:
    """Whether it is written as a builtin container is, or as its class's name with all of its fields."""
    if kind.base is not object:
        return kind.cls.__module__ != "collections"
    is_written = dataclasses.is_dataclass(kind.cls) and kind.cls.__repr__ is not object.__repr__
    return is_written and kind.keys == tuple(field.name for field in dataclasses.fields(kind.cls) if field.repr)


def _container_text(container: Any) -> Any:
    parts = structures.split(container)
    if not parts:
        raise needs_value(container.description)
    kind, children = parts
    if active().can_break and not _has_usual_text(kind):
        raise needs_value(f"a {kind.cls.__name__}, to format it,")
    names = kind.keys if kind.base is object else getattr(kind.cls, "_fields", None)
    labels = [f"{key!r}: " for key in kind.keys] if kind.base is dict else [f"{name}=" for name in names or ()]
    title = kind.cls.__qualname__ if dataclasses.is_dataclass(kind.cls) else kind.cls.__name__
    opening, closing = (f"{title}(", ")") if names else _BRACKETS.get(kind.base, ("[", "]"))
    pieces: list[Any] = [opening]
    for position, child in enumerate(children):
        pieces += [", " * bool(position), labels[position] if labels else "", format_(child, conversion="r")]
    return join(*pieces, ",)" if kind == structures.TUPLE and len(children) == 1 else closing)


def _scalar_text(value: object, specification: str) -> StagedScalar:
    tensor = value.tensor if type(value) is StagedScalar else tf.convert_to_tensor(value)
    if tensor.shape.rank != 0:
        return StagedScalar(tf.strings.format("{}", [tensor]), str)
    parsed = _SPECIFICATION.fullmatch(specification)
    if not parsed:
        raise needs_value(f"a number, to format it as {specification!r},")
    style = parsed["type"]
    if tensor.dtype == tf.string:
        text = tensor
    elif tensor.dtype == tf.bool and not specification:
        text = tf.where(tensor, "True", "False")
    elif style in ("f", "e", "g", "%") or parsed["precision"]:
        number = tf.cast(tensor, tf.float64) * (100 if style == "%" else 1)
        options = {"scientific": style == "e", "shortest": style in ("g", "")}
        text = tf.strings.as_string(number, precision=int(parsed["precision"] or 6), **options)
        text = text + "%" if style == "%" else text
    elif tensor.dtype.is_floating:
        is_staged = type(value) is StagedScalar
        text = _shortest_digits(tensor) if is_staged else tf.strings.format("{}", [tensor])
        text = tf.strings.regex_replace(text, r"^(-?\d+)$", r"\1.0")
    else:
        text = tf.strings.as_string(tf.cast(tensor, tf.int64))
    if tensor.dtype.is_floating:
        # Python shows no sign on a NaN.
        text = tf.strings.regex_replace(text, "^-nan", "nan")
    if parsed["sign"]:
        text = tf.strings.regex_replace(text, r"^([^-])", r"+\1")
    if parsed["width"]:
        missing = tf.maximum(int(parsed["width"]) - tf.strings.length(text, unit="UTF8_CHAR"), 0)
        padding = tf.strings.substr(("0" if parsed["zero"] else " ") * int(parsed["width"]), 0, missing)
        is_left = parsed["align"] == "<" or (not parsed["align"] and tensor.dtype == tf.string)
        text = text + padding if is_left else tf.strings.regex_replace(padding + text, r"^(0+)([-+])", r"\2\1")
    return StagedScalar(text, str)


def _shortest_digits(number: Tensor) -> Tensor:
    """Python writes the fewest digits that read back as the same float."""
    text = tf.strings.as_string(number, 17, shortest=True)
    for digits in (16, 15):
        shorter = tf.strings.as_string(number, digits, shortest=True)
        is_same = tf.equal(tf.strings.to_number(shorter, tf.float64), number)
        # With too few digits for its whole part, it would get an exponent.
        text = tf.where(is_same & ((tf.abs(number) < 10.0**digits) | (tf.abs(number) >= 1e16)), shorter, text)
    return text


def mod(left: Any, right: Any) -> Any:
    """`left % right`, which may be formatting."""
    if current.tracer is None or not any(isinstance(option, str) for option in options_of(left)):
        return left % right
    return on_options(left, lambda template: _percent(template, right))


def _percent(template: str, values: Any) -> Any:
    _read_all(values if isinstance(values, tuple) else [values])
    if not is_staged(values):
        return template % values
    given, fields = values if isinstance(values, tuple) else (values,), list(_PERCENT.finditer(template))
    if not isinstance(values, dict) and len(given) != sum(field[4] != "%" for field in fields):
        raise needs_value("the values of a format that does not fit them")
    remaining, pieces, end = iter(given), [], 0
    for field in fields:
        key, left, specification, style = field.groups()
        pieces.append(template[end : field.start()])
        end = field.end()
        value = "%" if style == "%" else values[key] if key else next(remaining)
        if not is_staged(value):
            pieces.append("%" if style == "%" else f"%{left}{specification}{style}" % (value,))
            continue
        if style not in "difegsr" or (style in "disr" and "." in specification):
            raise needs_value(f"a value, to format it as {field[0]!r},")
        value = active().call(int)(value) if style in "di" else value
        value = format_(value, conversion=style) if style in "sr" else value
        alignment = "<" if left else ">" if style in "sr" else ""
        pieces.append(
            format_(value, alignment * bool(specification) + specification + (style if style in "feg" else ""))
        )
    return join(*pieces, template[end:])


def format_method(template: str, /, *args: object, **kwargs: object) -> Any:
    """`template.format(...)`."""
    _read_all((*args, *kwargs.values()))
    if not is_staged((args, kwargs)):
        return template.format(*args, **kwargs)
    formatter, pieces, automatic = string.Formatter(), [], 0
    for literal, field, specification, conversion in formatter.parse(template):
        pieces.append(literal)
        if field is not None:
            value, _ = formatter.get_field(field or str(automatic), args, kwargs)
            automatic += not field
            pieces.append(format_(value, specification, conversion))
    return join(*pieces)
