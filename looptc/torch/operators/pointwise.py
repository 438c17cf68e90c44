"""Elementwise operators. PyTorch promotes types in its own way, so operands are converted first."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.numpy.ufuncs import primitive
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.graph.builder import working_type
from looptc.graph.nodes import DType
from looptc.torch.operators.registry import DTYPES, Expected, aten, lowers, prims, widened


def promoted(value: Any, dtype: DType) -> Any:
    """A tensor is rounded to the type, but a Python number only to the one that the arithmetic is in."""
    if isinstance(value, Tracer):
        return widened(value.astype(dtype, copy=False))
    return operand(value).astype(working_type(dtype))


def _special(name: str, x: Any) -> Any:
    return new_result(primitive(name, [x.node], x.dtype))


def _divisor(y: Any) -> Any:
    if y.dtype.kind != "f":
        fail_where(y == 0, ZeroDivisionError, "an integer is divided by zero")
    return y


def _sign(x: Any) -> Any:
    return x if x.dtype.kind == "b" else (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


def _whole(rounding: Callable[[Any], Any], x: Any) -> Any:
    return rounding(x) if x.dtype.kind == "f" else x


_SAME_NAMES = (
    *(
        "abs",
        "acos",
        "acosh",
        "asin",
        "asinh",
        "atan",
        "atan2",
        "atanh",
        "copysign",
        "cos",
        "cosh",
        "exp",
        "exp2",
    ),
    *("expm1", "fmax", "fmin", "hypot", "log", "log10", "log1p", "log2", "maximum", "minimum", "reciprocal"),
    *("sin", "sinh", "sqrt", "tan", "tanh", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor"),
)
# Their operands take the result's type.
_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    **{getattr(aten, name): getattr(xp, name) for name in _SAME_NAMES},
    **{getattr(aten, name): partial(_whole, getattr(xp, name)) for name in ("ceil", "floor", "trunc")},
    aten.round.default: partial(_whole, xp.rint),
    aten.mul: xp.multiply,
    aten.neg: xp.negative,
    aten.div.Tensor: xp.divide,
    aten.div.Scalar: xp.divide,
    aten.true_divide: xp.divide,
    aten.remainder: lambda x, y: x % _divisor(y),
    aten.fmod: lambda x, y: xp.fmod(x, _divisor(y)),
    aten.sign: _sign,
    aten.rsqrt: lambda x: 1 / xp.sqrt(x),
    aten.sigmoid: lambda x: 1 / (1 + xp.exp(-x)),
    aten.relu: lambda x: xp.maximum(x, 0),
    aten.erf: partial(_special, "erf"),
    aten.erfc: partial(_special, "erfc"),
}
_COMPARISONS = {
    aten.eq: xp.equal,
    aten.ne: xp.not_equal,
    aten.lt: xp.less,
    aten.le: xp.less_equal,
    aten.gt: xp.greater,
    aten.ge: xp.greater_equal,
}
_TESTS = ("isinf", "isnan", "logical_and", "logical_not", "logical_or", "logical_xor", "signbit")


def _arithmetic(function: Callable[..., Any], out: Expected, *operands: Any) -> Any:
    return function(*(promoted(x, out.dtype) for x in operands))


def _comparison(function: Callable[..., Any], out: Expected, *operands: Any) -> Any:
    examples = (x.meta["val"] if isinstance(x, torch.fx.Node) else x for x in out.node.args)
    dtype = DTYPES[
        torch.result_type(*({torch.SymInt: 0, torch.SymFloat: 0.0}.get(type(x), x) for x in examples))
    ]
    return function(*(widened(operand(x).astype(dtype, copy=False)) for x in operands))


for _operator, _function in _ARITHMETIC.items():
    lowers(_operator, widens=False)(partial(_arithmetic, _function))
for _operator, _function in _COMPARISONS.items():
    lowers(_operator, widens=False)(partial(_comparison, _function))
for _name in _TESTS:
    lowers(getattr(aten, _name))(
        partial(lambda function, out, *operands: function(*operands), getattr(xp, _name))
    )


def _scaled(value: Any, factor: Any, dtype: DType) -> Any:
    is_one = type(factor) in (int, float) and factor == 1
    return promoted(value, dtype) if is_one else promoted(value, dtype) * promoted(factor, dtype)


@lowers(aten.add, widens=False)
def _add(out: Expected, x: Any, y: Any, alpha: Any) -> Any:
    return promoted(x, out.dtype) + _scaled(y, alpha, out.dtype)


@lowers(aten.sub, widens=False)
def _subtract(out: Expected, x: Any, y: Any, alpha: Any) -> Any:
    return promoted(x, out.dtype) - _scaled(y, alpha, out.dtype)


@lowers(aten.div.Tensor_mode, aten.div.Scalar_mode, widens=False)
def _divide(out: Expected, x: Any, y: Any, rounding: str | None) -> Any:
    x, y = promoted(x, out.dtype), _divisor(promoted(y, out.dtype))
    if rounding == "floor":
        return x // y
    if x.dtype.kind != "f":
        return (x - xp.fmod(x, y)) // y
    return xp.trunc(widened((x / y).astype(out.dtype))) if rounding else x / y


def _has_plain_exponent(base: Any, exponent: Any) -> bool:
    """PyTorch has rules of its own for an integer to a negative power."""
    is_float = any(
        isinstance(x, float) or (isinstance(x, torch.Tensor) and x.is_floating_point())
        for x in (base, exponent)
    )
    return is_float or (type(exponent) is int and exponent >= 0 and base.dtype is not torch.bool)


@lowers(aten.pow, accepts=_has_plain_exponent, widens=False)
def _power(out: Expected, base: Any, exponent: Any) -> Any:
    if type(exponent) is float and abs(exponent) == 0.5:
        root = xp.sqrt(promoted(base, out.dtype))
        return root if exponent > 0 else 1 / root
    return promoted(base, out.dtype) ** (
        exponent if type(exponent) in (int, float) else promoted(exponent, out.dtype)
    )


@lowers(aten.clamp, widens=False)
def _clamp(out: Expected, x: Any, low: Any, high: Any) -> Any:
    x = promoted(x, out.dtype)
    x = x if low is None else xp.maximum(x, promoted(low, out.dtype))
    return x if high is None else xp.minimum(x, promoted(high, out.dtype))


@lowers(aten.where.self, widens=False)
def _where(out: Expected, condition: Any, x: Any, y: Any) -> Any:
    return xp.where(condition, x.astype(out.dtype, copy=False), y.astype(out.dtype, copy=False))


@lowers(aten.clone, aten._to_copy, aten.lift_fresh_copy, prims.convert_element_type, widens=False)
def _convert(out: Expected, x: Any, *options: Any) -> Any:
    # PyTorch rounds a float64 twice on its way to 16 bits.
    return x.astype(np.float32) if out.working != out.dtype and x.dtype.itemsize > 2 else x


@lowers(aten.copy.default, widens=False)
def _copy(out: Expected, target: Any, source: Any, non_blocking: bool) -> Any:
    return xp.broadcast_to(_convert(out, source), out.shape)
