"""The lazy iterators of converted code: generators, generator expressions, `map`, `filter`, `zip` and their like."""

import dataclasses
import dis
import functools
import itertools
import operator
import traceback
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from .base.errors import ConversionError
from .base.jumps import Escape, Exit
from .base.libraries import is_converted_code, is_users_frame
from .base.locations import user_location
from .base.values import Choice, map_options, options_of
from .conditionals import not_
from .datatypes import lists
from .datatypes.cursors import Counting, Cursor, OverPython, Zipped, cursor_for
from .datatypes.truth import python_bool, truth
from .iteration import Body, Stream, drive, each_item, run_body, walk
from .staging.blocks import Variables
from .staging.branches import branch, raise_if, resume, run_block
from .staging.choices import on_each_option
from .staging.forms import Struct
from .state import heap
from .state.heap import Machinery
from .state.slots import box
from .state.tracer import active, current


def collect(source: object) -> list:
    """`list(source)`."""
    tracer = active()
    if isinstance(source, lists.SEQUENCES):
        tracer.read_contents(source)
        return list(source)
    items: list = []
    each_item(source, lambda item: lists.append(items, item))
    return items


def collect_by_cases(source: object) -> Any:
    """As `collect`. Gradients that are filtered for None give a fixed list in each case, as optimisers need."""
    tracer = active()
    reached = heap.explore([source], {}, tracer.outside).values() if tracer.tapes.selectors else ()
    choices = {id(it.selector): it for it in reached if type(it) is Choice and it.selector in tracer.tapes.selectors}
    # Dicts with different keys are never merged.
    keys = itertools.count()
    cases = on_each_option(list(choices.values()), lambda *chosen: {next(keys): collect(source)})
    return map_options(cases, lambda case: next(iter(case.values())))


def any_cursor(source: object) -> Cursor:
    source = collect(source) if type(source) is Choice else active().iterable(source)
    return source.cursor() if isinstance(source, Stream) else cursor_for(source)


def python_iterable(source: object) -> Any:
    """The iterable of a loop that cannot be staged."""
    if current.tracer is None or isinstance(source, Stream):
        return source
    cursor = any_cursor(source)
    return _pulled(cursor.unrolled() or cursor)


def _pulled(cursor: Cursor) -> Iterator[Any]:
    while python_bool(cursor.more()):
        yield cursor.take()


class Lazy(Stream):
    """Pushes its items if a loop gets it untouched. Otherwise it is the iterator that Python would have made."""

    def __init__(
        self,
        pushing: Callable[[Body, Variables, int], Any],
        pulling: Callable[[], Iterator[Any]],
        site: Hashable = None,
    ) -> None:
        self._pushing, self._pulling = pushing, pulling
        self._site = site or user_location()
        self._iterator: Iterator[Any] | None = None
        self._was_pushed = box(False)

    def _pulled(self) -> Any:
        if self._was_pushed.get() is not False:
            active().hints.pulled.learn(self._site)
            raise ConversionError(
                "This iterator is used again after a staged loop has consumed it.",
                "unstageable-state",
                "make a list of it first, or create it anew for each loop.",
            )
        if current.tracer:
            current.tracer.advance(self)
        self._iterator = self._iterator or self._pulling()
        return self._iterator

    def __next__(self) -> Any:
        return next(self._pulled())

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("send", "throw", "close", "gi_")):
            raise AttributeError(name)
        if name in ("send", "throw", "close"):
            return lambda *args: getattr(self._pulled(), name)(*args)
        return getattr(self._pulled(), name)

    def can_push(self) -> bool:
        tracer = active()
        is_fresh = self._iterator is None and self._was_pushed.get() is False and not tracer.is_outside(self)
        return is_fresh and self._site not in tracer.hints.pulled

    def push(self, body: Body, variables: Variables, unroll: int) -> Exit:
        if not self.can_push():
            return walk(OverPython(self), body, variables)
        active().merge(self._was_pushed, True)
        return self._pushing(body, variables, unroll)


