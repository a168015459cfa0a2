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

import numpy as np
import tensorflow as tf

import autoconvert

c = tf.constant
_names = itertools.count()


@dataclasses.dataclass
class Typed:
    """The contents of a tensor. Its dtype is compared only against another tensor's."""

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
        value = tf.convert_to_tensor(value)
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
    if isinstance(value, (list, tuple, collections.deque)):
        return [plain(item) for item in value]
    return value


def same(want, got):
    if isinstance(want, Typed) and isinstance(got, Typed) and want.dtype != got.dtype:
        return False
    want, got = (value.contents if isinstance(value, Typed) else value for value in (want, got))
    if isinstance(want, dict):
        return isinstance(got, dict) and want.keys() == got.keys() and all(same(want[key], got[key]) for key in want)
    if isinstance(want, list):
        return isinstance(got, list) and len(want) == len(got) and all(map(same, want, got))
    if isinstance(want, (float, complex)) and isinstance(got, (int, float, complex)):
        return bool(np.isclose(got, want, rtol=1e-4, atol=1e-5, equal_nan=True))
    return want == got


def assert_same(want, got):
    want, got = plain(want), plain(got)
    assert same(want, got), f"eagerly:   {want}\nconverted: {got}"


def agrees(program):
    """A test of `program(jit)`, which decorates its functions with `jit` and returns what it observed."""

    def test():
        assert_same(program(lambda function: function), program(autoconvert.convert))

    test.__name__, test.__doc__ = program.__name__, program.__doc__
    return test


def agrees_or_is_refused(program):
    """As `agrees`, for a program that no graph may be able to express."""

    def test():
        want = program(lambda function: function)
        try:
            assert_same(want, program(autoconvert.convert))
        except autoconvert.ConversionError as refusal:
            assert refusal.kind and refusal.fix

    test.__name__, test.__doc__ = program.__name__, program.__doc__
    return test


def assert_agrees(function, *calls, **options):
    """Call `function` on each tuple of arguments, eagerly and converted."""
    converted = autoconvert.convert(function, **options)
    for args in calls:
        assert_same(raised_or_returned(function, *args), raised_or_returned(converted, *args))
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
