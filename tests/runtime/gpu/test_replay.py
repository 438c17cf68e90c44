"""Calls that are like earlier ones, which native code makes from a list, or from a CUDA graph."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from tests.runtime.gpu.fake_driver import ILLEGAL_ADDRESS, OUT_OF_MEMORY
from tests.runtime.gpu.producers import CupyArray, Tensor

X = np.arange(24, dtype=np.float32).reshape(4, 6)
# The general path takes the first calls.
WARM = 3


@pytest.fixture
def earlier(fake):
    """The memory that other tests have left."""
    return set(fake.sizes)


def scaled(x, factor, offset):
    return x * factor + offset, x.sum(axis=0)


@pytest.mark.parametrize("library", [Tensor, CupyArray])
def test_later_calls_skip_dlpack_and_follow_new_data_and_scalars(fake, earlier, library, monkeypatch):
    function = lt.jit(scaled)
    for trip in range(WARM + 3):
        if trip == WARM:
            monkeypatch.setattr(library, "__dlpack__", None)
        x = library(fake, X + trip)
        for found, expected in zip(function(x, trip / 2, 3), scaled(X + trip, trip / 2, 3), strict=True):
            assert_array_equal(found.numpy(), expected, strict=True)
    assert set(fake.launches) == {(0, library.stream)}
    del found
    assert fake.sizes.keys() <= earlier


def test_another_layout_size_type_or_alignment_is_noticed(fake):
    function, x = lt.jit(scaled), Tensor(fake, X)
    others = [
        x.viewed(take) for take in (lambda a: a[:, ::2], lambda a: a[:2], lambda a: a[1:3], np.transpose)
    ]
    for array in [x, *others, Tensor(fake, X.astype(int))] * WARM:
        for offset in (1, 2):
            assert_array_equal(function(array, 2.0, offset)[0].numpy(), array.get() * 2 + offset)


def test_results_feed_back_and_arrays_of_two_streams_are_ordered(fake):
    add = lt.jit(lambda x, y: x + y)
    total = x = Tensor(fake, X)
    for trip in range(2 * WARM):
        total = add(add(total, x), CupyArray(fake, X * trip))
    assert_array_equal(total.numpy(), X * (1 + 2 * WARM + sum(range(2 * WARM))))


def test_a_failed_check_raises_and_leaves_nothing(fake, earlier):
    take, x = lt.jit(lambda x, at: x[at]), Tensor(fake, X)
    for at in [1] * WARM + [9, 2, 9]:
        if at < len(X):
            assert_array_equal(take(x, Tensor(fake, np.array([at]))).numpy(), X[[at]])
        else:
            with pytest.raises(IndexError, match="9"):
                take(x, Tensor(fake, np.array([at])))
    gc.collect()
    assert fake.sizes.keys() <= earlier


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("cuMemAllocFromPoolAsync", OUT_OF_MEMORY),
        ("cuLaunchKernel", OUT_OF_MEMORY),
        ("cuLaunchKernel", ILLEGAL_ADDRESS),
    ],
)
def test_a_failure_in_the_list_names_the_call(fake, earlier, name, code):
    function, x = lt.jit(scaled), Tensor(fake, X)
    for _ in range(WARM):
        function(x, 1.0, 1)
    fake.refusals[name] = code
    with pytest.raises(lt.DeviceError, match=f"{name} failed"):
        function(x, 1.0, 1)
    assert code == ILLEGAL_ADDRESS or fake.sizes.keys() <= earlier


def diffuse(x, steps):
    for _ in range(steps):
        x[1:-1] = x[:-2] + x[2:] - x[1:-1]


def test_a_time_loop_becomes_a_graph_once_its_addresses_repeat(fake):
    fake.reuses_memory = True
    kernel, expected = lt.kernel(diffuse, dynamic=True), np.arange(300) ** 2 % 7
    x = Tensor(fake, expected)
    for _ in range(5):
        before = len(fake.launches)
        kernel(x, 6)
        diffuse(expected, 6)
        assert_array_equal(x.get(), expected)
    assert fake.calls["cuGraphInstantiateWithFlags"] == 1 and len(fake.launches) == before
    kernel.clear_cache()
    gc.collect()
    assert fake.calls["cuGraphExecDestroy"] == 1


def test_a_graph_clears_memory_as_its_launches_do(fake):
    def checked(x, at):
        diffuse(x, 6)
        return x[at]

    fake.reuses_memory, expected, at = True, np.arange(300) ** 2 % 7, np.array([5, 200])
    kernel, x, places = lt.kernel(checked, dynamic=True), Tensor(fake, expected), Tensor(fake, at)
    for _ in range(6):
        assert_array_equal(kernel(x, places).numpy(), checked(expected, at))
    assert fake.calls["cuGraphAddMemsetNode"] and fake.calls["cuGraphLaunch"]


def test_writes_in_place_take_the_shortcut_unless_the_arrays_overlap(fake, monkeypatch):
    @lt.kernel
    def shift_into(y, x):
        for i in range(len(x)):
            y[i] += x[i]
        return {"doubled": x * 2}

    expected = np.arange(32)
    memory = Tensor(fake, expected)

    def call(start, other):
        found = shift_into(*(memory.viewed(lambda a, k=k: a[k : k + 8]) for k in (start, other)))
        assert_array_equal(
            found["doubled"].numpy(),
            shift_into.__wrapped__(expected[start:][:8], expected[other:][:8])["doubled"],
        )
        assert_array_equal(memory.get(), expected)

    for start, other in [(0, 16)] * WARM + [(6, 0), (0, 6), (0, 0)]:
        call(start, other)
    monkeypatch.setattr(Tensor, "__dlpack__", None)
    call(8, 0)
    call(0, 8)


def climb(x, limit):
    while x.max() < limit:
        x += 1
        if x[0] < 0:
            raise ValueError("negative")


@pytest.mark.parametrize("reuses_memory", [False, True])
def test_a_convergence_loop_is_a_graph_from_its_first_call_on(fake, earlier, reuses_memory):
    fake.reuses_memory, kernel = reuses_memory, lt.kernel(climb)
    for steps in (60, 0, 25, 25, 3):
        x = Tensor(fake, np.zeros(1100))
        fake.calls.clear()
        kernel(x, float(steps))
        assert fake.calls["cuStreamSynchronize"] <= 2 + steps // 6
        assert steps < 60 or (fake.calls["cuGraphLaunch"] > 3 and fake.calls["cuLaunchKernel"] < 160)
        assert_array_equal(x.get(), steps)
    x = Tensor(fake, np.full(1100, -5.0))
    with pytest.raises(ValueError, match="negative"):
        kernel(x, 9.0)
    assert_array_equal(x.get(), -4)
    kernel(x := Tensor(fake, np.zeros(1100)), 2.0)
    assert_array_equal(x.get(), 2)
    assert fake.sizes.keys() <= earlier


def test_a_time_loop_between_two_conditions_is_replayed(fake):
    def relax(x, steps):
        while x.min() < 50:
            for _ in range(steps):
                x[:] = x[::-1] + 1

    fake.reuses_memory, x = True, Tensor(fake, np.zeros(20_000, np.int32))
    lt.kernel(relax, dynamic=True)(x, 10)
    assert_array_equal(x.get(), 50)
    assert fake.calls["cuGraphLaunch"] == 3


def test_a_loop_that_resizes_an_array_is_not_replayed_alone(fake):
    def prefix(x, steps):
        y = x[:1] * 2
        for step in range(steps):
            y = x[: step + 1] * 2
        return y

    kernel, x = lt.kernel(prefix, dynamic=True), Tensor(fake, np.arange(20))
    for _ in range(WARM):
        assert_array_equal(kernel(x, 9).numpy(), np.arange(9) * 2)
