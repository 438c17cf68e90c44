"""The loop workloads with `prange` on the outermost loops whose iterations are independent.

The loops are otherwise as written. `gauss_seidel` and `edit_distance` have no such loop.
"""

# The benchmark puts Numba's in its place.
prange = range


def gemm(a, b, c):
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def lower_gram(a, c):
    for i in prange(a.shape[0]):
        for j in range(i + 1):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * a[j, k]


def heat(steps, a, b):
    n, m = a.shape
    for _ in range(steps):
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i - 1, j] + a[i + 1, j])
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                a[i, j] = 0.2 * (b[i, j] + b[i, j - 1] + b[i, j + 1] + b[i - 1, j] + b[i + 1, j])


def lu(a):
    n = a.shape[0]
    for i in range(n):
        for j in range(i):
            for k in range(j):
                a[i, j] -= a[i, k] * a[k, j]
            a[i, j] /= a[j, j]
        for j in prange(i, n):
            for k in range(i):
                a[i, j] -= a[i, k] * a[k, j]


def both_products(a, x, y, ax, aty):
    for i in prange(a.shape[0]):
        for j in range(a.shape[1]):
            ax[i] += a[i, j] * x[j]
    for j in prange(a.shape[1]):
        for i in range(a.shape[0]):
            aty[j] += a[i, j] * y[i]


VARIANTS = {function.__name__: function for function in (gemm, lower_gram, heat, lu, both_products)}
