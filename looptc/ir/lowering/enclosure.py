"""The loops and tests around a statement, as the blocks inside it need to know them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import islpy as isl

from looptc.ir.loops import Loop
from looptc.symbolic import polyhedra
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Compound, Index, maximum
from looptc.symbolic.ranges import Ranges

# The extent of a `while`. isl is told of no bound at all.
UNBOUNDED = 1 << 62
# Each minimum or maximum in a bound may double a domain's pieces, and each division adds a dimension.
_MOST_PARTS = 4


@dataclass(frozen=True)
class Enclosure:
    """`loops` have no bodies yet. `names` gives each counter's symbol as its loop's variable."""

    shapes: Shapes
    loops: tuple[Loop, ...] = ()
    domain: isl.Set = field(default_factory=lambda: polyhedra.universe(0))
    names: dict[str, Index] = field(default_factory=dict)

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(loop.name for loop in self.loops)

    def index(self, dim: Dim) -> Index:
        return Index.of(self.shapes.simplify(dim)).substitute(self.names)

    def inside(self, loop: Loop, bounds: Iterable[Index], symbol: str | None = None) -> Enclosure:
        names = self.names if symbol is None else {**self.names, symbol: Index.of(loop.name)}
        return Enclosure(self.shapes, (*self.loops, loop), self.points([loop.name], bounds), names)

    def restricted(self, points: isl.Set) -> Enclosure:
        return replace(self, domain=points.coalesce())

    def at(self, value: int) -> Enclosure:
        """Where the innermost variable has that value."""
        return replace(
            self, domain=self.domain.fix_val(polyhedra.SET, len(self.loops) - 1, polyhedra.number(value))
        )

    def points(self, inner_axes: Sequence[str], bounds: Iterable[Index]) -> isl.Set:
        """The iterations of the enclosing and the inner loops at which every bound is at least 0."""
        axes = (*self.axes, *inner_axes)
        points = self.domain.add_dims(polyhedra.SET, len(inner_axes))
        plain = []
        for bound in bounds:
            if choice_in(bound, axes) is None:
                plain.append(bound)
            else:
                points = points.intersect(_piecewise(bound, axes)).coalesce()
        return points.intersect(polyhedra.where(plain, axes))

    def is_exact(self, index: Index) -> bool:
        """Whether isl can hold a bound with this in it, in a few pieces."""
        if (
            sum(not Index.of(part).variables.isdisjoint(self.axes) for part in set(index.compounds()))
            > _MOST_PARTS
        ):
            return False
        if index.variables.isdisjoint(self.axes):
            return True
        choice = choice_in(index, self.axes)
        if choice is None:
            return polyhedra.affine(index, self.axes) is not None
        return all(map(self.is_exact, choice[1]))

    def span(self, index: Index) -> tuple[Index, Index]:
        """The least and the greatest value, in terms that no primitive can change: no "for" variables."""
        starts = {loop.name: loop.start for loop in self.loops if loop.kind == "for"}
        stops = {loop.name: loop.start + loop.extent for loop in self.loops if loop.kind == "for"}
        return Ranges(stops, starts=starts).interval(index)

    def room(self, extent: Index) -> Index:
        """An extent that is enough in every iteration."""
        highest = self.span(extent)[1]
        return highest if highest is extent or self.is_nonnegative(highest) else maximum(highest, 0)

    def is_nonnegative(self, index: Index) -> bool:
        return Ranges({}, self.shapes.sizes).is_nonnegative(index)


def choice_in(bound: Index, axes: Iterable[str], only_both: bool = False) -> tuple[bool, list[Index]] | None:
    """If the bound has a min or max of the axes as a term: whether both sides must hold, and the sides."""
    for monomial, factor in bound.ordered_terms():
        match monomial:
            case (Compound("min" | "max" as kind, left, right) as part,):
                needs_both, term = (kind == "min") == (factor > 0), Index.of(part)
                if not term.variables.isdisjoint(axes) and (needs_both or not only_both):
                    return needs_both, [bound + (side - term) * factor for side in (left, right)]
    return None


def conjuncts(bound: Index) -> list[Index]:
    """`min(a, b) >= 0` is `a >= 0` and `b >= 0`."""
    choice = choice_in(bound, bound.variables, only_both=True)
    return [part for side in choice[1] for part in conjuncts(side)] if choice else [bound]


def _piecewise(bound: Index, axes: Sequence[str]) -> isl.Set:
    choice = choice_in(bound, axes)
    if choice is None:
        return polyhedra.where([bound], axes)
    left, right = (_piecewise(side, axes) for side in choice[1])
    return left.intersect(right) if choice[0] else left.union(right)
