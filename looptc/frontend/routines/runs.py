"""Runs of equal elements, whose lengths are data."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.frontend.tracer.operands import up_to
from looptc.frontend.tracer.routines import routine

# A run of numbers is written this many at a time, and the next overwrites the excess. Short runs then take
# one trip whatever their length, so the branch is predicted.
_CHUNK = 8


@routine
def runs_of(values: Any, counts: Any, total: Any) -> Any:
    """`np.repeat(values, counts, axis=0)`, for int64 counts that add up to `total`."""
    chunk = _CHUNK if values.ndim == 1 else 1
    result, start = np.empty((total + chunk, *values.shape[1:]), values.dtype), np.int64(0)
    for i in range(len(counts)):
        place, start = start, start + counts[i]
        while True:
            first = up_to(place, total)
            result[first : first + chunk] = values[i]
            place += chunk
            if place >= start:
                break
    return result[:total]
