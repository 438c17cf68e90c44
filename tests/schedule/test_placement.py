"""inline, compute_at and store_at, and the storage that follows from them."""

import numpy as np
import pytest

import looptc as lt
from tests.schedule.harness import Case, differences, refused, whole_numbers


def blur(height, width):
    x = lt.tensor((height, width), "float64", name="x")
    rows, columns = x.shape
    across = lt.compute((rows, columns - 2), lambda i, j: x[i, j] + x[i, j + 1] + x[i, j + 2], name="across")
    down = lt.compute(
        (rows - 2, columns - 2), lambda i, j: across[i, j] + across[i + 1, j] + across[i + 2, j], name="down"
    )
    return lt.lower([x], down).schedule()


def check_blur(s, *shapes):
    compiled = s.compile()
    for x in whole_numbers(*shapes):
        across = x[:, :-2] + x[:, 1:-1] + x[:, 2:]
        np.testing.assert_array_equal(compiled(x), across[:-2] + across[1:-1] + across[2:])


def runs(s, block):
    return s._draft.block(block).domain.count_val().to_python()


def test_inline():
    s = blur(9, 12)
    s.inline("across")
    assert s.blocks == ["down"]
    check_blur(s, (9, 12))


def test_compute_at_makes_just_the_short_last_region():
    s = blur(13, 12)
    strips, _ = s.split(s.loops("down")[0], 4)
    s.compute_at("across", strips)
    s.parallel(strips)
    assert runs(s, "across") == (6 + 6 + 5) * 10
    assert "across: float64[6, 10]" in str(s)
    check_blur(s, (13, 12))


def test_moving_outwards_again_repeats_nothing():
    s = blur(13, 12)
    strips, rows = s.split(s.loops("down")[0], 4)
    s.compute_at("across", rows)
    assert runs(s, "across") == 11 * 3 * 10
    s.compute_at("across", strips)
    assert runs(s, "across") == (6 + 6 + 5) * 10
    check_blur(s, (13, 12))


def test_compute_at_a_symbolic_tile():
    s = blur("n", "m")
    _, tile, _, inner = s.tile(s.loops("down"), [4, 8])
    s.compute_at("across", tile)
    s.vectorize(inner)
    s.vectorize(s.loops("across")[-1])
    assert "across: float64[6, 8]" in str(s)
    check_blur(s, (3, 3), (13, 21), (6, 10))


@pytest.mark.parametrize("store_first", [False, True])
def test_store_at_rolls_and_computes_only_what_is_new(store_first):
    s = blur(13, 12)
    strips, rows = s.split(s.loops("down")[0], 4)
    steps = [lambda: s.compute_at("across", rows), lambda: s.store_at("across", strips)]
    for step in steps[::-1] if store_first else steps:
        step()
    assert runs(s, "across") == (6 + 6 + 5) * 10
    assert "across: float64[3, 10]" in str(s)
    refused(s, lambda: s.parallel(rows), r"reads across\[\d+, \d+\]")
    s.parallel(strips)
    check_blur(s, (13, 12))


def test_store_at_the_root_with_symbolic_sizes():
    s = blur("n", "m")
    s.compute_at("across", s.loops("down")[0])
    s.store_at("across", None)
    assert "across: float64[3, " in str(s)
    check_blur(s, (3, 3), (17, 9))


def test_nothing_rolls_along_a_parallel_loop():
    s = blur(13, 12)
    rows = s.loops("down")[0]
    s.compute_at("across", rows)
    s.parallel(rows)
    refused(s, lambda: s.store_at("across", None), "run together")


def test_a_reduction_moves_with_its_start_but_does_not_inline():
    x, k = lt.tensor((7, 5), "float64", name="x"), lt.reduce_axis(5)
    sums = lt.compute((7,), lambda i: lt.sum(x[i, k], axis=k), name="sums")
    s = lt.lower([x], lt.compute((6,), lambda i: sums[i + 1] - sums[i], name="steps")).schedule()
    refused(s, lambda: s.inline("sums"), "compute_at")
    refused(s, lambda: s.inline("steps"), "needed in full")
    s.compute_at("sums", s.loops("steps")[0])
    s.store_at("sums", None)
    assert runs(s, "sums") == 7 * 5
    (values,) = whole_numbers((7, 5))
    np.testing.assert_array_equal(s.compile()(values), np.diff(values.sum(axis=1)))


