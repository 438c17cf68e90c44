"""Small programs of the kinds that a loop compiler can make slower than NumPy or serial Numba does.

CPython is the reference.
"""

import math

import numpy as np


def write_one_row(cache, row, at):
    """Only a row of `cache` is written, so the rest must not be copied."""
    cache[:, at] = row


def vector_through_layers(x, weights):
    """Fusing the two products would make the first read `up` down its columns."""
    for up, down in weights:
        x = x + np.maximum(x @ up, 0) @ down
    return x


def clamped_blur(x):
    """Only at the edges does a clamp change its subscript."""
    n, m = x.shape
    out = np.zeros_like(x)
    for i in range(n):
        for j in range(m):
            for a in (-1, 0, 1):
                for b in (-1, 0, 1):
                    out[i, j] += x[min(max(i + a, 0), n - 1), min(max(j + b, 0), m - 1)]
    return out


def odometer(rows, m):
    """A short inner loop of run-time length."""
    out, digits = np.empty((rows, m), np.int64), np.zeros(m, np.int64)
    for i in range(rows):
        digits[i % m] += 1
        for j in range(m):
            out[i, j] = digits[j]
    return out


def hold_last_value(x, patience, out):
    """A branchy recurrence."""
    last, left = np.nan, patience
    for i in range(len(x)):
        if np.isnan(x[i]):
            left -= 1
            if left < 0:
                last = np.nan
        else:
            last, left = x[i], patience
        out[i] = last


def pair_energy(p):
    """A triangular sum with constant powers."""
    e = 0.0
    for i in range(len(p)):
        for j in range(i + 1, len(p)):
            r = ((p[i, 0] - p[j, 0]) ** 2 + (p[i, 1] - p[j, 1]) ** 2 + (p[i, 2] - p[j, 2]) ** 2) ** 0.5
            e += (1 / r) ** 6
    return e


def patches(x, k, step):
    """The sizes come through a float, and the subscripts are arrays."""
    rim = math.floor(k / 2)
    side = int((28 + 2 * rim - k) / step + 1)
    plane = np.repeat(np.arange(8), k * k)[:, None]
    rows = np.tile(np.repeat(np.arange(k), k), 8)[:, None] + step * np.repeat(np.arange(side), side)
    cols = np.tile(np.arange(k), 8 * k)[:, None] + step * np.tile(np.arange(side), side)
    wide = np.pad(x, ((0, 0), (0, 0), (rim, rim), (rim, rim)))
    return wide[:, plane, rows, cols].transpose(1, 2, 0).reshape(8 * k * k, -1)


def keep_smaller(x, at, value):
    """NumPy scalars in and a Python int out."""
    if value < x[at]:
        x[at] = value
        return 1
    return 0


def wrapped_life(grid):
    n, m = grid.shape
    out = np.empty_like(grid)
    for i in range(n):
        for j in range(m):
            alive = -grid[i, j]
            for a in range(-1, 2):
                for b in range(-1, 2):
                    alive += grid[(i + a) % n, (j + b) % m]
            out[i, j] = 1 if alive == 3 or (alive == 2 and grid[i, j] == 1) else 0
    return out


def periodic_advection(u, steps):
    n = len(u)
    for _ in range(steps):
        new = np.empty_like(u)
        for i in range(n):
            new[i] = u[i] - 0.2 * (u[(i + 1) % n] - u[i - 1])
        u = new
    return u


def clamped_filter(x, taps):
    n, half = len(x), len(taps) // 2
    out = np.zeros_like(x)
    for i in range(n):
        for k in range(len(taps)):
            out[i] += taps[k] * x[min(max(i + k - half, 0), n - 1)]
    return out


def warp(image, dy, dx):
    n, m = image.shape
    rows = np.clip(np.arange(n)[:, None] + dy, 0, n - 1).astype(np.int64)
    cols = np.clip(np.arange(m) + dx, 0, m - 1).astype(np.int64)
    return 0.5 * (image[rows, cols] + image[rows, np.minimum(cols + 1, m - 1)])


def escape_times(c, steps):
    z, count = np.zeros_like(c), np.zeros(c.shape, np.int64)
    for _ in range(steps):
        inside = np.abs(z) < 2
        z[inside] = z[inside] ** 2 + c[inside]
        count[inside] += 1
    return count


def class_means(x, labels, classes):
    out = np.empty(classes)
    for k in range(classes):
        out[k] = x[labels == k].mean()
    return out


def cluster_centres(points, labels, classes):
    out = np.empty((classes, points.shape[1]))
    for k in range(classes):
        out[k] = points[labels == k].sum(axis=0)
    return out


def gram(a):
    return a.T @ a


def row_gram(a):
    return a @ a.T


def covariance_by_rows(data):
    m = data.shape[1]
    out = np.zeros((m, m))
    for i in range(m):
        out[i, i:] = data[:, i] @ data[:, i:]
        out[i:, i] = out[i, i:]
    return out


def cavity_pressure(p, b, steps):
    for _ in range(steps):
        old = p.copy()
        p[1:-1, 1:-1] = (
            0.25 * (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1]) - b[1:-1, 1:-1]
        )
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0


def string_wave(u, steps):
    before = u.copy()
    for _ in range(steps):
        after = np.zeros_like(u)
        after[1:-1] = 2 * u[1:-1] - before[1:-1] + 0.5 * (u[2:] - 2 * u[1:-1] + u[:-2])
        before, u = u, after
    return u


