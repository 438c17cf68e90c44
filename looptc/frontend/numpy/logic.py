"""Functions that compare arrays, or choose among them element by element."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.numpy.grids import within
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.ufuncs import deliver
from looptc.frontend.tracer.array import new_result
from looptc.frontend.tracer.operands import as_array, as_operand, is_weak, result_type
from looptc.frontend.tracer.scalars import python_number
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.dtypes import BOOL, INT64


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions, choices = [*map(operand, condlist)], [*map(as_operand, (*choicelist, default))]
    if not conditions or len(choices) != len(conditions) + 1:
        raise ValueError(explain("np.select needs at least one condition, and one choice for each"))
    if any(condition.dtype != BOOL for condition in conditions):
        raise TraceError(explain("the conditions of np.select must be boolean"))
    dtype = result_type(*choices)
    result = operand(choices.pop()).astype(dtype)
    for condition, choice in reversed([*zip(conditions, choices, strict=True)]):
        result = xp.where(condition, operand(choice).astype(dtype), result)
    return result


@implements(np.choose, np.ndarray.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    options, which = [*map(as_operand, choices)], operand(a)
    if not options:
        raise ValueError(explain("np.choose needs at least one choice"))
    if not np.can_cast(which.dtype, INT64):
        raise TraceError(explain(f"np.choose needs positions that int64 can hold, not {which.dtype}"))
    which = within(which.astype(INT64), len(options), mode)
    if isinstance(choices, np.ndarray) and choices.ndim == 1:
        return deliver(as_array(xp.take(choices, which)), out, "unsafe")
    chosen = select([which == k for k in range(len(options))], options, options[0])
    return deliver(new_result(chosen.node, chosen), out, "unsafe")


@implements(np.piecewise, folds=False)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    points = operand(x)
    if not points.ndim:
        raise NoGraphForm(explain("np.piecewise of one number cannot be compiled", "Use `np.select`."))
    given = condlist if xp.ndim(condlist[0]) else [condlist]
    conditions = [operand(condition).astype(BOOL) for condition in given]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~reduce(xp.logical_or, conditions))
    if len(funclist) != len(conditions):
        raise ValueError(explain("np.piecewise needs one function for each condition, or one more"))
    result = xp.zeros_like(points)
    for condition, piece in zip(conditions, funclist, strict=True):
        result[condition] = piece(points[condition], *args, **kw) if callable(piece) else piece
    return result


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y, rtol, atol = map(as_operand, (a, b, rtol, atol))
    y = y * 1.0 if is_weak(y) else y.astype(np.result_type(y.dtype, 1.0))
    close = xp.less_equal(abs(x - y), atol + rtol * abs(y)) & xp.isfinite(y) | xp.equal(x, y)
    return close | xp.isnan(x) & xp.isnan(y) if equal_nan else close


def _python_bool(value: Any) -> Any:
    return python_number(as_array(value).node)


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return _python_bool(xp.all(xp.isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    x, y = operand(a1), operand(a2)
    if x.shape != y.shape:
        return False
    return _python_bool(xp.all((x == y) | (x != x) & (y != y) if equal_nan else x == y))


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    x, y = operand(a1), operand(a2)
    if not all(m == n or m == 1 or n == 1 for m, n in zip(x.shape[::-1], y.shape[::-1], strict=False)):
        return False
    return _python_bool(xp.all(x == y))
