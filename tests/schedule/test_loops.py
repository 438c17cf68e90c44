"""The primitives that reshape and reorder loops."""

import itertools

import numpy as np
import pytest

from tests.schedule.harness import (
    Case,
    diagonal,
    differences,
    product,
    product_shapes,
    refused,
    scale,
    smooth,
)

static_and_symbolic = pytest.mark.parametrize("dynamic", [False, True])


@static_and_symbolic
def test_uneven_tiles_across_a_reductions_start(dynamic):
    case = Case(product, *product_shapes(7, 10, 5), dynamic=dynamic)
    loops = case.s.tile(["i", "j", "k"], [3, 4, 2])
    assert case.s.loops("c.1") == list(loops)
    case.check(*[product_shapes(2, 13, 9)] * dynamic)


@static_and_symbolic
def test_a_cut_range_has_parts_that_are_scheduled_apart(dynamic):
    case = Case(product, *product_shapes(7, 10, 5), dynamic=dynamic)
    refused(case.s, lambda: case.s.cut("j", "k"), "not an affine position")
    case.s.vectorize(case.s.cut("j", "i + 1"))
    case.s.cut("i", 100)
    assert len(case.s.blocks) == 8
    case.check(*[product_shapes(12, 3, 9)] * dynamic)


@static_and_symbolic
def test_aligned_strips_have_a_head_and_a_tail(dynamic):
    case = Case(product, *product_shapes(7, 10, 13), dynamic=dynamic)
    refused(case.s, lambda: case.s.align("k", "b", 4), "does not walk along")
    _, _, strip, _ = case.s.align("k", "a", 4)
    case.s.vectorize(strip)
    case.check(*(product_shapes(5, depth, depth) for depth in range(1, 9) if dynamic))


@static_and_symbolic
@pytest.mark.parametrize("step", [1, -1])
def test_loops_that_are_aligned_together_pass_their_row_on(step, dynamic):
    def centred(x, y):
        for i in range(len(x)):
            row, total = np.empty(x.shape[1], x.dtype), 0.0
            for j in range(x.shape[1]):
                row[j] = 3 * x[i, j]
                total += row[j]
            total %= 7
            for k in range(x.shape[1]):
                y[i, k] = row[::step][k] - total

    case = Case(centred, (5, 13), (5, 13), dynamic=dynamic)
    refused(case.s, lambda: case.s.align(["i", "k"], "x", 4), "not directly in one loop")
    for _, _, strip, _ in case.s.align(["j1", "k"], "x", 4):
        case.s.vectorize(strip)
    assert str(case.s).count(": float64[") == len(case.arguments) + (3 if step == 1 else 1)
    case.check(*([(5, length)] * 2 for length in range(1, 9) if dynamic))


def test_reorder_cuts_only_the_loops_that_move():
    case = Case(product, *product_shapes(4, 5, 6))
    case.s.reorder("i", "k", "j")
    assert case.s.loops("c.1") == ["i", "k", "j"]
    assert case.s.loops("c")[0] == "i"
    case.check()


@static_and_symbolic
def test_skewing_makes_a_refused_interchange_legal(dynamic):
    case = Case(diagonal, (6, 9), dynamic=dynamic)
    s = case.s
    assert "Skewing" in refused(s, lambda: s.reorder("j", "i"))
    assert "iteration (i=" in refused(s, lambda: s.tile(["i", "j"], [2, 2]))
    s.tile(["i", s.skew("j", "i")], [2, 3])
    case.check(*[[(11, 3)]] * dynamic)


def test_tiles_are_checked_exactly():
    """A dependence that points backwards does no harm if it always crosses into the next row of tiles."""
    case = Case(diagonal, (6, 9))
    case.s.tile(["i", "j"], [1, 4])
    case.check()


@static_and_symbolic
def test_reverse(dynamic):
    case = Case(diagonal, (5, 8), dynamic=dynamic)
    refused(case.s, lambda: case.s.reverse("i"), "reads a")
    case.s.reverse("j")
    case.check(*[[(9, 2)]] * dynamic)


@static_and_symbolic
def test_merge_needs_a_shift_past_a_neighbours_dependence(dynamic):
    case = Case(differences, (9,), (9,), (9,), dynamic=dynamic)
    s = case.s
    assert "reads t[1], which iteration (i=1) of `t` writes" in refused(s, lambda: s.merge("i", "j"))
    s.shift("j", 1)
    merged = s.merge("i", "j")
    assert s.loops("t") == s.loops("o") == [merged]
    case.check(*[[(2,)] * 3] * dynamic)


def test_fission_keeps_a_backward_dependence_together():
    def chase(a, b):
        for i in range(1, a.shape[0]):
            a[i] = b[i - 1] + 1
            b[i] = a[i] * 2

    s = Case(chase, (6,), (6,)).s
    refused(s, lambda: s.fission("b", "i"), "reads b")


def test_a_reused_scalar_is_no_obstacle():
    def squares(a, b):
        for i in range(a.shape[0]):
            w = a[i] + 1
            b[i] = w * w
            w = a[i] - 1
            a[i] = w * w

    case = Case(squares, (21,), (21,))
    second = case.s.fission("b", "i")
    case.s.parallel("i")
    case.s.vectorize(second)
    case.check()


