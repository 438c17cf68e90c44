"""Long chains of branches and of subscripts from data, which isl builds a few levels at a time."""

from unittest import mock

import islpy as isl
import numpy as np
import pytest

import looptc as lt
from looptc.ir import generate
from tests.codegen.cpu.harness import integers, static_and_dynamic
from tests.frontend.harness import from_source
from tests.ir.harness import agree

BRANCHES = "for i in range(len(a)):\n if a[i] == 0: b[i] = 1\n" + "".join(
    f" elif a[i] == {k}:\n  if i % 3 == {k % 3} or i > 30: b[i] = b[i] * {k} // (i + 1)\n"
    for k in range(1, 9)
)
SUBSCRIPTS = "for i in range(2, len(a)):\n j = a[i]\n" + "".join(
    f" j = b[j] % 9\n for k in range(j, i - {k}): b[k] += 1\n" for k in range(4)
)


@static_and_dynamic
@pytest.mark.parametrize("body", [BRANCHES, SUBSCRIPTS], ids=["branches", "subscripts"])
def test_inner_levels_see_the_outer_loops(body, dynamic):
    function = from_source("a, b", body)
    agree(lt.kernel(function, dynamic=dynamic), function, integers(77, np.int64, low=0), np.arange(77))


def test_isl_is_given_only_a_few_levels_at_a_time():
    body = "for i in range(9):\n j = a[i]\n" + " b[j] += 1\n j = b[j] % 9\n" * 8
    program = lt.kernel(from_source("a, b", body)).lower(np.arange(9), np.arange(9))
    ranks, axis = [], generate._axis

    def recorded(space, depth):
        ranks.append(space.dim(isl.dim_type.set))
        return axis(space, depth)

    with mock.patch.object(generate, "_axis", recorded):
        str(program)
    assert max(ranks) == 5 < max(len(block.axes) for block in program._loops.blocks)
