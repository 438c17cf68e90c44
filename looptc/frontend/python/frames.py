"""The locals of one running call, and its `if`, `for`, `while`, `break`, `continue` and `return`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import count
from typing import Any, NoReturn

from looptc.errors import explain
from looptc.frontend.flow.branches import branch
from looptc.frontend.flow.jumps import JumpTarget, block
from looptc.frontend.flow.loops import Trip, loop, loop_after_first_trip
from looptc.frontend.flow.paths import Values
from looptc.frontend.flow.state import Rules
from looptc.frontend.python.changes import Ownership
from looptc.frontend.python.conditions import decided
from looptc.frontend.python.sequences import as_counted
from looptc.frontend.python.unrolling import Form, LoopForms, unrolled
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.scalars import SymbolicBool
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
    """The names that a statement assigns, and those of them that are read after it and in a next trip."""

    assigned: Sequence[str]
    after: Sequence[str]
    head: Sequence[str]
    line: int
    column: int


@dataclass(frozen=True)
class _Loop:
    flow: Flow
    unsure: Sequence[str]
    end: JumpTarget
    exit: JumpTarget


def bound(value: Any, name: str) -> Any:
    """What reading a local gives."""
    if value is not UNBOUND and type(value) is not _PerhapsBound:
        if hasattr(type(value), "__next__"):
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
    """`reader` is a closure over the locals, which gives access to their cells."""

    def __init__(self, reader: Callable[[], object]) -> None:
        self._cells = dict(zip(reader.__code__.co_freevars, reader.__closure__ or (), strict=True))
        self._file = reader.__code__.co_filename
        self._loops: list[_Loop] = []
        self._end: JumpTarget | None = None

    def run(self, body: Callable[[], None]) -> Any:
        """Runs a function that can return from more than one place."""

        def whole(end: JumpTarget) -> Values:
            self._end = end
            body()
            return {_RESULT: None}

        values = block(whole, Rules("at one `return`", "at another", promotes=True))
        return dict(values) if JUMP in values else values[_RESULT]

    def return_value(self, value: Any) -> NoReturn:
        assert self._end is not None
        self._end.jump(value if type(value) is _Outputs else {_RESULT: value})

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
        before = {name: self._held(name) for name in flow.assigned}
        unsure = self._unsure(flow.after)

        def side(run: Callable[[], None]) -> Values:
            for name, value in before.items():
                self._cells[name].cell_contents = value
            run()
            return self._values(flow.after, unsure)

        return self._set(flow, branch(condition, lambda: side(body), lambda: side(otherwise), PATH_RULES))

    def for_each(
        self, flow: Flow, source: Any, body: Callable[[Any], None], label: str, has_jumps: bool
    ) -> None:
        counted, forms = as_counted(source), current().part(LoopForms)
        if counted is not None:
            trips = current().shapes.example(normalise(counted.stop - counted.start))
            is_short = (
                trips is not None
                and trips <= forms.most_trips
                and not current().shapes.is_scoped(counted.start)
            )
            if not is_short or forms.form((self._file, flow.line, flow.column)) is not Form.UNROLLED:
                bounds = counted.start, counted.stop
                return self._loop(
                    flow, label, bounds, lambda trip, _: body(counted.item(trip.counter)), is_short
                )
        items = unrolled(source if counted is None else counted)
        if has_jumps:
            return self._unrolled(flow, items, body)
        for item in items:
            body(item)
        return None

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

        forms = current().part(LoopForms)
        if forms.form((self._file, flow.line, flow.column)) is Form.UNROLLED:
            self._unrolled(flow, unrolled(known_trips()), lambda _: body())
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
        unsure, site, counter = self._unsure(flow.head), (self._file, flow.line, flow.column), ""
        builder, forms = current().builder, current().part(LoopForms)

        def one_trip(trip: Trip, values: Values) -> Values:
            nonlocal counter
            counter = trip.end.scope.counter
            self._set(flow, values)
            with self._inside(_Loop(flow, unsure, trip.end, trip.exit)):
                body(trip, unsure)
            return self._values(flow.head, unsure)

        run, scope = loop if forms.form(site) is Form.KEPT else loop_after_first_trip, builder.scope
        before = len(scope.entries)
        try:
            self._set(flow, run(label, bounds, self._values(flow.head, unsure), one_trip, _LOOP_RULES))
        except Exception as error:
            forms.blame(error, site, counter, can_unroll)
            raise
        if can_unroll and bounds:
            forms.consider(site, [x for x in scope.statements(before) if isinstance(x, ForRange)])

    def _unrolled(self, flow: Flow, items: Iterable[Any], body: Callable[[Any], None]) -> None:
        """A loop that Python runs while tracing, which can still be left early."""
        unsure = self._unsure(flow.head)

        def whole(exit_target: JumpTarget) -> Values:
            for item in items:

                def one_trip(end: JumpTarget, item: Any = item) -> Values:
                    with self._inside(_Loop(flow, unsure, end, exit_target)):
                        body(item)
                    return self._values(flow.head, unsure)

                self._set(flow, block(one_trip, PATH_RULES))
            return self._values(flow.after, unsure)

        self._set(flow, block(whole, PATH_RULES))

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

    def _set(self, flow: Flow, values: Values) -> None:
        for name in flow.assigned:
            value, is_bound = values.get(name, UNBOUND), values.get(bound_key(name), True)
            if value is not UNBOUND and is_bound is not True:
                value = UNBOUND if is_bound is False else _PerhapsBound(value, is_bound)
            self._cells[name].cell_contents = value


def result_key(jump: int) -> str:
    return f"result{jump}?"


def bound_key(name: str) -> str:
    return f"has_{name}?"
