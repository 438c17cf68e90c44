"""Hand-written GPU schedules, run on the simulator, which also looks for races and stray accesses."""

import re

import numpy as np
import pytest

import looptc as lt
from looptc.codegen.gpu.threads import ThreadBlock

rng = np.random.default_rng(0)


def whole_numbers(*shape, dtype=np.float32):
    """Sums of these are exact in any order."""
    return rng.integers(-4, 5, shape).astype(dtype)


def over_threads(s, loop, threads, lanes=1):
    """Thread t takes `lanes` neighbours from every `threads * lanes`."""
    turns, rest = s.split(loop, threads * lanes)
    thread, lane = s.split(rest, lanes)
    s.reorder(thread, turns)
    s.vectorize(lane, lanes)
    s.unroll(turns)
    s.bind(thread, "threadIdx.x")


def centred(x):
    shifted = x - x.max(axis=1, keepdims=True)
    squares = shifted * shifted * shifted * shifted * np.floor(x / 2) // 3
    return squares - squares.sum(axis=1, keepdims=True)


def rows_schedule(x, rows, threads, lanes):
    s = lt.jit(centred).lower(x).schedule()
    (row,) = {s.loops(block)[0] for block in s.blocks}
    along = dict.fromkeys(s.loops(block)[1] for block in s.blocks if len(s.loops(block)) > 1)
    outer, inner = s.split(row, rows)
    for loop in along:
        over_threads(s, loop, threads, lanes)
    s.bind(outer, "blockIdx.x")
    s.bind(inner, "threadIdx.y")
    return s


@pytest.mark.parametrize(
    ("width", "rows", "threads", "lanes", "dtype"),
    [
        (200, 4, 32, 4, np.float32),
        (37, 3, 5, 1, np.float64),
        (301, 1, 96, 2, np.int64),
        (256, 3, 64, 2, np.int8),
    ],
)
def test_a_group_of_threads_reduces_each_row(width, rows, threads, lanes, dtype, target):
    x = whole_numbers(7, width, dtype=dtype)
    compiled = rows_schedule(x, rows, threads, lanes).compile(target)
    np.testing.assert_array_equal(compiled(x), centred(x))
    assert "shfl.sync" in compiled.source("ptx")


def test_a_row_stays_in_registers_and_moves_in_vectors():
    ptx = rows_schedule(whole_numbers(8, 256), 4, 32, 4).compile("cuda").source("ptx")
    assert not re.search(r"\.shared|\.local|bar\.", ptx)
    assert set(re.findall(r"(?:ld|st)\.global(?:\.nc)?\.(\w+\.\w+)", ptx)) <= {"v4.b32", "v2.b64"}


def test_all_threads_agree_on_the_sign_of_a_zero(target):
    x = np.where(np.arange(64) % 3 == 0, np.float32(0), np.float32(-0.0))[None]
    s = (
        lt.jit(lambda x: np.copysign(x + 1, x.max(axis=1, keepdims=True)))
        .lower(np.tile(x, (2, 1)))
        .schedule()
    )
    for loop in dict.fromkeys(s.loops(block)[1] for block in s.blocks if len(s.loops(block)) > 1):
        s.bind(loop, "threadIdx.x")
    assert len(np.unique(s.compile(target)(np.tile(x, (2, 1)))[0])) == 1


def test_a_sum_over_two_axes_of_threads(target):
    x = whole_numbers(6, 50)[:, :40]
    s = lt.jit(np.sum).lower(x).schedule()
    down, across = max(map(s.loops, s.blocks), key=len)
    s.bind(down, "threadIdx.y")
    s.bind(across, "threadIdx.x")
    assert s.compile(target)(x) == x.sum()


def transpose_schedule(x, side=32):
    s = lt.jit(lambda x: x.T.copy()).lower(x).schedule()
    (block,) = s.blocks
    io, jo, ii, ji = s.tile(s.loops(block), (side, side))
    copy = s.cache_read(block, "x", at=jo, layout=(ji, ii), scope="shared")
    for down, across in ((ii, ji), s.loops(copy)[2:]):
        turns, thread = s.split(down, 8)
        s.reorder(thread, across, turns)
        s.unroll(turns)
        s.bind(thread, "threadIdx.y")
        s.bind(across, "threadIdx.x")
    s.bind(io, "blockIdx.y")
    s.bind(jo, "blockIdx.x")
    return s


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_shared_tiles_are_padded(dtype):
    x = whole_numbers(70, 45, dtype=dtype)
    compiled = transpose_schedule(lt.tensor(("n", "m"), dtype)).compile("cuda-sim")
    np.testing.assert_array_equal(compiled(x), x.T)
    assert compiled.counts.bank_conflicts == 0


def test_too_much_shared_memory_is_refused():
    with pytest.raises(lt.ScheduleError, match=r"shared memory to 131072 bytes[\s\S]*101376"):
        transpose_schedule(np.ones((256, 256)), side=128).compile("cuda", arch="sm_86")


@pytest.mark.parametrize(
    ("shape", "axes", "message"),
    [
        ((4, 2000), ("blockIdx.x", "threadIdx.x"), "2000 threads"),
        ((4, "n"), ("blockIdx.x", "threadIdx.x"), "must be a constant"),
        ((64, 64), ("threadIdx.y", "threadIdx.x"), "64 x 64 x 1 threads"),
        ((100, 2), ("threadIdx.z", "threadIdx.x"), "limit is 64"),
        ((8, 8), ("threadIdx.x", "blockIdx.x"), "outside any threadIdx loop"),
    ],
)
def test_what_the_hardware_cannot_run_is_refused(shape, axes, message):
    s = lt.jit(lambda x: x[::-1] + 1).lower(lt.tensor(shape, "float32")).schedule()
    with pytest.raises(lt.ScheduleError, match=message):
        for loop, axis in zip(s.loops(s.blocks[0]), axes, strict=True):
            s.bind(loop, axis)
        s.compile("cuda")


