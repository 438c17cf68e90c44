"""Large results are written past the caches. A processor with a tiny last cache makes small ones large."""

from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from looptc.targets.cpu import host_cpu
from tests.codegen.cpu.harness import CPUS, assert_identical, integers
from tests.codegen.cpu.test_targets import compile_for


def read_back(x):
    doubled = x * 2
    return doubled, (doubled - doubled.max(axis=1, keepdims=True)).sum(axis=1)


@pytest.mark.parametrize(
    ("function", "shape", "streams"),
    [
        (lambda x: x + 1, (4096, 1024), True),
        (lambda x: x + 1, (512, 1024), False),
        (lambda x: x.T + 1, (4096, 1024), False),
        (lambda x: x - x[0], (400_000, 11), False),
        (read_back, (4096, 1024), False),
    ],
    ids=["large", "small", "transposed", "short rows", "read back"],
)
def test_only_long_runs_of_a_large_result_are_streamed(function, shape, streams):
    assembly = compile_for(CPUS["avx2"], function, lt.tensor(shape, "float32")).source("asm")
    assert ("vmovnt" in assembly) == streams


def test_streamed_results_are_right_at_any_alignment():
    def mixture(x):
        return x - x[0], (x + x[0]).astype(np.int8), x[:, :, None] * np.array([1, 2, 3], np.float32), x > x[0]

    compiled = compile_for(replace(host_cpu(), l3_bytes=4096), mixture, lt.tensor(("m", "n"), "float32"))
    for shape in [(1, 3), (3, 515), (67, 2051), (40, 4096)]:
        assert_identical(compiled(integers(shape)), mixture(integers(shape)))
