"""Carries loops through the reshapes between them, in both directions, by dividing their axes.

    for c: y[c] = x[c] - mean[c // 8]   ->   for c1: for c2: y[8 * c1 + c2] = x[8 * c1 + c2] - mean[c1]

Forwards: a stage that reads `mean[c // 8]` gets the axes `c1, c2` with `c = 8 * c1 + c2`. Its subscripts
then need no division, and it can share the loop `c1` with the stage that makes `mean`.
Backwards: a stage that is read at `t[8 * i + j]` gets the axes `i, j`, and can share the loop `i`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from looptc.fusion.elements import NodeElement, extents_of, flatten, matching_runs, unflatten
from looptc.fusion.policy import Policy
from looptc.fusion.stages import Stage
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index, product


@dataclass(frozen=True)
class BufferRead:
    """An element of an array or of a stage's buffer, which has one dimension for each kept axis."""

    source: Stage | Node
    subscripts: tuple[Index | None, ...]


@dataclass(frozen=True)
class Refinement:
    """`original` is the stage's loop as its element names it; `values` gives those axes in the new ones."""

    original: dict[str, Index]
    values: dict[str, Index]
    reads: tuple[BufferRead, ...]


def refine(stages: list[Stage], shapes: Shapes, policy: Policy) -> dict[Stage, Refinement]:
    """Divides the stages' axes in place. The stages come producers first."""
    return _Refiner(stages, shapes, policy).run()


def locate(stage: Stage, element: NodeElement, values: dict[str, Index], shapes: Shapes) -> BufferRead:
    """Where a stored element is, in terms of the refined axes of both the reader and the source."""
    ranges = stage.ranges(shapes)
    index = [None if at is None else ranges.simplify(at.substitute(values)) for at in element.index]
    source = stage.sources.get(element.node)
    if source is None:
        return BufferRead(element.node, tuple(index))
    subscripts: list[Index | None] = []
    for at, window, axes in zip(index, source.windows, source.layout, strict=True):
        if at is None:
            subscripts += [None] * len(axes)
        elif len(axes) == 1:
            subscripts.append(window.position(at))
        else:
            parts = unflatten(window.position(at), [source.extents[axis] for axis in axes])
            subscripts += map(ranges.simplify, parts)
    return BufferRead(source, tuple(subscripts))


def is_contiguous(source: Stage | Node) -> bool:
    if isinstance(source, Node) and isinstance(source.operation, nodes.Input):
        return source.operation.strides is None
    return True


