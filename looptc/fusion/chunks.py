"""Cuts the terms of a long reduction into chunks, each of which fits in a near cache, or in registers.

A row is cut into runs. On a GPU a chunk of a column takes rows that are far apart, so that neighbouring
chunks are neighbours in memory, however few the columns are. What is left over belongs to no chunk.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import gcd, prod

from looptc.fusion.policy import Policy
from looptc.graph import nodes
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import Dim, element_count
from looptc.targets.gpu import SECTOR_BYTES

# The elements of float32 in a sector of memory, at which every run of a chunk should start.
_ALIGNED = SECTOR_BYTES // 4
# A run of a multiple of this many leaves none of a block's threads idle.
_WHOLE_PASS = 512
# A symbolic length always has kernels for what is left over, which only this much more work repays.
_SYMBOLIC_COST = 4
# A column of up to this many chunks is kept whole.
_FEWEST = 4
# With this many chunks, what is left over is a small part of the work.
_MANY = 16


@dataclass(frozen=True)
class Cut:
    """`count` chunks take `size` places each along `axis`, and the later axes `inside` whole."""

    axis: int
    count: Dim
    size: Dim
    inside: tuple[int, ...]
    is_interleaved: bool


def cut_for(values: Node, axes: tuple[int, ...], shapes: Shapes, policy: Policy) -> Cut | None:
    """None if a second reduction would find the values in registers or a cache anyway."""
    sizes = list(map(shapes.estimate, values.shape))
    last_kept = max((k for k, size in enumerate(sizes) if k not in axes and size > 1), default=-1)
    row = [axis for axis in axes if axis > last_kept]
    terms, run = (prod(sizes[axis] for axis in some) for some in (axes, row))
    words = max(1, values.dtype.itemsize // 4)
    # What lies between two reads of a value, where each result or strip of results is finished in its turn.
    slab = terms if run >= _ALIGNED else prod(sizes[axes[0] :])
    if terms <= _FEWEST * policy.column_chunk // words or slab <= policy.longest_kept_slab:
        return None
    is_fixed = all(isinstance(values.shape[axis], int) for axis in axes)
    if prod(sizes) * values.dtype.itemsize < policy.least_chunked_bytes * (1 if is_fixed else _SYMBOLIC_COST):
        return None
    inside, is_column = list[int](), run < policy.column_chunk
    if is_column:
        most = policy.column_chunk // words
        axis = max(reversed(axes), key=lambda k: (min(sizes[k], most // 2), isinstance(values.shape[k], int)))
    else:
        most = policy.row_chunk
        while len(row) > 1 and 2 * sizes[row[-1]] <= most:
            most //= sizes[row[-1]]
            inside.insert(0, row.pop())
        axis = row[-1]
    extent, later = values.shape[axis], element_count(values.shape[axis + 1 :])
    is_static, is_interleaved = isinstance(extent, int), is_column and policy.interleaves_chunks
    if is_column and not is_interleaved and shapes.estimate(later) < policy.shortest_run:
        return None
    if sizes[axis] <= most and (is_static or not is_column):
        return Cut(axis, 1, extent, tuple(inside), is_interleaved)
    is_long = sizes[axis] >= _MANY * most
    aligned = _WHOLE_PASS if is_long and not is_column else _ALIGNED
    unit = aligned // gcd(aligned, later if isinstance(later, int) else 1)

    def cut(size: int) -> Cut:
        step = unit if is_interleaved and sizes[axis] >= (1 if is_static else unit) * _MANY * most else 1
        return Cut(axis, extent // (size * step) * step, size, tuple(inside), is_interleaved)

    if not is_static:
        return cut(most) if is_long else None
    cuts = [cut(size) for size in range(most, most // 2, -1) if is_column or size % unit == 0] or [cut(most)]
    return max(cuts, key=lambda one: shapes.estimate(one.count, one.size))


class Chunks:
    """An array as its chunks. Their own results have its axes, but for those `inside`."""

    def __init__(self, builder: GraphBuilder, source: Node, axes: tuple[int, ...], cut: Cut) -> None:
        self.builder, self._axes, self._cut = builder, axes, cut
        self.values = self.of(source)
        self.has_rest = not builder.shapes.equal(cut.count * cut.size, source.shape[cut.axis])
        self._within = (cut.axis + (not cut.is_interleaved), *(axis + 1 for axis in cut.inside))
        self._kept = [axis for axis in range(len(self.values.shape)) if axis not in self._within]
        self._shape = tuple(self.values.shape[axis] for axis in self._kept)
        self._places = [axis for axis in range(len(source.shape)) if axis not in cut.inside]

    def of(self, source: Node) -> Node:
        """The chunks of any array of the same shape."""
        cut = self._cut
        parts = (cut.size, cut.count) if cut.is_interleaved else (cut.count, cut.size)
        shape = (*source.shape[: cut.axis], *parts, *source.shape[cut.axis + 1 :])
        return self.builder.reshape(self._part(source, 0, cut.count * cut.size), shape)

    def rest(self, source: Node) -> Node:
        """What they leave over of it."""
        taken = self._cut.count * self._cut.size
        return self._part(source, taken, source.shape[self._cut.axis] - taken)

    def _part(self, source: Node, start: Dim, extent: Dim) -> Node:
        axis, rank = self._cut.axis, len(source.shape)
        shape = (*source.shape[:axis], extent, *source.shape[axis + 1 :])
        return self.builder.slice(source, tuple(start * (k == axis) for k in range(rank)), [1] * rank, shape)

    def length(self) -> Node:
        """How many values each has, in their type."""
        count = self.builder.size_value(element_count([self.values.shape[axis] for axis in self._within]))
        return self.builder.broadcast(self.builder.cast(count, self.values.dtype), self._shape, ())

    def each(self, name: str, values: Node) -> Node:
        return self.builder.node(nodes.ChunkReduce(name, self._within), [values], self._shape, values.dtype)

    def combined(self, name: str, results: Node) -> Node:
        axes = [place for place, axis in enumerate(self._places) if axis in self._axes]
        # A short run of reduced axes after the kept ones comes last, so that the large step reads whole rows.
        last_kept = max(set(range(len(self._places))) - set(axes), default=len(self._places))
        outer = [place for place in axes if place < last_kept]
        inner = [place - len(outer) for place in axes if place > last_kept]
        return self.builder.reduce(name, self.builder.reduce(name, results, outer), inner)

    def spread(self, results: Node) -> Node:
        """Each chunk's own result, for each of its values."""
        return self.builder.broadcast(results, self.values.shape, self._kept)

    def for_each(self, common: Node) -> Node:
        """A broadcast along the reduced axes, in the shape of the chunks' results."""
        assert isinstance(common.operation, nodes.Broadcast)
        places = [self._places.index(axis) for axis in common.operation.axes]
        return self.builder.broadcast(common.inputs[0], self._shape, places)
