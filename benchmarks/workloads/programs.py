"""Ordinary scientific programs, written with no compiler in mind.

They may return values, write to their arguments, call helpers and draw random numbers. CPython is the
reference.
"""

import heapq
import math
import random
from collections import deque
from dataclasses import dataclass

import numpy as np
import scipy.ndimage
import scipy.special


def ising(spins, beta, sweeps, gen):
    n = spins.shape[0]
    for _ in range(sweeps * n * n):
        i, j = (gen.integers(0, n), gen.integers(0, n))
        field = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
        cost = 2 * spins[i, j] * field
        if cost <= 0 or gen.random() < math.exp(-beta * cost):
            spins[i, j] = -spins[i, j]
    return spins.mean()


def asian_option(spot, strike, rate, vol, steps, paths):
    dt = 1.0 / steps
    price, total = (np.full(paths, spot), np.zeros(paths))
    for _ in range(steps):
        price = price * np.exp(
            (rate - vol**2 / 2) * dt + vol * math.sqrt(dt) * np.random.standard_normal(paths)
        )
        total += price
    return math.exp(-rate) * np.maximum(total / steps - strike, 0).mean()


def kalman(zs, f, h, q, r):
    x, p, loglik = (np.zeros(len(f)), np.eye(len(f)), 0.0)
    for z in zs:
        x, p = (f @ x, f @ p @ f.T + q)
        s, miss = (h @ p @ h.T + r, z - h @ x)
        s_inv = np.linalg.inv(s)
        gain = p @ h.T @ s_inv
        x, p = (x + gain @ miss, p - gain @ h @ p)
        loglik -= 0.5 * (miss @ s_inv @ miss + np.linalg.slogdet(s)[1])
    return (x, loglik)


def split_step(psi, potential, dt, steps):
    k = 2 * np.pi * np.fft.fftfreq(len(psi), 0.05)
    for _ in range(steps):
        psi = psi * np.exp(-1j * dt * (potential + abs(psi) ** 2))
        psi = np.fft.ifft(np.exp(-0.5j * dt * k**2) * np.fft.fft(psi))
    return psi


def hampel(x, half):
    out = x.copy()
    for i in range(half, len(x) - half):
        window = x[i - half : i + half + 1]
        middle = np.median(window)
        if abs(x[i] - middle) > 4.4 * np.median(np.abs(window - middle)):
            out[i] = middle
    return out


def class_entropy(labels):
    _, counts = np.unique(labels, return_counts=True)
    p = counts / counts.sum()
    return -(p * np.log2(p)).sum()


def spike_times(current, dt):
    v, times = (0.0, [])
    for i in range(len(current)):
        v += dt * (current[i] - v)
        if v > 1.0:
            times.append(i * dt)
            v = 0.0
    return np.array(times)


def diffusion_history(u, steps):
    energy = []
    for step in range(steps):
        u = u + 0.2 * (np.roll(u, 1) - 2 * u + np.roll(u, -1))
        energy.append((u * u).sum())
        if step % 100 == 0:
            print("step", step, energy[-1])
    return (u, np.array(energy))


def dijkstra(indptr, targets, lengths):
    dist = np.full(len(indptr) - 1, np.inf)
    dist[0] = 0.0
    heap = [(0.0, 0)]
    while heap:
        d, node = heapq.heappop(heap)
        if d > dist[node]:
            continue
        for e in range(indptr[node], indptr[node + 1]):
            if d + lengths[e] < dist[targets[e]]:
                dist[targets[e]] = d + lengths[e]
                heapq.heappush(heap, (d + lengths[e], targets[e]))
    return dist


def _simpson(a, b, fa, fm, fb, tol):
    m = (a + b) / 2
    fl, fr = (math.sin(((a + m) / 2) ** 2), math.sin(((m + b) / 2) ** 2))
    whole = (b - a) / 6 * (fa + 4 * fm + fb)
    halves = (b - a) / 12 * (fa + 4 * fl + 2 * fm + 4 * fr + fb)
    if abs(whole - halves) < tol:
        return halves
    return _simpson(a, m, fa, fl, fm, tol / 2) + _simpson(m, b, fm, fr, fb, tol / 2)


def fresnel(ends):
    out = np.empty_like(ends)
    for i, b in enumerate(ends):
        out[i] = _simpson(0.0, b, 0.0, math.sin(b * b / 4), math.sin(b * b), 1e-08)
    return out


def negbin_loglik(counts, mean, size):
    total = -scipy.special.gammaln(counts + 1.0).sum()
    for i in range(len(counts)):
        p = size / (size + mean[i])
        total += (
            math.lgamma(counts[i] + size)
            - math.lgamma(size)
            + size * math.log(p)
            + counts[i] * math.log1p(-p)
        )
    return total


