"""Eager execution is the oracle: these helpers reduce what a program did to plain values, and compare them."""

import collections
import contextlib
import dataclasses
import io
import itertools
import linecache
import os
import sys
import tempfile
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.python import pywrap_tfe

import autoconvert

c = tf.constant
_names = itertools.count()


@dataclasses.dataclass
class Typed:
    """The contents of a tensor."""

    contents: object
    dtype: tf.DType


def plain(value):
    if isinstance(value, tf.RaggedTensor):
        return value.to_list()
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.to_dense(value)
    if isinstance(value, tf.TensorArray):
        value = value.stack()
    if isinstance(value, tf.IndexedSlices):
        return {"sparse": plain(tf.convert_to_tensor(value))}
    if isinstance(value, tf.Tensor):
        return Typed(plain(value.numpy()), value.dtype)
    if hasattr(value, "numpy"):
        value = value.numpy()
    if isinstance(value, (np.ndarray, np.generic)):
        return plain(value.tolist())
    if isinstance(value, bytes):
        return value.decode()
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, (list, collections.deque)):
        return [plain(item) for item in value]
    return value


def same(want, got, numbers_merge=False):
    """With `numbers_merge`, a number may have become a scalar tensor, because it is one on another path."""
    if isinstance(want, Typed) != isinstance(got, Typed):
        return (
            numbers_merge
            and isinstance(want, (int, float, str))
            and not isinstance(got.contents, list)
            and same(type(got.contents)(want), got.contents)
        )
    if type(want) is not type(got):
        return False
    if isinstance(want, Typed):
        return want.dtype == got.dtype and same(want.contents, got.contents)
    if isinstance(want, dict):
        return list(want) == list(got) and all(same(want[key], got[key], numbers_merge) for key in want)
    if isinstance(want, (list, tuple)):
        return len(want) == len(got) and all(same(*pair, numbers_merge) for pair in zip(want, got, strict=True))
    if isinstance(want, (float, complex)):
        return bool(np.isclose(got, want, rtol=1e-4, atol=1e-5, equal_nan=True))
    return want == got


def assert_same(want, got, numbers_merge=False):
    want, got = plain(want), plain(got)
    assert same(want, got, numbers_merge), f"eagerly:   {want}\nconverted: {got}"


def assert_values(got, want):
    """Compare with values that are written out, where a tensor counts as its contents."""
    assert_same(*(tf.nest.map_structure(lambda leaf: getattr(leaf, "contents", leaf), plain(it)) for it in (want, got)))


def breaks_met(function):
    """The breaks that calls of a converted function have met so far."""
    return [f"{refusal.lineno}: {refusal.cause}" for refusal in function.fallback.splitter.tally.breaks.values()]


def agrees(program, numbers_merge=False):
    """A test of `program(jit)`, which decorates its functions with `jit` and returns what it observed.

    Each function has to run as one graph.
    """

    def test():
        converted = []

        def jit(function):
            converted.append(autoconvert.convert(function))
            return converted[-1]

        assert_same(program(lambda function: function), program(jit), numbers_merge)
        breaks = [met for function in converted if hasattr(function, "fallback") for met in breaks_met(function)]
        assert not breaks, breaks

    test.__name__, test.__doc__ = program.__name__, program.__doc__
    return test


def agrees_merging(program):
    """As `agrees`, for a program in which a number is a tensor on another path."""
    return agrees(program, numbers_merge=True)


def agrees_with_breaks(program):
    """As `agrees`, for a program that needs Python."""

    def test():
        assert_same(program(lambda function: function), program(autoconvert.convert))

    test.__name__, test.__doc__ = program.__name__, program.__doc__
    return test


def assert_agrees(function, *calls, may_break=False, numbers_merge=False, **options):
    """Call `function` on each tuple of arguments, eagerly and converted. A break fails too."""
    converted = autoconvert.convert(function, **options)
    for args in calls:
        assert_same(raised_or_returned(function, *args), raised_or_returned(converted, *args), numbers_merge)
    assert may_break or not breaks_met(converted), breaks_met(converted)
    return converted


def raised_or_returned(function, *args):
    try:
        return function(*args)
    except autoconvert.ConversionError:
        raise
    except Exception as error:
        return "NameError" if isinstance(error, NameError) else type(error).__name__


def outcome(function, *args, kind=Exception):
    try:
        return function(*args)
    except kind:
        return "raised"


def printed(function, *args):
    """The words that a call writes to standard output, from Python or from a kernel."""
    from_python = io.StringIO()
    with tempfile.TemporaryFile("w+") as from_kernels:
        sys.stdout.flush()
        saved = os.dup(1)
        os.dup2(from_kernels.fileno(), 1)
        try:
            with contextlib.redirect_stdout(from_python):
                function(*args)
        finally:
            os.dup2(saved, 1)
            os.close(saved)
        from_kernels.seek(0)
        return (from_python.getvalue() + from_kernels.read()).split()


def define(source, **namespace):
    """Run `source` as a module whose text can be found, and return its namespace."""
    filename = f"<generated {next(_names)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace.update(__name__="generated", tf=tf)
    exec(compile(source, filename, "exec"), namespace)
    return namespace


def eager_ops(function, *args, with_graphs=False):
    """The ops that a call runs one by one, and with `with_graphs` the graphs that it runs too."""
    seen = []

    def noting(execute, position):
        def run(*arguments):
            if with_graphs or not arguments[position].startswith("__inference"):
                seen.append(arguments[position])
            return execute(*arguments)

        return mock.patch.object(pywrap_tfe, execute.__name__, run)

    with noting(pywrap_tfe.TFE_Py_Execute, 2), noting(pywrap_tfe.TFE_Py_FastPathExecute, 1):
        function(*args)
    # A graph that may have to be taken back saves its variables first.
    return [name for name in seen if not name.startswith("__inference_save")]
