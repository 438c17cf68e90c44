"""Each kind of kernel that the GPU scheduler makes, for programs that are not benchmarks."""

import itertools
import re

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads import arrays, loops
from looptc.simulator.device import Simulator
from looptc.testing import check
from tests.codegen.cpu.harness import assert_identical, integers
from tests.gpu.harness import at_benchmark_size, moved_bytes


def run(function, *arguments, target="cuda-sim"):
    """Compares with NumPy exactly. Returns the compiled function."""
    compiled = lt.jit(function, target=target).lower(*arguments).compile()
    assert_identical(compiled(*arguments), function(*arguments))
    return compiled


def kernels(compiled):
    return compiled.source("ptx").count(".entry")


@pytest.mark.parametrize("name", ["residual_layernorm", "batchnorm_nhwc", "edit_distance"])
def test_the_script_replays(name):
    program, namespace = at_benchmark_size(name), {}
    automatic, replayed = program.auto_schedule(), program.schedule()
    exec(automatic.script(), namespace)
    namespace["apply"](replayed)
    assert str(replayed) == str(automatic) != str(program)


@pytest.mark.parametrize(
    ("shape", "axis", "count"),
    [
        ((100_000,), 0, 2),
        ((3, 40_000), 1, 2),
        ((3000, 24), 0, 2),
        ((3, 6000, 8), 1, 2),
        ((100, 64), 0, 1),
        ((8, 24, 40), (0, 2), 1),
    ],
)
def test_a_sum_reads_its_array_once_in_few_kernels(shape, axis, count):
    x = integers(shape)
    compiled = run(lambda x: x.sum(axis), x)
    assert kernels(compiled) == count
    assert moved_bytes(compiled.counts) <= 1.1 * x.nbytes


def test_threads_follow_the_layout_and_not_the_order_of_the_axes():
    by_rows, by_columns = integers((64, 96)), integers((96, 64), seed=1).T
    assert moved_bytes(run(lambda a, b: a + b, by_rows, by_columns).counts) == 3 * by_rows.nbytes
    assert moved_bytes(run(lambda b: b.max(axis=1), by_columns).counts) <= 1.1 * by_rows.nbytes


def test_a_stencil_and_its_producers_are_one_kernel():
    assert kernels(at_benchmark_size("harris_corners").compile()) == 1


def test_a_window_that_loops_slide_over_is_loaded_about_once():
    def smooth(x):
        r, s = lt.reduce_axis(5), lt.reduce_axis(5)
        shape = x.shape[0] - 4, x.shape[1] - 4
        return lt.compute(shape, lambda i, j: lt.sum(x[i + r, j + s], axis=[r, s]))

    x = integers((37, 124))
    compiled = lt.jit(smooth, target="cuda-sim").lower(x).compile()
    windows = np.lib.stride_tricks.sliding_window_view(x, (5, 5))
    np.testing.assert_array_equal(compiled(x), windows.sum(axis=(2, 3)))
    assert 32 * compiled.counts.load_sectors < 2 * x.nbytes


def test_float16_products_use_tensor_cores_at_odd_sizes(target):
    a, b = integers((2, 37, 45), np.float16, -3, 4), integers((2, 45, 70), np.float16, -3, 4, seed=1)
    assert "mma.sync" in run(lambda a, b: np.maximum(a @ b, 0), a, b, target=target).source("ptx")


def test_a_batch_of_rows_is_one_product_whose_results_stay_in_registers():
    x, w = integers((5, 24, 32)), integers((32, 64), seed=1)
    compiled = run(lambda x, w: x @ w + 1, x, w)
    assert kernels(compiled) == 1
    assert 32 * compiled.counts.store_sectors == 5 * 24 * 64 * 4
    assert compiled.counts.bank_conflicts == 0


def test_a_long_product_with_few_results_is_divided_among_blocks():
    assert kernels(run(lambda x, y: x.T @ y, integers((2100, 16)), integers((2100, 17), seed=1))) == 2


def test_attention_over_long_sequences_keeps_its_scores_a_strip_at_a_time():
    heads = lt.tensor((8, 16, 2048, 64), "float32")
    text = str(lt.jit(arrays.attention, target="cuda-sim").lower(heads, heads, heads).auto_schedule())
    shapes = re.findall(r": float32\[(.*?)\]$", text, re.MULTILINE)
    assert max(np.prod([int(extent) for extent in shape.split(",")]) for shape in shapes) <= 1 << 25


@pytest.mark.parametrize(
    ("function", "shape"),
    [(np.sum, (100_000,)), (lambda x: x.sum(axis=1), (2, 50_000)), (lambda x: x.sum(axis=0), (25_000, 4))],
    ids=["all", "rows", "columns"],
)
def test_a_long_sum_is_accurate_even_if_it_was_compiled_for_a_short_one(function, shape, target):
    compiled = lt.jit(function, target=target, dynamic=True)
    compiled(np.ones([min(extent, 40) for extent in shape], np.float32))
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(compiled(x), function(x.astype(np.float64)), rtol=10 * np.finfo(x.dtype).eps)


