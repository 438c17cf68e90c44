"""The functions of `math` that need a loop. Their ints are Python's, so none wraps."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from looptc.frontend.tracer.routines import routine

# With this many factors, a binomial coefficient and a falling factorial have outgrown 64 bits.
_MOST_CHOSEN, _MOST_ARRANGED = 34, 21
# Partial sums share no bit, and floats span fewer places than this.
_MOST_PARTIALS = 2100


@routine
def combinations(n: int, k: int) -> int:
    """For `n` and `k` of at least 0. No step is larger than the result."""
    chosen, count = max(min(k, n - k), 0), int(k <= n)
    for i in range(1, min(chosen, _MOST_CHOSEN) + 1):
        factor = n - chosen + i
        count = count // i * factor + count % i * factor // i
    return count


@routine
def permutations(n: int, k: int) -> int:
    count = int(k <= n)
    for i in range(min(k, _MOST_ARRANGED)):
        count *= n - i
    return count


@routine
def product(values: Any, start: Any) -> Any:
    for value in values:
        start = start * value
    return start


@routine
def exact_sum(values: Any) -> tuple[Any, Any, Any]:
    """The correctly rounded sum of the finite values, and the sums of the infinite ones and of the NaNs.

    The sum so far is held exactly, as floats of growing size that share no bit (Shewchuk's expansions).
    """
    partials, count, infinite, undefined = np.empty(_MOST_PARTIALS), 0, 0.0, 0.0
    for value in values:
        x = math.copysign(math.fabs(value), value)  # As `float`, which would take a string too.
        if math.isfinite(x):
            kept = 0
            for k in range(count):
                x, error = _two_sum(x, float(partials[k]))
                partials[kept] = error
                kept += error != 0
            partials[kept] = x
            count = min(kept + 1, _MOST_PARTIALS - 1)
        elif math.isinf(x):
            infinite, count = infinite + x, 0
        else:
            undefined, count = x, 0
    total, error = 0.0, 0.0
    while count > 0 and error == 0:
        count -= 1
        total, error = _two_sum(total, float(partials[count]))
    # What is left may break a tie.
    is_beyond = count > 0 and (error > 0) == (partials[count - 1] > 0)
    if is_beyond and total + 2 * error - total == 2 * error:
        total += 2 * error
    return total, infinite, undefined


@routine
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and its error."""
    total = a + b
    return total, b - (total - a) if abs(a) >= abs(b) else a - (total - b)
