"""A gather from a view reads the array behind the view."""

import numpy as np
import pytest

import looptc as lt
from tests.codegen.cpu.harness import integers, static_and_dynamic
from tests.ir.harness import agree

X, AT = integers((40, 30), high=1000), np.array([0, -1, 7, -9, 8])

THROUGH = {
    "slice": lambda x, at: x[3::2][at],
    "backwards": lambda x, at: x[::-3, 20:2:-2][at, at],
    "transpose": lambda x, at: x.T[at],
    "columns of a transpose": lambda x, at: x.T[:, at],
    "flattened transpose": lambda x, at: x[1:].T.reshape(-1)[at * 100],
}


@static_and_dynamic
@pytest.mark.parametrize("view", THROUGH)
def test_the_view_is_not_copied(view, dynamic):
    program = lt.jit(THROUGH[view], dynamic=dynamic).lower(X, AT)
    agree(program.compile(), THROUGH[view], X, AT)
    touching = [block for block in program._loops.blocks if "x" in {b.name for b in block.buffers}]
    reads = [a.element for block in touching for a in block.accesses if a.element.buffer.name == "x"]
    assert [read.is_gather for read in reads] == [True]


def test_a_slice_of_an_axis_that_is_kept():
    def f(x, at):
        return x[:, 1::2][at]

    agree(lt.jit(f), f, X, AT)


def test_a_subscript_is_checked_against_the_view():
    with pytest.raises(IndexError, match="size 5"):
        lt.jit(lambda x, at: x[10:15][at])(X, np.array([5]))
