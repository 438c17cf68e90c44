"""Two products with a row's maximum and sums between them, as in attention, in one kernel.

    for i:                                    ->   blockIdx for tile of rows: for tile of j:
        for j: s[j] = q[i] . k[j]                      s = product on the whole block
        (maximum, exponentials and sums)               a thread for each row takes those online
        for d: y[i, d] = p . v[:, d]                   y += product on the whole block

What passes between the products is a tile in shared memory, and is never stored whole.
"""

from __future__ import annotations

from dataclasses import replace

from looptc.ir.loops import Loop, blocks_in, loops_in, names_of
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.bands import apart, join, long_loops
from looptc.schedule.gpu.binding import bind_grid, peel, spread, spread_tile
from looptc.schedule.gpu.chained_tilings import ProductChain, choose_tilings, factors_in
from looptc.schedule.gpu.contractions import products_in
from looptc.schedule.gpu.matmul import accumulate_in_registers, cache_operand, pad_tile
from looptc.schedule.gpu.rows import recompute, row_temporaries
from looptc.schedule.gpu.survey import SHORT_LOOP, GpuSurvey, power_of_two
from looptc.schedule.gpu.tilings import (
    Tiling,
    deal_results,
    operands_of,
)
from looptc.schedule.legality.pinned import holds_pinned
from looptc.targets.gpu import VECTOR_BYTES


def chain_products(survey: GpuSurvey, name: str) -> str | None:
    steps, chain = survey.steps, _chain_in(survey, survey.independent(name))
    if not (chain and survey.preferences.chains_products and (tilings := choose_tilings(survey, chain))):
        return None
    survey.arrange(names_of([*chain.batch, chain.rows]))
    strips, rows = steps.split(chain.rows.name, tilings[0].height)
    whole, width, along = strips, chain.width.name, chain.along.name
    if chain.width.extent.constant is None:
        whole, width = steps.split(width, tilings[1].width)
        _repeat_in(survey, rows, whole)
    elif chain.width.extent != tilings[1].width:
        width = _lengthen(survey, width, tilings[1].width)
    if chain.depth.extent.constant not in (None, tilings[0].depth):
        _lengthen(survey, chain.depth.name, tilings[0].depth)
    body = survey.loop(rows).body
    first, second = (survey.draft.block(block.name) for block in (chain.first, chain.second))
    start, stop = (next(k for k, tree in enumerate(body) if x in blocks_in([tree])) for x in (first, second))
    sweeps = [loop.name for loop in long_loops(body[start:stop]) if loop.extent == chain.along.extent]
    survey.arrange([along, width])
    tiles = steps.online([*sweeps, along], tilings[0].width)
    steps.reorder(tiles, rows)
    _stage(survey, chain, whole, tiles, tilings)
    survey.tiled.update(block.name for block in survey.loop(strips).blocks)
    return bind_grid(survey, [*names_of(chain.batch), strips])


def _chain_in(survey: GpuSurvey, band: list[Loop]) -> ProductChain | None:
    products = products_in(survey, band[0])
    if len(products) != 2 or holds_pinned(band[0]) or all(x.reduction != "max" for x in band[0].blocks):
        return None
    first, second = products
    columns = [[x for x in (*p.rows, *p.columns) if x not in band] for p in products]
    rows = [x for x in band if all(x in (*p.rows, *p.columns) for p in products)]
    if not rows or any(len(loops) != 1 for loops in (*columns, first.reduced, second.reduced)):
        return None
    # A few rows would make a block of one warp, and their scores are small beside the operands.
    if survey.trips(*rows) <= SHORT_LOOP:
        return None
    (depth,), (width,), (along,) = first.reduced, columns[1], second.reduced
    if first.block.axes[-1] != depth.name or any(p.block.axes[-3] != band[-1].name for p in products):
        return None
    # Symbolic columns go in passes, which must take in all of a row's work.
    if columns[0][0].extent != along.extent or (width.extent.variables and width is not band[-1].body[-1]):
        return None
    batch = [loop for loop in band if loop is not rows[-1]]
    return ProductChain(first.block, second.block, batch, rows[-1], depth, width, along)


def _lengthen(survey: GpuSurvey, name: str, extent: int) -> str:
    """The loop gets further iterations, in which nothing runs."""
    return survey.steps.fuse(*survey.steps.split(name, extent))


def _repeat_in(survey: GpuSurvey, rows: str, passes: str) -> None:
    """A later call may have more columns than a tile holds. Each tile of them then gets a pass of its own."""
    body = survey.loop(rows).body
    earlier = blocks_in(body[: body.index(survey.loop(passes))])
    for block in {block.result: block for block in reversed(earlier)}.values():
        survey.steps.compute_at(block.name, passes)
    survey.steps.reorder(passes, rows)


