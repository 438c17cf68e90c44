"""Keeps symbolic integer arithmetic, which Python does exactly, inside the int64 that computes it."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod

from looptc.support.walk import postorder
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Atom, Index
from looptc.symbolic.scoped import ScopedShapes

# Leaves room for the sums and differences that slices and conditions go on to make.
_LIMIT = 2**61
_LARGEST_INT_ARGUMENT = 2**31
_LARGEST_SIZE = 2**48  # No address space is larger.


def fits_int64(shapes: ScopedShapes, dim: Dim) -> bool:
    """Whether no step of computing `dim` overflows. It may add generous bounds on the symbols to be sure."""
    if isinstance(dim, int):
        return abs(dim) < _LIMIT
    value = Index.of(dim)

    def ends(name: str) -> list[str]:
        return [other for end in shapes.spans.get(name, ()) for other in sorted(end.variables)]

    names = postorder(sorted(value.variables), ends)

    def fits(limits: dict[str, int]) -> bool:
        """A scoped symbol is as large as the ends of its range."""
        for name in names:
            if name in shapes.spans:
                limits[name] = max(_magnitude(end, limits) for end in shapes.spans[name])
        return _magnitude(value, limits) < _LIMIT

    largest = {
        name: _LARGEST_SIZE if name in shapes.sizes else _LARGEST_INT_ARGUMENT
        for name in names
        if name not in shapes.spans
    }
    if fits(dict(largest)):
        return True
    for headroom in range(40, 0, -1):
        limits = {
            name: min(limit, max(abs(shapes.examples.get(name, 1)), 1) << headroom)
            for name, limit in largest.items()
        }
        if fits(limits):
            for name in sorted(largest):
                if limits[name] < largest[name]:
                    symbol = shapes.simplify(Index.of(name))
                    shapes.require(limits[name], ">=", symbol)
                    shapes.require(symbol, ">=", -limits[name])
            return True
    return False


def _magnitude(value: Index, limits: Mapping[str, int]) -> int:
    def of_atom(atom: Atom) -> int:
        if isinstance(atom, str):
            return limits[atom]
        return max(_magnitude(atom.left, limits), _magnitude(atom.right, limits))

    return sum(abs(factor) * prod(map(of_atom, monomial)) for monomial, factor in value.terms.items())
