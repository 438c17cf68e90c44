"""Builds the statements of a nest that has loops bound to the GPU's axes.

isl drops a loop of one iteration, and moves a loop's ends, but a thread must find its own iteration
wherever it is. So a bound loop is one statement to isl, and its body is built apart, with the loops
around it as parameters.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import islpy as isl

from looptc.codegen.gpu.positions import written_out
from looptc.ir.generation.generate import generate_inside
from looptc.ir.generation.stand_ins import expanded, over_parameters, position_of, stand_in
from looptc.ir.loops import Block, Loop, Marks, Tree, box_of, loops_in, reached_by
from looptc.ir.statements import Buffer
from looptc.ir.syntax import Body, For, If, Run, with_locals
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index
from looptc.symbolic.polyhedra import SET, extended, onto


def is_thread_loop(loop: Loop) -> bool:
    return (loop.marks.bound or "").startswith("thread")


def is_block_loop(loop: Loop) -> bool:
    return (loop.marks.bound or "").startswith("block")


def build_nest(
    nest: Sequence[Tree],
    allocations: Mapping[str | None, list[Buffer]],
    shapes: Shapes,
    finals: Mapping[str, Sequence[str]],
) -> Body:
    """Each threadIdx loop is one `For` over its whole extent. Each blockIdx loop is a `For` too.

    `finals` names the statements that take a loop's partial results. They stay right behind it, under the
    same tests, or the host could put them in another kernel.
    """
    loops = {loop.name: loop for loop in loops_in(nest)}
    return _NestBuilder(loops, allocations, shapes, finals).trees(nest, (), polyhedra.universe(0))


@dataclass(frozen=True)
class _NestBuilder:
    """In each method, `known` holds the values of the `outer` loops at which the code can be reached."""

    loops: dict[str, Loop]
    allocations: Mapping[str | None, list[Buffer]]
    shapes: Shapes
    finals: Mapping[str, Sequence[str]]

    def trees(self, trees: Sequence[Tree], outer: tuple[str, ...], known: isl.Set) -> Body:
        apart: dict[str, Block] = {}
        behind: dict[str, list[Tree]] = {}

        def detach_all(siblings: Sequence[Tree], axes: tuple[str, ...]) -> tuple[Tree, ...]:
            for loop in (tree for tree in siblings if isinstance(tree, Loop) and tree.name in self.finals):
                behind[loop.name] = [tree for tree in siblings if tree.name in self.finals[loop.name]]
            taken = [tree for trees in behind.values() for tree in trees]
            return tuple(detach(tree, axes) for tree in siblings if tree not in taken)

        def detach(tree: Tree, axes: tuple[str, ...]) -> Tree:
            if isinstance(tree, Block):
                return over_parameters(tree, outer, known)
            if tree.marks.bound:
                reached = self._reach(tree.blocks, axes).intersect(extended(known, len(axes)))
                # A `while` that only the hull entered would have no exit there.
                for depth, around in enumerate(self.loops[axis] for axis in axes):
                    if around.kind == "while":
                        reached = reached.intersect(extended(reached_by(around.blocks, depth), len(axes)))
                apart[tree.name] = stand_in(tree.name, axes, reached)
                return over_parameters(apart[tree.name], outer, known)
            # Without marks isl keeps each loop in one piece.
            return replace(tree, body=detach_all(tree.body, (*axes, tree.name)), marks=Marks())

        def expand(name: str) -> Body:
            place = apart[name].axes, apart[name].domain
            build = partial(self._bound_loop, self.loops[name], *place)
            body = budgets.within_limit(build, f"build the loop `{name}`", self.loops[name].blocks[0].where)
            return body + (self.trees(behind[name], *place) if behind.get(name) else ())

        skeleton = generate_inside(outer, known, detach_all(trees, outer), self.allocations, self.shapes)
        return expanded(skeleton, expand, self.loops)

    def _bound_loop(self, loop: Loop, outer: tuple[str, ...], known: isl.Set) -> Body:
        axes = (*outer, loop.name)
        inside = extended(known, len(axes))
        box = inside.intersect(box_of([loop], axes))
        reached = inside.intersect(self._reach(loop.blocks, axes))
        if is_thread_loop(loop) or (loop.extent.constant is not None and box.is_subset(reached)):
            body = self._versions(loop, axes, box)
            return (For(loop, loop.start, loop.start + loop.extent, 1, body),)
        if not reached.dim_has_upper_bound(SET, len(outer)):
            # The hull has lost the end, and so has the box if that is a maximum.
            left = loop.start + loop.extent - 1 - Index.of(loop.name)
            reached = reached.intersect(polyhedra.where_in_pieces([left], axes))
        # A block loop's own range may be far wider than what it reaches, as on a wavefront.
        body = self._body(loop, axes, reached)
        marker = over_parameters(stand_in(loop.name, axes, reached), outer, known)
        skeleton = generate_inside(
            outer, known, (replace(loop, body=(marker,), marks=Marks()),), {}, self.shapes
        )
        return _filled(skeleton, loop, body)

    def _reach(self, blocks: Sequence[Block], axes: tuple[str, ...]) -> isl.Set:
        """A hull can be open, or start millions of iterations early. The loops' ranges close it."""
        hull = _hull(blocks, len(axes))
        ranged = [self.loops[axis] for axis in axes if self.loops[axis].kind == "for"]
        if not hull.is_bounded():
            return hull.intersect(box_of(ranged, axes))
        for loop in (loop for loop in ranged if loop.start.constant is not None):
            started = polyhedra.where([Index.of(loop.name) - loop.start], axes)
            hull = hull if hull.is_subset(started) else hull.intersect(started)
        return hull

    def _body(self, loop: Loop, axes: tuple[str, ...], known: isl.Set) -> Body:
        return with_locals(self.trees(loop.body, axes, known), loop.name, self.allocations)

    def _versions(self, loop: Loop, axes: tuple[str, ...], known: isl.Set) -> Body:
        """Full tiles get a version of their own, in which nothing that is written out needs a test."""
        inner = loops_in(loop.body)
        is_innermost = is_thread_loop(loop) and not any(tree.marks.bound for tree in inner)
        unrolled = [tree for tree in inner if len(written_out(tree) or ()) > 1 or tree.marks.tensorized]
        if not (is_innermost and unrolled):
            return self._body(loop, axes, known)
        ragged, reached = (extended(x, len(axes)) for x in _ragged(loop, unrolled, len(axes) - 1))
        # A row under a bound is seldom full, and what it keeps from one loop to the next would be held twice.
        if not ragged.gist(reached).involves_dims(SET, 0, len(axes)):
            return self._body(loop, axes, known)
        full = known.subtract(ragged).coalesce()
        # isl drops only the tests that all pieces imply, so one without the ragged blocks is left out.
        if full.n_basic_set() > 1 and (convex := full.intersect(reached).coalesce()).n_basic_set() == 1:
            full, ragged = convex, known.subtract(convex)
        sides = {"full": full, "ragged": known.intersect(ragged).coalesce()}
        if any(side.is_empty() for side in sides.values()):
            return self._body(loop, axes, known)
        markers = tuple(over_parameters(stand_in(name, axes, sides[name]), axes, known) for name in sides)
        skeleton = generate_inside(axes, known, markers, {}, self.shapes)
        return expanded(skeleton, lambda name: self._body(loop, axes, sides[name]), self.loops)


