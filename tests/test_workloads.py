"""The benchmarks' array workloads, compiled unchanged."""

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads.arrays import WORKLOADS
from looptc.targets.cpu import host_cpu
from tests.codegen.cpu.harness import as_tuple, static_and_dynamic
from tests.records import binary_of

# The arguments' shapes for `n` rows and other extents `m` and `k`, then extents that are large and odd.
SHAPES = {
    "bias_gelu": (lambda n, m, k: [(n, m), (m,)], (131, 523, 0)),
    "softmax": (lambda n, m, k: [(n, m)], (263, 523, 0)),
    "residual_layernorm": (lambda n, m, k: [(n, m), (n, m), (m,), (m,)], (263, 523, 0)),
    "batchnorm_nhwc": (lambda n, m, k: [(n, k, k, m), (m,), (m,)], (13, 67, 19)),
    "adam_step": (lambda n, m, k: [(n,)] * 4, (100_003, 0, 0)),
    "cross_entropy": (lambda n, m, k: [(n, m), (n,)], (131, 1021, 0)),
    "rotary_heads": (lambda n, m, k: [(n, m, 64 * k), (m, 64), (m, 64)], (7, 131, 3)),
    "symmetrise": (lambda n, m, k: [(n, n)], (523, 0, 0)),
    "harris_corners": (lambda n, m, k: [(n, m)], (263, 331, 0)),
    "nearest_centre": (lambda n, m, k: [(n, k), (m, k)], (1021, 37, 13)),
    "gravity": (lambda n, m, k: [(n, 3), (n,)], (331, 0, 0)),
    "haversine": (lambda n, m, k: [(n,)] * 4, (30_011, 0, 0)),
    "dense_relu": (lambda n, m, k: [(n, k), (k, m), (m,)], (131, 211, 331)),
    "attention": (lambda n, m, k: [(n, min(k, 3), m, k)] * 3, (3, 131, 37)),
}
NOT_NEGATIVE = {"adam_step", "harris_corners", "gravity", "haversine"}

# Rounding errors allowed, each of the result's largest magnitude: a chain of maths functions, at 4 ULP each.
ROUNDINGS = 32


def arguments_of(name, n, m, k):
    rng = np.random.default_rng(0)
    draw = rng.random if name in NOT_NEGATIVE else rng.standard_normal
    dtype = np.float64 if name == "haversine" else np.float32
    arrays = [draw(shape, dtype) for shape in SHAPES[name][0](n, m, k)]
    return [arrays[0], rng.integers(0, m, n)] if name == "cross_entropy" else arrays


def assert_right(compiled, arguments):
    function = compiled.__wrapped__
    exact = function(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in arguments))
    results = map(as_tuple, (compiled(*arguments), function(*arguments), exact))
    for have, plain, want in zip(*results, strict=True):
        assert (type(have), have.shape, have.dtype) == (type(plain), plain.shape, plain.dtype)
        scale = np.max(np.abs(want), initial=0, where=np.isfinite(want))
        np.testing.assert_allclose(have, want, rtol=0, atol=ROUNDINGS * np.finfo(have.dtype).eps * scale)


# NumPy warns of the mean of no rows.
@pytest.mark.filterwarnings("ignore:Mean of empty|Degrees of freedom|invalid value:RuntimeWarning")
@static_and_dynamic
@pytest.mark.parametrize("name", WORKLOADS)
def test_agrees_with_float64_at_odd_sizes_at_size_one_and_with_no_rows(name, dynamic):
    compiled, odd = lt.jit(WORKLOADS[name][0], dynamic=dynamic), SHAPES[name][1]
    for extents in (odd, (1, 1, 1), (0, *odd[1:]), *[(5, 7, 2)] * dynamic):
        assert_right(compiled, arguments_of(name, *extents))


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_odd_sizes_reach_vectors_and_threads(name):
    program = lt.jit(WORKLOADS[name][0]).lower(*arguments_of(name, *SHAPES[name][1]))
    scheduled = str(program.auto_schedule())
    assert "vector of" in scheduled
    assert "parallel" in scheduled


@static_and_dynamic
@pytest.mark.parametrize("name", ["softmax", "residual_layernorm", "bias_gelu", "adam_step"])
def test_is_one_nest_with_no_full_size_intermediate(name, dynamic):
    rows, columns = (2_000_003, 1) if name == "adam_step" else (1021, 523)
    program = lt.jit(WORKLOADS[name][0], dynamic=dynamic).lower(*arguments_of(name, rows, columns, 0))
    assert len(program.nests) == 1
    assert program.scratch_bytes == 0

    kernel = binary_of(program.auto_schedule(), host_cpu())
    examples = program._loops.shapes.examples
    scratch_bytes = (kernel.shared_bytes + kernel.worker_bytes).evaluate(examples.__getitem__)
    assert scratch_bytes <= 4 * columns * np.dtype(np.float32).itemsize, "more than four rows"
