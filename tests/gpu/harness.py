"""Assembling with ptxas, and the workloads at their benchmark sizes without their data."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import looptc as lt
from benchmarks.gpu.assembler import frames
from benchmarks.gpu.assembler import ptxas as ptxas
from benchmarks.workloads import arrays, loops, variety

ARRAY_WORKLOADS = arrays.WORKLOADS | variety.WORKLOADS

needs_ptxas = pytest.mark.skipif(sys.platform == "darwin", reason="NVIDIA has no ptxas for macOS")


def assert_in_registers(report):
    """No kernel spills, or keeps an array on its stack."""
    assert set(frames(report)) == {(0, 0, 0)}, report


def blank(shape, dtype=np.float64):
    return np.zeros(shape, dtype)


# Zeros that are never touched cost nothing, unlike random numbers.
BLANKS = SimpleNamespace(standard_normal=blank, random=blank, integers=lambda low, high, n: blank(n, int))


def at_benchmark_size(name):
    """The workload's program, for the simulator."""
    if name in loops.WORKLOADS:
        function, inputs = loops.WORKLOADS[name]
        return lt.kernel(function, target="cuda-sim").lower(*inputs(BLANKS, loops.SIZES[name]))
    function, inputs = ARRAY_WORKLOADS[name]
    return lt.jit(function, target="cuda-sim").lower(*inputs(BLANKS))


def moved_bytes(counts):
    """Of global memory, counting each sector that a request touches as if there were no cache."""
    return 32 * (counts.load_sectors + counts.store_sectors)
