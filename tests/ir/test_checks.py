"""A subscript check against an extent that changes with a loop's counter."""

import numpy as np
import pytest

import looptc as lt
from tests.codegen.cpu.harness import integers, static_and_dynamic
from tests.ir.harness import agree

X = integers(40, np.float64)


def from_each_tail(x, at):
    out = np.zeros(30)
    for i in range(30):
        out[i] = x[i:][at].sum()
    return out


def assert_checks_the_shortest_tail(compiled):
    agree(compiled, from_each_tail, X, np.array([0, 10, -11, 3, 4, 5, 6, 7, 8]))
    with pytest.raises(IndexError, match="size 11"):
        compiled(X, np.array([0, 11, -11, 3, 4, 5, 6, 7, 8]))


@static_and_dynamic
def test_the_extent_follows_the_counter(dynamic):
    assert_checks_the_shortest_tail(lt.kernel(from_each_tail, dynamic=dynamic))


@pytest.mark.parametrize(
    "change",
    [lambda s, i: s.split(i, 7), lambda s, i: s.reverse(i), lambda s, i: s.shift(i, 5)],
    ids=["split", "reverse", "shift"],
)
def test_the_extent_follows_a_primitive(change):
    schedule = lt.kernel(from_each_tail).lower(X, np.arange(9)).schedule()
    change(schedule, schedule.loops("check")[0])
    assert_checks_the_shortest_tail(schedule.compile())
