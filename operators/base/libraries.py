"""Tells the user's code from that of libraries, which is never converted."""

import functools
import os
import sys
import sysconfig
import types
from typing import Any

#: Libraries whose functions take tensors.
TENSOR_LIBRARIES = frozenset(["tensorflow", "keras", "tf_keras", "tensorflow_probability", "tensorflow_datasets"])
#: Libraries whose modules hold no state of the user's.
STATELESS_LIBRARIES = TENSOR_LIBRARIES | {"numpy", "math", "itertools", "functools", "collections", "dataclasses"}
_THIRD_PARTY = TENSOR_LIBRARIES.union("autoconvert numpy pandas matplotlib PIL absl mock scipy wrapt".split())
#: What these decorators put around a function counts as the user's, or it would hide that function.
_DECORATORS = {
    "contextlib": {"inner"},
    "functools": {"_method", "_singledispatchmethod_get.__call__"},
    "tensorflow": {"method_with_name_scope"},
}
_STANDARD_FOLDER = sysconfig.get_path("stdlib") + os.sep


@functools.lru_cache(maxsize=4096)
def is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    if package in _THIRD_PARTY:
        return True
    if package not in sys.stdlib_module_names:
        return False
    # The user's own `queue.py` or `code.py` is still theirs.
    path = getattr(sys.modules.get(package), "__file__", None)
    return path is None or path.startswith(_STANDARD_FOLDER)


def package_of(value: Any) -> str:
    """The top-level package that defines a function, a class, or an object's class."""
    if isinstance(value, types.MethodType):
        value = value.__func__
    if isinstance(value, types.FunctionType):
        module = value.__globals__.get("__name__")
    elif isinstance(value, (type, types.BuiltinFunctionType)):
        module = value.__module__ or type(getattr(value, "__self__", None)).__module__
    else:
        # The class of Cython's functions belongs to no package.
        module = type(value).__module__
        if not isinstance(module, str) or module.startswith("_cython"):
            module = getattr(value, "__module__", None)
    return (module or "").partition(".")[0]


def is_users(value: Any) -> bool:
    package = package_of(value)
    if package in _DECORATORS and type(value) is types.FunctionType:
        return not _DECORATORS[package].isdisjoint([value.__code__.co_name, value.__qualname__])
    return not is_library(package)


def is_generated(function: Any) -> bool:
    """Whether it is a method that `dataclass` or the like wrote, which has no source to convert."""
    return isinstance(function, types.FunctionType) and function.__code__.co_filename == "<string>"


def is_users_frame(frame: types.FrameType) -> bool:
    return not is_library(frame.f_globals.get("__name__"))


def is_users_file(path: str) -> bool:
    folders = [os.path.dirname(getattr(sys.modules.get(name), "__file__", None) or "\0") for name in _THIRD_PARTY]
    is_standard = path.startswith(_STANDARD_FOLDER) and "site-packages" not in path
    return not (is_standard or path.startswith(tuple(folder + os.sep for folder in folders if folder)))
