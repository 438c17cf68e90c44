"""What a compiled `for` runs over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from looptc.errors import TraceError, explain
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.scalars import python_int
from looptc.symbolic.dims import Dim, normalise


@dataclass(frozen=True)
class Counted:
    """`item(counter)` for each counter in `range(start, stop)`.

    If the loop's body may change the length, `goes_on(counter)` decides instead of `stop`. `plain` makes
    Python's own object, such as a `range`.
    """

    start: Dim
    stop: Dim
    item: Callable[[Any], Any]
    goes_on: Callable[[Any], Any] | None = None
    plain: Callable[[], Any] | None = None
    is_range: bool = False

    def __iter__(self) -> Iterator[Any]:
        concrete = current().shapes.concrete
        return map(self.item, range(concrete(self.start), concrete(self.stop)))

    def at(self, position: Any) -> Any:
        return self.item(position + python_int(self.start))

    @property
    def length(self) -> Dim:
        if self.goes_on:
            raise TraceError(explain("this loop changes the length of what it runs over"))
        return current().shapes.maximum(normalise(self.stop - self.start), 0)
