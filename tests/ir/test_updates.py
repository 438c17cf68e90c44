"""Sums that are recognised, predicated or regrouped add nothing of their own."""

import numpy as np
import pytest

import looptc as lt
from tests.codegen.cpu.harness import static_and_dynamic
from tests.ir.harness import agree


def total(x):
    s = x[0]
    for i in range(len(x)):
        s += x[i]
    return s


def total_of_positives(x):
    s = x[0]
    for i in range(len(x)):
        if x[i] > 0:
            s += x[i]
    return s


def into_each(x):
    for _ in range(3):
        for i in range(len(x)):
            if x[i] > 0:
                x[i] += 1


def numpy_total(x):
    return x.sum(), x[:, None].T @ (x[:, None] * x[:, None])


@static_and_dynamic
@pytest.mark.parametrize("function", [total, total_of_positives, into_each, numpy_total])
def test_the_sign_of_a_zero_sum(function, dynamic):
    compiled = lt.kernel(function, dynamic=dynamic)
    for n in (37, 70_001):
        agree(compiled, function, np.full(n, -0.0, np.float32))
