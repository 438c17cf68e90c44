"""Loop peeling: sets apart the ends of a vector loop, where a clamp or a wrap changes a subscript.

    for j in range(n):                           ->   y[0] = x[0] + x[1]
        y[j] = x[max(j - 1, 0)] + x[(j + 1) % n]      for j in range(1, n - 1): y[j] = x[j - 1] + x[j + 1]
                                                      y[n - 1] = x[n - 2] + x[0]

The interior then loads whole vectors, where it would gather them lane by lane.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from looptc.ir.loops import Marks
from looptc.ir.statements import elements, map_indices
from looptc.ir.syntax import Body, For, Run, Syntax, map_bodies, runs
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import ZERO, Atom, Compound, Index, combine, maximum, minimum
from looptc.symbolic.ranges import Ranges

# A clamp or a wrap is at an edge if it changes no more than one in this many of its subscript's values.
_EDGE_SHARE = 4
# An end of up to this many iterations is scalar code, and a longer one has vectors of this many lanes.
_END_LANES = 8


def peel_edges(body: Body, shapes: Shapes, around: tuple[For, ...] = ()) -> Body:
    def peeled(node: Syntax) -> Body:
        if not isinstance(node, For):
            return (map_bodies(node, lambda inner: peel_edges(inner, shapes, around)),)
        if node.loop.marks.bound:
            return (node,)
        if node.loop.marks.lanes > 1 and node.step == 1 and not node.loop.marks.parallel:
            return _Interior(node, around, shapes).pieces()
        return (replace(node, body=peel_edges(node.body, shapes, (*around, node))),)

    if not any(x.address.compounds() for run in runs(body) for x in elements(run.statement)):
        return body
    return tuple(piece for node in body for piece in peeled(node))


class _Interior:
    """The iterations of a loop from the greatest of `starts` to below the least of `stops`."""

    def __init__(self, node: For, around: tuple[For, ...], shapes: Shapes) -> None:
        self.node, self.name, self.around, self.shapes = node, node.loop.name, around, shapes
        self.starts: list[Index] = []
        self.stops: list[Index] = []

    def pieces(self) -> Body:
        node, inside = self.node, self._simplified(self.node.body, ())
        if not (self.starts or self.stops):
            return (node,)
        low, high = reduce(maximum, self.starts, node.start), reduce(minimum, self.stops, node.stop)
        start = minimum(low, node.stop) if self.starts else node.start
        stop = maximum(high, start) if self.stops else node.stop
        before = self._end(node.start, start, [at - node.start for at in self.starts])
        after = self._end(stop, node.stop, [node.stop - at for at in self.stops])
        return (*before, replace(node, start=start, stop=stop, body=inside), *after)

    def _end(self, start: Index, stop: Index, lengths: list[Index]) -> Body:
        if start == stop:
            return ()
        is_short = all(length.constant is not None and length.offset <= _END_LANES for length in lengths)
        marks = Marks(lanes=1 if is_short else min(self.node.loop.marks.lanes, _END_LANES))
        return (replace(self.node, loop=replace(self.node.loop, marks=marks), start=start, stop=stop),)

    def _simplified(self, body: Body, inner: tuple[For, ...]) -> Body:
        def simplified(node: Syntax) -> Syntax:
            if not isinstance(node, Run):
                loops = (*inner, node) if isinstance(node, For) else inner
                return map_bodies(node, lambda held: self._simplified(held, loops))
            known: dict[Atom, Index] = {}
            for element in elements(node.statement):
                for part in element.address.compounds() if element.address.slope(self.name) is None else ():
                    if part not in known and (value := self._plain(part, known, inner)) is not None:
                        known[part] = value
            return Run(node.block, map_indices(node.statement, partial(_with, known))) if known else node

        return tuple(map(simplified, body))

    def _plain(self, part: Compound, known: dict[Atom, Index], inner: tuple[For, ...]) -> Index | None:
        """The part's value away from the edges, if there are such edges. The interior then avoids them."""
        moving, fixed = _with(known, part.left), _with(known, part.right)
        if part.kind in ("min", "max") and self.name in fixed.variables:
            moving, fixed = fixed, moving
        if part.kind == "broadcast" or self.name in fixed.variables or self.name not in moving.variables:
            return None
        tests = {"min": [fixed - moving], "max": [moving - fixed]}.get(
            part.kind, [moving, fixed - 1 - moving]
        )
        loops = (*self.around, self.node, *inner)
        # The copies of a jammed loop go on together only while they agree on the interior.
        varying = (*(outer for outer in self.around if outer.loop.marks.jam > 1), *inner)
        bounds = [_least(test, varying) for test in tests]
        slopes = [(bound.slope(self.name) or ZERO).constant or 0 for bound in bounds]
        hidden = {loop.loop.name for loop in inner}
        if not all(slopes) or any(bound.variables & hidden for bound in bounds):
            return None
        span = self.shapes.estimate(-_least(-moving, loops) - _least(moving, loops))
        if any(_EDGE_SHARE * self.shapes.estimate(maximum(-_least(test, loops), 0)) > span for test in tests):
            return None
        for bound, slope in zip(bounds, slopes, strict=True):
            rest = bound.substitute({self.name: ZERO})
            ends, end = (self.starts, -(rest // slope)) if slope > 0 else (self.stops, rest // -slope + 1)
            _tighten(ends, end, 1 if slope > 0 else -1)
        return ZERO if part.kind == "//" else moving


def _tighten(ends: list[Index], end: Index, sign: int) -> None:
    """Of two ends that are a constant apart, keeps the one that is further in the sign's direction."""
    for position, other in enumerate(ends):
        if (gap := (end - other).constant) is not None:
            ends[position] = end if gap * sign > 0 else other
            return
    ends.append(end)


def _least(index: Index, loops: tuple[For, ...]) -> Index:
    """A lower bound over the iterations of these nested loops. A variable that is data stays in it."""
    for node in reversed(loops):
        if node.loop.kind == "for":
            name = node.loop.name
            index = Ranges({name: node.stop}, starts={name: node.start}).bound(index, upper=False)
    return index


def _with(known: dict[Atom, Index], index: Index) -> Index:
    def value(atom: Atom) -> Index:
        if isinstance(atom, str) or atom in known:
            return known.get(atom, Index.of(atom))
        return combine(atom.kind, _with(known, atom.left), _with(known, atom.right))

    return index.map_atoms(value) if known and index.compounds() else index
