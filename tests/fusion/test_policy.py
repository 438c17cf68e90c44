"""Each threshold of the cost policy, from both sides."""

import re
from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from looptc.fusion.policy import CPU_POLICY, GPU_POLICY
from tests.fusion.harness import decisions, fused, lowered, refused, stored


def beside(a, b):
    return a.sum(1), b * 2


@pytest.mark.parametrize("whole_rows", [False, True])
def test_unrelated_work_joins_a_reduction_up_to_1024(whole_rows):
    short, long = (fused(beside, (8, n), (8, n) if whole_rows else 8, check=True) for n in (1024, 1025))
    assert len(short.groups) == 1 and decisions(short, "horizontal", True)
    assert len(long.groups) == 2 and refused(long, "horizontal", "above 1024")


def test_a_shared_input_lifts_the_limit():
    assert len(fused(lambda a, b: ((a * b[:, None]).sum(1), b * 2), (8, 2000), 8).groups) == 1


def test_the_limit_belongs_to_the_policy():
    policy = replace(CPU_POLICY, longest_joined_reduction=2000)
    assert len(fused(beside, (8, 2000), 8, policy=policy).groups) == 1


@pytest.mark.parametrize(
    ("reduced", "elementwise", "shared", "joins"),
    [(2, 2, 0, True), (3, 2, 0, False), (3, 3, 1, True), (4, 3, 1, False), (6, 6, 2, True), (7, 6, 2, False)],
)
def test_a_symbolic_reduction_needs_a_sixth_of_the_inputs_shared_or_four_others(
    reduced, elementwise, shared, joins
):
    def f(*xs):
        # This makes the symbolic shapes equal, and is then dead.
        sum(xs)
        return sum(xs[:reduced]).max(1), sum(x * 3 for x in xs[reduced - shared :])

    shapes = [(8, 40)] * (reduced + elementwise - shared)
    fusion = fused(f, *shapes, dynamic=True)
    assert (len(fusion.groups) == 1) == joins
    assert refused(fusion, "input" if shared else "horizontal", "symbolic") != joins
    assert len(fused(f, *shapes).groups) == 1


def test_scalars_are_not_inputs():
    def f(a, b, c, d, s):
        return ((a + b) * s).sum(1), (c + d + 0 * a.shape[0]) * s

    assert not refused(fused(f, *[(8, 40)] * 4, (), dynamic=True), "horizontal", "symbolic")


@pytest.mark.parametrize(
    ("shape", "axis", "two_stages"),
    [
        ((7, 1024), 1, True),
        ((7, 1023), 1, False),
        ((8, 1024), 1, False),
        ((1024, 64), 0, True),
        ((1023, 64), 0, False),
    ],
)
def test_a_large_reduction_with_few_outputs_runs_in_two_stages(shape, axis, two_stages):
    fusion = fused(lambda x: x - x.mean(axis, keepdims=True), shape)
    assert refused(fusion, "vertical", "two stages") == two_stages


@pytest.mark.parametrize(
    ("shape", "two_stages"), [((127, 1 << 15), True), ((128, 1 << 15), False), ((127, (1 << 15) - 1), False)]
)
def test_a_gpu_has_its_own_limits_for_two_stages(shape, two_stages):
    _, fusion = lowered(lambda x: x - x.mean(1, keepdims=True), [lt.tensor(shape, "float32")], GPU_POLICY)
    assert refused(fusion, "vertical", "two stages") == two_stages


def test_a_gpu_thread_takes_32_elements_of_a_long_sum():
    program = lt.jit(np.sum, target="cuda-sim").lower(lt.tensor((1 << 20,), "float32"))
    trips = re.findall(r"range\((\d+)\):.*(?:blockIdx|threadIdx)", str(program.auto_schedule()))
    assert int(trips[0]) * int(trips[1]) * 32 == 1 << 20


def test_an_interleaved_reduction_reads_whole_rows_first():
    assert stored(fused(lambda x: x.sum((0, 2)), (128, 5, 8), check=True)) == ["sum", "sum"]
    assert stored(fused(lambda x: x.sum((0, 2)), (127, 5, 8))) == ["sum"]
    assert stored(fused(lambda x: x.sum((0, 2)), (128, 5, 32))) == ["sum"]


def test_the_contiguous_axis_is_shared_alone_only_across_a_few_rows():
    assert len(fused(lambda x: x - x.sum(0), (16, 100), check=True).groups) == 1
    assert refused(fused(lambda x: x - x.sum(0), (17, 100)), "vertical", "across its rows")


def test_an_axis_is_not_shared_if_it_is_one_arrays_columns_and_anothers_rows():
    def layers(x, up, down):
        return np.maximum(x @ up, 0) @ down

    assert decisions(fused(layers, 40, (40, 100), (100, 30), check=True), "vertical", False)
    # Lanes along the shared axis suit both of these.
    assert not decisions(fused(layers, 40, (40, 100), (100, 3), check=True), "vertical", False)


def test_a_padding_is_stored_for_a_product_that_reads_it_often():
    def padded_product(a, b):
        return np.pad(a, 1) @ b

    few, many = (fused(padded_product, (6, 30), (32, n), check=True) for n in (8, 9))
    assert not refused(few, "recompute", "test for each")
    assert refused(many, "recompute", "test for each")
