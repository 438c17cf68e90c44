"""Sums that depend on a row's maximum, taken in one pass with it, and attention in one kernel."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo
from numpy.testing import assert_allclose

import looptc as lt
from benchmarks.workloads.arrays import attention
from tests.gpu.harness import assert_in_registers, needs_ptxas, ptxas


def causal(q, k, v):
    scores = np.where(
        np.arange(q.shape[1])[:, None] >= np.arange(k.shape[1]), q @ np.swapaxes(k, 1, 2) / 4, -np.inf
    )
    e = np.exp(scores - scores.max(-1, keepdims=True))
    return e * (1 / e.sum(-1, keepdims=True)) @ v


def divided_last(q, k, v):
    scores = np.einsum("bqd,bkd->bqk", q, k)
    e = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("bqk,bkd->bqd", e, v) / e.sum(-1, keepdims=True)


def scaled_first(q, k, v):
    return attention(q / np.sqrt((q * q).mean(-1, keepdims=True)), k, v)


def operands(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [(rng.standard_normal(shape) / 2).astype(dtype) for shape in shapes]


@pytest.mark.parametrize(
    ("function", "dtype", "queries", "keys", "depth"),
    [
        (attention, np.float16, 100, 200, 64),
        (causal, np.float32, 140, 140, 32),
        (divided_last, np.float16, 64, 192, 80),
        (scaled_first, np.float16, 64, 64, 40),
        (attention, np.float16, 16, 32, 256),
    ],
)
def test_attention_is_one_kernel_that_stores_no_scores(target, function, dtype, queries, keys, depth):
    q, k, v = operands(dtype, *((3, length, depth) for length in (queries, keys, keys)))
    compiled = lt.jit(function, target=target).lower(q, k, v).compile()
    found = compiled(q, k, v)
    assert_allclose(found, function(*(x.astype(float) for x in (q, k, v))), atol=16 * np.finfo(dtype).eps)
    assert compiled.source("ptx").count(".entry") == 1
    assert ("mma.sync" in compiled.source("ptx")) == (dtype == np.float16)
    assert target == "cuda" or compiled.counts.store_sectors * 32 <= 2 * found.nbytes
    assert target == "cuda" or dtype != np.float16 or compiled.counts.bank_conflicts == 0


def heads_inside(q, k, v):
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) / 8
    e = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("bhqk,bkhd->bqhd", e / e.sum(-1, keepdims=True), v)


def test_one_kernel_serves_every_length_and_head_size(target):
    compiled = lt.jit(heads_inside, target=target, dynamic=True)
    for queries, keys, depth, width in ((64, 128, 32, 32), (70, 75, 72, 40), (3, 5, 8, 16)):
        q, k, v = operands(np.float16, (2, queries, 3, depth), (2, keys, 3, depth), (2, keys, 3, width))
        assert_allclose(compiled(q, k, v), heads_inside(*(x.astype(float) for x in (q, k, v))), atol=2e-3)
        (variant,) = compiled.variants
        assert target == "cuda" or keys % 64 or variant.counts.bank_conflicts == 0
    assert variant.source("ptx").count(".entry") == 1 and ".local" not in variant.source("ptx")


@pytest.mark.parametrize(("weights", "on_tensor_cores"), [(np.float32, 1), (bfloat16, 2)])
def test_each_product_of_two_bfloat16s_is_on_tensor_cores(target, weights, on_tensor_cores):
    def function(q, k, v):
        scores = q @ np.swapaxes(k, 1, 2)
        e = np.exp(scores - scores.max(-1, keepdims=True))
        return (e / e.sum(-1, keepdims=True)).astype(weights) @ v

    q, k, v = operands(bfloat16, *[(2, 32, 32)] * 3)
    compiled = lt.jit(function, target=target).lower(q, k, v).compile(arch="sm_80")
    assert_allclose(compiled(q, k, v), function(q, k, v), atol=8 * float(finfo(weights).eps))
    ptx = compiled.source("ptx")
    assert (ptx.count(".entry"), ptx.count("mma.sync")) == (1, 8 * on_tensor_cores)


@needs_ptxas
@pytest.mark.parametrize(("arch", "length"), [("sm_80", 2048), ("sm_90a", 197), ("sm_100", "n")])
def test_the_fused_kernel_does_not_spill(arch, length, tmp_path):
    x = lt.tensor((8, 16, length, 64), np.float16)
    ptx = lt.jit(attention, target="cuda").lower(x, x, x).compile(arch=arch).source("ptx")
    assert_in_registers(ptxas(ptx, arch, tmp_path))


def weighted_mean(x, values):
    top = x.max(axis=1, keepdims=True)
    total = np.exp(x - top).sum(axis=1, keepdims=True)
    return (np.exp(x - top) / total * values).sum(axis=1), np.log(total) + top


def in_one_pass(function, *arguments):
    s = lt.jit(function).lower(*arguments).schedule()
    s.online(list(dict.fromkeys(s.loops(name)[1] for name in s.blocks if len(s.loops(name)) == 2)), 4)
    return s


def test_masked_huge_and_undefined_rows():
    x = np.random.default_rng(0).standard_normal((7, 14))
    x[0, :9], x[1], x[2, 6], x[3, 6], x[4] = -np.inf, -np.inf, np.nan, np.inf, np.arange(14) * 1000.0
    x[5] = -x[4] - 1e4
    values = np.arange(14.0)
    with np.errstate(invalid="ignore"):
        expected = weighted_mean(x, values)
    for found, wanted in zip(
        in_one_pass(weighted_mean, x, values).compile()(x, values), expected, strict=True
    ):
        assert_allclose(found, wanted, rtol=1e-14)


@pytest.mark.parametrize(
    "term",
    [
        lambda x, top: (x - top) ** 2,
        lambda x, top: np.exp(x - top) + 1,
        lambda x, top: np.exp(2 * x - top),
        lambda x, top: np.exp(x - top) * (x - top),
        lambda x, top: 1 / np.exp(x - top),
        lambda x, top: np.exp(x - top) * np.exp(x - top),
    ],
)
def test_any_other_use_of_the_maximum_is_refused(term):
    with pytest.raises(lt.ScheduleError, match="in one pass"):
        in_one_pass(lambda x: term(x, x.max(axis=1, keepdims=True)).sum(axis=1), np.ones((3, 14)))


@pytest.mark.parametrize(
    "power",
    [
        lambda x: x.astype(bfloat16).astype(float) - x.max(axis=1, keepdims=True),
        lambda x: x - x.astype(np.float32).max(axis=1, keepdims=True),
        lambda x: x - x.max(axis=1, keepdims=True).astype(np.float32),
    ],
)
def test_a_term_and_the_maximum_must_be_rounded_alike(power):
    with pytest.raises(lt.ScheduleError, match="a term needs a finished result"):
        in_one_pass(lambda x: np.exp(power(x)).sum(axis=1), np.ones((3, 14)))


def shifted_weights(x):
    top, total, weights = -np.inf, 0.0, np.empty(len(x))
    for i in range(len(x)):
        top = np.maximum(top, x[i])
    for j in range(len(x)):
        weights[j] = np.exp(x[j] - top)
    for k in range(len(x)):
        total += weights[k // 2]
    return total


def late_maximum(x):
    top, total = -np.inf, 0.0
    for i in range(len(x)):
        if i >= 6:
            top = np.maximum(top, x[i])
    for j in range(len(x)):
        total += np.exp(x[j] - top)
    return total


def growing_divisor(x):
    top, total, share = -np.inf, 0.0, 0.0
    for i in range(len(x)):
        top = np.maximum(top, x[i])
    for j in range(len(x)):
        total += np.exp(x[j] - top)
    for k in range(len(x)):
        share += np.exp(x[k] - top) / total
        total += 1
    return share


@pytest.mark.parametrize(
    ("function", "loops", "reason"),
    [
        (shifted_weights, "ijk", "of another iteration"),
        (late_maximum, "ij", "a term needs a finished result"),
        (growing_divisor, "ijk", "changes a result"),
    ],
)
def test_a_term_must_have_its_own_tiles_shift_and_the_final_factor(function, loops, reason):
    s = lt.kernel(function).lower(np.ones(14)).schedule()
    names = [name for block in s.blocks for name in s.loops(block)]
    sweeps = [next(name for name in reversed(names) if name.startswith(letter)) for letter in loops]
    with pytest.raises(lt.ScheduleError, match=reason):
        s.online(sweeps, 4)
