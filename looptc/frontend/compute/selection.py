"""Finds where each read is selected: where its value can reach the result, and so must be in range."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from looptc.frontend.compute.calls import Axis, Expression, RecordedCall
from looptc.frontend.compute.indices import Indices
from looptc.frontend.numpy import reductions
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operators import COMPARISONS
from looptc.frontend.tracer.truth import Truth
from looptc.support.walk import postorder

# For each set of loops that an expression is used under, the condition of that use. None is always true.
Uses: TypeAlias = dict[frozenset[Axis], Expression | None]

_AND, _OR = (np.bitwise_and, np.logical_and), (np.bitwise_or, np.logical_or)
_LOGIC: dict[Callable[..., Any], Callable[..., Truth]] = {
    **dict.fromkeys(_AND, operator.and_),
    **dict.fromkeys(_OR, operator.or_),
    **dict.fromkeys((np.invert, np.logical_not), operator.invert),
}
_COMPARISONS: dict[Callable[..., Any], str] = {ufunc: name for name, ufunc in COMPARISONS.items()}


class Selection:
    def __init__(
        self, root: Expression, calls: Sequence[RecordedCall], axes: Sequence[Axis], indices: Indices
    ) -> None:
        """`calls` are those in `root`, operands first. `axes` are those of the result."""
        self._forms = indices.forms
        # The calls that surely give bools, and those of them that depend on indices alone.
        self._tests: set[Expression] = set()
        self._index_tests: set[Expression] = set()
        for call in calls:
            self._classify(call)
        self.uses: dict[Expression, Uses] = defaultdict(dict)
        self.uses[root][frozenset(axes)] = None
        for call in reversed(calls):
            for loops, condition in self.uses[call].items():
                self._pass_down(call, loops, condition)
        self._truths: dict[Expression | None, Truth] = {None: Truth.of(True)}

    def _classify(self, call: RecordedCall) -> None:
        if call.ufunc in _COMPARISONS and not call.kwargs:
            self._tests.add(call)
            if all(operand in self._forms for operand in call.operands):
                self._index_tests.add(call)
        elif call.ufunc in _LOGIC and not call.kwargs:
            for known in (self._tests, self._index_tests):
                if known.issuperset(call.operands):
                    known.add(call)

    def _pass_down(self, call: RecordedCall, loops: frozenset[Axis], condition: Expression | None) -> None:
        # The same axis may be reduced further out too, where it is another loop.
        if condition is not None and (reused := tuple(x for x in call.over if x in condition.axes)):
            condition = RecordedCall(reductions.reduce, (np.logical_or, condition), {}, call.where, reused)
        loops = loops.union(call.over)

        def logic(ufunc: np.ufunc, *operands: Expression) -> Expression:
            return RecordedCall(ufunc, operands, {}, call.where)

        for operand, test, outcome in self._choices(call):
            needed = condition
            if test is not None:
                test = test if outcome else logic(np.logical_not, test)
                needed = test if condition is None else logic(np.logical_and, condition, test)
            earlier = self.uses[operand].get(loops, needed)
            if earlier is not needed:
                needed = logic(np.logical_or, earlier, needed) if earlier and needed else None
            self.uses[operand][loops] = needed

    def _choices(self, call: RecordedCall) -> Iterator[tuple[Expression, Expression | None, bool]]:
        """Each operand, with any test that it depends on to matter, and the outcome for which it does."""
        if call.function is np.where:
            test, if_true, if_false = call.operands
            yield from ((test, None, True), (if_true, test, True), (if_false, test, False))
        elif call.ufunc in (*_AND, *_OR) and call in self._tests:
            for operand, other in (call.operands, call.operands[::-1]):
                yield operand, other if other in self._index_tests else None, call.ufunc in _AND
        else:
            yield from ((operand, None, True) for operand in call.operands)

    def truth(self, condition: Expression | None) -> Truth:
        """What each outcome says of the indices. Its `data` only marks that it is not exact."""
        truths = self._truths
        with current().builder.nested():  # That discards the nodes.
            for part in postorder([condition], lambda x: () if x is None or x in truths else x.operands):
                if part not in truths:
                    truths[part] = self._new_truth(part)
        return truths[condition]

    def _new_truth(self, part: Expression | None) -> Truth:
        if isinstance(part, RecordedCall):
            if part.ufunc in _COMPARISONS and part in self._index_tests:
                return Truth.compare(_COMPARISONS[part.ufunc], *(self._forms[x] for x in part.operands))
            # On integers, the bitwise operations are not the logical ones.
            if part.ufunc in (np.logical_and, np.logical_or, np.logical_not) or (
                part.ufunc in _LOGIC and part in self._tests
            ):
                return _LOGIC[part.ufunc](*(self._truths[operand] for operand in part.operands))
        return Truth(current().builder.literal(np.True_))
