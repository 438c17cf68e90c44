"""Integer instructions, against Python's integers and the manual's bit-by-bit definitions."""

from fractions import Fraction

import numpy as np
import pytest

from looptc.simulator.syntax import DTYPES
from tests.codegen.maths.harness import any_bits, edge_values
from tests.simulator.harness import apply

TYPES = ["u16", "s16", "u32", "s32", "u64", "s64"]


def check(instruction, result, types, reference):
    """The reference gives None where the manual leaves the result open."""
    rng, operands = np.random.default_rng(0), []
    for dtype in map(DTYPES.get, types):
        operands.append(rng.choice(np.concatenate([edge_values(dtype), any_bits(rng, dtype, 20)]), 512))
    got, modulus = apply(instruction, result, types, *operands), 256 ** DTYPES[result].itemsize
    for have, *values in zip(got.tolist(), *(operand.tolist() for operand in operands), strict=True):
        want = reference(*values)
        assert want is None or have % modulus == want % modulus, f"{instruction} {values}"


def bit(value, position):
    return value >> position & 1


def from_bits(bits):
    return sum(value << position for position, value in enumerate(bits))


def clamp(value, type):
    limits = np.iinfo(DTYPES[type])
    return min(max(value, limits.min), limits.max)


@pytest.mark.parametrize("type", TYPES)
def test_arithmetic(type):
    width, two, three = int(type[1:]), [type] * 2, [type] * 3
    check(f"sub.{type}", type, two, lambda a, b: a - b)
    check(f"mul.hi.{type}", type, two, lambda a, b: a * b >> width)
    check(f"mad.lo.{type}", type, three, lambda a, b, c: a * b + c)
    check(f"mad.hi.{type}", type, three, lambda a, b, c: (a * b >> width) + c)
    check(f"div.{type}", type, two, lambda a, b: int(Fraction(a, b)) if b else None)
    check(f"rem.{type}", type, two, lambda a, b: a - b * int(Fraction(a, b)) if b else None)
    check(f"min.{type}", type, two, min)
    check(f"sad.{type}", type, three, lambda a, b, c: abs(a - b) + c)
    check(f"shr.{type}", type, [type, "u32"], lambda a, n: a >> n)
    check(f"shl.b{width}", type, [type, "u32"], lambda a, n: a << min(n, width))
    check(f"setp.le.xor.{type}", "pred", [*two, "pred"], lambda a, b, c: (a <= b) ^ c)
    check(f"set.gt.u32.{type}", "u32", two, lambda a, b: -(a > b))
    check(f"slct.{type}.s32", type, [*two, "s32"], lambda a, b, c: a if c >= 0 else b)
    if width < 64:
        wide = f"{type[0]}{2 * width}"
        check(f"mad.wide.{type}", wide, [*two, wide], lambda a, b, c: a * b + c)


@pytest.mark.parametrize("type", ["u32", "s32", "u64", "s64"])
def test_bit_fields(type):
    width, signed = int(type[1:]), type[0] == "s"

    def extract(a, position, length):
        position, length = position & 255, length & 255
        sign = signed and length and bit(a, min(position + length, width) - 1)
        return from_bits(
            bit(a, position + i) if i < length and position + i < width else sign for i in range(width)
        )

    def insert(a, b, position, length):
        field = range(position & 255, (position & 255) + (length & 255))
        return from_bits(bit(a, i - field.start) if i in field else bit(b, i) for i in range(width))

    def top(a):
        return max(a, ~a).bit_length() - 1

    check(f"bfe.{type}", type, [type, "u32", "u32"], extract)
    check(f"bfi.b{width}", type, [type, type, "u32", "u32"], insert)
    check(f"bfind.{type}", "u32", [type], top)
    check(f"bfind.shiftamt.{type}", "u32", [type], lambda a: -1 if top(a) < 0 else width - 1 - top(a))
    check(f"clz.b{width}", "u32", [type], lambda a: width - (a % 2**width).bit_length())
    check(f"popc.b{width}", "u32", [type], lambda a: (a % 2**width).bit_count())
    check(f"brev.b{width}", type, [type], lambda a: from_bits(bit(a, width - 1 - i) for i in range(width)))


def test_instructions_of_32_bits():
    def permute(a, b, c):
        pool, selectors = (b << 32 | a).to_bytes(8, "little"), [c >> 4 * i & 15 for i in range(4)]
        return int.from_bytes([255 * (pool[s - 8] > 127) if s > 7 else pool[s] for s in selectors], "little")

    def signed(a, width):
        return a % 2**width - (bit(a, width - 1) << width) if width else 0

    def dot(a, b, c):
        return c + sum(signed(a >> shift, 8) * (b >> shift & 255) for shift in range(0, 32, 8))

    three = ["u32"] * 3
    check("prmt.b32", "u32", three, permute)
    check("prmt.b32.f4e", "u32", three, lambda a, b, c: (b << 32 | a) >> 8 * (c & 3))
    check("shf.l.wrap.b32", "u32", three, lambda a, b, n: (b << 32 | a) << n % 32 >> 32)
    check("shf.r.clamp.b32", "u32", three, lambda a, b, n: (b << 32 | a) >> min(n, 32))
    check("add.sat.s32", "s32", ["s32"] * 2, lambda a, b: clamp(a + b, "s32"))
    check("mul24.hi.s32", "s32", ["s32"] * 2, lambda a, b: signed(a, 24) * signed(b, 24) >> 16)
    check("dp4a.s32.u32", "s32", ["s32", "u32", "s32"], dot)
    check("szext.clamp.s32", "s32", ["s32", "u32"], lambda a, n: signed(a, min(n, 32)))
    check("bmsk.wrap.b32", "u32", three[:2], lambda start, n: 2 ** (n % 32) - 1 << start % 32)
    check("cnot.b32", "u32", ["u32"], lambda a: a == 0)
    check("lop3.b32 v0, v1, v2, v3, 0xCA", "u32", three, lambda a, b, c: a & b | ~a & c)
    chain = "sub.cc.u32 v0, v1, v2; subc.cc.u32 v0, v2, v3; subc.u32 v0, v3, v1"
    check(chain, "u32", three, lambda a, b, c: c - a - (b - c - (a < b) < 0))
    chain = "mad.lo.cc.u32 v0, v1, v2, v3; madc.hi.cc.u32 v0, v1, v2, v3; addc.u32 v0, 0, 0"
    check(chain, "u32", three, lambda a, b, c: a * b + (c << 32 | c) >> 64)


@pytest.mark.parametrize("type", ["u16", "s16"])
def test_pairs_of_16_bits(type):
    def on_each(reference):
        def halves(word):
            return np.array([word], np.uint32).view(DTYPES[type]).tolist()

        return lambda a, b: sum(
            reference(x, y) % 2**16 << shift
            for x, y, shift in zip(halves(a), halves(b), (0, 16), strict=True)
        )

    two = ["u32"] * 2
    check(f"add.{type}x2", "u32", two, on_each(lambda a, b: a + b))
    check(f"min.{type}x2", "u32", two, on_each(min))
    check(f"max.{type}x2", "u32", two, on_each(max))
    if type == "s16":
        check("min.relu.s16x2", "u32", two, on_each(lambda a, b: max(min(a, b), 0)))


@pytest.mark.parametrize("source", ["u8", "s8", *TYPES])
def test_conversions(source):
    for result in ["u8", "s8", *TYPES]:
        check(f"cvt.{result}.{source}", result, [source], lambda a: a)
        if not np.can_cast(DTYPES[source], DTYPES[result]):
            check(f"cvt.sat.{result}.{source}", result, [source], lambda a, result=result: clamp(a, result))
