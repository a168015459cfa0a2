"""Tells the user's code from that of libraries, which is never converted."""

import functools
import os
import sys
import sysconfig
import types
import weakref
from collections.abc import Iterator

#: Libraries whose functions take tensors.
TENSOR_LIBRARIES = frozenset(["tensorflow", "keras", "tf_keras", "tensorflow_probability", "tensorflow_datasets"])
#: Libraries whose modules hold no state of the user's.
_STATELESS_LIBRARIES = TENSOR_LIBRARIES | {"numpy", "math", "itertools", "functools", "collections", "dataclasses"}
_THIRD_PARTY = TENSOR_LIBRARIES.union("autoconvert numpy pandas matplotlib PIL absl mock scipy wrapt".split())
#: What these decorators put around a function counts as the user's, or it would hide that function.
_DECORATORS = {
    "contextlib": {"inner"},
    "functools": {"_method", "_singledispatchmethod_get.__call__"},
    "tensorflow": {"method_with_name_scope"},
}
_STANDARD_FOLDER = sysconfig.get_path("stdlib") + os.sep
#: By id, since equal code objects may come from different files.
_CONVERTED: weakref.WeakValueDictionary[int, types.CodeType] = weakref.WeakValueDictionary()
_IMPORTS_TENSORFLOW: dict[str, bool] = {}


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


def is_stateless_module(value: object) -> bool:
    return isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] in _STATELESS_LIBRARIES


def package_of(value: object) -> str:
    """The top-level package that defines a function, a class, or an object's class."""
    if isinstance(value, types.MethodType):
        value = value.__func__
    if isinstance(value, types.FunctionType):
        module = value.__globals__.get("__name__")
    elif isinstance(value, (type, types.BuiltinFunctionType)):
        module = value.__module__ or type(getattr(value, "__self__", None)).__module__
        module = module if isinstance(module, str) else "builtins"
    else:
        # The class of Cython's functions belongs to no package.
        module = type(value).__module__
        if not isinstance(module, str) or module.startswith("_cython"):
            module = getattr(value, "__module__", None)
    return (module or "").partition(".")[0]


def is_users(value: object) -> bool:
    package = package_of(value)
    if package in _DECORATORS and type(value) is types.FunctionType:
        return not _DECORATORS[package].isdisjoint([value.__code__.co_name, value.__qualname__])
    return not is_library(package)


def is_generated(function: object) -> bool:
    return isinstance(function, types.FunctionType) and is_generated_code(function.__code__)


def is_generated_code(code: types.CodeType) -> bool:
    """Whether it is a method that `dataclass`, `namedtuple` or the like wrote, which has no source to convert."""
    return code.co_filename == "<string>" and (code.co_name.startswith("__") or "_tuple_new" in code.co_names)


def nested_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_codes(constant)


def mark_converted(code: types.CodeType) -> None:
    _CONVERTED.update((id(inner), inner) for inner in nested_codes(code))


def is_converted_code(code: types.CodeType) -> bool:
    return id(code) in _CONVERTED


def is_installed(path: str) -> bool:
    return "-packages" + os.sep in path


def is_helper_frame(frame: types.FrameType) -> bool:
    return knows_no_tensors(frame.f_code, frame.f_globals)


def knows_no_tensors(code: types.CodeType, namespace: dict[str, object]) -> bool:
    """Whether the code is an installed package's, in a module that imports neither TensorFlow nor Keras."""
    if not is_installed(code.co_filename):
        return False
    if code.co_filename not in _IMPORTS_TENSORFLOW:
        modules = (value.__name__ for value in list(namespace.values()) if issubclass(type(value), types.ModuleType))  # type: ignore[attr-defined]
        _IMPORTS_TENSORFLOW[code.co_filename] = any(name.partition(".")[0] in TENSOR_LIBRARIES for name in modules)
    return not _IMPORTS_TENSORFLOW[code.co_filename]


def is_users_frame(frame: types.FrameType) -> bool:
    return not is_library(frame.f_globals.get("__name__"))


def is_users_file(path: str) -> bool:
    folders = [os.path.dirname(getattr(sys.modules.get(name), "__file__", None) or "\0") for name in _THIRD_PARTY]
    is_standard = path.startswith(_STANDARD_FOLDER) and "site-packages" not in path
    return not (is_standard or path.startswith(tuple(folder + os.sep for folder in folders if folder)))


def is_marked(function: object) -> bool:
    """Whether `function` is converted already, or must not be. `functools.wraps` copies marks, which do not count."""
    mark = getattr(function, "autograph_info__", False)
    return mark is getattr(function, "__code__", None) if isinstance(mark, types.CodeType) else mark is not False
