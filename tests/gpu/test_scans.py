"""Running totals: within a group of threads, along the tiles of a row, and from block to block."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import looptc as lt
from tests.gpu.harness import moved_bytes


def whole_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def is_shared_out(function, *arguments):
    """Whether no thread walks a whole axis."""
    return ".scan(" in function.lower(*arguments).auto_schedule().script()


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        ((20_000,), 0, np.float32),
        ((9000,), 0, np.int8),
        ((300,), 0, np.float64),
        ((3, 9001), 1, np.float32),
        ((2050, 70), 1, np.int32),
        ((9000, 2), 0, np.float32),
    ],
)
def test_cumsum(target, shape, axis, dtype):
    x, function = whole_numbers(*shape, dtype=dtype), lt.jit(lambda x: np.cumsum(x, axis), target=target)
    assert is_shared_out(function, x)
    assert_array_equal(function(x), np.cumsum(x, axis), strict=True)


def test_symbolic_lengths_around_a_tiles_end(target):
    function = lt.jit(np.cumsum, target=target, dynamic=True)
    for length in (100, 0, 1, 2, 8191, 8192, 8193, 16385):
        x = whole_numbers(length)
        assert_array_equal(function(x), np.cumsum(x))


def test_a_running_maximum_keeps_a_nan(target):
    x = np.random.default_rng(0).standard_normal(20_000).astype(np.float32)
    x[12_345] = np.nan
    assert_array_equal(lt.jit(lambda x: np.maximum.accumulate(x), target=target)(x), np.maximum.accumulate(x))


def test_terms_that_are_not_negative_never_make_a_sum_fall(target):
    """On a card there are far more blocks than a look-back's window, and more than can run at once."""
    rng, length = np.random.default_rng(0), 30_000_000 if target == "cuda" else 40_000
    x = (rng.random(length, np.float32) ** 40 * (rng.random(length) < 0.3)).astype(np.float32)
    function = lt.jit(np.cumsum, target=target)
    found = function(x)
    assert np.all(np.diff(found) >= 0)
    assert_allclose(found, np.cumsum(x, dtype=np.float64), rtol=1e-5, atol=1e-30)
    # The bits are those of the same schedule on one thread, whenever the blocks happen to run.
    assert_array_equal(function.lower(x).auto_schedule().compile("cpu")(x), found)
    assert_array_equal(function(x), found)


def test_a_long_scan_reads_and_writes_each_element_once():
    x, function = whole_numbers(1 << 19), lt.jit(np.cumsum, target="cuda-sim")
    assert_array_equal(function(x), np.cumsum(x))
    assert moved_bytes(function.variants[0].counts) <= 1.15 * 2 * x.nbytes
    assert function.variants[0].counts.bank_conflicts == 0


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1000, 32), 1), ((30, 41, 10), 2), ((2050, 33), 1), ((530, 264), 0), ((3, 70, 40), 1)],
)
def test_short_rows_and_columns_are_coalesced(target, shape, axis):
    x, function = whole_numbers(*shape), lt.jit(lambda x: np.cumsum(x, axis), target=target)
    assert_array_equal(function(x), np.cumsum(x, axis))
    if target != "cuda":
        assert moved_bytes(counts := function.variants[0].counts) <= 1.15 * 2 * x.nbytes
        assert counts.bank_conflicts == 0


def test_columns_of_symbolic_sizes(target):
    function = lt.jit(lambda x: np.cumsum(x, 0), target=target, dynamic=True)
    for shape in [(40, 13), (1, 3), (0, 5), (515, 9)]:
        x = whole_numbers(*shape)
        assert_array_equal(function(x), np.cumsum(x, 0))


def test_a_compaction_copies_only_a_small_result(target):
    x, function = whole_numbers(16_384), lt.jit(lambda x, least: x[x >= least], target=target)
    for least, passes in [(x.min(), 1), (np.median(x), 1.5), (x.max(), 4.5), (x.max() + 1, 0)]:
        assert_array_equal(kept := function(x, least), x[x >= least])
        counts = None if target == "cuda" else function.variants[0].counts
        assert not counts or moved_bytes(counts) <= 1.15 * x.nbytes + passes * kept.nbytes


