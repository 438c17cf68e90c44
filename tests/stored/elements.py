"""What elements-format-1.pickle holds: `samples()`, as a transcript and as objects. Never write it again."""

import numpy as np

import looptc as lt

TABLE = np.array([3.0, 5.0, 7.0])


def samples():
    A, at = lt.tensor(("n",), "float32", "A"), lt.tensor(("m",), "int32")
    (n,), k = A.shape, lt.reduce_axis(3, "k")
    padded = lt.compute(n + 2, lambda i: np.where((i >= 1) & ~(i > n), A[i - 1], 0), name="padded")
    return [A, at], [
        lt.compute(n, lambda i: lt.max(padded[i + k] * TABLE[k], axis=k)),
        lt.compute("m", lambda i: np.round(A[at[i]] / 4, 1) * -i + np.add(i, 1, dtype="float32")),
        lt.compute((), lambda: 1.5),
        A * (1 / n) > 0.5,
        np.split(np.stack([A, -A]), 2)[1].astype("int8"),
    ]
