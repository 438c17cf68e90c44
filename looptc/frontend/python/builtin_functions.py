"""Python's built-in functions and those of `math` and `cmath`, on values known only at run time."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.containers.comparisons import compared
from looptc.frontend.flow.branches import as_condition
from looptc.frontend.flow.carriers import converted, selected
from looptc.frontend.flow.mixing import may_be_narrower
from looptc.frontend.flow.paths import Leaf
from looptc.frontend.numpy.namespace import xp
from looptc.frontend.numpy.unions import in_branches
from looptc.frontend.python.expressions import choose
from looptc.frontend.python.unrolling import unrolled
from looptc.frontend.tracer.arithmetic import check_overflow, error_text, fail_where
from looptc.frontend.tracer.array import Tracer, new_array, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.encoded import Encoded
from looptc.frontend.tracer.mixed import Mixed, magnitude_in
from looptc.frontend.tracer.operands import as_array, as_dim, as_python_int, has_traced
from looptc.frontend.tracer.scalars import (
    DataInt,
    SymbolicBool,
    SymbolicFloat,
    SymbolicInt,
    SymbolicNumber,
    as_int,
    number_node,
    python_int,
    python_number,
)
from looptc.frontend.tracer.traced import Traced, call
from looptc.frontend.tracer.widened import Widened, require_unrounded
from looptc.graph.dtypes import COMPLEX128, FLOAT64, INT64, is_float
from looptc.graph.nodes import DType, Node

_EXACT_POWERS_OF_TEN = 22


def _scalar(value: Any, dtype: DType) -> Node:
    array = as_array(value) if isinstance(value, Traced) else as_array(dtype.type(value))
    if array.ndim:
        shape = current().shapes.show_shape(array.dims)
        advice = "Index it, or use NumPy's function of the same name."
        raise TraceError(explain(f"a number is needed, not an array of shape {shape}", advice))
    if array.dtype.kind == "c" and dtype.kind != "c":
        advice = "Take its `.real` or its `abs`, or use `cmath`."
        raise TraceError(explain("a real number is needed, not a complex one", advice))
    return array.value_in(dtype) if isinstance(array, Mixed) else current().builder.cast(array.node, dtype)


def _is_integral(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, Tracer) and value.dtype.kind in "biu")


def _int(value: Any) -> Any:
    if isinstance(value, DataInt):
        return value if value.is_narrower is None else DataInt(value.node, value.magnitude)
    if isinstance(value, int):
        return as_int(value)
    if not isinstance(value, Traced):
        return int(value)
    if isinstance(value, Mixed) and not value.fits:
        exact = python_number(as_array(value.python_side).node)
        return choose(new_result(value.tag), lambda: _int(exact), lambda: _int(value.numpy_side))
    require_unrounded(value)
    dtype = as_array(value).dtype
    return DataInt(as_python_int(_scalar(value, INT64 if dtype.kind == "c" else dtype)), magnitude_in(dtype))


def _float(value: Any) -> Any:
    return python_number(_scalar(value, FLOAT64))


def item_of(array: Any, *position: Any) -> Any:
    """`array.item(*position)`."""
    value = (
        array[position]
        if len(position) > 1
        else array.ravel()[position]
        if position
        else array.reshape(())[()]
    )
    conversions: dict[str, Callable[[Any], Any]] = {"b": as_condition, "f": _float, "c": _complex}
    return conversions.get("f" if is_float(value.dtype) else value.dtype.kind, _int)(value)


def _rounded(ufunc: np.ufunc, value: Any) -> Any:
    return _int(value if _is_integral(value) else call(ufunc, _float(value)))


def _by_method(method: str, function: Callable[..., Any], number: Any, *args: Any, **kwargs: Any) -> Any:
    """For a builtin that needs the method, which an array and some of NumPy's scalars lack."""
    if isinstance(number, Mixed | Widened) and not all(hasattr(kind, method) for kind in number.kinds):
        return in_branches(number, lambda own: _by_method(method, function, own, *args, **kwargs))
    if isinstance(number, Tracer) and not hasattr(kind := number.__class__, method):
        cause = f"type {kind.__module__}.{kind.__name__} doesn't define {method} method"
        raise current().builder.fail(TypeError, explain(cause))
    return function(number, *args, **kwargs)


