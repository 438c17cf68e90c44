"""Products: tensor cores, pipelined copies and padded tiles."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import looptc as lt
from looptc.ir.generation import generate
from looptc.runtime.gpu.driver import current_card
from looptc.schedule.gpu import tilings
from tests.gpu.harness import assert_in_registers, blank, needs_ptxas, ptxas


def whole_numbers(*shape, dtype):
    """Their sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def product(a, b):
    return a.astype(np.int32) @ b.astype(np.int32) if a.dtype.itemsize == 1 else a @ b


LAYOUTS = {
    "as they lie": lambda a, b: product(a, b),
    "right transposed": lambda a, b: product(a, b.reshape(b.shape[::-1]).T),
    "left transposed": lambda a, b: product(a.reshape(a.shape[::-1]).T, b),
}


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64, np.int8])
@pytest.mark.parametrize(
    ("layout", "rows", "terms", "columns"),
    [("as they lie", 64, 320, 128), ("right transposed", 100, 208, 72), ("left transposed", 37, 131, 45)],
)
def test_full_and_ragged_tiles(target, layout, rows, terms, columns, dtype):
    a, b = whole_numbers(rows, terms, dtype=dtype), whole_numbers(terms, columns, dtype=dtype)
    compiled = lt.jit(LAYOUTS[layout], target=target).lower(a, b).compile()
    assert_array_equal(compiled(a, b), LAYOUTS[layout](a, b), strict=True)
    ptx = compiled.source("ptx")
    assert ("mma.sync" in ptx or "wgmma" in ptx) == (dtype != np.float32)
    # Even at an edge, nothing is multiplied one term at a time.
    assert dtype == np.float32 or "fma.rn" not in ptx


def test_plain_loops_may_rely_on_the_ranges_of_the_bound_loops_around_them(target, monkeypatch):
    monkeypatch.setattr(generate, "_BUDGET", 1)
    a, b = whole_numbers(37, 131, dtype=np.float32), whole_numbers(131, 46, dtype=np.float32)
    function = LAYOUTS["left transposed"]
    assert_array_equal(lt.jit(function, target=target)(a, b), function(a, b), strict=True)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.uint8])
def test_each_architectures_instructions(target, arch, dtype):
    a, b = (
        abs(whole_numbers(64, 256, dtype=int)).astype(dtype),
        abs(whole_numbers(256, 64, dtype=int)).astype(dtype),
    )
    function = LAYOUTS["right transposed"]
    compiled = lt.jit(function, target=target).lower(a, b).compile(arch=arch)
    try:
        assert_array_equal(compiled(a, b), function(a, b), strict=True)
    except lt.DeviceError as error:
        if "cannot run on this" not in str(error):
            raise
    assert ("cp.async" in compiled.source("ptx")) == (arch != "sm_75")
    assert ("ldmatrix" in compiled.source("ptx")) == (dtype != np.float64)
    if target == "cuda-sim" and "mma.sync" in compiled.source("ptx"):
        assert compiled.counts.bank_conflicts == 0


@pytest.mark.parametrize(("layout", "arch"), [("as they lie", "sm_80"), ("left transposed", "sm_75")])
def test_bytes_are_transposed_as_they_leave_shared_memory(target, layout, arch):
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 128, 128), np.int8)
    compiled = lt.jit(LAYOUTS[layout], target=target).lower(a, b).compile(arch=arch)
    assert_array_equal(compiled(a, b), LAYOUTS[layout](a, b), strict=True)
    assert "x4.trans" in compiled.source("ptx") and "shared.b8" not in compiled.source("ptx")
    assert target == "cuda" or compiled.counts.bank_conflicts == 0


