"""PTX that nvcc made from cuda/libraries.cu and warpgroups.cu, which owe nothing to looptc's own emitter."""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import looptc as lt
from looptc.testing import run_ptx

PTX = (Path(__file__).parent / "cuda" / "libraries.ptx").read_text()
WARPGROUPS = (Path(__file__).parent / "cuda" / "warpgroups.ptx").read_text()


def numbers(*shape, dtype=np.int32):
    return np.random.default_rng(sum(shape)).integers(-128, 128, shape).astype(dtype)


def test_a_cuda_pipeline():
    x, sums = numbers(7, 64, 4), np.zeros(64, np.int32)
    run_ptx(PTX, "staged_sum", 1, 64, [x, sums, np.int32(7)])
    assert_array_equal(sums, x.sum(axis=(0, 2))[np.arange(64) ^ 33])


def test_a_copy_of_no_bytes_gives_zeros_and_reads_nothing():
    x, y = numbers(40), np.ones(64, np.int32)
    run_ptx(PTX, "zero_filled", 1, 64, [x, y, np.int32(40)])
    assert_array_equal(y, np.pad(x, (0, 24)))


def test_a_copy_must_be_awaited_and_then_met_at_a_barrier():
    x = numbers(192)
    run_ptx(PTX, "awaited", 1, 64, [x])
    assert_array_equal(x[128:], x[127:63:-1])
    with pytest.raises(lt.DeviceError, match="before its asynchronous copy has been awaited"):
        run_ptx(PTX, "not_awaited", 1, 64, [x])
    with pytest.raises(lt.DeviceError, match="race in shared memory"):
        run_ptx(PTX, "awaited_by_another", 1, 64, [x])


@pytest.mark.parametrize(
    ("entry", "threads", "function"),
    [
        ("block_scan", 128, np.cumsum),
        ("block_sort", 128, np.sort),
        ("block_histogram", 128, lambda x: np.bincount(x + 128, minlength=256)),
        ("warp_scans", 256, lambda x: x.reshape(8, 32).cumsum(axis=1).ravel()),
        ("block_sum", 256, lambda x: [x.sum(), *x[1:]]),
    ],
)
def test_cubs_collectives(entry, threads, function):
    x = numbers(256)
    expected = function(x)
    run_ptx(PTX, entry, 1, threads, [x])
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("entry", "rows", "terms", "operand", "total"),
    [
        ("byte_product", 16, 32, np.int8, np.int32),
        ("double_product", 8, 4, np.float64, np.float64),
        ("bfloat_product", 16, 16, bfloat16, np.float32),
        ("tall_double_product", 16, 8, np.float64, np.float64),
    ],
)
def test_matrix_instructions(entry, rows, terms, operand, total):
    a, b, c = (
        numbers(rows, terms, dtype=operand),
        numbers(8, terms, dtype=operand)[::-1].copy(),
        numbers(rows, 8, dtype=total),
    )
    expected = c + a.astype(total) @ b.astype(total).T
    run_ptx(PTX, entry, 1, 32, [a, b, c])
    assert_array_equal(c, expected)


def product_by_warpgroup(ptx, entry):
    a, b, c = numbers(64, 64, dtype=np.float16), numbers(128, 64, dtype=np.float16), np.zeros((64, 128), "f4")
    run_ptx(ptx, entry, 1, 128, [a, b, c])
    assert_array_equal(c, a.astype(np.float32) @ b.T)


@pytest.mark.parametrize("entry", ["swizzled_128", "swizzled_64", "swizzled_32", "plain"])
def test_wgmma_reads_each_of_cutes_layouts(entry):
    product_by_warpgroup(WARPGROUPS, entry)


def test_a_tile_must_stay_until_its_product_is_awaited():
    commit = "wgmma.commit_group.sync.aligned;"
    overwriting = WARPGROUPS.replace(commit, f"{commit} bar.sync 0; st.volatile.shared.u32 [tiles], 0;")
    with pytest.raises(lt.DeviceError, match="race in shared memory"):
        product_by_warpgroup(overwriting, "plain")
