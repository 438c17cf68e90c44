"""What the automatic scheduler does with each kind of nest, and that the answer stays."""

import re
from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads import arrays, cliffs, loops, variety
from looptc.schedule.cpu.gathers import narrow_gathers
from looptc.schedule.cpu.preferences import Preferences
from looptc.schedule.cpu.survey import Survey
from looptc.targets.cpu import host_cpu
from tests.codegen.cpu.harness import CPUS
from tests.records import compiled_for, loops_for


def integers(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def primitives(schedule):
    return re.findall(r"s\.(\w+)\(", schedule.script())


def scheduled(function, *arguments):
    """The automatic schedule, after checking its result on whole numbers, which sum exactly."""
    schedule = lt.jit(function).lower(*arguments).auto_schedule()
    np.testing.assert_array_equal(schedule.compile()(*arguments), function(*arguments))
    return schedule


def loops_for_avx2(function, *arguments):
    """Three channels nearly fill a narrower vector, and are then best left in its lanes."""
    scheduled(function, *arguments)
    return loops_for(lt.jit(function).lower(*arguments), CPUS["avx2"])


def test_a_loop_that_moves_many_elements_one_at_a_time_has_few_lanes():
    def lanes(count):
        def f(x):
            return sum(x[k : k + 90_000 : 90] * (x[k : k + 1000] + 1) for k in range(count))

        x = integers(100_000, dtype=np.int8)[0]
        schedule = lt.jit(f).lower(x).schedule()
        (loop,) = schedule.loops("out")
        schedule.vectorize(loop, 64)
        narrow_gathers(Survey(schedule, CPUS["avx512"], Preferences()), loop)
        np.testing.assert_array_equal(schedule.compile()(x), f(x))
        return int(re.findall(r"(\d+)\)", schedule.script())[-1])

    assert (lanes(2), lanes(12)) == (64, 32)


def test_small_work_stays_on_one_thread():
    assert primitives(scheduled(lambda x: x + 1, *integers(1000))) == ["vectorize"]


def test_short_rows_are_fused_into_one_long_loop():
    steps = primitives(scheduled(lambda x: x * 2, *integers((500, 500, 3))))
    assert {"fuse", "vectorize", "parallel"} <= set(steps)


def test_a_full_sum_is_divided_among_threads_in_two_stages():
    steps = primitives(scheduled(lambda x: x.sum(), *integers(1_000_003)))
    assert steps.index("rfactor") < steps.index("parallel")


def test_a_column_sum_reads_along_rows():
    text = str(scheduled(lambda x: x.sum(axis=0), *integers((3001, 517))))
    (column,) = set(re.findall(r"x\[[^\]]*, (\w+)\]", text))
    assert re.search(rf"for {column} in range\(517\):  # vector", text)


@pytest.mark.parametrize("unit", [1, 1 + 2j])
def test_a_transpose_is_tiled(unit):
    script = scheduled(lambda x: x.T + 1, integers((301, 517))[0] * unit).script()
    assert script.count("split") == 2
    assert "jam=" in script


def test_a_small_operand_is_read_where_it_lies():
    schedule = scheduled(lambda a, b: a @ b, *integers((97, 101), (101, 67)))
    assert "cache_read" not in primitives(schedule)


def test_a_product_gets_register_tiles_and_a_packed_operand():
    schedule = scheduled(lambda a, b: np.maximum(a @ b, 0), *integers((131, 301), (301, 603)))
    assert {"cache_read", "unroll", "vectorize", "parallel"} <= set(primitives(schedule))
    assert "b_packed" in str(schedule)


def test_a_stencil_runs_in_parallel_strips_with_a_ring_of_rows():
    def smooth_roots(x):
        roots = np.floor(np.sqrt(np.sqrt(x * x + 1)))
        return roots[:-2] + roots[1:-1] + roots[2:]

    schedule = scheduled(smooth_roots, *integers((400, 700)))
    assert "overlap=True" in schedule.script()
    assert "parallel" in primitives(schedule)
    assert "float32[3, 700]" in str(schedule)


def test_lanes_go_across_an_outer_loop_when_the_inner_one_is_short():
    text = str(
        scheduled(lambda p: ((p[None] - p[:, None]) * p[None, :, :1]).sum(axis=1), *integers((300, 3)))
    )
    vector_loops = [line for line in text.splitlines() if "vector of" in line]
    assert vector_loops
    assert not any("range(3)" in line for line in vector_loops)


def test_short_axes_go_together_so_that_their_vectors_interleave():
    for resize in (variety.upscale, variety.downscale):
        text = loops_for_avx2(resize, *integers((40, 148, 3)))
        assert not re.search(r"range\([23]\):  # vector", text)


def test_a_colour_images_channels_are_summed_in_one_pass_on_threads():
    text = str(scheduled(lambda x: x.sum(axis=(0, 1)), *integers((301, 517, 3))))
    assert text.index("# parallel") < text.index("# 3 at a time")


@pytest.mark.parametrize("function", [lambda x: x * x[0, 0], lambda x: x.transpose(1, 0, 2)[::-1] + 1])
def test_a_colour_image_is_divided_among_threads_outside_its_channels(function):
    text = loops_for_avx2(function, *integers((301, 517, 3)))
    assert text.index("# parallel") < text.index("# 3 at a time")


def test_columns_that_are_summed_beside_rows_go_together():
    assert "8 at a time" in str(scheduled(lambda h: (h + h.T).sum(axis=0), *integers((203, 203))))


def test_channels_that_go_together_are_summed_as_accurately_as_one():
    x = np.full((2, 4000, 32, 4), 0.1, np.float32)
    sums = lt.jit(lambda x, shift: (x - shift[:, None]).sum(axis=1))(x, np.zeros(32, np.float32))
    np.testing.assert_allclose(sums, 4000 * np.float64(x[0, 0, 0, 0]), rtol=1e-6)


@pytest.mark.parametrize("name", ["softmax", "harris_corners", "attention"])
def test_the_script_replays(name):
    function, inputs = arrays.WORKLOADS[name]
    program = lt.jit(function).lower(*inputs(np.random.default_rng(0)))
    automatic, replayed, namespace = program.auto_schedule(), program.schedule(), {}
    exec(automatic.script(), namespace)
    namespace["apply"](replayed)
    assert str(replayed) == str(automatic)


@pytest.mark.parametrize("name", variety.WORKLOADS)
def test_other_kinds_of_workload_are_right_at_full_size(name):
    function, inputs = variety.WORKLOADS[name]
    arguments = inputs(np.random.default_rng(0))
    results = lt.jit(function)(*arguments)
    references = function(*(argument.astype(np.float64) for argument in arguments))
    if not isinstance(results, tuple):
        results, references = (results,), (references,)
    for result, reference in zip(results, references, strict=True):
        np.testing.assert_allclose(result, reference, rtol=0, atol=1e-5 * np.abs(reference).max())


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_pivots_iteration_is_set_apart_so_that_the_rest_are_independent(dynamic):
    def shortest_paths(d):
        for k in range(len(d)):
            for i in range(len(d)):
                for j in range(len(d)):
                    d[i, j] = min(d[i, j], d[i, k] + d[k, j])

    # With negative cycles the pivot's own row and column change, so the order counts.
    cut, plain = (integers((203, 203), dtype=np.float64)[0] for _ in range(2))
    program = lt.kernel(shortest_paths, dynamic=dynamic).lower(cut)
    schedule = program.auto_schedule()
    assert {"cut", "vectorize", "parallel"} <= set(primitives(schedule))
    compiled = schedule.compile()
    compiled(cut)
    program.schedule().compile()(plain)
    np.testing.assert_array_equal(cut, plain)
    # Only the four vector loops' tails are masked.
    assert 0 < compiled_for(program, CPUS["avx2"]).source("asm").count("vmaskmovpd\t%ymm") <= 4


# Large enough for tiles and wavefronts, and uneven in every tile.
TILED_SIZES = {"heat": 523, "gauss_seidel": 331, "lu": 587, "edit_distance": 1103}


@pytest.mark.parametrize("name", TILED_SIZES)
def test_dependent_loops_are_skewed_and_tiled_and_keep_their_answer(name, monkeypatch):
    # Arrays that stay in this processor's cache would need no tiles.
    monkeypatch.setattr("looptc.pipeline.host_cpu", lambda: replace(host_cpu(), l2_bytes=1 << 20))
    function, inputs = loops.WORKLOADS[name]
    tiled, plain = (inputs(np.random.default_rng(0), TILED_SIZES[name]) for _ in range(2))
    program = lt.kernel(function, strict_fp=True).lower(*tiled)
    schedule = program.auto_schedule()
    assert {"transform", "tile", "skew", "parallel"} <= set(primitives(schedule))
    schedule.compile()(*tiled)
    program.schedule().compile()(*plain)
    for result, reference in zip(tiled, plain, strict=True):
        np.testing.assert_array_equal(result, reference)


@pytest.mark.parametrize(
    ("name", "expected"), [("gemm", "cache_write"), ("lower_gram", "cache_read"), ("both_products", "merge")]
)
def test_written_products_are_restructured(name, expected):
    function, inputs = loops.WORKLOADS[name]
    arguments, plain = ([np.floor(4 * a) for a in inputs(np.random.default_rng(0), 397)] for _ in range(2))
    program = lt.kernel(function).lower(*arguments)
    schedule = program.auto_schedule()
    assert {expected, "vectorize", "parallel"} <= set(primitives(schedule))
    schedule.compile()(*arguments)
    program.schedule().compile()(*plain)
    for result, reference in zip(arguments, plain, strict=True):
        np.testing.assert_array_equal(result, reference)


def test_a_returned_array_is_built_in_the_result():
    def counted(labels):
        counts = np.zeros(5)
        for i in range(len(labels)):
            counts[labels[i]] += 1
        return counts, counts

    schedule = scheduled(counted, *integers(50, dtype=np.int64))
    # The second result is the first, or a copy of it.
    assert primitives(schedule).count("inline") == 1 and "counts:" not in str(schedule)


def test_an_integer_histogram_has_bins_for_each_task():
    image = np.random.default_rng(0).integers(0, 256, (401, 397), np.uint8)
    assert {"rfactor", "parallel"} <= set(primitives(scheduled(cliffs.grey_levels, image)))
    with pytest.raises(IndexError, match="256"):
        lt.kernel(cliffs.grey_levels)(image.astype(np.int16) + 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("ends", [None, (-3.0, 3.0), (-0.7, 2.3)])
def test_a_histograms_subscripts_are_not_stored_whole(dtype, ends):
    x = np.random.default_rng(0).normal(size=140_001).astype(dtype)
    edges = np.histogram_bin_edges(x, 30, ends)
    x[:93] = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, 2 * edges)])
    schedule = scheduled(lambda x: np.histogram(x, 30, ends)[0], x)
    assert "merge" in primitives(schedule) and ": int64[140001]" not in str(schedule)


