"""The sizes of a microkernel's register tile, and of the blocks that fit it to the caches and the threads.

A task packs one block of the column operand, which then stays in L2 while the rows pass by it. A few rows
would not repay that, so the operand streams past them instead.
"""

from __future__ import annotations

from dataclasses import dataclass

from looptc.ir.loops import Loop
from looptc.ir.statements import Element
from looptc.schedule.cpu.contractions import Contraction
from looptc.schedule.cpu.survey import Survey
from looptc.schedule.primitives.marks import ragged_loop
from looptc.targets.cpu import CACHE_LINE

# Terms that a tile adds before it goes back to memory. A BLAS takes as many, and so is as accurate.
LONGEST_TILE_SUM = 512
# Rows that all fall in one set of L1 fit its ways, and the hardware prefetches twice as many side by side.
_STREAMED_TERMS = 8
_MOST_STREAMED_TILES = 3
# Rows that are a multiple of this far apart use only some of L1's sets.
_CROWDING_STRIDE = 2 * CACHE_LINE
_WIDEST_TILE_REGISTERS = 4
_LOW_TILE = 4
# Every panel of a triangle fetches its block's rows again, so they should stay near the core.
_TRIANGLE_TILES = 16
# Tasks for the threads to share, and the narrowest block that is cut to make them.
_FEWEST_TASKS = 8
_FEWEST_PANELS = 2
# A small number of tasks should divide evenly among this many cores, or half as many.
_FEW_CORES = 4
# Each block of columns fetches the rows again, or packs them, in the time of this many panels' arithmetic.
_ROWS_COST = 0.2
_PACKED_ROWS_COST = 1.5
# Multiply-adds that take a few times as long as handing them to a thread.
_SMALLEST_TASK = 1 << 18
# Memory delivers a shorter run well below its full speed, and a much longer one no faster.
_SHORTEST_RUN = 1024
_LONGEST_RUN = 4096
# The sum is divided among threads if the operands are this many times as large as the result.
_SPLIT_SUM_RATIO = 32


@dataclass(frozen=True)
class Blocking:
    """A block's size is None where its loop stays whole. `terms` counts the outermost reduced loop."""

    tile_rows: int
    lanes: int
    rows: int | None
    columns: int | None
    terms: int | None
    streams: bool
    packs_columns: bool
    packs_rows: bool


