"""Local copies of operands and of results, and partial results of reductions."""

import numpy as np
import pytest

import looptc as lt
from tests.schedule.harness import Case, product, product_shapes, refused, smooth, whole_numbers


def total(x, o):
    for i in range(x.shape[0]):
        o[0] += x[i]


@pytest.mark.parametrize("dynamic", [False, True])
def test_rfactor_of_an_uneven_split(dynamic):
    case = Case(total, (101,), (1,), dynamic=dynamic)
    outer, _ = case.s.split("i", 8)
    case.s.rfactor(outer)
    case.s.parallel(outer)
    case.check(*[[(3,), (1,)], [(64,), (1,)]] * dynamic)


def test_rfactor_of_the_inner_half_of_an_uneven_split():
    case = Case(total, (101,), (1,))
    outer, inner = case.s.split("i", 8)
    case.s.reorder(inner, outer)
    case.s.rfactor(inner)
    case.check()


def test_rfactor_of_a_recurrence_is_refused():
    def horner(x):
        s = 0.0
        for i in range(x.shape[0]):
            s = 2 * s + x[i]
        return s

    s = Case(horner, (9,)).s
    refused(s, lambda: s.rfactor("i"), "not a reduction")


def test_rfactor_of_a_running_sum_is_refused():
    def running(x, o):
        s = 0.0
        for i in range(x.shape[0]):
            s += x[i]
            o[i] = s

    s = Case(running, (9,), (9,)).s
    refused(s, lambda: s.rfactor("i"), "which iteration")


def test_strict_fp_keeps_a_sums_order():
    s = Case(total, (9,), (1,), strict_fp=True).s
    refused(s, lambda: s.rfactor("i"), "strict_fp")
    refused(s, lambda: s.reverse("i"), "which iteration")
    refused(s, lambda: s.vectorize("i"), "which iteration")


@pytest.mark.parametrize("strict_fp", [False, True])
def test_cache_write_at_a_vector_loop_is_a_register(strict_fp):
    case = Case(product, *product_shapes(7, 19, 5), strict_fp=strict_fp)
    case.s.vectorize("j", 8)
    case.s.unroll("i", jam=3)
    assert case.s.cache_write("c.1", at="j") == "c_local"
    assert "c_local[" not in str(case.s)
    case.check()


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_packed_product(dynamic):
    case = Case(product, *product_shapes(7, 19, 5), dynamic=dynamic)
    s = case.s
    io, jo, ii, ji = s.tile(["i", "j"], [3, 8])
    s.reorder(jo, io, "k", ii, ji)
    s.cache_read("c.1", "b", at=jo, layout=["k", ji], scope="local")
    s.cache_write("c.1", at=io, scope="local")
    s.vectorize(ji)
    assert "c_local: float64[3, 8]" in str(s)
    case.check(*[product_shapes(2, 3, 11)] * dynamic)


def test_stale_copies_are_refused():
    s = Case(smooth, (5, 5)).s
    refused(s, lambda: s.cache_read("a", "a", at="i"), "out of date")

    def mirrored(a):
        for i in range(5):
            for j in range(5):
                a[i, j] = a[i, 4 - j] + 1

    s = Case(mirrored, (5, 5)).s
    refused(s, lambda: s.cache_write("a", at="i"), "reads a")


def test_a_recurrence_works_on_one_copy():
    case = Case(smooth, (5, 5))
    case.s.cache_write("a", at="i")
    case.check()


def test_a_stencils_reads_share_one_window():
    def slopes(x, o):
        for i in range(x.shape[0] - 2):
            o[i] = x[i + 2] - x[i]

    case = Case(slopes, (23,), (23,))
    case.s.cache_read("o", "x", at=case.s.split("i", 8)[0], scope="shared")
    assert "x_packed: float64[10]" in str(case.s)
    assert str(case.s).count("x[") == 1
    case.check()


def test_the_array_may_be_a_tensor():
    x = lt.tensor((6, 5), "float64", name="x")
    s = lt.lower([x], lt.compute((5, 6), lambda i, j: x[j, i], name="y")).schedule()
    refused(s, lambda: s.cache_read("y", "z"), "It reads: x")
    refused(s, lambda: s.cache_read("y", x, scope="global"), "'shared'")
    refused(s, lambda: s.cache_read("y", x, layout=["q"]), "layout")
    assert s.cache_read("y", x, at=s.loops("y")[0]) == "x_packed"
    (values,) = whole_numbers((6, 5))
    np.testing.assert_array_equal(s.compile()(values), values.T)


def twice_over(a, o):
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1]):
            o[i, 0] += a[i, j]
        for k in range(1, a.shape[1]):
            o[i, k] = a[i - 1, k] + a[i, k - 1]


@pytest.mark.parametrize("dynamic", [False, True])
def test_several_blocks_share_one_copy(dynamic):
    case = Case(twice_over, (4, 6), (4, 6), dynamic=dynamic)
    s = case.s
    refused(s, lambda: s.cache_read(["o", "o.1"], "a", at="j"), "not inside")
    refused(s, lambda: s.cache_read(["o", "o.1"], "a", at="i", layout=["j"]), "own layout")
    s.cache_read(["o.1", "o"], "a", at="i", scope="shared")
    assert str(s).count(" a[") == 1
    assert {buffer.scope for buffer in s._draft.block("o").buffers} == {None, "shared"}
    case.check(*[[(3, 9), (3, 9)]] * dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_padded_copy_has_one_size_at_the_edges_too(dynamic):
    def diagonals(a, o):
        for i in range(1, a.shape[0]):
            for j in range(1, a.shape[1] - 1):
                o[i, j] = a[i - 1, j - 1] + a[i, j + 1]

    case = Case(diagonals, (6, 13), (6, 13), dynamic=dynamic)
    s = case.s
    if dynamic:
        refused(s, lambda: s.cache_read("o", "a", at="i", multiple=4), "not constant")
    s.cache_read("o", "a", at=s.tile(["i", "j"], [2, 4])[1], multiple=4)
    assert "a_packed: float64[3, 8]" in str(s)
    case.check(*[[(2, 3), (2, 3)], [(5, 18), (5, 18)]] * dynamic)


def test_a_shared_copy_must_not_miss_a_write_between_its_readers():
    def between(a, o):
        for i in range(4):
            o[i, 0] = a[i]
            a[i] = 5.0
            o[i, 1] = a[i]

    s = Case(between, (4,), (4, 2)).s
    refused(s, lambda: s.cache_read(["o", "o.1"], "a", at="i"), "out of date")


def test_prefetch_of_a_temporary_that_an_earlier_nest_fills():
    def doubled_and_added(x, o):
        t = np.empty_like(x)
        for a in range(x.shape[0]):
            for b in range(x.shape[1]):
                t[a, b] = 2 * x[a, b]
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                o[i, j] = t[i, j] + t[0, j]

    case = Case(doubled_and_added, (5, 32), (5, 32))
    rows, row = case.s.loops("o")
    case.s.prefetch("t", at=row, ahead=rows)
    case.check()
    assert "llvm.prefetch" in case.s.compile().source("llvm")


def test_a_recurrence_of_additions_copies_in_only_what_it_has_not_made():
    def running(x, y):
        for j in range(1, 9):
            y[j] = x[j]
            y[j] += y[j - 1]

    case = Case(running, (9,), (9,))
    case.s.cache_write("y.1")
    assert "y_local[0] = y[0]" in str(case.s)
    case.check()
