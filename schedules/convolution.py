"""A 2-D convolution with channels last, as a matrix product whose left operand is never built.

Six neighbouring pixels by sixteen filters stay in registers for the whole window.
"""

from typing import Any

import looptc as lt

# Twelve registers of accumulators leave four for the operands.
TILE_PIXELS, TILE_FILTERS = 6, 16


@lt.jit
def convolution(images: Any, weights: Any) -> Any:
    count, height, width, channels = images.shape
    rows, columns, _, filters = weights.shape
    dy, dx, c = lt.reduce_axis(rows), lt.reduce_axis(columns), lt.reduce_axis(channels)
    return lt.compute(
        (count, height - rows + 1, width - columns + 1, filters),
        lambda n, y, x, f: lt.sum(images[n, y + dy, x + dx, c] * weights[dy, dx, c, f], axis=(dy, dx, c)),
        name="out",
    )


def apply(s: Any) -> None:
    n, y, x, f, dy, dx, c = s.loops("out")
    # Each row is zeroed just before it is summed into, so it goes to memory once.
    zeroed_n, zeroed_y, _, zeroed_f = s.loops("out.init")
    n, y = s.merge(zeroed_n, n), s.merge(zeroed_y, y)
    s.vectorize(zeroed_f)

    # A row of the window is contiguous across its pixels and their channels, so it makes one long loop.
    along = s.fuse(dx, c)
    panel, lane = s.split(f, TILE_FILTERS)
    s.reorder(panel, x, lane)
    packing = s.cache_read("out", "weights", layout=[panel, dy, along, lane])
    s.vectorize(s.loops(packing)[-1])

    s.cache_write("out", at=lane)
    s.unroll(s.split(along, 4)[1])
    s.unroll(x, jam=TILE_PIXELS)
    s.vectorize(lane, TILE_FILTERS)
    s.parallel(n)
    s.parallel(y)
