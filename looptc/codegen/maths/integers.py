"""Common divisors and multiples and counts of bits, all of magnitudes as in NumPy, and products of bytes."""

from __future__ import annotations

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.shuffles import by_registers
from looptc.codegen.llvm.types import BOOL, I8, I16, I32
from looptc.codegen.maths.arithmetic import Types, absolute


def gcd(types: Types, x: Value, y: Value) -> Value:
    """Stein's algorithm, which needs no division. A vector goes round until its last lane is done."""
    function, x, y = x.function, absolute(types, x), absolute(types, y)
    first, second = x.eq(0).select(y, x), x.eq(0).select(x, y)
    odd, rest = function.variable(x.type, _odd_part(first)), function.variable(x.type, second)
    with function.loop() as leave:
        left, right = odd.get(), _odd_part(rest.get())
        is_going = right.ne(0)
        leave.when(~is_going.any())
        smaller = left.intrinsic("umin", right)
        odd.set(is_going.select(smaller, left))
        rest.set(is_going.select(left.intrinsic("umax", right) - smaller, 0))
    return odd.get() << _trailing_zeros(x | y)


def lcm(types: Types, x: Value, y: Value) -> Value:
    divisor = gcd(types, x, y).intrinsic("umax", 1)
    return absolute(types, x).binary("udiv", divisor) * absolute(types, y)


def bitwise_count(types: Types, x: Value) -> Value:
    return absolute(types, x).intrinsic("ctpop").convert("trunc", I8)


def _odd_part(x: Value) -> Value:
    return x.binary("lshr", _trailing_zeros(x))


def _trailing_zeros(x: Value) -> Value:
    """0 for 0, so that it is always a valid shift."""
    zero_is_poison = x.function.constant(BOOL, False)
    count = x.function.call(f"llvm.cttz.{x.type.suffix}", x.type, x, zero_is_poison, pure=True)
    return count & (x.type.bits - 1)


def byte_dot(unsigned: Value, signed: Value, total: Value | None = None) -> Value:
    """The sum of the products of two words' four bytes, added to `total`."""
    lanes = max(x.type.lanes for x in (unsigned, signed, unsigned if total is None else total))
    function, widest = unsigned.function, unsigned.function.module.byte_dot_lanes
    operands = [x.splat(lanes) for x in (unsigned.like(0) if total is None else total, unsigned, signed)]
    if widest and lanes >= 4 and lanes.bit_count() == 1:
        part = I32.with_lanes(min(lanes, widest))
        name, as_bytes = f"llvm.x86.avx512.vpdpbusd.{32 * part.lanes}", I8.with_lanes(4 * part.lanes)

        def in_register(total: Value, *words: Value) -> Value:
            return function.call(name, part, total, *(x.bitcast(as_bytes) for x in words), pure=True)

        return by_registers(part.lanes, in_register, *operands)
    # LLVM makes one instruction of the products of pairs of 16 bits, and their sum.
    total, (unsigned, signed) = operands[0], (x.bitcast(I16.with_lanes(2 * lanes)) for x in operands[1:])
    for left, right in ((unsigned & 255, signed << 8 >> 8), (unsigned.binary("lshr", 8), signed >> 8)):
        products = left.convert("sext", I32) * right.convert("sext", I32)
        even, odd = (
            products.shuffle(range(k, 2 * lanes, 2)) if lanes > 1 else products.lane(k) for k in range(2)
        )
        total += even + odd
    return total
