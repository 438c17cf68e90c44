"""Gauss-Seidel relaxation in wavefronts, both of tiles and of points.

Each point waits for the one to its left, so the plain loops run at the latency of three additions and a
multiplication. Points on a diagonal do not wait for each other, so the processor overlaps them. In the
same way, the tiles on a diagonal go to different threads.
"""

from typing import Any

import looptc as lt

# Steps, rows and columns. A tile stays in L2 for all its steps.
TILE = [20, 64, 256]
# Enough independent points to cover that latency.
ROWS_TOGETHER = 16


@lt.jit
def gauss_seidel(steps: int, a: Any) -> None:
    n, m = a.shape
    for _ in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                a[i, j] = 0.25 * (a[i - 1, j] + a[i, j - 1] + a[i, j + 1] + a[i + 1, j])


def apply(s: Any) -> None:
    t, i, j = s.loops("a")
    # After these skews no dependence runs backwards along any loop, so the loops may be tiled and swapped.
    i = s.skew(i, by=t)
    j = s.skew(j, by=i)
    _, tile_row, tile_column, _, i, j = s.tile([t, i, j], TILE)

    # `j` now numbers the diagonals, so the rows inside it are independent.
    _, row = s.split(i, ROWS_TOGETHER)
    s.reorder(j, row)
    s.unroll(row)

    diagonal = s.skew(tile_column, by=tile_row)
    s.reorder(diagonal, tile_row)
    s.parallel(tile_row)
