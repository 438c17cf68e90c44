"""Finds the part of a value that its consumers read, so that no more than that is computed.

    t = a @ b; y = t[1:, ::2]   ->   y = a[1:] @ b[:, ::2]

A slice of a product then costs only its own elements, and its loops line up with the consumer's.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import gcd

from looptc.fusion.elements import NodeElement
from looptc.fusion.stages import Stage, Window
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import ONE, ZERO, Index


def needed_windows(
    extents: Sequence[Index], uses: Collection[tuple[Stage, NodeElement]], shapes: Shapes
) -> list[Window]:
    """For each dimension, a window that holds every use. With no uses to go by, it is the whole."""
    return [
        _covering({_swept(stage, element, dimension, extent, shapes) for stage, element in uses}, extent)
        or Window(ZERO, 1, extent)
        for dimension, extent in enumerate(extents)
    ]


def _swept(
    stage: Stage, element: NodeElement, dimension: int, extent: Index, shapes: Shapes
) -> Window | None:
    """The positions that one use visits, if they are evenly spaced and all in range."""
    at = element.index[dimension]
    if at is None:
        return None
    ranges = stage.ranges(shapes)
    if element.guard and not (ranges.is_nonnegative(at) and ranges.is_nonnegative(extent - 1 - at)):
        return None
    axes = [name for name in at.variables if name in stage.extents]
    if not axes:
        return Window(at, 1, ONE)
    if at.atom == axes[0]:
        return Window(ZERO, 1, stage.extents[axes[0]])
    slope = at.slope(axes[0])
    if len(axes) > 1 or slope is None or not slope.constant:
        return None
    return Window(at - slope * Index.of(axes[0]), slope.offset, stage.extents[axes[0]])


def _covering(swept: set[Window | None], extent: Index) -> Window | None:
    if len(swept) == 1:
        return next(iter(swept))
    ends, steps = [], []
    for window in swept:
        # A symbolic window may be empty, and then its ends need not be in range.
        if window is None or window.start.constant is None or not window.extent.constant:
            return None
        ends += [window.start.offset, window.start.offset + window.step * (window.extent.offset - 1)]
        steps.append(window.step if window.extent != 1 else 0)
    if not ends:
        return None
    low = min(ends)
    step = gcd(*steps, *(end - low for end in ends)) or 1
    count = (max(ends) - low) // step + 1
    # A whole number of the readers' strides can be divided so that the loops line up.
    rounded = count + -count % max(1, max(map(abs, steps)) // step)
    fits = extent.constant is not None and low + step * (rounded - 1) < extent.offset
    return Window(Index.of(low), step, Index.of(rounded if fits else count))
