"""Checks generated loops against the affine nest that they were made from.

It starts from the `For` and `If` statements alone, so it also covers how isl's output was read.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import assert_never

import islpy as isl

from looptc.ir.analysis.dependences import shared_depth
from looptc.ir.analysis.verify import expect
from looptc.ir.generation.stand_ins import position_of
from looptc.ir.loops import Block, Nest, blocks_in
from looptc.ir.lowering.enclosure import conjuncts
from looptc.ir.statements import Buffer
from looptc.ir.syntax import Allocate, Allocations, Body, For, If, Leavable, Run, Syntax, held_by
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.index import Index
from looptc.symbolic.polyhedra import IN, OUT

# isl's operations. A proof is only a second opinion, so a longer one is given up.
_BUDGET = 200_000
_SECONDS = 0.3


class _NotAffine(Exception):
    """The generated code has a term that isl cannot hold."""


@dataclass(frozen=True, eq=False)
class _Visit:
    """A place in the code at which a block runs, at `position`, inside the statements `around` it."""

    block: Block
    position: tuple[Index, ...]
    around: tuple[Syntax, ...]

    @cached_property
    def loops(self) -> list[For]:
        return [node for node in self.around if isinstance(node, For)]

    @cached_property
    def locals(self) -> dict[Buffer, Allocate]:
        return {b: node for node in self.around if isinstance(node, Allocate) for b in node.buffers}


def verify_loops(nest: Nest, body: Body, allocations: Allocations, context: isl.Set) -> bool:
    """Each iteration runs once, in the tree's order, with locals of its own. The blocks are stand-ins.

    It raises if that is false, and gives False if the proof was given up.
    """
    visits = list(_visits(body, ()))
    for visit in visits:
        _verify_structure(visit, allocations)

    def prove() -> bool:
        try:
            _Proof(nest, allocations, context).run(body, visits)
        except _NotAffine:
            return False
        return True

    return bool(budgets.within_budget(_BUDGET, prove, _SECONDS))


def _visits(body: Body, around: tuple[Syntax, ...]) -> Iterator[_Visit]:
    for node in body:
        if isinstance(node, Run):
            yield _Visit(node.block, tuple(position_of(node).values()), around)
        else:
            yield from _visits(held_by(node), (*around, node))


def follows_the_axes(body: Body) -> bool:
    """Whether each `For` moves its own loop's axis forwards, and no axis outside it. Its marks need that.

    isl seldom writes an outer axis in terms of an inner loop's variable, but it may.
    """
    for visit in _visits(body, ()):
        for name in (node.loop.name for node in visit.loops):
            *outer, own = (at.slope(name) for at in visit.position[: visit.block.axes.index(name) + 1])
            if any(slope != 0 for slope in outer) or (own is not None and own.offset < 0):
                return False
    return True


def _verify_structure(visit: _Visit, allocations: Allocations) -> None:
    axes, names = visit.block.axes, [node.loop.name for node in visit.loops]
    expect(names == [axis for axis in axes if axis in names], "a statement is in other loops than its block")
    wanted = (buffer for axis in axes for buffer in allocations.get(axis, ()))
    expect(all(buffer in visit.locals for buffer in wanted), "a statement is outside its locals' scope")


class _Proof:
    def __init__(self, nest: Nest, allocations: Allocations, context: isl.Set) -> None:
        self.allocations = allocations
        self.places = {block: place for place, block in enumerate(blocks_in(nest))}
        # isl took a term such as `min(n, m)` for a parameter, and may also have written it out itself.
        self.terms = {term for block in self.places for term in polyhedra.parameters(block.domain)}
        self.context = polyhedra.universe(0).intersect_params(context)
        for term in filter(polyhedra.has_choice, self.terms):
            name, meaning = polyhedra.affine(term, ()), polyhedra.piecewise(term, ())
            assert name is not None and meaning is not None
            self.context = self.context.intersect(meaning.eq_set(isl.PwAff.from_aff(name)))
        self.terms.update(polyhedra.parameters(self.context))

    def run(self, body: Body, visits: list[_Visit]) -> None:
        # For each visit, from the variables of its loops to the block's iteration.
        iterations = {
            visit: self._iterations(visit, points)
            for visit, points in zip(visits, self._reach(body, (), self.context), strict=True)
        }
        for block in self.places:
            ran = [pairs.range() for visit, pairs in iterations.items() if visit.block is block]
            whole = reduce(isl.Set.union, ran, isl.Set.empty(block.domain.get_space()))
            wanted = block.domain.intersect_params(self.context.params())
            expect(whole.is_equal(wanted), "the loops run other iterations than their blocks have")
        for first, second in itertools.combinations(visits, 2):
            self._verify_order(first, second, iterations)

    def _reach(self, body: Body, variables: tuple[str, ...], points: isl.Set) -> Iterator[isl.Set]:
        """For each statement in order, the values of the variables at which it runs."""
        for node in body:
            match node:
                case Run():
                    yield points
                case For(loop, start, stop, step):
                    at, inner = Index.of(loop.name), (*variables, loop.name)
                    bounds = (at - start, stop - 1 - at, *[-((at - start) % step)] * (step > 1))
                    trips = self._where(bounds, inner, polyhedra.extended(points, len(inner)))
                    yield from self._reach(node.body, inner, trips)
                case If(condition):
                    taken = reduce(
                        isl.Set.union, (self._where(case, variables, points) for case in condition)
                    )
                    yield from self._reach(node.body, variables, taken)
                    if node.otherwise:
                        yield from self._reach(node.otherwise, variables, points.subtract(taken))
                case Allocate() | Leavable():
                    yield from self._reach(node.body, variables, points)
                case unknown:
                    assert_never(unknown)

    def _where(self, bounds: Sequence[Index], variables: tuple[str, ...], points: isl.Set) -> isl.Set:
        # Most ends of loops are several bounds in one, and those keep the set convex.
        for part in (part for bound in bounds for part in conjuncts(bound)):
            points = points.intersect(self._value(part, variables).nonneg_set().coalesce())
        return points

    def _iterations(self, visit: _Visit, points: isl.Set) -> isl.Map:
        variables = tuple(node.loop.name for node in visit.loops)
        values = (isl.Map.from_pw_aff(self._value(at, variables)) for at in visit.position)
        return reduce(isl.Map.flat_range_product, values, isl.Map.from_domain(points))

    def _value(self, index: Index, variables: tuple[str, ...]) -> isl.PwAff:
        function = polyhedra.piecewise(index, variables)
        if function is None:
            raise _NotAffine
        # `Index` may have rewritten a term that isl knew by name.
        if not all(isinstance(t.atom, str) or t in self.terms for t in polyhedra.parameters(function)):
            raise _NotAffine
        return function

    def _verify_order(self, first: _Visit, second: _Visit, iterations: dict[_Visit, isl.Map]) -> None:
        """`first` stands above `second` in the code."""
        depth = shared_depth(first.block, second.block)
        loops = sum(one is other for one, other in zip(first.loops, second.loops, strict=False))
        leads = self.places[first.block] < self.places[second.block]
        # The two may meet in one iteration of a loop only if they then have the same locals.
        axes = first.block.axes[:depth]
        own = [
            k + 1
            for k, axis in enumerate(axes)
            for buffer in self.allocations.get(axis, ())[:1]
            if first.locals[buffer] is not second.locals[buffer]
        ]
        apart = {node.loop.name for visit in (first, second) for node in visit.loops[loops:]}
        is_in_step = first.position[:depth] == second.position[:depth] and apart.isdisjoint(axes)
        if is_in_step and leads and not own:
            return

        def times(visit: _Visit, count: int) -> isl.Map:
            """From the variables of the loops around both, to the first `count` axes."""
            pairs = iterations[visit].project_out(OUT, count, len(visit.position) - count)
            return pairs.project_out(IN, loops, len(visit.loops) - loops)

        one, other = times(first, depth), times(second, depth)
        space = one.domain().get_space()
        late = one.lex_gt_map(other) if leads else one.lex_ge_map(other)
        trails = self.places[first.block] > self.places[second.block]
        early = one.lex_lt_map(other) if trails else one.lex_le_map(other)
        is_right = late.is_disjoint(isl.Map.lex_le(space)) and early.is_disjoint(isl.Map.lex_gt(space))
        expect(is_right, "the loops run iterations out of order")
        if own:
            ran, others = (times(visit, min(own)).range() for visit in (first, second))
            expect(ran.is_disjoint(others), "the loops cut one iteration's locals in two")
