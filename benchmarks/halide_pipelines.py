"""The image pipelines of `schedules/` in Halide, scheduled by hand as Halide's users would."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import halide as hl
import numpy as np

from schedules import bilateral_grid as grid_module
from schedules import local_laplacian as pyramid_module

x, y, z, c, k, xo, yo, xi, yi = map(hl.Var, ["x", "y", "z", "c", "k", "xo", "yo", "xi", "yi"])
LANES = hl.get_host_target().natural_vector_size(hl.Float(32))


def compiled(name: str, image: Any) -> Callable[[], Any]:
    """The image's size is fixed, as it is for looptc."""
    source, (height, width) = hl.Buffer(image), image.shape
    result = {"bilateral_grid": bilateral_grid, "local_laplacian": local_laplacian}[name](
        source, width, height
    )
    result.bound(x, 0, width).bound(y, 0, height)
    run = result.compile_to_callable([])

    def call() -> Any:
        run(hl.Buffer(out := np.empty_like(image)))
        return out

    return call


def define(variables: tuple[Any, ...], value: Any) -> Any:
    function = hl.Func()
    function[variables] = value
    return function


def bilateral_grid(image: Any, width: int, height: int) -> Any:
    cell, levels, taps = grid_module.CELL, grid_module.LEVELS, grid_module.TAPS
    edged = hl.BoundaryConditions.repeat_edge(image)
    r = hl.RDom([(0, cell), (0, cell)])
    value = hl.clamp(edged[x * cell + r.x, y * cell + r.y], 0.0, 1.0)
    is_inside = (x >= 0) & (x < width // cell) & (y >= 0) & (y < height // cell)
    grid = define((x, y, z, c), 0.0)
    level = hl.clamp(hl.i32(value * levels + 0.5), 0, levels)
    grid[x, y, level, c] += hl.select(is_inside, hl.mux(c, [value, 1.0]), 0.0)

    def blurred(read: Callable[[int], Any]) -> Any:
        return define((x, y, z, c), sum(weight * read(tap - 2) for tap, weight in enumerate(taps)))

    deep = blurred(lambda t: grid[x, y, z + t, c])
    wide = blurred(lambda t: deep[x + t, y, z, c])
    tall = blurred(lambda t: wide[x, y + t, z, c])
    depth = hl.clamp(image[x, y], 0.0, 1.0) * levels
    low = hl.clamp(hl.i32(depth), 0, levels)
    across, down = (hl.f32(at % cell) / cell for at in (x, y))

    def plane(place: Any) -> Any:
        rows = (
            hl.lerp(*(tall[x / cell + u, y / cell + v, place, c] for u in (0, 1)), across) for v in (0, 1)
        )
        return hl.lerp(*rows, down)

    sliced = define((x, y, c), hl.lerp(plane(low), plane(low + 1), depth - low))
    smooth = define((x, y), sliced[x, y, 0] / sliced[x, y, 1])

    deep.compute_root().reorder(c, z, x, y).parallel(y).vectorize(x, LANES).unroll(c)
    grid.compute_at(deep, y).vectorize(x, LANES)
    grid.update().reorder(c, r.x, r.y, x, y).unroll(c)
    for stage in (wide, tall):
        stage.compute_root().reorder(c, x, y, z).parallel(z).vectorize(x, LANES).unroll(c)
    smooth.parallel(y, 8).vectorize(x, LANES)
    return smooth


def local_laplacian(image: Any, width: int, height: int) -> Any:
    levels, scales = pyramid_module.LEVELS, pyramid_module.SCALES

    def at(function: Any, scale: int, u: Any, v: Any, which: Any) -> Any:
        return function[hl.clamp(u, 0, (width >> scale) - 1), hl.clamp(v, 0, (height >> scale) - 1), which]

    def shrunk(function: Any, scale: int) -> tuple[Any, Any]:
        def taps(read: Callable[[int], Any]) -> Any:
            return define((x, y, k), (read(-1) + 3 * (read(0) + read(1)) + read(2)) / 8)

        rows = taps(lambda t: function[x, hl.clamp(hl.likely(2 * y + t), 0, (height >> scale) - 1), k])
        return rows, taps(lambda t: rows[hl.clamp(hl.likely(2 * x + t), 0, (width >> scale) - 1), y, k])

    def enlarged(function: Any, scale: int, which: Any) -> Any:
        def taps(read: Callable[[Any], Any], place: Any) -> Any:
            share = hl.f32(0.75) - hl.f32(0.5) * hl.f32(place % 2)
            return hl.lerp(read(hl.likely((place - 1) / 2)), read(hl.likely((place + 1) / 2)), share)

        return taps(lambda v: taps(lambda u: at(function, scale, u, v, which), x), y)

    def remapped(which: Any) -> Any:
        distance = image[x, y] * (levels - 1) - hl.f32(which)
        gain = hl.f32(float(pyramid_module.DETAIL) / (levels - 1))
        return image[x, y] + gain * distance * hl.exp(distance * distance * hl.f32(-0.5))

    plain, stack = [define((x, y, k), image[x, y])], [define((x, y, k), remapped(k))]
    for scale in range(1, scales):
        for pyramid in (plain, stack):
            rows, smaller = shrunk(pyramid[-1], scale - 1)
            if pyramid is stack:
                smaller.bound(k, 0, levels).reorder(x, y, k)
            smaller.compute_root().split(y, yo, yi, 16).parallel(yo).vectorize(x, LANES)
            rows.compute_at(smaller, yi).vectorize(x, LANES)
            if pyramid is stack and scale == 1:
                stack[0].store_at(smaller, yo).compute_at(smaller, yi).vectorize(x, LANES)
                smaller.reorder(x, yi, k, yo)
            pyramid.append(smaller)

    result = None
    for scale in reversed(range(scales)):
        level = plain[scale][x, y, 0] * (levels - 1)
        which = hl.clamp(hl.i32(level), 0, levels - 2)
        bands = [stack[scale][x, y, w] if scale else remapped(w) for w in (which, which + 1)]
        if result is not None:
            bands = [band - enlarged(stack[scale + 1], scale + 1, which + w) for w, band in enumerate(bands)]
        value = hl.lerp(*bands, level - hl.f32(which))
        value = value if result is None else value + enlarged(result, scale + 1, 0)
        result = define((x, y, k) if scale else (x, y), value)
        result.compute_root().parallel(y, 8).vectorize(x, LANES)
    return result