def test_two_results_of_one_compaction_share_no_memory(target):
    def twice(x):
        kept = x[x > x.min()]
        first = kept.copy()
        kept += 1
        return first, kept, first.copy()

    x = whole_numbers(3000)
    assert_array_equal(lt.kernel(twice, target=target)(x), twice(x))


def in_steps(x):
    total = x[:3].copy()
    for step in range(len(x) // 20):
        kept = x[x[:, 0] > step - 2]
        total += kept[:3] * len(kept)
    return total


@pytest.mark.parametrize(
    "function", [lambda x: x[x[:, 0] > 0], lambda x: x[:, x[0] > 0], lambda x: np.nonzero(x > 0), in_steps]
)
def test_compactions_along_any_axis(target, function):
    x = whole_numbers(70, 50)
    assert_array_equal(lt.kernel(function, target=target)(x), function(x))


def moments(x, means):
    total = squares = 0.0
    for i in range(len(x)):
        means[i] = total
        total += x[i]
        squares += x[i] * x[i]
        means[i] += total + squares
    return total, squares


def in_place(x, unused):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


def compact(x, kept):
    count = 0
    for i in range(len(x)):
        if x[i] > 0:
            kept[count] = x[i]
            count += 1
    return count


def masked(x, unused):
    return x[x > 0]


@pytest.mark.parametrize("function", [moments, in_place, compact, masked])
def test_loops_as_people_write_them(target, function):
    found, expected = ([whole_numbers(5000, dtype=float), np.full(5000, 9.0)] for _ in range(2))
    kernel = lt.kernel(function, target=target)
    assert is_shared_out(kernel, *found)
    assert_array_equal(kernel(*found), function(*expected))
    assert_array_equal(found, expected)


def test_a_term_that_depends_on_the_total_is_no_scan():
    @lt.kernel
    def grow(x):
        total = 1.0
        for i in range(len(x)):
            total += np.minimum(total, x[i])
            x[i] = total

    with pytest.raises(lt.ScheduleError, match="a term depends on a running total"):
        grow.lower(np.ones(100)).schedule().scan("i", [4, 4])


def test_strict_fp_keeps_numpys_order(target):
    x = np.random.default_rng(0).random(3000, np.float32)
    assert_array_equal(lt.jit(np.cumsum, target=target, strict_fp=True)(x), np.cumsum(x))


def test_blocks_that_could_wait_for_ever_take_turns_instead(target):
    """A split leaves the hand-over inside a loop, where no look-back can take it."""
    x = whole_numbers(1000)
    s = lt.jit(np.cumsum).lower(x).schedule()
    tiles = s.scan("item", [8, 4])
    s.bind(tiles, "blockIdx.x")
    assert_array_equal(s.compile(target)(x), np.cumsum(x))
    s.split(tiles, 3)
    assert_array_equal(s.compile(target)(x), np.cumsum(x))


def test_a_running_product_stays_finite_after_a_zero(target):
    x = np.arange(1000.0)
    assert_array_equal(lt.jit(np.cumprod, target=target)(x), 0)


def test_a_term_that_is_used_again_stays_in_registers(target):
    def weighted(x, y):
        for row in range(len(x)):
            total = np.float32(0)
            for i in range(x.shape[1]):
                term = x[row, i] * 2
                total += term
                y[row, i] = total * term

    x, found, expected = whole_numbers(2, 9000), np.zeros((2, 9000)), np.zeros((2, 9000))
    kernel = lt.kernel(weighted, target=target)
    kernel(x, found)
    weighted(x, expected)
    assert_array_equal(found, expected)
    assert target == "cuda" or kernel.variants[0].counts.store_sectors * 32 < 1.1 * found.nbytes


def test_a_block_that_takes_several_rows_does_not_look_back_at_an_earlier_one(target):
    """A tile of 258 KiB goes to scratch memory, which bounds the grid to 32 blocks along each axis."""
    x = whole_numbers(34, 32800, dtype=float)

    def running(x, totals):
        for row in range(len(x)):
            for i in range(x.shape[1]):
                totals[row] += x[row, i]
                x[row, i] = totals[row]

    expected, totals = np.cumsum(x, axis=1), np.zeros(len(x))
    s = lt.kernel(running).lower(x, totals).schedule()
    tiles = s.scan("i", [256, 128])
    for threads in (s.split("ii", 256)[1], "g", s.split("ii1", 256)[1]):
        s.bind(threads, "threadIdx.x")
    s.bind(tiles, "blockIdx.x")
    s.bind("row", "blockIdx.y")
    s.compile(target)(x, totals)
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: np.cumsum(x * x, axis=1) / np.sum(x * x + 1, axis=1, keepdims=True), (2048, 200)),
        (lambda x: np.cumsum(abs(x)) * 2 + 1, (40_000,)),
    ],
)
def test_the_work_around_a_scan_stores_only_its_result(target, function, shape):
    x, compiled = whole_numbers(*shape), lt.jit(function, target=target)
    assert_array_equal(compiled(x), function(x))
    assert target == "cuda" or compiled.variants[0].counts.store_sectors * 32 < 1.1 * x.nbytes


