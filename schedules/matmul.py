"""A packed matrix product, laid out as a BLAS lays it out.

A 6x16 tile of `c` stays in registers while the sum runs, so eight loads feed twelve vector FMAs. It reads
`b` from a packed block, in which the tile's next row is always the next cache line.
"""

from typing import Any

import looptc as lt

# Twelve registers of accumulators leave four for the operands.
TILE_ROWS, TILE_COLUMNS = 6, 16
# The packed block of `b` takes half of L2, and six rows of `a` stay in L1 while it goes by.
BLOCK_DEPTH, BLOCK_COLUMNS = 512, 128


@lt.jit
def matmul(a: Any, b: Any) -> Any:
    k = lt.reduce_axis(a.shape[1])
    return lt.compute((a.shape[0], b.shape[1]), lambda i, j: lt.sum(a[i, k] * b[k, j], axis=k), name="c")


def apply(s: Any) -> None:
    i, j, k = s.loops("c")
    block, j = s.split(j, BLOCK_COLUMNS)
    panel, lane = s.split(j, TILE_COLUMNS)
    strip, row = s.split(i, TILE_ROWS)
    slab, k = s.split(k, BLOCK_DEPTH)
    s.reorder(block, slab, strip, panel, row, lane, k)

    packing = s.cache_read("c", "b", at=slab, layout=[panel, k, lane])
    *_, packed_panel, packed_row, packed_lane = s.loops(packing)
    # The copy walks along the rows of `b`, which the hardware prefetches.
    s.reorder(packed_row, packed_panel)
    s.vectorize(packed_lane, TILE_COLUMNS)

    s.cache_write("c", at=lane)
    s.unroll(s.split(k, 4)[1])
    s.unroll(row, jam=TILE_ROWS)
    s.vectorize(lane, TILE_COLUMNS)
    s.parallel(block)

    zeroed_row, zeroed_column = s.loops("c.init")
    s.vectorize(zeroed_column)
    s.parallel(zeroed_row)
