"""The maths functions give the same bits on the simulator, from LLVM's PTX, as on the processor.

The exception is a float32 `exp`, for which a GPU has an instruction.
"""

import numpy as np
import pytest

import looptc as lt
from tests.codegen.maths.harness import all_edges, any_bits, assert_identical


def on_floats(x, y):
    unary = (
        np.sin,
        np.tan,
        np.exp2,
        np.expm1,
        np.log,
        np.log1p,
        np.tanh,
        np.arcsin,
        np.arcsinh,
        np.cbrt,
        np.rint,
    )
    binary = np.power, np.arctan2, np.hypot, np.remainder, np.floor_divide, np.maximum, np.fmin, np.copysign
    return [function(x) for function in unary] + [function(x, y) for function in binary]


def on_integers(x, y):
    binary = np.floor_divide, np.remainder, np.left_shift, np.right_shift, np.multiply, np.minimum, np.less
    return [function(x, y) for function in binary] + [
        abs(x),
        x // 7,
        x.astype(np.float32),
        x.astype(np.int16),
    ]


@pytest.mark.parametrize("dtype", list(map(np.dtype, ["f4", "f8", "i1", "u2", "i4", "i8", "u8"])), ids=str)
def test_the_targets_agree(dtype):
    rng, function = np.random.default_rng(0), on_floats if dtype.kind == "f" else on_integers
    x, y = (np.append(rng.choice(edges, 150), any_bits(rng, dtype, 50)) for edges in all_edges(dtype, 2))
    results = lt.jit(function, target="cuda-sim")(x, y), lt.jit(function)(x, y)
    for simulated, native in zip(*results, strict=True):
        assert_identical(simulated, native, x, y)


def test_a_float32_exp_is_within_three_ulp(target):
    rng, dtype = np.random.default_rng(0), np.dtype(np.float32)
    x = np.concatenate(
        [*all_edges(dtype, 1), any_bits(rng, dtype, 2000), rng.uniform(-110, 95, 50_000)], dtype=dtype
    )
    found = lt.jit(lambda x: np.exp(x), target=target)(x)
    with np.errstate(all="ignore"):
        exact = np.exp(x.astype(float))
        rounded = exact.astype(dtype)
    is_finite = np.isfinite(rounded)
    assert np.all(abs(found[is_finite] - exact[is_finite]) <= 3 * np.spacing(rounded[is_finite]))
    is_exact = ~is_finite | (x == 0) | (exact == 0)
    np.testing.assert_array_equal(found[is_exact], rounded[is_exact])
