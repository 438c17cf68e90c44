"""A blocked transpose.

Sixteen rows of the result go together, eight columns at a time. That reads whole cache lines of `a`, and
turns them over in registers with shuffles, where a single row would gather its elements one by one.
"""

from typing import Any

import looptc as lt

# Both sides of a block fit in L2 and in the TLB, with rows long enough to be prefetched.
BLOCK = 256


@lt.jit
def transpose(a: Any) -> Any:
    return lt.compute(a.shape[::-1], lambda i, j: a[j, i], name="turned")


def apply(s: Any) -> None:
    block_row, block_column, i, j = s.tile(s.loops("turned"), [BLOCK, BLOCK])
    s.unroll(i, jam=16)
    s.vectorize(j, 8)
    s.parallel(block_row)
    s.parallel(block_column)
