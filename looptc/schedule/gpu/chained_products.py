"""Two products with a row's maximum and sums between them, as in attention, in one kernel.

    for i:                                    ->   blockIdx for tile of rows: for tile of j:
        for j: s[j] = q[i] . k[j]                      s = product on the whole block
        (maximum, exponentials and sums)               a thread for each row takes those online
        for d: y[i, d] = p . v[:, d]                   y += product on the whole block

What passes between the products is a tile in shared memory, and is never stored whole.
"""

from __future__ import annotations

from dataclasses import replace

from looptc.ir.loops import Loop, loops_in, names_of
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.bands import apart, join, long_loops
from looptc.schedule.gpu.binding import bind_grid, peel, spread, spread_tile
from looptc.schedule.gpu.contractions import Product, products_in
from looptc.schedule.gpu.matmul import accumulate_in_registers, cache_operand, pad_tile
from looptc.schedule.gpu.survey import PLENTY_OF_BLOCKS, GpuSurvey, is_short
from looptc.schedule.gpu.tilings import Tiling, deal_results, operands_of, uses_tensor_cores
from looptc.schedule.legality.pinned import holds_pinned
from looptc.targets.gpu import VECTOR_BYTES, WARP

_THREADS = 4 * WARP
# The bytes of a tile's row of the first product's results, once they are narrowed for the second.
_ROW_BYTES = 128
# The products' other extents, which a tile holds whole.
_SHALLOWEST, _DEEPEST = 16, 128


def chain_products(survey: GpuSurvey, name: str) -> str | None:
    steps, band = survey.steps, survey.independent(name)
    products = products_in(survey, band[0])
    if len(products) != 2 or holds_pinned(band[0]) or not (sides := _sides(survey, band, *products)):
        return None
    (first, second), (depth, width, along) = (product.block for product in products), sides
    size = max(read.dtype.itemsize for read in operands_of(second, band[-1].name, width.name, along.name))
    height = _THREADS if max(depth.extent.offset, width.extent.offset) <= _DEEPEST // 2 else _THREADS // 2
    blocks = survey.trips(*band[:-1]) * -(-survey.trips(band[-1]) // height)
    if size > 4 or blocks < PLENTY_OF_BLOCKS // 4 or not survey.preferences.chains_products:
        return None
    steps.reorder(along.name, width.name)
    sweeps = [loop for loop in long_loops(survey.loop(band[-1].name).body) if loop.extent == along.extent]
    tiles = steps.online(names_of(sweeps), _ROW_BYTES // size)
    strips, rows = steps.split(band[-1].name, height)
    steps.reorder(tiles, rows)
    uses_mma = uses_tensor_cores(first) and uses_tensor_cores(second)
    threads = (_THREADS // WARP, 1, 2) if uses_mma else (_THREADS // 8, 8, VECTOR_BYTES // 4)
    tiling = Tiling(height, _ROW_BYTES // size, depth.extent.offset, *threads, uses_mma)
    _stage(survey, strips, tiles, first.name, second.name, tiling)
    survey.tiled.update(block.name for block in survey.loop(strips).blocks)
    return bind_grid(survey, [*names_of(band[:-1]), strips])


def _sides(
    survey: GpuSurvey, band: list[Loop], first: Product, second: Product
) -> tuple[Loop, Loop, Loop] | None:
    """What the first product sums over, the second's columns, and what the second sums over."""
    columns = [[x for x in (*p.rows, *p.columns) if x not in band] for p in (first, second)]
    shared = [[x for x in (*p.rows, *p.columns) if x in band] for p in (first, second)]
    if any(len(loops) != 1 for loops in (*columns, first.reduced, second.reduced)):
        return None
    (depth,), (width,), (along,) = first.reduced, columns[1], second.reduced
    is_whole = all(is_short(x, _DEEPEST) and x.extent.offset % _SHALLOWEST == 0 for x in (depth, width))
    is_chain = columns[0][0].extent == along.extent and all(band[-1] in loops for loops in shared)
    return (depth, width, along) if is_whole and is_chain and survey.trips(along) > _DEEPEST else None


def _stage(survey: GpuSurvey, strips: str, tiles: str, first: str, second: str, tiling: Tiling) -> None:
    steps = survey.steps
    accumulate_in_registers(survey, survey.draft.block(first), steps.loops(first)[-2])
    *_, rows, along, width = steps.loops(second)
    steps.reorder(width, along)
    for loop in [tree for tree in survey.loop(strips).body if isinstance(tree, Loop)]:
        _cut_stages(survey, loop.body[0].name if loop.name == tiles else loop.name, first, second)
    terms, copies = {}, []
    for name in (first, second):
        *_, rows, columns, terms[name] = steps.loops(name)
        for read in operands_of(survey.draft.block(name), rows, columns, terms[name]):
            if not survey.draft.is_local(read.buffer, strips):
                at, side = (strips, rows) if rows in read.variables else (tiles, columns)
                copy = cache_operand(survey, name, read, at, side, terms[name], tiling)
                copies.append(steps.loops(copy)[-2])
        pad_tile(survey, name, rows, columns, terms[name])
    for copy in copies:
        if tiles in names_of(survey.draft.path(copy)) and copy != (front := survey.loop(tiles).body[0].name):
            steps.move(copy, before=front)
    for copy in copies:
        spread_tile(survey, copy, tiling.threads, is_fetch=True)
    for nest in (*survey.loop(strips).body, *survey.loop(tiles).body):
        if isinstance(nest, Loop) and nest.name != tiles and not any(x.marks.bound for x in loops_in([nest])):
            summed = next((terms[block.name] for block in nest.blocks if block.name in terms), None)
            if len(nest.band) > 1:
                shape = nest.band[1].extent.offset, survey.trips(survey.loop(summed)) if summed else 1
                deal_results(survey, nest, replace(tiling, width=shape[0], depth=shape[1]), summed)
            else:
                _one_row_each(survey, nest.name, tiling)
    survey.tries(steps.pipeline, tiles, 2)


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
    for sweep in join(survey, loop_names(survey.loop(rows).body)):
        narrowest = min(buffer.dtype.itemsize for buffer in survey.loop(sweep).buffers)
        for lanes in peel(survey, sweep, VECTOR_BYTES // max(2, narrowest))[1]:
            survey.tries(survey.steps.vectorize, lanes)
    spread(survey, rows, tiling.threads)
