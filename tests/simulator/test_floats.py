"""Floating-point instructions, against exact fractions that are rounded here."""

import math
from fractions import Fraction

import numpy as np
import pytest

from looptc.simulator.syntax import DTYPES
from tests.codegen.maths.harness import any_bits, assert_identical, edge_values
from tests.simulator.harness import apply

MODES = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
NAN, INF = math.nan, math.inf


def rounded(exact, type, mode):
    info = np.finfo(DTYPES[type])
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = abs(MODES[mode](exact / unit) * unit)
    if size > float(info.max):
        size = INF if mode in ("rn", "rp" if exact > 0 else "rm") else info.max
    return -float(size) if exact < 0 else float(size)


def samples(type, count):
    rng, dtype = np.random.default_rng(0), DTYPES[type]
    with np.errstate(invalid="ignore"):
        pool = [edge_values(dtype), any_bits(rng, dtype, 40), rng.uniform(0, 4, 60).astype(dtype)]
    pool = np.concatenate(pool)
    return rng.choice(pool[np.isfinite(pool) & (pool != 0)], (count, 128))


def check(instruction, result, types, mode, exact):
    with np.errstate(over="ignore"):
        operands = [samples(type, len(types))[k] for k, type in enumerate(types)]
    values = [exact(*map(Fraction, row)) for row in zip(*(x.tolist() for x in operands), strict=True)]
    want = [rounded(value, result, mode) if value else -0.0 if mode == "rm" else 0.0 for value in values]
    assert_identical(apply(instruction, result, types, *operands), np.array(want, DTYPES[result]), *operands)


def root(x):
    """Near enough to round the same way, and exact if it can be."""
    scaled = x.numerator * 4**1200 // x.denominator
    whole = math.isqrt(scaled)
    return Fraction(2 * whole + (whole**2 != scaled), 2**1201)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("type", ["f32", "f64"])
def test_arithmetic_is_exactly_rounded(type, mode):
    check(f"add.{mode}.{type}", type, [type] * 2, mode, lambda a, b: a + b)
    check(f"sub.{mode}.{type}", type, [type] * 2, mode, lambda a, b: a - b)
    check(f"mul.{mode}.{type}", type, [type] * 2, mode, lambda a, b: a * b)
    check(f"div.{mode}.{type}", type, [type] * 2, mode, lambda a, b: a / b)
    check(f"rcp.{mode}.{type}", type, [type], mode, lambda a: 1 / a)
    check(f"fma.{mode}.{type}", type, [type] * 3, mode, lambda a, b, c: a * b + c)
    check(f"abs.{type} v1, v1; sqrt.{mode}.{type} v0, v1", type, [type], mode, lambda a: root(abs(a)))


def test_fma_rounds_only_once():
    check("fma.rn.f16", "f16", ["f16"] * 3, "rn", lambda a, b, c: a * b + c)
    # The product lies halfway between two float32s, and float64 would lose the addend that breaks the tie.
    a = 1 + 2**-12
    assert apply("fma.rn.f32", "f32", ["f32"] * 3, [a], [a], [2**-80]) == np.float32(1 + 2**-11 + 2**-23)
    assert apply("fma.rn.f64", "f64", ["f64"] * 3, [1 + 2**-30], [1 - 2**-30], [-1]) == -(2**-60)


@pytest.mark.parametrize("mode", MODES)
def test_float16_operands_join_float32_arithmetic_with_one_rounding(mode):
    check(f"add.{mode}.f32.f16", "f32", ["f16", "f32"], mode, lambda a, c: a + c)
    check(f"sub.{mode}.f32.f16", "f32", ["f16", "f32"], mode, lambda a, c: a - c)
    check(f"fma.{mode}.f32.f16", "f32", ["f16", "f16", "f32"], mode, lambda a, b, c: a * b + c)
    clamped = apply(f"sub.{mode}.sat.f32.f16", "f32", ["f16", "f32"], [NAN, 3, -3, 1], [0, 1, 1, 0.25])
    assert clamped.tolist() == [0, 1, 0, 0.75]


def test_a_bfloat16_operand_is_the_upper_half_of_a_float32():
    three, minus_half, huge = 0x4040, 0xBF00, 0x7F00
    got = apply("fma.rn.f32.bf16", "f32", ["b16", "b16", "f32"], [three, huge], [minus_half] * 2, [0.25, 0])
    assert got.tolist() == [-1.25, -(2.0**126)]


