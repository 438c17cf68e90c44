"""The steps of random loop programs, interpreted, against CPython. `LOOPTC_TEST_SEEDS=500` tries more."""

import os
from functools import partial

import pytest

from tests.frontend.harness import interpret
from tests.frontend.random_loops import outcome, random_loops

SEEDS = int(os.environ.get("LOOPTC_TEST_SEEDS", "12"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_steps_mean_what_python_does(seed):
    source, function, arguments = random_loops(seed)
    interpreted = partial(interpret, function, dynamic=seed % 2 == 1)
    assert outcome(interpreted, arguments) == outcome(function, arguments), source
