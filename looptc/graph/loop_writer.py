"""What the passes share that write a node out as statements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from looptc.graph import nodes
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import DType, Node, Variable
from looptc.graph.recorder import Recorder
from looptc.symbolic.dims import Dim, Shape
from looptc.symbolic.index import Index

# With room for a last tile's padding.
_LONGEST_IN_INT32 = 1 << 30


class LoopWriter:
    """`counters` are those of the loops around the node."""

    def __init__(self, builder: Recorder, counters: Sequence[Dim] = ()) -> None:
        self._builder, self._counters = builder, counters
        self._now = builder.read_part

    def _variable(self, name: str, dtype: DType, shape: Shape) -> Node:
        return self._builder.target(Variable(name, dtype, shape))

    def _type_of_places(self, length: Dim) -> DType:
        return np.dtype(np.int32 if self._builder.shapes.proves(_LONGEST_IN_INT32 - length) else np.int64)

    @contextmanager
    def _points(self, shape: Shape) -> Iterator[list[Dim]]:
        """One loop for each axis, in C order."""
        with ExitStack() as loops:
            yield [loops.enter_context(self._builder.loop("item", 0, extent)) for extent in shape]

    def _scattered(self, scatter: nodes.Scatter, old: Node, value: Node) -> Node:
        """What the scatter makes of an element."""
        builder = self._builder
        if scatter.name is not None:
            operands = [builder.cast(old, scatter.types[0]), value][: 2 - scatter.is_unary]
            value = builder.elementwise(scatter.name, operands, scatter.types[1])
            # NumPy casts these one at a time, through int64, so a float past 2**32 wraps.
            if old.dtype == np.uint32 and value.dtype.kind == "f":
                value = builder.cast(value, INT64)
        return builder.cast(value, old.dtype)

    def _store_once(self, rows: Node, place: Dim, value: Node, rounds: Sequence[Dim] = ()) -> None:
        """`rows[place] = value`, where no element is stored twice until one of the `rounds` moves on."""
        builder = self._builder
        if value.dtype.kind != "c":
            indices = (builder.filled(value, Index.of(x)) for x in (place, *self._counters, *rounds))
            value = builder.node(nodes.Elementwise("once"), [value, *indices], value.shape, value.dtype)
        builder.store(builder.at(rows, [place]), value)
