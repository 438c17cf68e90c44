import re

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads import loops
from looptc.ir.generation import generate


def test_a_recurrence_keeps_its_value_in_a_register():
    def smooth(x):
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1]

    assert "phi double" in lt.kernel(smooth).lower(np.ones(1000)).compile().source("llvm")


def test_the_rows_of_a_triangular_product_meet_one_panel_at_a_time():
    function, inputs = loops.WORKLOADS["lower_gram"]
    text = str(lt.kernel(function).lower(*inputs(np.random.default_rng(0), 800)).auto_schedule())
    assert re.search(r"at a time\n.*# vector of \d+\n +c_local", text)


@pytest.mark.parametrize("plain_loops", [False, True])
def test_an_update_in_one_lane_is_seen_by_the_next_statement(monkeypatch, plain_loops):
    def double_all(x, extra):
        for i in range(len(x)):
            if i == 5:
                x[5] += extra[i]
            x[i] *= 2

    if plain_loops:
        monkeypatch.setattr(generate, "_BUDGET", 1)
    x, extra = np.arange(40), np.arange(40)
    schedule = lt.kernel(double_all).lower(x, extra).schedule()
    schedule.vectorize("i", 8)
    schedule.compile()(x, extra)
    assert x[4:7].tolist() == [8, 20, 12]
