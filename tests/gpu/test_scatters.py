"""Stores and updates at subscripts that are data."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import looptc as lt
from tests.gpu.harness import blank, moved_bytes

RNG = np.random.default_rng(0)
PLACES = RNG.integers(-50, 50, 3000)


def assert_as_numpy(function, target, *arguments, dynamic=False):
    """The function writes to its first argument, with atomic instructions."""
    compiled = lt.kernel(function, target=target, dynamic=dynamic)
    found, expected = arguments[0].copy(), arguments[0].copy()
    compiled(found, *arguments[1:])
    function(expected, *arguments[1:])
    assert_array_equal(found, expected, strict=True)
    assert "atom." in compiled.variants[0].source("ptx")
    return compiled


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        (np.add, np.int64),
        (np.add, np.uint32),
        (np.maximum, np.int32),
        (np.minimum, np.uint64),
        (np.bitwise_xor, np.int64),
    ],
)
def test_updates_of_integers(target, ufunc, dtype, dynamic):
    """The values use all their bits, so the halves of a 64-bit bin carry into each other."""
    limits = np.iinfo(dtype)
    start, values = (RNG.integers(limits.min, limits.max, size, dtype) for size in (70, len(PLACES)))
    compiled = assert_as_numpy(
        lambda y, at, x: ufunc.at(y, at, x), target, start, PLACES, values, dynamic=dynamic
    )
    assert "atom.shared" in compiled.variants[0].source("ptx")


def test_bins_of_a_number_that_is_data_are_private_while_they_fit(target):
    compiled = lt.jit(lambda at: np.bincount(at), target=target)
    for size in (1, 100, 4096, 4097):
        at = np.append(RNG.integers(0, size, 5000), size - 1)
        assert_array_equal(compiled(at), np.bincount(at))
        if target != "cuda" and size == 100:
            assert compiled.variants[0].counts.store_sectors < len(at) / 10


def test_a_histogram_is_one_pass_over_its_samples(target):
    x = RNG.standard_normal(20_000).astype(np.float32)

    def histogram(x):
        return np.histogram(x, bins=100, range=(-2.0, 2.0))[0]

    compiled = lt.jit(histogram, target=target)
    assert_array_equal(compiled(x), histogram(x))
    assert target == "cuda" or compiled.variants[0].counts.store_sectors * 32 < x.nbytes / 2


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_copy_of_the_bins_for_each_lane_leaves_no_bank_conflict(dynamic):
    """Only a long scatter repays the copies, so a symbolic length is traced at a size that is not run."""

    def count(at):
        counts = np.zeros(40, np.int64)
        np.add.at(counts, at, 3)
        return counts

    if dynamic:
        compiled = lt.kernel(count, target="cuda-sim", dynamic=True).lower(blank(1 << 23, int)).compile()
    else:
        s = lt.kernel(count, target="cuda-sim").lower(PLACES % 40).schedule()
        chunks, chunk = s.split(s.loops(s.blocks[1])[0], 1024)
        s.rfactor(chunks, at_once=True, copies=32)
        s.bind(s.split(chunk, 64)[1], "threadIdx.x")
        s.bind(chunks, "blockIdx.x")
        compiled = s.compile()
    assert_array_equal(compiled(PLACES % 40), count(PLACES % 40))
    assert compiled.counts.bank_conflicts == 0


def put(y, at, x):
    y[at] = x


def put_where_positive(y, at, x):
    for i in range(len(at)):
        if x[i] > 0:
            y[at[i]] = x[i] * i


def put_in_plane(y, at, x):
    y[at, at // 13] = x


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("function", "shape", "row"),
    [(put, (70,), ()), (put, (70, 24), (24,)), (put_where_positive, (70,), ()), (put_in_plane, (70, 5), ())],
)
def test_the_last_store_wins(target, function, shape, row, dynamic):
    at = PLACES[:400]
    compiled = assert_as_numpy(
        function, target, RNG.random(shape), at, RNG.standard_normal((len(at), *row)), dynamic=dynamic
    )
    if dynamic:
        compiled(y := np.ones(shape), at[:0], np.ones((0, *row)))
        assert_array_equal(y, 1)


def add_at(y, at, x):
    np.add.at(y, at, x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sum_of_floats_is_accurate_at_each_elements_own_scale_and_ignores_the_order(target, dtype):
    scales = np.geomspace(np.finfo(dtype).smallest_subnormal * 1e3, np.finfo(dtype).max / 1e3, 50)
    x = (RNG.random(len(PLACES)) * scales[PLACES]).astype(dtype)
    compiled, found, shuffled = lt.jit(add_at, target=target), np.zeros(50, dtype), np.zeros(50, dtype)
    compiled(found, PLACES, x)
    compiled(shuffled, PLACES[::-1].copy(), x[::-1].copy())
    exact = [math.fsum(x[k == PLACES % 50]) for k in range(50)]
    assert_allclose(found, exact, rtol=2 * np.finfo(dtype).eps)
    assert_array_equal(found, shuffled)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinities_nans_and_signed_zeros_in_a_sum(target, dtype):
    inf, nan = np.inf, np.nan
    terms = [[inf, 1], [-inf, 1], [inf, -inf], [nan, 1], [-0.0, -0.0], [0.0, -0.0], [1, -1], [inf, inf]]
    x, at = np.array(terms * 10, dtype).ravel(), np.tile(np.repeat(np.arange(8), 2), 10)
    found, expected = np.full(9, -0.0, dtype), np.full(9, -0.0, dtype)
    lt.jit(add_at, target=target)(found, at, x)
    with np.errstate(invalid="ignore"):
        add_at(expected, at, x)
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found[4:]), np.signbit(expected[4:]))


def subtract_in_the_middle(y, at, x):
    np.subtract.at(y, (slice(None), at.reshape(10, -1)), x)


def add_where_positive(y, at, x):
    np.add.at(y, at[at > 0], x[at > 0])


def multiply_in_plane(y, at, x):
    np.multiply.at(y, (at, at % 3), x)


@pytest.mark.parametrize(
    ("function", "shape", "terms", "dtype"),
    [
        (subtract_in_the_middle, (2, 70, 17), (2, 10, 20, 17), np.float64),
        (add_where_positive, (9000, 16), (200, 16), np.float32),
        (add_at, (70, 24), (200, 24), np.float16),
        (multiply_in_plane, (70, 3), (200,), np.float32),
    ],
)
def test_each_rows_owner_gives_numpys_bits(target, function, shape, terms, dtype):
    y, x = (RNG.standard_normal(size).astype(dtype) for size in (shape, terms))
    compiled = assert_as_numpy(function, target, y, PLACES[:200], x)
    # One thread for each column would wait for every update.
    assert target == "cuda" or compiled.variants[0].counts.instructions < 20_000


def test_rows_of_symbolic_sizes(target):
    compiled = lt.kernel(add_at, target=target, dynamic=True)
    for rows, count, width in [(70, 200, 18), (9, 0, 18), (1, 1, 3), (0, 0, 18), (3, 40, 2), (700, 90, 1)]:
        y, x = (RNG.integers(-9, 9, (size, width)).astype(np.float32) for size in (rows, count))
        at, expected = RNG.integers(-rows, max(rows, 1), count), y.copy()
        compiled(y, at, x)
        add_at(expected, at, x)
        assert_array_equal(y, expected)
    for rows in (0, 5):
        with pytest.raises(IndexError):
            compiled(np.ones((rows, 18), np.float32), np.arange(6), np.ones((6, 18), np.float32))


def test_a_row_that_takes_most_updates_is_shared_out(target):
    """Segments end before, at and after the places where a level of the tree takes over."""
    at = RNG.permutation(np.repeat(np.arange(8), [1, 31, 32, 33, 63, 64, 65, 3200]))
    y, x = (RNG.integers(-9999, 9999, (size, 16)).astype(np.float32) for size in (9, len(at)))
    compiled = assert_as_numpy(add_at, target, y, at, x)
    # The warp of a lone owner would make a request for each of its updates.
    assert target == "cuda" or compiled.variants[0].counts.load_requests < len(at)


def test_late_subtractions_keep_their_values_and_their_zeros_signs(target):
    at, x = np.zeros(2100, int), np.zeros((2100, 16), np.float32)
    x[70, 0], x[1500:1502, 1], x[:, 2] = -0.0, (1, -1), np.arange(2100)
    found, expected = -x[:2], -x[:2]
    lt.kernel(lambda y, at, x: np.subtract.at(y, at, x), target=target)(found, at, x)
    np.subtract.at(expected, at, x)
    assert found.tobytes() == expected.tobytes()


def test_an_embeddings_gradient_is_one_pass(target):
    def gradient(at, x):
        table = np.zeros((500, x.shape[1]), x.dtype)
        np.add.at(table, at, x * 2)
        return table

    at, x = RNG.integers(0, 500, 640), RNG.standard_normal((640, 256), np.float32)
    compiled = lt.jit(gradient, target=target)
    assert_array_equal(found := compiled(at, x), gradient(at, x))
    assert target == "cuda" or moved_bytes(compiled.variants[0].counts) < 1.15 * (x.nbytes + found.nbytes)


def test_a_fill_that_has_since_been_changed_is_not_the_owners_start(target):
    def changed(at, x):
        table = np.ones((70, 16))
        for k in range(3):
            table[at[k]] = 5
        np.add.at(table, at, x)
        return table

    x = RNG.standard_normal((100, 16))
    assert_array_equal(lt.kernel(changed, target=target)(PLACES[:100], x), changed(PLACES[:100], x))


def add_by_element(y, at, x):
    for i in range(len(at)):
        for j in range(x.shape[1]):
            y[at[i], j] += x[i, j]


def add_in_plane_where_positive(y, at, x):
    for i in range(3, len(at)):
        if x[i] > 0:
            y[at[i], at[i - 1] // 3] -= x[i]


@pytest.mark.parametrize(
    ("function", "shape", "row", "dtype", "dynamic"),
    [
        (add_at, (20_001, 24), (24,), np.float32, True),
        (add_at, (500_001,), (), np.float64, False),
        (add_by_element, (9001, 40), (6,), np.float32, False),
        (add_in_plane_where_positive, (901, 803), (), np.float32, True),
        (put, (20_001, 24), (24,), np.float32, True),
        (put_where_positive, (500_001,), (), np.float64, False),
    ],
)
def test_sparse_updates_leave_the_rest_of_the_target_alone(target, function, shape, row, dtype, dynamic):
    """Keys repeat, have neighbours, and include the first and the last."""
    at = RNG.choice([0, 1, -1, -2, *RNG.integers(0, shape[0], 200)], 600)
    y, x = (RNG.integers(-9, 9, size).astype(dtype) for size in (shape, (len(at), *row)))
    compiled = assert_as_numpy(function, target, y, at, x, dynamic=dynamic)
    assert target == "cuda" or moved_bytes(compiled.variants[0].counts) < 1.5 * y.nbytes


def test_a_sparse_sum_has_the_bits_of_a_dense_one(target):
    x, compiled = RNG.standard_normal(len(PLACES)).astype(np.float32), lt.jit(add_at, target=target)
    dense, sparse = np.ones(50, np.float32), np.ones(100_000, np.float32)
    compiled(dense, PLACES % 50, x)
    compiled(sparse, PLACES[::-1] % 50 * 2000, x[::-1].copy())
    assert_array_equal(sparse[::2000], dense)


def test_a_float16_sum_is_rounded_at_each_step(target):
    y = np.full(2, 2048, np.float16)
    lt.jit(add_at, target=target)(y, np.zeros(1000, int), np.ones(1000, np.float16))
    assert y[0] == 2048


@pytest.mark.parametrize("size", [40, 100_000])
def test_a_bad_subscript_still_raises(target, size):
    for values in (np.ones(len(PLACES)), np.ones(len(PLACES), int)):
        with pytest.raises(IndexError):
            lt.jit(add_at, target=target)(np.zeros(size, values.dtype), PLACES * (size // 40), values)


def test_strict_fp_adds_in_numpys_order(target):
    x, found, expected = RNG.random(500, np.float32), np.zeros(50, np.float32), np.zeros(50, np.float32)
    lt.jit(add_at, target=target, strict_fp=True)(found, PLACES[:500], x)
    add_at(expected, PLACES[:500], x)
    assert_array_equal(found, expected)


def test_blocks_that_update_atomically_are_not_threads_on_the_cpu():
    y, x = np.zeros(50, int), np.ones(len(PLACES), int)
    s = lt.jit(add_at).lower(y, PLACES, x).schedule()
    s.bind("item", "blockIdx.x")
    assert "parallel" not in str(s)


def test_a_scatter_that_reads_its_target_keeps_its_order():
    @lt.kernel
    def follow(y, at):
        for i in range(len(at)):
            y[at[i]] = y[0] + 1

    with pytest.raises(lt.ScheduleError, match="reads `y` too"):
        follow.lower(np.zeros(50), PLACES).schedule().unorder("i")


def test_a_histograms_range_may_be_wider_than_its_type():
    x = np.array([-2.9e38, -1e38, 1e38, 2.9e38], np.float32)
    counts = lt.jit(lambda x: np.histogram(x, 10, (-3e38, 3e38))[0])(x)
    assert_array_equal(counts, [1, 0, 0, 1, 0, 0, 1, 0, 0, 1])


def test_a_scatter_inside_a_while_loop(target):
    def drain(y, x, steps):
        for _ in range(steps):
            at = 0
            while y[0] > at:
                at += 1
                for k in range(len(x)):
                    y[at] -= x[k]

    assert_as_numpy(drain, target, np.full(6, 3), PLACES[:18], 2)
