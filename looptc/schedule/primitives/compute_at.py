"""Computes a temporary inside a loop of its readers: only the part needed there, or only what is new.

    for i: t[i] = f(i)         ->   for j:
    for j: g(t[j], t[j + 1])            for i1 in range(2): t[j + i1] = f(j + i1)
                                        g(t[j], t[j + 1])

The buffer keeps its shape. Storage planning sees that each iteration makes what it reads, or that a
window slides over the buffer, and shrinks it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import islpy as isl

from looptc.ir.analysis.dependences import shared_depth
from looptc.ir.loops import Block, Marks, Nest, Tree, blocks_in, loops_in, map_blocks
from looptc.ir.statements import Check, Raise, substitute
from looptc.schedule.legality.draft import Draft, Placement
from looptc.schedule.legality.order import check_order
from looptc.schedule.legality.pinned import require_ordinary
from looptc.schedule.legality.privacy import private_loops
from looptc.schedule.legality.producers import (
    Production,
    ScatterNest,
    drop_dead_fill,
    production,
    scatter_nests,
    settled_span,
)
from looptc.schedule.legality.refusals import cannot
from looptc.schedule.legality.windows import windowed
from looptc.schedule.primitives.marks import check_marks_near
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index
from looptc.symbolic.polyhedra import IN, OUT


def compute_at(draft: Draft, block_name: str, name: str) -> None:
    block_name = drop_dead_fill(draft, block_name)
    block, path = draft.block(block_name), draft.path(name)
    action = f"compute block `{block_name}` in loop `{name}`"
    made = production(draft, block, action)
    for reader in made.readers:
        if name not in reader.axes:
            advice = f"Its loops are: {', '.join(reader.axes) or 'none'}."
            reason = f"block `{reader.name}` reads `{made.buffer.name}` outside that loop"
            raise cannot(action, reason, advice, reader.where)
    axes, earlier = tuple(loop.name for loop in path), _placement(draft, made)
    if earlier is not None and _starts_with(earlier.computed[:-1], axes):
        # The block moves outwards, where one computation serves all the iterations that it leaves.
        _drop_repeats(draft, made, earlier, len(axes), action)
        made, path = production(draft, draft.block(block_name), action), draft.path(name)
    settled = min(len(private_loops(draft, made.buffer, made.users)), len(path))
    scatters = scatter_nests(draft, made, settled, action)
    old, before = settled_span(draft, made, settled, path[settled:], action, scatters), draft.copy()
    wanted = _wanted_iterations(made, scatters, len(axes), settled, action)
    mover = _Mover(draft, wanted, axes, settled)
    producer = mover.moved(map_blocks(old, lambda block: [block] * (block in wanted)))

    draft.change_blocks({block: [] for block in wanted})
    loop = draft.loop(name)
    place = next(k for k, tree in enumerate(loop.body) if made.buffer in tree.buffers)
    draft.replace(name, [replace(loop, body=(*loop.body[:place], *producer, *loop.body[place:]))])
    moves = {block.name: mover.move(block) for block in blocks_in(producer)}
    moving = {made.buffer}.union(*(nest.scratch for nest in scatters))
    check_order(before, old, tuple(draft.program.trees), action, moves, ignore=moving)

    draft.placements[made.buffer] = Placement(axes, settled)
    if earlier is not None and earlier.stored is not None and _starts_with(axes, earlier.stored):
        _keep_between_iterations(draft, block_name, earlier.stored)
    else:
        check_marks_near(draft, producer)


def _wanted_iterations(
    made: Production, scatters: Sequence[ScatterNest], depth: int, settled: int, action: str
) -> dict[Block, isl.Map]:
    """For each block that moves: from the iterations of the `depth` loops to those of its own they need."""
    reads = [x for block in made.readers for x in block.accesses if x.element.buffer is made.buffer]
    elements = reduce(isl.Map.union, (polyhedra.from_outer(read.relation, depth) for read in reads))
    if any(polyhedra.has_choice(at) for read in reads for at in read.element.indices):
        # The outline of a clamped stencil has so many cases that its loops would be full of tests.
        elements = polyhedra.boxed(elements)

    def writing(writer: Block, elements: isl.Map) -> isl.Map:
        return polyhedra.tied(elements.apply_range(writer.accesses[-1].relation.reverse()), settled)

    wanted, touched = {}, elements
    for nest in scatters:
        each = (
            writing(w, elements).project_out(OUT, nest.depth, len(w.axes) - nest.depth) for w in nest.writers
        )
        iterations = reduce(isl.Map.union, each).coalesce()
        for block in nest.loop.blocks:
            inner = iterations.add_dims(OUT, len(block.axes) - nest.depth)
            wanted[block] = inner.intersect_range(block.domain)
            if isinstance(block.statement, Check | Raise) and not block.domain.is_subset(
                wanted[block].range()
            ):
                reason = f"some iterations of `{block.name}` would no longer run, and they may raise an error"
                raise cannot(action, reason, where=block.where)
            if block in nest.writers:
                touched = touched.union(wanted[block].apply_range(block.accesses[-1].relation))
    # What a scatter may update must have a value, whether or not anything reads it.
    return {writer: writing(writer, touched) for writer in made.writers if writer not in wanted} | wanted


class _Mover:
    """Rebuilds the writers' loops, from the `settled` outer ones inwards, inside the loops `axes`."""

    def __init__(
        self, draft: Draft, wanted: dict[Block, isl.Map], axes: tuple[str, ...], settled: int
    ) -> None:
        self.draft, self.wanted, self.axes, self.settled = draft, wanted, axes, settled
        self.names: dict[str, str] = {}
        # Each new loop counts from where the needed region starts.
        self.origins: dict[str, Index] = {}

    def moved(self, trees: Nest) -> Nest:
        for loop in loops_in(trees):
            self.names[loop.name] = self.draft.loop_names.like(loop.name)
        return tuple(map(self._tree, trees))

    def move(self, block: Block) -> isl.Map:
        """From a writer's old iterations to all their repetitions."""
        own = (Index.of(axis) + self.origins.get(axis, 0) for axis in block.axes[len(self.axes) :])
        back = polyhedra.relation([*map(Index.of, self.axes[: self.settled]), *own], block.axes)
        return back.intersect_domain(block.domain).reverse()

    def _tree(self, tree: Tree) -> Tree:
        if isinstance(tree, Block):
            return self._block(tree)
        marks = Marks() if tree.name in self.axes else tree.marks
        body = tuple(map(self._tree, tree.body))
        name = self.names[tree.name]
        loop = replace(tree, name=name, body=body, marks=marks)
        if not loop.is_pinned:
            loop, self.origins[name] = windowed(loop, self.axes)
        return loop

    def _block(self, writer: Block) -> Block:
        domain = (
            self.wanted[writer].project_out(OUT, 0, self.settled).wrap().flatten().compute_divs().coalesce()
        )
        own = {axis: self.names[axis] for axis in writer.axes[self.settled :]}
        statement = substitute(writer.statement, {old: Index.of(new) for old, new in own.items()})
        return replace(writer, axes=(*self.axes, *own.values()), domain=domain, statement=statement)


