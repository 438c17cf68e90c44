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
from looptc.frontend.flow.branches import as_condition
from looptc.frontend.flow.carriers import converted
from looptc.frontend.flow.paths import Leaf, ValueKind
from looptc.frontend.python.expressions import choose, scalar_kind, scalar_of
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, as_dim
from looptc.frontend.tracer.scalars import DataInt, SymbolicInt, SymbolicNumber, python_int, python_number
from looptc.frontend.tracer.traced import Traced, call
from looptc.graph.dtypes import COMPLEX128, FLOAT64, INT64
from looptc.graph.nodes import DType, Node


def _scalar(value: Any, dtype: DType) -> Node:
    array = as_array(value) if isinstance(value, Traced) else as_array(dtype.type(value))
    if array.ndim:
        shape = current().shapes.show_shape(array.dims)
        advice = "Index it, or use NumPy's function of the same name."
        raise TraceError(explain(f"a number is needed, not an array of shape {shape}", advice))
    if array.dtype.kind == "c" and dtype.kind != "c":
        advice = "Take its `.real` or its `abs`, or use `cmath`."
        raise TraceError(explain("a real number is needed, not a complex one", advice))
    return current().builder.cast(array.node, dtype)


def _is_integral(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, Tracer) and value.dtype.kind in "biu")


def _int(value: Any) -> Any:
    return value if isinstance(value, SymbolicInt | DataInt) else DataInt(_scalar(value, INT64))


def _float(value: Any) -> Any:
    return python_number(_scalar(value, FLOAT64))


def _rounded(ufunc: np.ufunc, value: Any) -> Any:
    return _int(value if _is_integral(value) else call(ufunc, _float(value)))


def _round(number: Any, ndigits: Any = None) -> Any:
    # Python rounds a float to digits in decimal, which NumPy's scaling does not match.
    return _rounded(np.rint, number) if ndigits is None else round(number, ndigits)


def _extreme(builtin: Callable[..., Any], *values: Any, **options: Any) -> Any:
    if options:
        return builtin(*values, **options)
    items = list(values[0]) if len(values) == 1 else list(values)
    return reduce(partial(_better, builtin), items) if items else builtin(items)


def _better(builtin: Callable[..., Any], best: Any, other: Any) -> Any:
    """As in Python, `other` wins only if it is strictly better, so a NaN stays only if it comes first."""
    builder, shapes = current().builder, current().shapes
    if not any(isinstance(value, Traced) for value in (best, other)):
        return builtin(best, other)
    if all(type(value) in (int, SymbolicInt) for value in (best, other)):
        return python_int((shapes.minimum if builtin is min else shapes.maximum)(as_dim(best), as_dim(other)))
    leaves = Leaf.of(best), Leaf.of(other)
    kind = scalar_kind(*leaves)
    if kind is None:
        return choose(other < best if builtin is min else other > best, lambda: other, lambda: best)
    if kind.dtype.kind in "iu" and any(isinstance(value, SymbolicInt | DataInt) for value in (best, other)):
        # The loser need not fit the winner's type.
        kind = kind if kind.dtype.itemsize == INT64.itemsize else ValueKind(INT64, True)
    operands = [converted(leaf, kind.dtype) for leaf in leaves]
    if kind.dtype.kind != "f":
        return scalar_of(
            builder.elementwise("minimum" if builtin is min else "maximum", operands, kind.dtype), kind
        )
    wins = builder.elementwise("greater" if builtin is min else "less", operands, np.dtype(bool))
    return scalar_of(builder.elementwise("where", [wins, *reversed(operands)], kind.dtype), kind)


def _sum(values: Any, /, start: Any = 0) -> Any:
    if not isinstance(values, Tracer):
        return sum(values, start)
    return start + values.sum(axis=0, dtype=call(np.result_type, start, values))


def _logical(builtin: Callable[[Any], bool], reduction: Callable[..., Any], values: Any, /) -> Any:
    is_vector = isinstance(values, Tracer) and values.ndim == 1
    return as_condition(call(reduction, values)) if is_vector else builtin(values)


def _of_floats(ufunc: np.ufunc, *values: Any) -> SymbolicNumber:
    if len(values) != ufunc.nin:
        raise TraceError(explain(f"this function compiles with {ufunc.nin} arguments, not {len(values)}"))
    return python_number(call(ufunc, *(as_array(_float(value)) for value in values)).node)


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
    return python_number(call(ufunc, _complex(value)).node)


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

# Each stands in for its key when an argument is traced.
REPLACEMENTS: dict[object, Callable[..., Any]] = {
    **{getattr(math, name): partial(_of_floats, getattr(np, name)) for name in _SAME_NAMES},
    **{getattr(math, name): partial(_rounded, getattr(np, name)) for name in ("floor", "ceil", "trunc")},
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
    round: _round,
    min: partial(_extreme, min),
    max: partial(_extreme, max),
    sum: _sum,
    any: partial(_logical, any, np.any),
    all: partial(_logical, all, np.all),
}