def test_move():
    def three(a, b, c):
        for i in range(a.shape[0]):
            a[i] = a[i] + 1
            b[i] = a[i] * 2
            c[i] = c[i] - 1

    case = Case(three, (5,), (5,), (5,))
    s = case.s
    s.move("c", before="a")
    assert s.blocks == ["c", "a", "b"]
    refused(s, lambda: s.move("a", after="b"), "reads a")
    refused(s, lambda: s.move("a"), "one of")
    refused(s, lambda: s.move("a", before="i"), "not directly in one loop")
    case.check()


@static_and_symbolic
def test_a_fused_loop_can_run_in_parallel(dynamic):
    case = Case(product, *product_shapes(5, 7, 3), dynamic=dynamic)
    fused = case.s.fuse("i", "j")
    assert case.s.loops("c.1") == [fused, "k"]
    case.s.parallel(fused)
    case.check(*[product_shapes(9, 2, 4)] * dynamic)


def triangle(a):
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] = a[j, i]


def test_a_triangle_fuses_only_at_a_known_size():
    case = Case(triangle, (6, 6))
    case.s.fuse("i", "j")
    case.check()
    s = Case(triangle, (6, 6), dynamic=True).s
    refused(s, lambda: s.fuse("i", "j"), "symbolic extent")


def heat(a, b):
    for t in range(4):  # noqa: B007
        for i in range(1, a.shape[0] - 1):
            b[i] = a[i - 1] + a[i + 1]
        for j in range(1, a.shape[0] - 1):
            a[j] = b[j - 1] - b[j + 1]


@static_and_symbolic
def test_transform_prepares_time_tiles(dynamic):
    case = Case(heat, (13,), (13,), dynamic=dynamic)
    s = case.s
    refused(
        s, lambda: s.transform("t", [({"b": ["t", "i"], "a": ["t", "j"]}, ["b", "a"])]), "which iteration"
    )
    loops = s.transform("t", [({"b": ["t", "2 * t + i"], "a": ["t", "2 * t + j + 1"]}, ["b", "a"])])
    s.tile(loops, [3, 4])
    case.check(*[[(3,), (3,)], [(30,), (30,)]] * dynamic)


def test_transform_puts_statements_of_different_depth_in_one_band():
    case = Case(product, *product_shapes(4, 5, 3))
    band = {"c": ["-1", "j", "i"], "c.1": ["k", "j", "i"]}
    loops = case.s.transform("i", [(band, ["c", "c.1"])])
    assert case.s.loops("c") == case.s.loops("c.1") == loops
    case.check()


def test_transform_with_strides_and_strips():
    case = Case(scale, (5, 7), (5, 7))
    case.s.transform("i", [({"b": ["j // 3", "i + j", "i - j"]}, ["b"])])
    case.check()


@pytest.mark.parametrize(
    ("items", "complaint"),
    [
        ([({"b": ["i + j"]}, ["b"])], r"\(i=0, j=1\) and \(i=1, j=0\)"),
        ([({"b": ["i", "i * j"]}, ["b"])], "not an affine"),
        ([({"b": ["i", "q"]}, ["b"])], "not an affine"),
        ([({"b": ["i", "j +"]}, ["b"])], "not an affine"),
        ([({"b": ["i", "j"]}, ["b", "b"])], "once, not 2"),
        ([({"b": ["i", "j"]}, [])], "empty"),
        ([({"z": ["i", "j"]}, ["b"])], "They hold: b"),
        ([({"b": "ij"}, ["b"])], "list"),
        ([3], "an item is"),
    ],
)
def test_transform_rejects_a_bad_description(items, complaint):
    s = Case(scale, (5, 7), (5, 7)).s
    refused(s, lambda: s.transform("i", items), complaint)


@pytest.mark.parametrize(("down", "across"), list(itertools.product([0, 1, 2], [-2, 0, 1])))
def test_verdicts_agree_with_enumeration(down, across):
    """Nothing legal is refused either."""

    def stencil(a):
        for i in range(2, 6):
            for j in range(2, 6):
                a[i, j] = a[i - down, j - across] + 1

    points = list(itertools.product(range(2, 6), repeat=2))
    pairs = [(p, q) for p, q in itertools.combinations(points, 2) if _distance(p, q, down, across)]
    legal = {
        "s.parallel('i')": all(p[0] == q[0] for p, q in pairs),
        "s.parallel('j')": all(p[0] != q[0] for p, q in pairs),
        "s.reverse('j')": all(p[0] != q[0] for p, q in pairs),
        "s.reorder('j', 'i')": all(p[::-1] < q[::-1] for p, q in pairs),
        "s.tile(['i', 'j'], [2, 2])": all((p[0] // 2, p[1] // 2) <= (q[0] // 2, q[1] // 2) for p, q in pairs),
    }
    program = Case(stencil, (8, 8)).program
    for step, is_legal in legal.items():
        s = program.schedule()
        if is_legal:
            exec(step, {"s": s})
        else:
            refused(s, lambda s=s, step=step: exec(step, {"s": s}), "which iteration")


def _distance(p, q, down, across):
    return (q[0] - p[0], q[1] - p[1]) in ((down, across), (-down, -across))


def test_a_wavefront():
    case = Case(smooth, (9, 12))
    case.s.reorder(case.s.skew("j", by="i"), "i")
    case.s.parallel("i")
    case.check()
