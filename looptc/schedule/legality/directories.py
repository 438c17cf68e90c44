"""A radix tree that gives, for each key that a scatter names, the last iteration that names it.

for i: first[k[i] // 8] = max(first[k[i] // 8], i)
for i: second[first[k[i] // 8], k[i] % 8] = max(second[first[k[i] // 8], k[i] % 8], i)

A node's row is the number of the last iteration that reaches it. So no row is ever allocated, the tree is
the same in whatever order threads build it, and a level has only as many rows as there are iterations.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from looptc.graph.dtypes import INT64
from looptc.ir.analysis.dependences import runs_once
from looptc.ir.loops import Block, Loop, Nest, Tree, bounds_of, names_of, wrap
from looptc.ir.statements import Define, Element, Expression, IndexValue, Number, Store, cast_to
from looptc.schedule.legality.extents import element_per_iteration, trips
from looptc.schedule.legality.footprints import Footprint
from looptc.schedule.legality.refusals import cannot
from looptc.symbolic import polyhedra
from looptc.symbolic.index import ONE, ZERO, Index, ceiling_divide, product

# A node of int32s is one sector of a GPU's memory.
_FAN_OUT = 8
# Going over a first level of this size takes less time than the launch for one more level.
_SMALL_LEVEL = 1 << 13


@dataclass(frozen=True)
class Walk:
    """Loops that reach every key with an entry. A block in them runs only where all `bounds` are at least 0.

    `place` has the key's subscripts, by the target's dimension.
    """

    loops: list[Loop]
    bounds: list[Index]
    place: dict[int, Index]
    entry: Expression

    def around(self, body: Sequence[Tree]) -> Nest:
        nest = tuple(body)
        for loop in reversed(self.loops):
            nest = (replace(loop, body=(*loop.body, *nest)),)
        return nest

    def element_of(self, target: Element) -> Element:
        return Element(target.buffer, tuple(self.place.get(k, at) for k, at in enumerate(target.subscripts)))


@dataclass(frozen=True)
class Directory:
    """The key is the footprint's free dimensions, and is known inside the loops `naming`.

    Their iterations are numbered up to `count`. Each table after the first takes one more digit of the
    dimension that `refined` gives for it. The elements in `tables` have only the outer loops' subscripts.
    """

    footprint: Footprint
    naming: list[Loop]
    count: Index
    tables: list[Element]
    refined: list[int]

    @staticmethod
    def of(footprint: Footprint, naming: list[Loop], is_sparse: bool, action: str) -> Directory:
        """Unless it `is_sparse`, it is one table of all keys."""
        draft, outer, target = footprint.draft, footprint.outer, footprint.target.buffer
        count = product(trips(draft, loop) for loop in naming if not runs_once(loop))
        varying = {*names_of(naming), *(loop.name for loop in outer if not runs_once(loop))}
        if is_sparse and (varying & count.variables or not polyhedra.is_affine([count], names_of(outer))):
            raise cannot(action, "no table can have a row for each of its iterations")
        estimate = draft.program.shapes.estimate
        sizes = {k: estimate(target.shape[k]) for k in footprint.free}
        refined: list[int] = []
        while is_sparse and prod(sizes.values()) > max(_FAN_OUT * estimate(count), _SMALL_LEVEL):
            refined.append(max(sizes, key=sizes.__getitem__))
            sizes[refined[-1]] = -(-sizes[refined[-1]] // _FAN_OUT)
        first = [ceiling_divide(target.shape[k], _FAN_OUT ** refined.count(k)) for k in footprint.free]
        dtype = np.dtype(np.int32 if count.constant is not None and count.offset < 1 << 31 else np.int64)
        tables = []
        for shape in [first, *([count, Index.of(_FAN_OUT)] for _ in refined)]:
            name = draft.block_names.fresh(f"{target.name}_last")
            own = element_per_iteration(draft, name, dtype, outer, [])
            tables.append(Element(replace(own.buffer, shape=(*own.buffer.shape, *shape)), own.subscripts))
        return Directory(footprint, naming, count, tables, refined)

    def starts(self) -> Nest:
        nests: Nest = ()
        for level, table in enumerate(self.tables):
            loops = self._loops_over(level)
            entry = _at(table, [Index.of(loop.name) for loop in loops])
            empty = Store(entry, Number(table.dtype.type(-1)))
            nests += wrap(loops, [self.footprint.block_in(loops, f"{table.buffer.name}.init", empty)])
        return nests

    def claim(self, level: int) -> Tree:
        """What fills a level, from inside the innermost of `naming`, once those before it are complete."""
        block, table = self.footprint.block, self.tables[level]
        depth = len(self.footprint.outer) + len(self.naming)
        number = ZERO
        for loop in self.naming:
            number = number if runs_once(loop) else number * loop.extent + Index.of(loop.name) - loop.start
        row = self.new_slot() if level else None
        entry = _at(table, [*([Index.of(row)] if row else []), *self._digits(level)])
        claim = Store(entry, cast_to(IndexValue(number), table.dtype), "max")
        domain = polyhedra.onto(block.domain, depth)
        claimer = Block(table.buffer.name, block.axes[:depth], domain, claim, block.where)
        return self.with_slot(row, [claimer], level - 1) if row else claimer

    def new_slot(self) -> str:
        return self.footprint.draft.loop_names.fresh("slot")

    def with_slot(self, name: str, blocks: Sequence[Block], level: int | None = None) -> Loop:
        """Blocks of one domain, where the variable is their key's entry in a level: by default the last."""
        entry = _at(self.tables[0], self._digits(0))
        for k in range(1, len(self.tables) if level is None else level + 1):
            entry = _at(self.tables[k], [cast_to(entry, INT64), *self._digits(k)])
        axes = (*blocks[0].axes, name)
        own = self.footprint.draft.block_names.fresh(f"{name}.value")
        define = replace(blocks[0], name=own, statement=Define(cast_to(entry, INT64))).over(axes, {})
        inside = (block.over(axes, {}, self._is_row(name)) for block in blocks)
        return Loop(name, ONE, (define, *inside), kind="let")

    def walk(self) -> Walk:
        footprint, loops = self.footprint, self._loops_over(0)
        place = {k: Index.of(loop.name) for k, loop in zip(footprint.free, loops, strict=True)}
        walk = Walk(loops, bounds_of(loops), place, cast_to(_at(self.tables[0], [*place.values()]), INT64))
        for table, k in zip(self.tables[1:], self.refined, strict=True):
            walk = self.descended(walk, self.new_slot())
            digit = Loop(footprint.draft.loop_names.fresh("e"), Index.of(_FAN_OUT), ())
            walk = Walk(
                [*walk.loops, digit],
                [*walk.bounds, *bounds_of([digit])],
                {**walk.place, k: walk.place[k] * _FAN_OUT + Index.of(digit.name)},
                cast_to(_at(table, [Index.of(walk.loops[-1].name), Index.of(digit.name)]), INT64),
            )
        ends = (footprint.target.buffer.shape[k] - 1 - walk.place[k] for k in dict.fromkeys(self.refined))
        return replace(walk, bounds=[*walk.bounds, *ends])

    def descended(self, walk: Walk, name: str) -> Walk:
        """The walk, and then a variable for its entry. An empty one is outside the bounds."""
        let = Loop(name, ONE, (), kind="let")
        define = self.footprint.block_in([*walk.loops, let], f"{name}.value", Define(walk.entry), walk.bounds)
        loops = [*walk.loops, replace(let, body=(define,))]
        return replace(walk, loops=loops, bounds=[*walk.bounds, *self._is_row(name)])

    def _is_row(self, name: str) -> list[Index]:
        return [Index.of(name), self.count - 1 - Index.of(name)]

    def _digits(self, level: int) -> list[Index]:
        """The part of the block's key that a level takes."""
        key, later = self.footprint.target.indices, self.refined[level:]
        if level == 0:
            return [key[k] // _FAN_OUT ** later.count(k) for k in self.footprint.free]
        k = self.refined[level - 1]
        return [key[k] // _FAN_OUT ** later.count(k) % _FAN_OUT]

    def _loops_over(self, level: int) -> list[Loop]:
        table, names = self.tables[level], self.footprint.draft.loop_names
        return [Loop(names.fresh("e"), size, ()) for size in table.buffer.shape[len(table.subscripts) :]]


def _at(table: Element, subscripts: Sequence[Index | Expression]) -> Element:
    return Element(table.buffer, (*table.subscripts, *subscripts))
