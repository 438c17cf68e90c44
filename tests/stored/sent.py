"""Wrote sent-format-1.pickle: samples sent by cloudpickle, with their answers. Never write it again."""

import functools
import pickle
import sys

import cloudpickle
import numpy as np

import looptc as lt
from looptc import ShapeError, compute, fori_loop, jit, kernel

X = np.arange(1.0, 13.0).reshape(3, 4)
TABLE = np.array([3.0, 5.0, 7.0, 11.0])

A, B = lt.tensor(("n", 4), "float64", "A"), lt.tensor(("m", 4), "float64")
n, k, q = A.shape[0], lt.reduce_axis(4, "k"), lt.reduce_axis(A.shape[0])
SIZE, TERM = n // 2 + n % 2, np.maximum(A[0, k], 2) * k
PRODUCT = lt.compute((n, "m"), lambda i, j: lt.sum(A[i, k] * B[j, k], axis=k), name="C")
TENSORS = [
    PRODUCT,
    lt.compute(SIZE, lambda i: lt.prod(A[2 * i, k] / TABLE[k], axis=k) - lt.min(A[i, k], axis=k)),
    lt.compute(n * 4, lambda f: A[divmod(f, 4)] ** 2 % 5 + (-f) ** 2 + abs(1 - f) // 2),
    lt.compute(n, lambda i: np.clip(A[np.clip(i - 1, 0, n - 1), -1], 5, None).astype("int32") << 1 ^ 3),
    lt.compute(n, lambda i: np.where((i == 0) | (i != n - 1) & (A[i, 0] <= 5), np.float32(A[i, 1]), 1 / n)),
    lt.compute(4, lambda j: np.real((A[0, j] * (1 + 2j)).conj()) + (A[1, j] * 1j).imag),
    lt.max(A[q, k] * A.sum(), axis=(q, k)),
    lt.sum(TERM, axis=k),
    np.tanh(PRODUCT / 100).sum(axis=0, keepdims=True).T @ np.ones((1, 2)),
    np.concatenate([A[::-1, None, 1:], B[:, None, :3]]).reshape(-1) != 6,
    np.einsum("ik,jk->ij", A, B) >= 2 - A[:, :1] ** 2,
    np.divmod(A + B[:1], 5)[1].max(axis=1) * n,
]


def uses_globals(x, y):
    return lt.lower([A, B], [*TENSORS, lt.compute(SIZE, lambda i: lt.sum(TERM * i, axis=k))]).compile()(x, y)


def uses_imports(x):
    try:
        return jit(lambda x: compute(3, lambda i: lt.sum(x[i, k], axis=k)))(x)
    except ShapeError:
        return None


@kernel
def prefix(x, start=0.5):
    for i in range(len(x)):
        for j in range(1, x.shape[1]):
            x[i, j] += x[i, j - 1] if j > 1 else start
    return x


@jit(dynamic=True)
def controlled(x):
    x = fori_loop(0, 3, lambda i, x: x + i * TABLE, x)
    x = lt.cond(x.sum() > 0, lambda x: x, lambda x: -x, x)
    return lt.while_loop(lambda x: x.max() > 2, lambda x: x / 2, x)


def scheduled(program):
    s = program.schedule()
    i, j, k = s.loops("C")
    s.vectorize(s.split(j, 2)[1], 2)
    s.unroll(k)
    s.parallel(i)
    return s.compile()


def samples():
    product, pair = lt.lower([A, B], PRODUCT), (X, X[:2])
    softmax = jit(lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True))
    controlled(X)
    return {
        "tensors": (lt.lower([A, B], TENSORS).compile(), pair),
        "program": (functools.partial(lambda program, *x: program.compile()(*x), product), pair),
        "schedule": (scheduled(product), pair),
        "automatic schedule": (softmax.lower(X).auto_schedule().compile(), (X,)),
        "simulated": (lt.lower([A, B], PRODUCT, "cuda-sim").auto_schedule().compile(), pair),
        "globals": (uses_globals, pair),
        "imports": (uses_imports, (X,)),
        "kernel": (prefix, (X,)),
        "control": (controlled, (X,)),
        "variant": (controlled.variants[0], (X,)),
        "decorator": (functools.partial(lambda jit, x: jit(np.negative)(x), jit(strict_fp=True)), (X,)),
    }


if __name__ == "__main__":
    stored = {
        name: (cloudpickle.dumps(function), arguments, function(*map(np.copy, arguments)))
        for name, (function, arguments) in samples().items()
    }
    sys.stdout.buffer.write(pickle.dumps(stored))
