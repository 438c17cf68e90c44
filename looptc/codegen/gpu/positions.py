"""Loops whose iterations are written out, and indices at those iterations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from math import gcd
from typing import TypeAlias

from looptc.ir.loops import Loop
from looptc.ir.syntax import Condition
from looptc.symbolic.index import Atom, Compound, Index, combine

Positions: TypeAlias = Mapping[str, Index]


def width(loop: Loop) -> int:
    """How many of the loop's iterations go through its body together."""
    return loop.marks.lanes * loop.marks.jam


def written_out(loop: Loop) -> range | None:
    """The loop's values, if each gets code of its own."""
    start, extent = loop.start.constant, loop.extent.constant
    if start is None or extent is None or loop.kind != "for" or loop.marks.bound:
        return None
    return range(start, start + extent) if loop.marks.unrolled or extent <= width(loop) else None


def assignments(loops: Iterable[Loop], used: frozenset[str]) -> Iterator[dict[str, Index]]:
    """Every combination of values of the written-out loops among `used`."""
    ranges = {loop.name: values for loop in loops if loop.name in used and (values := written_out(loop))}
    for chosen in product(*ranges.values()):
        yield dict(zip(ranges, map(Index.of, chosen), strict=True))


def at(index: Index, positions: Positions) -> Index:
    """The index there, in a form in which neighbouring iterations differ by a constant where they can."""
    return _factored(index.substitute(positions))


def common_factor(index: Index) -> int:
    """What divides every step of the index. It is 0 for a constant."""
    return gcd(*(factor for monomial, factor in index.terms.items() if monomial))


def _divided(index: Index, factor: int) -> Index:
    return Index({monomial: value // factor for monomial, value in index.terms.items()})


def _factored(index: Index) -> Index:
    """`(4 * t + 1) % 8` becomes `4 * (t % 2) + 1`."""

    def factor_atom(atom: Atom) -> Index:
        if isinstance(atom, str):
            return Index.of(atom)
        left, right = _factored(atom.left), _factored(atom.right)
        unit = gcd(common_factor(left), common_factor(right), right.offset)
        if atom.kind not in ("//", "%") or unit < 2:
            return combine(atom.kind, left, right)
        coarse = combine(atom.kind, _divided(left, unit), _divided(right, unit))
        return coarse if atom.kind == "//" else coarse * unit + left.offset % unit

    return index.map_atoms(factor_atom) if any(index.compounds()) else index


def bounds_at(bounds: Iterable[Index], positions: Positions) -> tuple[Index, ...] | None:
    """What is left to test of `bound >= 0` for all the bounds, or None if one is sure to fail.

    `4 * t + 1 >= 0` and `4 * t + 2 >= 0` both become `t >= 0`, so a vector's lanes share their tests.
    """
    left: dict[Index, None] = {}
    for bound in bounds:
        for part in _conjuncts(at(bound, positions)):
            if _is_sum_of_places(part):
                continue
            if part.constant is None:
                left[_divided(part, common_factor(part))] = None
            elif part.offset < 0:
                return None
    return tuple(left)


def condition_at(condition: Condition, positions: Positions) -> Condition:
    """No alternative is left if it is sure to fail, and one empty one if it is sure to hold."""
    cases = [left for case in condition if (left := bounds_at(case, positions)) is not None]
    return ((),) if () in cases else tuple(cases)


def _is_sum_of_places(bound: Index) -> bool:
    """Whether it only adds up numbers of threads and blocks, and so is never negative."""
    is_place = all(name.startswith(("#thread.", "#block.")) for name in bound.variables)
    return is_place and not bound.compounds() and all(factor >= 0 for factor in bound.terms.values())


def _conjuncts(bound: Index) -> list[Index]:
    """`min(a, b) >= 0` is `a >= 0` and `b >= 0`."""
    for monomial, factor in bound.ordered_terms():
        match monomial:
            case (Compound(kind, left, right),) if kind == ("min" if factor > 0 else "max"):
                rest = bound - Index({monomial: factor})
                return [*_conjuncts(rest + left * factor), *_conjuncts(rest + right * factor)]
    return [bound]
