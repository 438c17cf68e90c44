"""What every traced value shares: the trace that it belongs to, and NumPy's dispatch protocols."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.tracer.context import current, is_tracing, leak_error
from looptc.support.walk import nested_values


class NoGraphForm(TraceError):
    """A call that has no graph form. NumPy may still run it, if no array argument went into it."""


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Traces a call of a NumPy function."""
    if isinstance(function, np.ufunc | type(np.where)) and has_element(args):
        return function(*args, **kwargs)  # NumPy's protocols lead to the element.
    if isinstance(function, type) and len(args) == 1 and has_element(args):
        return args[0].astype(function)
    if is_tracing() or any(isinstance(value, Traced) for value in nested_values([args, kwargs])):
        return current().dispatch(function, args, kwargs)
    return function(*args, **kwargs)  # A function that was defined in a trace has outlived it.


def has_element(operands: Iterable[Any]) -> bool:
    """Whether one is an element of an index expression, which then carries out the operation."""
    return any(getattr(type(operand), "_looptc_element", False) for operand in operands)


class Traced:
    """Subclasses pass `isinstance` for the type that they stand for, so test for them first."""

    def __init__(self) -> None:
        self.context = current()
        self.scope = self.context.builder.scope

    def check_alive(self) -> None:
        if self.context is not current():
            raise leak_error()
        if not self.scope.is_open:
            cause = "a value is used outside the compiled loop or branch that made it"
            advice = "Return it from the body, or in `lt.kernel` assign it to a local name or to an array."
            raise TraceError(explain(cause, advice))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if has_element(inputs):
            return NotImplemented
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return NotImplemented if has_element(args) else call(function, *args, **kwargs)
