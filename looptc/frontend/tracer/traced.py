"""What every traced value shares: the trace that it belongs to, and NumPy's dispatch protocols."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain, is_traced
from looptc.frontend.tracer.context import current, is_tracing, leak_error
from looptc.support.walk import nested_values


class NoGraphForm(TraceError):
    """A call that has no graph form. NumPy may still run it, if no array argument went into it."""


class Deferred:
    """An element of an index expression. A call with one is traced later, with the rest of the expression."""

    def record(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        raise NotImplementedError


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Traces a call of a NumPy function."""
    if (element := deferred_in([args, kwargs])) is not None:
        return element.record(function, args, kwargs)
    if is_tracing() or any(isinstance(value, Traced) for value in nested_values([args, kwargs])):
        return current().dispatch(function, args, kwargs)
    return function(*args, **kwargs)  # A function that was defined in a trace has outlived it.


def deferred_in(value: Any) -> Deferred | None:
    return next((item for item in nested_values(value) if issubclass(type(item), Deferred)), None)


class Traced:
    """Subclasses pass `isinstance` for the type that they stand for, so test for them first."""

    # Whether it is a float that stands for an int on some paths, and arithmetic may have taken that too far.
    may_be_rounded = False

    def __init__(self) -> None:
        self.context = current()
        self.scope = self.context.builder.scope

    def check_alive(self) -> None:
        if self.context is not current():
            raise leak_error()
        if not self.scope.is_open:
            cause = "a value is used outside the compiled loop or branch that made it"
            advice = "Assign it to a local name or to an array, or return it from the body."
            raise TraceError(explain(cause, advice))

    def placeholder(self) -> str:
        """What looptc's own messages, and a debugger, show."""
        raise NotImplementedError

    def shown(self) -> Any:
        """The real value, for a text that traced code makes."""
        raise NotImplementedError

    def _text(self, make: Callable[[Any], str]) -> str:
        if not is_traced(sys._getframe(2)):
            return self.placeholder()
        if self.context.unshown is None:
            return make(self.shown())
        self.context.unshown.append(self)
        return self.placeholder()

    def __repr__(self) -> str:
        return self._text(repr)

    def __str__(self) -> str:
        return self._text(str)

    def __format__(self, specification: str) -> str:
        return self._text(lambda value: format(value, specification))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return call(function, *args, **kwargs)
