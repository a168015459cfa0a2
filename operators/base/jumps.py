"""The ways to leave a block early. An exception of the user's is one more."""

from .values import Choice, Missing

#: How a block has ended: None if it ran to its end, a jump or an exception, a choice of those, or `DEAD`.
type Exit = BaseException | Choice | Missing | None


class Jump(BaseException):
    """Unwinds to the operator that it is meant for. No handler of the user's ever sees one."""


class Break(Jump):
    pass


class Continue(Jump):
    pass


class Return(Jump):
    def __init__(self, value: object = None) -> None:
        super().__init__(value)


class Escape(Jump):
    """Carries a consumer's jump, `args[1]`, out through the generator that feeds it, to the loop `args[0]`."""


class Unwind(Jump):
    """Every path has jumped, but how is not known while tracing: `args[0]` is a `Choice` of jumps, or `DEAD`."""
