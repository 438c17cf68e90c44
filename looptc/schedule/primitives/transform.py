"""Replaces loops by any other arrangement of their statements under affine positions.

for i: for j: f(i, j)   ->   for u: for v: f(u - v, v)   # at the positions ["i + j", "j"]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import islpy as isl

from looptc.errors import ScheduleError, explain
from looptc.ir.loops import Block, Loop, Nest, Tree, blocks_in, map_blocks, paths, wrap
from looptc.schedule.legality.arguments import listed
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import bounds, covering
from looptc.schedule.legality.order import check_order
from looptc.schedule.legality.pinned import require_movable, require_ordinary
from looptc.schedule.legality.positions import parse_position
from looptc.schedule.primitives.marks import check_marks_near, require_unmarked
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index

_ACTION = "transform the loops that way"


def transform(draft: Draft, names: Sequence[str], items: object) -> list[str]:
    given = [draft.tree(name) for name in names]
    old = draft.span(given)
    require_movable(old, _ACTION)
    builder = _TreeBuilder(draft, old, len(draft.around(old[0])))
    new = builder.build(items, [])
    placed = [block.name for block in blocks_in(new)]
    for block in blocks_in(old):
        if (count := placed.count(block.name)) != 1:
            raise ScheduleError(explain(f"block `{block.name}` must be placed once, not {count} times"))
    check_order(draft, old, new, _ACTION, builder.moves)
    draft.replace_span(old, new)
    check_marks_near(draft, new)
    return builder.made


@dataclass(frozen=True)
class _Level:
    """A new loop, and the position in it of each block or whole loop, by name."""

    name: str
    positions: dict[str, Index]


@dataclass
class _TreeBuilder:
    draft: Draft
    old: Nest
    depth: int
    made: list[str] = field(default_factory=list)
    moves: dict[str, isl.Map] = field(default_factory=dict)

    def build(self, items: object, levels: list[_Level]) -> Nest:
        trees: list[Tree] = []
        for item in listed(items, "the items"):
            match item:
                case str():
                    trees += self._place(item, levels)
                case (dict() as band, inside) if band:
                    trees += self._band(band, inside, levels)
                case _:
                    raise ScheduleError(
                        explain(f"an item is a name or a pair (positions, items), not {item!r}")
                    )
        if not trees:
            raise ScheduleError(explain("a list of items must not be empty"))
        return tuple(trees)

    def _find(self, name: object) -> tuple[list[Loop], Tree]:
        found = [tree for _, tree in paths(self.old) if tree.name == name]
        if not found:
            known = ", ".join(block.name for block in blocks_in(self.old))
            raise ScheduleError(explain(f"{name!r} is not in the loops to transform", f"They hold: {known}."))
        tree = next((one for one in found if isinstance(one, Block)), found[0])
        return self.draft.around(tree), tree

    def _band(self, band: dict[str, object], inside: object, levels: list[_Level]) -> Nest:
        rows = {}
        for name, texts in band.items():
            axes = [loop.name for loop in self._find(name)[0]]
            rows[name] = [parse_position(self.draft, text, axes) for text in listed(texts, "the positions")]
        if len({len(row) for row in rows.values()}) > 1:
            raise ScheduleError(explain("everything in a band needs the same number of positions"))
        new, loops = [], []
        for column in zip(*rows.values(), strict=True):
            name = self._new_name(column)
            new.append(_Level(name, dict(zip(rows, column, strict=True))))
            loops.append(covering(name, (self._span(*entry) for entry in new[-1].positions.items())))
            self.made.append(name)
        return wrap(loops, self.build(inside, [*levels, *new]))

    def _new_name(self, column: Sequence[Index]) -> str:
        """A new loop is named after the old one that it follows most closely."""
        for name in (tree.name for _, tree in reversed(list(paths(self.old))) if isinstance(tree, Loop)):
            if any(name in position.variables for position in column):
                return self.draft.loop_names.like(name)
        return self.draft.loop_names.fresh("i")

    def _span(self, name: str, position: Index) -> tuple[Index, Index]:
        around, tree = self._find(name)
        ends = [polyhedra.extremes(b.domain, position, b.axes) for b in blocks_in([tree])]
        known = [end for pair in ends if pair is not None for end in pair]
        if None in ends or any(loop.is_pinned for loop in around):
            return bounds(position, around)
        return Index.of(min(known)), Index.of(max(known))

    def _place(self, name: str, levels: list[_Level]) -> Nest:
        around, tree = self._find(name)
        require_ordinary(around[self.depth :], _ACTION)
        require_unmarked(around[self.depth :], _ACTION)
        if any(name not in level.positions for level in levels):
            raise ScheduleError(explain(f"`{name}` has no positions in one of the bands around it"))
        old_axes = [loop.name for loop in around]
        new_axes = [*old_axes[: self.depth], *(level.name for level in levels)]
        positions = [*map(Index.of, old_axes[: self.depth]), *(level.positions[name] for level in levels)]
        points = reduce(
            isl.Set.union, (polyhedra.project(b.domain, b.axes, old_axes) for b in blocks_in([tree]))
        )
        forward = polyhedra.relation(positions, old_axes)
        _require_one_to_one(name, forward.intersect_domain(points), old_axes)
        back = polyhedra.inverse(forward, points, new_axes)
        if back is None:
            raise ScheduleError(explain(f"no one formula gives the old loops of `{name}` from its positions"))
        values = dict(zip(old_axes[self.depth :], back[self.depth :], strict=True))

        def move(block: Block) -> list[Block]:
            inner = block.axes[len(around) :]
            self.moves[block.name] = polyhedra.relation([*positions, *map(Index.of, inner)], block.axes)
            domain = block.domain.apply(self.moves[block.name]).compute_divs().coalesce()
            return [block.moved((*new_axes, *inner), domain, values)]

        return map_blocks([tree], move)


def _require_one_to_one(name: str, forward: isl.Map, axes: Sequence[str]) -> None:
    if not forward.is_injective():
        same = forward.apply_range(forward.reverse())
        first, second, _ = polyhedra.sample(same.intersect(isl.Map.lex_lt(same.domain().get_space())))
        one, other = (", ".join(f"{a}={v}" for a, v in zip(axes, at, strict=True)) for at in (first, second))
        detail = f"iterations ({one}) and ({other}) of `{name}` would have the same position."
        raise ScheduleError(explain(f"cannot {_ACTION}", detail))
