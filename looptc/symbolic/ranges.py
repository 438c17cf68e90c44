"""Range analysis: bounds on index arithmetic, and the simplifications that they allow."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import TypeAlias

from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import Shape, to_index
from looptc.symbolic.index import ZERO, Atom, Index, combine, maximum, minimum, product, total

# The least and the greatest value.
Interval: TypeAlias = tuple[Index, Index]

# Stands in for a symbolic size that has no example, where only its order of magnitude matters.
TYPICAL_SIZE = 1024


def estimate(extent: Index, shapes: Shapes) -> int:
    """A likely value, for choices that affect speed alone."""
    return max(0, extent.evaluate(lambda name: shapes.examples.get(name, TYPICAL_SIZE)))


def estimate_size(shape: Shape, shapes: Shapes) -> int:
    """A likely number of elements."""
    return prod(estimate(to_index(shapes.simplify(dim)), shapes) for dim in shape)


@dataclass(frozen=True)
class Ranges:
    """`extents` bounds the axes. `sizes` names the symbols that are never negative."""

    extents: Mapping[str, Index]
    sizes: Collection[str]

    def simplify(self, index: Index) -> Index:
        return index.map_atoms(self._simplify_atom) if any(index.compounds()) else index

    def is_nonnegative(self, index: Index) -> bool:
        """True only if it is proved."""
        lowest = self._bound(index, upper=False)
        return lowest is not None and all(
            factor > 0 and all(map(self._atom_is_nonnegative, monomial))
            for monomial, factor in lowest.terms.items()
        )

    def upper_bound(self, index: Index) -> Index | None:
        """One that mentions no axis, if any is found."""
        return self._bound(index, upper=True)

    def _is_below(self, index: Index, limit: Index) -> bool:
        return self.is_nonnegative(index) and self.is_nonnegative(limit - 1 - index)

    def _simplify_atom(self, atom: Atom) -> Index:
        if isinstance(atom, str):
            return Index.of(atom)
        left, right = self.simplify(atom.left), self.simplify(atom.right)
        if atom.kind in ("min", "max"):
            for small, large in ((left, right), (right, left)):
                if self.is_nonnegative(large - small):
                    return small if atom.kind == "min" else large
            return combine(atom.kind, left, right)
        # With left = unit * high + low and 0 <= low < unit, a divisor that is a multiple of the unit
        # never sees `low`.
        for unit in (right, *self._axis_slopes(left)):
            count, misfit = right.divide(unit)
            high, low = left.divide(unit)
            if misfit == 0 and unit != 1 and self._is_below(low, unit):
                return high // count if atom.kind == "//" else unit * (high % count) + low
        return combine(atom.kind, left, right)

    def _axis_slopes(self, index: Index) -> list[Index]:
        slopes = [index.slope(name) for name in self.extents if name in index.variables]
        return [slope for slope in slopes if slope is not None and self.is_nonnegative(slope)]

    def _atom_is_nonnegative(self, atom: Atom) -> bool:
        if isinstance(atom, str):
            return atom in self.sizes or atom in self.extents
        left, right = self.is_nonnegative(atom.left), self.is_nonnegative(atom.right)
        return {"%": True, "//": left, "min": left and right, "max": left or right}[atom.kind]

    def _bound(self, index: Index, upper: bool) -> Index | None:
        """A bound that mentions no axis."""
        terms = []
        for monomial, factor in index.terms.items():
            term = Index({monomial: factor})
            if not term.variables.isdisjoint(self.extents):
                if not all(map(self._atom_is_nonnegative, monomial)):
                    return None
                highest = [self._highest(atom) for atom in monomial] if upper == (factor > 0) else [ZERO]
                if None in highest:
                    return None
                term = product(bound for bound in highest if bound is not None) * factor
            terms.append(term)
        return total(terms)

    def _highest(self, atom: Atom) -> Index | None:
        if Index.of(atom).variables.isdisjoint(self.extents):
            return Index.of(atom)
        if isinstance(atom, str):
            return self.extents[atom] - 1
        if atom.kind == "%":
            return atom.right - 1
        left = self._bound(atom.left, upper=True)
        return left // atom.right if atom.kind == "//" and left is not None else None


def interval(index: Index, ranges: Mapping[str, Interval]) -> Interval:
    """Bounds that mention none of the variables in `ranges`, by interval arithmetic."""
    if index.variables.isdisjoint(ranges):
        return index, index
    low = high = Index.of(0)
    for monomial, factor in index.terms.items():
        least, most = reduce(
            _product_interval, (_atom_interval(atom, ranges) for atom in monomial), (Index.of(factor),) * 2
        )
        low, high = low + least, high + most
    return low, high


def _product_interval(left: Interval, right: Interval) -> Interval:
    if left[0].constant is not None and left[0] == left[1]:
        one, other = (left[0] * end for end in right)
        return (one, other) if left[0].offset >= 0 else (other, one)
    corners = [a * b for a in left for b in right]
    return reduce(minimum, corners), reduce(maximum, corners)


def _atom_interval(atom: Atom, ranges: Mapping[str, Interval]) -> Interval:
    if Index.of(atom).variables.isdisjoint(ranges):
        return Index.of(atom), Index.of(atom)
    if isinstance(atom, str):
        return ranges[atom]
    left, right = interval(atom.left, ranges), interval(atom.right, ranges)
    if atom.kind == "%":
        return Index.of(0), right[1] - 1
    if atom.kind == "//" and right[0] != right[1]:
        return minimum(left[0], 0), maximum(left[1], 0)
    return combine(atom.kind, left[0], right[0]), combine(atom.kind, left[1], right[1])
