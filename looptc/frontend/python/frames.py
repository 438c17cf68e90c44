"""The locals of one running call, and its `if`, `for`, `while`, `break`, `continue` and `return`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from looptc.errors import explain
from looptc.frontend.flow.branches import as_condition, branch
from looptc.frontend.flow.jumps import JumpTarget, block
from looptc.frontend.flow.loops import Trip, loop
from looptc.frontend.flow.paths import Values
from looptc.frontend.flow.state import Rules
from looptc.frontend.python.sequences import Counted, as_counted
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.scalars import SymbolicBool
from looptc.symbolic.dims import Dim

_LOOP_RULES = Rules("before the loop", "later in it", promotes=True)
PATH_RULES = Rules("on one path", "on another", promotes=True)
_RESULT = "result"

UNBOUND = object()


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


@dataclass(frozen=True)
class _Loop:
    flow: Flow
    unsure: Sequence[str]
    end: JumpTarget
    exit: JumpTarget


def bound(value: Any, name: str) -> Any:
    """What reading a local gives."""
    if value is not UNBOUND and not isinstance(value, _PerhapsBound):
        return value
    builder = current().builder
    message = explain(f"the local variable `{name}` is read before it is assigned")
    if not isinstance(value, _PerhapsBound):
        raise builder.fail(UnboundLocalError, message)
    builder.fail_if((~value.is_bound.truth).node, UnboundLocalError, message)
    return value.value


class Frame:
    """`reader` is a closure over the locals, which gives access to their cells."""

    def __init__(self, reader: Callable[[], object]) -> None:
        self._cells = dict(zip(reader.__code__.co_freevars, reader.__closure__ or (), strict=True))
        self._loops: list[_Loop] = []
        self._end: JumpTarget | None = None

    def run(self, body: Callable[[], None]) -> Any:
        """Runs a function that can return from more than one place."""

        def whole(end: JumpTarget) -> Values:
            self._end = end
            body()
            return {_RESULT: None}

        return block(whole, Rules("at one `return`", "at another", promotes=True))[_RESULT]

    def return_value(self, value: Any) -> NoReturn:
        assert self._end is not None
        self._end.jump({_RESULT: value})

    def break_loop(self) -> NoReturn:
        inner = self._loops[-1]
        inner.exit.jump(self._values(inner.flow.after, inner.unsure))

    def continue_loop(self) -> NoReturn:
        inner = self._loops[-1]
        inner.end.jump(self._values(inner.flow.head, inner.unsure))

    def branch(self, flow: Flow, test: Any, body: Callable[[], None], otherwise: Callable[[], None]) -> None:
        condition = as_condition(test)
        if not isinstance(condition, SymbolicBool):
            return body() if condition else otherwise()
        before = {name: self._cells[name].cell_contents for name in flow.assigned}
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
        counted: Counted | None = as_counted(source)
        if counted is not None:
            bounds = counted.start, counted.stop
            self._loop(flow, label, bounds, lambda trip, unsure: body(counted.item(trip.counter)))
        elif has_jumps:
            self._unrolled(flow, source, body)
        else:
            for item in source:
                body(item)

    def repeat(self, flow: Flow, test: Callable[[], Any], body: Callable[[], None]) -> None:
        def one_trip(trip: Trip, unsure: Sequence[str]) -> None:
            trip.leave_unless(test(), self._values(flow.after, unsure))
            body()

        self._loop(flow, "trip", None, one_trip)

    def _loop(
        self,
        flow: Flow,
        label: str,
        bounds: tuple[Dim, Dim] | None,
        body: Callable[[Trip, Sequence[str]], None],
    ) -> None:
        unsure = self._unsure(flow.head)

        def one_trip(trip: Trip, values: Values) -> Values:
            self._set(flow, values)
            with self._inside(_Loop(flow, unsure, trip.end, trip.exit)):
                body(trip, unsure)
            return self._values(flow.head, unsure)

        self._set(flow, loop(label, bounds, self._values(flow.head, unsure), one_trip, _LOOP_RULES))

    def _unrolled(self, flow: Flow, items: Iterable[Any], body: Callable[[Any], None]) -> None:
        """A loop over Python's own objects, such as a tuple of offsets, which can still be left early."""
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

    @contextmanager
    def _inside(self, inner: _Loop) -> Iterator[None]:
        self._loops.append(inner)
        try:
            yield
        finally:
            self._loops.pop()

    def _unsure(self, names: Sequence[str]) -> list[str]:
        """The names that may not have been assigned yet. Whether they have is then a value of its own."""
        contents = {name: self._cells[name].cell_contents for name in names}
        return [name for name, value in contents.items() if value is UNBOUND or type(value) is _PerhapsBound]

    def _values(self, names: Sequence[str], unsure: Sequence[str]) -> Values:
        values = {}
        for name in names:
            value = self._cells[name].cell_contents
            is_bound: Any = value is not UNBOUND
            if type(value) is _PerhapsBound:
                value, is_bound = value.value, value.is_bound
            if value is not UNBOUND:
                values[name] = value
            if name in unsure:
                values[_flag(name)] = is_bound
        return values

    def _set(self, flow: Flow, values: Values) -> None:
        for name in flow.assigned:
            value, is_bound = values.get(name, UNBOUND), values.get(_flag(name), True)
            if value is not UNBOUND and is_bound is not True:
                value = UNBOUND if is_bound is False else _PerhapsBound(value, is_bound)
            self._cells[name].cell_contents = value


def _flag(name: str) -> str:
    return f"has_{name}?"
