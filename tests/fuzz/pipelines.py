"""Writes chains of named `lt.compute` stages, for the primitives and the pass that move producers."""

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
    ("n, m - 2", "lt.sum(p[i, j + k] * WEIGHTS[k], axis=k)"),
]
WEIGHTS = "WEIGHTS = np.array([3, -1, 2])"


def random_pipeline(choose, options, side):
    """The source and the calls."""
    lines, count = ["def f(s0):", "k = lt.reduce_axis(3)"], choose.randint(2, 4)
    for stage in range(1, count + 1):
        shape, body = choose.choice(STAGES)
        lines += [
            f"p, (n, m) = s{stage - 1}, s{stage - 1}.shape",
            f"s{stage} = lt.compute(({shape}), lambda i, j: {body}, name='s{stage}')",
        ]
    source = "\n    ".join([*lines, f"return s{count}\n"])
    shapes = [tuple(choose.randint(19, side) for _ in "nm") for _ in range(2 if options["dynamic"] else 1)]
    calls = tuple({"s0": f"array({shape}, 'int64', 'any')"} for shape in shapes)
    return f"{WEIGHTS}\n\n\n" * ("WEIGHTS" in source) + source, calls
