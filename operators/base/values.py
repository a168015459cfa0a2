"""Stand-ins that keep a Python value's meaning while a graph decides it. `arithmetic` gives them their operators."""

import enum
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import tensorflow as tf

from .errors import ConversionError, needs_value
from .tf_private import Tensor


class Missing(enum.Enum):
    #: What an empty slot holds.
    UNBOUND = "unbound"
    #: A value that nothing will look at, since its path has failed or left.
    DEAD = "dead"
    #: What a region gives for a variable that it has not assigned.
    UNCHANGED = "unchanged"


UNBOUND, DEAD, UNCHANGED = Missing.UNBOUND, Missing.DEAD, Missing.UNCHANGED
DTYPES = {bool: tf.bool, int: tf.int64, float: tf.float64, str: tf.string}
#: An array of more bytes is too costly to compare, or to copy for a part of it, on each call.
LARGE_ARRAY = 2**18


class Staged:
    """Python gets a refusal wherever it asks a stand-in for its value."""

    __array_ufunc__ = None
    description = "a value"

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise needs_value(self.description)

    def __hash__(self) -> int:
        fix = "use a list, which `in` and `index` search, or `tf.unique`, `tf.math.bincount` or a `tf.lookup` table."
        raise needs_value("a member of a set or a key of a dict", fix=fix)

    if TYPE_CHECKING:

        def __and__(self, other: object) -> StagedScalar: ...
        def __rand__(self, other: object) -> StagedScalar: ...
        def __lt__(self, other: object) -> StagedScalar: ...
    else:
        __bool__ = __index__ = __int__ = __float__ = __len__ = __iter__ = __array__ = _refuse
        __contains__ = __getitem__ = __call__ = __round__ = _refuse

    def __repr__(self) -> str:
        """For loggers and debuggers. The user's own formatting goes through `text`."""
        return f"<{self.description}, known when the graph runs>"

    def __format__(self, specification: str) -> str:
        self._refuse()

    def __copy__(self) -> Staged:
        return self

    def __deepcopy__(self, memo: dict) -> Staged:
        return self


class Compound(Staged):
    """An immutable stand-in whose attributes are other values, and which crosses a graph's edge as they do."""

    def concrete(self) -> Any:
        """The Python value, once the attributes are plain."""
        raise NotImplementedError


class StagedScalar(Staged):
    """A Python bool, int, float or str. It has 64 bits alone, and takes the dtype of a tensor that it meets."""

    def __init__(self, tensor: Tensor, kind: type, narrow: bool = False) -> None:
        self.tensor, self.kind = tensor, kind
        #: Known to fit in 32 bits.
        self.narrow = narrow
        #: For a test of a `Choice`: its selector, and the codes for which the test holds and fails.
        self.implies: tuple[Selector, list[int], list[int]] | None = None
        self.description = f"the value of {'an' if kind is int else 'a'} {kind.__name__}"


class Selector:
    """A number that the graph decides, and on which any number of choices may hang."""

    def __init__(self, index: Tensor) -> None:
        self.index = index
        #: What it can be in the arms that are open, if they have tested it.
        self.allowed: Container[int] | None = None


class Choice(Staged):
    """One of several values that share no type, such as `None` and a tensor: `options[selector.index]`."""

    description = "a value that a tensor chooses"

    def __init__(self, selector: Selector, options: dict[int, object]) -> None:
        self.selector, self._options = selector, options

    @property
    def options(self) -> dict[int, Any]:
        """In the arm of `best is None`, `best` has the options that agree with the test."""
        if (allowed := self.selector.allowed) is None:
            return self._options
        return {code: option for code, option in self._options.items() if code in allowed} or self._options

    def keeping(self, wanted: Callable[[object], bool]) -> Any:
        """This value, on the paths where it is one of those wanted."""
        return choice_of(self.selector, {code: option for code, option in self.options.items() if wanted(option)})


class StagedItems(Staged):
    """A run of list items whose number a tensor decides. It sits inside the user's own list, so aliases see it."""

    description = "the items of a list"

    def __init__(self, element: Any, length: Tensor, columns: list[Tensor]) -> None:
        #: The `Form` of an item, and a tensor list for each of that form's tensors.
        self.element, self.length, self.columns = element, length, columns