def _filled(skeleton: Body, loop: Loop, body: Body) -> Body:
    result: Body = ()
    for node in skeleton:
        match node:
            case If(condition, inner, otherwise):
                result += (If(condition, _filled(inner, loop, body), _filled(otherwise, loop, body)),)
            case For(_, start, stop, step, inner):
                result += (For(loop, start, stop, step, expanded(inner, lambda _: body, {})),)
            case Run():
                only = position_of(node)[loop.name]
                result += (For(loop, only, only + 1, 1, body),)
            case other:
                raise AssertionError(f"a loop's skeleton holds {other}")
    return result


def _hull(blocks: Sequence[Block], depth: int) -> isl.Set:
    """A convex set of values of the `depth` outer loops, outside of which none of the blocks runs."""
    outlines = (onto(block.domain, depth).remove_divs() for block in blocks)
    return isl.Set.from_basic_set(reduce(isl.Set.union, outlines).coalesce().simple_hull())


def _ragged(loop: Loop, unrolled: list[Loop], depth: int) -> tuple[isl.Set, isl.Set]:
    """Where in the outer loops some block fills only part of its tile, and where all such blocks run."""
    reached = polyhedra.universe(depth)
    ragged = isl.Set.empty(reached.get_space())
    for block in loop.blocks:
        sides = [side for side in (loop, *unrolled) if side.name in block.axes]
        tile = block.domain
        for side in sides:
            tile = tile.eliminate(SET, block.axes.index(side.name), 1)
        short = onto(tile.intersect(box_of(sides, block.axes)).subtract(block.domain), depth).remove_divs()
        # A block that never fills its tile, such as one under a halo, has no say.
        if not short.is_empty() and not (runs := onto(block.domain, depth)).is_subset(short):
            ragged, reached = ragged.union(short), reached.intersect(runs.remove_divs())
    return ragged.coalesce(), reached
