"""Arguments that overlap, arrays that swap names, and views of bytes."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_array_equal

import looptc as lt
from looptc.runtime.aliases import windows_of
from tests.frontend.harness import assert_same, cases, check_compiled, sample


def test_windows_repeat_any_slice_or_transpose():
    rng, base = np.random.default_rng(0), np.arange(4 * 5 * 7).reshape(4, 5, 7)

    def item(extent):
        start = int(rng.integers(extent))
        return start if rng.random() < 0.2 else slice(start, None, int(rng.choice([-3, -2, -1, 1, 2, 3])))

    for _ in range(300):
        view = base[(*map(item, base.shape), ...)]
        view = view.transpose(rng.permutation(view.ndim))
        view = np.broadcast_to(view, (2, *view.shape)) if rng.random() < 0.2 else view
        _, window = windows_of([base, view])
        assert_array_equal(window.of(np.arange(window.stop)), view, strict=True)


def update(a, b):
    a += b
    a *= b
    return a, b[1:], a - b


def running(a, b):
    for i in range(len(a)):
        a[i] += b[i] + i
    return a, b[1:], a - b


@pytest.mark.parametrize(("decorator", "function"), [(lt.jit, update), (lt.kernel, running)])
@pytest.mark.parametrize(
    "pair",
    [
        lambda z: (z, z),
        lambda z: (z[1:], z[:-1]),
        lambda z: (z.ravel()[1:], z.ravel()[:-1]),
        lambda z: (z, z.T),
        lambda z: (z[::2, ::-3], z[:5, :3]),
        lambda z: (z, np.broadcast_to(z[2], z.shape)),
    ],
)
def test_overlapping_arguments_behave_as_in_numpy(decorator, function, pair):
    compiled = decorator(function)
    compiled(*(x.copy() for x in pair(sample(9, 9, dtype=int))))
    for _ in range(2):
        actual, expected = sample(9, 9, dtype=int), sample(9, 9, dtype=int)
        a, b = pair(actual)
        result = compiled(a, b)
        assert_same((result, actual), (function(*pair(expected)), expected))
        assert result[0] is a
        assert result[1].__array_interface__["data"] == b[1:].__array_interface__["data"]
    assert [variant.reason for variant in compiled.variants].count("`a` and `b` overlap in memory") == 1


def test_overlap_that_is_no_view_of_one_array_is_refused():
    z = np.arange(8)
    with pytest.raises(lt.TraceError, match="writes to `a`, which overlaps `b`"):
        lt.jit(update)(z, z.view(np.int32)[:8])
    assert_array_equal(z, np.arange(8))


def count_up(out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] += i + j


@pytest.mark.parametrize("decorator", [lt.jit, lt.kernel])
@pytest.mark.parametrize(
    "view",
    [
        lambda z: sliding_window_view(z[:6], 3, writeable=True),
        lambda z: as_strided(z, (4, 3), (0, 8)),
        lambda z: as_strided(z, (4, 3), (16, 24))[::-1],
        lambda z: as_strided(z, (4, 3), (20, 8)),
        lambda z: as_strided(z.view(z.dtype.newbyteorder()), (4, 3), (16, 8)),
    ],
    ids=["window", "broadcast", "interleaved", "half an element", "swapped"],
)
def test_a_written_argument_that_overlaps_itself_is_refused_on_every_path(decorator, view, target):
    z, sound = np.zeros(40), np.zeros((4, 6))[:, :3]
    warm, warm_with_any_strides = decorator(count_up), decorator(count_up)
    warm(sound)
    warm_with_any_strides(sound[:, ::-1])
    program = decorator(count_up).lower(sound.copy())
    compiled = [decorator(count_up), warm, warm_with_any_strides, decorator(count_up, target=target)]
    for function in (*compiled, program.compile(), program.compile(target)):
        with pytest.raises(
            lt.TraceError, match=r"writes to `out`, whose elements overlap.*\n.*function\(view"
        ):
            function(view(z))
    assert not z.any()


def test_an_argument_that_overlaps_itself_may_be_read():
    windows, out = sliding_window_view(np.arange(6.0), 3, writeable=True), np.zeros((4, 3))
    lt.jit(update)(out, windows)
    assert_array_equal(out, windows**2)


def test_exactly_the_layouts_that_overlap_themselves_are_refused():
    @lt.jit(dynamic=True)
    def bump(x):
        x += 1

    rng, refused = np.random.default_rng(0), 0
    for _ in range(1500):
        # Strides other than 2, and extents other than 1 on two axes, keep the variants few.
        shape, strides = rng.integers([1, 2, 2], 4), rng.choice([0, 1, 3, 4, 6, 8, 10, 14, 22], 3)
        strides *= rng.choice([-1, 1], 3)
        memory, expected = np.zeros(300, np.uint8), np.zeros(300, np.uint8)
        x, plain = (np.ndarray(shape, np.int16, room, 150, strides) for room in (memory, expected))
        starts = np.sort(strides @ np.indices(shape).reshape(3, -1))
        if np.diff(starts).min() < x.itemsize:
            with pytest.raises(lt.TraceError, match="elements overlap"):
                bump(x)
            refused += 1
        else:
            bump(x)
            plain += 1
        assert_array_equal(memory, expected)
    assert 100 < refused < 1400
    bump(as_strided(memory, (0, 5, 5), (0, 0, 0)))


def jacobi(a, b, steps):
    for _ in range(steps):
        b[1:-1] = 0.5 * (a[2:] + a[:-2])
        a, b = b, a
    return a


def jacobi_with_a_local(a, b, steps):
    new, total = a.copy(), 0
    for t in range(1, steps + 1):
        for i in range(1, len(a) - 1):
            new[i] = a[i - 1] - a[i + 1] * t + b[i]
        total += new[2]
        a, new = new, a
    a[0] = total
    return a, new


def wave(a, b, steps):
    c = np.zeros_like(a)
    for _ in range(steps):
        c[1:-1] = b[2:] + b[:-2] - a[1:-1]
        a, b, c = b, c, a
    return b


def until_settled(a, b, steps):
    change, trips = 1.0, 0
    while change > 1e-3 and trips < steps:
        b[1:-1] = 0.5 * (a[2:] + a[:-2])
        change = np.abs(a - b).max()
        a, b = b, a
        trips += 1
    return a.sum(), trips


def with_a_break(a, b, steps):
    for t in range(9):
        b[:] = a[::-1] + t
        if t == steps:
            break
        a, b = b, a
    return a - b


def written_then_replaced(a, b, steps):
    for t in range(steps):
        a[0] = t
        a = a + np.roll(a, 1) * b
    return a


def replaced_until_large(a, b, steps):
    while a.sum() < 10.0**steps - 9:
        a[1:] += b[1:]
        a = 2 * np.abs(a)
    return a.sum()


@cases(
    jacobi,
    jacobi_with_a_local,
    wave,
    until_settled,
    with_a_break,
    written_then_replaced,
    replaced_until_large,
)
def test_arguments_change_names_in_a_time_loop(function):
    compiled = lt.kernel(function)
    for steps in (4, 5, 0, -1, 1, 6):
        actual, expected = ([sample(21, dtype=float), np.arange(21.0)] for _ in range(2))
        have, want = compiled(*actual, steps), function(*expected, steps)
        assert_same((have, actual), (want, expected))
        assert [have is x for x in actual] == [want is x for x in expected]


def test_a_swap_with_symbolic_sizes():
    check_compiled(lt.kernel, jacobi, sample(40), sample(40) + 1, 7, modes=[True])


@cases(lambda x: x.view(np.uint32), lambda x: x[1:].copy().view(np.uint8), lambda x: x.view(np.float32))
def test_the_bytes_of_a_swapped_array_are_refused(function):
    x = sample(5)
    swapped, compiled = x.astype(x.dtype.newbyteorder()), lt.jit(function)
    assert_same(compiled(x), function(x))
    with pytest.raises(lt.TraceError, match="`x` is byte-swapped"):
        compiled(swapped)
    with pytest.raises(lt.TraceError, match="`swapped` is byte-swapped"):
        lt.jit(lambda y: function(swapped)[0] + y)(x)
    with pytest.raises(lt.TraceError, match="a captured array is byte-swapped"):
        lt.jit(lambda y: function(swapped)[0] + y).lower(x)


def test_the_bits_of_a_float_argument_need_no_new_variant():
    compiled = lt.jit(lambda s: np.float64(s).view(np.int64))
    assert [compiled(s) for s in (1.0, -2.0)] == [np.float64(s).view(np.int64) for s in (1.0, -2.0)]
    assert len(compiled.variants) == 1
    assert lt.jit(lambda: int(np.ones(2, np.float32).view(np.int32)[0]))() == 0x3F800000


@pytest.mark.parametrize("decorator", [lt.jit, lt.kernel])
def test_is_tells_one_array_from_two(decorator):
    def distances(a, b):
        return a * 0 if a is b else a - b + 1

    compiled, x = decorator(distances), sample(5)
    for pair in [(x, x), (x, x.copy()), (x, x), (x, x[:])]:
        assert_same(compiled(*pair), distances(*pair))
