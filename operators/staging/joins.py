"""Finds the narrowest form that covers the values of several paths."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import ConversionError, needs_value
from ..base.predicates import graph_tensors
from ..base.values import Missing
from ..state.structures import TUPLE
from ..state.tracer import active
from .forms import (
    NOTHING,
    Array,
    Composite,
    Dense,
    Form,
    Masked,
    Mutable,
    NumPy,
    Same,
    Scalar,
    Struct,
    Union,
    WithLogits,
    alternatives,
    is_copied,
    snapshot,
    widen,
)
from .rows import Sequential, elements, is_rows

#: So many alike options of a union are kept apart, such as constant strings or tensors of different ranks.
_DISTINCT = 32


def seen_outside(form: Form, is_old: Callable[[Any], bool], is_local: Callable[[Any], bool]) -> Form:
    """A snapshot as it is seen from outside the graph that it was taken in, whose tensors `is_local` knows."""
    if isinstance(form, Same):
        return widen(form) if any(map(is_local, graph_tensors(form.value))) else form
    if isinstance(form, Union):
        return _told_apart(join_all(seen_outside(part, is_old, is_local) for part in form.options.values()), form.index)
    if not isinstance(form, Mutable):
        return form
    # Even an object that keeps its identity may be merged with a new one later, so its contents are exported too.
    origin = form.origin if form.origin is not None and is_old(form.origin) else None
    if not isinstance(form, Struct):
        return dataclasses.replace(form, origin=origin)
    if any(map(is_rows, form.children)):
        pairs = zip(form.children, elements(form), strict=True)
        parts = [_refreshed(part) if is_rows(child) else part for child, part in pairs]
        element = join_all(seen_outside(part, is_old, is_local) for part in parts)
        return Sequential(
            form.kind, element if origin is not None else anonymous(element), origin=origin, sources=form.sources
        )
    children = [seen_outside(child, is_old, is_local) for child in form.children]
    return dataclasses.replace(form, children=children, origin=origin)


def _refreshed(form: Form) -> Form:
    """The objects that a list's form names may have changed since they were put in the list."""
    if isinstance(form, Mutable) and form.origin is not None:
        return snapshot(form.origin)
    if isinstance(form, Union):
        return Union({code: _refreshed(option) for code, option in form.options.items()})
    return dataclasses.replace(form, children=list(map(_refreshed, form.children))) if type(form) is Struct else form


def _told_apart(form: Form, index: object) -> Form:
    """Two choices among the same objects need not choose the same one, so their copies must not be one copy."""
    if isinstance(form, Union):
        return Union({code: _told_apart(option, index) for code, option in form.options.items()})
    if isinstance(form, Struct):
        form = dataclasses.replace(form, children=[_told_apart(child, index) for child in form.children])
    is_merged = index is not None and isinstance(form, Mutable) and len(form.sources) > 1
    return dataclasses.replace(form, sources=(*form.sources, index)) if is_merged else form  # type: ignore


def join_all(forms: Iterable[Form]) -> Form:
    """Tensors of different dtypes become a union here, where `join` with a path refuses them."""
    return functools.reduce(join, forms, NOTHING)


def join(first: Form, second: Form, path: str | None = None, distinct: int = _DISTINCT) -> Form:
    options = alternatives(first)
    for option in alternatives(second):
        options = _absorb(options, option, path, distinct)
    if len(options) > distinct:
        coarse, options = [_coarsen(option, options, distinct) for option in options], []
        for option in coarse:
            options = _absorb(options, option, path, distinct)
    return Union(dict(enumerate(options))) if len(options) > 1 else options[0] if options else NOTHING


def _absorb(options: list[Form], new: Form, path: str | None, distinct: int) -> list[Form]:
    for position, option in enumerate(options):
        if (merged := _unify(option, new, path, distinct)) is not None:
            # What has widened may now cover other options as well.
            others = options[:position] + options[position + 1 :]
            rest = _absorb(others, merged, path, distinct)
            return [*others[:position], merged, *others[position:]] if len(rest) > len(others) else rest
    return [*options, new]


def _coarsen(option: Form, options: list[Form], distinct: int) -> Form:
    def is_common(test: Callable[[Form], bool]) -> bool:
        return test(option) and sum(map(test, options)) > distinct

    if is_common(is_string):
        return Scalar(str)
    if is_common(lambda form: isinstance(widen(form), Dense)):
        return Dense(widen(option).dtype, tf.TensorShape(None))  # type: ignore
    return option


