"""A float that no integer can hold is cast as NumPy's vector loops cast it on the same processor."""

import numpy as np
import pytest

import looptc as lt
from looptc.targets.cpu import host_cpu

VALUES = [np.nan, np.inf, -np.inf, 1e30, -1e30, 3e9, -3e9, 7e4, -7e4, 300, -300, -1.5]
# On x86, the last two depend on which of its loops NumPy has chosen.
TARGETS = [
    np.int8,
    np.int16,
    np.int32,
    np.int64,
    np.uint8,
    np.uint16,
    *[np.uint32, np.uint64] * (not host_cpu().is_x86),
]


@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_values_out_of_range(source):
    def casts(x):
        return [x.astype(target) for target in TARGETS]

    x = np.array(VALUES * 64, source)
    with np.errstate(invalid="ignore"):
        for found, wanted in zip(lt.jit(casts)(x), casts(x), strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)
