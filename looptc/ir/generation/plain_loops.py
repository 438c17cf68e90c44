"""Generates an affine nest's loops as they stand in the tree, with no search and in linear time.

A loop takes the bounds that all its blocks share. Each block then tests what is left of its domain:

    for i in range(n):
        if i % 2 == 0: A(i)
        if i % 2 == 1: B(i)
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from looptc.ir.loops import Block, Loop, Tree, blocks_in
from looptc.ir.syntax import Allocations, Body, For, If, Run, control_variables, walk, with_locals
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index, ceiling_divide, maximum, minimum


def plain_loops(trees: Sequence[Tree], allocations: Allocations) -> Body:
    cases = {block: polyhedra.cases_of(block.domain, block.axes) for block in blocks_in(trees)}

    def build(tree: Tree, known: frozenset[Index]) -> Body:
        """The `known` bounds are at least 0 here."""
        left = [tuple(b for b in case if b not in known) for one in blocks_in([tree]) for case in cases[one]]
        if not left:
            return ()
        if isinstance(tree, Block):
            run = (Run(tree, tree.statement),)
            return run if () in left else (If(tuple(left), run),)
        shared = [bound for bound in left[0] if all(bound in case for case in left)]
        tests = tuple(bound for bound in shared if bound.variables.isdisjoint(tree.names))
        ends = [bound for bound in shared if _is_end_of(tree, bound)]
        body = tuple(node for part in tree.body for node in build(part, known.union(tests, ends)))
        loop = (For(tree, *_range(tree, ends), 1, with_locals(body, tree.name, allocations)),)
        return (If((tests,), loop),) if tests else loop

    return tuple(node for tree in trees for node in build(tree, frozenset()))


def is_rectangular(body: Body) -> bool:
    """Whether there is no test, no loop of one iteration, and no bound that moves. isl could do no better."""
    nodes = list(walk(body))
    loops = [node for node in nodes if isinstance(node, For)]
    names = {node.loop.name for node in loops}
    return not any(isinstance(node, If) for node in nodes) and all(
        names.isdisjoint(control_variables(node))
        and ((trips := (node.stop - node.start).constant) is None or trips > 1)
        and not any(map(polyhedra.has_choice, (node.start, node.stop)))
        for node in loops
    )


def _is_end_of(loop: Loop, bound: Index) -> bool:
    slope = bound.slope(loop.name)
    return bound.variables & loop.names == {loop.name} and slope is not None and bool(slope.constant)


def _range(loop: Loop, ends: Sequence[Index]) -> tuple[Index, Index]:
    starts, stops = [], []
    for bound in ends:
        slope = bound.terms[loop.name,]
        rest = bound - Index.of(loop.name) * slope
        if slope > 0:
            starts.append(ceiling_divide(-rest, slope))
        else:
            stops.append(rest // -slope + 1)
    return reduce(maximum, starts or [loop.start]), reduce(minimum, stops or [loop.start + loop.extent])
