"""The benchmarks' workloads on the simulator, which raises at any fault, and through ptxas."""

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads import arrays, loops, variety
from looptc.schedule.gpu import transposes
from looptc.testing import check
from tests.codegen.cpu.harness import as_tuple, assert_identical, integers
from tests.gpu.harness import assert_in_registers, at_benchmark_size, moved_bytes, needs_ptxas, ptxas
from tests.test_workloads import SHAPES, arguments_of, assert_right

# Odd, and past one tile or one block of each kernel.
VARIETY = {
    "column_softmax": [(1031, 67)],
    "short_softmax": [(1031, 10)],
    "group_norm": [(2, 96, 7, 9), (96,), (96,)],
    "batchnorm_nchw": [(5, 3, 91, 83), (3,)],
    "layernorm_backward": [(131, 203), (131, 203), (203,)],
    "swiglu": [(37, 262)],
    "max_pool": [(3, 5, 14, 22)],
    "saturate": [(37, 41, 3), (3,)],
    "colour_blur": [(37, 71, 3)],
    "to_planes": [(3, 19, 23, 3), (3,)],
    "cosine_similarity": [(70_001,), (70_001,)],
    "kernel_density": [(67,), (1031,)],
    "padded_laplacian": [(37, 131)],
    "row_argmax": [(37, 523)],
    "matrix_vector": [(131, 131), (131,)],
    "two_layers": [(37, 19), (19, 67), (67, 23)],
    "odd_product": [(37, 19), (67, 19)],
}
# The CPU's odd sizes would be slow to simulate.
SMALLER = {"batchnorm_nhwc": (5, 35, 15), "attention": (1, 37, 19), "dense_relu": (67, 75, 45)}
LOOP_SIZES = {"heat": 37, "gauss_seidel": 23, "both_products": 131, "edit_distance": 141}

# The benchmark's rows, but fewer of them.
FEWER_ROWS = {
    "softmax": [(64, 1000)],
    "residual_layernorm": [(64, 768), (64, 768), (768,), (768,)],
    "bias_gelu": [(32, 3072), (3072,)],
    "adam_step": [(50_000,)] * 4,
    "rotary_heads": [(8, 8, 768), (8, 64), (8, 64)],
}


@pytest.mark.parametrize("name", arrays.WORKLOADS)
def test_an_array_workload_at_odd_and_at_small_sizes(name, target):
    function, odd = arrays.WORKLOADS[name][0], SMALLER.get(name, SHAPES[name][1])
    compiled = lt.jit(function, target=target)
    for extents in (odd, (5, 7, 2)):
        assert_right(compiled, arguments_of(name, *extents))


@pytest.mark.parametrize("name", ["softmax", "rotary_heads", "symmetrise", "dense_relu"])
def test_symbolic_sizes_serve_a_second_call(name, target):
    compiled = lt.jit(arrays.WORKLOADS[name][0], target=target, dynamic=True)
    for extents in ((37, 41, 3), (67, 7, 19)):
        assert_right(compiled, arguments_of(name, *extents))
    assert len(compiled.variants) == 1


@pytest.mark.parametrize("name", VARIETY)
def test_another_array_workload_at_odd_sizes(name, target):
    rng = np.random.default_rng(0)
    arguments = [rng.random(shape, np.float32) - np.float32(0.25) for shape in VARIETY[name]]
    check(variety.WORKLOADS[name][0], *arguments, target=target)


@pytest.mark.parametrize("name", loops.WORKLOADS)
def test_a_loop_workload_at_odd_and_at_small_sizes(name, target):
    function, inputs = loops.WORKLOADS[name]
    for size in (LOOP_SIZES.get(name, 37), 3):
        got, wanted = (inputs(np.random.default_rng(0), size) for _ in range(2))
        lt.kernel(function, target=target)(*got)
        function(*wanted)
        for have, want in zip(got, wanted, strict=True):
            np.testing.assert_allclose(have, want, rtol=1e-13, atol=1e-15)


@needs_ptxas
@pytest.mark.parametrize("name", [*arrays.WORKLOADS, *loops.WORKLOADS])
def test_assembles_at_its_benchmark_size_without_spills(name, tmp_path):
    schedule = at_benchmark_size(name).auto_schedule()
    for arch in ("sm_80", "sm_90"):
        assert_in_registers(ptxas(schedule.compile(arch=arch).source("ptx"), arch, tmp_path))


@pytest.mark.parametrize("name", FEWER_ROWS)
def test_moves_little_more_than_its_arguments_and_results(name):
    arguments = [integers(shape, low=1) for shape in FEWER_ROWS[name]]
    compiled = lt.jit(arrays.WORKLOADS[name][0], target="cuda-sim").lower(*arguments).compile()
    least = sum(array.nbytes for array in (*arguments, *as_tuple(compiled(*arguments))))
    assert least <= moved_bytes(compiled.counts) <= 1.15 * least


def test_symmetrise_reads_whole_sectors_and_has_no_bank_conflicts():
    a = integers((128, 128))
    compiled = lt.jit(arrays.symmetrise, target="cuda-sim").lower(a).compile()
    np.testing.assert_array_equal(compiled(a), arrays.symmetrise(a))
    assert ".shared" in compiled.source("ptx")
    assert compiled.counts.bank_conflicts == 0
    assert moved_bytes(compiled.counts) == 3 * a.nbytes


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_tile_and_its_mirror_share_their_reads(dynamic, target, monkeypatch):
    def skewed(a):
        return a - 2 * a.T

    monkeypatch.setattr(transposes, "_LEAST_PAIRED_BYTES", 1 << 16)
    a = integers((512, 512))
    compiled = lt.jit(skewed, target=target, dynamic=dynamic).lower(a).compile()
    for x in (a, *(integers((side, side)) for side in (5, 70) if dynamic)):
        assert_identical(compiled(x), skewed(x))
    assert dynamic or target == "cuda" or moved_bytes(compiled.counts) < 1.15 * 2 * a.nbytes


def test_a_batch_of_more_products_than_a_grid_has_rows(target):
    a, b = integers((70_001, 3, 5)), integers((70_001, 5, 2), seed=1)
    np.testing.assert_array_equal(lt.jit(lambda a, b: a @ b, target=target)(a, b), a @ b)