def test_an_operand_that_is_overwritten_meanwhile():
    def in_place(x):
        t = np.empty(x.shape[0])
        for i in range(x.shape[0]):
            t[i] = x[i] * 2
        for j in range(1, x.shape[0]):
            x[j] = t[j - 1] + t[j]

    s = Case(in_place, (8,)).s
    refused(s, lambda: s.inline("t"), r"writes x\[1\]")
    refused(s, lambda: s.compute_at("t", "j"), r"writes x\[1\]")


def test_a_temporary_that_each_time_step_overwrites():
    def steps(x, o):
        t = np.empty(x.shape[0])
        for step in range(3):
            for i in range(x.shape[0]):
                t[i] = x[i] + step
            for j in range(x.shape[0] - 1):
                o[j] = o[j] * 2 + t[j] * t[j + 1]

    for primitive in ("s.inline('t')", "s.compute_at('t', 'j'); s.store_at(s.blocks[0], None)"):
        case = Case(steps, (8,), (8,))
        exec(primitive, {"s": case.s})
        assert "t: float64[3, 8]" not in str(case.s)
        assert "t: float64[8]" not in str(case.s)
        case.check()


def test_an_argument_is_neither_moved_nor_shrunk():
    case = Case(differences, (9,), (9,), (9,))
    s = case.s
    refused(s, lambda: s.compute_at("t", "j"), "needed in full")
    s.shift("j", 1)
    s.merge("i", "j")
    assert "%" not in str(s)
    case.check()


def test_a_ring_holds_the_whole_reach_of_a_recurrence():
    def lagged(x, o):
        t = np.empty(x.shape[0])
        for step in range(x.shape[0]):
            t[step] = x[step]
            if step >= 3:
                t[step] += t[step - 3]
            o[step] = t[step]

    case = Case(lagged, (20,), (20,))
    fill = case.s.loops(case.s.blocks[0])[0]
    if fill != "step":
        case.s.merge(fill, "step")
    assert "t: float64[4]" in str(case.s)
    case.check()