def smooth_rows(image):
    out = np.empty_like(image)
    out[:, 0] = image[:, 0]
    for j in range(1, image.shape[1]):
        out[:, j] = 0.25 * image[:, j] + 0.75 * out[:, j - 1]
    return out


def smooth_rows_in_loops(image):
    out = np.empty_like(image)
    for i in range(image.shape[0]):
        out[i, 0] = image[i, 0]
        for j in range(1, image.shape[1]):
            out[i, j] = 0.25 * image[i, j] + 0.75 * out[i, j - 1]
    return out


def integral_image(image):
    return image.cumsum(axis=0).cumsum(axis=1)


def grey_levels(image):
    counts = np.zeros(256, np.int64)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            counts[image[i, j]] += 1
    return counts


def binned(x):
    return np.histogram(x, 64, (-3.0, 3.0))[0]


def grouped_sums(groups, x):
    return np.bincount(groups, x, 100)


def grouped_rows(groups, x):
    out = np.zeros((100, x.shape[1]))
    for i in range(len(groups)):
        out[groups[i]] += x[i]
    return out


def one_hot(labels, classes):
    out = np.zeros((len(labels), classes), np.float32)
    out[np.arange(len(labels)), labels] = 1
    return out


def resample(at, xs, ys):
    return np.interp(at, xs, ys)


def highest_known(x):
    return np.fmax.reduce(x, axis=1)


def _singles(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def _layers(rng, n):
    weights = [(0.03 * _singles(rng, n, 4 * n), 0.03 * _singles(rng, 4 * n, n)) for _ in range(8)]
    return [_singles(rng, n), weights]


def _plane(rng, n):
    return [np.linspace(-2, 1, n) + 1j * np.linspace(-1.2, 1.2, n)[:, None], 30]


TOPICS = {
    "calls": [
        (write_one_row, 4096, lambda rng, n: [_singles(rng, 32, n, 128), _singles(rng, 32, 128), 10]),
        (keep_smaller, 8, lambda rng, n: [np.ones(n, np.float32), np.int32(3), np.float32(0.5)]),
    ],
    "scalar code": [
        (odometer, 50_000, lambda rng, n: [n, 5]),
        (
            hold_last_value,
            200_000,
            lambda rng, n: [np.where(rng.random(n) < 0.1, np.nan, 1.0), 3, np.zeros(n)],
        ),
        (pair_energy, 600, lambda rng, n: [rng.standard_normal((n, 3))]),
    ],
    "products": [
        (vector_through_layers, 384, _layers),
        (gram, 500, lambda rng, n: [rng.random((2 * n, n))]),
        (row_gram, 1000, lambda rng, n: [rng.random((n, n // 2))]),
        (covariance_by_rows, 500, lambda rng, n: [rng.random((n + 100, n))]),
    ],
    "subscripts": [
        (clamped_blur, 512, lambda rng, n: [_singles(rng, n, n)]),
        (clamped_filter, 200_000, lambda rng, n: [rng.random(n), rng.random(15)]),
        (wrapped_life, 500, lambda rng, n: [rng.integers(0, 2, (n, n))]),
        (periodic_advection, 2000, lambda rng, n: [rng.random(n), 200]),
        (patches, 16, lambda rng, n: [rng.standard_normal((n, 8, 28, 28)), 3, 1]),
        (warp, 700, lambda rng, n: [rng.random((n, n)), *rng.normal(0, 2, (2, n, n))]),
    ],
    "masks": [
        (escape_times, 200, _plane),
        (class_means, 100_000, lambda rng, n: [rng.random(n), rng.permutation(n) % 10, 10]),
        (cluster_centres, 20_000, lambda rng, n: [rng.random((n, 16)), rng.integers(0, 10, n), 10]),
    ],
    "time loops": [
        (cavity_pressure, 64, lambda rng, n: [rng.random((n, n)), rng.random((n, n)), 500]),
        (string_wave, 1000, lambda rng, n: [rng.random(n), 1000]),
    ],
    "recurrences": [
        (smooth_rows, 1000, lambda rng, n: [rng.random((n, n))]),
        (smooth_rows_in_loops, 1000, lambda rng, n: [rng.random((n, n))]),
        (integral_image, 1000, lambda rng, n: [rng.random((n, n))]),
    ],
    "scatters": [
        (grey_levels, 1000, lambda rng, n: [rng.integers(0, 256, (n, n), np.uint8)]),
        (binned, 500_000, lambda rng, n: [rng.standard_normal(n)]),
        (grouped_sums, 500_000, lambda rng, n: [rng.integers(0, 100, n), rng.random(n)]),
        (grouped_rows, 50_000, lambda rng, n: [rng.integers(0, 100, n), rng.random((n, 16))]),
        (one_hot, 50_000, lambda rng, n: [rng.integers(0, 20, n), 20]),
    ],
    "searches": [
        (
            resample,
            200_000,
            lambda rng, n: [np.linspace(0, 1, n), np.sort(rng.random(n // 10 + 2)), rng.random(n // 10 + 2)],
        ),
        (
            highest_known,
            1000,
            lambda rng, n: [np.where(rng.random((n, n)) < 0.1, np.nan, rng.random((n, n)))],
        ),
    ],
}

WORKLOADS = {row[0].__name__: (row[0], row[2]) for rows in TOPICS.values() for row in rows}
SIZES = {row[0].__name__: row[1] for rows in TOPICS.values() for row in rows}
IN_SCIPY = {}
