"""Shapes inside loops and branches, where some symbols get their values only as the program runs.

Such a symbol is *scoped*: a loop's counter, or an integer taken from data. A question about one is
answered by proof, by a condition on the arguments that makes it provable, or by a check at run time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import TypeVar

import islpy as isl

from looptc.errors import ShapeError, TraceError, explain
from looptc.symbolic import budgets
from looptc.symbolic.constraints import Condition, Relation, Shapes
from looptc.symbolic.dims import Dim, normalise
from looptc.symbolic.facts import (
    ALWAYS,
    Facts,
    Test,
    all_nonnegative,
    nonnegative,
    passing,
    project_out,
    separating_bounds,
    variables_of,
)
from looptc.symbolic.index import ZERO, Index
from looptc.symbolic.polyhedra import affine, sample
from looptc.symbolic.ranges import Ranges

T = TypeVar("T")

# isl's operations and seconds for one question. What it cannot prove in those is checked at run time.
_BUDGET = 100_000
_SECONDS = 0.25
# Each division in a condition is one more dimension in every question, and each minimum doubles its pieces.
_MOST_TANGLED_CONDITIONS = 12


def as_relation(name: str, left: Dim, right: Dim) -> tuple[Dim, Relation, Dim]:
    """For the stem of a comparison's special method, such as "lt"."""
    if name in ("eq", "ne"):
        return left, "==" if name == "eq" else "!=", right
    larger, smaller = (left, right) if name[0] == "g" else (right, left)
    return larger, ">=", smaller + (name[1] == "t")


def comparison_test(left: Dim, relation: Relation, right: Dim) -> Test:
    difference = normalise(left - right)
    if relation == "!=":
        return (difference - 1,), (-difference - 1,)
    return ((difference,),) if relation == ">=" else ((difference, -difference),)


def opposite_test(left: Dim, relation: Relation, right: Dim) -> Test:
    if relation == ">=":
        return comparison_test(right, ">=", left + 1)
    return comparison_test(left, "!=" if relation == "==" else "==", right)


