"""Pools over images, and their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from looptc.frontend.numpy.namespace import xp
from looptc.torch.operators.registry import Expected, aten, lowers
from looptc.torch.operators.windows import Slide, slides, transposed, windows

_TAPS = (-2, -1)
# The search for the largest is written out, tap by tap.
_MOST_TAPS = 49


def _slides(
    taps: list[int], stride: list[int], padding: list[int], dilation: Sequence[int] = (1,)
) -> list[Slide]:
    return slides((taps * 2)[:2], stride or taps, padding, dilation)


def _is_small(x: Any, taps: list[int], *options: Any) -> bool:
    return (
        bool(x.is_floating_point()) and all(type(n) is int for n in taps) and taps[0] * taps[-1] <= _MOST_TAPS
    )


def _tap_positions(axis: Slide, count: Any, tap: int) -> Any:
    return xp.arange(count) * axis.stride + (tap * axis.dilation - axis.padding)


@lowers(aten.max_pool2d_with_indices.default, accepts=_is_small)
def _max_pool(out: Expected, x: Any, *options: Any) -> Any:
    """The position is that of the first largest element, or of the last NaN."""
    axes, counts, width = _slides(*options[:-1]), out.shape[-2:], x.shape[-1]
    seen = windows(x, axes, counts, -np.inf)
    largest = xp.max(seen, _TAPS)
    position = xp.full(out.shape, -1, np.int64)
    for taps in product(*(range(axis.taps) for axis in axes)):
        rows, columns = map(_tap_positions, axes, counts, taps)
        is_inside, value = (rows >= 0)[:, None] & (columns >= 0), seen[..., *taps]
        is_taken = ((value == largest) & (position < 0) & is_inside) | xp.isnan(value)
        position = xp.where(is_taken, rows[:, None] * width + columns, position)
    return largest, position


@lowers(aten.max_pool2d_with_indices_backward.default, accepts=lambda y, *others: _is_small(*others))
def _max_pool_gradient(out: Expected, y: Any, x: Any, *options: Any) -> Any:
    own = xp.arange(x.shape[-2])[:, None] * x.shape[-1] + xp.arange(x.shape[-1])

    def combine(seen: list[Any], taps: tuple[slice, ...], place: tuple[slice, ...]) -> Any:
        return xp.sum(xp.where(seen[1] == own[place][..., None, None], seen[0], 0), _TAPS)

    return transposed([y, options[-1]], _slides(*options[:-2]), out.shape, combine, y.dtype)


def _divisors(
    x: Any, counts: Sequence[Any], axes: Sequence[Slide], counts_padding: bool, given: int | None
) -> Any:
    def covered(axis: Slide, count: Any, extent: Any) -> Any:
        start, margin = _tap_positions(axis, count, 0), axis.padding if counts_padding else 0
        return xp.minimum(start + axis.taps, extent + margin) - xp.maximum(start, -margin)

    rows, columns = map(covered, axes, counts, x.shape[-2:])
    return given or (rows[:, None] * columns).astype(x.dtype)


@lowers(aten.avg_pool2d.default, accepts=lambda x, *_: x.is_floating_point())
def _average_pool(out: Expected, x: Any, *options: Any) -> Any:
    axes, counts = _slides(*options[:3]), out.shape[-2:]
    return xp.sum(windows(x, axes, counts), _TAPS) / _divisors(x, counts, axes, *options[4:])


@lowers(aten.avg_pool2d_backward.default)
def _average_pool_gradient(out: Expected, y: Any, x: Any, *options: Any) -> Any:
    axes = _slides(*options[:3])
    shares = y / _divisors(x, y.shape[-2:], axes, *options[4:])
    return transposed([shares], axes, out.shape, lambda seen, *_: xp.sum(seen[0], _TAPS), y.dtype)


def _divides(x: Any, counts: Sequence[Any]) -> bool:
    pairs = zip(x.shape[-2:], counts, strict=True)
    return all(type(extent) is type(count) is int and extent % count == 0 for extent, count in pairs)


@lowers(aten._adaptive_avg_pool2d.default, accepts=_divides)
def _adaptive_pool(out: Expected, x: Any, counts: list[int]) -> Any:
    *outer, height, width = x.shape
    return xp.mean(
        xp.reshape(x, (*outer, counts[0], height // counts[0], counts[1], width // counts[1])), (-3, -1)
    )


@lowers(aten._adaptive_avg_pool2d_backward.default, accepts=lambda y, x: _divides(x, y.shape[-2:]))
def _adaptive_pool_gradient(out: Expected, y: Any, x: Any) -> Any:
    height, width = (int(extent // count) for extent, count in zip(x.shape[-2:], y.shape[-2:], strict=True))
    return xp.repeat(xp.repeat(y / (height * width), height, -2), width, -1)
