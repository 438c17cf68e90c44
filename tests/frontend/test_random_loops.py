"""Random loop programs against CPython. `LOOPTC_TEST_SEEDS=500` tries more."""

import os
from functools import partial

import pytest

from looptc import kernel
from tests.frontend.harness import interpret
from tests.frontend.random_loops import outcome, random_loops

SEEDS = int(os.environ.get("LOOPTC_TEST_SEEDS", "12"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_steps_mean_what_python_does(seed):
    source, function, arguments = random_loops(seed)
    interpreted = partial(interpret, function, dynamic=seed % 2 == 1, is_kernel=True)
    assert outcome(interpreted, arguments) == outcome(function, arguments), source


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_native_code_does_what_python_does(seed):
    source, function, arguments = random_loops(seed, sizes=(4, 5, 19), most_lines=10)
    assert outcome(kernel(function, dynamic=seed % 2 == 1), arguments) == outcome(function, arguments), source
