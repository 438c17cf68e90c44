"""The four merges, the routes that they report, and the reasons for refusing them."""

import re

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads import arrays as workloads
from looptc.fusion.kinds import PatternKind, kind_of
from looptc.fusion.routes import Concat, Reshape, Slice, Transpose
from looptc.ir.passes.storage_folding import plan_storage
from tests.fusion.harness import arrays, decisions, fused, lowered, refused, stored


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (np.exp, PatternKind.ELEMENTWISE),
        (lambda x: np.broadcast_to(x, (3, 8, 9)), PatternKind.BROADCAST),
        (lambda x: x.T, PatternKind.INJECTIVE),
        (lambda x: x.reshape(-1), PatternKind.INJECTIVE),
        (lambda x: x[1:], PatternKind.INJECTIVE),
        (lambda x: np.concatenate([x, x]), PatternKind.INJECTIVE),
        (lambda x: x.sum(1), PatternKind.REDUCTION),
        (lambda x: x, PatternKind.OPAQUE),
    ],
)
def test_each_operation_has_a_pattern_kind(function, kind):
    graph = fused(lambda x, y: function(x) - y, (8, 9), function(np.ones((8, 9))).shape).graph
    assert kind_of(graph.outputs[0].inputs[0], graph.shapes) is kind


def test_a_bare_reshape_needs_no_nest():
    assert not lt.jit(lambda x: x.reshape(-1)).lower(*arrays((6, 8))).nests


def test_work_on_constants_alone_is_done_ahead_of_the_calls():
    weights = lt.constant(*arrays((8, 9)))
    program, fusion = lowered(lambda x: x * np.exp(weights).sum(0), arrays(9))
    assert stored(fusion) == [] and "exp" not in str(program)


def test_what_the_index_gives_is_inlined():
    fusion = fused(
        lambda x: np.where(np.tri(9, dtype=bool), x + np.arange(9), np.zeros(9)), (9, 9), check=True
    )
    assert stored(fusion) == []


def test_a_common_subexpression_is_computed_once():
    program, _ = lowered(lambda x: (np.exp(x).sum(0), np.exp(x).max(1)), arrays((8, 9)))
    assert len(re.findall(r"\bexp\(", str(program))) == 1


def test_elementwise_work_follows_a_contraction_in_its_nest():
    assert len(fused(lambda a, b: np.tanh(a @ b + 1), (20, 9), (9, 30), check=True).groups) == 1


def test_a_loop_has_its_reduced_axes_last():
    (stage,) = [stage for stage in fused(lambda x: x.sum(0), (8, 9)).refinements if stage.reduced]
    assert list(stage.extents) == [*stage.kept, *stage.reduced] and list(stage.extents.values()) == [9, 8]


@pytest.mark.parametrize("order", [1, -1])
def test_either_of_two_groups_may_be_the_one_that_is_carried(order):
    fusion = fused(lambda a, b: (a.sum(1), b * 2)[::order], (8, 9), (8, 9), check=True)
    assert len(fusion.groups) == 1


def test_the_axes_of_a_square_are_told_apart():
    assert len(fused(lambda x: x - x.sum(1)[:, None], (40, 40), check=True).groups) == 1
    assert len(fused(lambda x: x - x.sum(1)[None, :], (40, 40), check=True).groups) > 1


def test_an_equality_of_symbols_lets_nests_join():
    def apart(a, b):
        return a + 1, b * 2

    def tied(a, b):
        return a + 1, b.reshape(a.shape[0]) * 2

    assert [len(fused(f, 9, 9, dynamic=True).groups) for f in (apart, tied)] == [2, 1]


def test_inlining_is_a_vertical_decision_that_names_both_lines():
    def f(x):
        y = np.exp(x)
        return y + 1

    (decision,) = fused(f, 9).decisions
    line = f.__code__.co_firstlineno
    assert (decision.kind, decision.fused, decision.route) == ("vertical", True, ())
    assert f"exp (test_merges.py:{line + 1}) with add (test_merges.py:{line + 2})" in str(decision)


def test_a_diamond_is_stored_at_its_post_dominator():
    def f(x):
        a, b = np.exp(x), np.log(x)
        y = (a + b) * (a - b)
        return y + y.T

    assert stored(fused(f, (8, 8))) == ["multiply"]


def test_a_cheap_producer_is_copied_into_all_consumers_and_a_costly_one_is_not():
    cheap = fused(lambda x: ((x + 1).sum(0), (x + 1).sum(1)), (8, 9))
    assert stored(cheap) == ["sum", "sum"] and len(decisions(cheap, "recompute", True)) == 2
    costly = fused(lambda x: (np.exp(x).sum(0), np.exp(x).sum(1)), (8, 9))
    assert "exp" in stored(costly) and refused(costly, "recompute", "instructions")


def test_an_array_that_would_leave_the_cache_is_recomputed():
    assert "exp" in stored(fused(lambda x: softmax(x, 0), (1024, 256)))
    assert "exp" not in stored(fused(lambda x: softmax(x, 0), (1024, 257), check=True))
    assert "exp" in stored(fused(softmax, (1024, 257)))


def test_readers_of_one_input_share_its_loops():
    fusion = fused(lambda x: (x.sum(1), x.max(1)), (9, 40), check=True)
    assert len(fusion.groups) == 1 and decisions(fusion, "input", True)


def test_a_small_epilogue_does_not_cost_a_second_pass_over_the_input():
    fusion = fused(lambda a, x: (a @ x, x @ a), (50, 50), 50, check=True)
    assert sum(any(stage.reduced for stage in group.stages) for group in fusion.groups) == 1


