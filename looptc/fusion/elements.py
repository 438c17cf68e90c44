"""Which elements of its inputs one element of a node is made from."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, assert_never

from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import Shape
from looptc.symbolic.index import ZERO, Index, product
from looptc.symbolic.ranges import Ranges

# A reduction over this few elements (coordinates, colour channels) is written out as elementwise work.
UNROLLED_REDUCTION = 4

# Holds where each of its members is at least 0.
Guard: TypeAlias = tuple[Index, ...]


@dataclass(frozen=True)
class NodeElement:
    """`node[index]`, which is needed, and in range, only where `guard` holds.

    A subscript is None where it is data: the source of a gather.
    """

    node: Node
    index: tuple[Index | None, ...]
    guard: Guard = ()

    @property
    def subscripts(self) -> tuple[Index, ...]:
        known = tuple(subscript for subscript in self.index if subscript is not None)
        assert len(known) == len(self.index), "the source of a gather is always stored"
        return known


def extents_of(shape: Shape, shapes: Shapes) -> tuple[Index, ...]:
    return tuple(Index.of(shapes.simplify(dim)) for dim in shape)


def flatten(index: Sequence[Index], extents: Sequence[Index]) -> Index:
    position = ZERO
    for subscript, extent in zip(index, extents, strict=True):
        position = position * extent + subscript
    return position.recombined()


def unflatten(position: Index, extents: Sequence[Index]) -> list[Index]:
    quotients = [position // product(extents[axis + 1 :]) for axis in range(len(extents))]
    return [quotient % extents[axis] if axis else quotient for axis, quotient in enumerate(quotients)]


def is_unrolled(node: Node, shapes: Shapes) -> bool:
    assert isinstance(node.operation, nodes.Reduce)
    extents = extents_of(node.inputs[0].shape, shapes)
    count = product(extents[axis] for axis in node.operation.axes).constant
    return count is not None and 0 < count <= UNROLLED_REDUCTION


def reduced_element(element: NodeElement, position: Sequence[Index]) -> NodeElement:
    """The element of a reduction's input at one `position` along the reduced axes."""
    assert isinstance(element.node.operation, nodes.Reduce)
    source, axes = element.node.inputs[0], element.node.operation.axes
    kept, reduced = iter(element.index), iter(position)
    index = tuple(next(reduced if axis in axes else kept) for axis in range(len(source.shape)))
    return NodeElement(source, index, element.guard)


def operands(element: NodeElement, shapes: Shapes, ranges: Ranges) -> list[NodeElement]:
    """The elements that `element` is computed from.

    For a concatenation or an update these are the alternatives, and the last whose guard holds counts.
    """
    node, index, guard = element.node, element.subscripts, element.guard
    sources = node.inputs
    match node.operation:
        case nodes.Elementwise() | nodes.Named() | nodes.CheckSubscripts():
            return [NodeElement(source, index, guard) for source in sources]
        case nodes.Broadcast(axes):
            return [NodeElement(sources[0], tuple(index[axis] for axis in axes), guard)]
        case nodes.TransposeView(axes):
            return [NodeElement(sources[0], tuple(index[axes.index(k)] for k in range(len(axes))), guard)]
        case nodes.ReshapeView():
            moved = _reshaped(index, extents_of(node.shape, shapes), extents_of(sources[0].shape, shapes))
            return [NodeElement(sources[0], tuple(map(ranges.simplify, moved)), guard)]
        case nodes.SliceView(starts, steps):
            moves = zip(extents_of(starts, shapes), steps, index, strict=True)
            return [NodeElement(sources[0], tuple(start + step * at for start, step, at in moves), guard)]
        case nodes.Reindex(names, subscripts):
            values = dict(zip(names, index, strict=True))
            moved = [ranges.simplify(at.substitute(values)) for at in extents_of(subscripts, shapes)]
            return _within(sources[0], moved, range(len(moved)), guard, shapes, ranges)
        case nodes.Update(starts, steps):
            distances = [
                (at - start) * (1 if step > 0 else -1)
                for at, start, step in zip(index, extents_of(starts, shapes), steps, strict=True)
            ]
            inner = [distance // abs(step) for distance, step in zip(distances, steps, strict=True)]
            on_grid = [-(distance % abs(step)) for distance, step in zip(distances, steps, strict=True)]
            written = _within(sources[1], inner, range(len(inner)), (*guard, *on_grid), shapes, ranges)
            return [NodeElement(sources[0], index, guard), *written]
        case nodes.Concatenate(axis):
            parts, moved = [], list(index)
            for source in sources:
                parts += _within(source, moved, [axis], guard, shapes, ranges)
                moved[axis] -= extents_of(source.shape, shapes)[axis]
            return parts
        case nodes.Gather(axes):
            table = NodeElement(
                sources[0], tuple(None if axis is None else index[axis] for axis in axes), guard
            )
            return [table, *(NodeElement(source, index, guard) for source in sources[1:])]
        case nodes.Reduce(_, axes):
            extents = extents_of(sources[0].shape, shapes)
            positions = itertools.product(*(range(extents[axis].offset) for axis in axes))
            return [reduced_element(element, [Index.of(at) for at in position]) for position in positions]
        case nodes.Terminal() | nodes.Standalone():
            return []
        case unknown:
            assert_never(unknown)


def _within(
    node: Node, index: Sequence[Index], axes: Sequence[int], guard: Guard, shapes: Shapes, ranges: Ranges
) -> list[NodeElement]:
    """The element guarded by its bounds along `axes`, or nothing if it is never in bounds."""
    extents = extents_of(node.shape, shapes)
    bounds = [bound for axis in axes for bound in (index[axis], extents[axis] - 1 - index[axis])]
    open_bounds = [bound for bound in dict.fromkeys((*guard, *bounds)) if not ranges.is_nonnegative(bound)]
    if any(ranges.is_nonnegative(-1 - bound) for bound in open_bounds):
        return []
    return [NodeElement(node, tuple(index), tuple(open_bounds))]


def matching_runs(old: Sequence[Index], new: Sequence[Index]) -> list[tuple[list[int], list[int]]]:
    """Pairs runs of a reshape's old and new axes that hold the same elements. Extents of 1 are in none.

    The counts of the two shapes are equal, so what is left between the runs that visibly match is one run.
    """
    before, after = ([axis for axis, extent in enumerate(shape) if extent != 1] for shape in (old, new))
    ends: list[list[tuple[list[int], list[int]]]] = []
    for direction in (1, -1):
        before, after = before[::direction], after[::direction]
        ends.append([])
        while True:
            lengths = itertools.product(range(1, len(before)), range(1, len(after)))
            runs = ((before[:taken], after[:made]) for taken, made in lengths)
            run = next(
                (r for r in runs if product(old[k] for k in r[0]) == product(new[k] for k in r[1])), None
            )
            if run is None:
                break
            ends[-1].append((run[0][::direction], run[1][::direction]))
            before, after = before[len(run[0]) :], after[len(run[1]) :]
    middle = [(before[::-1], after[::-1])] if before or after else []
    return ends[0] + middle + ends[1][::-1]


def _reshaped(index: Sequence[Index], old: Sequence[Index], new: Sequence[Index]) -> list[Index]:
    """Converts run by run, so that axes which the reshape leaves alone stay free of division."""
    result = [ZERO] * len(new)
    for taken, made in matching_runs(old, new):
        position = flatten([index[axis] for axis in taken], [old[axis] for axis in taken])
        for axis, at in zip(made, unflatten(position, [new[axis] for axis in made]), strict=True):
            result[axis] = at
    return result
