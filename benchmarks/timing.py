"""Times one call, for one round."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

# The first part of a round is not counted. It refills the caches, and outlasts the spinning threads of the
# engine that ran before.
WARM_UP_SHARE = 0.4
FEWEST_CALLS = 3


def round_seconds(call: Callable[[], object], seconds: float) -> float:
    """The median time of a call, over a round of about `seconds`."""
    _repeat(call, seconds * WARM_UP_SHARE, 1)
    return statistics.median(_repeat(call, seconds * (1 - WARM_UP_SHARE), FEWEST_CALLS))


def _repeat(call: Callable[[], object], seconds: float, fewest: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < fewest or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
