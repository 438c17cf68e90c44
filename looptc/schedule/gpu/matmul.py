"""Matmul: tiles of both operands in shared memory, and a tile of results in each thread's registers.

for i: for j: for k:               ->   blockIdx for tile: for ko:
    c[i, j] += a[i, k] * b[k, j]            copy a and b to shared memory
                                            threadIdx for own tile: for ki: registers += ...
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from looptc.ir.loops import Block, Loop, names_of
from looptc.ir.statements import Buffer, Element, loads
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.binding import bind_grid, fused, spread_tile
from looptc.schedule.gpu.contractions import products_in
from looptc.schedule.gpu.partials import partial_results
from looptc.schedule.gpu.survey import (
    PLENTY_OF_BLOCKS,
    GpuSurvey,
    holds_bound,
    power_of_two,
)
from looptc.schedule.gpu.tilings import (
    LONGEST_CHAIN,
    Tiling,
    choose_tiling,
    count_blocks,
    deal_results,
    is_packed,
    needs_chains,
    operands_of,
)
from looptc.schedule.legality.pinned import holds_pinned


def tile_product(survey: GpuSurvey, name: str) -> str | None:
    steps, band = survey.steps, survey.independent(name)
    products = products_in(survey, band[0])
    if len(products) != 1 or holds_pinned(band[0]):
        return None
    product, streams = products[0], survey.streams(band[0])
    block, sides = product.block, [product.rows, product.columns]
    sums = [tree for tree in band[-1].body if isinstance(tree, Loop)]
    if sums != product.reduced[:1] or sums[0].band != product.reduced or len(sums[0].blocks) > 1:
        return None
    if not {*product.rows, *product.columns} <= {*band} or survey.dependence(sums[0].name) != "reduction":
        return None
    written = [stream for stream in streams if stream.writes]
    sides.sort(key=lambda side: -min(survey.traffic(written, loop) for loop in side))
    batch = [loop.name for loop in band if loop not in (*sides[0], *sides[1])]
    survey.arrange([*batch, *names_of([*sides[0], *sides[1]])])
    (*more_rows, rows), (*more_columns, columns) = (_as_one(survey, side) for side in sides)
    *slower, terms = _as_one(survey, product.reduced)
    batch += [*more_rows, *more_columns]
    survey.arrange([*batch, rows, columns])

    tiling = choose_tiling(survey, survey.draft.block(block.name), batch, rows, columns, terms)
    length, chain = survey.trips(*product.reduced), LONGEST_CHAIN
    tiles = count_blocks(survey, batch, rows, columns, tiling.height, tiling.width)
    if tiles * 2 <= PLENTY_OF_BLOCKS and length >= 4 * chain and not slower:
        # Too few tiles for the card: the sum itself is divided among blocks.
        chunks = steps.split(terms, chain * power_of_two(length * tiles // chain // (4 * PLENTY_OF_BLOCKS)))[
            0
        ]
        partial_results(survey, chunks)
        survey.arrange([chunks, *batch, rows, columns])
        return chunks

    block = survey.draft.block(block.name)
    packed = [
        read.buffer
        for read in operands_of(block, rows, columns, terms)
        if is_packed(survey, block, read, rows, columns)
    ]
    *grid, rows, columns = steps.tile([rows, columns], [tiling.height, tiling.width])
    target = survey.draft.block(block.name).target
    assert target is not None
    # A temporary that is subscripted by the quotients of a fused loop would not shrink to a tile.
    if not survey.draft.is_local(target.buffer, columns) or any(at.compounds() for at in target.indices):
        accumulate_in_registers(survey, block, columns)
    slabs, terms = steps.split(terms, tiling.depth)
    survey.arrange([*slower, slabs, rows, columns, terms])
    for buffer in packed:
        survey.attempt(partial(_pack, survey, block.name, buffer, [*batch, *grid][0]))
    for read in operands_of(survey.draft.block(block.name), rows, columns, terms):
        side = rows if rows in read.variables else columns
        survey.attempt(partial(cache_operand, survey, block.name, read, slabs, side, terms, tiling))
    copies = loop_names(survey.loop(slabs).body)[:-1]
    stores = (
        _stores_through_shared(survey, grid[-1], slabs)
        if tiling.uses_mma and survey.preferences.shares_stores
        else []
    )
    pad_tile(survey, block.name, rows, columns, terms)
    if needs_chains(survey, block, product.reduced):
        chains, slabs = (slower[-1], slabs) if slower else steps.split(slabs, chain // tiling.depth)
        steps.rfactor(chains, at_once=True)
    for copy in copies:
        spread_tile(survey, copy, tiling.threads, is_fetch=True)
    for store in stores:
        spread_tile(survey, store, tiling.threads)
    for nest in _result_nests(survey.loop(grid[-1])):
        deal_results(survey, nest, tiling, terms if nest.name == rows else None)
    if survey.loop(slabs).extent != 1:
        survey.tries(steps.pipeline, slabs, survey.preferences.stages)
    survey.tiled.update(inner.name for inner in survey.loop(grid[-1]).blocks)
    return bind_grid(survey, [*batch, *grid])


def _pack(survey: GpuSurvey, name: str, buffer: Buffer, top: str) -> str | None:
    """Copies an operand, tile by tile, before the kernel that starts at the loop `top`."""
    block, outer = survey.draft.block(name), survey.draft.around(survey.loop(top))
    reads = [read for read in loads(block.statement) if read.buffer is buffer]
    if len(reads) != 1:
        return None
    inner = block.axes[len(outer) :]
    layout = sorted(inner, key=lambda axis: survey.step(reads[0], axis) == 1)
    return survey.steps.cache_read(name, buffer.name, outer[-1].name if outer else None, layout)


def _stores_through_shared(survey: GpuSurvey, tile: str, slabs: str) -> list[str]:
    """A lane's own results of 16 bits would fill only half of each sector. Returns the nests that store."""
    before = loop_names(survey.loop(tile).body)
    for stream in survey.streams(survey.loop(tile)):
        if stream.writes and stream.element.dtype.itemsize < 4:
            survey.tries(survey.steps.cache_write, stream.block.name, tile)
    return [name for name in loop_names(survey.loop(tile).body) if name not in before]


