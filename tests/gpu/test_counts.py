"""`python -m benchmarks.gpu.counts`, and the sampling that it rests on."""

import numpy as np
import pytest

import looptc as lt
from benchmarks.gpu import counts
from benchmarks.workloads.arrays import normal
from looptc.simulator.sampling import sampling
from tests.gpu.harness import needs_ptxas


@pytest.mark.parametrize("function", [np.negative, np.cumsum])
def test_a_sample_of_the_blocks_gives_the_counts_of_all(function):
    x = np.ones(1 << 17, np.float32)
    compiled = lt.jit(lambda x: function(x), target="cuda-sim").lower(x).compile()
    with sampling(2):
        assert np.isnan(compiled(x)).mean() > 0.5
    estimate = compiled.counts
    np.testing.assert_array_equal(compiled(x), function(x))
    for name in ("load_sectors", "store_sectors"):
        assert getattr(estimate, name) == pytest.approx(getattr(compiled.counts, name), rel=0.1)


@needs_ptxas
def test_the_command(monkeypatch, capsys):
    monkeypatch.setitem(counts.INPUTS, "swiglu", normal((256, 2048)))
    counts.main(["swiglu"])
    assert "| swiglu | 1.00x | 0.67x | 0.33x | 0.0 | 0 | 0 | 0 |" in " ".join(capsys.readouterr().out.split())