@pytest.mark.parametrize("name", ["add", "sub.rm", "mul.rp.ftz", "fma.rn", "fma.rz.ftz"])
def test_each_of_a_pair_of_float32s_is_computed_as_it_would_be_alone(name):
    arity = 2 + name.startswith("fma")
    operands = samples("f32", arity)
    operands[0, :4] = NAN, INF, -NAN, 1e-40
    pairs = apply(f"{name}.f32x2", "b64", ["b64"] * arity, *operands.view(np.uint64))
    assert pairs.tobytes() == apply(f"{name}.f32", "f32", ["f32"] * arity, *operands).tobytes()


@pytest.mark.parametrize("mode", MODES)
def test_conversions_to_floats(mode):
    for result, source in ("f32", "f64"), ("f16", "f64"), ("f16", "f32"):
        check(f"cvt.{mode}.{result}.{source}", result, [source], mode, lambda a: a)
    for result in "f16", "f32", "f64":
        for source in "u32", "s64", "u64":
            check(f"cvt.{mode}.{result}.{source}", result, [source], mode, lambda a: a)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("source", ["f16", "f32", "f64"])
def test_conversions_to_integers_saturate(source, mode):
    values = np.append(np.array([2.0**31, -(2.0**63), 2.0**63, 2.0**64]), edge_values(np.dtype(np.float32)))
    with np.errstate(over="ignore"):
        values = values.astype(DTYPES[source])
    for result in "u8", "s16", "s32", "u32", "s64", "u64":
        limits = np.iinfo(DTYPES[result])
        nan = limits.min or 2 ** (limits.bits - 1) if "64" in source + result else 0
        want = [nan if x != x else MODES[mode](min(max(x, limits.min), limits.max)) for x in values.tolist()]
        assert apply(f"cvt.{mode}i.{result}.{source}", result, [source], values).tolist() == want


@pytest.mark.parametrize(
    ("instruction", "operands", "want"),
    [
        ("min.f32", [[NAN, 1, 0.0, -0.0, NAN], [2, NAN, -0.0, 0.0, NAN]], [2, 1, -0.0, -0.0, NAN]),
        ("max.f32", [[NAN, 1, 0.0, -0.0], [2, NAN, -0.0, 0.0]], [2, 1, 0.0, 0.0]),
        ("max.NaN.f32", [[NAN, 1, 1], [2, NAN, 2]], [NAN, NAN, 2]),
        ("min.f32", [[NAN, 1, 0.0, NAN], [2, NAN, 0.0, NAN], [3, -1, -0.0, NAN]], [2, -1, -0.0, NAN]),
        ("max.NaN.f32", [[1, 1], [3, 2], [2, NAN]], [3, NAN]),
        ("max.abs.f32", [[1, -4], [-3, 2], [2, NAN]], [3, 4]),
        ("add.sat.f32", [[NAN, -3, 3, 0.25], [0, 1, 1, 0.25]], [0, 0, 1, 0.5]),
        ("mul.ftz.f32", [[1e-40, -1e-20], [1e30, 1e-20]], [0, -0.0]),
        ("mul.rm.f32", [[0, -0.0, INF], [1, 1, 2]], [0, -0.0, INF]),
        ("div.rz.f32", [[1, 0], [0, 0]], [INF, NAN]),
        ("div.approx.f32", [[1, 2.0**127], [4, 2.0**127]], [0.25, 0]),
        ("ex2.approx.ftz.f32", [[3, -130, -INF]], [8, 0, 0]),
        ("rsqrt.approx.f32", [[4, 0, -1]], [0.5, INF, NAN]),
        ("copysign.f32", [[-1, 1], [2, -3]], [-2, 3]),
        ("cvt.rni.f32.f32", [[2.5, -0.5, 3.5]], [2, -0.0, 4]),
        ("cvt.rpi.ftz.f32.f32", [[1e-40, 1e-30]], [0, 1]),
        ("cvt.sat.f32.f32", [[NAN, 2, -1]], [0, 1, 0]),
        ("set.ne.f32.f32", [[NAN, 1, 1], [1, 1, 2]], [0, 0, 1]),
        ("set.geu.f32.f32", [[NAN, 1, 1], [1, 1, 2]], [1, 1, 0]),
        ("set.equ.f32.f32", [[NAN, 1, 1], [1, 1, 2]], [1, 1, 0]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_special_values(instruction, operands, want):
    assert_identical(apply(instruction, "f32", ["f32"] * len(operands), *operands), np.float32(want))


@pytest.mark.parametrize(
    ("instruction", "result", "arity"),
    [("sub.f32", "f32", 2), ("neg.f32", "f32", 1), ("cvt.rn.f16.f32", "f16", 1)],
)
def test_a_nan_has_the_cards_bits(instruction, result, arity):
    got = apply(instruction, result, ["f32"] * arity, *[[NAN, -NAN]] * arity)
    assert got.view(f"i{got.itemsize}").tolist() == [2 ** (8 * got.itemsize - 1) - 1] * 2
