"""The check that the gradient benchmarks make of each result."""

import numpy as np

from benchmarks.training import _fault


def test_a_wrong_value_or_gradient_is_found():
    right = [np.array(1e-3), np.ones(100), np.zeros(3)]
    assert _fault([x + 1e-9 for x in right], right, 1e-4) is None
    assert _fault([np.array(2e-3), *right[1:]], right, 1e-4)
    assert _fault([*right[:2], np.array([0, 0.1, 0])], right, 1e-4)
    assert _fault([*right[:2], np.full(3, np.nan)], right, 1e-4)