def _round(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _rounded(np.rint, number)
    if isinstance(number, Mixed | Widened) and float in number.kinds:
        return in_branches(number, partial(_round, ndigits=ndigits))
    if type(number) in (DataInt, SymbolicInt, SymbolicBool) and type(ndigits) is int and ndigits >= 0:
        return +number
    if type(number) is SymbolicFloat and type(ndigits) is int and 0 <= ndigits <= _EXACT_POWERS_OF_TEN:
        result = _float(_to_digits(new_array(number.node), float(10**ndigits)))
        result.is_narrower = number.is_narrower
        return result
    return round(number, ndigits)


def _to_digits(x: Any, scale: float) -> Any:
    """Unlike NumPy, Python rounds the exact product, so a tie that only rounding made is no tie."""
    builder, scaled = current().builder, x * scale
    factors = [x.node, builder.literal(np.float64(scale))]
    error: Any = new_array(builder.elementwise("product_error", factors, FLOAT64))
    is_false_tie = (scaled == xp.floor(scaled) + 0.5) & (error != 0)
    whole = xp.where(is_false_tie, xp.where(error > 0, xp.ceil(scaled), xp.floor(scaled)), xp.rint(scaled))
    return xp.where(abs(scaled) < 2.0**53, whole / scale, x)


def _extreme(builtin: Callable[..., Any], *values: Any, **options: Any) -> Any:
    if options:
        return builtin(*values, **options)
    items = list(values[0]) if len(values) == 1 else list(values)
    return reduce(partial(_better, builtin), items) if items else builtin(items)


def _better(builtin: Callable[..., Any], best: Any, other: Any) -> Any:
    """As in Python, `other` wins only if it is strictly better, so a NaN stays only if it comes first."""
    builder, shapes = current().builder, current().shapes
    if not has_traced([best, other]):
        return builtin(best, other)
    if all(type(value) in (int, SymbolicInt) for value in (best, other)):
        return python_int((shapes.minimum if builtin is min else shapes.maximum)(as_dim(best), as_dim(other)))

    def wins(over: Any, value: Any = other) -> Any:
        return compared(operator.lt if builtin is min else operator.gt, value, over)

    if isinstance(best, Encoded) or isinstance(other, Encoded):
        return choose(wins(best), lambda: other, lambda: best)
    leaves, name = (Leaf.of(best), Leaf.of(other)), "minimum" if builtin is min else "maximum"
    if all(
        isinstance(x, int) and not may_be_narrower(leaf, INT64)
        for x, leaf in zip((best, other), leaves, strict=True)
    ):
        node = builder.elementwise(name, [converted(leaf, INT64) for leaf in leaves], INT64)
        return DataInt(node, leaves[0].magnitude | leaves[1].magnitude)
    if not all(leaf.kind and leaf.kind.is_scalar for leaf in leaves):
        return choose(wins(best), lambda: other, lambda: best)
    decided = as_condition(wins(best))
    if not isinstance(decided, SymbolicBool):
        return other if decided else best
    result = selected(number_node(decided), leaves[1], leaves[0])
    if not (isinstance(result, Tracer) and result.dtype.kind in "iu" and getattr(result, "fits", True)):
        return choose(decided, lambda: other, lambda: best) if result is None else result
    # In this form it is a reduction. So is the tag, which while it is set needs only the Python side.
    node = builder.elementwise(name, [converted(leaf, result.dtype) for leaf in leaves], result.dtype)
    if isinstance(result, Widened):
        return Widened(node, result.code, result.kinds)
    if not isinstance(result, Mixed):
        return new_result(node)
    tag = result.tag
    if isinstance(best, Mixed) and type(other) is Tracer:
        tag = (new_result(best.tag) & ~wins(best.python_side)).node
    return Mixed(node, tag, result.python_type, result.exact)


def _sum(values: Any, /, start: Any = 0) -> Any:
    if not isinstance(values, Tracer):
        return sum(unrolled(values), start)
    return start + values.sum(axis=0, dtype=call(np.result_type, start, values))


def _logical(builtin: Callable[[Any], bool], reduction: Callable[..., Any], values: Any, /) -> Any:
    is_vector = isinstance(values, Tracer) and values.ndim == 1
    return as_condition(call(reduction, values)) if is_vector else builtin(values)


def _of_floats(ufunc: np.ufunc, *values: Any) -> SymbolicNumber:
    if len(values) != ufunc.nin:
        raise TraceError(explain(f"this function compiles with {ufunc.nin} arguments, not {len(values)}"))
    floats = [_float(value) for value in values]
    result = python_number(call(np.float_power if ufunc is np.pow else ufunc, *map(as_array, floats)).node)
    if ufunc in _OUTSIDE_DOMAIN:
        is_outside, *samples = _OUTSIDE_DOMAIN[ufunc]
        fail_where(is_outside(*map(as_array, floats)), ValueError, error_text(_MATH[ufunc], *samples))
    if ufunc in _OVERFLOWING:
        check_overflow(result, *floats, error=OverflowError, cause=error_text(math.exp, 1e9))
    return result


def _log(value: Any, base: Any = None) -> Any:
    logarithm: Any = _of_floats(np.log, value)
    return logarithm if base is None else logarithm / _of_floats(np.log, base)


def _hypot(*values: Any) -> Any:
    return reduce(partial(_of_floats, np.hypot), values[1:], _of_floats(np.fabs, values[0]))


def _of_float(primitive: str, value: Any, /) -> SymbolicNumber:
    return python_number(current().builder.elementwise(primitive, [_scalar(value, FLOAT64)], FLOAT64))


def _of_ints(ufunc: np.ufunc, identity: int, *values: Any) -> Any:
    if not all(map(_is_integral, values)):
        raise TraceError(explain(f"math.{ufunc.__name__} takes integers", "Convert with `int`."))
    return _int(reduce(partial(call, ufunc), map(_int, values), identity))


def _complex(real: Any = 0, imag: Any = None) -> Any:
    if imag is None:
        return python_number(_scalar(real, COMPLEX128))
    return python_number(current().builder.from_parts(_scalar(real, FLOAT64), _scalar(imag, FLOAT64)))


def _of_complex(ufunc: np.ufunc, value: Any, /) -> Any:
    result = python_number(call(ufunc, number := _complex(value)).node)
    if isinstance(result, complex) and ufunc not in (np.sqrt, np.tanh, np.asinh):
        error = ValueError if ufunc in (np.log, np.log10, np.atan, np.atanh) else OverflowError
        check_overflow(
            result,
            number,
            error=error,
            cause=error_text(*((cmath.log, 0) if error is ValueError else (cmath.exp, 1e9))),
        )
    return result


def _complex_log(value: Any, base: Any = None, /) -> Any:
    logarithm = _of_complex(np.log, value)
    return logarithm if base is None else logarithm / _of_complex(np.log, base)


def _phase(value: Any, /) -> SymbolicNumber:
    return _of_floats(np.arctan2, _complex(value).imag, _complex(value).real)


def _rect(size: Any, phase: Any, /) -> Any:
    return _complex(*(_float(size) * _of_floats(ufunc, phase) for ufunc in (np.cos, np.sin)))


_SAME_NAMES = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "fabs", "fmod", "copysign"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "degrees", "radians", "isnan", "isinf", "isfinite"),
    *("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh", "pow", "nextafter"),
)