def test_a_scatter_of_floats_keeps_its_order():
    def deposit(x):
        out = np.zeros(16)
        np.add.at(out, (16 * x).astype(np.int64), x)
        return out

    assert "rfactor" not in primitives(scheduled(deposit, np.random.default_rng(0).random(140_001)))


def test_a_recurrence_along_the_rows_of_an_image_takes_strips_of_them():
    (image,) = integers((403, 300), dtype=np.float64)
    assert re.search(r"# parallel\n +for \w+ in range\(1, 300\)", str(scheduled(cliffs.smooth_rows, image)))


def test_a_loop_of_products_over_a_triangle_gets_a_microkernel():
    (data,) = integers((150, 131), dtype=np.float64)
    assert {"skew", "cache_read"} <= set(primitives(scheduled(cliffs.covariance_by_rows, data)))


def test_a_histogram_of_symbolic_size_has_rounds_of_tasks():
    def counts(x):
        return np.histogram(x, 30, (-3.0, 3.0))[0]

    x = np.random.default_rng(0).normal(size=500_003)
    schedule = lt.kernel(counts, dynamic=True).lower(x[:140_001]).auto_schedule()
    compiled = schedule.compile()
    assert "rfactor" in primitives(schedule)
    for size in (5, 140_001, 500_003):
        np.testing.assert_array_equal(compiled(x[:size]), counts(x[:size]))
