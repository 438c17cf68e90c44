"""Takes a loop's running totals a tile at a time, in groups that are independent of each other.

for i:             ->   for io:
    s += x[i]               for ii: a[ii // 4, ii % 4 + 1] = x[32 * io + ii]
    y[i] = s                for g: (for k: a[g, k + 1] += a[g, k]); b[g + 1] = a[g, 4]
                            for k: b[k + 1] += b[k]
                            before = s; s += b[8]
                            for i1: y[32 * io + i1] = before + (b[i1 // 4] + a[i1 // 4, i1 % 4 + 1])

Each row of `a` and `b` starts with a zero. Adding from the inside out makes a group's last result exactly
the next group's start. So a sum of terms that are not negative never falls, although it is rounded.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import islpy as isl

from looptc.graph.operations import REDUCTIONS, neutral
from looptc.ir.analysis.dependences import carried
from looptc.ir.loops import Block, Loop, Nest, Tree, blocks_in, box_of, map_blocks, reached_by, wrap
from looptc.ir.statements import Element, Expression, Number, Statement, Store, applied, map_elements
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import element_per_iteration
from looptc.schedule.legality.order import check_order
from looptc.schedule.legality.pinned import require_movable, require_ordinary
from looptc.schedule.legality.privacy import is_private, own_copies
from looptc.schedule.legality.refusals import cannot
from looptc.schedule.legality.running_totals import RunningTotal, running_totals
from looptc.schedule.primitives.marks import check_marks_near, require_unmarked
from looptc.schedule.primitives.restructure import split
from looptc.symbolic import polyhedra
from looptc.symbolic.index import ZERO, Index


def scan(draft: Draft, name: str, sizes: Sequence[int]) -> str:
    loop, action = draft.loop(name), f"scan loop `{name}` in tiles"
    require_ordinary([loop], action)
    require_unmarked([loop], action)
    require_movable([loop], action)
    totals = running_totals(loop)
    if not totals or not sizes:
        raise cannot(action, "it has no running total, or no sizes are given")
    if draft.program.strict_fp and any(one.total.dtype.kind == "f" for one in totals):
        raise cannot(action, "strict_fp keeps a running total in order")
    for one in totals:
        if one.commit is None:
            _carry_in_scalar(draft, name, one)
    loop = draft.loop(name)
    if loop.start.constant is not None and 0 < loop.start.offset < sizes[-1]:
        # Tiles that are counted from 0 start at aligned addresses.
        draft.replace(name, [replace(loop, start=ZERO, extent=loop.start + loop.extent)])
    tiles, inner = split(draft, name, prod(sizes))
    _scan_tile(draft, tiles, inner, sizes, action)
    check_marks_near(draft, [draft.loop(tiles)])
    return tiles


def _carry_in_scalar(draft: Draft, name: str, one: RunningTotal) -> None:
    """`y[i] = y[i - 1] + x` becomes `s += x; y[i] = s`."""
    (*outer, loop), block = draft.path(name), one.update
    assert block.target is not None
    total = element_per_iteration(draft, draft.block_names.fresh("total"), one.total.dtype, outer, [])
    domain = polyhedra.onto(block.domain, len(outer))
    start = Block(total.buffer.name, block.axes[:-1], domain, Store(total, one.total), block.where)
    update = Store(replace(total), one.term, one.reduction)
    steps = [
        replace(block, name=draft.block_names.fresh("total"), statement=update),
        replace(block, statement=Store(block.target, replace(total))),
    ]
    draft.replace(name, [start, *map_blocks([loop], lambda other: steps if other is block else [other])])


def _scan_tile(draft: Draft, tiles: str, name: str, sizes: Sequence[int], action: str) -> None:
    *outer, loop = draft.path(name)
    whole = reached_by(loop.blocks, len(outer)).remove_redundancies()
    scans = [_Scan.of(draft, outer, loop, whole, one, sizes) for one in running_totals(loop)]
    body = loop.body
    for one in scans:
        body = one.apart(body)
    draft.replace(name, [replace(loop, body=body)])
    first = _producers(body, [one.levels[0] for one in scans])
    results = {total.buffer for one in scans for total in one.running}
    if not scans or any(not results.isdisjoint(tree.buffers) for tree in first):
        raise cannot(action, "a term depends on a running total")
    passed = {b for tree in first for b in tree.buffers} & {
        b for t in body if t not in first for b in t.buffers
    }
    for buffer in sorted(passed, key=lambda buffer: buffer.name):
        is_reused = draft.is_local(buffer, name) and any(carried(draft.users(buffer), len(outer), buffer))
        if is_reused and is_private(draft, buffer, name):
            draft.replace_buffer(buffer, own_copies(draft, buffer, [outer[-1], loop]))
    loop = draft.loop(name)
    parts = [
        tuple(new for old, new in zip(body, loop.body, strict=True) if (old in first) == k) for k in (1, 0)
    ]
    producer = replace(loop, body=parts[0])
    consumers: tuple[Loop, ...] = (draft.renamed(replace(loop, body=parts[1])),) if parts[1] else ()
    check_order(draft, (loop,), (producer, *consumers), action)
    producer = replace(producer, body=(*producer.body, *(block for one in scans for block in one.padding())))
    consumers = tuple(
        replace(part, body=(*(block for one in scans for block in one.results(part)), *part.body))
        for part in consumers
    )
    middle = [*(tree for one in scans for tree in one.groups()), *(b for one in scans for b in one.carries())]
    draft.replace(name, [producer, *middle, *consumers])


def _producers(body: Nest, terms: Sequence[Element]) -> list[Tree]:
    """The statements that the terms come from."""
    needed, found = {term.buffer for term in terms}, []
    for tree in reversed(body):
        if any(block.result in needed for block in blocks_in([tree])):
            needed |= tree.buffers
            found.append(tree)
    return found[::-1]


@dataclass(frozen=True)
class _Scan:
    """One running total. `levels` are the tables of its groups, from the inside out, less row and place.

    `running` holds its values before and after each term, and `carry` that at the tile's start.
    """

    draft: Draft
    outer: list[Loop]
    loop: Loop
    domain: isl.Set
    found: RunningTotal
    levels: list[Element]
    running: tuple[Element, Element]
    carry: Element

    @staticmethod
    def of(
        draft: Draft,
        outer: list[Loop],
        loop: Loop,
        domain: isl.Set,
        found: RunningTotal,
        sizes: Sequence[int],
    ) -> _Scan:
        def table(stem: str, inner: Sequence[Loop]) -> Element:
            name = draft.block_names.fresh(f"{found.total.buffer.name}_{stem}")
            return element_per_iteration(draft, name, found.total.dtype, outer, inner)

        levels = []
        for k in reversed(range(len(sizes))):
            shape = Index.of(prod(sizes[:k])), Index.of(sizes[k] + 1)
            one = table("groups", [])
            levels.append(replace(one, buffer=replace(one.buffer, shape=(*one.buffer.shape, *shape))))
        running = table("before", [loop]), table("after", [loop])
        return _Scan(draft, outer, loop, domain, found, levels, running, table("carry", []))

    def apart(self, body: Nest) -> Nest:
        """The body with the term stored in the place of the update, and the total read from `running`."""
        found, seen = self.found, set[str]()
        assert found.commit is not None
        update, commit = found.update.name, found.commit.name

        def read(part: Element) -> Element:
            return replace(self.running[commit in seen]) if part.buffer is found.total.buffer else part

        def change(block: Block) -> list[Block]:
            if block.name == update and update != commit:
                assert block.target is not None
                block = replace(block, statement=Store(block.target, replace(self.running[1])))
            elif block.name != commit:
                block = replace(block, statement=map_elements(block.statement, read))
            seen.add(block.name)
            return [] if block.name == commit else [block]

        result: Nest = ()
        for tree in body:
            if any(block.name == update for block in blocks_in([tree])):
                store = map_elements(Store(self._slot(0, Index.of(self.loop.name), 1), found.term), read)
                result += (self._block(self.levels[0], [self.loop], store, found.domain),)
            result += map_blocks([tree], change)
        return result

    def padding(self) -> list[Block]:
        """Where a ragged tile has no term, it has one that changes nothing."""
        store = Store(self._slot(0, Index.of(self.loop.name), 1), self._neutral)
        block = self._block(self.levels[0], [self.loop], store)
        missing = block.domain.subtract(self.found.domain).coalesce()
        return [] if missing.is_empty() else [replace(block, domain=missing)]

    def groups(self) -> list[Tree]:
        """For each level, the loop over its groups. One's total is a term of the next level."""
        trees: list[Tree] = []
        for level, table in enumerate(self.levels):
            count, width = table.buffer.shape[-2], table.buffer.shape[-1] - 1
            group, place = (
                Loop(self.draft.loop_names.fresh(stem), size, ())
                for stem, size in (("g", count), ("k", width))
            )

            def at(offset: Index | int, table: Element = table, group: Loop = group) -> Element:
                return replace(table, subscripts=(*table.subscripts, Index.of(group.name), Index.of(offset)))

            k = Index.of(place.name)
            step = Store(at(k + 1), self._combined(at(k), at(k + 1)))
            body: Nest = (
                self._block(table, [group], Store(at(0), self._neutral)),
                *wrap([place], [self._block(table, [group, place], step)]),
            )
            if level + 1 < len(self.levels):
                store = Store(self._slot(level + 1, Index.of(group.name), 1), at(width))
                body += (self._block(self.levels[level + 1], [group], store),)
            trees += wrap([group], body)
        return trees

    def carries(self) -> list[Block]:
        top, found = self.levels[-1], self.found
        last = replace(top, subscripts=(*top.subscripts, ZERO, top.buffer.shape[-1] - 1))
        stores = Store(self.carry, replace(found.total)), Store(replace(found.total), last, found.reduction)
        return [self._block(store.target, [], store) for store in stores]

    def results(self, consumer: Loop) -> list[Block]:
        """The blocks that give the consumer the values of `running` that it reads."""
        blocks = []
        for is_after, total in enumerate(self.running):
            place = Index.of(consumer.name)
            value: Expression | None = None
            target = replace(total, subscripts=(*total.subscripts[:-1], place))
            for level, table in enumerate(self.levels):
                part = self._slot(level, place, is_after if value is None else 0)
                value = part if value is None else self._combined(part, value)
                place //= table.buffer.shape[-1] - 1
            readers = [block for block in consumer.blocks if total.buffer in block.buffers]
            if readers and value is not None:
                used = reached_by(readers, len(self.outer) + 1)
                store = Store(target, self._combined(replace(self.carry), value))
                blocks.append(self._block(total, [consumer], store, used))
        return blocks

    @property
    def _neutral(self) -> Number:
        return Number(neutral(self.found.reduction, self.carry.dtype))

    def _combined(self, earlier: Expression, later: Expression) -> Expression:
        return applied(REDUCTIONS[self.found.reduction].combine, earlier, later)

    def _slot(self, level: int, place: Index, offset: int) -> Element:
        """With an offset of 1, that of the level's term at this place. With 0, the one before it."""
        table = self.levels[level]
        count, width = table.buffer.shape[-2], table.buffer.shape[-1] - 1
        row, column = (ZERO, place) if count == 1 else (place // width, place % width)
        return replace(table, subscripts=(*table.subscripts, row, column + offset))

    def _block(
        self, named: Element, inner: Sequence[Loop], statement: Statement, domain: isl.Set | None = None
    ) -> Block:
        axes = tuple(loop.name for loop in (*self.outer, *inner))
        if domain is None:
            domain = polyhedra.extended(self.domain, len(axes)).intersect(box_of(inner, axes))
        name = self.draft.block_names.fresh(named.buffer.name)
        return Block(name, axes, domain, statement, self.found.update.where)
