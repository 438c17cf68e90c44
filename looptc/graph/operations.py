"""The table of scalar operations, under NumPy's names. `codegen/maths/bodies.py` has their code.

Result types are not here. The tracer asks NumPy for them, and casts the operands first.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Primitive:
    """`cost` is roughly the number of vector instructions, for deciding what is cheap to recompute.

    `in_numpy` computes it while tracing, where NumPy's function of its name will not do.
    """

    name: str
    cost: int
    symbol: str | None = None
    in_numpy: Callable[..., Any] | None = None

    @property
    def ufunc(self) -> np.ufunc | None:
        """NumPy's, or else that of `scipy.special`, which a program that uses it has imported."""
        function = getattr(np, self.name, None) or getattr(sys.modules.get("scipy.special"), self.name, None)
        return function if isinstance(function, np.ufunc) else None

    def evaluate(self, *operands: np.ndarray[Any, Any]) -> Any:
        return (self.in_numpy or getattr(np, self.name))(*operands)


def part_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of a complex number's two parts."""
    return np.dtype(f"f{dtype.itemsize // 2}")


def _joined(real: np.ndarray[Any, Any], imag: np.ndarray[Any, Any]) -> Any:
    return np.stack([real, imag], axis=-1).view(f"c{2 * real.itemsize}")[..., 0]


def _on_arrays(function: Callable[[float], float]) -> Callable[..., Any]:
    return lambda x: np.vectorize(function, [x.dtype])(x)


def _log_gamma(x: float) -> float:
    try:
        return x if math.isinf(x) else math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except ValueError:
        return math.nan
    except OverflowError:
        return math.copysign(math.inf, x)


def _product_error(x: float, y: float) -> float:
    """What the rounding of the product has lost."""
    product = float(x) * float(y)
    return float(Fraction(x) * Fraction(y) - Fraction(product)) if math.isfinite(product) else math.nan


def _byte_dot(x: np.ndarray[Any, Any], y: np.ndarray[Any, Any]) -> Any:
    return sum((x >> shift & 255) * (y << 24 - shift >> 24) for shift in range(0, 32, 8))


def _total_power(x: np.ndarray[Any, Any], y: np.ndarray[Any, Any]) -> Any:
    """The body reads a negative integer exponent as unsigned. Raising the error is the tracer's job."""
    kind = np.dtype(f"u{x.itemsize}") if x.dtype.kind == "i" else x.dtype
    return np.power(x.astype(kind), y.astype(kind)).astype(x.dtype)


