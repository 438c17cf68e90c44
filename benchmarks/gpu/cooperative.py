"""Workloads whose threads must work together: products, scans, sorts, scatters, and odd rows."""

import numpy as np
from ml_dtypes import bfloat16

from benchmarks.workloads.arrays import normal, uniform

# GPT-2's.
VOCABULARY = 50257


def product(a, b):
    return a @ b


def bfloat_product(a, b):
    return (a @ b).astype(a.dtype)


def byte_product(x, weight):
    return np.matmul(x, weight.T, dtype=np.int32)


def half_dense_relu(x, weight, bias):
    return np.maximum(x @ weight.T + bias, 0.0)


def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)


def half_attention(q, k, v):
    return softmax(q @ np.swapaxes(k, -1, -2) * 0.125) @ v


def causal_attention(q, k, v):
    position = np.arange(q.shape[-2])
    return softmax(np.where(position[:, None] >= position, q @ np.swapaxes(k, -1, -2) * 0.125, -np.inf)) @ v


def running_total(x):
    return np.cumsum(x, axis=0)


def row_shares(x):
    return np.cumsum(x, axis=1) / np.sum(x, axis=1, keepdims=True)


def compaction(x):
    return x[x > 0]


def sort(x):
    return np.sort(x, axis=-1)


def histogram(x):
    return np.histogram(x, bins=256, range=(0.0, 1.0))[0]


def embedding_gradient(rows, tokens):
    table = np.zeros((VOCABULARY, rows.shape[1]), rows.dtype)
    np.add.at(table, tokens, rows)
    return table


def bias_relu(x, bias):
    return np.maximum(x + bias, 0.0)


def _bytes(rng):
    return [rng.integers(-128, 128, (4096, 4096), dtype=np.int8) for _ in range(2)]


def _rows_and_tokens(rng):
    return [rng.standard_normal((65536, 768), dtype=np.float32), rng.integers(0, VOCABULARY, 65536)]


_SQUARES = (4096, 4096), (4096, 4096)
_HEADS = normal(*[(8, 16, 2048, 64)] * 3, dtype=np.float16)

WORKLOADS = {
    "half_product": (product, normal(*_SQUARES, dtype=np.float16)),
    "bfloat_product": (bfloat_product, normal(*_SQUARES, dtype=bfloat16)),
    "byte_product": (byte_product, _bytes),
    "single_product": (product, normal(*_SQUARES)),
    "half_dense_relu": (half_dense_relu, normal((16384, 1024), (4096, 1024), 4096, dtype=np.float16)),
    "half_attention": (half_attention, _HEADS),
    "causal_attention": (causal_attention, _HEADS),
    "running_total": (running_total, uniform(1 << 27)),
    "row_shares": (row_shares, uniform((131072, 1000))),
    "compaction": (compaction, normal(1 << 27)),
    "sort": (sort, normal(1 << 25)),
    "sort_rows": (sort, normal((32768, 1000))),
    "histogram": (histogram, uniform(1 << 27)),
    "embedding_gradient": (embedding_gradient, _rows_and_tokens),
    "odd_softmax": (softmax, normal((131072, 1001))),
    "odd_bias_relu": (bias_relu, normal((131072, 1001), 1001)),
}

PRODUCTS = {"half_product", "bfloat_product", "byte_product", "single_product"}
CONTRACTIONS = PRODUCTS | {"half_dense_relu", "half_attention", "causal_attention"}