def _as_one(survey: GpuSurvey, loops: Sequence[Loop]) -> list[str]:
    """The nested loops fused, or else in an order that ends with the longest."""
    if all(loop.extent.constant is not None for loop in loops):
        return fused(survey, names_of(loops))
    order = names_of(sorted(loops, key=survey.trips))
    survey.arrange(order)
    return order


def cache_operand(
    survey: GpuSurvey,
    block: str,
    read: Element,
    at: str,
    side: str,
    terms: str,
    tiling: Tiling,
    scope: str | None = None,
) -> str:
    """Tensor cores take operands as they lie. Threads load along a side."""
    keeps_rows = tiling.uses_mma and read.address.slope(side) != read.dtype.itemsize
    layout = [side, terms] if keeps_rows else [terms, side]
    return survey.steps.cache_read(block, read.buffer.name, at, layout, scope=scope)


def pad_tile(survey: GpuSurvey, block: str, rows: str, columns: str, terms: str) -> None:
    if not survey.tries(survey.steps.pad, block, rows, columns, terms):
        survey.tries(survey.steps.pad, block, rows, columns)


def accumulate_in_registers(survey: GpuSurvey, block: Block, columns: str) -> str:
    """The target's start then comes right before its one update, so that the two become one store.

    Returns that update.
    """
    back = survey.steps.cache_write(block.name, at=columns)
    for tree in survey.loop(columns).body:
        if isinstance(tree, Loop):
            break
        if tree.target and block.target and tree.target.buffer is block.target.buffer:
            survey.tries(survey.steps.move, tree.name, before=back)
    return back


def _result_nests(loop: Loop) -> list[Loop]:
    """The nests over a block's rows and columns, among the loops over slabs."""
    found = []
    for tree in loop.body:
        if isinstance(tree, Loop) and not tree.marks.bound:
            found += _result_nests(tree) if holds_bound(tree) else [tree]
    return found