def on_sm_90a(function, target, *arguments, **options):
    """The result, and the PTX."""
    if target == "cuda" and not current_card().gpu.has_wgmma:
        pytest.skip("this card has no wgmma")
    compiled = lt.jit(function, target=target, **options).lower(*arguments).compile(arch="sm_90a")
    result = compiled(*arguments)
    assert target == "cuda" or compiled.counts.bank_conflicts == 0
    return result, compiled.source("ptx")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("rows", "terms", "columns"),
    [(128, 448, 256), (200, 136, 328), (64, 32, 32), (128, 16, 16), (67, 131, 45)],
)
def test_warpgroups_read_tiles_of_every_width(target, layout, rows, terms, columns, monkeypatch):
    # So that a small product has the tiles of a large one.
    monkeypatch.setattr(tilings, "PLENTY_OF_BLOCKS", 1)
    a, b = whole_numbers(rows, terms, dtype=np.float16), whole_numbers(terms, columns, dtype=np.float16)
    result, ptx = on_sm_90a(LAYOUTS[layout], target, a, b)
    assert_array_equal(result, LAYOUTS[layout](a, b), strict=True)
    assert "wgmma.mma_async" in ptx and "mma.sync" not in ptx


def test_padding_adds_nothing_to_infinities_and_nans(target):
    a, b = whole_numbers(40, 100, dtype=np.float32), whole_numbers(100, 50, dtype=np.float32)
    a[-1, -1], b[-1, -1], b[0, 0] = np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        assert_array_equal(lt.jit(product, target=target)(a, b), (a[:, :, None] * b).sum(axis=1))


def test_symbolic_sizes_get_wide_copies_when_their_rows_are_aligned(target):
    compiled = lt.jit(product, target=target, dynamic=True)
    for terms, columns in ((64, 72), (61, 72), (72, 35)):
        a, b = whole_numbers(50, terms, dtype=np.float16), whole_numbers(terms, columns, dtype=np.float16)
        assert_array_equal(compiled(a, b), a @ b)
    (variant,) = compiled.variants
    assert "cp.async.cg" in variant.source("ptx") and "ld.global" not in variant.source("ptx")


@needs_ptxas
@pytest.mark.parametrize(("dtype", "arch"), [(np.float16, "sm_80"), (np.float64, "sm_90a")])
def test_symbolic_sizes_do_not_spill_when_their_rows_are_not_aligned(dtype, arch, tmp_path):
    a, b = blank((4097, 4099), dtype), blank((4099, 4101), dtype)
    ptx = lt.jit(product, target="cuda", dynamic=True).lower(a, b).compile(arch=arch).source("ptx")
    assert_in_registers(ptxas(ptx, arch, tmp_path))


@pytest.mark.parametrize("dtype", [bfloat16, np.int8])
def test_an_operand_that_is_computed_is_stored_as_tensor_cores_take_it(target, dtype):
    def function(a, b):
        return product(np.rint(np.sinh(a)).astype(dtype), b)

    a, b = whole_numbers(64, 64, dtype=np.float32), whole_numbers(64, 32, dtype=dtype)
    compiled = lt.jit(function, target=target).lower(a, b).compile()
    assert_array_equal(compiled(a, b), function(a, b), strict=True)
    assert "mma.sync" in compiled.source("ptx")


def test_a_symbolic_count_of_rows_is_padded():
    a, b = lt.tensor(("m", 4096), np.float16), lt.tensor((4096, 4096), np.float16)
    ptx = lt.jit(product, target="cuda").lower(a, b).compile(arch="sm_90a").source("ptx")
    assert "wgmma.mma_async" in ptx and "fma.rn" not in ptx


def test_a_large_product_takes_shared_memory_past_48_kib():
    a = lt.tensor((4096, 4096), np.float16)
    ptx = lt.jit(product, target="cuda").lower(a, a).compile(arch="sm_90").source("ptx")
    assert ".extern .shared" in ptx


def test_bfloat16_keeps_square_tiles_where_float16_takes_wgmma():
    a = lt.tensor((4096, 4096), "bfloat16")
    ptx = lt.jit(product, target="cuda").lower(a, a).compile(arch="sm_90a").source("ptx")
    assert 4 * ptx.count("ldmatrix") == ptx.count("mma.sync") > 0


