"""Storage folding: shrinks each temporary to the part that is live at one time, and places its allocation.

    t: float32[n, m]                      ->   t: float32[2, m]
    for i:                                     for i:
        t[i + 1, :] = f(i + 1)                     t[(i + 1) % 2, :] = f(i + 1)
        y[i, :] = t[i, :] + t[i + 1, :]            y[i, :] = t[i % 2, :] + t[(i + 1) % 2, :]

A buffer moves into the innermost loop whose iterations pass no values to each other through it. If the
next loop slides a window over it, as a stencil's does, the buffer becomes a ring of that many rows.
Arguments, results and growable buffers are left as they are.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from math import prod

from looptc.ir.analysis.dependences import carried, runs_once
from looptc.ir.analysis.liveness import is_self_contained
from looptc.ir.loops import Access, Block, Loop, LoopProgram, loops_in
from looptc.ir.statements import Buffer, Element, Prefetch, map_elements
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.index import ZERO, Index

# A wider span comes of a counter that runs to the limit of its type, and says nothing of the buffer's size.
_WIDEST_SPAN = 1 << 32
# Constant bounds are quicker to address, but waste memory: `(n - w, w)` would become `(n, n)`.
_MOST_RESERVED = 1 << 22
_SYMBOLIC_EXTENT = 1 << 16


@dataclass(frozen=True)
class StoredProgram:
    """`allocations` lists temporaries under the loop of whose body they are locals, or under None."""

    program: LoopProgram
    allocations: dict[str | None, list[Buffer]]


@dataclass(frozen=True)
class _Dimension:
    """The subscript `at` becomes `at - origin`, modulo the extent in a ring."""

    extent: Index
    origin: Index = ZERO
    is_ring: bool = False


def plan_storage(program: LoopProgram) -> StoredProgram:
    users = {buffer: blocks for buffer, blocks in program.users().items() if buffer.role == "temporary"}
    loops = {loop.name: loop for loop in loops_in(program.trees)}
    allocations: dict[str | None, list[Buffer]] = defaultdict(list)
    plans: dict[Buffer, tuple[Buffer, list[_Dimension]]] = {}
    for buffer, blocks in users.items():
        what = f"lay out `{buffer.name}`"
        home, dimensions = budgets.within_limit(partial(_plan, buffer, blocks, loops), what, blocks[0].where)
        shape = tuple(dimension.extent for dimension in dimensions if dimension.extent != 1)
        plans[buffer] = replace(buffer, shape=shape), dimensions
        allocations[home].append(plans[buffer][0])

    def move(part: Element) -> Element:
        if part.buffer not in plans:
            return part
        buffer, dimensions = plans[part.buffer]
        subscripts = []
        for at, dimension in zip(part.subscripts, dimensions, strict=True):
            if isinstance(at, Index):
                at = (
                    (at - dimension.origin) % dimension.extent if dimension.is_ring else at - dimension.origin
                )
            subscripts += [at] * (dimension.extent != 1)
        return Element(buffer, tuple(subscripts), part.guard)

    def moved(block: Block) -> list[Block]:
        statement = block.statement
        if not isinstance(statement, Prefetch) or statement.buffer.role != "temporary":
            return [replace(block, statement=map_elements(statement, move))]
        # The hint counts bytes, so it is of no use once the buffer is laid out otherwise.
        kept = [plans[statement.buffer][0]] if statement.buffer in plans else []
        kept = [buffer for buffer in kept if buffer.shape == statement.buffer.shape]
        return [replace(block, statement=replace(statement, buffer=buffer)) for buffer in kept]

    return StoredProgram(program.with_blocks(moved), dict(allocations))


def _plan(buffer: Buffer, blocks: list[Block], loops: dict[str, Loop]) -> tuple[str | None, list[_Dimension]]:
    accesses = [access for block in blocks for access in block.accesses if access.element.buffer is buffer]
    around = [axes[0] for axes in zip(*(block.axes for block in blocks), strict=False) if len(set(axes)) == 1]
    columns = list(zip(*(access.element.subscripts for access in accesses), strict=True))
    depth = 0
    while depth < len(around):
        loop = loops[around[depth]]
        # A subscript that is the loop's variable everywhere settles the question without isl.
        plain = any(all(at == Index.of(loop.name) for at in column) for column in columns)
        reused = not plain and not runs_once(loop) and any(carried(blocks, depth, buffer))
        if reused and not is_self_contained(buffer, loop.body, depth + 1):
            break
        depth += 1
    sliding = around[depth] if depth < len(around) and not _runs_together(loops[around[depth]]) else None
    dimensions = []
    for extent, column in zip(buffer.shape, columns, strict=True):
        indices = [at for at in column if isinstance(at, Index)]
        shrunk = _shrink(indices, accesses, depth, sliding) if len(indices) == len(column) else None
        is_smaller = shrunk is not None and (extent.constant is None or shrunk.extent.offset < extent.offset)
        dimensions.append(shrunk if shrunk is not None and is_smaller else _Dimension(extent))
    if prod(dimension.extent.constant or _SYMBOLIC_EXTENT for dimension in dimensions) > _MOST_RESERVED:
        dimensions = [*map(_exact, dimensions, buffer.shape)]
    sizes = {name for dimension in dimensions for name in dimension.extent.variables}
    homes = [name for name in around[:depth] if name in sizes or not runs_once(loops[name])]
    return homes[-1] if homes else None, dimensions


def _exact(dimension: _Dimension, extent: Index) -> _Dimension:
    """The symbolic extent itself, where folding has found no more than a bound on it."""
    is_bound = extent.constant is None and dimension.origin.constant is not None and not dimension.is_ring
    return _Dimension(extent) if is_bound and dimension.extent != 1 else dimension


def _runs_together(loop: Loop) -> bool:
    return loop.marks.parallel or loop.marks.in_step


def _shrink(
    indices: list[Index], accesses: list[Access], depth: int, sliding: str | None
) -> _Dimension | None:
    """The dimension as one iteration of the `depth` outer loops sees it, if that has a constant extent."""
    inner = {axis for access in accesses for axis in access.axes[depth:]}
    found = []
    for origin in dict.fromkeys(_without(at, inner) for at in indices):
        if (span := _span(indices, accesses, origin)) is not None:
            found.append(_Dimension(Index.of(len(span)), origin + span.start))
    for front in dict.fromkeys(_without(at, inner - {sliding}) for at in indices) if sliding else ():
        # Every access lies in a window that only moves one way, so an element that has left it is dead.
        slope = front.slope(sliding or "")
        if slope is not None and slope.constant and (span := _span(indices, accesses, front)) is not None:
            found.append(_Dimension(Index.of(len(span)), _without(front, inner), is_ring=True))
    return min(found, key=lambda dimension: dimension.extent.offset, default=None)


def _span(indices: list[Index], accesses: list[Access], origin: Index) -> range | None:
    """The distances from the origin at which the accesses fall."""
    ends: list[int] = []
    for at, access in zip(indices, accesses, strict=True):
        if (at - origin).constant is not None:
            ends.append((at - origin).offset)
        elif not access.points.is_empty():
            span = polyhedra.extremes(access.points, at - origin, access.axes)
            if span is None:
                return None
            ends += span
    return range(min(ends), max(ends) + 1) if ends and max(ends) - min(ends) < _WIDEST_SPAN else None


def _without(index: Index, axes: set[str]) -> Index:
    """The terms that are neither constant nor depend on the axes."""
    return Index(
        {m: factor for m, factor in index.terms.items() if m and Index({m: 1}).variables.isdisjoint(axes)}
    )
