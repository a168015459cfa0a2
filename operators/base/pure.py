"""The library functions that are known to be pure: they read only their arguments, and change nothing else.

Only these run while tracing. One that is missing here is a break, which costs speed and never an answer.
"""

import array
import functools
import types
from collections.abc import Iterator

import numpy as np

from .libraries import TENSOR_LIBRARIES, is_library

#: Every function and class of these modules is pure.
_WHOLLY_PURE = """abc bisect cmath collections copy dataclasses enum fractions heapq itertools keyword math numbers re
    string textwrap types typing typing_extensions unicodedata"""

_BUILTINS = """abs all any ascii bin bool bytearray bytes callable chr classmethod complex dict dict_items dict_keys
    dict_values dir divmod enumerate filter float format frozenset generator getattr getset_descriptor function hasattr
    hash hex id int isinstance issubclass iter len list map mappingproxy max member_descriptor method min next object
    oct odict_items odict_keys odict_values ord pow property range repr reversed round set slice sorted staticmethod str
    sum super tuple type vars zip"""

_NUMPY = """all allclose amax amin angle any append apply_along_axis arange argmax argmin argsort argwhere around array
    array_equal array_split asanyarray asarray ascontiguousarray atleast_1d atleast_2d atleast_3d average bincount block
    broadcast_arrays broadcast_shapes broadcast_to can_cast cholesky choose clip column_stack concatenate convolve copy
    corrcoef count_nonzero cov cross cumprod cumsum delete det diag diag_indices diagonal diff digitize dot dstack dtype
    eig eigh eigvalsh einsum empty empty_like expand_dims eye fft fftfreq fftshift finfo flatnonzero flip fliplr flipud
    fromfunction full full_like geomspace hamming hanning histogram hstack identity ifft iinfo imag indices inner insert
    interp intersect1d inv irfft isclose iscomplexobj isin isscalar issubdtype ix_ kron linspace logspace lstsq
    matrix_power max mean median meshgrid min moveaxis nan_to_num nanmax nanmean nanmin nansum ndarray ndenumerate ndim
    ndindex nonzero norm ones ones_like outer pad percentile pinv polyfit polyval prod promote_types ptp qr quantile
    ravel ravel_multi_index real repeat reshape result_type rfft rfftfreq roll rot90 round searchsorted setdiff1d shape
    sinc size slogdet solve sort split squeeze stack std sum svd swapaxes take take_along_axis tensordot tile trace
    transpose tri tril tril_indices triu triu_indices union1d unique unravel_index var vdot vectorize vstack where zeros
    zeros_like"""

#: By package. The name of a class stands for its constructor and its methods.
_PURE = {
    "builtins": _BUILTINS,
    "numpy": _NUMPY,
    "argparse": "Namespace",
    "ast": "literal_eval",
    "contextlib": """AbstractContextManager ContextDecorator ExitStack _BaseExitStack _GeneratorContextManager
        _GeneratorContextManagerBase closing contextmanager helper nullcontext suppress""",
    "contextvars": "ContextVar",
    "datetime": "date datetime time timedelta timezone",
    "functools": """KeyWrapper cached_property cmp_to_key partial partialmethod reduce singledispatch
        singledispatchmethod total_ordering update_wrapper wraps""",
    "inspect": """BoundArguments Parameter Signature cleandoc getattr_static getcallargs getdoc getfullargspec
        getmembers getmodule getmro isabstract isbuiltin isclass iscoroutinefunction isfunction isgenerator
        isgeneratorfunction ismethod ismodule isroutine signature unwrap""",
    "json": "dumps loads",
    "operator": """abs add and_ attrgetter concat contains countOf floordiv index indexOf inv invert is_ is_not
        itemgetter length_hint lshift matmul mod mul neg not_ or_ pos pow rshift sub truediv truth xor""",
    "os": "_Environ fspath getenv",
    "packaging": "Version _BaseVersion parse",
    "posixpath": "basename dirname join normpath split splitext",
    "pprint": "pformat",
    "statistics": "geometric_mean harmonic_mean median mode pstdev pvariance stdev variance",
    "struct": "calcsize pack unpack",
    "sys": "exc_info exception getrecursionlimit intern",
    "weakref": "ReferenceType WeakKeyDictionary WeakSet WeakValueDictionary proxy",
    "zlib": "adler32 crc32",
}
_NAMES = {package: frozenset(names.split()) for package, names in _PURE.items()}
_WHOLE = frozenset(_WHOLLY_PURE.split())
#: Their operators are pure too.
MODELLED_PACKAGES = _WHOLE.union(_PURE)
#: The methods of the classes above that read a clock or the time zone, or write a file.
_IMPURE_METHODS = frozenset(["now", "utcnow", "today", "fromtimestamp", "timestamp", "astimezone", "tofile", "dump"])
#: The private modules in which these packages keep a part of their code.
_HOMES = {
    "collections_abc": "collections",
    "weakrefset": "weakref",
    "py_abc": "abc",
    "pydatetime": "datetime",
    "posix": "os",
}