def staged_row_sums(x, stages):
    s = lt.jit(lambda x: x.sum(axis=0)).lower(x).schedule()
    (block,) = (name for name in s.blocks if len(s.loops(name)) == 2)
    column, row = s.loops(block)
    slabs, row = s.split(row, 8)
    s.reorder(slabs, column, row)
    copy = s.cache_read(block, "x", at=slabs, layout=[row, column])
    for name in s.blocks:
        s.bind(column if name == block else s.loops(name)[-1], "threadIdx.x")
    s.pipeline(slabs, stages)
    return s, copy


@pytest.mark.parametrize("stages", [2, 3, 5])
def test_a_pipeline_of_any_length(target, stages):
    s, _ = staged_row_sums(lt.tensor(("n", 64), np.float32), stages)
    compiled = s.compile(target)
    assert f"{stages} stages" in str(s) and f"cp.async.wait_group \t{stages - 2}" in compiled.source("ptx")
    for rows in (0, 1, 8, 17, 100):
        x = whole_numbers(rows, 64, dtype=np.float32)
        assert_array_equal(compiled(x), x.sum(axis=0))
    assert_array_equal(s.compile("cpu")(x), x.sum(axis=0))


def test_a_loop_cannot_fetch_ahead_what_it_changes():
    @lt.kernel
    def smooth(x):
        for t in range(1, 10):
            for j in range(64):
                x[t, j] = x[t - 1, j] / 2

    s = smooth.lower(np.ones((10, 64))).schedule()
    (block,) = s.blocks
    s.cache_read(block, "x", at="t")
    with pytest.raises(lt.ScheduleError, match="does not start with a copy from arrays that it leaves"):
        s.pipeline("t")
    with pytest.raises(lt.ScheduleError, match="from 2 to 16 stages"):
        s.pipeline("t", 1)


def test_only_a_sum_of_products_is_padded_with_terms():
    a = np.ones((8, 10), np.float32)
    s = lt.jit(lambda a, b: (a[:, None] + b).min(axis=2)).lower(a, a).schedule()
    (block,) = (name for name in s.blocks if len(s.loops(name)) == 3)
    *_, k = s.loops(block)
    _, k = s.split(k, 4)
    with pytest.raises(lt.ScheduleError, match="only a sum of products"):
        s.pad(block, k)


def test_an_operand_that_is_a_constant_is_padded_with_zeros_too():
    @lt.kernel
    def squares():
        twos, total = np.empty(8), 0.0
        for i in range(5):
            twos[i] = 2.0
        for k in range(5):
            total += twos[k] * twos[k]
        return total

    s = squares.lower().schedule()
    (block,) = (name for name in s.blocks if "k" in s.loops(name))
    strips, terms = s.split("k", 4)
    s.compute_at(s.blocks[0], strips)
    s.pad(block, terms)
    assert s.compile()() == 20


@pytest.mark.parametrize(
    ("layout", "dtype", "dynamic"), [("as they lie", np.float16, True), ("left transposed", np.int8, False)]
)
def test_odd_rows_that_are_used_often_are_packed_for_whole_vectors(target, layout, dtype, dynamic):
    a, b = whole_numbers(513, 131, dtype=dtype), whole_numbers(131, 515, dtype=dtype)
    compiled = lt.jit(LAYOUTS[layout], target=target, dynamic=dynamic).lower(a, b).compile()
    assert_array_equal(compiled(a, b), LAYOUTS[layout](a, b), strict=True)
    (kernel,) = (entry for entry in compiled.source("ptx").split(".entry") if "mma" in entry)
    assert "cp.async.cg" in kernel
    assert "ld.global" not in kernel
    if dynamic:
        a, b = whole_numbers(3, 5, dtype=dtype), whole_numbers(5, 7, dtype=dtype)
        assert_array_equal(compiled(a, b), a @ b, strict=True)
