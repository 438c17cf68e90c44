"""The derivatives of the elementwise primitives: one for each operand, of the result `y` and the operands."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from looptc.graph.gradients.formulas import Formula, Operand

Derivative: TypeAlias = Callable[..., Operand]

# Constant wherever they are continuous, a rounding error, or meant to have no derivative.
STEPS = {"floor", "ceil", "trunc", "rint", "sign", "floor_divide", "spacing", "product_error", "detached"}
# Where one of these has a derivative of 0, the operand was not used, whatever became of the result.
SELECTIONS = {"maximum", "minimum", "fmax", "fmin", "heaviside"}


def _constant(*slopes: float) -> tuple[Derivative, ...]:
    return tuple(lambda *_, slope=slope: slope for slope in slopes)


def _share(y: Formula, own: Formula, other: Formula) -> Formula:
    """Equal operands share evenly."""
    return y.where(own.apply("equal", y), y.where(other.apply("equal", y), 0.5, 1), 0)


def _by_base(y: Formula, base: Formula, power: Formula) -> Formula:
    return power.apply("masked_product", base.apply("power", power - 1))


def _by_power(y: Formula, base: Formula, power: Formula) -> Formula:
    return y * y.where(base.apply("equal", 0), 1, base).apply("log")


def _of_arcsine(x: Formula) -> Formula:
    return 1 / ((1 - x) * (1 + x)).apply("sqrt")


def _of_erf(x: Formula) -> Formula:
    return 2 / math.sqrt(math.pi) * (-(x * x)).apply("exp")


def _sign(x: Formula) -> Formula:
    return x.where(x.apply("signbit"), -1, 1)


_EXTREME = (_share, lambda y, a, b: _share(y, b, a))
DERIVATIVES: dict[str, tuple[Derivative, ...]] = {
    **dict.fromkeys(("cast", "compacted", "positive", "conjugate", "fraction"), _constant(1)),
    **dict.fromkeys(("deg2rad", "radians"), _constant(math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), _constant(180 / math.pi)),
    **dict.fromkeys(("maximum", "minimum", "fmax", "fmin"), _EXTREME),
    **dict.fromkeys(("multiply", "masked_product"), (lambda y, a, b: b, lambda y, a, b: a)),
    **dict.fromkeys(("power", "float_power"), (_by_base, _by_power)),
    **dict.fromkeys(("absolute", "fabs"), (lambda y, x: x.where(x.apply("greater_equal", 0), 1, -1),)),
    "add": _constant(1, 1),
    "subtract": _constant(1, -1),
    "negative": _constant(-1),
    "nextafter": _constant(1, 0),
    "divide": (lambda y, a, b: 1 / b, lambda y, a, b: -y * (1 / b)),
    "reciprocal": (lambda y, x: -(y * y),),
    "square": (lambda y, x: 2 * x,),
    "sqrt": (lambda y, x: 0.5 / y,),
    "cbrt": (lambda y, x: 1 / (3 * y * y),),
    "hypot": (
        lambda y, a, b: a.apply("masked_product", 1 / y),
        lambda y, a, b: b.apply("masked_product", 1 / y),
    ),
    "copysign": (lambda y, a, b: _sign(a) * _sign(b), *_constant(0)),
    "heaviside": (*_constant(0), lambda y, a, b: a.where(a.apply("equal", 0), 1, 0)),
    "remainder": (*_constant(1), lambda y, a, b: -a.apply("floor_divide", b)),
    "fmod": (*_constant(1), lambda y, a, b: ((y - a) / b).apply("rint")),
    "ldexp": (lambda y, x, n: x.filled(1).apply("ldexp", n),),
    "exp": (lambda y, x: y,),
    "exp2": (lambda y, x: math.log(2) * y,),
    "expm1": (lambda y, x: x.apply("exp"),),
    "log": (lambda y, x: 1 / x,),
    "log2": (lambda y, x: 1 / math.log(2) / x,),
    "log10": (lambda y, x: 1 / math.log(10) / x,),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "logaddexp": (lambda y, a, b: (a - b).apply("expit"), lambda y, a, b: (b - a).apply("expit")),
    "logaddexp2": (lambda y, a, b: (a - y).apply("exp2"), lambda y, a, b: (b - y).apply("exp2")),
    "sin": (lambda y, x: x.apply("cos"),),
    "cos": (lambda y, x: -x.apply("sin"),),
    "tan": (lambda y, x: 1 + y * y,),
    "arcsin": (lambda y, x: _of_arcsine(x),),
    "arccos": (lambda y, x: -_of_arcsine(x),),
    "arctan": (lambda y, x: 1 / (1 + x * x),),
    "arctan2": (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    "sinh": (lambda y, x: x.apply("cosh"),),
    "cosh": (lambda y, x: x.apply("sinh"),),
    "tanh": (lambda y, x: (1 - y) * (1 + y),),
    "arcsinh": (lambda y, x: 1 / x.apply("hypot", 1),),
    "arccosh": (lambda y, x: 1 / ((x - 1) * (x + 1)).apply("sqrt"),),
    "arctanh": (lambda y, x: 1 / ((1 - x) * (1 + x)),),
    "erf": (lambda y, x: _of_erf(x),),
    "erfc": (lambda y, x: -_of_erf(x),),
    "expit": (lambda y, x: y * (1 - y),),
}
