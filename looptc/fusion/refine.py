"""Carries a stage's loop through the reshapes that it reads across.

A stage that reads `mean[c // 8]` gets the axes `c1, c2` with `c = 8 * c1 + c2`. Its subscripts then
need no division, and it can share the loop `c1` with the stage that makes `mean`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from looptc.fusion.elements import Element, extents_of, flatten, unflatten
from looptc.fusion.stages import Stage
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.shapes.constraints import Shapes
from looptc.shapes.index import Index


@dataclass(frozen=True)
class Read:
    """An element of an array or of a stage's buffer, which has one dimension for each kept axis."""

    source: Stage | Node
    subscripts: tuple[Index | None, ...]


@dataclass(frozen=True)
class Refinement:
    """`original` is the stage's loop as its element names it; `values` gives those axes in the new ones."""

    original: dict[str, Index]
    values: dict[str, Index]
    reads: tuple[Read, ...]


def refine(stages: list[Stage], shapes: Shapes) -> dict[Stage, Refinement]:
    """Divides the stages' axes in place, producers first."""
    gathered = {
        stage.sources[read.node]
        for stage in stages
        for read in stage.reads
        if None in read.index and read.node in stage.sources
    }
    refinements = {}
    for stage in stages:
        original, values = dict(stage.extents), {axis: Index.of(axis) for axis in stage.extents}
        while True:
            reads = [locate(stage, element, values, shapes) for element in stage.reads]
            # A subscript that is data cannot be divided among several axes.
            axes = stage.reduced if stage in gathered else tuple(stage.extents)
            axes = axes if stage.name is None else ()
            division = next(_divisions(stage, axes, _addresses(reads, shapes), shapes), None)
            if division is None:
                break
            replacement = _divide(stage, *division)
            values = {axis: value.substitute(replacement) for axis, value in values.items()}
        refinements[stage] = Refinement(original, values, tuple(dict.fromkeys(reads)))
    return refinements


def locate(stage: Stage, element: Element, values: dict[str, Index], shapes: Shapes) -> Read:
    """Where a stored element is, in terms of the refined axes of both the reader and the source."""
    ranges = stage.ranges(shapes)
    index = [None if at is None else ranges.simplify(at.substitute(values)) for at in element.index]
    source = stage.sources.get(element.node)
    if source is None:
        return Read(element.node, tuple(index))
    subscripts: list[Index | None] = []
    for at, axes in zip(index, source.layout, strict=True):
        if at is None:
            subscripts += [None] * len(axes)
        else:
            subscripts += map(ranges.simplify, unflatten(at, [source.extents[axis] for axis in axes]))
    return Read(source, tuple(subscripts))


def _addresses(reads: Iterable[Read], shapes: Shapes) -> Iterator[Index]:
    """The expressions that should be free of division."""
    for read in reads:
        known = [at for at in read.subscripts if at is not None]
        source = read.source
        if isinstance(source, Node) and len(known) == len(read.subscripts) and _is_contiguous(source):
            yield flatten(known, extents_of(source.shape, shapes))
        else:
            yield from known


def _is_contiguous(node: Node) -> bool:
    return not isinstance(node.operation, nodes.Input) or node.operation.strides is None


def _divisions(
    stage: Stage, axes: tuple[str, ...], addresses: Iterable[Index], shapes: Shapes
) -> Iterator[tuple[str, Index, Index]]:
    """Axes with the outer and inner extents that would remove a division."""
    for compound in (compound for address in addresses for compound in address.compounds()):
        for axis in axes:
            slope = compound.left.slope(axis)
            if compound.kind not in ("//", "%") or slope is None or slope == 0:
                continue
            inner, misfit = compound.right.divide(slope)
            outer, left_over = stage.extents[axis].divide(inner)
            whole = misfit == 0 and left_over == 0 and 1 not in (inner, outer) and outer != 0
            if whole and stage.ranges(shapes).is_nonnegative(inner):
                yield axis, outer, inner


def _divide(stage: Stage, axis: str, outer: Index, inner: Index) -> dict[str, Index]:
    parts = {f"{axis}o": outer, f"{axis}i": inner}

    def replaced(axes: Iterable[str]) -> list[str]:
        return [new for old in axes for new in (parts if old == axis else [old])]

    stage.extents = {name: (stage.extents | parts)[name] for name in replaced(stage.extents)}
    stage.reduced = tuple(replaced(stage.reduced))
    stage.layout = [replaced(axes) for axes in stage.layout]
    return {axis: Index.of(f"{axis}o") * inner + Index.of(f"{axis}i")}
