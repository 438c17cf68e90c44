"""Loops have the user's names, and answer to their positional ones too."""

import re

import numpy as np
import pytest

import looptc as lt
from tests.schedule.harness import whole_numbers


def product(a, b, name=None):
    depth = lt.reduce_axis(a.shape[1])
    return lt.compute(
        (len(a), b.shape[1]), lambda row, col: lt.sum(a[row, depth] * b[depth, col], depth), name
    )


A, B = whole_numbers((12, 20), (20, 16))


@pytest.mark.parametrize("name", [None, "c"])
def test_an_expressions_loops_are_named_after_its_indices(name):
    s = lt.jit(product).lower(A, B, name).schedule()
    assert s.loops(name or "total") == ["row", "col", "depth"]
    assert s.split("row", 4) == ("row_o", "row_i")
    assert s.split("row_i", 2) == ("row_io", "row_ii")
    np.testing.assert_array_equal(s.compile()(A, B, name), A @ B)


def test_a_script_in_positional_names_applies():
    s = lt.jit(product).lower(A, B, "c").schedule()
    s.tile(["i", "j"], [4, 8])
    s.split("r", 5)
    s.reorder("ro", "ii", "ri", "ji")
    s.cut("ii", "io + 1")
    s.fuse("io", "jo")
    s.parallel("iojo")
    s.vectorize("ji")
    assert s.loops("c") == ["row_o_col_o", "depth_o", "row_i", "depth_i", "col_i"]
    assert "s.cut('row_i', 'row_o + 1')" in s.script()
    np.testing.assert_array_equal(s.compile()(A, B, "c"), A @ B)


def test_no_name_takes_another_loops_position():
    s = lt.jit(lambda a: lt.compute(a.shape, lambda j, i: a[j, i] + 1, "b")).lower(A).schedule()
    assert s.loops("b") == ["j1", "i1"]
    s.split("i", 4)
    assert "range(3)" in str(s)


def test_a_positional_script_means_positions_throughout():
    def blur(a):
        return lt.compute((10, 18), lambda h, w: a[h, w] + a[h + 2, w + 2], "b")

    s = lt.jit(blur).lower(A).schedule()
    s.cache_read("b", "a", at="i")
    (copy,) = set(s.blocks) - {"b"}
    s.unroll("w")
    assert f"s.unroll({s.loops(copy)[1]!r})" in s.script()
    assert s.loops("b") == ["h", "w"]


def test_derived_names_stay_short():
    program = lt.jit(lambda x, w: np.tanh(x.T @ w).sum(1)).lower(*[np.ones((512, 512), np.float32)] * 2)
    names = re.findall(r"for (\w+) in", str(program.auto_schedule("cuda")))
    assert 3 < max(map(len, names)) <= 9
