"""Fuses a function under a policy, and checks what is compiled against NumPy."""

from unittest import mock

import numpy as np

import looptc as lt
from looptc import pipeline
from looptc.fusion.fuse import fuse
from looptc.fusion.policy import CPU_POLICY


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.random(shape, dtype=np.float32) + 0.5 for shape in shapes]


def lowered(function, arguments, policy=CPU_POLICY, dynamic=False):
    """The program, and its fusion."""
    fusions = []

    def record(*arguments):
        fusions.append(fuse(*arguments))
        return fusions[-1]

    with mock.patch.multiple(pipeline, fuse=record, CPU_POLICY=policy):
        return lt.jit(function, dynamic=dynamic).lower(*arguments), fusions[-1]


def fused(function, *shapes, check=False, **options):
    arguments = arrays(*shapes)
    program, fusion = lowered(function, arguments, **options)
    if check:
        got, wanted = program.compile()(*arguments), function(*arguments)
        for one, other in zip(got, wanted, strict=True) if isinstance(wanted, tuple) else [(got, wanted)]:
            np.testing.assert_allclose(one, other, rtol=2e-4, atol=2e-4)
    return fusion


def decisions(fusion, kind, is_fused):
    return [one for one in fusion.decisions if one.kind == kind and one.fused == is_fused]


def refused(fusion, kind, words):
    return any(words in one.reason for one in decisions(fusion, kind, False))


def stored(fusion):
    """The operations of the stages that are not outputs."""
    operations = [stage.node.operation for stage in fusion.refinements if stage.output is None]
    return [getattr(operation, "name", type(operation).__name__) for operation in operations]
