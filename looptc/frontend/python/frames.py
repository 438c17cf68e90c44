"""The locals of one running call, and its `if`, `for`, `while`, `break`, `continue` and `return`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from itertools import count
from types import FunctionType, MethodType
from typing import Any, NoReturn

from looptc.errors import explain
from looptc.frontend.flow.branches import branch
from looptc.frontend.flow.catching import Handlers, failures_jump, handling
from looptc.frontend.flow.counted import Counted
from looptc.frontend.flow.jumps import JumpTarget, block
from looptc.frontend.flow.loops import Trip, loop, loop_after_first_trip
from looptc.frontend.flow.optional import present
from looptc.frontend.flow.paths import Values
from looptc.frontend.flow.state import Rules
from looptc.frontend.python.changes import Ownership
from looptc.frontend.python.conditions import decided
from looptc.frontend.python.sequences import as_counted, is_left_to_python
from looptc.frontend.python.syntax import FRAME, LOOPED, NEXT_BLOCK
from looptc.frontend.python.unrolling import Form, LoopForms, LoopSite, unrolled
from looptc.frontend.python.yielding import Consumer, Generated, can_inline
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import call_site
from looptc.frontend.tracer.scalars import SymbolicBool
from looptc.frontend.tracer.stand_ins import real_object
from looptc.graph.statements import ForRange
from looptc.symbolic.dims import Dim, normalise

_LOOP_RULES = Rules("before the loop", "later in it", promotes=True)
PATH_RULES = Rules("on one path", "on another", promotes=True)
_RESULT = "result"

# A region's result says by this key how the region was left.
JUMP = "<jump>"


class _Unbound(Enum):
    UNBOUND = auto()


UNBOUND = _Unbound.UNBOUND


class _Outputs(dict[str, Any]):
    """A region's values at one of its ends. Those of different ends need not be alike."""


@dataclass(frozen=True)
class _PerhapsBound:
    """What a local holds if only some paths have assigned it."""

    value: Any
    is_bound: SymbolicBool


@dataclass(frozen=True)
class Flow:
    """The names that a statement assigns, and those of them that are read after it and in a next trip.

    It `is_watched` if a closure may read one of them. A comprehension's loop `is_implicit`.
    """

    assigned: Sequence[str]
    after: Sequence[str]
    head: Sequence[str]
    line: int
    column: int
    is_watched: bool
    is_implicit: bool
    yields: bool


@dataclass(frozen=True)
class _Loop:
    flow: Flow
    unsure: Sequence[str]
    end: JumpTarget
    exit: JumpTarget


def bound(value: Any, name: str) -> Any:
    """What reading a local gives."""
    return present(bound_or_none(value, name))


def bound_or_none(value: Any, name: str) -> Any:
    if value is not UNBOUND and type(value) is not _PerhapsBound:
        if hasattr(type(value), "__next__") and type(value) is not Generated:
            # To use an iterator is to change it.
            current().part(Ownership).require_own(value)
        return value
    builder = current().builder
    message = explain(f"cannot access local variable {name!r} where it is not associated with a value")
    if not isinstance(value, _PerhapsBound):
        raise builder.fail(UnboundLocalError, message)
    builder.fail_if((~value.is_bound.truth).node, UnboundLocalError, message)
    return value.value