def pairwise_comprehension(points):
    n = len(points)
    return np.array([[np.abs(points[i] - points[j]).sum() for j in range(n)] for i in range(n)])


def _cell(value, lo, hi, n):
    if value < lo or value >= hi:
        return None
    return int(n * (value - lo) / (hi - lo))


def deposit(positions, n):
    grid = np.zeros(n)
    for value in positions:
        cell = _cell(value, 0.0, 1.0, n)
        if cell is not None:
            grid[cell] += 1
    return grid


def drift(particles, dt):
    for i in range(len(particles)):
        particles[i]["x"] += dt * particles[i]["v"]
    return particles["x"].mean()


def solve_3x3(stiffness, loads):
    return np.linalg.solve(stiffness, loads[..., None])[..., 0]


def planarity(patches):
    centred = patches - patches.mean(axis=1, keepdims=True)
    spread = np.linalg.eigvalsh(centred.transpose(0, 2, 1) @ centred)
    return (spread[:, 1] - spread[:, 0]) / spread[:, 2]


def gaussian_process(x, y, queries):
    covariance = np.exp(-0.5 * (x[:, None] - x[None, :]) ** 2) + 0.5 * np.eye(len(x))
    weights = np.linalg.solve(covariance, y)
    log_det = 2 * np.log(np.diag(np.linalg.cholesky(covariance))).sum()
    return np.exp(-0.5 * (queries[:, None] - x[None, :]) ** 2) @ weights, -0.5 * (y @ weights + log_det)


def robot_arm(goals):
    angles = np.empty_like(goals)
    for i in range(len(goals)):
        q = np.array([0.3, 1.2])
        for _ in range(20):
            c1, s1, c2, s2 = np.cos(q[0]), np.sin(q[0]), np.cos(q[0] + q[1]), np.sin(q[0] + q[1])
            miss = goals[i] - np.array([c1 + c2, s1 + s2])
            if np.linalg.norm(miss) < 1e-10:
                break
            q = q + np.linalg.solve(np.array([[-s1 - s2, -s2], [c1 + c2, c2]]), miss)
        angles[i] = q
    return angles


def rolling_regression(factors, returns, window):
    betas = np.zeros((len(returns) - window, factors.shape[1]))
    for t in range(len(betas)):
        betas[t] = np.linalg.lstsq(factors[t : t + window], returns[t : t + window], rcond=1e-12)[0]
    return betas


def welch(signal, length):
    window, power = np.hanning(length), np.zeros(length // 2 + 1)
    starts = range(0, len(signal) - length + 1, length // 2)
    for start in starts:
        segment = signal[start : start + length]
        power += np.abs(np.fft.rfft((segment - segment.mean()) * window)) ** 2
    return power / len(starts)


def poisson_solver(density):
    n = len(density)
    k2 = np.fft.fftfreq(n)[:, None] ** 2 + np.fft.rfftfreq(n)[None, :] ** 2
    k2[0, 0] = np.inf
    return np.fft.irfft2(-np.fft.rfft2(density) / k2)


def black_scholes(spot, strike, years, rate, vol):
    d1 = (np.log(spot / strike) + (rate + vol**2 / 2) * years) / (vol * np.sqrt(years))
    d2 = d1 - vol * np.sqrt(years)
    return spot * scipy.special.ndtr(d1) - strike * np.exp(-rate * years) * scipy.special.ndtr(d2)


def airy_disc(x, y):
    r = np.hypot(x[:, None], y[None, :])
    return (2 * scipy.special.j1(r) / r) ** 2


def bezier(control, ts):
    n, curve = len(control) - 1, np.zeros((len(ts), 2))
    for i, t in enumerate(ts):
        for k in range(n + 1):
            curve[i] += math.comb(n, k) * t**k * (1 - t) ** (n - k) * control[k]
    return curve


def median_filter(image):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, mode="edge"), (3, 3))
    return np.median(windows, axis=(-2, -1))


def spearman(x, y):
    gaps = np.argsort(np.argsort(x)) - np.argsort(np.argsort(y))
    return 1 - 6 * (gaps**2).sum() / (len(x) * (len(x) ** 2 - 1))


def nearest_neighbours(points, values, queries, k):
    out = np.empty(len(queries))
    for i in range(len(queries)):
        distances = ((points - queries[i]) ** 2).sum(axis=1)
        out[i] = values[np.argpartition(distances, k)[:k]].mean()
    return out


def sigma_clip(x):
    for _ in range(5):
        x = x[np.abs(x - x.mean()) < 3 * x.std()]
    return x.mean(), x.std(), len(x)


def run_lengths(x):
    starts = np.nonzero(x[1:] != x[:-1])[0] + 1
    return x[starts[:-1]], np.diff(starts)


