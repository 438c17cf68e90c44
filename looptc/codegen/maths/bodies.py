"""The code of each scalar operation in `graph/operations.py`.

A body sees operands of the types of one of NumPy's own loops, but neither float16 nor complex numbers: the
graph widens the first, and `ir/passes/complex/` splits the second.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from looptc.codegen.llvm.builder import Value
from looptc.codegen.maths import (
    arithmetic,
    division,
    exponential,
    fields,
    floats,
    gamma,
    hyperbolic,
    integers,
    inverse_trigonometry,
    logarithm,
    powers,
    special,
    trigonometry,
)
from looptc.codegen.maths.arithmetic import Types


def _untyped(body: Callable[..., Value]) -> Callable[..., Value]:
    """For a body that needs to know no more than its operands' LLVM types."""
    return lambda types, *operands: body(*operands)


BODIES: dict[str, Callable[..., Value]] = {
    "cast": arithmetic.cast,
    "bit_cast": arithmetic.bit_cast,
    "compacted": _untyped(lambda x: x),
    "once": _untyped(lambda x, *_: x),
    "detached": _untyped(lambda x: x),
    "where": _untyped(Value.select),
    "add": arithmetic.add,
    "subtract": _untyped(operator.sub),
    "multiply": _untyped(operator.mul),
    "masked_product": _untyped(lambda x, y: x.eq(0).select(0, x * y)),
    "divide": _untyped(operator.truediv),
    "negative": _untyped(operator.neg),
    "sqrt": _untyped(lambda x: x.intrinsic("sqrt")),
    "maximum": arithmetic.maximum,
    "minimum": arithmetic.minimum,
    "equal": _untyped(Value.eq),
    "not_equal": _untyped(Value.ne),
    "less": arithmetic.ordering("lt"),
    "less_equal": arithmetic.ordering("le"),
    "greater": arithmetic.ordering("gt"),
    "greater_equal": arithmetic.ordering("ge"),
    "bitwise_and": _untyped(operator.and_),
    "bitwise_or": _untyped(operator.or_),
    "bitwise_xor": _untyped(operator.xor),
    "invert": _untyped(operator.invert),
    "left_shift": arithmetic.left_shift,
    "right_shift": arithmetic.right_shift,
    "logical_and": arithmetic.logical("and"),
    "logical_or": arithmetic.logical("or"),
    "logical_xor": arithmetic.logical("xor"),
    "logical_not": _untyped(lambda x: x.eq(0)),
    "positive": _untyped(lambda x: x),
    "conjugate": _untyped(lambda x: x),
    "square": _untyped(lambda x: x * x),
    "reciprocal": arithmetic.reciprocal,
    "absolute": arithmetic.absolute,
    "fabs": arithmetic.absolute,
    "sign": arithmetic.sign,
    "signbit": _untyped(floats.sign_is_set),
    "copysign": _untyped(floats.with_sign),
    "heaviside": arithmetic.heaviside,
    "fmax": arithmetic.fmax,
    "fmin": arithmetic.fmin,
    "floor": arithmetic.rounding("floor"),
    "ceil": arithmetic.rounding("ceil"),
    "trunc": arithmetic.rounding("trunc"),
    "rint": arithmetic.rounding("rint"),
    "isnan": arithmetic.isnan,
    "isinf": arithmetic.isinf,
    "isfinite": arithmetic.isfinite,
    "deg2rad": arithmetic.radians,
    "radians": arithmetic.radians,
    "rad2deg": arithmetic.degrees,
    "degrees": arithmetic.degrees,
    "floor_divide": division.floor_divide,
    "remainder": division.remainder,
    "fmod": division.fmod,
    "power": _untyped(powers.power),
    "float_power": _untyped(powers.power),
    "cbrt": _untyped(powers.cbrt),
    "hypot": _untyped(powers.hypot),
    "exp": _untyped(exponential.exp),
    "exp2": _untyped(exponential.exp2),
    "expm1": _untyped(exponential.expm1),
    "log": _untyped(logarithm.log),
    "log2": _untyped(logarithm.log2),
    "log10": _untyped(logarithm.log10),
    "log1p": _untyped(logarithm.log1p),
    "logaddexp": _untyped(logarithm.logaddexp),
    "logaddexp2": _untyped(logarithm.logaddexp2),
    "sin": _untyped(trigonometry.sin),
    "cos": _untyped(trigonometry.cos),
    "tan": _untyped(trigonometry.tan),
    "arcsin": _untyped(inverse_trigonometry.arcsin),
    "arccos": _untyped(inverse_trigonometry.arccos),
    "arctan": _untyped(inverse_trigonometry.arctan),
    "arctan2": _untyped(inverse_trigonometry.arctan2),
    "sinh": _untyped(hyperbolic.sinh),
    "cosh": _untyped(hyperbolic.cosh),
    "tanh": _untyped(hyperbolic.tanh),
    "arcsinh": _untyped(hyperbolic.arcsinh),
    "arccosh": _untyped(hyperbolic.arccosh),
    "arctanh": _untyped(hyperbolic.arctanh),
    "erf": _untyped(special.erf),
    "erfc": _untyped(special.erfc),
    "expit": _untyped(special.expit),
    "gammaln": _untyped(gamma.log_gamma),
    "true_gamma": _untyped(gamma.gamma),
    "product_error": _untyped(lambda x, y: floats.exact_product(x, y)[1]),
    "ldexp": _untyped(fields.ldexp),
    "significand": _untyped(fields.significand),
    "exponent": _untyped(fields.exponent),
    "fraction": _untyped(fields.fraction),
    "nextafter": fields.nextafter,
    "spacing": fields.spacing,
    "divide_ints": _untyped(division.divide_ints),
    "byte_dot": _untyped(integers.byte_dot),
    "gcd": integers.gcd,
    "lcm": integers.lcm,
    "bitwise_count": integers.bitwise_count,
}


def apply(name: str, types: Types, *operands: Value) -> Value:
    return BODIES[name](types, *operands)
