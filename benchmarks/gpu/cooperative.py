"""Workloads whose threads must work together: scans, scatters, and products on tensor cores."""

import numpy as np

from benchmarks.workloads.arrays import normal, uniform


def running_total(x):
    return np.cumsum(x, axis=0)


def row_shares(x):
    return np.cumsum(x, axis=1) / np.sum(x, axis=1, keepdims=True)


def histogram(x):
    return np.histogram(x, bins=256, range=(0.0, 1.0))[0]


def half_product(a, b):
    return a @ b


def half_dense_relu(x, weight, bias):
    return np.maximum(x @ weight.T + bias, 0.0)


def single_product(a, b):
    return a @ b


def half_attention(q, k, v):
    scores = q @ np.swapaxes(k, -1, -2) * 0.125
    e = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return (e / np.sum(e, axis=-1, keepdims=True)) @ v


WORKLOADS = {
    "running_total": (running_total, uniform(1 << 27)),
    "row_shares": (row_shares, uniform((131072, 1000))),
    "histogram": (histogram, uniform(1 << 27)),
    "half_product": (half_product, normal((4096, 4096), (4096, 4096), dtype=np.float16)),
    "half_dense_relu": (half_dense_relu, normal((16384, 1024), (4096, 1024), 4096, dtype=np.float16)),
    "single_product": (single_product, normal((4096, 4096), (4096, 4096))),
    "half_attention": (half_attention, normal(*[(8, 16, 2048, 64)] * 3, dtype=np.float16)),
}

CONTRACTIONS = {"half_product", "half_dense_relu", "single_product", "half_attention"}
