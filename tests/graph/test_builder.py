import numpy as np
import pytest

from looptc.graph import nodes
from looptc.graph.builder import GraphBuilder
from looptc.symbolic.constraints import Shapes

F32 = np.dtype(np.float32)


@pytest.fixture
def builder():
    return GraphBuilder(Shapes())


@pytest.fixture
def x(builder):
    return builder.node(nodes.Input(0, "x"), (), (6, 8), F32)


def test_equal_nodes_are_shared_but_signed_zeros_are_not(builder, x):
    assert builder.elementwise("add", [x, x], F32) is builder.elementwise("add", [x, x], F32)
    assert builder.literal(np.float32(0.0)) is not builder.literal(np.float32(-0.0))


def test_chains_of_views_fold(builder, x):
    assert builder.transpose(builder.transpose(x, (1, 0)), (1, 0)) is x
    assert builder.reshape(builder.reshape(x, (48,)), (6, 8)) is x
    reversed_rows = builder.slice(x, (5, 0), (-1, 1), (6, 8))
    assert builder.slice(reversed_rows, (5, 0), (-1, 1), (6, 8)) is x
    inner = builder.slice(reversed_rows, (1, 2), (2, 3), (2, 2))
    assert (inner.operation, inner.inputs) == (nodes.SliceView((4, 2), (-2, 3)), (x,))


def test_a_region_is_read_back_and_overwritten_without_a_chain(builder, x):
    first, second = (builder.full((2, 8), np.float32(value)) for value in (1, 2))
    updated = builder.update(x, (1, 0), (2, 1), first)
    assert builder.slice(updated, (1, 0), (2, 1), (2, 8)) is first
    assert builder.update(updated, (1, 0), (2, 1), second).inputs == (x, second)
    assert builder.update(updated, (0, 0), (2, 1), second).inputs == (updated, second)


def test_work_on_repeated_values_is_done_before_the_broadcast(builder, x):
    repeated = builder.broadcast_to(x, (5, 6, 8))
    result = builder.elementwise("negative", [repeated], F32)
    assert isinstance(result.operation, nodes.Broadcast) and result.inputs[0].inputs == (x,)


def test_a_reduction_of_nothing_is_its_identity(builder, x):
    empty = builder.slice(x, (0, 0), (1, 1), (0, 8))
    assert builder.reduce("prod", empty, [0]) is builder.full((8,), np.float32(1))