def test_no_ring_where_a_read_leaves_the_window():
    def anchored(x, o):
        t = np.empty(x.shape[0])
        for i in range(x.shape[0]):
            t[i] = x[i] * 2
            o[i] = t[i] + t[i // 2] + t[0]

    case = Case(anchored, (20,), (20,))
    assert "t: float64[20]" in str(case.s)
    case.check()


def test_a_first_writer_in_a_loop_stays_if_it_replaces_an_earlier_iterations_values():
    def f(x, o):
        t = np.zeros(8)
        for r in range(3):
            for i in range(8):
                t[i] = x[i]
            if r == 0:
                for j in range(8):
                    t[j] = 2 * x[j] + 1
            for k in range(8):
                o[r, k] = t[k]
        for m in range(8):
            o[3, m] = t[m]

    case = Case(f, (8,), (4, 8))
    refused(case.s, lambda: case.s.inline("t"), "more than one statement")


def test_a_first_writer_in_a_loop_goes_if_nothing_sees_its_values():
    def f(x, o):
        t = np.zeros(8)
        for i in range(8):
            t[i] = x[i]
            t[i] = 2 * x[i]
        for j in range(8):
            o[j] = t[7 - j]

    case = Case(f, (8,), (8,))
    case.s.inline("t")
    assert case.s.blocks == ["o"]
    case.check()


def clamped_blur(image):
    height, width = image.shape
    square = lt.compute((height, width), lambda y, x: image[y, x] ** 2, name="square")

    def blurred(y, x):
        beside = square[y, np.clip(x + 1, 0, width - 1)]
        return square[np.maximum(y - 1, 0), x] + beside + square[np.minimum(y + 1, height - 1), x]

    return lt.compute((height, width), blurred, name="blur")


@pytest.mark.parametrize("shape", [(32, 6), ("m", "n")])
@pytest.mark.parametrize("slides", [False, True])
def test_a_clamped_reader_needs_only_a_window(shape, slides):
    s = lt.jit(clamped_blur).lower(lt.tensor(shape, "float64")).schedule()
    strip, row = s.split(s.loops("blur")[0], 8)
    s.compute_at("square", row if slides else strip)
    s.store_at("square", strip)
    s.parallel(strip)
    assert f"square: float64[{3 if slides else 10}, {shape[1]}]" in str(s)
    if shape[0] == 32:
        assert runs(s, "square") == (4 * 10 - 2) * 6
    compiled = s.compile()
    for image in whole_numbers((32, 6), *[(1, 1), (9, 2), (17, 5)] * (shape[0] == "m")):
        padded = np.pad(image**2, 1, "edge")
        np.testing.assert_array_equal(
            compiled(image), padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[2:, 1:-1]
        )


def splat_in_loops(image, rows=0):
    grid = np.zeros((len(image) // 4, 2, 9))
    for y in range(len(image)):
        for x in range(8):
            level = int(image[y, x])
            grid[y // 4, x // 4, level] += y + x
    return lt.compute(
        (len(grid) - 1 - rows, 2, 9), lambda v, u, z: grid[v, u, z] - 2 * grid[v + 1, u, z], "blur"
    )


def splat_in_numpy(image):
    grid = np.zeros((len(image) // 4, 2, 9))
    y, x = np.arange(len(image))[:, None], np.arange(8)
    np.add.at(grid, (y // 4, x // 4, image.astype(int)), y + x)
    return lt.compute((len(grid) - 1, 2, 9), lambda v, u, z: grid[v, u, z] - 2 * grid[v + 1, u, z], "blur")


def splatted(image):
    grid = np.zeros((len(image) // 4, 2, 9))
    for (y, x), level in np.ndenumerate(image):
        grid[y // 4, x // 4, int(level)] += y + x
    return grid[:-1] - 2 * grid[1:]


@pytest.mark.parametrize("splat", [splat_in_loops, splat_in_numpy])
def test_a_scatter_runs_in_strips_on_threads(splat):
    (image,) = whole_numbers((32, 8))
    s = lt.jit(splat).lower(image).schedule()
    rows = s.loops("grid.1")[0]
    halves = s.copy()
    strip, _ = halves.split(rows, 2)
    refused(halves, lambda: halves.parallel(strip), "writes grid")
    s.parallel(s.split(rows, 4)[0])
    np.testing.assert_array_equal(s.compile()(image), splatted(image))
    large = lt.jit(splat).lower(np.zeros((1 << 15, 8))).auto_schedule()
    assert f"parallel({large.loops('grid.1')[0]!r})" in large.script()
    assert "int64[32768" not in str(large)
    image = np.tile(image, (1 << 10, 1))
    np.testing.assert_array_equal(large.compile()(image), splatted(image))


@pytest.mark.parametrize("splat", [splat_in_loops, splat_in_numpy])
def test_a_scatter_is_computed_in_its_readers_strips(splat):
    (image,) = whole_numbers((32, 8))
    s = lt.jit(splat).lower(image).schedule()
    strip, row = s.split("v", 3)
    sliding = s.copy()
    s.compute_at("grid", strip)
    s.parallel(strip)
    assert "grid: float64[4, 2, 9]" in str(s)
    compiled = s.compile()
    np.testing.assert_array_equal(compiled(image), splatted(image))
    image[31, 7] = 9
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        compiled(image)
    sliding.compute_at("grid", row)
    refused(sliding, lambda: sliding.store_at("grid", strip), "stands for a value read from data")


def test_a_scatter_does_not_lose_the_checks_of_rows_that_nothing_reads():
    s = lt.jit(lambda image: splat_in_loops(image, 2)).lower(np.zeros((32, 8))).schedule()
    refused(s, lambda: s.compute_at("grid", "v"), "may raise an error")
