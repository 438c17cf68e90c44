import numpy as np
import pytest

from benchmarks.workloads.arrays import WORKLOADS
from looptc.frontend.compute.tensors import tensor
from looptc.frontend.tracing import trace
from tests.frontend.harness import assert_same, check, sample
from tests.reference import evaluate

# The shapes of each workload's arguments, for `n` rows of `m`.
SHAPES = {
    "bias_gelu": lambda n, m: [(n, m), (m,)],
    "softmax": lambda n, m: [(n, m)],
    "residual_layernorm": lambda n, m: [(n, m), (n, m), (m,), (m,)],
    "batchnorm_nhwc": lambda n, m: [(n, 3, 2, m), (m,), (m,)],
    "adam_step": lambda n, m: [(n,)] * 4,
    "cross_entropy": lambda n, m: [(n, m), (n,)],
    "rotary_heads": lambda n, m: [(n, m, 128), (m, 64), (m, 64)],
    "symmetrise": lambda n, m: [(n, n)],
    "harris_corners": lambda n, m: [(n, m)],
    "nearest_centre": lambda n, m: [(n, 3), (m, 3)],
    "gravity": lambda n, m: [(n, 3), (n,)],
    "haversine": lambda n, m: [(n,)] * 4,
    "dense_relu": lambda n, m: [(n, m), (m, 5), (5,)],
    "attention": lambda n, m: [(n, 2, m, 4)] * 3,
}


def arguments(name, n, m):
    arrays = [np.abs(sample(*shape)) / (k + 2) for k, shape in enumerate(SHAPES[name](n, m))]
    return [arrays[0], np.arange(n) % m] if name == "cross_entropy" else arrays


@pytest.mark.parametrize("size", [(7, 13), (1, 1), (0, 5), (3, 4)])
@pytest.mark.parametrize("name", WORKLOADS)
def test_agrees_with_numpy(name, size):
    check(WORKLOADS[name][0], *arguments(name, *size))


@pytest.mark.parametrize("name", WORKLOADS)
def test_one_symbolic_trace_serves_other_sizes(name):
    function, other = WORKLOADS[name][0], arguments(name, 9, 6)
    traced = trace(function, tuple(arguments(name, 7, 13)), {}, dynamic=True)
    assert traced.finish is None
    assert_same(evaluate(traced, other), function(*other))


@pytest.mark.parametrize("name", WORKLOADS)
def test_traces_from_named_dimensions_alone(name):
    function, examples = WORKLOADS[name][0], arguments(name, 9, 6)
    tensors = [tensor(shape, x.dtype) for shape, x in zip(SHAPES[name]("n", "m"), examples, strict=True)]
    traced = trace(function, tuple(tensors), {})
    for arrays in (examples, arguments(name, 1, 1), arguments(name, 3, 7)):
        assert_same(evaluate(traced, arrays), function(*arrays))
