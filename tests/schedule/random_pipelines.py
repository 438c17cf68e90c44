"""Seeded random chains of named `lt.compute` stages, on integers, for the primitives that move producers."""

from types import SimpleNamespace

import numpy as np

import looptc as lt

# Each reads the stage `p`, of shape (n, m), and is given with its own shape.
STAGES = [
    ("n - 2, m", "p[i, j] + 2 * p[i + 1, j] - p[i + 2, j]"),
    ("n, m - 1", "p[i, j + 1] - 3 * p[i, j]"),
    ("n - 1, m - 1", "p[i, j + 1] * p[i + 1, j]"),
    ("m, n", "p[j, i] + i"),
    ("n, m", "p[n - 1 - i, j] + p[0, j]"),
    ("n, m", "p[i // 2, j] + p[i, j // 3]"),
    ("n // 2, m", "p[2 * i, j] - p[2 * i + 1, j]"),
    ("n, m", "np.where(i > 0, p[i - 1, j], 5) + p[i, j]"),
    ("n - 2, m", "lt.sum(p[i + k, j] * (k + 1), axis=k)"),
]
# The same source runs on NumPy alone with this in place of `lt`.
EAGER = SimpleNamespace(
    compute=lambda shape, fn, name: np.fromfunction(fn, shape, dtype=np.int64),
    reduce_axis=lambda extent: np.arange(extent)[:, None, None],
    sum=lambda terms, axis: terms.sum(axis=0),
)


def random_pipeline(choose):
    """The function to trace, its NumPy reference, and their source."""
    lines = ["def pipeline(s0):", "k = lt.reduce_axis(3)"]
    count = choose.randint(2, 3)
    for stage in range(1, count + 1):
        shape, body = choose.choice(STAGES)
        lines += [
            f"p, (n, m) = s{stage - 1}, s{stage - 1}.shape",
            f"s{stage} = lt.compute(({shape}), lambda i, j: {body}, name='s{stage}')",
        ]
    source = "\n    ".join([*lines, f"return s{count}"])
    traced, eager = {"np": np, "lt": lt}, {"np": np, "lt": EAGER}
    exec(source, traced)
    exec(source, eager)
    return traced["pipeline"], eager["pipeline"], source
