import re

import numpy as np

import looptc as lt
from benchmarks.workloads import loops


def test_a_recurrence_keeps_its_value_in_a_register():
    def smooth(x):
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1]

    assert "phi double" in lt.kernel(smooth).lower(np.ones(1000)).compile().source("llvm")


def test_the_rows_of_a_triangular_product_meet_one_panel_at_a_time():
    function, inputs = loops.WORKLOADS["lower_gram"]
    text = str(lt.kernel(function).lower(*inputs(np.random.default_rng(0), 800)).auto_schedule())
    assert re.search(r"at a time\n.*# vector of \d+\n +c_local", text)
