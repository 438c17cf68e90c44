"""Common divisors and multiples, and counts of bits. All work on magnitudes, as in NumPy."""

from __future__ import annotations

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import BOOL, I8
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