class _Refiner:
    def __init__(self, stages: list[Stage], shapes: Shapes, policy: Policy) -> None:
        self.stages, self.shapes, self.policy = stages, shapes, policy
        self.original = {stage: dict(stage.extents) for stage in stages}
        self.values = {stage: {axis: Index.of(axis) for axis in stage.extents} for stage in stages}
        self.readers: dict[Stage, list[tuple[Stage, NodeElement]]] = defaultdict(list)
        for stage in stages:
            for element in stage.reads:
                if element.node in stage.sources:
                    self.readers[stage.sources[element.node]].append((stage, element))
        self.quotients: dict[Stage, dict[tuple[Index, Index], Index]] = {}

    def run(self) -> dict[Stage, Refinement]:
        reads = {stage: self._follow_sources(stage) for stage in self.stages}
        suspects = {read.source for own in reads.values() for read in own if not _is_plain(read)}
        divided = False
        for stage in reversed(self.stages):
            while stage in suspects and (division := next(self._wanted_divisions(stage), None)):
                self._divide(stage, *division)
                suspects.update(stage.sources.values())
                divided = True
        if divided:
            reads = {stage: self._follow_sources(stage) for stage in self.stages}
        return {stage: Refinement(self.original[stage], self.values[stage], reads[stage]) for stage in reads}

    def _locate(self, stage: Stage, element: NodeElement) -> BufferRead:
        return locate(stage, element, self.values[stage], self.shapes)

    def _divisible_axes(self, stage: Stage) -> tuple[str, ...]:
        if stage.name is not None:
            return ()
        # A subscript that is data cannot be divided among several axes.
        gathered = any(None in element.index for _, element in self.readers[stage])
        return stage.reduced if gathered else tuple(stage.extents)

    def _follow_sources(self, stage: Stage) -> tuple[BufferRead, ...]:
        """Divides axes until no further division leaves the subscripts. Returns the reads."""
        self.quotients[stage] = self._known_quotients(stage)
        while True:
            reads = [self._locate(stage, element) for element in stage.reads]
            division = next(self._divisions(stage, _addresses(reads, self.shapes)), None)
            if division is None:
                return tuple(dict.fromkeys(reads))
            self._divide(stage, *division)

    def _known_quotients(self, stage: Stage) -> dict[tuple[Index, Index], Index]:
        """`n` over `n // 8` is 8 in a stage that reads through a reshape of `n` to `(8, n // 8)`.

        An empty array takes any such shape, so this holds only where the stage reads an element.
        """
        known: dict[tuple[Index, Index], Index] = {}
        if not self.shapes.labels:
            return known
        for element in stage.reads:
            source = stage.sources.get(element.node)
            if source is not None and not source.reduced and not element.guard:
                known |= self.quotients[source]
        for element in stage.computed:
            if isinstance(element.node.operation, nodes.ReshapeView) and not element.guard:
                old, new = (extents_of(n.shape, self.shapes) for n in (element.node.inputs[0], element.node))
                for taken, made in matching_runs(old, new):
                    sides = [old[axis] for axis in taken], [new[axis] for axis in made]
                    for whole, parts in (sides, sides[::-1]):
                        for cut in range(1, len(parts)):
                            known[product(whole), product(parts[cut:])] = product(parts[:cut])
        return known

    def _outer_extent(self, stage: Stage, axis: str, inner: Index) -> Index | None:
        """The extent that is left if the axis is divided evenly into runs of `inner`."""
        outer, left_over = stage.extents[axis].divide(inner)
        if left_over != 0 and self._is_required_multiple(stage.extents[axis], inner):
            outer = stage.extents[axis] // inner
        elif left_over != 0:
            # A reduction over nothing reads no element, and yet has results to store.
            always_reads = axis in stage.reduced or not stage.reduced
            known = self.quotients[stage].get((stage.extents[axis], inner))
            if known is None or not always_reads:
                return None
            outer = known
        is_real = 1 not in (inner, outer) and outer != 0 and stage.ranges(self.shapes).is_nonnegative(inner)
        return outer if is_real else None

    def _is_required_multiple(self, extent: Index, inner: Index) -> bool:
        """Whether the program's conditions say that `inner` divides `extent`."""
        rest = extent - inner * (extent // inner)
        return any(one.relation == "==" and one.value in (rest, -rest) for one in self.shapes.conditions)

    def _divisions(self, stage: Stage, addresses: Iterable[Index]) -> Iterator[tuple[str, Index, Index]]:
        """Axes with the outer and inner extents that would remove a division."""
        compounds = [c for address in addresses for c in address.compounds() if c.kind in ("//", "%")]
        axes = self._divisible_axes(stage) if compounds else ()
        for compound in compounds:
            for axis in axes:
                slope = compound.left.slope(axis)
                if slope is None or slope == 0:
                    continue
                inner, misfit = compound.right.divide(slope)
                if misfit == 0 and (outer := self._outer_extent(stage, axis, inner)) is not None:
                    yield axis, outer, inner

    def _wanted_divisions(self, stage: Stage) -> Iterator[tuple[str, Index, Index]]:
        """Divisions of a kept axis that would line its outer part up with an axis of a reader."""
        divisible, kept = self._divisible_axes(stage), stage.kept
        reads = [(reader, self._locate(reader, element)) for reader, element in self.readers[stage]]
        for position, axis in enumerate(kept):
            if axis not in divisible or (
                position and stage.trips(self.shapes, kept[position:]) <= self.policy.cached_slab
            ):
                return
            column = [(reader, at) for reader, read in reads if (at := read.subscripts[position]) is not None]
            slopes = (
                at.slope(name) for reader, at in column for name in reader.extents if name in at.variables
            )
            steps = [slope for slope in slopes if slope is not None and slope.variables <= self.shapes.sizes]
            inner = max(steps, key=self.shapes.estimate, default=None)
            if inner is None or (outer := self._outer_extent(stage, axis, inner)) is None:
                continue
            # The last two kept axes of a reduction may be a register tile's, which needs them long.
            in_tile = bool(stage.reduced) and len(kept) > 1 and axis in kept[-2:]
            if in_tile and (axis == kept[-1] or self.shapes.estimate(inner) < self.policy.shortest_run):
                continue
            if all(self._can_follow(reader, at, stage.extents[axis], inner) for reader, at in column):
                yield axis, outer, inner

    def _can_follow(self, reader: Stage, at: Index, extent: Index, inner: Index) -> bool:
        """Whether the reader's subscript stays free of division when its dimension is divided."""
        if not reader.extents.keys() & {
            name
            for compound in reader.ranges(self.shapes).simplify(at // inner).compounds()
            for name in compound.left.variables
        }:
            return True
        # The reader can divide its own axis alike, if that passes no division on to readers of its own.
        axis = at.atom
        if not isinstance(axis, str) or reader.extents.get(axis) != extent or reader.name is not None:
            return False
        is_last = axis in reader.reduced or not self.readers[reader]
        return is_last and self._outer_extent(reader, axis, inner) is not None

    def _divide(self, stage: Stage, axis: str, outer: Index, inner: Index) -> None:
        parts = {f"{axis}o": outer, f"{axis}i": inner}

        def replaced(axes: Iterable[str]) -> list[str]:
            return [new for old in axes for new in (parts if old == axis else [old])]

        stage.extents = {name: (stage.extents | parts)[name] for name in replaced(stage.extents)}
        stage.reduced = tuple(replaced(stage.reduced))
        stage.layout = [replaced(axes) for axes in stage.layout]
        replacement = {axis: Index.of(f"{axis}o") * inner + Index.of(f"{axis}i")}
        self.values[stage] = {name: at.substitute(replacement) for name, at in self.values[stage].items()}


def _is_plain(read: BufferRead) -> bool:
    return all(at is None or not at.variables or isinstance(at.atom, str) for at in read.subscripts)


def _addresses(reads: Iterable[BufferRead], shapes: Shapes) -> Iterator[Index]:
    """The expressions that should be free of division."""
    for read in reads:
        known = [at for at in read.subscripts if at is not None]
        source = read.source
        if _is_plain(read):
            continue
        if isinstance(source, Node) and len(known) == len(read.subscripts) and is_contiguous(source):
            yield flatten(known, extents_of(source.shape, shapes))
        else:
            yield from known
