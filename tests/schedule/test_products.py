"""Each way of scheduling a product gives the exact answer on whole numbers, ragged ends and all."""

import re

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads import arrays, matmul
from tests.codegen.cpu.harness import CPUS, integers
from tests.records import compiled_for, loops_for


def checked(function, *shapes, dtype=np.float32):
    arguments = [integers(shape).astype(dtype) for shape in shapes]
    schedule = lt.jit(function).lower(*arguments).auto_schedule()
    np.testing.assert_array_equal(schedule.compile()(*arguments), function(*arguments))
    return str(schedule)


def temporaries(text):
    """The elements of each local array of a printed program."""
    found = re.findall(r"^ +(\w+): \w+\[([\d, ]+)\]$", text, re.MULTILINE)
    return {name: np.prod([int(size) for size in shape.split(",")]) for name, shape in found if name != "out"}


def test_a_long_sum_is_cut_so_that_its_packed_block_stays_small():
    text = checked(lambda a, b: np.maximum(a @ b, 0), (601, 2203), (2203, 131))
    assert temporaries(text)["b_packed"] <= 512 * 144


def test_a_transposed_row_operand_is_packed():
    text = checked(matmul.both_transposed, (1301, 211), (67, 1301), dtype=np.float64)
    assert {"a_packed", "b_packed"} <= set(temporaries(text))


@pytest.mark.parametrize("rows", [3, 13])
def test_a_few_rows_read_the_operand_in_place(rows):
    text = checked(matmul.product, (rows, 531), (531, 301))
    assert "packed" not in text
    assert "at a time" in text


def test_threads_divide_a_sum_that_has_few_results():
    text = checked(matmul.product, (23, 20_011), (20_011, 21))
    assert re.search(r"for r\w* in range\(\d+\):  # parallel", text)


@pytest.mark.parametrize("shapes", [((203, 517), (517,)), ((517,), (517, 203)), ((203, 517), (517, 3))])
def test_rows_share_a_vector(shapes):
    assert "at a time" in checked(matmul.product, *shapes)


def test_products_side_by_side_each_get_a_packed_operand():
    def gated(a, b, c):
        return (a @ b) * (a @ c)

    shapes = (40, 130), (130, 1100), (130, 1100)
    checked(gated, *shapes)
    text = loops_for(lt.jit(gated).lower(*(lt.tensor(shape, "float32") for shape in shapes)), CPUS["avx2"])
    assert {"b_packed", "c_packed"} <= set(temporaries(text))


@pytest.mark.parametrize("function", [matmul.product, matmul.left_transposed])
def test_one_symbolic_product_serves_every_size(function):
    left = ("m", "k") if function is matmul.product else ("k", "m")
    compiled = lt.jit(function).lower(lt.tensor(left, "float32"), lt.tensor(("k", "n"), "float32")).compile()
    for m, k, n in [(0, 3, 2), (2, 0, 3), (1, 1, 1), (5, 7, 9), (7, 513, 17), (13, 1100, 250), (611, 30, 33)]:
        a, b = integers((m, k) if function is matmul.product else (k, m)), integers((k, n))
        np.testing.assert_array_equal(compiled(a, b), function(a, b))


def test_a_repeated_last_row_is_added_only_once():
    @lt.kernel(dynamic=True)
    def accumulate(a, b, c):
        for i in range(a.shape[0]):
            for j in range(b.shape[1]):
                for k in range(a.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]

    for rows in range(43, 49):
        a, b, c = integers((rows, 50)), integers((50, 37)), integers((rows, 37))
        expected = c + a @ b
        accumulate(a, b, c)
        np.testing.assert_array_equal(c, expected)


def test_captured_weights_are_packed_while_compiling():
    weights = integers((3, 37, 37))
    first, second, third = weights

    def layers(x):
        for layer in (first, second, third):
            x = np.clip(x @ layer.T, -3, 3)[::-1]
        return x + first[0]

    program = lt.jit(layers).lower(lt.tensor(("n", 37), "float32"))
    schedule, x = program.auto_schedule(), integers((29, 37))
    assert schedule.script().count("precompute") == 3
    assert not any("packed" in name for name in temporaries(str(schedule)))
    for compiled in (schedule.compile(), program.compile()):
        np.testing.assert_array_equal(compiled(x), layers(x))


def test_only_a_whole_copy_of_a_constant_is_precomputed():
    weights = integers((6, 8))
    s = lt.jit(lambda x: x @ weights).lower(integers((5, 6))).schedule()
    with pytest.raises(lt.ScheduleError, match="not a plain copy"):
        s.precompute("total")
    with pytest.raises(lt.ScheduleError, match="not one of the function's constants"):
        s.precompute(s.cache_read("total", "x"))
    s = lt.jit(lambda x: x @ weights).lower(lt.tensor(("n", 6), "float32")).schedule()
    with pytest.raises(lt.ScheduleError, match="fixed size"):
        s.precompute(s.cache_read("total", "table", at=s.loops("total")[0]))


