"""One long dot product, split so that threads and vector lanes each have sums of their own.

The chunks are fixed, so the result has the same bits with any number of threads.
"""

from typing import Any

import looptc as lt

# Long enough to repay a task, and short enough that a lane's running total does not drift.
CHUNK = 16384
# Eight registers of sums keep both FMA units busy.
LANES = 64


@lt.jit
def split_sum(a: Any, b: Any) -> Any:
    k = lt.reduce_axis(a.shape[0])
    return lt.compute((), lambda: lt.sum(a[k] * b[k], axis=k), name="total")


def apply(s: Any) -> None:
    chunk, k = s.split(s.loops("total")[0], CHUNK)
    s.rfactor(chunk)
    s.parallel(chunk)
    s.vectorize(k, LANES)
    # `total` now adds up the chunks' sums, and does it in lanes too.
    s.vectorize(s.loops("total")[0])