def identify(function: object) -> tuple[str, str, str]:
    """The module that defines a callable, the top-level name that it has there, and its own name."""
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", "__call__")
    if isinstance(function, types.MethodType):
        function = function.__func__
        if not isinstance(function, types.FunctionType):
            # A method that Cython has compiled.
            return type(owner).__module__, type(owner).__name__, name
    if isinstance(function, types.FunctionType):
        home, module = function.__globals__.get("__name__") or "", function.__module__ or ""
        if package_in(home) != package_in(module) and hasattr(function, "__wrapped__"):
            # A decorator's wrapper goes by the name of what it wraps.
            return home, function.__code__.co_name, name
        return module, function.__qualname__.partition(".")[0], name
    if isinstance(function, type):
        return function.__module__, function.__name__, name
    if isinstance(function, types.BuiltinFunctionType) and not isinstance(owner, (types.ModuleType, type(None))):
        bases = [*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__]
        cls = next((base for base in bases if name in vars(base)), type(owner))
    else:
        cls = getattr(function, "__objclass__", None) or type(function)
    is_function = cls is type(function) and name != "__call__" and hasattr(function, "__qualname__")
    if is_function and isinstance(declared := getattr(function, "__module__", None), str):
        return declared, name, name
    # The class of Cython's functions belongs to no module.
    return (cls.__module__ if isinstance(cls.__module__, str) else ""), cls.__name__, name


def package_in(module: str) -> str:
    """`_operator` is a part of `operator`."""
    package = module.partition(".")[0].lstrip("_")
    return _HOMES.get(package, package)


def is_listed(module: str, name: str) -> bool:
    package = package_in(module)
    return package in _WHOLE or (name in _NAMES.get(package, ()) and not module.startswith("numpy.random"))


def is_pure(function: object) -> bool:
    module, top_level_name, name = identify(function)
    if name in _IMPURE_METHODS:
        return False
    cls = function if isinstance(function, type) else type(getattr(function, "__self__", function))
    if issubclass(cls, (BaseException, np.generic, np.ufunc, np.dtype)):
        return True
    return is_listed(module, top_level_name) or (module == "builtins" and top_level_name.endswith("iterator"))


def is_unknown_container(value: object) -> bool:
    """Whether it keeps items where no guard can see them, as a data frame or a `memoryview` does."""
    cls: type = type(value)
    if cls is np.ndarray:
        return value.dtype == object  # type: ignore[attr-defined]
    return cls.__module__ != "builtins" and _has_unknown_items(cls) or cls is memoryview


@functools.lru_cache(maxsize=1024)
def _has_unknown_items(cls: type) -> bool:
    owners = [base for base in cls.__mro__ if not vars(base).keys().isdisjoint(["__len__", "__getitem__", "__iter__"])]
    if not owners or not is_library(owners[0].__module__) or issubclass(cls, (Iterator, np.generic, array.array)):
        return False
    is_tensorflows = owners[0].__module__.partition(".")[0] in (*TENSOR_LIBRARIES, "autoconvert", "wrapt")
    return not (is_tensorflows or is_listed(owners[0].__module__, owners[0].__name__))
