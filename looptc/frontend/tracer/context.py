"""The state of the trace that is running in this thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

from looptc.errors import Location, TraceError, explain
from looptc.frontend.tracer.evaluation import Evaluator
from looptc.graph.nodes import Node, Variable
from looptc.graph.recorder import Recorder, Scope
from looptc.symbolic.dims import Dim
from looptc.symbolic.scoped import ScopedShapes

T = TypeVar("T")
Dispatch: TypeAlias = Callable[[Callable[..., Any], Sequence[Any], Mapping[str, Any]], Any]


class TraceContext:
    """`dispatch` traces a call of NumPy's. It is passed in, since it is written with the traced values."""

    def __init__(self, dispatch: Dispatch, strict_fp: bool) -> None:
        self.dispatch = dispatch
        self.strict_fp = strict_fp
        self.shapes = ScopedShapes()
        self.builder = Recorder(self.shapes)
        self.evaluator = Evaluator(self.shapes)
        # Integer nodes that are known to lie in [0, bound), and so need no check as subscripts.
        self.bounds: dict[Node, Dim] = {}
        # The node of each argument that is an array or a float, by its position.
        self.inputs: dict[int, Node] = {}
        # Whether the traced code may catch any error of the compiled code's, and else which it may.
        self.catches = False
        self.caught: set[type] = set()
        # Whether a call that the compiled code gives up on can be made again in Python.
        self.can_restart = False
        # Whether the code is meant for a CPU. Either kind of trace also runs on the other, if more slowly.
        self.is_for_cpu = True
        # Whether Python will run the function if it is refused.
        self.has_fallback = False
        # Whether a call that fails the guards compiles again. Otherwise the trace is a snapshot.
        self.is_variant = False
        # Whether the NumPy call that is being traced has data among its operands, so NumPy cannot make it.
        self.call_has_data = False
        # While the text of an error is made, it collects the values that the text could not show.
        self.unshown: list[object] | None = None
        # Where `.view(dtype)` has shown an array's bytes, which a conversion of byte order would change.
        self.byte_views: list[Location | None] = []
        # Whether a float holds a constant int that it cannot hold exactly, such as `sys.maxsize`.
        self.has_rounded_int = False
        self.has_swapped_constant = False
        self.recursive_branches = 0
        # Whether the function that is about to start may give a value that is None on some paths.
        self.takes_none = False
        # Whether no rewritten function has started yet.
        self.is_starting = True
        # How many sums of Python's ints have been let off a check by taking a large share of an int64.
        self.large_sums = 0
        # The variables that take values around loops and out of branches, and where each was made.
        self.carriers: dict[Variable, Scope] = {}
        # Tests of a library's settings that must hold at each call, and what each is about.
        self.conditions: dict[Callable[[], bool], str] = {}
        self._parts: dict[type, Any] = {}

    def part(self, kind: type[T]) -> T:
        """This trace's one object of a class from a layer above."""
        if kind not in self._parts:
            self._parts[kind] = kind()
        part: T = self._parts[kind]
        return part

    @contextmanager
    def none_passed_on(self) -> Iterator[None]:
        """Keeps `takes_none` for a later call, whose result is to be the caller's own."""
        kept, self.takes_none = self.takes_none, False
        yield
        self.takes_none = kept

    def provide(self, *parts: object) -> None:
        self._parts.update({type(part): part for part in parts})


RUNNING_TRACE: ContextVar[TraceContext | None] = ContextVar("looptc_trace", default=None)
# Every call asks this, so it is no function of Python's.
running_trace = RUNNING_TRACE.get


def is_tracing() -> bool:
    """Whether the caller is part of a function that is being traced."""
    return RUNNING_TRACE.get() is not None


def current() -> TraceContext:
    context = RUNNING_TRACE.get()
    if context is None:
        raise leak_error()
    return context


def leak_error() -> TraceError:
    return TraceError(
        explain(
            "a traced value is used outside the trace that made it",
            "Return the value from the compiled function, instead of keeping it in a global, a closure, "
            "an object or another thread.",
        )
    )


@contextmanager
def running(context: TraceContext) -> Iterator[None]:
    token = RUNNING_TRACE.set(context)
    try:
        yield
    finally:
        RUNNING_TRACE.reset(token)
