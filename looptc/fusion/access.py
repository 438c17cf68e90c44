"""Recovers the route from an array to a loop from the subscripts at which the loop reads it.

    x[j + 1, i] in `for i: for j`   ->   Slice(axis=0, start=1), Transpose((1, 0))

The subscripts are what is left of every view between the two, so views that cancel leave no step.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from looptc.fusion.elements import flatten
from looptc.fusion.routes import Concat, Extents, Reshape, Route, Slice, Transform, Unsupported, rearrangement
from looptc.symbolic.index import ZERO, Index, product


@dataclass(frozen=True)
class _Sweep:
    """The loop's `axes`, outermost first, visit `start + step * i` of some neighbouring dimensions."""

    dimensions: int
    axes: tuple[str, ...]
    start: Index
    step: int


def route_of_read(subscripts: Sequence[Index | None], shape: Extents, loop: Mapping[str, Index]) -> Route:
    """The route deletes a dimension that the loop visits in no order that a step describes."""
    merged: list[Index] = []
    cuts: list[Transform] = []
    # For each merged dimension, what is left after its cut; and the axes, if any, that this is divided into.
    parts: list[Index] = []
    divided: list[tuple[str | None, Index]] = []
    free, dimension, irregular = dict(loop), 0, False
    while dimension < len(shape):
        sweep = _sweep(subscripts[dimension:], shape[dimension:], loop)
        if sweep is not None and not all(axis in free for axis in sweep.axes):
            sweep = None
        count = sweep.dimensions if sweep else 1
        whole = part = product(shape[dimension : dimension + count])
        if sweep is not None:
            part = product(loop[axis] for axis in sweep.axes)
            cuts += _cut(len(merged), sweep, part, whole)
        irregular = irregular or sweep is None
        divided += [(axis, free.pop(axis)) for axis in sweep.axes] if sweep and sweep.axes else [(None, part)]
        merged.append(whole)
        parts.append(part)
        dimension += count
    if irregular and len(free) == len(loop):
        is_data = any(at is None for at in subscripts)
        return (Unsupported(f"the subscripts {'are data' if is_data else 'follow no loop in step'}"),)
    names, extents = [axis for axis, _ in divided], tuple(extent for _, extent in divided)
    origins = [None if axis in free else names.index(axis) for axis in loop]
    moves = rearrangement(origins, extents, tuple(loop.values()))
    return (*_reshape(shape, tuple(merged)), *cuts, *_reshape(tuple(parts), extents), *moves)


def _reshape(old: Extents, new: Extents) -> Route:
    return () if old == new else (Reshape(old, new),)


def _cut(axis: int, sweep: _Sweep, part: Index, whole: Index) -> Route:
    start, step = sweep.start, sweep.step
    if start == 0 and step == 1 and part == whole:
        return ()
    # A loop that starts before the array, or ends after it, has the array as one part of itself.
    if step == 1 and (_is_positive(-start) or (start == 0 and _is_positive(part - whole))):
        return (Concat(axis, -start, 1, whole, part),)
    return (Slice(axis, start, step, part, whole),)


def _is_positive(value: Index) -> bool:
    """Whether it is a sum of sizes, less a constant at most. Either answer gives a true route."""
    factors = [factor for monomial, factor in value.terms.items() if monomial] or [value.offset]
    return all(factor > 0 for factor in factors)


def _sweep(subscripts: Sequence[Index | None], shape: Extents, loop: Mapping[str, Index]) -> _Sweep | None:
    """The sweep over the fewest leading dimensions. A quotient needs its remainder to make one."""
    known: list[Index] = []
    for at in subscripts:
        if at is None:
            return None
        if not known and isinstance(at.atom, str) and at.atom in loop:
            return _Sweep(1, (at.atom,), ZERO, 1)
        known.append(at)
        position = flatten(known, shape[: len(known)])
        slopes = {axis: position.slope(axis) for axis in loop if axis in position.variables}
        if all(slope is not None and slope.variables.isdisjoint(loop) for slope in slopes.values()):
            start = position.substitute(dict.fromkeys(slopes, ZERO))
            order = _nesting({axis: slope for axis, slope in slopes.items() if slope is not None}, loop)
            return None if order is None else _Sweep(len(known), order[0], start, order[1])
    return None


def _nesting(slopes: dict[str, Index], loop: Mapping[str, Index]) -> tuple[tuple[str, ...], int] | None:
    """The axes, outermost first, and the innermost one's step, if each carries on where the next ends."""
    constants = [slope.offset for slope in slopes.values() if slope.constant is not None]
    step = min(constants, key=abs, default=1)
    axes: list[str] = []
    wanted = Index.of(step)
    while len(axes) < len(slopes):
        axis = next((axis for axis, slope in slopes.items() if slope == wanted and axis not in axes), None)
        if axis is None:
            return None
        axes.insert(0, axis)
        wanted *= loop[axis]
    return tuple(axes), step
