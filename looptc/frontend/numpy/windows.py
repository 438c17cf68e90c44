"""The window functions of signal processing, for lengths that are symbolic or are data."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.tracer.traced import NoGraphForm


def _offsets(length: Any) -> tuple[Any, Any]:
    """Twice each sample's distance from the centre, and that of the last."""
    if operand(length).dtype.kind not in "iu" or operand(length).ndim:
        raise NoGraphForm(explain("the length of a window compiles if it is an integer"))
    last = operand(length).astype(np.float64) - 1
    return 2 * xp.arange(length) - last, xp.maximum(last, 1)


@implements(np.bartlett)
def bartlett(M: Any) -> Any:
    offsets, last = _offsets(M)
    return 1 - abs(offsets) / last


def _cosine_sum(length: Any, constant: float, *weights: float) -> Any:
    offsets, last = _offsets(length)
    waves = (weight * xp.cos(k * np.pi * offsets / last) for k, weight in enumerate(weights, 1))
    return xp.where(xp.equal(length, 1), 1, sum(waves, constant))


@implements(np.hanning)
def hanning(M: Any) -> Any:
    return _cosine_sum(M, 0.5, 0.5)


@implements(np.hamming)
def hamming(M: Any) -> Any:
    return _cosine_sum(M, 0.54, 0.46)


@implements(np.blackman)
def blackman(M: Any) -> Any:
    return _cosine_sum(M, 0.42, 0.5, 0.08)
