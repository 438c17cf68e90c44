"""A float that no integer can hold is cast as NumPy casts it on the same processor."""

import numpy as np
import pytest

import looptc as lt
from looptc.targets.cpu import host_cpu

SIGNED = [np.int8, np.int16, np.int32, np.int64]
# On x86, NumPy's vector and scalar loops disagree about these.
UNSIGNED = [np.uint8, np.uint16, *[np.uint32, np.uint64] * (not host_cpu().is_x86)]


@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_values_out_of_range(source):
    def casts(x):
        return [x.astype(target) for target in SIGNED + UNSIGNED]

    x = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 3e9, -3e9, 7e4, -7e4, 300, -300, -1.5] * 3, source)
    with np.errstate(invalid="ignore"):
        for found, wanted in zip(lt.jit(casts)(x), casts(x), strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)
