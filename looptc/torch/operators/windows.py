"""The sliding windows that convolutions and pools share, over the axes after the first two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from looptc.frontend.numpy.namespace import xp
from looptc.frontend.tracer.traced import call
from looptc.torch.operators.shapes import padded


@dataclass(frozen=True)
class Slide:
    """Along one axis, window `i` has tap `k` at `i * stride + k * dilation - padding`."""

    taps: int
    stride: int
    padding: int
    dilation: int


def slides(taps: Sequence[int], *others: Sequence[int]) -> list[Slide]:
    """PyTorch lets one number stand for all the axes."""
    return [*map(Slide, taps, *(x if len(x) == len(taps) else list(x) * len(taps) for x in others))]


def windows(x: Any, axes: Sequence[Slide], counts: Sequence[Any], value: Any = 0) -> Any:
    """So many windows along each of the last axes, and then their taps."""
    spans = [(one.taps - 1) * one.dilation + 1 for one in axes]
    ends = zip(axes, spans, counts, x.shape[-len(axes) :], strict=True)
    x = padded(
        x, [(a.padding, (count - 1) * a.stride + span - a.padding - n) for a, span, count, n in ends], value
    )
    every = call(np.lib.stride_tricks.sliding_window_view, x, tuple(spans), tuple(range(-len(axes), 0)))
    return every[
        ..., *(slice(None, None, a.stride) for a in axes), *(slice(None, None, a.dilation) for a in axes)
    ]


def transposed(
    values: Sequence[Any],
    axes: Sequence[Slide],
    shape: Sequence[Any],
    combine: Callable[[list[Any], tuple[slice, ...], tuple[slice, ...]], Any],
    dtype: Any,
) -> Any:
    """An array of `shape`, each element of which is made from the windows that it lies in.

    `values` have an element for each window. The elements that are equal modulo the strides meet the same
    taps, so each such phase is a plain sliding window, and no zero is put between the values. `combine`
    gets those windows of the values, the taps that they meet, and the phase's place in the result.
    """
    result = xp.zeros(shape, dtype)
    extents = shape[-len(axes) :]
    for phases in product(*(range(axis.stride) for axis in axes)):
        parts = [_phase(axis, phase) for axis, phase in zip(axes, phases, strict=True)]
        counts = [
            (n - phase + a.stride - 1) // a.stride for n, phase, a in zip(extents, phases, axes, strict=True)
        ]
        if all(parts) and all(count > 0 for count in counts):
            own, taps = zip(*filter(None, parts), strict=True)
            place = tuple(slice(phase, None, axis.stride) for phase, axis in zip(phases, axes, strict=True))
            result[..., *place] = combine([windows(x, own, counts) for x in values], taps, place)
    return result


def _phase(axis: Slide, phase: int) -> tuple[Slide, slice] | None:
    """How the values slide past the elements `phase, phase + stride, ...`, and the taps, last first."""
    taps = [k for k in range(axis.taps) if (phase + axis.padding - k * axis.dilation) % axis.stride == 0]
    if not taps:
        return None
    step = taps[1] - taps[0] if len(taps) > 1 else axis.stride
    behind = (taps[-1] * axis.dilation - phase - axis.padding) // axis.stride
    own = Slide(len(taps), 1, behind, step * axis.dilation // axis.stride)
    return own, slice(taps[-1], None, -step) if len(taps) > 1 else slice(taps[0], taps[0] + 1)
