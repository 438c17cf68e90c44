"""An array of many parts is built by assignments, and one of a few stays an expression."""

import numpy as np
import pytest

import looptc as lt
from looptc.frontend.tracing import trace
from looptc.graph.assemble import assemble_in_place
from looptc.graph.statements import Assign
from tests.codegen.cpu.harness import integers, static_and_dynamic
from tests.ir.harness import agree

X = integers((24, 19))


def assignments(function, dynamic=False):
    agree(lt.jit(function, dynamic=dynamic), function, X)
    graph = assemble_in_place(trace(function, (X,), {}, dynamic=dynamic).graph)
    return sum(isinstance(step, Assign) for step in graph.statements)


@pytest.mark.parametrize(("parts", "expected"), [(8, 0), (9, 9)])
def test_a_concatenation(parts, expected):
    assert assignments(lambda x: np.concatenate([x[k : 2 * k + 1] + k for k in range(parts)])) == expected


@pytest.mark.parametrize(("rows", "expected"), [(8, 0), (9, 10)])
def test_a_chain_of_updates(rows, expected):
    def f(x):
        out = x * 2
        for i in list(range(rows)):
            out[2 * i] = x[i] + i
        return out

    assert assignments(f) == expected


@static_and_dynamic
def test_values_taken_along_the_way_do_not_see_later_updates(dynamic):
    def f(x):
        out, sums = x.copy(), []
        for i in range(1, 11):
            out[i] = out[i - 1, ::-1] + out[i, ::-1]
            sums.append(out[:, 3].sum())
            if i == 5:
                halfway = out.copy()
        return out, halfway, sum(sums)

    assert assignments(f, dynamic) == 11
