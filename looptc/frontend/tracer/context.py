"""The state of the trace that is running in this thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType
from typing import Any, TypeAlias, TypeVar

from looptc.errors import Location, TraceError, explain
from looptc.frontend.tracer.evaluation import Evaluator
from looptc.graph.nodes import Node, Variable
from looptc.graph.recorder import Recorder, Scope
from looptc.graph.statements import Verify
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
        # An ordered set, so that the first bad subscript in the source is the one reported.
        self.checks: dict[Node, None] = {}
        # Integer nodes that are known to lie in [0, bound), and so need no check as subscripts.
        self.bounds: dict[Node, Dim] = {}
        # The node of each argument that is an array or a float, by its position.
        self.inputs: dict[int, Node] = {}
        # Whether the running code is part of an `lt.kernel`, whose writes stay assignments.
        self.in_kernel = False
        # By its id, each code object that a kernel has called and its rewritten form, if it has source.
        self.rewritten: dict[int, tuple[CodeType, CodeType | None]] = {}
        # Where `.view(dtype)` has shown an array's bytes, which a conversion of byte order would change.
        self.byte_views: list[Location | None] = []
        self.has_swapped_constant = False
        self.recursive_branches = 0
        # The variables that take values around loops and out of branches, and where each was made.
        self.carriers: dict[Variable, Scope] = {}
        self._parts: dict[type, Any] = {}

    def part(self, kind: type[T]) -> T:
        """This trace's one object of a class from a layer above."""
        if kind not in self._parts:
            self._parts[kind] = kind()
        part: T = self._parts[kind]
        return part

    @property
    def is_imperative(self) -> bool:
        """Whether the function has statements, or is about to. Until then, one graph is fused as a whole."""
        return self.in_kernel or self.builder.has_statements or self.builder.scope is not self.builder.root

    def verify(self, check: Node) -> None:
        if self.is_imperative:
            self.builder.add(Verify(check))
        else:
            self.checks[check] = None


_running: ContextVar[TraceContext | None] = ContextVar("looptc_trace", default=None)


def is_tracing() -> bool:
    """Whether the caller is part of a function that is being traced."""
    return _running.get() is not None


def current() -> TraceContext:
    context = _running.get()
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
    token = _running.set(context)
    try:
        yield
    finally:
        _running.reset(token)
