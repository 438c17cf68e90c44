"""A separable 3x3 blur, whose first pass never leaves the registers.

Inlining alone would work out each row of `across` three times. Four output rows that go together share
six such rows, so the excess is only a half. For a taller filter, `compute_at` the row loop and `store_at`
a strip of rows keep a ring of rows in cache instead.
"""

from typing import Any

import looptc as lt

ROWS_TOGETHER = 4


@lt.jit
def blur(image: Any) -> Any:
    height, width = image.shape
    across = lt.compute(
        (height, width - 2), lambda y, x: image[y, x] + image[y, x + 1] + image[y, x + 2], name="across"
    )
    return lt.compute(
        (height - 2, width - 2),
        lambda y, x: (across[y, x] + across[y + 1, x] + across[y + 2, x]) * (1 / 9),
        name="down",
    )


def apply(s: Any) -> None:
    y, x = s.loops("down")
    s.inline("across")
    s.unroll(y, jam=ROWS_TOGETHER)
    s.vectorize(x, 16)
    s.parallel(y)