class ScopedShapes(Shapes):
    """`guard(test, error, message)` makes the statements that follow run only if the test holds."""

    guard: Callable[[Test, type[Exception], str], None]

    def __init__(self) -> None:
        super().__init__()
        self.facts = Facts()
        # The least and the greatest value of each scoped symbol.
        self.spans: dict[str, tuple[Index, Index]] = {}
        # The scoped symbols whose values were last asked for in vain.
        self.needed: frozenset[str] = frozenset()
        self._known_for: tuple[tuple[Condition, ...], int] | None = None
        self._known: isl.Set

    def copy(self) -> ScopedShapes:
        """For a pass that adds symbols, which must leave the trace as it is."""
        other = ScopedShapes()
        vars(other).update({name: x if isinstance(x, isl.Set) else copy(x) for name, x in vars(self).items()})
        return other

    def knowledge(self) -> object:
        return super().knowledge(), self.facts, self.spans

    def scoped_symbol(self, label: str, least: Dim, most: Dim) -> tuple[Dim, Test]:
        """A new scoped symbol, and the test that says its range."""
        symbol = self.symbol(label, None, is_size=self.proves(least))
        self.spans[str(symbol)] = Index.of(least), Index.of(most)
        return symbol, ((symbol - least, most - symbol),)

    @contextmanager
    def within(self, box: Mapping[str, Index], test: Test = ALWAYS) -> Iterator[None]:
        """Answers as inside loops of these counters and extents, where the test holds. No loop is made."""
        facts, spans = self.facts, self.spans
        self.spans = spans | {name: (ZERO, extent - 1) for name, extent in box.items()}
        for name, extent in box.items():
            self.facts = self.facts.given(((Index.of(name), extent - 1 - Index.of(name)),), [name])
        self.facts = self.facts.given(test)
        try:
            yield
        finally:
            self.facts, self.spans = facts, spans

    def is_scoped(self, dim: Dim) -> bool:
        return bool(self.spans and self.scoped_names(dim))

    def scoped_names(self, dim: Dim) -> frozenset[str]:
        return Index.of(self.simplify(dim)).variables.intersection(self.spans)

    def is_affine(self, dim: Dim) -> bool:
        """Whether isl can describe exactly how it depends on the scoped symbols."""
        return affine(Index.of(self.simplify(dim)), sorted(self.scoped_names(dim))) is not None

    def is_possible(self, test: Test) -> bool:
        return not self._ask(variables_of(test), lambda points: points.intersect(passing(test)).is_empty())

    def point_at_all_sizes(self, box: Mapping[str, Index], test: Test) -> dict[str, int] | None:
        """A point of the box that passes the test, if there is one at all sizes at which the box has any."""

        def find(every: isl.Set) -> dict[str, int] | None:
            points = every.intersect(passing(test))
            if points.is_empty() or not project_out(every, box).is_subset(project_out(points, box)):
                return None
            return sample(isl.Map.from_domain(points))[2]

        with self.within(box):
            return self._ask(variables_of(test).union(box), find)

    def proves(self, dim: Dim) -> bool:
        """Whether it is sure to be at least 0 here. Adds no condition."""
        dim = self.simplify(dim)
        if isinstance(dim, int):
            return dim >= 0
        return self._spans_prove(dim) or not self.is_possible(((-dim - 1,),))

    def ensure(self, dim: Dim) -> bool:
        """Whether it is at least 0 here, if need be under new conditions that the examples satisfy."""
        dim = self.simplify(dim)
        return dim >= 0 if isinstance(dim, int) else self._ensure(Index.of(dim))

    def demand(self, dim: Dim, error: type[Exception], message: str) -> None:
        """Makes it at least 0 for the statements that follow. Otherwise the call raises `error(message)`."""
        if not self.ensure(dim):
            self.guard(((self.simplify(dim),),), error, message)

    def require(self, left: Dim, relation: Relation, right: Dim) -> bool:
        if not self.is_scoped(left - right):
            # An equality that becomes a condition also eliminates a symbol, which a proof does not.
            proved = bool(self.facts.held) and self._settled(left, relation, right) is True
            return (proved and relation != "==") or super().require(left, relation, right) or proved
        verdict = self._settled(left, relation, right)
        if verdict is not None:
            return verdict
        test = comparison_test(self.simplify(left), relation, self.simplify(right))
        if not any(all(map(self.ensure, alternative)) for alternative in test):
            cause = f"the shapes do not fit: {self.show(left)} {relation} {self.show(right)} does not hold"
            if self.show(left) == self.show(right):
                cause = "the shapes do not fit: two extents that were found as the function ran differ"
            advice = "An extent that changes as the function runs is not broadcast when it happens to be 1."
            self.guard(test, ShapeError, explain(cause, advice if relation == "==" else ""))
        return True

    def decide(self, left: Dim, relation: Relation, right: Dim) -> bool:
        verdict = self._settled(left, relation, right) if self.facts.held else None
        return super().decide(left, relation, right) if verdict is None else verdict

    def _is_larger(self, left: Dim, right: Dim) -> bool | None:
        if not self.is_scoped(left - right):
            return super()._is_larger(left, right)
        for holds in (self.proves, self.ensure):
            if (is_larger := holds(left - right)) or holds(right - left):
                return is_larger
        return None

    def _need_example(self, dim: Dim) -> int:
        if self.is_scoped(dim):
            cause = f"the value of {self.show(dim)} is needed while tracing, but changes as the function runs"
            advice = "Index arrays with it, and not lists or tuples."
            self.needed = self.scoped_names(dim)
            raise TraceError(explain(cause, advice))
        return super()._need_example(dim)

    def _settled(self, left: Dim, relation: Relation, right: Dim) -> bool | None:
        left, right = self.simplify(left), self.simplify(right)
        if isinstance(normalise(left - right), int):
            return super().require(left, relation, right)
        if not self.is_possible(opposite_test(left, relation, right)):
            return True
        return None if self.is_possible(comparison_test(left, relation, right)) else False

    def _spans_prove(self, value: Index) -> bool:
        """Interval arithmetic is quicker than isl, and sees through products."""
        spans = {name: self.spans[name] for name in value.variables if name in self.spans}
        stops = {name: Index.of(self.simplify(most + 1)) for name, (_, most) in spans.items()}
        return Ranges(stops, self.sizes, {name: least for name, (least, _) in spans.items()}).is_nonnegative(
            value
        )

    def _ask(self, names: frozenset[str], question: Callable[[isl.Set], T]) -> T | None:
        """The answer from the facts about the names or, if isl needs too long, from their ranges alone."""

        def answer(ranges_only: bool) -> list[T]:
            return [question(self.facts.about(names, ranges_only).intersect(self._conditions_met()))]

        for ranges_only in (False, True):
            if answers := budgets.within_budget(_BUDGET, partial(answer, ranges_only), _SECONDS):
                return answers[0]
        return None

    def _conditions_met(self) -> isl.Set:
        conditions = self.conditions
        sizes = sorted(self.sizes.difference(self.spans))
        if self._known_for != (conditions, len(sizes)):
            tangled = [condition for condition in conditions if condition.value.compounds()]
            kept = [c for c in conditions if not c.value.compounds()] + tangled[:_MOST_TANGLED_CONDITIONS]
            bounds = [condition.value for condition in kept if condition.relation != "!="]
            bounds += [-condition.value for condition in kept if condition.relation == "=="]
            self._known = all_nonnegative([*bounds, *map(Index.of, sizes)])
            budgets.raise_if_spent()
            self._known_for = conditions, len(sizes)
        return self._known

    def _ensure(self, value: Index) -> bool:
        if value.constant is not None:
            return value.constant >= 0
        bounds = self._ask(value.variables, partial(self._conditions_for, value))
        if bounds is None:
            lowest = self._without_product(value)
            return lowest is not None and self._ensure(lowest)
        return all(map(self._require_nonnegative, bounds))

    def _require_nonnegative(self, bound: Index) -> bool:
        """The condition reads `n >= m - 1`, and not `n + 1 - m >= 0`."""
        bound = Index.of(self.simplify(bound))
        larger = Index({atoms: factor for atoms, factor in bound.terms.items() if atoms and factor > 0})
        larger = larger if larger.terms else Index.of(bound.offset)
        return Shapes.require(self, normalise(larger), ">=", normalise(larger - bound))

    def _conditions_for(self, value: Index, points: isl.Set) -> list[Index] | None:
        """Bounds on the arguments, which the examples meet, under which the value is at least 0 here."""
        broken = points.intersect(nonnegative(-value - 1))
        if broken.is_empty():
            return []
        avoided, likely = (project_out(x, self.spans).remove_divs().coalesce() for x in (broken, points))
        return separating_bounds(avoided, likely, self.examples)

    def _without_product(self, value: Index) -> Index | None:
        """A lower bound with the newest scoped symbol gone, for `i * m + j`, which isl cannot bound."""
        names = [name for name in self.spans if name in value.variables]
        if not names or all(len(monomial) < 2 for monomial in value.terms):
            return None
        slope = value.slope(names[-1])
        for sign, end in zip((1, -1), self.spans[names[-1]], strict=True):
            if slope is not None and self._ensure(slope * sign):
                return value.substitute({names[-1]: end})
        return None
