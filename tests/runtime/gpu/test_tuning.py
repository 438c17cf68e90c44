"""`tune` on the fake driver, with a clock that prefers blocks of 128 threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from looptc.runtime.gpu.driver import Card
from tests.runtime.gpu.producers import Tensor


def scale_rows(x, total):
    total += x.sum(axis=1)


@pytest.mark.parametrize("is_on_card", [False, True])
def test_the_winner_is_remembered_and_the_arguments_are_kept(fake, monkeypatch, is_on_card):
    def seconds_of(card, work, stream):
        work()
        return 1.0 if np.prod(fake.last_block) == 128 else 2.0

    monkeypatch.setattr(Card, "seconds_of", seconds_of)
    x, total = np.ones((64, 80), np.float32)[:, :64], np.arange(64, dtype=np.float32)
    arguments = (
        (Tensor(fake, x.base).viewed(lambda a: a[:, :64]), Tensor(fake, total)) if is_on_card else (x, total)
    )
    function = lt.jit(scale_rows, target="cuda")
    usual = function.lower(*arguments).auto_schedule().script()
    best = function.lower(*arguments).tune(*arguments, seconds=600).script()
    assert usual != best == function.lower(*arguments).auto_schedule().script()
    function(*arguments)
    assert np.prod(fake.last_block) == 128
    assert_array_equal(arguments[1].get() if is_on_card else total, np.arange(64) + 64)
