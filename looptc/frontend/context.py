"""The state of the trace that is running in this thread."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from looptc.errors import TraceError, explain
from looptc.frontend.evaluation import Evaluator
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import Node
from looptc.shapes.constraints import Shapes
from looptc.shapes.dims import Dim

if TYPE_CHECKING:
    from looptc.frontend.capture import Capture


class Context:
    def __init__(self, capture: Capture, strict_fp: bool) -> None:
        self.capture = capture
        self.strict_fp = strict_fp
        self.shapes = Shapes()
        self.builder = GraphBuilder(self.shapes)
        self.evaluator = Evaluator(self.shapes)
        # An ordered set, so that the first bad subscript in the source is the one reported.
        self.checks: dict[Node, None] = {}
        # Integer nodes that are known to lie in [0, bound), and so need no check as subscripts.
        self.bounds: dict[Node, Dim] = {}


_running: ContextVar[Context | None] = ContextVar("looptc_trace", default=None)


def is_tracing() -> bool:
    """Whether the caller is part of a function that is being traced."""
    return _running.get() is not None


def current() -> Context:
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
def running(context: Context) -> Iterator[None]:
    token = _running.set(context)
    try:
        yield
    finally:
        _running.reset(token)