def store_at(draft: Draft, block_name: str, name: str | None) -> None:
    block_name = drop_dead_fill(draft, block_name)
    stored = () if name is None else tuple(loop.name for loop in draft.path(name))
    made = production(draft, draft.block(block_name), f"store block `{block_name}` in loop `{name}`")
    placement = _placement(draft, made)
    if placement is None or not _starts_with(placement.computed, stored):
        shared = made.users[0].axes[: shared_depth(*made.users)]
        computed = shared if _starts_with(shared, stored) else stored
        draft.placements[made.buffer] = Placement((), 0)
        if computed:
            compute_at(draft, block_name, computed[-1])
    _keep_between_iterations(draft, block_name, stored)


def _keep_between_iterations(draft: Draft, block_name: str, stored: tuple[str, ...]) -> None:
    action = f"keep the results of block `{block_name}` from one iteration to the next"
    made = production(draft, draft.block(block_name), action)
    placement = draft.placements[made.buffer] = replace(draft.placements[made.buffer], stored=stored)
    for name in placement.computed[max(len(stored), placement.settled) :]:
        marks = draft.loop(name).marks
        if marks.parallel or marks.in_step or marks.bound:
            reason = f"the iterations of loop `{name}` run together"
            raise cannot(action, reason, f"Split `{name}`, and store the block in the outer half.")
    _drop_repeats(draft, made, placement, len(stored), action)
    for writer in made.writers:
        check_marks_near(draft, [draft.block(writer.name)])


def _placement(draft: Draft, made: Production) -> Placement | None:
    """Where the writers were last put, unless a primitive has changed those loops since."""
    found = draft.placements.get(made.buffer)
    return found if found and all(_starts_with(w.axes, found.computed) for w in made.writers) else None


def _drop_repeats(draft: Draft, made: Production, placement: Placement, kept: int, action: str) -> None:
    """Drops the iterations that compute an element again within one iteration of `kept` outer loops."""
    fixed, depth = max(kept, placement.settled), len(placement.computed)
    if fixed < depth:
        # A scatter leaves unfinished the elements beside those that are read.
        require_ordinary((loop for writer in made.writers for loop in draft.around(writer)[depth:]), action)
    writes = {writer: writer.accesses[-1].relation for writer in made.writers}
    computed = reduce(isl.Map.union, (polyhedra.from_outer(write, depth) for write in writes.values()))
    earlier = polyhedra.tied(isl.Map.lex_gt(polyhedra.universe(depth).get_space()), fixed)
    known = earlier.apply_range(computed).coalesce()
    changes = {}
    for writer, write in writes.items():
        new = write.subtract(known.add_dims(IN, len(writer.axes) - depth)).domain()
        changes[writer] = [replace(writer, domain=new.compute_divs().coalesce())]
    draft.change_blocks(changes)


def _starts_with(names: Sequence[str], first: Sequence[str]) -> bool:
    return tuple(names[: len(first)]) == tuple(first)