@pytest.mark.parametrize("shape", [(2, 12, 512, 64), (4096, 128), (1, 1, 2048, 256)])
def test_attention_never_stores_all_its_scores(shape):
    program = lt.jit(arrays.attention).lower(*[lt.tensor(shape, "float32")] * 3)
    assert program.scratch_bytes == 0
    length = shape[-2]
    sizes = temporaries(str(program.auto_schedule()))
    # How much of the operands is packed at once goes by the size of the cache.
    assert sum(size for name, size in sizes.items() if "_packed" not in name) < length * length / 2


def test_layers_with_large_weights_get_nests_of_their_own():
    def layers(x, first, second):
        return np.maximum(x @ first + 1, 0) @ second

    def nests(width):
        shapes = [("n", width), (width, width), (width, width)]
        return len(lt.jit(layers).lower(*(lt.tensor(shape, "float32") for shape in shapes)).nests)

    assert (nests(64), nests(512)) == (1, 2)


@pytest.mark.parametrize(
    ("target", "update", "count"),
    [
        ("avx2", r"vfmadd\d+ps.*%ymm", 12),
        ("avx512", r"vfmadd\d+ps.*%zmm", 24),
        ("neon", r"fmla\s+v\d+\.4s", 24),
    ],
)
def test_the_register_tile_fills_each_processors_registers_and_spills_none(target, update, count):
    tensors = lt.tensor((96, 2048), "float32"), lt.tensor((2048, 1024), "float32")
    cpu = CPUS[target]
    assembly = compiled_for(lt.jit(matmul.product).lower(*tensors), cpu).source("asm")
    loop = max(
        re.split(r"^\.LBB\w+:", assembly, flags=re.MULTILINE), key=lambda b: len(re.findall(update, b))
    )
    body = re.split(r"^\s+(?:j\w+|b\.\w+)\s", loop, flags=re.MULTILINE)[0]
    assert len(re.findall(update, body)) == count
    assert not re.search(r"%rsp|\[sp", body)


def halves(text):
    """Whether a loop goes through the panels of a triangle."""
    return "for item" in text


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda a: a.T @ a, (130, 203)),
        (lambda a: np.maximum((a - 1) @ (a - 1).T, 0).sum(1), (192, 129)),
        (lambda a: np.einsum("ki,kj->ji", a, a), (600, 200)),
    ],
)
def test_a_product_with_its_own_transpose_computes_one_triangle(function, shape):
    assert halves(checked(function, shape, dtype=np.float64))


@pytest.mark.parametrize(
    "function",
    [lambda a: a @ a, lambda a: a.T @ a.T, lambda a: a @ (a + 1).T, lambda a: a[:, :9] @ a[:, :9].T],
)
def test_other_products_of_one_matrix_are_computed_whole(function):
    assert not halves(checked(function, (200, 200), dtype=np.float64))


@pytest.mark.parametrize("shapes", [[1301, (1301, 1003)], [(1301, 1003), 1003]])
def test_the_rows_that_meet_a_vector_together_are_far_apart_in_a_large_matrix(shapes):
    assert "163 * " in checked(matmul.product, *shapes)


@pytest.mark.parametrize("rows", [16, 19])
def test_a_tile_of_accumulators_stays_in_registers_whether_or_not_it_divides_the_rows(rows):
    def packed_product(a, b):
        depth = lt.reduce_axis(len(b))
        packed = lt.compute((2, len(b), 16), lambda panel, k, lane: b[k, 16 * panel + lane], "packed")
        return lt.compute(
            (len(a), 32), lambda m, n: lt.sum(a[m, depth] * packed[n // 16, depth, n % 16], depth), "c"
        )

    a, b = (np.random.default_rng(0).integers(-4, 5, x).astype(np.float32) for x in ((rows, 99), (99, 32)))
    s = lt.jit(packed_product).lower(a, b).schedule()
    *_, row, lane = s.tile(["m", "n"], [4, 16])
    s.reorder("depth", row, lane)
    s.unroll(row)
    s.vectorize(lane)
    np.testing.assert_array_equal(s.compile()(a, b), a @ b)
    assembly = s.compile(arch="x86-64-v3").source("asm")
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1$", assembly, re.MULTILINE)
    sums = [body for _, body in loops if body.count("vfmadd") == 8]
    assert sums
    assert not any(re.search(r"%ymm\d+, \S*\(", body) for body in sums)
