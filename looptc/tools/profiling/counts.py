"""How often each block runs in a call, and from that a nest's operations and bytes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import islpy as isl
import numpy as np

from looptc.ir.analysis.work import operations
from looptc.ir.loops import Access, Block, Loop, LoopProgram, Marks, Nest, Tree, blocks_in, reached_by
from looptc.ir.passes.storage_folding import plan_storage
from looptc.ir.statements import (
    Buffer,
    Check,
    Element,
    Exit,
    IndexValue,
    Number,
    Prefetch,
    Store,
    subexpressions,
)
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index
from looptc.symbolic.points import fixed_along


class Counting:
    """`program` counts the runs of each block of the given one.

    A nest that data steers runs serially, with a counter beside each block. Any other is counted in empty
    copies of its loops, which LLVM folds. If that is all, it `only_counts`, and its results are unspecified.
    """

    def __init__(self, program: LoopProgram, symbols: Sequence[str]) -> None:
        self._names = [*(block.name for block in program.blocks), *symbols]
        self._slots = {block: slot for slot, block in enumerate(program.blocks)}
        self._numbers = np.zeros(len(self._names) + 1, np.int64)
        self._buffer = Buffer("#counts", self._numbers.dtype, (Index.of(self._numbers.size),), "output")
        self.only_counts = not any(map(_is_steered, program.nests))
        sizes = tuple(
            Block(f"#{name}", (), polyhedra.universe(0), Store(self._slot(slot), IndexValue(Index.of(name))))
            for slot, name in enumerate(symbols, len(self._slots))
        )
        nests: list[Nest] = [sizes] if sizes else []
        for nest in program.nests:
            if _is_steered(nest):
                nests.append(self._with_counters(nest))
            else:
                nests += [self._counters_alone(nest)] + [nest] * (not self.only_counts)
        constants: dict[Buffer, Any] = {**program.constants, self._buffer: self._numbers}
        self.program = replace(program, nests=tuple(nests), constants=constants)

    def results(self) -> tuple[dict[str, int], dict[str, int]]:
        """After one call: each block's runs, and each symbol's value."""
        pairs = list(zip(self._names, self._numbers.tolist(), strict=False))
        return dict(pairs[: len(self._slots)]), dict(pairs[len(self._slots) :])

    def _slot(self, slot: int) -> Element:
        return Element(self._buffer, (Index.of(slot),))

    def _counter(self, block: Block, axes: Iterable[str]) -> Block:
        increment = Store(self._slot(self._slots[block]), Number(np.int64(1)), "sum")
        return Block(f"#count {block.name}", tuple(axes), block.domain, increment)

    def _with_counters(self, trees: Iterable[Tree]) -> Nest:
        result: list[Tree] = []
        for tree in trees:
            if isinstance(tree, Loop):
                result.append(replace(tree, body=self._with_counters(tree.body), marks=Marks()))
            else:
                counter = self._counter(tree, tree.axes)
                result += [counter, tree] if isinstance(tree.statement, Exit) else [tree, counter]
        return tuple(result)

    def _counters_alone(self, trees: Iterable[Tree]) -> Nest:
        return tuple(
            Loop(f"#each {tree.name}", tree.extent, self._counters_alone(tree.body), tree.start)
            if isinstance(tree, Loop)
            else self._counter(tree, (f"#each {axis}" for axis in tree.axes))
            for tree in trees
        )


def _is_steered(nest: Nest) -> bool:
    return not all(isinstance(block.statement, Store | Check | Prefetch) for block in blocks_in(nest))


def operations_by_width(nest: Nest, runs: Mapping[str, int]) -> dict[int, int]:
    """The nest's operations, by the bytes of their type."""
    found: dict[int, int] = defaultdict(int)
    for block in blocks_in(nest):
        parts = [part for part in subexpressions(block.statement.value) if not isinstance(part, IndexValue)]
        widths = [part.dtype.itemsize for part in parts if part.dtype.kind == "f"]
        width = max(widths, default=block.statement.value.dtype.itemsize)
        found[width] += runs[block.name] * operations(block)
    return found


def traffic(program: LoopProgram, runs: Mapping[str, int], sizes: Mapping[str, int]) -> list[tuple[int, int]]:
    """The bytes that each nest reads and writes: each element once, and no loop's own temporaries."""
    stored = plan_storage(program)
    local = {buffer for home, buffers in stored.allocations.items() if home for buffer in buffers}
    filled = {*program.inputs, *program.constants}
    result = []
    for nest in stored.program.nests:
        reads: dict[Buffer, list[tuple[Access, int]]] = defaultdict(list)
        writes: dict[Buffer, list[tuple[Access, int]]] = defaultdict(list)
        for block in blocks_in(nest):
            for access in block.accesses if runs[block.name] else ():
                buffer = access.element.buffer
                if buffer in filled and (access.reduction or not access.writes):
                    reads[buffer].append((access, runs[block.name]))
                if access.writes and buffer not in local:
                    writes[buffer].append((access, runs[block.name]))
        filled.update(writes)
        read, written = (
            sum(_footprint(b, uses, sizes) for b, uses in side.items()) for side in (reads, writes)
        )
        result.append((read, written))
    return result


def _footprint(buffer: Buffer, uses: Sequence[tuple[Access, int]], sizes: Mapping[str, int]) -> int:
    """The box around the accesses, or their number if that is less."""
    count = sum(runs for _, runs in uses)
    box = _box(buffer, [access for access, _ in uses], sizes, polyhedra.universe(0))
    return min(count if box is None else box, count) * buffer.dtype.itemsize


def working_set(loop: Loop, depth: int, sizes: Mapping[str, int]) -> int | None:
    """The bytes in the boxes that the loop touches, in a middle iteration of the `depth` loops around it."""
    if any(not polyhedra.symbols(access.points) <= sizes.keys() for access in loop.accesses):
        return None
    outer = polyhedra.at_sizes(reached_by(loop.blocks, depth), sizes)
    for axis in range(depth):
        if (ends := polyhedra.axis_extremes(outer, axis)) is not None:
            outer, _ = fixed_along(outer, axis, sum(ends) // 2)
    if outer.is_empty():
        return None
    outer, size = isl.Set.from_point(outer.sample_point()), 0
    for buffer in (buffer for buffer in loop.buffers if buffer.shape):
        box = _box(buffer, [x for x in loop.accesses if x.element.buffer is buffer], sizes, outer)
        if box is None:
            return None
        size += box * buffer.dtype.itemsize
    return size


def _box(buffer: Buffer, accesses: Sequence[Access], sizes: Mapping[str, int], outer: isl.Set) -> int | None:
    """The elements in the box around the accesses at those values of the outer loops."""
    if not all(extent.variables <= sizes.keys() for extent in buffer.shape):
        return None
    shape = [extent.evaluate(sizes.__getitem__) for extent in buffer.shape]
    known = {name: Index.of(value) for name, value in sizes.items()}
    ends: list[list[int]] = [[] for _ in shape]
    for access in accesses:
        points = polyhedra.at_sizes(access.points, sizes).intersect(
            polyhedra.extended(outer, len(access.axes))
        )
        for found, at, extent in zip(ends, access.element.subscripts, shape, strict=True):
            span = (
                polyhedra.extremes(points, at.substitute(known), access.axes)
                if isinstance(at, Index)
                else None
            )
            found += () if points.is_empty() else span or (0, extent - 1)
    return prod(
        min(max(found), extent - 1) - max(min(found), 0) + 1 if found else 0
        for found, extent in zip(ends, shape, strict=True)
    )
