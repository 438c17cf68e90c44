"""Rows move in whole sectors, wherever they start and however short they are."""

import numpy as np
import pytest

import looptc as lt
from tests.codegen.cpu.harness import assert_identical, integers
from tests.gpu.harness import moved_bytes

ALONG_ROWS = {
    "sum": lambda x: x.sum(axis=1),
    "less the largest": lambda x: x - x.max(axis=1, keepdims=True, initial=-99),
    "map": lambda x: x * np.arange(len(x), dtype=x.dtype)[:, None],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("name", ALONG_ROWS)
def test_rows_of_any_length_have_a_head_vectors_and_a_tail(name, dtype, target):
    function, example = ALONG_ROWS[name], integers((9, 1001)).astype(dtype)
    compiled = lt.jit(function, target=target, dynamic=True).lower(example).compile()
    assert any(f"ld.global.nc.{vector}" in compiled.source("ptx") for vector in ("v4.b32", "v2.b64"))
    for length in (1, 2, 3, 5, 6, 7, 13, 15, 1023, 1029, 2050):
        x = integers((9, length), seed=length).astype(dtype)
        assert_identical(compiled(x), function(x))


@pytest.mark.parametrize("name", ["sum", "map"])
def test_rows_that_start_anywhere_move_few_sectors_twice(name):
    x = integers((160, 1001))
    compiled = lt.jit(ALONG_ROWS[name], target="cuda-sim", dynamic=True).lower(x).compile()
    least = x.nbytes + compiled(x).nbytes
    assert least <= moved_bytes(compiled.counts) < 1.1 * least