def _stage(survey: GpuSurvey, chain: ProductChain, strips: str, tiles: str, tilings: list[Tiling]) -> None:
    steps, first, second = survey.steps, chain.first.name, chain.second.name
    back = accumulate_in_registers(survey, survey.draft.block(first), steps.loops(first)[-2])
    *_, rows, along, width = steps.loops(second)
    steps.reorder(width, along)
    for loop in [tree for tree in survey.loop(strips).body if isinstance(tree, Loop)]:
        _cut_stages(survey, loop.body[0].name if loop.name == tiles else loop.name, first, second)
    terms, copies, slabs = {}, [], None
    for name, tiling in zip((first, second), tilings, strict=True):
        *_, rows, columns, terms[name] = steps.loops(name)
        places = strips, tiles
        if survey.loop(terms[name]).extent.constant is None:
            slabs, terms[name] = steps.split(terms[name], tiling.depth)
            survey.arrange([slabs, rows, columns, terms[name]])
            places = slabs, slabs
        for read in operands_of(survey.draft.block(name), rows, columns, terms[name]):
            # What the kernel makes of an input has no room for padding unless it is as deep as the tile.
            is_whole = name == second or tiling.depth in read.buffer.shape[-1:]
            if not (is_whole and survey.draft.is_local(read.buffer, strips)):
                at, side = (places[0], rows) if rows in read.variables else (places[1], columns)
                copy = cache_operand(survey, name, read, at, side, terms[name], tiling, "shared")
                copies.append(steps.loops(copy)[-2])
        pad_tile(survey, name, rows, columns, terms[name])
    survey.tries(steps.pad, back, *steps.loops(back)[-2:])
    for copy in copies:
        if survey.draft.path(copy)[-2].name == tiles and copy != (front := survey.loop(tiles).body[0].name):
            steps.move(copy, before=front)
    for copy in copies:
        spread_tile(survey, _in_even_rows(survey, copy), tilings[0].threads, is_fetch=True)
    walks = [name for name in (strips, tiles, slabs) if name]
    inputs = {read.buffer.name for read in factors_in(chain.first, chain.depth)}
    for nest in [tree for name in walks for tree in survey.loop(name).body if isinstance(tree, Loop)]:
        if nest.name in walks or any(x.marks.bound for x in loops_in([nest])):
            continue
        summed = next((terms[block.name] for block in nest.blocks if block.name in terms), None)
        if len(survey.independent(nest.name)) == 1:
            _one_row_each(survey, nest.name, tilings[0])
        elif all(block.result and block.result.name in inputs for block in nest.blocks):
            spread_tile(survey, nest.name, tilings[0].threads)
        else:
            tiling = tilings[0 if survey.draft.block(first).result in nest.buffers else 1]
            deal_results(survey, nest, replace(tiling, width=nest.band[1].extent.offset), summed)
    for name in walks[1:]:
        survey.tries(steps.pipeline, name, 2)


def _in_even_rows(survey: GpuSurvey, copy: str) -> str:
    """Threads that write together would meet in a bank if they ran on into the next padded row."""
    band = survey.loop(copy).band
    for loop in band:
        if loop.extent.offset.bit_count() > 1:
            longer = _lengthen(survey, loop.name, power_of_two(loop.extent.offset))
            copy = longer if loop is band[0] else copy
    return copy


def _cut_stages(survey: GpuSurvey, rows: str, first: str, second: str) -> None:
    """Every nest over a product's results gets rows of its own. What goes along a row stays together."""
    body = survey.loop(rows).body
    results = {x.target.buffer for x in map(survey.draft.block, (first, second)) if x.target}
    in_pass = any(block.name == first for block in survey.loop(rows).blocks)
    stages = [tree for tree in long_loops(body) if not in_pass or not results.isdisjoint(tree.buffers)]
    for part in survey.distribute(rows, apart(body, stages)) if len(body) > 1 else [rows]:
        inner = survey.loop(part).band[-1].body
        if len(survey.loop(part).band) > 1 and (sums := long_loops(inner)) and len(inner) > 1:
            survey.distribute(part, apart(inner, sums))


def _one_row_each(survey: GpuSurvey, rows: str, tiling: Tiling) -> None:
    sweeps = join(survey, loop_names(survey.loop(rows).body))
    # The sums leave too few registers to keep a row from one sweep to the next.
    for buffer in row_temporaries(survey, rows, sweeps):
        recompute(survey, rows, buffer)
    for sweep in loop_names(survey.loop(rows).body):
        narrowest = min(buffer.dtype.itemsize for buffer in survey.loop(sweep).buffers)
        for lanes in peel(survey, sweep, VECTOR_BYTES // max(2, narrowest))[1]:
            survey.tries(survey.steps.vectorize, lanes)
    spread(survey, rows, tiling.threads)