def choose_blocking(survey: Survey, product: Contraction, batches: list[Loop], may_cut_sum: bool) -> Blocking:
    cpu, along = survey.cpu, product.along
    tile_rows, lanes = _register_tile(survey, product)
    terms, is_strip = survey.trips(*product.reduced), _is_strip(survey, product)
    operand_bytes = terms * survey.trips(product.columns) * along.dtype.itemsize
    lies_in_rows = survey.step(along, product.columns.name) == 1 and along.buffer.role != "constant"
    has_few_rows = survey.trips(product.rows) <= _MOST_STREAMED_TILES * tile_rows and not is_strip
    streams = may_cut_sum and lies_in_rows and has_few_rows and operand_bytes > cpu.l1_bytes
    packs_rows = not streams and survey.trips(product.columns) > lanes and _strides_far(survey, product)

    # A shorter block of the sum is a wider one, and so more columns repay the copy of the rows.
    depth = _SHORTEST_RUN // max(4, along.dtype.itemsize) if packs_rows else LONGEST_TILE_SUM
    if streams:
        stride = _term_stride(product, along)
        depth = _STREAMED_TERMS * (2 if stride and stride % (cpu.l1_way_bytes // 4) else 1)
    # A sum that stays whole has its epilogue in registers, which is worth a longer one.
    cuts_sum = may_cut_sum and terms > depth * (2 if _is_fixed(*product.reduced) and not streams else 1)
    if _is_fixed(*product.reduced) and not cuts_sum:
        depth = terms
    height, width = _block(survey, product, batches, (tile_rows, lanes), depth, cuts_sum)
    if _is_triangular(survey, product):
        # Rows go together only where their bounds agree, which is tested for one panel at a time.
        height, width = min(height, _TRIANGLE_TILES * tile_rows), lanes

    # A product of symbolic size may outgrow L1 in a later call, but one of a large batch seldom does.
    is_steady = _is_fixed(product.columns, *product.reduced) or _sure_trips(survey, *batches) > _FEWEST_TASKS
    spreads = (_term_stride(product, along) or 0) % _CROWDING_STRIDE != 0
    is_near = spreads and operand_bytes <= cpu.l2_bytes // 4
    # What must stay in L1 if the operand is read where it lies.
    in_place_bytes = min(operand_bytes, terms * width * along.dtype.itemsize) if is_near else operand_bytes
    outer_terms = max(1, depth // survey.trips(*product.reduced[1:]))
    return Blocking(
        tile_rows,
        lanes,
        None if is_strip else _even(survey, product.rows, height, tile_rows),
        _even(survey, product.columns, width, lanes),
        _even(survey, product.reduced[0], outer_terms, 1) if cuts_sum else None,
        streams,
        not (streams or (lies_in_rows and is_steady and in_place_bytes <= cpu.l1_bytes)),
        packs_rows,
    )


def _register_tile(survey: Survey, product: Contraction) -> tuple[int, int]:
    """Its rows and lanes. The accumulators take three quarters of the registers."""
    accumulators, wanted = survey.cpu.vector_registers * 3 // 4, survey.preferences.tile_rows
    register, columns = survey.register_lanes([product.block]), product.columns.extent.constant
    # Unknown rows leave less of a low tile idle, and mostly come in fours.
    if not _is_fixed(product.rows) and columns and columns % (accumulators // _LOW_TILE * register) == 0:
        wanted = min(wanted, _LOW_TILE)
    rows = min(wanted, product.rows.extent.constant or wanted)
    registers = min(accumulators // rows, max(_WIDEST_TILE_REGISTERS, accumulators // wanted))
    if _is_fixed(product.columns):
        registers = min(registers, -(-survey.trips(product.columns) // register))
    return rows, register * registers


def _block(
    survey: Survey,
    product: Contraction,
    batches: list[Loop],
    tile: tuple[int, int],
    depth: int,
    cuts_sum: bool,
) -> tuple[int, int]:
    """The most rows and columns of a task."""
    (tile_rows, lanes), itemsize = tile, product.along.dtype.itemsize
    loops = [product.rows, product.columns, *product.reduced]
    rows, columns, terms = survey.trips(loops[0]), survey.trips(loops[1]), survey.trips(*loops[2:])
    # The rest of L2 is for the rows and the results that pass through it.
    block_bytes = survey.preferences.column_block_bytes or survey.cpu.l2_bytes * 3 // 8
    width = max(lanes, min(block_bytes // depth, _LONGEST_RUN) // itemsize)
    height = survey.preferences.block_tiles * tile_rows
    if _is_strip(survey, product):
        return height, width
    count, row_blocks = _sure_trips(survey, *batches), -(-_sure_trips(survey, product.rows) // height)
    tasks = _FEWEST_TASKS
    if _is_fixed(*loops):
        tasks = max(1, min(tasks, count * rows * columns * terms // _SMALLEST_TASK))
    wanted = -(-tasks // (count * row_blocks))
    is_mostly_sum = (rows + columns) * terms >= _SPLIT_SUM_RATIO * rows * columns
    lies_in_rows = survey.step(product.along, product.columns.name) == 1
    is_narrow = columns < wanted * (_SHORTEST_RUN // itemsize if lies_in_rows else lanes)
    is_long = cuts_sum and rows <= height and terms >= _FEWEST_TASKS * depth
    if is_long and is_mostly_sum and is_narrow and _sure_trips(survey, *loops) == survey.trips(*loops):
        # The threads will divide the sum.
        return height, width
    # Columns are cut first, since each block of rows packs them again. A transposing copy costs most.
    width = min(width, max((_FEWEST_PANELS if lies_in_rows else 1) * lanes, columns // wanted))
    if (missing := wanted // -(-columns // width)) > 1:
        tiles = -(-rows // (row_blocks * missing * tile_rows))
        height = min(height, max(height // _FEWEST_TASKS, tiles * tile_rows))
    others = count * -(-rows // height)
    overhead = lanes * (_PACKED_ROWS_COST if _strides_far(survey, product) else _ROWS_COST)

    def time(size: int) -> float:
        """That of the busiest of a few cores, in columns."""
        return -(-others * -(-columns // size) // _FEW_CORES) * (size + overhead)

    return height, min(range(width // lanes * lanes, width * 5 // 8, -lanes), key=time, default=width)


def _is_triangular(survey: Survey, product: Contraction) -> bool:
    """Whether the range of the rows, or of the columns, depends on the other."""
    axes = product.block.axes
    outer, inner = sorted((product.rows, product.columns), key=lambda loop: axes.index(loop.name))
    return ragged_loop(outer, axes.index(outer.name)) == inner.name


def _is_fixed(*loops: Loop) -> bool:
    return all(loop.extent.constant is not None for loop in loops)


def _sure_trips(survey: Survey, *loops: Loop) -> int:
    """A loop whose extent has no example may run just once."""
    examples = survey.draft.program.shapes.examples
    return survey.trips(*(loop for loop in loops if loop.extent.variables <= examples.keys()))


def _is_strip(survey: Survey, product: Contraction) -> bool:
    """Whether the rows are one strip of many in a fused nest, which all meet the same column operand."""
    moving = product.across.variables - product.along.variables
    return any(loop.name in moving and len(loop.body) > 1 for loop in survey.draft.around(product.rows))


def _term_stride(product: Contraction, operand: Element) -> int | None:
    slope = operand.address.slope(product.reduced[-1].name)
    return None if slope is None else slope.constant


def _strides_far(survey: Survey, product: Contraction) -> bool:
    """Whether the row operand lies transposed, so that each term is in a cache line of its own."""
    across = product.across
    if across.is_gather or across.guard or survey.step(across, product.rows.name) != 1:
        return False
    slope = across.address.slope(product.reduced[-1].name)
    stride = 0 if slope is None else survey.estimate(slope)
    return stride >= CACHE_LINE and stride * survey.trips(*product.reduced) > survey.cpu.l2_bytes // 2


def _even(survey: Survey, loop: Loop, most: int, multiple: int) -> int | None:
    """The size, up to `most`, that makes the blocks most alike."""
    groups, most = -(-survey.trips(loop) // multiple), max(1, most // multiple)
    if groups <= most:
        return None if _is_fixed(loop) else most * multiple
    return -(-groups // -(-groups // most)) * multiple
