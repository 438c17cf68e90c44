"""Time-tiled heat flow: a tile of the grid takes many steps while it is in cache.

A point needs its neighbours from the sweep before, so the tile slides up and left by one with each sweep.
It then depends only on the tiles above it and to its left, and a diagonal of tiles runs in parallel.
"""

from typing import Any

import looptc as lt

# Steps, rows and columns. The rows of both grids that a tile slides over stay in L2.
TILE = [20, 16, 512]
# Rows that go together load the rows between them once.
ROWS_TOGETHER = 4


@lt.jit
def heat(steps: int, a: Any, b: Any) -> None:
    n, m = a.shape
    for _ in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i - 1, j] + a[i + 1, j])
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                a[i, j] = 0.2 * (b[i, j] + b[i, j - 1] + b[i, j + 1] + b[i - 1, j] + b[i + 1, j])


def apply(s: Any) -> None:
    t = s.loops("b")[0]
    # A step is two sweeps, and `a` is written one sweep after `b`.
    positions = {
        block: [t, *(f"2 * {t} + {lag} + {axis}" for axis in s.loops(block)[1:])]
        for lag, block in enumerate(["b", "a"])
    }
    _, tile_row, tile_column, _, i, _ = s.tile(s.transform(t, [(positions, ["b", "a"])]), TILE)

    # Within a step of a tile the two sweeps part again, which leaves each with independent points.
    s.fission("a", i)
    for block in ("b", "a"):
        *_, row, column = s.loops(block)
        s.unroll(row, jam=ROWS_TOGETHER)
        s.vectorize(column, 4)

    diagonal = s.skew(tile_column, by=tile_row)
    s.reorder(diagonal, tile_row)
    s.parallel(tile_row)
