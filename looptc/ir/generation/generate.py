"""Turns a loop tree into the `for` and `if` statements that are printed and emitted.

Control flow on data is written out here, as it stands. isl sees each affine nest alone: the loops and values
around the nest are parameters, and control flow inside it is one statement.

    for i in range(n):            the nest:    for i in range(n): A(i); code(i)
        A(i)
        while x[i] > 0:           the nest:    for j in range(i): B(j)
            for j in range(i): B(j)
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce

import islpy as isl

from looptc.ir.analysis.dependences import runs_once
from looptc.ir.analysis.verify import InvalidProgram
from looptc.ir.generation.isl_loops import bounds_hold, isl_loops
from looptc.ir.generation.partitioning import cut_into_pieces
from looptc.ir.generation.peeling import peel_edges
from looptc.ir.generation.plain_loops import is_rectangular, plain_loops
from looptc.ir.generation.stand_ins import expanded, over_parameters, stand_in
from looptc.ir.generation.verify_loops import follows_the_axes, verify_loops
from looptc.ir.loops import Block, Loop, Nest, Tree, blocks_in, map_blocks
from looptc.ir.syntax import Allocations, Body, For, If, Leavable, Run, Syntax, walk, with_locals
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import ZERO, Index

# isl's operations and seconds for tight loops, before tests are left in plain ones instead.
_BUDGET = 1_500_000
_SECONDS = 1.5


def generate(nest: Nest, allocations: Allocations, shapes: Shapes) -> Body:
    """Each part of a concatenation or a padding gets loops of its own, and so do edges."""
    generator = _LoopWriter(allocations, shapes, polyhedra.universe(0).params())
    pieces = (map_blocks([tree], lambda b: cut_into_pieces(b) if b.target else [b]) for tree in nest)
    body = tuple(node for trees in pieces for node in generator.trees(trees, (), polyhedra.universe(0)))
    return peel_edges(body, shapes)


def generate_inside(
    outer: tuple[str, ...], known: isl.Set, nest: Nest, allocations: Allocations, shapes: Shapes
) -> Body:
    """For a nest that has the `outer` loops as parameters, and is reached at just their `known` values."""
    return _LoopWriter(allocations, shapes, _as_parameters(outer, known)).trees(
        nest, (), polyhedra.universe(0)
    )


def builds_within(operations: int, loops: Nest, outer: tuple[str, ...], shapes: Shapes) -> bool:
    """Whether isl finds tight loops in that budget for affine nests inside the `outer` loops."""

    def build() -> Body:
        anywhere = polyhedra.universe(len(outer))
        nest = map_blocks(loops, lambda b: [_detached(b.name, b.axes, b.domain, outer, anywhere)])
        return isl_loops(nest, {}, _context(nest, shapes))

    body = budgets.within_budget(operations, build)
    return body is not None and follows_the_axes(body)


def _detached(
    name: str, axes: tuple[str, ...], points: isl.Set, outer: tuple[str, ...], known: isl.Set
) -> Block:
    """A stand-in that has the `outer` loops as parameters."""
    return over_parameters(replace(stand_in(name, axes[len(outer) :], points), axes=axes), outer, known)


def _as_parameters(outer: tuple[str, ...], points: isl.Set) -> isl.Set:
    return _detached("", outer, points, outer, polyhedra.universe(len(outer))).domain.params()


def _has_tangled_threads(node: Syntax) -> bool:
    """A GPU runs a bound loop over its whole range anyway, which reads better than an end in many pieces."""
    return (
        isinstance(node, For)
        and bool(node.loop.marks.bound)
        and any(len(term) > 2 for term in node.stop.terms)
    )


def _context(nest: Nest, shapes: Shapes) -> isl.Set:
    used = frozenset().union(*(polyhedra.symbols(block.domain) for block in blocks_in(nest)))
    bounds = [Index.of(name) for name in sorted(used & shapes.sizes)]
    bounds += [c.value for c in shapes.conditions if c.relation == ">=" and c.value.variables & used]
    return polyhedra.where(bounds, ()).params()


@dataclass(frozen=True)
class _LoopWriter:
    """In each method, the code is reached at just the `known` values of the `outer` loops."""

    allocations: Allocations
    shapes: Shapes
    # What is known of loops that are parameters already.
    given: isl.Set

    def trees(self, trees: Sequence[Tree], outer: tuple[str, ...], known: isl.Set) -> Body:
        body: Body = ()
        for is_loop, run in itertools.groupby(trees, _is_affine_loop):
            for nest in ([tree] for tree in run) if is_loop else [list(run)]:
                body += self._nest(nest, outer, known)
        return body

    def _nest(self, trees: Sequence[Tree], outer: tuple[str, ...], known: isl.Set, root: str = "") -> Body:
        """The loop named `root` is a part of the nest, though it can end early."""
        code: dict[str, Callable[[], Body]] = {}
        loops: dict[str, Loop] = {}

        def detached(siblings: Sequence[Tree], axes: tuple[str, ...]) -> Iterator[Tree]:
            for group, points in _groups(siblings, len(axes), root):
                if points is None:
                    (loop,) = group
                    assert isinstance(loop, Loop)
                    loops[loop.name] = loop
                    yield replace(loop, body=tuple(detached(loop.body, (*axes, loop.name))))
                    continue
                name = str(len(code))
                code[name] = partial(self._statements, group, axes, points)
                yield _detached(name, axes, points, outer, known)

        last = blocks_in(trees[-1:])[-1]
        what = f"build the loops of `{last.name}`"
        skeleton = budgets.within_limit(
            lambda: self._affine(tuple(detached(trees, outer)), outer, known), what, last.where
        )
        return expanded(skeleton, lambda name: code[name](), loops)

    def _affine(self, nest: Nest, outer: tuple[str, ...], known: isl.Set) -> Body:
        plain = plain_loops(nest, self.allocations)
        if is_rectangular(plain):
            return plain
        context = _context(nest, self.shapes)
        body = budgets.within_budget(_BUDGET, partial(isl_loops, nest, self.allocations, context), _SECONDS)
        if body is not None and follows_the_axes(body) and not any(map(_has_tangled_threads, walk(body))):
            # isl's builder can be wrong, and then the plain loops still serve.
            with suppress(InvalidProgram):
                if verify_loops(nest, body, self.allocations, context) or bounds_hold(nest):
                    return body
        # A loop's own range may cover its blocks only at the values that the outer loops really take.
        context = context.intersect(_as_parameters(outer, known)).intersect(self.given)
        verify_loops(nest, plain, self.allocations, context)
        return plain

    def _statements(self, trees: Sequence[Tree], outer: tuple[str, ...], known: isl.Set) -> Body:
        """Blocks and pinned loops that need no further test."""
        body: Body = ()
        for tree in trees:
            body += (
                (Run(tree, tree.statement),) if isinstance(tree, Block) else self._pinned(tree, outer, known)
            )
        return body

    def _pinned(self, loop: Loop, outer: tuple[str, ...], known: isl.Set) -> Body:
        axes = (*outer, loop.name)
        if loop.kind == "for":
            return (Leavable(loop.name, self._nest([loop], outer, known, loop.name)),)
        if loop.kind == "while":
            trips = polyhedra.extended(known, len(axes)).intersect(
                polyhedra.where([Index.of(loop.name)], axes)
            )
            body = self.trees(loop.body, axes, trips)
        else:
            definition, *rest = loop.body
            assert isinstance(definition, Block)
            build = self._sides if loop.kind == "if" else self.trees
            body = (Run(definition, definition.statement), *build(rest, axes, definition.domain))
        whole = (For(loop, ZERO, loop.extent, 1, with_locals(body, loop.name, self.allocations)),)
        return (Leavable(loop.name, whole),) if loop.name in loop.exits else whole

    def _sides(self, trees: Sequence[Tree], axes: tuple[str, ...], known: isl.Set) -> Body:
        """The body of an "if", whose variable is the last axis."""
        depth, taken = len(axes) - 1, Index.of(axes[-1])
        sides: dict[int | None, list[Tree]] = {0: [], 1: [], None: []}
        for tree in trees:
            sides[_side(tree, depth)].append(tree)
        # A primitive has merged loops of both sides.
        if sides[None]:
            return self.trees(trees, axes, known)
        no, yes = (
            self.trees(sides[k], axes, known.fix_val(polyhedra.SET, depth, polyhedra.number(k)))
            for k in (0, 1)
        )
        if yes:
            return (If(((taken - 1, 1 - taken),), yes, no),)
        return (If(((taken, -taken),), no),) if no else ()


def _is_affine_loop(tree: Tree) -> bool:
    return isinstance(tree, Loop) and not tree.is_pinned


def _groups(trees: Sequence[Tree], depth: int, root: str) -> list[tuple[list[Tree], isl.Set | None]]:
    """Each affine loop alone, and between them the runs of statements that share a domain."""
    groups: list[tuple[list[Tree], isl.Set | None]] = []
    for tree in trees:
        is_open = _is_affine_loop(tree) or (isinstance(tree, Loop) and tree.name == root)
        points = None if is_open else _points(tree, depth)
        last = groups[-1][1] if groups else None
        if points is not None and last is not None and (points is last or points.plain_is_equal(last)):
            groups[-1][0].append(tree)
        else:
            groups.append(([tree], points))
    return groups


def _points(tree: Tree, depth: int) -> isl.Set:
    """The iterations of the `depth` loops around the tree in which it is entered."""
    if isinstance(tree, Block):
        return tree.domain
    entered = tree.body[:1] if runs_once(tree) else tree.body
    parts = (polyhedra.onto(_points(part, depth + 1), depth) for part in entered)
    return reduce(lambda one, other: one.union(other).coalesce(), parts)


def _side(tree: Tree, depth: int) -> int | None:
    """The value of the "if" at `depth` under which the tree runs, or None if it runs under both."""
    if isinstance(tree, Block):
        ends = polyhedra.axis_extremes(tree.domain, depth)
        return ends[0] if ends and ends[0] == ends[1] else None
    first, *others = (_side(part, depth) for part in (tree.body[:1] if runs_once(tree) else tree.body))
    return first if all(side == first for side in others) else None