PRIMITIVES = {
    primitive.name: primitive
    for primitive in (
        Primitive("cast", 1),
        Primitive("bit_cast", 1),
        Primitive("real", 0),
        Primitive("imag", 0),
        Primitive("complex", 0, in_numpy=_joined),
        # Its operand. To store it leaves the elements after the target unspecified, so a whole vector may go.
        Primitive("compacted", 0, in_numpy=np.copy),
        # Its first operand. The second is the subscript that it is stored at. While the others stay the same,
        # the statement stores no element twice, so its iterations may run at once.
        Primitive("once", 0, in_numpy=lambda x, *_: np.copy(x)),
        # Its operand, with no derivative.
        Primitive("detached", 0, in_numpy=np.copy),
        Primitive("where", 1),
        Primitive("add", 1, "+"),
        Primitive("subtract", 1, "-"),
        Primitive("multiply", 1, "*"),
        # 0 where the first factor is, even if the second is not finite.
        Primitive("masked_product", 2, in_numpy=lambda x, y: np.where(x == 0, 0, x * y)),
        Primitive("divide", 6, "/"),
        Primitive("negative", 1, "-"),
        Primitive("sqrt", 8),
        Primitive("maximum", 2),
        Primitive("minimum", 2),
        Primitive("equal", 1, "=="),
        Primitive("not_equal", 1, "!="),
        Primitive("less", 1, "<"),
        Primitive("less_equal", 1, "<="),
        Primitive("greater", 1, ">"),
        Primitive("greater_equal", 1, ">="),
        Primitive("bitwise_and", 1, "&"),
        Primitive("bitwise_or", 1, "|"),
        Primitive("bitwise_xor", 1, "^"),
        Primitive("invert", 1, "~"),
        Primitive("left_shift", 2, "<<"),
        Primitive("right_shift", 2, ">>"),
        Primitive("logical_and", 1),
        Primitive("logical_or", 1),
        Primitive("logical_xor", 1),
        Primitive("logical_not", 1),
        Primitive("positive", 0),
        Primitive("conjugate", 0),
        Primitive("square", 1),
        Primitive("reciprocal", 6),
        Primitive("absolute", 1),
        Primitive("fabs", 1),
        Primitive("sign", 4),
        Primitive("signbit", 1),
        Primitive("copysign", 3),
        Primitive("heaviside", 6),
        Primitive("fmax", 3),
        Primitive("fmin", 3),
        Primitive("floor", 1),
        Primitive("ceil", 1),
        Primitive("trunc", 1),
        Primitive("rint", 1),
        Primitive("isnan", 1),
        Primitive("isinf", 2),
        Primitive("isfinite", 2),
        Primitive("deg2rad", 1),
        Primitive("radians", 1),
        Primitive("rad2deg", 1),
        Primitive("degrees", 1),
        Primitive("floor_divide", 40, "//"),
        Primitive("remainder", 30, "%"),
        Primitive("fmod", 22),
        Primitive("power", 80, "**", _total_power),
        Primitive("float_power", 80),
        Primitive("cbrt", 30),
        Primitive("hypot", 25),
        Primitive("exp", 17),
        Primitive("exp2", 15),
        Primitive("expm1", 20),
        Primitive("log", 18),
        Primitive("log2", 20),
        Primitive("log10", 22),
        Primitive("log1p", 35),
        Primitive("logaddexp", 58),
        Primitive("logaddexp2", 58),
        Primitive("sin", 20),
        Primitive("cos", 21),
        Primitive("tan", 24),
        Primitive("arcsin", 24),
        Primitive("arccos", 26),
        Primitive("arctan", 22),
        Primitive("arctan2", 32),
        Primitive("sinh", 26),
        Primitive("cosh", 22),
        Primitive("tanh", 22),
        Primitive("arcsinh", 60),
        Primitive("arccosh", 55),
        Primitive("arctanh", 45),
        Primitive("erf", 26, in_numpy=_on_arrays(math.erf)),
        Primitive("erfc", 55, in_numpy=_on_arrays(math.erfc)),
        Primitive("expit", 26, in_numpy=lambda x: 1 / (1 + np.exp(-x))),
        Primitive("gammaln", 85, in_numpy=_on_arrays(_log_gamma)),
        # SciPy's `gamma` differs at the poles, and from release to release.
        Primitive("true_gamma", 100, in_numpy=_on_arrays(_gamma)),
        Primitive("product_error", 1, in_numpy=np.vectorize(_product_error, [float])),
        Primitive("ldexp", 20),
        Primitive("significand", 10, in_numpy=lambda x: np.frexp(x)[0]),
        Primitive("exponent", 12, in_numpy=lambda x: np.frexp(x)[1]),
        Primitive("fraction", 7, in_numpy=lambda x: np.modf(x)[0]),
        Primitive("nextafter", 14),
        Primitive("spacing", 6),
        # The sum of the products of one int32's bytes, unsigned, and another's, signed.
        Primitive("byte_dot", 1, in_numpy=_byte_dot),
        Primitive("divide_ints", 12, in_numpy=np.vectorize(lambda x, y: int(x) / int(y or 1), [float])),
        Primitive("gcd", 200),
        Primitive("lcm", 240),
        Primitive("bitwise_count", 8),
    )
}
# These give bools.
TESTS = {
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "signbit", "isnan", "isinf", "isfinite"),
}


@dataclass(frozen=True)
class Reduction:
    """`combine` names a primitive that is associative and commutative, up to rounding."""

    combine: str
    identity: Callable[[np.dtype[Any]], np.generic]


def _extreme(dtype: np.dtype[Any], highest: bool) -> np.generic:
    value: complex = highest
    if dtype.kind in "fc":
        bound = np.inf if highest else -np.inf
        value = complex(bound, bound) if dtype.kind == "c" else bound
    elif dtype.kind != "b":
        value = np.iinfo(dtype).max if highest else np.iinfo(dtype).min
    result: np.generic = dtype.type(value)
    return result


REDUCTIONS = {
    "sum": Reduction("add", lambda dtype: dtype.type(0)),
    "prod": Reduction("multiply", lambda dtype: dtype.type(1)),
    "max": Reduction("maximum", lambda dtype: _extreme(dtype, highest=False)),
    "min": Reduction("minimum", lambda dtype: _extreme(dtype, highest=True)),
    "bitwise_and": Reduction("bitwise_and", lambda dtype: ~dtype.type(0)),
    "bitwise_or": Reduction("bitwise_or", lambda dtype: dtype.type(0)),
    "bitwise_xor": Reduction("bitwise_xor", lambda dtype: dtype.type(0)),
}


def neutral(reduction: str, dtype: np.dtype[Any]) -> np.generic:
    """The update that changes nothing. For a sum of floats that is -0.0, as adding +0.0 turns -0.0 to it."""
    identity = REDUCTIONS[reduction].identity(dtype)
    return np.negative(identity) if reduction == "sum" and dtype.kind == "f" else identity
