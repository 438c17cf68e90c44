"""The table of scalar operations: for each, its NumPy name, its cost and the code that computes it.

Result types are not here. The tracer asks NumPy for them and casts the operands first, so a body
sees operands of the types of one of NumPy's own loops. Bodies see neither float16 nor complex numbers:
the graph widens the first, and `ir/complex` splits the second.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from looptc.codegen.llvm.values import Value
from looptc.codegen.maths import (
    arithmetic,
    division,
    exponential,
    fields,
    floats,
    hyperbolic,
    integers,
    inverse_trigonometry,
    logarithm,
    powers,
    special,
    trigonometry,
)
from looptc.codegen.maths.arithmetic import Types


@dataclass(frozen=True)
class Primitive:
    """`cost` is roughly the number of vector instructions, for deciding what is cheap to recompute.

    `in_numpy` computes it while tracing, where NumPy's function of its name will not do.
    """

    name: str
    cost: int
    body: Callable[..., Value]
    symbol: str | None = None
    in_numpy: Callable[..., Any] | None = None

    @property
    def ufunc(self) -> np.ufunc | None:
        """NumPy's, or else that of `scipy.special`, which a program that uses it has imported."""
        function = getattr(np, self.name, None) or getattr(sys.modules.get("scipy.special"), self.name, None)
        return function if isinstance(function, np.ufunc) else None

    def evaluate(self, *operands: np.ndarray[Any, Any]) -> Any:
        return (self.in_numpy or getattr(np, self.name))(*operands)


def _untyped(body: Callable[..., Value]) -> Callable[..., Value]:
    """For a body that needs to know no more than its operands' LLVM types."""
    return lambda types, *operands: body(*operands)


def _split_earlier(types: Types, *operands: Value) -> Value:
    raise AssertionError("`ir/complex` leaves no complex number for a back end")


def part_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of a complex number's two parts."""
    return np.dtype(f"f{dtype.itemsize // 2}")


def _joined(real: np.ndarray[Any, Any], imag: np.ndarray[Any, Any]) -> Any:
    return np.stack([real, imag], axis=-1).view(f"c{2 * real.itemsize}")[..., 0]


def _on_arrays(function: Callable[[float], float]) -> Callable[..., Any]:
    return lambda x: np.vectorize(function, [x.dtype])(x)


def _total_power(x: np.ndarray[Any, Any], y: np.ndarray[Any, Any]) -> Any:
    """The body reads a negative integer exponent as unsigned. Raising the error is the tracer's job."""
    kind = np.dtype(f"u{x.itemsize}") if x.dtype.kind == "i" else x.dtype
    return np.power(x.astype(kind), y.astype(kind)).astype(x.dtype)


