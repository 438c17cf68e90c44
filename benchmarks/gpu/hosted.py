"""Workloads whose kernels are so short that the host's work for each launch sets their time."""

import numpy as np

from benchmarks.workloads.arrays import uniform

STEPS = 200
# One sweep more or less, as between float32 and float64, then changes less than the judge allows.
SETTLED = 1e-4


def launch_latency(x, y):
    return x * y + 1.0


def neighbours(u):
    p = np.pad(u, 1)
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]


def time_loop(u):
    for _ in range(STEPS):
        u = 0.25 * neighbours(u)
    return u


def convergence_loop(source):
    u, change = source, source.dtype.type(np.inf)
    while change > SETTLED:
        new = source + 0.2 * neighbours(u)
        u, change = new, np.max(np.abs(new - u))
    return u


WORKLOADS = {
    "launch_latency": (launch_latency, uniform(1024, 1024)),
    "time_loop": (time_loop, uniform((512, 512))),
    "convergence_loop": (convergence_loop, uniform((512, 512))),
}

CONTRACTIONS: set[str] = set()
