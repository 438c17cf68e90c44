"""Compares native code with plain NumPy, value for value."""

import numpy as np
import pytest

import looptc as lt
from looptc.targets.cpu import Cpu

CPUS = {
    "avx2": Cpu("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma"),
    "avx512": Cpu("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f,+avx512bw,+avx512vl,+avx2,+fma"),
    "neon": Cpu("aarch64-unknown-linux-gnu", "generic", "+neon"),
}

static_and_dynamic = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def integers(shape, dtype=np.float32, low=-9, high=10, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_identical(actual, expected):
    """The same types, shapes and values, with NaN equal to NaN."""
    for position, (have, want) in enumerate(zip(as_tuple(actual), as_tuple(expected), strict=True)):
        np.testing.assert_array_equal(have, want, strict=True, err_msg=f"result {position}")


def check(function, *calls, dynamic):
    """Each call is a tuple of arguments, which the function must not write to."""
    compiled = lt.jit(function, dynamic=dynamic)
    for arguments in calls:
        with np.errstate(all="ignore"):
            expected = function(*arguments)
        assert_identical(compiled(*arguments), expected)
