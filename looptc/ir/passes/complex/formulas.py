"""For each primitive that takes or gives complex numbers, its formula in real ones."""

from __future__ import annotations

import math
from collections.abc import Callable

from looptc.graph.operations import part_type
from looptc.ir.passes.complex import exponential, hyperbolic
from looptc.ir.passes.complex.arithmetic import (
    absolute,
    divide,
    equal,
    less,
    less_equal,
    multiply,
    reciprocal,
    sign,
)
from looptc.ir.passes.complex.terms import Pair, Term, choose
from looptc.ir.statements import DType


def cast(value: Pair | Term, dtype: DType) -> Pair | Term:
    if isinstance(value, Term):
        real = value.cast(part_type(dtype))
        return Pair(real, real.like(0))
    if dtype.kind == "c":
        return Pair(value.real.cast(part_type(dtype)), value.imag.cast(part_type(dtype)))
    return ~value.is_zero() if dtype.kind == "b" else value.real.cast(dtype)


def _by_part(primitive: str) -> Callable[..., Pair]:
    return lambda z, *others: Pair(
        z.real.apply(primitive, *(other.real for other in others)),
        z.imag.apply(primitive, *(other.imag for other in others)),
    )


def _twin(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    return lambda z: function(z.swapped()).swapped()


FORMULAS: dict[str, Callable[..., Pair | Term]] = {
    "complex": Pair,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "where": choose,
    **{name: _by_part(name) for name in ("add", "subtract", "negative", "positive", "rint")},
    "conjugate": lambda z: Pair(z.real, -z.imag),
    "multiply": multiply,
    "square": lambda z: multiply(z, z),
    "divide": divide,
    "reciprocal": reciprocal,
    "absolute": absolute,
    "sign": sign,
    "equal": equal,
    "not_equal": lambda a, b: ~equal(a, b),
    "less": less,
    "less_equal": less_equal,
    "greater": lambda a, b: less(b, a),
    "greater_equal": lambda a, b: less_equal(b, a),
    "maximum": lambda a, b: choose(a.is_nan() | less_equal(b, a), a, b),
    "minimum": lambda a, b: choose(a.is_nan() | less_equal(a, b), a, b),
    "fmax": lambda a, b: choose(b.is_nan() | less_equal(b, a), a, b),
    "fmin": lambda a, b: choose(b.is_nan() | less_equal(a, b), a, b),
    "logical_and": lambda a, b: ~(a.is_zero() | b.is_zero()),
    "logical_or": lambda a, b: ~(a.is_zero() & b.is_zero()),
    "logical_xor": lambda a, b: a.is_zero().apply("bitwise_xor", b.is_zero()),
    "logical_not": Pair.is_zero,
    "isnan": Pair.is_nan,
    "isinf": Pair.is_inf,
    "isfinite": lambda z: z.real.is_finite() & z.imag.is_finite(),
    "sqrt": exponential.sqrt,
    "exp": exponential.exp,
    "exp2": lambda z: exponential.exp(z.scaled(math.log(2))),
    "expm1": exponential.expm1,
    "log": exponential.log,
    "log2": lambda z: exponential.log(z).scaled(1 / math.log(2)),
    "log10": lambda z: exponential.log(z).scaled(1 / math.log(10)),
    "log1p": exponential.log1p,
    "power": exponential.power,
    "float_power": exponential.power,
    "sinh": hyperbolic.sinh,
    "cosh": hyperbolic.cosh,
    "tanh": hyperbolic.tanh,
    "sin": _twin(hyperbolic.sinh),
    "cos": lambda z: hyperbolic.cosh(Pair(-z.imag, z.real)),
    "tan": _twin(hyperbolic.tanh),
    "arcsin": hyperbolic.arcsin,
    "arccos": hyperbolic.arccos,
    "arctan": _twin(hyperbolic.arctanh),
    "arcsinh": _twin(hyperbolic.arcsin),
    "arccosh": hyperbolic.arccosh,
    "arctanh": hyperbolic.arctanh,
}
