"""An edge-preserving blur: pixels are splatted into a coarse grid over space and brightness, which is blurred
and then read back at each pixel.

The splat is a scatter, but a strip of `CELL` rows reaches one row of the grid, so threads can take strips.
The grid has its brightness innermost, so that a cell's sums and weights fill whole vectors in the blurs.
"""

from typing import Any

import numpy as np

import looptc as lt

CELL = 8
LEVELS = 10
# The blur reaches two cells each way, and the interpolation one more.
MARGIN = 2
DEPTH = LEVELS + 2 + 2 * MARGIN
TAPS = (1, 4, 6, 4, 1)


@lt.jit
def bilateral_grid(image: Any) -> Any:
    """The image has values from 0 to 1, and sides that are multiples of `CELL`."""
    height, width = image.shape
    rows, columns = height // CELL + 1, width // CELL + 1
    zero, one, half = np.float32(0), np.float32(1), np.float32(0.5)

    def brightness(y: Any, x: Any) -> Any:
        return np.fmin(np.fmax(image[y, x], zero), one)

    def level(y: Any, x: Any) -> Any:
        return np.clip((brightness(y, x) * LEVELS + half).astype(np.int32), 0, LEVELS) + MARGIN

    grid = np.zeros((rows + 2 * MARGIN, columns + 2 * MARGIN, DEPTH, 2), np.float32)
    for row in range(height):
        for column in range(width):
            cell = grid[row // CELL + MARGIN, column // CELL + MARGIN, level(row, column)]
            cell[0] += brightness(row, column)
            cell[1] += one

    def blurred(read: Any) -> Any:
        return sum(weight * read(tap) for tap, weight in enumerate(TAPS))

    pairs = grid.reshape(*grid.shape[:2], 2 * DEPTH)
    inner = 2 * (LEVELS + 2)
    deep = lt.compute(
        (*grid.shape[:2], inner), lambda v, u, z: blurred(lambda t: pairs[v, u, z + 2 * t]), "deep"
    )
    wide = lt.compute(
        (len(grid), columns, inner), lambda v, u, z: blurred(lambda t: deep[v, u + t, z]), "wide"
    )
    tall = lt.compute((rows, columns, inner), lambda v, u, z: blurred(lambda t: wide[v + t, u, z]), "tall")

    def between(low: Any, high: Any, share: Any) -> Any:
        return low + (high - low) * share

    def sliced(y: Any, x: Any) -> Any:
        depth = brightness(y, x) * LEVELS
        z = np.clip(depth.astype(np.int32), 0, LEVELS)
        down, across = ((at % CELL).astype(np.float32) / CELL for at in (y, x))

        def plane(place: Any) -> Any:
            corners = [[tall[y // CELL + v, x // CELL + u, place] for u in (0, 1)] for v in (0, 1)]
            return between(between(*corners[0], across), between(*corners[1], across), down)

        total, weight = (
            between(plane(2 * z + c), plane(2 * z + 2 + c), depth - z.astype(np.float32)) for c in (0, 1)
        )
        return total / weight

    return lt.compute((height, width), sliced, "smooth")


def apply(s: Any) -> None:
    row = s.loops("grid.1")[0]
    s.parallel(s.split(row, CELL)[0])
    for block in ("grid", "deep", "wide", "tall"):
        rows, *others = s.loops(block)
        s.vectorize(others[-1] if block == "deep" else s.fuse(*others), 32)
        s.parallel(rows)
    y, x = s.loops("smooth")
    s.vectorize(x, 16)
    s.parallel(y)