class StagedArray(Staged):
    """A NumPy array, or with `is_scalar` a NumPy scalar. A view shares its memory with another array."""

    description = "a NumPy array"

    def __init__(self, tensor: Tensor, is_scalar: bool, is_view: bool = False) -> None:
        self.tensor, self.is_scalar, self.is_view = tensor, is_scalar, is_view
        self.dtype = np.dtype(tensor.dtype.as_numpy_dtype)

    def refusal(self) -> ConversionError:
        """A small array may well be a constant, such as a shape."""
        refusal = needs_value(self.description, fix="use TensorFlow ops, or do this before the call.")
        refusal.is_final = not (self.is_scalar or (self.dtype.kind == "i" and self.tensor.shape.rank == 1))
        return refusal

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise self.refusal()

    __array__ = __copy__ = __deepcopy__ = _refuse


def choice_of(selector: Selector, options: dict[int, object]) -> Any:
    first = next(iter(options.values()), DEAD)
    return first if all(option is first for option in options.values()) else Choice(selector, options)


def options_of(value: object) -> list[Any]:
    return list(value.options.values()) if type(value) is Choice else [] if value is DEAD else [value]


def map_options(value: object, function: Callable[[Any], object]) -> Any:
    """Replace each of the values that `value` may be. `function` must build no ops."""
    if type(value) is not Choice:
        return value if value is DEAD else function(value)
    options = {code: function(option) for code, option in value.options.items()}
    return choice_of(value.selector, {code: option for code, option in options.items() if option is not DEAD})


def narrowed(value: object) -> Any:
    """`value`, less the options that the enclosing arms have ruled out."""
    return map_options(value, lambda option: option)


def is_choice_of_constants(value: object) -> bool:
    return type(value) is Choice and all(option is None or type(option) in DTYPES for option in value.options.values())


def is_bound(value: object) -> bool | StagedScalar:
    return holds(value, lambda option: option is not UNBOUND)


def has_unsure_keys(value: object) -> bool:
    """Whether `value` is a dict that has some of its keys on some paths only."""
    choices = (item for item in value.values() if type(item) is Choice) if isinstance(value, dict) else ()
    return any(option is UNBOUND for choice in choices for option in choice.options.values())


def possible_keys(mapping: dict) -> list[object]:
    return list(mapping)


def refuse(what: str) -> NoReturn:
    """For the prelude, whose own `raise` would be the program's."""
    raise needs_value(what)


def is_known_to_be(one: object, other: object) -> bool:
    return one is other


def holds(value: object, test: Callable[[Any], bool]) -> bool | StagedScalar:
    """Whether `test` holds for whichever option `value` turns out to be."""
    if type(value) is not Choice:
        return value is not DEAD and test(value)
    index, passing = value.selector.index, [code for code, option in value.options.items() if test(option)]
    failing = [code for code in value.options if code not in passing]
    if not (passing and failing):
        return bool(passing)
    if len(failing) == 1:
        result = StagedScalar(tf.not_equal(index, *failing), bool)
    elif len(passing) == 1:
        result = StagedScalar(tf.equal(index, *passing), bool)
    else:
        result = StagedScalar(tf.reduce_any(tf.equal(index, passing)), bool)
    result.implies = value.selector, passing, failing
    return result


def scalar_kind(value: Any) -> type | None:
    """bool, int, float or str, for a Python value or a staged one."""
    kind = type(value)
    if kind is StagedScalar:
        return value.kind
    return kind if kind in DTYPES else float if kind is np.float64 else None


def staged_scalar(value: Any) -> StagedScalar:
    if type(value) is StagedScalar:
        return value
    kind = scalar_kind(value)
    assert kind is not None
    if kind is int and abs(value) >= 2**63:
        raise overflow("64")
    return StagedScalar(tf.constant(value, DTYPES[kind]), kind, is_narrow(value))


def staged_int(tensor: Tensor) -> StagedScalar:
    return StagedScalar(tf.cast(tensor, tf.int64), int, narrow=tensor.dtype.size <= 4 and tensor.dtype != tf.uint32)


def is_narrow(value: object) -> bool:
    return value.narrow if type(value) is StagedScalar else type(value) is int and abs(value) < 2**31


def overflow(bits: str) -> ConversionError:
    return ConversionError(
        f"A Python int outgrows the {bits} bits that it has here in the graph.",
        "overflow",
        "keep it smaller, with `%` for instance, or start it as a tensor of the dtype that you want.",
    )
