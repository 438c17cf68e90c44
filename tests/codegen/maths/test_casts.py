"""A float that no integer can hold is cast as NumPy casts it on the same processor."""

import numpy as np
import pytest

import looptc as lt
from looptc.targets.cpu import host_cpu

HUGE = [np.nan, np.inf, -np.inf, 1e30, -1e30, 3e9, -3e9, -1.5]
# For other values and types, NumPy's own vector and scalar loops disagree.
CASES = [
    (HUGE, [np.int32, np.int64, *[np.uint32, np.uint64] * (not host_cpu().is_x86)]),
    ([np.nan, 7e4, -7e4, 300, -300], [np.int8, np.int16]),
    ([np.nan, 7e4, 300], [np.uint8, np.uint16]),
]


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize(("values", "targets"), CASES)
def test_values_out_of_range(source, values, targets):
    def casts(x):
        return [x.astype(target) for target in targets]

    x = np.array(values * 9, source)
    with np.errstate(invalid="ignore"):
        for found, wanted in zip(lt.jit(casts)(x), casts(x), strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)
