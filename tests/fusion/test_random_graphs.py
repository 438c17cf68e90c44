"""Fusion never changes an answer."""

from dataclasses import replace

import numpy as np
import pytest

from looptc.fusion.policy import CPU_POLICY, UNFUSED_POLICY
from tests.fusion.harness import lowered
from tests.random_programs import random_program

# Takes small arrays down the paths that large ones take.
TINY_CACHE = replace(CPU_POLICY, cache_bytes=128, shortest_run=6, two_stage_extent=8)


@pytest.mark.parametrize("seed", range(24))
def test_fused_and_unfused_programs_agree(seed):
    written = random_program(700 + seed)
    policy = TINY_CACHE if seed % 2 else CPU_POLICY
    program, fusion = lowered(written.function, written.arguments, policy, dynamic=seed % 3 == 0)
    plain, unfused = lowered(written.function, written.arguments, UNFUSED_POLICY)
    assert not any(decision.fused for decision in unfused.decisions)
    assert str(program) != str(plain) or not any(decision.fused for decision in fusion.decisions)
    assert all(decision.route is not None for decision in fusion.decisions if decision.fused)
    got, wanted = (one.schedule().compile()(*written.arguments) for one in (program, plain))
    for one, other in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)
