"""Range analysis: bounds on index arithmetic, and the simplifications that they allow."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import product as combinations

from looptc.symbolic.index import (
    ZERO,
    Atom,
    Compound,
    Index,
    Monomial,
    combine,
    maximum,
    minimum,
    product,
    total,
)


@dataclass(frozen=True)
class Ranges:
    """Each axis runs from its entry in `starts`, or from 0, to below its entry in `stops`.

    `sizes` names the symbols that are never negative.
    """

    stops: Mapping[str, Index]
    sizes: Collection[str] = ()
    starts: Mapping[str, Index] = field(default_factory=dict)

    def simplify(self, index: Index) -> Index:
        return index.map_compounds(self._simpler)

    def is_nonnegative(self, index: Index) -> bool:
        """True only if it is proved."""
        return all(
            factor > 0 and all(map(self._atom_is_nonnegative, monomial))
            for monomial, factor in self.bound(index, upper=False).terms.items()
        )

    def bound(self, index: Index, upper: bool) -> Index:
        """One that mentions no axis, by interval arithmetic."""
        if index.variables.isdisjoint(self.stops):
            return index
        terms = index.terms.items()
        return total(self._product_bound(atoms, upper == (factor > 0)) * factor for atoms, factor in terms)

    def interval(self, index: Index) -> tuple[Index, Index]:
        return self.bound(index, upper=False), self.bound(index, upper=True)

    def _is_below(self, index: Index, limit: Index) -> bool:
        return self.is_nonnegative(index) and self.is_nonnegative(limit - 1 - index)

    def _simpler(self, part: Compound) -> Index | None:
        left, right = part.left, part.right
        if part.kind in ("min", "max"):
            for small, large in ((left, right), (right, left)):
                if self.is_nonnegative(large - small):
                    return small if part.kind == "min" else large
        elif part.kind in ("//", "%"):
            # With left = unit * high + low and 0 <= low < unit, a divisor that is a multiple of the unit
            # never sees `low`.
            for unit in (right, *self._axis_slopes(left)):
                count, misfit = right.divide(unit)
                high, low = left.divide(unit)
                if misfit == 0 and unit != 1 and self._is_below(low, unit):
                    return high // count if part.kind == "//" else unit * (high % count) + low
        return None

    def _axis_slopes(self, index: Index) -> list[Index]:
        slopes = [index.slope(name) for name in self.stops if name in index.variables]
        return [slope for slope in slopes if slope is not None and self.is_nonnegative(slope)]

    def _atom_is_nonnegative(self, atom: Atom) -> bool:
        if isinstance(atom, str):
            is_axis = atom in self.stops and (
                atom not in self.starts or self.is_nonnegative(self.starts[atom])
            )
            return is_axis or atom in self.sizes
        left, right = self.is_nonnegative(atom.left), self.is_nonnegative(atom.right)
        return {"//": left, "min": left and right, "max": left or right}.get(atom.kind, True)

    def _product_bound(self, atoms: Monomial, upper: bool) -> Index:
        if len(atoms) < 2 or all(map(self._atom_is_nonnegative, atoms)):
            return product(self._atom_bound(atom, upper) for atom in atoms)
        corners = combinations(*(self.interval(Index.of(atom)) for atom in atoms))
        return reduce(maximum if upper else minimum, dict.fromkeys(map(product, corners)))

    def _atom_bound(self, atom: Atom, upper: bool) -> Index:
        if Index.of(atom).variables.isdisjoint(self.stops):
            return Index.of(atom)
        if isinstance(atom, str):
            return self.stops[atom] - 1 if upper else self.starts.get(atom, ZERO)
        if atom.kind == "%":
            return self.bound(atom.right, upper) - 1 if upper else ZERO
        left = self.bound(atom.left, upper)
        if atom.kind == "//" and not atom.right.variables.isdisjoint(self.stops):
            return maximum(left, 0) if upper else minimum(left, 0)
        return combine(atom.kind, left, self.bound(atom.right, upper))
