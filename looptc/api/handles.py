"""What the public objects share: each is a handle on one of the compiler's records."""

from __future__ import annotations

from functools import singledispatch
from pickle import PicklingError
from typing import Any, Generic, SupportsIndex, TypeVar

from looptc.errors import explain

R_co = TypeVar("R_co", covariant=True)


class Handle(Generic[R_co]):
    """The record is private, so that users see only what the reference lists."""

    def __init__(self, record: R_co) -> None:
        self._record = record

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return reduced(self, int(protocol))


def record_of(handle: Handle[R_co]) -> R_co:
    return handle._record


@singledispatch
def reduced(handle: object, protocol: int) -> str | tuple[Any, ...]:
    """What `pickle` stores. `looptc.pickles` registers each kind that it can open again."""
    cause = f"a {type(handle).__name__} cannot be pickled"
    raise PicklingError(explain(cause, "Pickle what its `compile()` gives, or its `script()`."))
