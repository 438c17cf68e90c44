"""Finds the loops that cover a window of constant size, which the loops around them move."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import islpy as isl

from looptc.ir.loops import Loop, map_blocks
from looptc.symbolic import polyhedra
from looptc.symbolic.index import ZERO, Index
from looptc.symbolic.polyhedra import IN, OUT

# A variable whose value is data has bounds far beyond this, which are not those of a real window.
_WIDEST_WINDOW = 1 << 32


def windowed(loop: Loop, outer: Sequence[str]) -> tuple[Loop, Index]:
    """The loop counted from its window's start, and that start in terms of the `outer` axes.

    It can then be unrolled or run in lanes. A loop that has no such window stays as it is.
    """
    axes, position = (*outer, loop.name), Index.of(loop.name)
    points = reduce(isl.Set.union, (polyhedra.project(b.domain, b.axes, axes) for b in loop.blocks))
    values = isl.Map.from_range(points).move_dims(IN, 0, OUT, 0, len(outer))
    windows = []
    for (corner,) in polyhedra.formulas(values.lexmin(), outer):
        if (span := polyhedra.extremes(points, position - corner, axes)) is not None:
            windows.append((span[1] - span[0] + 1, corner + span[0]))
    size, origin = min(windows, key=lambda window: window[0], default=(_WIDEST_WINDOW, ZERO))
    if size >= min(loop.extent.constant or _WIDEST_WINDOW, _WIDEST_WINDOW):
        return loop, ZERO
    body = map_blocks(loop.body, lambda block: [block.over(block.axes, {loop.name: position + origin})])
    return replace(loop, start=ZERO, extent=Index.of(size), body=body), origin
