"""Arrays of a type that native code lacks, such as records or dates, held as arrays of numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.tracer.array import Layout, Tracer
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.storage import Storage
from looptc.frontend.tracer.traced import Traced
from looptc.graph.nodes import DType, NDArray, Node
from looptc.symbolic.dims import Shape


class Encoded(Tracer):
    """The shape of each of its `parts` starts with its own. It has no node, so any other use is refused.

    Each kind is a node of a pytree, so loops and branches carry only the parts.
    """

    def __init__(self, dtype: DType, parts: Sequence[Any], rank: int, is_scalar: bool) -> None:
        Traced.__init__(self)
        self._dtype, self.parts, self._rank, self.is_scalar = dtype, tuple(parts), rank, is_scalar
        self.view_ops = ()
        # To flatten it and build it again must give the same object.
        vars(self.parts[0]).setdefault("_part_of", self)

    @classmethod
    def known(cls, dtype: DType, parts: Sequence[Any]) -> Self | None:
        """The one that has these very parts."""
        found = vars(parts[0]).get("_part_of")
        is_same = type(found) is cls and found.dtype == dtype and all(map(operator.is_, found.parts, parts))
        return found if is_same else None

    def leaves(self) -> Iterator[Tracer]:
        for part in self.parts:
            yield from part.leaves() if isinstance(part, Encoded) else [part]

    def mapped(self, function: Callable[[Any], Any]) -> Encoded:
        """Applies to each part what only moves elements."""
        raise NotImplementedError

    def maker(self) -> Callable[..., Any]:
        """What makes the real value of its real parts."""
        raise NotImplementedError

    def traced_call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """`NotImplemented` for a call that it does not know."""
        raise NotImplementedError

    @property
    def storage(self) -> Storage:  # type: ignore[override]
        return next(self.leaves()).storage

    @property
    def layout(self) -> Layout:  # type: ignore[override]
        self.refuse("this use")

    @property
    def node(self) -> Node:
        self.refuse("this use")

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def dims(self) -> Shape:
        return next(self.leaves()).dims[: self._rank]

    @property
    def ndim(self) -> int:
        return self._rank

    @property
    def origin(self) -> Provenance:
        origins = [leaf.origin for leaf in self.leaves()]
        return next((x for x in origins if Provenance.DATA in x), max(origins, key=lambda x: x.value))

    def concrete(self, use: str, advice: str) -> NDArray:
        real: NDArray = np.asanyarray(self.maker()(*(part.concrete(use, advice) for part in self.parts)))
        return real

    def refuse(self, use: str) -> NoReturn:
        advice = "docs/numpy.md lists what compiles for records and dates."
        raise TraceError(explain(f"{use} of a value of type {self._dtype} cannot be compiled", advice))

    def placeholder(self) -> str:
        return f"<traced {self._dtype}>"


def is_whole(value: Any) -> bool:
    """The `is_leaf` of a pytree that is built again of real values, or whose leaves are compared."""
    return isinstance(value, Encoded)
