"""What holds at one place among a program's loops and branches, as an isl set of the symbols' values."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import TypeAlias

import islpy as isl

from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Compound, Index, total
from looptc.symbolic.polyhedra import PARAMETER

# A test holds if, in any one of its alternatives, every dimension is at least 0.
Test: TypeAlias = "tuple[tuple[Dim, ...], ...]"
ALWAYS: Test = ((),)
NEVER: Test = ()

# isl's time grows steeply with each of these. A question that sees fewer facts only proves less.
_MOST_SYMBOLS = 12
_MOST_TESTS = 64
_MOST_PIECES = 32
_MOST_TESTED_DIVISIONS = 4


@dataclass(frozen=True)
class Fact:
    """A test that holds, with the scoped symbols and the divisions in it."""

    test: Test
    subjects: frozenset[str]
    divisions: frozenset[Compound]
    is_range: bool


@dataclass(frozen=True)
class Facts:
    """`symbols` names the counters and the values from data that are in scope."""

    held: tuple[Fact, ...] = ()
    symbols: frozenset[str] = frozenset()

    def given(self, test: Test, symbols: Collection[str] = ()) -> Facts:
        """If there are new `symbols`, the test is their range."""
        known = self.symbols.union(symbols) if symbols else self.symbols
        if test == ALWAYS:
            return Facts(self.held, known)
        compounds = (part for dims in test for dim in dims for part in Index.of(dim).compounds())
        divisions = frozenset(part for part in compounds if part.kind in ("//", "%"))
        return Facts((*self.held, Fact(test, variables_of(test) & known, divisions, bool(symbols))), known)

    def about(self, names: frozenset[str], ranges_only: bool = False) -> isl.Set:
        """Every possible combination of values, and perhaps more. It says most of the named symbols."""
        is_small = len(self.symbols) <= _MOST_SYMBOLS and len(self.held) <= _MOST_TESTS
        reached = self.symbols if is_small else names & self.symbols
        chosen: list[Test] = []
        divisions: frozenset[Compound] = frozenset()
        # A test speaks of symbols that were there before it, so one pass from the newest finds the chain.
        for fact in reversed(self.held):
            own = fact.subjects
            if (own and own.isdisjoint(reached)) or len(own | reached) > _MOST_SYMBOLS:
                continue
            # A range is the oldest fact about its symbol, and the one that is needed most.
            if not fact.is_range:
                is_tangled = len(divisions | fact.divisions) > _MOST_TESTED_DIVISIONS
                if ranges_only or is_tangled or len(chosen) >= _MOST_TESTS:
                    continue
                divisions |= fact.divisions
            reached |= own
            chosen.append(fact.test)
        return _all_passing(tuple(reversed(chosen)))


def variables_of(test: Test) -> frozenset[str]:
    return frozenset().union(*(Index.of(dim).variables for alternative in test for dim in alternative))


def both(left: Test, right: Test) -> Test:
    return tuple((*first, *second) for first in left for second in right)


def either(left: Test, right: Test) -> Test:
    return ALWAYS if () in left or () in right else (*left, *right)


def passing(test: Test) -> isl.Set:
    nothing = isl.Set.empty(polyhedra.universe(0).get_space())
    return reduce(isl.Set.union, (all_nonnegative(map(Index.of, dims)) for dims in test), nothing)


@lru_cache(maxsize=4096)
@budgets.in_full
def _all_passing(tests: tuple[Test, ...]) -> isl.Set:
    if not tests:
        return polyhedra.universe(0)
    before = _all_passing(tests[:-1])
    points = before.intersect(passing(tests[-1])).coalesce()
    return points if points.n_basic_set() <= _MOST_PIECES else before


def all_nonnegative(values: Iterable[Index]) -> isl.Set:
    return reduce(isl.Set.intersect, map(nonnegative, values), polyhedra.universe(0))


@lru_cache(maxsize=4096)
@budgets.in_full
def nonnegative(value: Index) -> isl.Set:
    """isl sees a term that is not affine as one more symbol, so what is sure of such a term is added."""
    points = polyhedra.where([value], ())
    for compound in value.compounds():
        points = points.intersect(_meaning(compound))
    return points


def _meaning(compound: Compound) -> isl.Set:
    term, left, right = Index.of(compound), compound.left, compound.right
    if compound.kind in ("min", "max"):
        sign = 1 if compound.kind == "max" else -1
        gaps = [(term - side) * sign for side in (left, right)]
        first, second = (polyhedra.where([*gaps, -gap], ()) for gap in gaps)
        return first.union(second)
    if compound.kind == "broadcast":
        return polyhedra.where([term], ())
    if right.constant is not None:
        return polyhedra.universe(0)
    remainder = term if compound.kind == "%" else left - right * term
    return polyhedra.where([remainder, right - 1 - remainder], ()).union(polyhedra.where([-right], ()))


def project_out(points: isl.Set, symbols: Collection[str]) -> isl.Set:
    """The values of the other symbols for which there is a point."""
    for position, term in reversed(list(enumerate(polyhedra.parameters(points)))):
        if not term.variables.isdisjoint(symbols):
            points = points.project_out(PARAMETER, position, 1)
    return points


def separating_bounds(avoided: isl.Set, likely: isl.Set, examples: Mapping[str, int]) -> list[Index] | None:
    """Values that are at least 0 for the examples, and never all so in `avoided`. None if there are none.

    A bound that merely leaves `likely`, such as one that makes a loop empty, is the last choice.
    """
    bounds = []
    for piece in avoided.get_basic_sets():
        essential = isl.Set.from_basic_set(piece).gist(likely).remove_divs().get_basic_sets()
        choices = [*(essential if len(essential) == 1 else ()), piece]
        found = (_opposite(limit, examples) for choice in choices for limit in choice.get_constraints())
        bound = next((bound for bound in found if bound is not None), None)
        if bound is None:
            return None
        bounds.append(bound)
    return bounds


def _opposite(limit: isl.Constraint, examples: Mapping[str, int]) -> Index | None:
    """The side of the constraint's boundary on which the examples lie, if they break it."""
    value = limit.get_constant_val().to_python() + total(
        term * limit.get_coefficient_val(PARAMETER, position).to_python()
        for position, term in enumerate(polyhedra.parameters(limit.get_space()))
    )
    if not value.variables <= examples.keys():
        return None
    example = value.evaluate(examples.__getitem__)
    if example < 0:
        return -value - 1
    return value - 1 if example > 0 and limit.is_equality() else None