def test_strict_fp_keeps_the_order_of_a_kernels_sums(target):
    function, inputs = loops.WORKLOADS["both_products"]
    got, wanted = (inputs(np.random.default_rng(0), 67) for _ in range(2))
    lt.kernel(function, target=target, strict_fp=True)(*got)
    function(*wanted)
    assert_identical(tuple(got), tuple(wanted))


def test_small_steps_in_sequence_stay_in_one_block(target):
    def solve(lower, x):
        for i in range(x.shape[0]):
            for j in range(i):
                x[i] -= lower[i, j] * x[j]
            x[i] %= 7

    lower, got, wanted = integers((70, 70)), integers(70), integers(70)
    program = lt.kernel(solve, target=target).lower(lower, got)
    program.compile()(lower, got)
    solve(lower, wanted)
    np.testing.assert_array_equal(got, wanted)
    text = str(program.auto_schedule())
    assert "threadIdx" in text
    assert "blockIdx" not in text


def test_a_loop_that_sizes_an_array_by_data_is_left_to_the_host():
    def shares(x, lengths, out):
        for i in range(lengths.shape[0]):
            e = np.exp(x[: lengths[i]])
            out[i] = np.max(e / np.sum(e))

    check(lt.kernel(shares), np.linspace(0, 1, 50), np.array([3, 50, 17]), np.zeros(3), target="cuda-sim")


def test_a_wavefront_whose_statements_end_at_different_symbols():
    def relax(a):
        for i in range(2, a.shape[0] - 2):
            for j in range(2, a.shape[1] - 2):
                a[i, j] = (a[i + 2, j + 1] + a[i - 1, j]) % 11
            for j in range(2, i):
                a[i, j] = (a[i + 1, j - 2] + a[i, j - 1]) % 13

    check(lt.kernel(relax, dynamic=True), integers((19, 23), np.int64), target="cuda-sim")


@pytest.mark.parametrize("name", ["gauss_seidel", "lu", "edit_distance"])
def test_a_dependent_nest_has_one_loop_on_the_host(name):
    schedule = at_benchmark_size(name).auto_schedule()
    (wave,) = (tree for tree in schedule._loops.trees if len(tree.names) > 2)
    assert wave.marks.bound is None
    assert wave.body[0].marks.bound.startswith("blockIdx")


def test_partial_results_are_taken_in_their_own_kernel_under_any_test_of_the_host(target):
    def mixed(c, d):
        total = c[0, 0]
        for i in range(1, len(c)):
            if i + 3 < len(c):
                for j in range(i, len(c)):
                    c[i, j] = j
            elif i % 3 == 0 or i % 2 >= 1:
                for j in range(1, len(c) - 1):
                    total += c[i, j]
            else:
                for j in range(1 + i % 2, len(c) - 1, 2):
                    total ^= d[i, j]
        return total

    kernel = lt.kernel(mixed, target=target, dynamic=True)
    for side in (5, 9):
        x = np.arange(side * side).reshape(side, side)
        assert kernel(x.copy(), x * 3) == mixed(x.copy(), x * 3)


def test_a_while_loop_beside_threads_keeps_its_values_in_registers(target):
    def walk(b, c, d, v):
        for t in range(3):
            b[:-1, ::-1] = c.T[:-1, ::-1]
            for row in range(t, len(b), 2):
                at = 0
                while at < len(b) - 3:
                    at += 1 + int(d[row, at]) % 2
                    d[row, at] = b[row, at] if t >= 1 or v[at] != v[at - 1] else v[0]

    found, expected = ([*np.arange(75).reshape(3, 5, 5) % 7, np.arange(5) // 2] for _ in range(2))
    kernel = lt.kernel(walk, target=target)
    kernel(*found)
    walk(*expected)
    np.testing.assert_array_equal(found[2], expected[2])
    assert ".shared" not in kernel.variants[0].source("ptx")


def test_a_host_loop_over_a_triangle_starts_where_it_is_written_to(monkeypatch):
    def triangle(a, w):
        total = 0.0
        for i in range(1, len(a) - 1):
            for j in range(max(2, i) + 1, len(a) - 2):
                w[j] += a[i + 1, j + 2]
                total -= a[i, j]
        return total

    def counted(*arguments, launch=Simulator.launch):
        assert next(launches) < 40
        launch(*arguments)

    launches = itertools.count()
    monkeypatch.setattr(Simulator, "launch", counted)
    a, got, wanted = integers((17, 17), "f8"), np.zeros(17), np.zeros(17)
    assert lt.kernel(triangle, target="cuda-sim", dynamic=True)(a, got) == triangle(a, wanted)
    assert_identical(got, wanted)


def test_a_grid_whose_length_is_a_maximum_of_data(target):
    def joined(x):
        return np.concatenate([np.trim_zeros(x), x])

    compiled = lt.kernel(joined, target=target)
    for values in ([2, 3], [0, 3], [0, 0]):
        assert_identical(compiled(x := np.array(values)), joined(x))
