"""`x[mask]` for a mask that is data, kept at the array's full size so that the count is never needed."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from looptc.errors import TraceError, explain, user_location
from looptc.frontend.tracer.array import Tracer, new_array
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.scalars import DataInt
from looptc.frontend.tracer.traced import Traced, call
from looptc.graph.nodes import DType, Node

DATA_DEPENDENT_ADVICE = (
    "Reduce `x[mask]`, or assign it through the same mask. Otherwise keep the shape and choose with "
    "`np.where(mask, x, fill)`, or use `lt.kernel`."
)


class Selected(Tracer):
    """The part of `values` where the vector `chosen`, which lies along `axis`, is true.

    It has no node. So whatever `masked_calls` does not know how to do with it is refused.
    """

    def __init__(self, values: Tracer, axis: int, chosen: Node) -> None:
        Traced.__init__(self)
        self.values, self.axis, self.chosen = values, axis, chosen
        self.is_scalar = False
        self._where = user_location()

    def has_mask(self, chosen: Node) -> bool:
        """Equal nodes are one object, unless two sizes were found equal between their making."""
        pending, seen = [(self.chosen, chosen)], set()
        while pending:
            left, right = pair = pending.pop()
            if left is not right and pair not in seen:
                seen.add(pair)
                if _outline(left) != _outline(right):
                    return False
                pending += zip(left.inputs, right.inputs, strict=True)
        return True

    def refuse(self) -> NoReturn:
        cause = "a boolean index or `nonzero` gives a result whose size depends on the data"
        use = user_location()
        needed = "" if use in (None, self._where) else f"Its size is needed at {use}\n  "
        raise TraceError(explain(cause, needed + DATA_DEPENDENT_ADVICE, self._where))

    @property
    def node(self) -> Node:
        self.refuse()

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        return self.values.ndim

    @property  # type: ignore[misc]
    def shape(self) -> tuple[Any, ...]:
        """The count is a Python int that changes as the function runs."""
        count = DataInt(call(np.count_nonzero, new_array(self.chosen)).node)
        return tuple(count if k == self.axis else size for k, size in enumerate(self.values.shape))

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def __getattr__(self, name: str) -> Any:
        if name in ("storage", "view_ops", "layout"):
            self.refuse()
        return super().__getattr__(name)

    def __repr__(self) -> str:
        return f"<traced selection of {self.dtype}>"


def are_selected_vectors(*values: Any) -> bool:
    """The selections in one call have one mask, so these have one length."""
    return all(isinstance(value, Selected) and value.ndim == 1 for value in values)


def _outline(node: Node) -> tuple[object, ...]:
    return node.operation, node.dtype, len(node.inputs), *map(current().shapes.simplify, node.shape)