class Frame:
    """`reader` is a closure over the locals, which gives access to their cells.

    A generator's has a `consumer`, whose locals are its *guests* in each statement that yields.
    """

    def __init__(self, reader: Callable[[], object], consumer: Consumer | None = None) -> None:
        self._cells = dict(zip(reader.__code__.co_freevars, reader.__closure__ or (), strict=True))
        self._file, self._is_routine = reader.__code__.co_filename, hasattr(reader.__globals__, "is_trusted")
        self._loops: list[_Loop] = []
        self._end: JumpTarget | None = None
        self._may_give_none, current().takes_none = current().takes_none, False
        self._is_outermost, current().is_starting = current().is_starting and self._may_give_none, False
        self._consumer, self._guests, self._unsure_guests = consumer, list[str](), list[str]()
        for name, cell in consumer.cells.items() if consumer else ():
            while name in self._cells or name == _RESULT:
                name += "_"
            self._cells[name] = cell
            self._guests.append(name)

    def run(self, body: Callable[[], None]) -> Any:
        """Runs a function that can return from more than one place."""

        def whole(end: JumpTarget) -> Values:
            self._end = end
            body()
            return self._leaving(None)

        self._unsure_guests = self._unsure(self._guests)
        values = block(whole, Rules("at one `return`", "at another", promotes=True))
        self._set(self._guests, values)
        return dict(values) if JUMP in values else self.result(values[_RESULT])

    def result(self, value: Any) -> Any:
        return value if self._may_give_none else present(value)

    def results(self, *values: Any) -> tuple[Any, ...]:
        """`return a, b`. Only the trace itself looks into a tuple for what is None on some paths."""
        return values if self._is_outermost else tuple(map(present, values))

    def return_value(self, value: Any) -> NoReturn:
        assert self._end is not None
        self._end.jump(value if type(value) is _Outputs else self._leaving(value))

    def _leaving(self, result: Any) -> Values:
        return {_RESULT: result, **self._values(self._guests, self._unsure_guests)}

    def emit(self, item: Any) -> None:
        """`yield item`."""
        assert self._consumer is not None
        self._consumer.body(item)

    def _with_guests(self, flow: Flow) -> Flow:
        if not (flow.yields and self._guests):
            return flow
        assigned, after, head = ((*x, *self._guests) for x in (flow.assigned, flow.after, flow.head))
        return replace(flow, assigned=assigned, after=after, head=head)

    def _site(self, flow: Flow) -> LoopSite:
        """What is learnt of a routine's loop holds for one caller only."""
        return self._file, flow.line, flow.column, self._is_routine and call_site()

    def outputs(self, jump: int, names: Sequence[str], result: Any) -> dict[str, Any]:
        values = {JUMP: jump, result_key(jump): result, **self._values(names, names)}
        return values if self._end is None else _Outputs(values)

    def break_loop(self) -> NoReturn:
        inner = self._loops[-1]
        inner.exit.jump(self._values(inner.flow.after, inner.unsure))

    def continue_loop(self) -> NoReturn:
        inner = self._loops[-1]
        inner.end.jump(self._values(inner.flow.head, inner.unsure))

    def branch(self, flow: Flow, test: Any, body: Callable[[], None], otherwise: Callable[[], None]) -> None:
        condition = decided(test)
        if not isinstance(condition, SymbolicBool):
            return body() if condition else otherwise()
        flow = self._with_guests(flow)
        before = {name: self._held(name) for name in flow.assigned}
        unsure = self._unsure(flow.after)

        def side(run: Callable[[], None]) -> Values:
            for name, value in before.items():
                self._cells[name].cell_contents = value
            run()
            return self._values(flow.after, unsure)

        return self._set(
            flow.assigned, branch(condition, lambda: side(body), lambda: side(otherwise), PATH_RULES)
        )

    def attempt(self, flow: Flow, body: Callable[[], None], flag: str, errors: Callable[[], Any]) -> None:
        """The body of a `try`. The local `flag` gets the number of the handler that must run."""
        kinds, unsure = _error_classes(errors), self._unsure(flow.after)
        if kinds is None:
            current().catches = True
            return body()
        if not failures_jump():
            with handling(Handlers(kinds, None)):
                return body()

        def whole(end: JumpTarget) -> Values:
            with handling(Handlers(kinds, lambda k: end.jump({**self._values(flow.after, unsure), flag: k}))):
                body()
            return self._values(flow.after, unsure)

        return self._set(flow.assigned, block(whole, PATH_RULES))

    def for_each(
        self, flow: Flow, source: Any, body: Callable[[Any], None], label: str, has_jumps: bool
    ) -> None:
        flow, forms = self._with_guests(flow), current().part(LoopForms)
        if can_inline(source) and not flow.is_watched:
            cells, feed = {name: self._cells[name] for name in flow.head}, source.inlined()
            return self._unrolled(flow, lambda each: feed(Consumer(each, cells)), body)
        if (counted := as_counted(source)) is not None:
            trips = current().shapes.example(normalise(counted.stop - counted.start))
            is_short = (
                trips is not None
                and trips <= forms.most_trips
                and not current().shapes.is_scoped(counted.start)
            )
            is_unrolled = is_short and forms.form(self._site(flow)) is Form.UNROLLED
            if not (is_unrolled or (flow.is_implicit and is_left_to_python(counted))):
                return self._counted(flow, label, counted, body, is_short)
        items = unrolled(source if counted is None else counted)
        if has_jumps:
            return self._unrolled(flow, partial(_for_each, items), body)
        return _for_each(items, body)

    def _counted(
        self, flow: Flow, label: str, counted: Counted, body: Callable[[Any], None], can_unroll: bool
    ) -> None:
        def one_trip(trip: Trip, unsure: Sequence[str]) -> None:
            if counted.goes_on:
                trip.leave_unless(counted.goes_on(trip.counter), self._values(flow.after, unsure))
            body(counted.item(trip.counter))

        self._loop(
            flow, label, None if counted.goes_on else (counted.start, counted.stop), one_trip, can_unroll
        )

    def repeat(self, flow: Flow, test: Callable[[], Any], body: Callable[[], None]) -> None:
        def one_trip(trip: Trip, unsure: Sequence[str]) -> None:
            trip.leave_unless(test(), self._values(flow.after, unsure))
            body()

        def known_trips() -> Iterator[None]:
            """Those that Python can decide on. A compiled loop makes the rest."""
            scope = current().builder.scope
            for number in count():
                # After a `break` that data decides, there is no telling when the trips would end.
                is_sure = current().builder.scope.is_conditional == scope.is_conditional
                if (
                    number > forms.most_trips
                    or not is_sure
                    or isinstance(goes_on := decided(test()), SymbolicBool)
                ):
                    self._loop(flow, "trip", None, one_trip, can_unroll=False)
                    return
                if not goes_on:
                    return
                yield

        flow, forms = self._with_guests(flow), current().part(LoopForms)
        if forms.form(self._site(flow)) is Form.UNROLLED:
            self._unrolled(flow, partial(_for_each, unrolled(known_trips())), lambda _: body())
        else:
            self._loop(flow, "trip", None, one_trip, can_unroll=True)

    def _loop(
        self,
        flow: Flow,
        label: str,
        bounds: tuple[Dim, Dim] | None,
        body: Callable[[Trip, Sequence[str]], None],
        can_unroll: bool,
    ) -> None:
        unsure, site, counter = self._unsure(flow.head), self._site(flow), ""
        builder, forms = current().builder, current().part(LoopForms)

        def one_trip(trip: Trip, values: Values) -> Values:
            nonlocal counter
            counter = trip.end.scope.counter
            self._set(flow.assigned, values)
            with self._inside(_Loop(flow, unsure, trip.end, trip.exit)):
                body(trip, unsure)
            return self._values(flow.head, unsure)

        run, scope = loop if forms.form(site) is Form.KEPT else loop_after_first_trip, builder.scope
        before = len(scope.entries)
        try:
            self._set(
                flow.assigned, run(label, bounds, self._values(flow.head, unsure), one_trip, _LOOP_RULES)
            )
        except Exception as error:
            forms.blame(error, site, counter, can_unroll)
            raise
        if can_unroll and bounds:
            forms.consider(site, [x for x in scope.statements(before) if isinstance(x, ForRange)])

    def _unrolled(self, flow: Flow, drive: Callable[[Any], None], body: Callable[[Any], None]) -> None:
        """A loop whose trips `drive` makes while tracing, and which can still be left early."""
        unsure = self._unsure(flow.head)

        def whole(exit_target: JumpTarget) -> Values:
            def one_trip(item: Any, end: JumpTarget) -> Values:
                with self._inside(_Loop(flow, unsure, end, exit_target)):
                    body(item)
                return self._values(flow.head, unsure)

            drive(lambda item: self._set(flow.assigned, block(partial(one_trip, item), PATH_RULES)))
            return self._values(flow.after, unsure)

        self._set(flow.assigned, block(whole, PATH_RULES))

    def _held(self, name: str) -> Any:
        with suppress(ValueError):  # The end of an `except` clause has emptied the cell.
            return self._cells[name].cell_contents
        return UNBOUND

    @contextmanager
    def _inside(self, inner: _Loop) -> Iterator[None]:
        self._loops.append(inner)
        try:
            yield
        finally:
            self._loops.pop()

    def _unsure(self, names: Sequence[str]) -> list[str]:
        """The names that may not have been assigned yet. Whether they have is then a value of its own."""
        if NEXT_BLOCK in self._cells:
            return []  # A recursion becomes a loop only if no local can be read before it is set.
        contents = {name: self._held(name) for name in names}
        return [name for name, value in contents.items() if value is UNBOUND or type(value) is _PerhapsBound]

    def _values(self, names: Sequence[str], unsure: Sequence[str]) -> Values:
        values = {}
        for name in names:
            value = self._held(name)
            is_bound: Any = value is not UNBOUND
            if type(value) is _PerhapsBound:
                value, is_bound = value.value, value.is_bound
            if value is not UNBOUND:
                values[name] = value
            if name in unsure:
                values[bound_key(name)] = is_bound
        return values

    def _set(self, names: Sequence[str], values: Values) -> None:
        for name in names:
            value, is_bound = values.get(name, UNBOUND), values.get(bound_key(name), True)
            if value is not UNBOUND and is_bound is not True:
                value = UNBOUND if is_bound is False else _PerhapsBound(value, is_bound)
            self._cells[name].cell_contents = value


def taking_none(function: Any) -> Any:
    """The callee of a call whose result is tested, returned or assigned."""
    inner = function.__func__ if type(function) is MethodType else function
    if type(inner) is not FunctionType:
        return function
    names = inner.__code__.co_varnames + inner.__code__.co_cellvars
    if FRAME not in names and LOOPED not in names and not hasattr(inner, "passes_none"):
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        current().takes_none = True
        try:
            return function(*args, **kwargs)
        finally:
            current().takes_none = False

    return call


def _error_classes(errors: Callable[[], Any]) -> list[tuple[type, ...]] | None:
    """Python looks at them only after an error, so one that is amiss is no fault yet."""
    with suppress(NameError, AttributeError):
        found = [tuple(map(real_object, x if type(x) is tuple else [x])) for x in errors()]
        if all(issubclass(type(x), type) for kinds in found for x in kinds):
            return found
    return None


def _for_each(items: Iterable[Any], body: Callable[[Any], None]) -> None:
    for item in items:
        body(item)


def result_key(jump: int) -> str:
    return f"result{jump}?"


def bound_key(name: str) -> str:
    return f"has_{name}?"
