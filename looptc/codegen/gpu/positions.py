"""Loops whose iterations are written out, and indices at those iterations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from math import gcd
from typing import TypeAlias

from looptc.ir.loops import Loop
from looptc.ir.lowering.enclosure import conjuncts
from looptc.ir.syntax import Condition
from looptc.symbolic.index import Compound, Index, combine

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
    return index.substitute(positions).map_compounds(_factored)


def common_factor(index: Index) -> int:
    """What divides every step of the index. It is 0 for a constant."""
    return gcd(*(factor for monomial, factor in index.terms.items() if monomial))


def _divided(index: Index, factor: int) -> Index:
    return Index({monomial: value // factor for monomial, value in index.terms.items()})


def _factored(part: Compound) -> Index | None:
    """`(4 * t + 1) % 8` becomes `4 * (t % 2) + 1`."""
    unit = gcd(common_factor(part.left), common_factor(part.right), part.right.offset)
    if part.kind not in ("//", "%") or unit < 2:
        return None
    coarse = combine(part.kind, _divided(part.left, unit), _divided(part.right, unit))
    return coarse if part.kind == "//" else coarse * unit + part.left.offset % unit


def bounds_at(bounds: Iterable[Index], positions: Positions) -> tuple[Index, ...] | None:
    """What is left to test of `bound >= 0` for all the bounds, or None if one is sure to fail.

    `4 * t + 1 >= 0` and `4 * t + 2 >= 0` both become `t >= 0`, so a vector's lanes share their tests.
    """
    left: dict[Index, None] = {}
    for bound in bounds:
        for part in conjuncts(at(bound, positions)):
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