def test_blocks_take_turns_past_the_grid_limit(target):
    x = whole_numbers(70_001, 2)
    s = lt.jit(lambda x: x[:, ::-1] * 2).lower(x).schedule()
    for loop, axis in zip(s.loops(s.blocks[0]), ("blockIdx.y", "threadIdx.x"), strict=True):
        s.bind(loop, axis)
    np.testing.assert_array_equal(s.compile(target)(x), x[:, ::-1] * 2)


def test_a_row_of_symbolic_length_lives_in_scratch(target):
    s = lt.jit(centred).lower(lt.tensor(("n", "m"), "float32")).schedule()
    (row,) = {s.loops(block)[0] for block in s.blocks}
    for loop in dict.fromkeys(s.loops(block)[1] for block in s.blocks if len(s.loops(block)) > 1):
        turns, thread = s.split(loop, 8)
        s.reorder(thread, turns)
        s.bind(thread, "threadIdx.x")
    s.bind(row, "blockIdx.x")
    compiled = s.compile(target)
    for shape in [(1100, 11), (1, 1), (0, 3)]:
        x = whole_numbers(*shape)
        np.testing.assert_array_equal(compiled(x), centred(x))


def shrink_until_small(x, positions):
    trips = 0
    while x.max() > 1:
        for i in range(len(x)):
            x[i] = x[i] / 2 + x[positions[0]] * 0
        trips += 1
    return trips


def test_the_host_drives_a_while_and_stops_at_a_fault(target):
    compiled = lt.kernel(shrink_until_small, target=target)
    x = np.arange(40.0)
    assert compiled(x, np.array([0])) == 6
    np.testing.assert_array_equal(x, np.arange(40.0) / 64)
    with pytest.raises(IndexError, match="index 40 is out of bounds"):
        compiled(np.arange(40.0), np.array([40]))


def test_strict_arithmetic_is_not_contracted(target):
    a, b, c = rng.standard_normal((3, 500), np.float32)

    def function(a, b, c):
        return np.sqrt(abs(a * b + c)) / b

    compiled = lt.jit(function, target=target, strict_fp=True)
    np.testing.assert_array_equal(compiled(a, b, c), function(a, b, c))
    # ptxas may fuse a multiply and an add unless they state their rounding.
    assert not re.search(r"fma|(mul|add)\.f32|approx", compiled.variants[0].source("ptx"))


def test_a_load_is_not_widened_past_the_end(target):
    x = np.arange(7, dtype=np.float32)
    s = lt.jit(lambda x: x + 1).lower(x).schedule()
    s.unroll(s.loops(s.blocks[0])[0])
    np.testing.assert_array_equal(s.compile(target)(x), x + 1)


def squares_of_sums(x, out):
    for z in range(2):
        total = 0.0
        for y in range(2):
            for r in range(1 + 2 * z):
                row = 0.0
                for t in range(64):
                    row += x[z, y, r, t]
                total += row * row
        out[z] = total


def test_groups_within_groups_have_barriers_of_their_own(target):
    x, got, wanted = whole_numbers(2, 2, 3, 64, dtype=np.float64), np.zeros(2), np.zeros(2)
    s = lt.kernel(squares_of_sums).lower(x, got).schedule()
    for loop, axis in zip("zyt", "zyx", strict=True):
        s.bind(loop, f"threadIdx.{axis}")
    compiled = s.compile(target)
    compiled(x, got)
    squares_of_sums(x, wanted)
    np.testing.assert_array_equal(got, wanted)
    assert "bar.sync" not in compiled.source("ptx")
    block = ThreadBlock((64, 2, 2), frozenset([frozenset([0]), frozenset([0, 1])]))
    assert [*block.barriers_for(64), *block.barriers_for(128)] == [1, 2, 3, 4, 5, 6]
    assert ThreadBlock((64, 15, 1), block.waiting).can_combine(frozenset([0, 1]))


def test_threads_may_not_scatter_into_one_array():
    def count(counts, labels):
        for i in range(32):
            counts[labels[i]] += 1

    s = lt.kernel(count).lower(np.zeros(9), np.zeros(32, np.int8)).schedule()
    s.bind("i", "threadIdx.x")
    with pytest.raises(lt.ScheduleError, match="may update one element of `counts`"):
        s.compile("cuda")


def look_twice(x, before, after):
    for row in range(2):
        first = x[row, 0]
        for i in range(64):
            before[row, i] = x[row, i + 1]
        for j in range(64):
            x[row, j] = before[row, j] + 1
        for k in range(64):
            after[row, k] = x[row, k + 1] + first * x[row, 0]


def test_a_load_after_a_barrier_sees_what_another_thread_wrote(target):
    got = whole_numbers(3, 2, 65)
    wanted = got.copy()
    s = lt.kernel(look_twice).lower(*got).schedule()
    s.bind("row", "blockIdx.x")
    for loop in "ijk":
        s.bind(loop, "threadIdx.x")
    s.compile(target)(*got)
    look_twice(*wanted)
    np.testing.assert_array_equal(got, wanted)
