"""Finds where each read is selected: where its value can reach the result, and so must be in range."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from looptc.frontend.compute.expressions import Axis, Expression, Reduced, UfuncCall
from looptc.frontend.compute.indices import Indices
from looptc.frontend.tracer.operators import COMPARISONS
from looptc.support.walk import postorder
from looptc.symbolic.facts import ALWAYS, NEVER, Test, both, either
from looptc.symbolic.polyhedra import is_exact
from looptc.symbolic.scoped import as_relation, comparison_test, opposite_test

# For each set of loops that an expression is used under, the condition of that use. None is always true.
Uses: TypeAlias = dict[frozenset[Axis], Expression | None]

# A region of more pieces than this is slow to work with. It is then left to the check at run time.
_MOST_PIECES = 64

_AND, _OR = (np.bitwise_and, np.logical_and), (np.bitwise_or, np.logical_or)
_NOT = (np.invert, np.logical_not)
_COMPARISONS: dict[Callable[..., Any], str] = {ufunc: name for name, ufunc in COMPARISONS.items()}


@dataclass(frozen=True)
class Region:
    """Where a condition may be true, and where it may be false. They overlap where that is not known."""

    true: Test = ALWAYS
    false: Test = ALWAYS
    is_exact: bool = False

    def __invert__(self) -> Region:
        return Region(self.false, self.true, self.is_exact)

    def __and__(self, other: Region) -> Region:
        return Region(
            both(self.true, other.true), either(self.false, other.false), self.is_exact and other.is_exact
        )


class Selection:
    def __init__(self, order: Sequence[Expression], axes: Sequence[Axis], indices: Indices) -> None:
        """`order` lists the whole expression, operands first. `axes` are those of the result."""
        self._indices = indices
        self._regions: dict[Expression, Region] = {}
        # The expressions that are surely bools, and those of them that depend on indices alone.
        self._tests: set[Expression] = set()
        self._index_tests: set[Expression] = set()
        for expression in order:
            self._classify(expression)
        self.uses: dict[Expression, Uses] = defaultdict(dict)
        self.uses[order[-1]][frozenset(axes)] = None
        for expression in reversed(order):
            for loops, condition in self.uses[expression].items():
                self._pass_down(expression, loops, condition)

    def _classify(self, expression: Expression) -> None:
        if not isinstance(expression, UfuncCall) or expression.keywords:
            return
        operands = expression.operands
        if expression.function in _COMPARISONS:
            self._tests.add(expression)
            if all(self._indices.form(operand) is not None for operand in operands):
                self._index_tests.add(expression)
        elif expression.function in (*_AND, *_OR, *_NOT):
            for known in (self._tests, self._index_tests):
                if known.issuperset(operands):
                    known.add(expression)

    def _pass_down(
        self, expression: Expression, loops: frozenset[Axis], condition: Expression | None
    ) -> None:
        if isinstance(expression, Reduced):
            # The same axis may be reduced further out too, where it is another loop.
            reused = () if condition is None else tuple(x for x in expression.over if x in condition.axes)
            if reused and condition is not None:
                condition = Reduced(np.logical_or, reused, operands=(condition,))
            loops = loops.union(expression.over)
        for operand, test in self._choices(expression):
            needed = condition if test is None else test
            if test is not None and condition is not None:
                needed = _logic(np.logical_and, condition, test)
            earlier = self.uses[operand].get(loops, needed)
            if earlier is not needed:
                needed = _logic(np.logical_or, earlier, needed) if earlier and needed else None
            self.uses[operand][loops] = needed

    def _choices(self, expression: Expression) -> Iterator[tuple[Expression, Expression | None]]:
        """Each operand, with the test under which it matters."""
        function = expression.function if isinstance(expression, UfuncCall) else None
        operands = expression.operands
        if function is np.where:
            test, if_true, if_false = operands
            yield from ((test, None), (if_true, test), (if_false, _logic(np.logical_not, test)))
        elif function in (*_AND, *_OR) and expression in self._tests:
            for operand, other in (operands, operands[::-1]):
                if other not in self._index_tests:
                    yield operand, None
                else:
                    yield operand, other if function in _AND else _logic(np.logical_not, other)
        else:
            yield from ((operand, None) for operand in operands)

    def region(self, condition: Expression | None) -> Region:
        if condition is None:
            return Region(ALWAYS, NEVER, is_exact=True)
        for part in postorder([condition], lambda x: () if x in self._regions else x.operands):
            if part not in self._regions:
                region = self._new_region(part)
                is_small = len(region.true) + len(region.false) <= _MOST_PIECES
                self._regions[part] = region if is_small else Region()
        return self._regions[condition]

    def _new_region(self, expression: Expression) -> Region:
        if not isinstance(expression, UfuncCall):
            return Region()
        function, operands = expression.function, [self._regions[x] for x in expression.operands]
        if function in _COMPARISONS and expression in self._index_tests:
            left, right = (self._indices.form(operand) for operand in expression.operands)
            assert left is not None and right is not None
            relation = as_relation(_COMPARISONS[function], left, right)
            return Region(comparison_test(*relation), opposite_test(*relation), is_exact(left - right))
        # On integers, the bitwise operations are not the logical ones.
        if expression in self._tests or function in (np.logical_and, np.logical_or, np.logical_not):
            if function in _NOT:
                return ~operands[0]
            if function in _AND:
                return operands[0] & operands[1]
            if function in _OR:
                return ~(~operands[0] & ~operands[1])
        return Region()


def _logic(ufunc: np.ufunc, *operands: Expression) -> Expression:
    return UfuncCall(ufunc, operands=operands)