PRIMITIVES = {
    primitive.name: primitive
    for primitive in (
        Primitive("cast", 1, arithmetic.cast),
        Primitive("bit_cast", 1, arithmetic.bit_cast),
        Primitive("real", 0, _split_earlier),
        Primitive("imag", 0, _split_earlier),
        Primitive("complex", 0, _split_earlier, in_numpy=_joined),
        Primitive("where", 1, _untyped(Value.select)),
        Primitive("multiply_add", 1, _untyped(Value.multiply_add)),
        Primitive("add", 1, arithmetic.add, "+"),
        Primitive("subtract", 1, _untyped(operator.sub), "-"),
        Primitive("multiply", 1, _untyped(operator.mul), "*"),
        Primitive("divide", 6, _untyped(operator.truediv), "/"),
        Primitive("negative", 1, _untyped(operator.neg), "-"),
        Primitive("sqrt", 8, _untyped(lambda x: x.intrinsic("sqrt"))),
        Primitive("maximum", 2, arithmetic.maximum),
        Primitive("minimum", 2, arithmetic.minimum),
        Primitive("equal", 1, _untyped(Value.eq), "=="),
        Primitive("not_equal", 1, _untyped(Value.ne), "!="),
        Primitive("less", 1, arithmetic.ordering("lt"), "<"),
        Primitive("less_equal", 1, arithmetic.ordering("le"), "<="),
        Primitive("greater", 1, arithmetic.ordering("gt"), ">"),
        Primitive("greater_equal", 1, arithmetic.ordering("ge"), ">="),
        Primitive("bitwise_and", 1, _untyped(operator.and_), "&"),
        Primitive("bitwise_or", 1, _untyped(operator.or_), "|"),
        Primitive("bitwise_xor", 1, _untyped(operator.xor), "^"),
        Primitive("invert", 1, _untyped(operator.invert), "~"),
        Primitive("left_shift", 2, arithmetic.left_shift, "<<"),
        Primitive("right_shift", 2, arithmetic.right_shift, ">>"),
        Primitive("logical_and", 1, arithmetic.logical("and")),
        Primitive("logical_or", 1, arithmetic.logical("or")),
        Primitive("logical_xor", 1, arithmetic.logical("xor")),
        Primitive("logical_not", 1, _untyped(lambda x: x.eq(0))),
        Primitive("positive", 0, _untyped(lambda x: x)),
        Primitive("conjugate", 0, _untyped(lambda x: x)),
        Primitive("square", 1, _untyped(lambda x: x * x)),
        Primitive("reciprocal", 6, arithmetic.reciprocal),
        Primitive("absolute", 1, arithmetic.absolute),
        Primitive("fabs", 1, arithmetic.absolute),
        Primitive("sign", 4, arithmetic.sign),
        Primitive("signbit", 1, _untyped(floats.sign_is_set)),
        Primitive("copysign", 3, _untyped(floats.with_sign)),
        Primitive("heaviside", 6, arithmetic.heaviside),
        Primitive("fmax", 3, arithmetic.fmax),
        Primitive("fmin", 3, arithmetic.fmin),
        Primitive("floor", 1, arithmetic.rounding("floor")),
        Primitive("ceil", 1, arithmetic.rounding("ceil")),
        Primitive("trunc", 1, arithmetic.rounding("trunc")),
        Primitive("rint", 1, arithmetic.rounding("rint")),
        Primitive("isnan", 1, arithmetic.isnan),
        Primitive("isinf", 2, arithmetic.isinf),
        Primitive("isfinite", 2, arithmetic.isfinite),
        Primitive("deg2rad", 1, arithmetic.radians),
        Primitive("radians", 1, arithmetic.radians),
        Primitive("rad2deg", 1, arithmetic.degrees),
        Primitive("degrees", 1, arithmetic.degrees),
        Primitive("floor_divide", 40, division.floor_divide, "//"),
        Primitive("remainder", 30, division.remainder, "%"),
        Primitive("fmod", 22, division.fmod),
        Primitive("power", 80, _untyped(powers.power), "**", _total_power),
        Primitive("float_power", 80, _untyped(powers.power)),
        Primitive("cbrt", 30, _untyped(powers.cbrt)),
        Primitive("hypot", 25, _untyped(powers.hypot)),
        Primitive("exp", 17, _untyped(exponential.exp)),
        Primitive("exp2", 15, _untyped(exponential.exp2)),
        Primitive("expm1", 20, _untyped(exponential.expm1)),
        Primitive("log", 18, _untyped(logarithm.log)),
        Primitive("log2", 20, _untyped(logarithm.log2)),
        Primitive("log10", 22, _untyped(logarithm.log10)),
        Primitive("log1p", 35, _untyped(logarithm.log1p)),
        Primitive("logaddexp", 58, _untyped(logarithm.logaddexp)),
        Primitive("logaddexp2", 58, _untyped(logarithm.logaddexp2)),
        Primitive("sin", 20, _untyped(trigonometry.sin)),
        Primitive("cos", 21, _untyped(trigonometry.cos)),
        Primitive("tan", 24, _untyped(trigonometry.tan)),
        Primitive("arcsin", 24, _untyped(inverse_trigonometry.arcsin)),
        Primitive("arccos", 26, _untyped(inverse_trigonometry.arccos)),
        Primitive("arctan", 22, _untyped(inverse_trigonometry.arctan)),
        Primitive("arctan2", 32, _untyped(inverse_trigonometry.arctan2)),
        Primitive("sinh", 26, _untyped(hyperbolic.sinh)),
        Primitive("cosh", 22, _untyped(hyperbolic.cosh)),
        Primitive("tanh", 22, _untyped(hyperbolic.tanh)),
        Primitive("arcsinh", 60, _untyped(hyperbolic.arcsinh)),
        Primitive("arccosh", 55, _untyped(hyperbolic.arccosh)),
        Primitive("arctanh", 45, _untyped(hyperbolic.arctanh)),
        Primitive("erf", 26, _untyped(special.erf), in_numpy=_on_arrays(math.erf)),
        Primitive("erfc", 55, _untyped(special.erfc), in_numpy=_on_arrays(math.erfc)),
        Primitive("expit", 26, _untyped(special.expit), in_numpy=lambda x: 1 / (1 + np.exp(-x))),
        Primitive("ldexp", 20, _untyped(fields.ldexp)),
        Primitive("significand", 10, _untyped(fields.significand), in_numpy=lambda x: np.frexp(x)[0]),
        Primitive("exponent", 12, _untyped(fields.exponent), in_numpy=lambda x: np.frexp(x)[1]),
        Primitive("fraction", 7, _untyped(fields.fraction), in_numpy=lambda x: np.modf(x)[0]),
        Primitive("nextafter", 14, fields.nextafter),
        Primitive("spacing", 6, fields.spacing),
        Primitive("gcd", 200, integers.gcd),
        Primitive("lcm", 240, integers.lcm),
        Primitive("bitwise_count", 8, integers.bitwise_count),
    )
}


def apply(name: str, types: Types, *operands: Value) -> Value:
    return PRIMITIVES[name].body(types, *operands)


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
