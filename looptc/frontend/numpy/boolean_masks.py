"""`x[mask]` for a mask that is data. It stays at the array's full size, and fuses, until its size shows."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from looptc.frontend.tracer.array import Layout, Tracer, new_array
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.magnitudes import Magnitude
from looptc.frontend.tracer.positions import FAR, data_size
from looptc.frontend.tracer.scalars import DataInt
from looptc.frontend.tracer.storage import Storage
from looptc.frontend.tracer.traced import Traced, call
from looptc.graph import nodes
from looptc.graph.nodes import DType, Node
from looptc.graph.views import Sliced


class NeedsCompaction(Exception):
    """The call cannot be made on the whole arrays. `dispatch` makes it again, on the selected parts."""


class Selected(Tracer):
    """The part of `values` where the vector `chosen`, which lies along `axis`, is true.

    To all that `masked_calls` does not know, it is the compacted array that `dense` gives.
    """

    def __init__(self, values: Tracer, axis: int, chosen: Node) -> None:
        Traced.__init__(self)
        self.values, self.axis, self.chosen = values, axis, chosen
        self.is_scalar = False
        self._count = call(np.count_nonzero, new_array(chosen)).node
        self.context.bounds[self._count] = chosen.shape[0] + 1
        # The selection whose memory it shares, and how it is made of that one's compacted form.
        self.base = self
        self._view: Callable[[Tracer], Tracer] = lambda base: base
        self._compacted: Storage | None = None

    def become_view(self, of: Selected, view: Callable[[Tracer], Tracer]) -> None:
        self.base, self._view = of.base, lambda base: view(of._view(base))

    @property
    def is_whole(self) -> bool:
        """Whether `values` still says what it holds."""
        return self.base._compacted is None or not self.base._compacted.written

    @property
    def takes_whole_writes(self) -> bool:
        return self.base._compacted is None and self.base.scope is self.context.builder.scope

    def dense(self) -> Tracer:
        self.check_alive()
        base, builder = self.base, self.context.builder
        if base._compacted is None:
            # Where it was made, so that no loop repeats the work.
            with builder.visit(base.scope):
                whole = base.values.node
                node = builder.node(nodes.Compress(base.axis), [whole, base.chosen], whole.shape, whole.dtype)
                base._compacted = Storage(node, contiguous=len(whole.shape) < 2)
        array = Tracer(base._compacted)
        shape = tuple(data_size(base._count) if k == base.axis else dim for k, dim in enumerate(array.dims))
        layout = Layout.CONTIGUOUS if array.ndim < 2 else Layout.UNKNOWN
        return self._view(array.through(Sliced((0,) * array.ndim, (1,) * array.ndim, shape), layout))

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
        raise NeedsCompaction

    @property
    def node(self) -> Node:
        return self.dense().node

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        return self.values.ndim

    @property  # type: ignore[misc]
    def shape(self) -> tuple[Any, ...]:
        """A symbol for the count lets subscripts be proved, but is a statement."""
        count = DataInt(self._count, Magnitude.of(FAR))
        count.as_size = partial(data_size, self._count)
        return tuple(count if k == self.axis else size for k, size in enumerate(self.values.shape))

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def __getattr__(self, name: str) -> Any:
        if name in ("storage", "view_ops", "layout"):
            return getattr(self.dense(), name)
        return super().__getattr__(name)

    def __repr__(self) -> str:
        return f"<traced selection of {self.dtype}>"


def dense(value: Any) -> Any:
    return value.dense() if isinstance(value, Selected) else value


def zero_unless(chosen: Node, values: Tracer, axis: int = 0) -> Tracer:
    """`values`, with zeros where the vector along `axis` is false."""
    if not values.ndim:
        return values
    flags = new_array(current().builder.broadcast(chosen, values.dims, [axis]))
    result: Tracer = call(np.where, flags, values, values.dtype.type(0))
    return result


def are_selected_vectors(*values: Any) -> bool:
    """The selections in one call have one mask, so these have one length."""
    return all(isinstance(value, Selected) and value.ndim == 1 for value in values)


def _outline(node: Node) -> tuple[object, ...]:
    return node.operation, node.dtype, len(node.inputs), *map(current().shapes.simplify, node.shape)
