import numpy as np
import pytest

import looptc as lt
from looptc import pipeline
from looptc.api.handles import record_of
from looptc.ir.loops import Loop, paths
from looptc.ir.passes.outlining import share_equal_nests

RNG = np.random.default_rng(0)
LAYERS = 7
WEIGHTS = RNG.standard_normal((LAYERS, 24, 24)) / 5
SEPARATE = [weights.copy() for weights in WEIGHTS]


def routines_of(function, *arguments, decorator=lt.jit, **options):
    """Each call's routine, after the compiled function has been compared with the plain one."""
    program = decorator(function, **options).lower(*arguments)
    ours, theirs = ([np.copy(argument) for argument in arguments] for _ in range(2))
    np.testing.assert_allclose(program.compile()(*ours), function(*theirs), rtol=1e-9, atol=1e-12)
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, expected)
    return [call.routine for call in share_equal_nests(program._loops).calls]


def mix(x, weights):
    # A transpose keeps each layer out of the next one's loops.
    return np.tanh(x.T @ weights)


def through(x, layers):
    for number in list(range(LAYERS)):
        x = mix(x, layers[number])
    return x


@pytest.mark.parametrize(
    "function",
    [lambda x, w: through(x, w), lambda x, w: through(x, WEIGHTS), lambda x, w: through(x, SEPARATE)],
    ids=["rows of an argument", "rows of a constant", "constants"],
)
def test_layers_share_code_and_keep_their_own_weights(function):
    calls = routines_of(function, RNG.standard_normal((24, 24)), WEIGHTS)
    assert len(calls) >= LAYERS and len(set(calls)) <= len(calls) - (LAYERS - 3)


def test_code_does_not_grow_with_the_repeats():
    def chain(steps):
        def function(x):
            for _ in range(steps):
                x = x - x.max(axis=0) * x.T
            return x

        compiled = lt.jit(function, dynamic=True).lower(x).compile()
        np.testing.assert_allclose(compiled(x), function(x))
        return compiled.source("llvm").count("define ")

    x = RNG.random((9, 9)) / 10
    assert chain(8) == chain(16)


def test_nests_that_differ_in_a_number_a_subscript_or_their_sharing_stay_apart():
    def function(a, b):
        for _ in list(range(3)):
            for sign, start, other in ((0.0, 0, None), (-0.0, 0, None), (0.0, 1, None), (0.0, 0, b)):
                a = mix(np.copysign(a[:, start : start + 1] + a, sign), a if other is None else other)
        return a

    calls = routines_of(function, RNG.random((5, 5)), RNG.random((5, 5)))
    assert len(calls) > len(set(calls)) >= 4


def test_written_loops_share_code_and_write_their_own_rows():
    def accumulate(row):
        for i in range(1, len(row)):
            row[i] += row[i - 1]

    def function(a):
        for number in (0, 1, 2, 3, 5, 1):
            accumulate(a[number])
        return a

    assert routines_of(function, RNG.random((6, 9)), decorator=lt.kernel) == [0] * 6


def test_a_shared_check_names_the_line_that_failed():
    def function(x, first, second):
        for number in range(5):
            x = x[first[number]]
            x = x[second[number]]
        return x

    good = np.tile(np.arange(4)[::-1], (5, 1))
    bad = good.copy()
    bad[3, 2] = 4
    compiled = lt.jit(function).lower(np.arange(4.0), good, good).compile()
    for arguments, line in (((good, bad), r"x\[second"), ((bad, good), r"x\[first")):
        with pytest.raises(IndexError, match=line):
            compiled(np.arange(4.0), *arguments)


def outline_of(nest):
    """The loops and the kinds of statement, without their names."""
    return [
        (len(outer), tree.extent.constant, tree.marks) if isinstance(tree, Loop) else type(tree.statement)
        for outer, tree in paths(nest)
    ]


def softmax_layers(x, weights):
    for number in list(range(LAYERS)):
        scaled = np.exp(x - x.max(axis=1, keepdims=True)) * weights[number]
        x = (scaled / scaled.sum(axis=1, keepdims=True))[::-1]
        x = x - x.mean(axis=0)
    return x


def sweeps(x, weights):
    for layer in (weights[number] for number in (0, 1, 2, 3, 4, 5, 6)):
        for i in range(1, len(layer)):
            for j in range(1, len(layer)):
                layer[i, j] += layer[i - 1, j] * layer[i, j - 1]
        layer += layer.sum()


@pytest.mark.parametrize("side", [24, 200, 1000])
@pytest.mark.parametrize("function", [lt.jit(through), lt.jit(softmax_layers), lt.kernel(sweeps)])
def test_the_schedule_that_is_shown_is_the_one_of_the_routines(function, side):
    program = function.lower(lt.tensor((side, side), "float32"), lt.tensor((LAYERS, side, side), "float32"))
    routines = pipeline.scheduled_routines(record_of(program))
    assert len(routines.programs) < len(routines.calls)
    ran = [nest for call in routines.calls for nest in routines.programs[call.routine].nests]
    assert list(map(outline_of, program.auto_schedule()._loops.nests)) == list(map(outline_of, ran))