def test_a_few_long_rows_with_other_work_along_them(target):
    def centred(x):
        return np.cumsum(x - x.max(axis=1, keepdims=True), axis=1) - x.min(axis=1, keepdims=True)

    x = whole_numbers(3, 50)
    assert_array_equal(lt.jit(centred, target=target, dynamic=True)(x), centred(x))


def smooth_in_place(x):
    for i in range(len(x)):
        for j in range(1, x.shape[1]):
            x[i, j] += 0.5 * x[i, j - 1]


def there_and_back(x):
    for i in range(len(x)):
        x[i, 0] *= 2
        for j in range(2, x.shape[1]):
            x[i, j] = x[i, j - 1] - x[i, j - 2] + x[i, j]
        x[i, 1] = x[i, -1]


@pytest.mark.parametrize(("function", "length"), [(smooth_in_place, 7), (there_and_back, 24)])
def test_recurrences_in_place_along_short_rows_are_coalesced(target, function, length):
    found, compiled = whole_numbers(300, length), lt.kernel(function, target=target)
    expected = found.copy()
    compiled(found)
    function(expected)
    assert_array_equal(found, expected)
    assert target == "cuda" or moved_bytes(compiled.variants[0].counts) < 1.15 * 2 * found.nbytes


def carried_in_a_variable(x):
    y = np.empty_like(x)
    for i in range(len(x)):
        level = x[i, 0]
        for j in range(x.shape[1]):
            level = x[i, j] - level
            y[i, j] = level
    return y


def carried_in_the_result(x):
    y = np.empty_like(x)
    y[:, 0] = x[:, 0]
    for j in range(1, x.shape[1]):
        y[:, j] = x[:, j] - y[:, j - 1]
    return y


def carried_backwards(x):
    for j in range(x.shape[1] - 3, -1, -1):
        x[:, j] += x[:, j + 1] - x[:, j + 2]
    return x


def carried_down(x):
    y = np.empty_like(x)
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = x[i] - y[i - 1]
    return y


@pytest.mark.parametrize(
    "function", [carried_in_a_variable, carried_in_the_result, carried_backwards, carried_down]
)
def test_long_recurrences_move_their_arrays_about_once(target, function):
    x, compiled = whole_numbers(70, 520), lt.kernel(function, target=target)
    assert_array_equal(compiled(x.copy()), function(x.copy()))
    assert target == "cuda" or moved_bytes(compiled.variants[0].counts) < 1.35 * 2 * x.nbytes


def test_a_recurrence_along_rows_of_symbolic_length(target):
    compiled = lt.kernel(carried_in_the_result, target=target, dynamic=True)
    for shape in [(40, 75), (33, 3), (2, 33)]:
        x = whole_numbers(*shape)
        assert_array_equal(compiled(x), carried_in_the_result(x))