_MATH = {getattr(np, name): getattr(math, name) for name in (*_SAME_NAMES, "log")}
# A test of the operands for which Python raises a ValueError, and then some such operands.
_OUTSIDE_DOMAIN: dict[np.ufunc, tuple[Any, ...]] = {
    np.sqrt: (lambda x: x < 0, -1),
    **dict.fromkeys((np.log, np.log2, np.log10), (lambda x: x <= 0, 0)),
    np.log1p: (lambda x: x <= -1, -1),
    **dict.fromkeys((np.sin, np.cos, np.tan), (np.isinf, math.inf)),
    **dict.fromkeys((np.asin, np.acos), (lambda x: abs(x) > 1, 2)),
    np.acosh: (lambda x: x < 1, 0),
    np.atanh: (lambda x: abs(x) >= 1, 1),
    np.fmod: (lambda x, y: (np.isinf(x) | (y == 0)) & ~np.isnan(x) & ~np.isnan(y), 1, 0),
    np.pow: (
        lambda x, y: np.isfinite(x) & np.isfinite(y) & ((x < 0) & (np.floor(y) != y) | (x == 0) & (y < 0)),
        0,
        -1,
    ),
}
_OVERFLOWING = (np.exp, np.exp2, np.expm1, np.sinh, np.cosh, np.pow)

# Each stands in for its key when an argument is traced.
REPLACEMENTS: dict[object, Callable[..., Any]] = {
    **{getattr(math, name): partial(_of_floats, getattr(np, name)) for name in _SAME_NAMES},
    **{getattr(math, name): partial(_rounded, getattr(np, name)) for name in ("floor", "ceil")},
    math.trunc: partial(_by_method, "__trunc__", partial(_rounded, np.trunc)),
    math.erf: partial(_of_float, "erf"),
    math.erfc: partial(_of_float, "erfc"),
    math.gcd: partial(_of_ints, np.gcd, 0),
    math.lcm: partial(_of_ints, np.lcm, 1),
    math.log: _log,
    math.hypot: _hypot,
    **{
        getattr(cmath, name): partial(_of_complex, getattr(np, name))
        for name in _SAME_NAMES
        if hasattr(cmath, name)
    },
    cmath.log: _complex_log,
    cmath.phase: _phase,
    cmath.polar: lambda z: (abs(_complex(z)), _phase(z)),
    cmath.rect: _rect,
    operator.truth: as_condition,
    bool: as_condition,
    int: _int,
    float: _float,
    complex: _complex,
    round: partial(_by_method, "__round__", _round),
    min: partial(_extreme, min),
    max: partial(_extreme, max),
    sum: _sum,
    any: partial(_logical, any, np.any),
    all: partial(_logical, all, np.all),
}