def test_independent_nests_join_if_their_loops_align():
    fusion = fused(lambda a, b: (a + 1, b * 2), (8, 9), (8, 9), check=True)
    assert len(fusion.groups) == 1 and decisions(fusion, "horizontal", True)[0].route == ()
    assert refused(fused(lambda a, b: (a + 1, b * 2), (8, 9), (8, 7)), "horizontal", "parked")
    assert refused(fused(lambda a, b: (a.sum(1), b.sum(1)), (8, 9), (8, 7)), "horizontal", "extents differ")


def test_horizontal_merges_stop_where_they_would_slow_a_nest():
    assert len(fused(lambda *xs: [x + 1 for x in xs], *[50] * 8).groups) == 1
    assert len(fused(lambda *xs: [x + 1 for x in xs], *[50] * 9).groups) == 2
    assert refused(fused(lambda a, b: (a + 1, b.T + 1), *[(300, 300)] * 2), "horizontal", "different ways")
    assert refused(fused(lambda a, b, c: (a @ b, c + 1), *[(8, 8)] * 3), "horizontal", "contraction")


def test_no_merge_makes_a_cycle():
    fusion = fused(lambda x: x - x.sum(), 50, check=True)
    assert refused(fusion, "vertical", "single number")
    assert refused(fused(lambda x: x - np.exp(x.sum()), 50, check=True), "input", "cycle")


def test_every_use_of_a_value_has_to_line_up():
    fusion = fused(lambda x: np.exp(x) + np.exp(x).T, (8, 8), check=True)
    assert len(fusion.groups) == 2 and refused(fusion, "vertical", "different routes")


def test_a_gathered_value_has_no_route():
    program, fusion = lowered(lambda x, at: np.exp(x)[at], [*arrays(9), np.arange(9)])
    assert refused(fusion, "vertical", "are data") and len(program.nests) > 1


def test_of_two_consumers_the_one_that_saves_more_traffic_joins():
    def f(x):
        big, small = np.exp(x), x[:, ::2].sum(0)
        return big / big.sum(1, keepdims=True) + np.repeat(small, 2)

    (group,) = [group for group in fused(f, (40, 40)).groups if group.stages[-1].output is not None]
    assert "exp" in [getattr(stage.node.operation, "name", None) for stage in group.stages]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("view", "step"),
    [
        (lambda y: y.T, Transpose),
        (lambda y: y.reshape(-1), Reshape),
        (lambda y: y[1:], Slice),
        (lambda y: np.concatenate([np.ones_like(y), y]), Concat),
    ],
)
def test_the_route_shows_the_views_on_the_way(view, step, dynamic):
    fusion = fused(lambda x: view(np.exp(x)) + 1, (6, 8), dynamic=dynamic)
    assert len(fusion.groups) == 1
    assert [type(one) for one in decisions(fusion, "vertical", True)[0].route] == [step]


@pytest.mark.parametrize("dynamic", [False, True])
def test_loops_follow_a_reshape_forwards(dynamic):
    def f(x):
        groups = x.reshape(4, x.shape[0] // 4, x.shape[1])
        return (groups - groups.sum((1, 2), keepdims=True)).reshape(x.shape)

    fusion = fused(f, (20, 7), dynamic=dynamic, check=True)
    assert len(fusion.groups) == 1
    assert any(isinstance(step, Reshape) for one in fusion.decisions for step in one.route or ())


@pytest.mark.parametrize("dynamic", [False, True])
def test_loops_follow_a_reshape_backwards(dynamic):
    def f(x):
        e = np.exp(x).reshape(-1, 10)
        return e / e.sum(1, keepdims=True)

    assert len(fused(f, 120, dynamic=dynamic, check=True).groups) == 1


def test_a_strided_stencil_rolls_over_its_producer():
    def f(x):
        y = np.tanh(np.exp(x))
        return y[:-2:2] + y[1:-1:2] + y[2::2]

    (group,) = fused(f, (40, 50), check=True).groups
    assert group.loops[0].reach == 1


def test_only_the_slice_of_a_product_is_computed():
    (group,) = fused(lambda a, b: (a @ b)[1:, 2::2] + 1, (20, 9), (9, 30), check=True).groups
    assert list(group.stages[0].extents.values()) == [19, 14, 9]


def test_a_concatenation_is_not_a_stencil():
    fusion = fused(lambda x: np.concatenate([np.exp(x), -np.exp(x)]), (8, 40), check=True)
    assert not any(loop.reach for group in fusion.groups for loop in group.loops)


def test_a_short_reduction_unrolls_and_a_longer_one_nests():
    assert stored(fused(lambda x: x.sum(1) + 1, (9, 4))) == []
    fusion = fused(lambda x: x.sum(2).min(1), (9, 7, 5))
    assert len(fusion.groups) == 1 and stored(fusion) == ["sum", "min"]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (workloads.harris_corners, [(500, 400)]),
        (workloads.nearest_centre, [(5000, 16), (64, 16)]),
        (workloads.gravity, [(400, 3), 400]),
    ],
)
def test_large_intermediates_shrink_to_a_few_rows(function, shapes, dynamic):
    program, _ = lowered(function, arrays(*shapes), dynamic=dynamic)
    buffers = [buffer for local in plan_storage(program._loops).allocations.values() for buffer in local]
    assert program.scratch_bytes == 0
    assert max(program._loops.shapes.estimate(buffer.bytes) for buffer in buffers) <= 4 * 400 * 4
