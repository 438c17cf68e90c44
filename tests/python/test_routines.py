"""A routine of the package's own is compiled into its caller."""

import numpy as np

import looptc as lt
from looptc.frontend.tracer.routines import routine

WEIGHTS = np.array([1.0, 10.0, 100.0])


@routine
def first_above(x, limit=0.5):
    weighted = np.zeros(len(x), np.float64)
    for i in range(len(x)):
        if x[i] > limit:
            return i, weighted
        weighted[i] = x[i] * WEIGHTS[i % 3]
    return -1, weighted


def test_a_routine_compiles_its_loops_and_branches(monkeypatch):
    monkeypatch.setattr(first_above, "__module__", "looptc.frontend.routines")

    def caller(x):
        return first_above(x)

    x = np.linspace(0, 1, 5000)
    np.testing.assert_equal(lt.kernel(caller)(x), caller(x))
