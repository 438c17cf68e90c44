"""Packing: copies a matmul's operands into the order in which its microkernel reads them.

for i: for k: use(b[k, j : j + 16])   ->   for k: panel[k, :] = b[k, j : j + 16]
                                           for i: for k: use(panel[k, :])
"""

from __future__ import annotations

from functools import partial
from math import gcd

from looptc.ir.statements import Element, loads
from looptc.schedule.cpu.contractions import Contraction
from looptc.schedule.cpu.survey import Survey
from looptc.schedule.passes.coalesce import fuse_runs, walk_whole_as_one

# With fewer rows than this to share it, the copy is a good part of the time, and is worth more code.
_FEW_ROWS = 128
# Rows of an operand that are copied together. Memory serves them side by side, and they fill whole lines.
_COLUMN_TERMS_TOGETHER = 4
_ROW_TERMS_TOGETHER = 8


def pack_columns(survey: Survey, product: Contraction, row: str, panel: str, lane: str) -> list[str]:
    """Copies the column operand into panels, before the loop `row`. Returns the loops still to be done."""
    steps, name, buffer = survey.steps, product.block.name, product.along.buffer
    walked = _walked(survey, product, product.along, lane)
    around = survey.draft.path(row)[:-1]

    def pack(depth: int) -> str:
        outside = [loop.name for loop in around[:depth]]
        layout = [*(axis for axis in walked if axis not in (*outside, lane)), lane]
        return steps.cache_read(name, buffer.name, outside[-1] if outside else None, layout)

    if buffer.role == "constant" and survey.tries(lambda: steps.precompute(pack(0))):
        return []
    depth = len(around)
    # The strips of a fused nest are too short to repay a copy each.
    for position, loop in reversed(list(enumerate(around))):
        if any(block.result is buffer for block in loop.blocks):
            break
        if loop.name not in walked and loop.name in product.across.variables and len(loop.body) > 1:
            depth = position
    loops = steps.loops(pack(depth))[depth:]
    stride = survey.step(product.along, product.columns.name)
    if stride != 1:
        # Terms that lie in one run, as a filter's taps and channels do, are transposed as such.
        *outer, last = map(survey.loop, loops)
        loops = [*fuse_runs(survey, outer, partial(walk_whole_as_one, survey)), last.name] if outer else loops
        return (
            []
            if len(loops) > 1 and survey.succeeds(partial(transpose_in_l1, survey, *loops[-2:]))
            else loops[:1]
        )
    # The copy goes along the operand's rows, and so serves all panels at once.
    inside = [axis for axis in walked if axis != lane]
    panels = loops.pop(inside.index(panel) - len(inside) - 1)
    *terms, lanes = loops
    survey.arrange([*terms, panels, lanes])
    if terms and depth == len(around) and survey.trips(product.rows) < _FEW_ROWS:
        steps.unroll(terms[-1], jam=_COLUMN_TERMS_TOGETHER)
    steps.vectorize(lanes, survey.trips(survey.loop(lanes)))
    return []


def transpose_in_l1(survey: Survey, down: str, along: str) -> str | None:
    """Vectorises `along`, if one vector's rows can stay in L1 while `down` reads on in them.

    The smallest transposes then do, which are several times quicker to compile than whole lines'.
    """
    cpu, loop = survey.cpu, survey.loop(along)
    lanes, reads = survey.register_lanes(loop.blocks), (a.element for a in loop.accesses if not a.writes)
    strides = [(survey.step(x, along) or 0) * x.dtype.itemsize for x in reads if survey.step(x, down) == 1]
    # Rows at a multiple of a large power of two fall in few sets.
    crowding = max((gcd(stride, cpu.l1_way_bytes) for stride in strides if stride), default=None)
    if crowding is None or lanes * crowding > cpu.l1_bytes * 3 // 4:
        return None
    vectors, lane = survey.steps.split(along, lanes)
    survey.arrange([vectors, down, lane])
    survey.steps.unroll(down, jam=_COLUMN_TERMS_TOGETHER)
    survey.steps.vectorize(lane, lanes)
    return lane


def pack_rows(survey: Survey, product: Contraction, tile: str, row: str) -> None:
    """Copies a transposed row operand, so that each tile finds its terms one after another."""
    steps, around = survey.steps, [loop.name for loop in survey.draft.path(tile)[:-1]]
    walked = _walked(survey, product, product.across, row)
    layout = [tile, *(axis for axis in walked if axis not in (*around, tile, row)), row]
    copy = steps.cache_read(
        product.block.name, product.across.buffer.name, around[-1] if around else None, layout
    )
    tiles, *terms, rows = steps.loops(copy)[len(around) :]
    survey.arrange([*terms, tiles, rows])
    steps.unroll(terms[-1], jam=_ROW_TERMS_TOGETHER)
    steps.vectorize(rows, survey.trips(survey.loop(rows)))


def _walked(survey: Survey, product: Contraction, operand: Element, loop: str) -> list[str]:
    """The block's loops that the operand's read along `loop` moves with."""
    block = survey.draft.block(product.block.name)
    read = next(r for r in loads(block.statement) if r.buffer is operand.buffer and loop in r.variables)
    return [axis for axis in block.axes if axis in read.variables]
