"""LLVM picks other instructions for newer cards, and the simulator runs those of each architecture."""

import numpy as np
import pytest

import looptc as lt
from looptc.targets.gpu import GPUS
from tests.codegen.cpu.harness import assert_identical, integers


def on_halves(x, y, wide):
    """Newer cards take float16 operands straight into float32 arithmetic."""
    return x.sum(axis=1), x - wide, x @ y[0], x @ y.T


def on_pairs(z, w, a, b):
    """Newer cards work on two float32s at once, and on three at once for an extreme."""
    return z + w, z - w, z @ w[0], np.clip(a, -2, 3), np.fmax(np.fmax(a, b), a[::-1]), a.max(axis=1)


def on_integers(x, y):
    return x + y, np.maximum(np.minimum(x, y), 0), x // 7, abs(x - y), x.sum(axis=0), x.argmax(axis=1)


def samples(*dtypes):
    return [integers((16, 256), dtype, -3, 4, seed) for seed, dtype in enumerate(dtypes)]


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (on_halves, samples("f2", "f2", "f4")),
        (on_pairs, [*(x.view("c8") for x in samples("f4", "f4")), *samples("f4", "f4")]),
        (on_integers, samples("i2", "i2")),
    ],
    ids=["halves", "pairs", "integers"],
)
def test_the_simulator_runs_what_is_emitted_for_every_architecture(function, arguments):
    schedule = lt.jit(function, target="cuda-sim").lower(*arguments).auto_schedule()
    for gpu in GPUS:
        assert_identical(schedule.compile(arch=gpu.arch)(*arguments), function(*arguments))
