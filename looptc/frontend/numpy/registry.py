"""The NumPy functions and methods that trace, each with its implementation."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Implementation:
    """`body` takes those of NumPy's parameters that it supports, under NumPy's names.

    If `folds`, a call on captured arrays alone is left to NumPy. That would be wrong for a view or a
    write, and wasteful for a result that can be computed from its index.
    """

    body: Callable[..., Any]
    folds: bool

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.body)

    def mismatch(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
        """Why the body cannot take these arguments, if it cannot."""
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            return str(error)
        return None

    @property
    def parameters(self) -> list[str]:
        return list(self._signature.parameters)


IMPLEMENTATIONS: dict[object, Implementation] = {}


def implements(*functions: object, folds: bool = True) -> Callable[[F], F]:
    def register(body: F) -> F:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, Implementation(body, folds)))
        return body

    return register