class Walked(Stream):
    """A stream over a cursor, whose position is a slot. So it can be left and resumed under tensor conditions."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor

    def cursor(self) -> Cursor:
        return self._cursor

    def push(self, body: Body, variables: Variables, unroll: int) -> Exit:
        return walk(self._cursor, body, variables, unroll)

    def __next__(self) -> Any:
        cursor = self._cursor.unrolled() or self._cursor
        if not python_bool(cursor.more()):
            raise StopIteration
        return cursor.take()


def transformed(
    source: object, wrap: Callable[[Body], Body], pulling: Callable[[Iterator[Any]], Iterator[Any]]
) -> Lazy:
    """A stream whose loop is that of `source`, with its body wrapped."""
    return Lazy(
        lambda body, variables, unroll: drive(source, wrap(body), variables, unroll),
        lambda: pulling(iter(python_iterable(source))),
    )


def mapped(apply: Callable[[Any], Any], source: object) -> Lazy:
    return transformed(source, lambda body: lambda item: body(apply(item)), functools.partial(map, apply))


def filtered(test: Callable[[Any], Any], source: object) -> Lazy:
    def wrap(body: Body) -> Body:
        return lambda item: branch(truth(test(item)), lambda: body(item), lambda: None)

    return transformed(source, wrap, functools.partial(filter, lambda item: python_bool(test(item))))


def enumerate_(iterable: Any, start: Any = 0) -> Stream:
    if not isinstance(iterable, Lazy):
        return Walked(Zipped([Counting(start, None), any_cursor(iterable)]))
    count = Counting(start, None)
    return transformed(
        iterable, lambda body: lambda item: body((count.take(), item)), lambda items: enumerate(items, start)
    )


def zip_(*sources: object, strict: bool = False) -> Stream:
    """An iterator that is given twice has to be asked for one item at a time."""
    ids = [id(source) for source in sources if isinstance(source, Walked)]
    cursors = [OverPython(source) if ids.count(id(source)) > 1 else any_cursor(source) for source in sources]
    return Walked(Zipped(cursors, strict))


def transposed(items: list) -> Stream:
    """`zip(*items)`, for a list of tuples whose length a tensor decides."""
    element = lists.as_rows(items).element
    if not isinstance(element, Struct):
        raise lists.unsupported("`zip(*items)` on items that are not tuples of one length")
    columns = [tuple(collect(mapped(operator.itemgetter(at), items))) for at in range(len(element.children))]
    raise_if(not_(items), lambda: ValueError("not enough values to unpack: zip(*items) of an empty list"))
    return Walked(cursor_for(columns))


def flattened(sources: object) -> Lazy:
    def pushing(body: Body, variables: Variables, unroll: int) -> Exit:
        inner = dataclasses.replace(variables, sees_break=True)
        return drive(sources, lambda source: resume(drive(source, body, inner, unroll)), variables, unroll)

    return Lazy(pushing, lambda: itertools.chain.from_iterable(map(python_iterable, python_iterable(sources))))


def islice(source: Any, *bounds: Any) -> Lazy:
    span = slice(*bounds)
    start, stop, step = 0 if span.start is None else span.start, span.stop, 1 if span.step is None else span.step
    skips = span.start is not None or span.step is not None

    def pushing(body: Body, variables: Variables, unroll: int) -> Exit:
        count, token = Counting(0, None), Token()

        def take(item: object) -> None:
            at = count.take()
            is_wanted = not skips or truth((at >= start) & ((at - start) % step == 0))
            resume(branch(is_wanted, lambda: run_body(lambda: body(item), variables), lambda: None))
            if stop is not None:
                branch(truth(at + 1 >= stop), token.leave, lambda: None)

        is_wanted = stop is None or truth(stop > 0)
        return branch(is_wanted, lambda: token.land(drive(source, take, variables, unroll)), lambda: None, variables)

    return Lazy(pushing, lambda: itertools.islice(python_iterable(source), *bounds))


class Token(Machinery):
    """Identifies the consumer that an `Escape` is meant for."""

    def leave(self) -> None:
        raise Escape(self, None)

    def wrap(self, jump: Exit) -> Exit:
        return map_options(jump, lambda option: option if option is None else Escape(self, option))

    def land(self, jump: Exit) -> Exit:
        return map_options(
            jump, lambda option: option.args[1] if type(option) is Escape and option.args[0] is self else option
        )


def _as_it_leaves_a_generator(jump: Exit) -> Exit:
    if not isinstance(jump, StopIteration):
        return jump
    error = RuntimeError("generator raised StopIteration").with_traceback(jump.__traceback__)
    error.__cause__ = jump
    return error


class Generator(Lazy):
    """A call of a generator function. `pushing_form(sink)` runs its body, calling `sink` where it yields."""

    def __init__(
        self, code: types.CodeType, pushing_form: Callable[[Body], Any], pulling: Callable[[], Iterator[Any]]
    ) -> None:
        super().__init__(self._push, pulling, code)
        self._pushing_form, self._code = pushing_form, code
        #: What its `return` gave, once it has been run.
        self.result: Any = None

    def _push(self, body: Body, variables: Variables, unroll: int) -> Exit:
        token = Token()
        jump = self.run(lambda item: resume(token.wrap(run_body(lambda: body(item), variables))), variables)
        if Escape in map(type, options_of(jump)) and self._cleans_up_later():
            cause = "A loop may leave this generator early, which then runs its handlers only when it is dropped."
            raise ConversionError(cause, "unstageable-state", "loop over the call itself.", is_final=True)
        return token.land(map_options(jump, _as_it_leaves_a_generator))

    def _cleans_up_later(self) -> bool:
        """A generator that a loop leaves early runs its `finally` only once no variable holds it."""
        has_handlers = any(step.opname == "PUSH_EXC_INFO" for step in dis.get_instructions(self._code))
        frames = (
            frame
            for frame, _ in traceback.walk_stack(None)
            if is_converted_code(frame.f_code) and is_users_frame(frame)
        )
        return has_handlers and any(value is self for frame in frames for value in frame.f_locals.values())

    def run(self, consume: Body, variables: Variables) -> Any:
        """Run the body as a block, with `consume` in its consumer's scope, and return the block's jump."""
        scopes = active().scopes
        consumer = scopes[-1]

        def sink(item: object) -> None:
            scopes.append(consumer)
            try:
                consume(item)
            finally:
                scopes.pop()

        jump, self.result = run_block(lambda: self._pushing_form(sink), variables)
        return jump
