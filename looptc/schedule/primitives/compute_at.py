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

from looptc.ir.analysis.dependences import conflicts, shared_depth
from looptc.ir.loops import Block, Marks, Nest, Tree, blocks_in, loops_in, map_blocks
from looptc.ir.statements import substitute
from looptc.schedule.legality.draft import Draft, Placement
from looptc.schedule.legality.order import check_order
from looptc.schedule.legality.privacy import private_loops
from looptc.schedule.legality.producers import Production, drop_dead_fill, production, settled_span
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
        _drop_repeats(draft, made, earlier, len(axes))
        made, path = production(draft, draft.block(block_name), action), draft.path(name)
    settled = min(len(private_loops(draft, made.buffer, made.users)), len(path))
    old, before = settled_span(draft, made, settled, path[settled:], action), draft.copy()
    mover = _Mover(draft, made, axes, settled)
    producer = mover.moved(map_blocks(old, lambda block: [block] * (block in made.writers)))

    draft.change_blocks({writer: [] for writer in made.writers})
    loop = draft.loop(name)
    place = next(k for k, tree in enumerate(loop.body) if made.buffer in tree.buffers)
    draft.replace(name, [replace(loop, body=(*loop.body[:place], *producer, *loop.body[place:]))])
    moves = {block.name: mover.move(block) for block in blocks_in(producer)}
    check_order(before, old, tuple(draft.program.trees), action, moves, ignore=made.buffer)

    draft.placements[made.buffer] = Placement(axes, settled)
    if earlier is not None and earlier.stored is not None and _starts_with(axes, earlier.stored):
        _keep_between_iterations(draft, block_name, earlier.stored)
    else:
        check_marks_near(draft, producer)


class _Mover:
    """Rebuilds the writers' loops, from the `settled` outer ones inwards, inside the loops `axes`."""

    def __init__(self, draft: Draft, made: Production, axes: tuple[str, ...], settled: int) -> None:
        self.draft, self.made, self.axes, self.settled = draft, made, axes, settled
        self.names: dict[str, str] = {}
        # Each new loop counts from where the needed region starts.
        self.origins: dict[str, Index] = {}

    def moved(self, trees: Nest) -> Nest:
        for loop in loops_in(trees):
            self.names[loop.name] = self.draft.loop_names.fresh(loop.name.rstrip("0123456789"))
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
        loop, self.origins[name] = windowed(replace(tree, name=name, body=body, marks=marks), self.axes)
        return loop

    def _block(self, writer: Block) -> Block:
        uses = (c for c in conflicts([writer], self.made.readers, self.made.buffer) if c.first_access.writes)
        needs = (use.within(self.settled).pairs.reverse() for use in uses)
        depth = len(self.axes)
        needed = reduce(isl.Map.union, (need.project_out(IN, depth, need.dim(IN) - depth) for need in needs))
        domain = needed.project_out(OUT, 0, self.settled).wrap().flatten().compute_divs().coalesce()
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
    _drop_repeats(draft, made, placement, len(stored))
    for writer in made.writers:
        check_marks_near(draft, [draft.block(writer.name)])


def _placement(draft: Draft, made: Production) -> Placement | None:
    """Where the writers were last put, unless a primitive has changed those loops since."""
    found = draft.placements.get(made.buffer)
    return found if found and all(_starts_with(w.axes, found.computed) for w in made.writers) else None


def _drop_repeats(draft: Draft, made: Production, placement: Placement, kept: int) -> None:
    """Drops the iterations that compute an element again within one iteration of `kept` outer loops."""
    fixed, depth = max(kept, placement.settled), len(placement.computed)
    writes = {writer: writer.accesses[-1].relation for writer in made.writers}
    computed = reduce(isl.Map.union, (w.project_out(IN, depth, w.dim(IN) - depth) for w in writes.values()))
    earlier = polyhedra.tied(isl.Map.lex_gt(polyhedra.universe(depth).get_space()), fixed)
    known = earlier.apply_range(computed).coalesce()
    changes = {}
    for writer, write in writes.items():
        new = write.subtract(known.add_dims(IN, len(writer.axes) - depth)).domain()
        changes[writer] = [replace(writer, domain=new.compute_divs().coalesce())]
    draft.change_blocks(changes)


def _starts_with(names: Sequence[str], first: Sequence[str]) -> bool:
    return tuple(names[: len(first)]) == tuple(first)