def bootstrap(x, rounds, gen):
    means = np.empty(rounds)
    for i in range(rounds):
        means[i] = x[gen.integers(0, len(x), len(x))].mean()
    return np.percentile(means, 2.5), np.percentile(means, 97.5)


def metropolis(steps):
    x, chain = 0.0, np.empty(steps)
    for i in range(steps):
        proposal = x + random.uniform(-1.0, 1.0)
        if random.random() < math.exp(min(0.0, (x * x - 1) ** 2 - (proposal * proposal - 1) ** 2)):
            x = proposal
        chain[i] = x
    return chain


def maze_distances(walls):
    n, m = walls.shape
    steps = np.full((n, m), -1)
    steps[0, 0] = 0
    queue = deque([(0, 0)])
    while queue:
        i, j = queue.popleft()
        for a, b in ((i + 1, j), (i - 1, j), (i, j + 1), (i, j - 1)):
            if 0 <= a < n and 0 <= b < m and not walls[a, b] and steps[a, b] < 0:
                steps[a, b] = steps[i, j] + 1
                queue.append((a, b))
    return steps


def commonest_pair(tokens):
    counts = {}
    for i in range(len(tokens) - 1):
        pair = (tokens[i], tokens[i + 1])
        if pair in counts:
            counts[pair] += 1
        else:
            counts[pair] = 1
    best, most = (tokens[0], tokens[1]), 0
    for pair, count in counts.items():
        if count > most:
            best, most = pair, count
    return best, most, len(counts)


def sites_visited(moves):
    x, y, seen = 0, 0, {(0, 0)}
    for move in moves:
        if move < 2:
            x += 1 if move == 0 else -1
        else:
            y += 1 if move == 2 else -1
        seen.add((x, y))
    return len(seen)


def _place(columns, row):
    if row == len(columns):
        return 1
    found = 0
    for column in range(len(columns)):
        for above in range(row):
            if columns[above] == column or abs(columns[above] - column) == row - above:
                break
        else:
            columns[row] = column
            found += _place(columns, row + 1)
    return found


def queens(n):
    return _place(np.zeros(n, np.int64), 0)


def _hailstones(n):
    while n != 1:
        yield n
        n = n // 2 if n % 2 == 0 else 3 * n + 1


def highest_hailstone(limit):
    highest = 1
    for start in range(2, limit):
        for value in _hailstones(start):
            highest = max(highest, value)
    return highest


def inversions(x):
    return sum(1 for i in range(len(x)) for j in range(i) if x[j] > x[i])


def daily_totals(times, amounts, first, days):
    totals = np.zeros(days)
    for i in range(len(times)):
        totals[int((times[i] - first) / np.timedelta64(1, "D"))] += amounts[i]
    return totals


@dataclass
class Chain:
    position: np.ndarray
    velocity: np.ndarray
    stiffness: float


def spring_chain(chain, dt, steps):
    x, v = chain.position, chain.velocity
    for _ in range(steps):
        v[1:-1] += dt * chain.stiffness * (x[2:] - 2 * x[1:-1] + x[:-2])
        x += dt * v
    return 0.5 * (v**2).sum()


def centroid(image):
    row, column = 0.0, 0.0
    for (i, j), value in np.ndenumerate(image):
        row += i * value
        column += j * value
    return row / image.sum(), column / image.sum()


def look_up(image, table):
    out = np.ndarray(image.size)
    for k in range(image.size):
        out[k] = table[image.flat[k]]
    out.shape = image.shape
    return out


def _particles(rng, n):
    particles = np.zeros(n, [("x", float), ("v", float)])
    particles["v"] = rng.random(n)
    return [particles, 0.1]


def _tracking(rng, n):
    motion = np.eye(4) + 0.1 * np.eye(4, k=2)
    return [rng.standard_normal((n, 2)), motion, np.eye(2, 4), 0.01 * np.eye(4), np.eye(2)]


def _wave_packet(rng, n):
    x = np.linspace(-6, 6, 256)
    return [np.exp(-(x**2)) + 0j, x**2, 0.001, n]


def _sales(rng, n):
    first = np.datetime64("2024-01-01T00:00:00")
    return [first + rng.integers(0, 365 * 86400, n).astype("m8[s]"), rng.random(n), first, 365]


def _maze(rng, n):
    walls = rng.random((n, n)) < 0.25
    walls[0] = False
    return [walls]


