"""The CPU's pitfalls again on the GPU, at sizes that fill several blocks and leave a ragged one."""

from functools import partial, wraps

import numpy as np
import pytest

import looptc as lt
from looptc.simulator import memory
from looptc.simulator.device import Simulator
from tests import test_pitfalls as pitfalls
from tests.codegen.cpu.harness import assert_identical, integers, static_and_dynamic

# These are about the CPU, have a test of their own on the GPU, or take the simulator too long.
LEFT_OUT = {
    "test_these_sizes_reach_vectors_and_threads",
    "test_offsets_beyond_32_bits",
    "test_long_sums_are_as_accurate_as_pairwise_ones",
    "test_a_batch_of_seventy_thousand_small_products",
    "test_a_gather_from_a_flattened_array_does_not_copy_it",
    "test_an_uneven_split_with_rfactor_keeps_the_sum",
    "test_five_thousand_chained_operations",
    "test_a_row_of_six_million_overflows_no_stack",
}


def thinned(mark):
    """The simulator is slow. In the one mode left, sizes become symbolic where a test changes them."""
    if mark == static_and_dynamic.mark:
        return pytest.mark.parametrize("dynamic", [None]).mark
    names, values = mark.args
    return pytest.mark.parametrize(names, values[1::2]).mark


def with_fewer_cases(test):
    @wraps(test)
    def copy(**arguments):
        test(**arguments)

    copy.pytestmark = [thinned(mark) for mark in getattr(test, "pytestmark", [])]
    return copy


for name, test in vars(pitfalls).items():
    if name.startswith("test_") and name not in LEFT_OUT:
        globals()[name] = with_fewer_cases(test)
del test


@pytest.fixture(autouse=True, params=["cuda-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def on_the_gpu(request, monkeypatch):
    for decorator in ("jit", "kernel"):
        monkeypatch.setattr(lt, decorator, partial(getattr(lt, decorator), target=request.param))
    for name, size in {"ROWS": 37, "COLUMNS": 67, "LENGTH": 1031}.items():
        monkeypatch.setattr(pitfalls, name, size)


@static_and_dynamic
def test_offsets_beyond_32_bits_in_memory_that_is_hardly_touched(dynamic, monkeypatch):
    x = np.zeros((5, 2**30), np.int8)
    x[:, -101:] = integers((5, 101), np.int8)
    rows = np.int32([4, -1, 2, 3] * 9)
    garbage, copy_in = memory.garbage, Simulator.copy_in

    def copy_in_the_ends(device, address, data, stream=0):
        if data.size < x.size:
            copy_in(device, address, data, stream)
            return
        for row in range(len(x)):
            copy_in(device, address + (row + 1) * 2**30 - 101, x[row, -101:].view(np.uint8), stream)

    monkeypatch.setattr(memory, "garbage", lambda n: garbage(n) if n < x.size else np.zeros(n, np.uint8))
    monkeypatch.setattr(Simulator, "copy_in", copy_in_the_ends)

    def far_ends(x, rows):
        return x[:, -1] + 1, x[:, -101:] * 2, x[rows, -2], x.reshape(-1)[rows * np.int64(2**30) - 7]

    assert_identical(lt.jit(far_ends, dynamic=dynamic)(x, rows), far_ends(x, rows))
