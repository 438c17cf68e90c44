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


def fits_int64(shapes: ScopedShapes, dim: Dim, limit: int = _LIMIT) -> bool:
    """Whether no step of computing `dim` reaches the limit. It may add generous bounds on the symbols."""
    if largest(shapes, dim) < limit:
        return True
    widest = _widest(shapes, dim)
    for headroom in range(40, 0, -1):
        limits = {
            name: min(most, max(abs(shapes.examples.get(name, 1)), 1) << headroom)
            for name, most in widest.items()
        }
        if largest(shapes, dim, limits) < limit:
            for name in sorted(widest):
                if limits[name] < widest[name]:
                    symbol = shapes.simplify(Index.of(name))
                    shapes.require(limits[name], ">=", symbol)
                    shapes.require(symbol, ">=", -limits[name])
            return True
    return False


def largest(shapes: ScopedShapes, dim: Dim, limits: Mapping[str, int] | None = None) -> int:
    """A bound on the absolute value. A scoped symbol is as large as the ends of its range."""
    if isinstance(dim, int):
        return abs(dim)
    known = dict(limits or _widest(shapes, dim))
    for name in _symbols(shapes, dim):
        if name in shapes.spans:
            known[name] = max(_magnitude(end, known) for end in shapes.spans[name])
    return _magnitude(dim, known)


def _symbols(shapes: ScopedShapes, dim: Dim) -> list[str]:
    def ends(name: str) -> list[str]:
        return [other for end in shapes.spans.get(name, ()) for other in sorted(end.variables)]

    return postorder(sorted(Index.of(dim).variables), ends)


def _widest(shapes: ScopedShapes, dim: Dim) -> dict[str, int]:
    names = (name for name in _symbols(shapes, dim) if name not in shapes.spans)
    return {name: _LARGEST_SIZE if name in shapes.sizes else _LARGEST_INT_ARGUMENT for name in names}


def _magnitude(value: Index, limits: Mapping[str, int]) -> int:
    def of_atom(atom: Atom) -> int:
        if isinstance(atom, str):
            return limits[atom]
        return max(_magnitude(atom.left, limits), _magnitude(atom.right, limits))

    return sum(abs(factor) * prod(map(of_atom, monomial)) for monomial, factor in value.terms.items())