# For each topic: the function, the size to time, and the maker of the arguments at a size.
TOPICS = {
    "linear algebra": [
        (kalman, 500, _tracking),
        (solve_3x3, 50_000, lambda rng, n: [rng.random((n, 3, 3)) + 2 * np.eye(3), rng.random((n, 3))]),
        (planarity, 10_000, lambda rng, n: [rng.random((n, 12, 3))]),
        (
            gaussian_process,
            300,
            lambda rng, n: [rng.random(n) * 30, rng.random(n), np.linspace(0, 30, 4 * n)],
        ),
        (robot_arm, 1000, lambda rng, n: [rng.uniform(0.7, 1.2, (n, 2))]),
        (
            rolling_regression,
            1000,
            lambda rng, n: [rng.normal(size=(n + 60, 3)), rng.normal(size=n + 60), 60],
        ),
    ],
    "FFT, special": [
        (split_step, 200, _wave_packet),
        (negbin_loglik, 5000, lambda rng, n: [rng.poisson(4, n), rng.random(n) + 3.5, 2.5]),
        (welch, 1000, lambda rng, n: [rng.normal(size=128 * n), 256]),
        (poisson_solver, 256, lambda rng, n: [rng.normal(size=(2 * n, 2 * n))]),
        (
            black_scholes,
            200_000,
            lambda rng, n: [*rng.uniform(50, 150, (2, n)), rng.random(n) + 0.1, 0.03, 0.2],
        ),
        (airy_disc, 400, lambda rng, n: [np.linspace(0.01, 20, n), np.linspace(0.01, 20, n)]),
        (bezier, 2000, lambda rng, n: [rng.random((10, 2)), np.linspace(0, 1, n)]),
    ],
    "order": [
        (hampel, 2000, lambda rng, n: [rng.standard_cauchy(n), 5]),
        (class_entropy, 10_000, lambda rng, n: [rng.integers(-5, 50, n)]),
        (median_filter, 512, lambda rng, n: [rng.random((n, n))]),
        (spearman, 50_000, lambda rng, n: [x := rng.random(n), x + rng.random(n)]),
        (
            nearest_neighbours,
            200,
            lambda rng, n: [rng.random((2000, 3)), rng.random(2000), rng.random((n, 3)), 5],
        ),
    ],
    "sizes from data": [
        (sigma_clip, 200_000, lambda rng, n: [rng.standard_t(2, n) + 10]),
        (run_lengths, 1_000_000, lambda rng, n: [rng.integers(0, 3, n)]),
    ],
    "random numbers": [
        (ising, 32, lambda rng, n: [np.ones((n, n), np.int64), 0.5, 10, rng]),
        (asian_option, 20_000, lambda rng, n: [100.0, 100.0, 0.03, 0.2, 50, n]),
        (bootstrap, 1000, lambda rng, n: [rng.random(500), n, rng]),
        (metropolis, 100_000, lambda rng, n: [n]),
    ],
    "containers": [
        (spike_times, 1000, lambda rng, n: [rng.random(20 * n) * 3, 0.01]),
        (diffusion_history, 200, lambda rng, n: [rng.random(1000), n]),
        (
            dijkstra,
            1000,
            lambda rng, n: [np.arange(0, 5 * n + 1, 5), rng.integers(0, n, 5 * n), rng.random(5 * n)],
        ),
        (maze_distances, 200, _maze),
        (commonest_pair, 100_000, lambda rng, n: [rng.zipf(1.5, n) % 1000]),
        (sites_visited, 100_000, lambda rng, n: [rng.integers(0, 4, n)]),
    ],
    "Python": [
        (fresnel, 20, lambda rng, n: [np.linspace(0.5, 3, n)]),
        (pairwise_comprehension, 150, lambda rng, n: [rng.random((n, 3))]),
        (deposit, 10_000, lambda rng, n: [rng.normal(0.5, 0.3, n), 32]),
        (queens, 8, lambda rng, n: [min(n, 8)]),
        (highest_hailstone, 5000, lambda rng, n: [n]),
        (inversions, 1000, lambda rng, n: [rng.random(n)]),
    ],
    "data": [
        (drift, 1000, _particles),
        (daily_totals, 50_000, _sales),
        (spring_chain, 1000, lambda rng, n: [Chain(rng.random(500), np.zeros(500), 4.0), 0.01, n]),
    ],
    "older idioms": [
        (centroid, 400, lambda rng, n: [rng.random((n, n))]),
        (
            look_up,
            400,
            lambda rng, n: [rng.integers(0, 256, (n, n), np.uint8), np.linspace(0, 1, 256) ** 2.2],
        ),
    ],
}

WORKLOADS = {row[0].__name__: (row[0], row[2]) for rows in TOPICS.values() for row in rows}
SIZES = {row[0].__name__: row[1] for rows in TOPICS.values() for row in rows}

# What a user could call in place of a program.
IN_SCIPY = {"median_filter": lambda image: scipy.ndimage.median_filter(image, 3, mode="nearest")}
