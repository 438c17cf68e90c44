"""Generators as loops: a `for` over one runs inside the generator's own loops, at each `yield`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import CellType, GeneratorType
from typing import Any

from looptc.errors import TraceError, explain
from looptc.frontend.python.changes import Ownership
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons


@dataclass(frozen=True)
class Consumer:
    """The body of a `for`, and the cells of the locals that the generator's loops must carry for it."""

    body: Callable[[Any], None]
    cells: Mapping[str, CellType]


class Generated:
    """A generator that has two forms. Whichever is used first is the only one."""

    def __init__(self, plain: Callable[[], Any], inlined: Callable[[Consumer], None]) -> None:
        self._make, self._inlined = plain, inlined
        self._plain: Any = None
        self._is_spent, self._loops = False, current().builder.scope.loops

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return GeneratorType

    @property
    def can_inline(self) -> bool:
        return self._plain is None and not (self._is_spent or current().part(Lessons).is_plain)

    def inlined(self) -> Callable[[Consumer], None]:
        if current().builder.scope.loops != self._loops:
            raise TraceError(explain("a generator from outside a compiled loop is used in it"))
        self._is_spent = current().part(Lessons).was_used = True
        return self._inlined

    def _started(self) -> Any:
        if self._is_spent:
            raise TraceError(explain("a generator is used again after a compiled loop over it"))
        if self._plain is None:
            self._plain = self._make()
        return self._plain

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        current().part(Ownership).require_own(self)
        return next(self._started())

    def __getattr__(self, name: str) -> Any:
        current().part(Ownership).require_own(self)
        return getattr(self._started(), name)


def generator(plain: Callable[..., Any], inlined: Callable[..., None], *args: Any) -> Generated:
    return current().part(Ownership).born(Generated(partial(plain, *args), partial(inlined, *args)))


def can_inline(source: Any) -> bool:
    return type(source) is Generated and source.can_inline
