"""Many searches of one sorted table, a block of keys at a time.

The least and the greatest key of a block say which part of the table it needs. Where the keys are in order,
or vary smoothly, that part is short, and each of its entries is compared with whole vectors of keys.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from looptc.frontend.tracer.routines import routine

_BLOCK = 64
# To compare a key with this many entries takes as long as to gather those of a binary search.
_MOST_COMPARED = 96


@routine
def search_in_blocks(
    keys: Any,
    size: Any,
    is_passed: Callable[[Any, Any], Any],
    finish: Callable[[Any, Any], Any],
    result: Any,
) -> None:
    """Fills `result` with `finish(keys, counts)`, where each count is that of the entries before its key.

    The table has `size` entries, and `is_passed(at, keys)` says whether those at `at` come before the keys.
    """
    blocks = (len(keys) + _BLOCK - 1) // _BLOCK
    ends, found = np.empty(2 * blocks, keys.dtype), np.zeros(2 * blocks, np.int64)
    for block in range(blocks):
        own = keys[block * _BLOCK : block * _BLOCK + _BLOCK]
        ends[block], ends[blocks + block] = own.min(), own.max()
    bisect(ends, found, size, is_passed)
    for block in range(blocks):
        own, high = keys[block * _BLOCK : block * _BLOCK + _BLOCK], found[blocks + block]
        # A NaN hides the least key.
        low = found[block] * (ends[block] == ends[block])
        counts = np.full(len(own), low)
        if high - low <= _MOST_COMPARED:
            for at in range(low, high):
                counts += is_passed(at, own)
        else:
            bisect(own, counts, high - low, is_passed)
        result[block * _BLOCK : block * _BLOCK + _BLOCK] = finish(own, counts)


@routine
def bisect(keys: Any, counts: Any, left: Any, is_passed: Callable[[Any, Any], Any]) -> Any:
    """Moves each count past those of the next `left` entries that come before its key."""
    left = np.int64(left)
    while left > 0:
        step = (left + 1) >> 1
        counts += step * is_passed(counts + step - 1, keys)
        left -= step
    return counts
