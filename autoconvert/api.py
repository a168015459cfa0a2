"""The entry points."""

import functools
from collections.abc import Callable
from typing import Any, overload

from .frontend import conversion
from .frontend.source import SourceError
from .function import Function


@overload
def convert[**P, R](
    func: Callable[P, R], input_signature: object = None, *options: object, **keywords: object
) -> Function[P, R]: ...


@overload
def convert[**P, R](
    func: None = None, input_signature: object = None, *options: object, **keywords: object
) -> Callable[[Callable[P, R]], Function[P, R]]: ...


def convert(  # type: ignore[misc]
    func: object = None,
    input_signature: object = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: object = None,
    experimental_autograph_options: object = None,
    experimental_attributes: dict[str, object] | None = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
    *,
    fullgraph: bool = False,
    recursive: bool = True,
) -> Any:
    """Compile a function into a graph that does what it does eagerly. Takes the options of `tf.function`.

    What a graph cannot do runs in Python, or with `fullgraph=True` raises `ConversionError`.
    With `recursive=False` only the function itself is converted, and with `autograph=False` not even that.
    """
    options = conversion.options_for(recursive and autograph, experimental_autograph_options)
    keywords = {
        "fullgraph": fullgraph,
        "input_signature": input_signature,
        "jit_compile": experimental_compile if jit_compile is None else jit_compile,
        "reduce_retracing": reduce_retracing or bool(experimental_relax_shapes),
        "experimental_implements": experimental_implements,
        "experimental_attributes": experimental_attributes,
    }

    def decorate(target: object) -> Any:
        if isinstance(target, (classmethod, staticmethod)):
            return type(target)(decorate(target.__func__))
        if not callable(target):
            raise TypeError(f"`convert` expects a function or another callable, but got {target!r}.")
        return Function(target if autograph else do_not_convert(target), options, keywords)

    return decorate if func is None else decorate(func)


def to_graph[**P, R](
    entity: Callable[P, R], recursive: bool = True, experimental_optional_features: object = None
) -> Callable[P, R]:
    """Convert a function. The result is plain Python on Python values, and stages its control flow in a graph."""
    try:
        return conversion.convert_callable(entity, conversion.options_for(recursive, experimental_optional_features))
    except SourceError as error:
        raise conversion.no_source(entity, error) from None


def to_code(
    entity: Callable[..., object], recursive: bool = True, experimental_optional_features: object = None
) -> str:
    """The source of the converted function. It is the same for all options, which reach it as `options`."""
    conversion.options_for(recursive, experimental_optional_features)
    try:
        return conversion.source_of(conversion.convert_tree(conversion.function_behind(entity))[0]) + "\n"
    except SourceError as error:
        raise conversion.no_source(entity, error) from None


def do_not_convert(func: Any = None) -> Any:
    """Leave a function, and those that it calls, unconverted."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> object:
        return func(*args, **kwargs)

    unconverted.autograph_info__ = None  # type: ignore
    return unconverted
