"""`ConversionError`, and how errors point at the user's line."""

from collections.abc import Callable

from .libraries import is_installed
from .locations import Location, own_location, raised_at, user_location


class ConversionError(Exception):
    """No graph can do what this program does eagerly. `docs/errors.md` explains each `kind`."""

    def __init__(
        self,
        cause: str,
        kind: str = "",
        fix: str = "",
        variable: str | None = None,
        location: Location | None = None,
        is_final: bool = False,
    ) -> None:
        super().__init__(cause)
        self.cause, self.kind, self.fix, self.variable = cause, kind, fix, variable
        self.location = own_location(place := location or user_location())
        self.is_in_library = is_installed(place.filename)
        #: Tracing again, with constants in place of inputs or a loop unrolled, would not help. Only then can
        #: the arm that holds the line become a check, and is a region's step certainly to blame.
        self.is_final = is_final
        #: The program builds something here, which later calls may well find done.
        self.is_first_use = False
        #: Only the calls that take a certain path need Python, and a check in the graph finds them.
        self.is_rare = False
        #: In a region, the step that needs Python, or the position of the argument that does.
        self.step: int | None = None
        self.argument: int | None = None

    def as_rare(self) -> ConversionError:
        self.is_rare = True
        return self

    def detached(self) -> ConversionError:
        """A copy that holds no frame, and so none of the user's objects."""
        copy = ConversionError(self.cause)
        vars(copy).update(vars(self))
        return copy

    filename = property(lambda self: self.location.filename)
    lineno = property(lambda self: self.location.lineno)
    text = property(lambda self: self.location.text)

    def __str__(self) -> str:
        return f"{self.cause} [{self.kind}]\n  {self.location}\n    {self.text}\n  Fix: {self.fix}"


def needs_value(what: str, location: Location | None = None, fix: str = "") -> ConversionError:
    return ConversionError(
        f"This line needs {what} in Python, but it is known only when the graph runs.",
        "needs-value",
        fix or "use TensorFlow ops on the tensor here, or return it and do this outside the converted function.",
        location=location,
    )


def needs_numpy(location: Location | None = None) -> ConversionError:
    fix = "drop `.numpy()`: conditions, `int()`, `float()` and `print()` work on the tensor itself."
    refusal = needs_value("a tensor's value", location, fix)
    refusal.is_final = True
    return refusal


def frozen(source: str) -> ConversionError:
    return ConversionError(
        f"The value of `{source}` would be frozen into the graph, and every call would get the same one.",
        "frozen-value",
        "pass the value in as an argument, or use `tf.random`, `tf.timestamp` or a `tf.data` iterator.",
        is_final=True,
    )


def built_once(cause: str, fix: str) -> ConversionError:
    refusal = ConversionError(cause, "eager-only", fix, is_final=True)
    refusal.is_first_use = True
    return refusal


def rejected(error: BaseException) -> ConversionError:
    """For an error that may come only from tracing. Running the line eagerly shows whether it does."""
    summary = next(filter(None, map(str.strip, str(error).splitlines())), "")
    refusal = ConversionError(
        f"This line fails in a graph, with {type(error).__name__}: {summary:.200}",
        "eager-only",
        "if it works eagerly, move it out of the converted function.",
        location=raised_at(error),
    )
    refusal.__cause__ = error
    return refusal


def cannot_store_in_array() -> ConversionError:
    fix = "collect the values in a list and `tf.stack` it, or use `tf.tensor_scatter_nd_update`."
    return needs_value("a tensor's value, to store it in a NumPy array,", fix=fix)


def too_deep(location: Location | None = None) -> ConversionError:
    return ConversionError(
        "Calls or staged blocks nest too deeply. A graph cannot recurse to a depth that a tensor decides.",
        "too-deep",
        "write the recursion as a loop, with a list as its stack, or bound it by a Python number.",
        location=location,
    )


def uninterrupted(action: Callable[[], None]) -> None:
    """Finish `action`, which can be repeated, before letting an interrupt through."""
    try:
        action()
    except KeyboardInterrupt:
        action()
        raise