def _unify(first: Form, second: Form, path: str | None, distinct: int) -> Form | None:
    """One form for both, or None if they have to stay separate options."""
    if isinstance(first, Mutable) and isinstance(second, Mutable):
        if first.origin is not None and second.origin is not None:
            return first if first.origin is second.origin else None
        if any(map(_is_outside_state, (first, second))):
            # A copy on the path that keeps it would not be the object that the caller has.
            return None
        merged = _unify_contents(first, second, path, distinct)
        return merged and dataclasses.replace(merged, sources=first.sources + second.sources)
    if isinstance(first, Same) and first.covers(second):
        return first
    if is_string(first) and is_string(second):
        # Python's string methods and dict lookups keep working on a choice of constants.
        return None
    match widen(first), widen(second):
        case Scalar(kind, narrow), Scalar(other_kind, other_narrow) if kind is other_kind:
            return Scalar(kind, narrow and other_narrow)
        case (Dense() as tensor, Scalar() | NumPy() as scalar) | (Scalar() | NumPy() as scalar, Dense() as tensor):
            return tensor if tensor.covers(scalar) else None
        case NumPy() as one, NumPy() as other:
            if (one.dtype, one.shape.rank, one.is_scalar) != (other.dtype, other.shape.rank, other.is_scalar):
                return None
            shape = one.shape.most_specific_common_supertype([other.shape])
            return NumPy(one.dtype, shape, one.is_scalar, one.is_view or other.is_view)
        case Dense() as one, Dense() as other:
            if one.dtype != other.dtype:
                if path:
                    raise _dtype_mismatch(path, one.dtype, other.dtype)
                return None
            if len({one.shape.rank, other.shape.rank} - {None}) > 1:
                return None
            shape = one.shape.most_specific_common_supertype([other.shape])
            if type(one) is type(other) is WithLogits:
                return WithLogits(one.dtype, shape)
            ranks = {form.mask_rank for form in (one, other) if isinstance(form, Masked)}
            return Masked(one.dtype, shape, *ranks) if len(ranks) == 1 else Dense(one.dtype, shape)
        case Composite(one), Composite(other):
            spec = one.most_specific_common_supertype([other])
            return None if spec is None else Composite(spec)
    return None


def _is_outside_state(form: Mutable) -> bool:
    return form.origin is not None and active().is_outside(form.origin) and active().can_write_back()


def is_string(form: Form) -> bool:
    return isinstance(form, Same) and type(form.value) is str


def is_numpy(form: Form) -> bool:
    return isinstance(form, Same) and isinstance(form.value, (np.ndarray, np.generic))


def _unify_contents(first: Any, second: Any, path: str | None, distinct: int) -> Mutable | None:
    if first.kind != second.kind:
        return None
    if isinstance(first, Array):
        return _unify_arrays(first, second)
    is_fixed = all(isinstance(form, Struct) and not any(map(is_rows, form.children)) for form in (first, second))
    if is_fixed and len(first.children) == len(second.children):
        pairs = enumerate(zip(first.children, second.children, strict=True))
        children = [join(*pair, path and first.kind.child_path(path, at), distinct) for at, pair in pairs]
        # An exception's cause has to be an exception, and so cannot be a choice of them.
        named = zip(first.kind.keys, children, strict=False) if first.kind.base is BaseException else ()
        is_unsure = any(name in ("__cause__", "__context__") and isinstance(child, Union) for name, child in named)
        return None if is_unsure else Struct(first.kind, children)
    element = join_all(elements(first) + elements(second))
    if is_fixed and (first.kind.base is BaseException or (first.kind == TUPLE and isinstance(element, Union))):
        # These are records of different kinds, not one sequence at different lengths.
        return None
    return Sequential(first.kind, anonymous(element))


def _unify_arrays(first: Array, second: Array) -> Array:
    one, other = first.element_shape, second.element_shape
    # An array that has not been written yet knows less about its elements, not something else.
    shape = other if one.rank is None else one if other.rank is None else one.most_specific_common_supertype([other])
    return Array(first.kind, first.size if first.size == second.size else None, shape)


def anonymous(form: Form) -> Form:
    """The items of a list are many objects, so they stand for no particular one."""
    if isinstance(form, Union):
        return Union({code: anonymous(option) for code, option in form.options.items()})
    if isinstance(form, WithLogits):
        return Dense(form.dtype, form.shape)
    if isinstance(form, Masked):
        if active().is_closed:
            raise needs_value("the Keras mask of a list's item")
        return Dense(form.dtype, form.shape)
    if not is_copied(form):
        return form
    active().identities.sealed.update({id(source): (source, None) for source in form.sources})
    if isinstance(form, Struct):
        return Struct(form.kind, [anonymous(child) for child in form.children])
    return dataclasses.replace(form, sources=())


def _dtype_mismatch(path: str, first: tf.DType, second: tf.DType) -> ConversionError:
    wider = max(first, second, key=lambda dtype: (dtype.is_floating, dtype.is_numeric and dtype.size))
    return ConversionError(
        f"`{path}` is a tensor of dtype {first.name} on one path and of dtype {second.name} on another.",
        "dtype-mismatch",
        f"make it {wider.name} on both paths: start it with that dtype, or use `tf.cast(..., tf.{wider.name})`.",
        path,
    )


def describe(form: Form) -> str:
    match form:
        case Dense(dtype, shape):
            sizes = ["..."] if shape.rank is None else ["?" if size is None else str(size) for size in shape]
            return f"{dtype.name}[{','.join(sizes)}]"
        case NumPy(dtype, shape):
            return f"NumPy {describe(Dense(dtype, shape))}"
        case Scalar(kind):
            return f"Python {kind.__name__}"
        case Union(options):
            return " | ".join(map(describe, options.values()))
        case Sequential(kind=kind, element=element):
            return f"{kind.cls.__name__} of {describe(element)}"
        case Struct(kind=kind, children=children):
            return f"{kind.cls.__name__}({', '.join(map(describe, children))})"
        case Array():
            return "TensorArray"
        case Composite(spec):
            return spec.value_type.__name__
    value = form.value  # type: ignore
    if isinstance(widen(form), (Dense, NumPy, Scalar)):
        return describe(widen(form))
    return "None" if value is None else value.value if isinstance(value, Missing) else type(value).__name__
