"""Forms of formulas and solvers that can be differentiated, for use inside `lt.grad`.

A solver takes the solution for detached operands, and refines it with steps that use the real ones. A step
leaves the value as it is, and makes one more order of derivatives exact.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from looptc.frontend.numpy import solving
from looptc.frontend.numpy.namespace import inexact, operand, xp
from looptc.frontend.tracer.array import new_result
from looptc.frontend.tracer.context import current


def _detached(array: Any) -> Any:
    builder = current().builder
    parts = builder.parts(array.node) if array.dtype.kind == "c" else [array.node]
    real, *imag = (builder.apply("detached", part) for part in parts)
    return new_result(builder.from_parts(real, *imag) if imag else real, array)


def with_slopes(value: Any, smooth: Callable[[], Any]) -> Any:
    """For a formula whose special cases have the right value but not the right derivatives.

    The result has the bits of `value`, and the derivatives of `smooth()` wherever that is finite.
    """
    builder = current().builder
    if not builder.recordings or not builder.may_vary((model := operand(smooth())).node):
        return value
    return xp.where(xp.isfinite(model), _detached(operand(value)) - _change(-model), value)


def sinc_near_zero(angle: Any) -> Any:
    """The series of `sin(angle) / angle`, where the quotient's derivative would cancel. Elsewhere NaN."""
    total = 1
    for order in range(14, 0, -2):
        total = 1 - angle * angle / (order * (order + 1)) * total
    return xp.where(abs(angle) < 0.5, total, np.nan)


def _orders() -> range:
    return range(1, len(current().builder.recordings) + 1)


def _solve(a: Any, b: Any) -> Any:
    a, b = inexact(a), inexact(b)
    # The matrix may be a constant, whose inverse the solver would leave to NumPy.
    current().evaluator.treat_as_data((fixed := _detached(a)).node)
    x, inverse = solving.solve(fixed, _detached(b)), solving.inverse(fixed)
    x, right = (x[..., None], b[..., None]) if b.ndim == 1 else (x, b)
    for _ in _orders():
        x = x + inverse @ _change(right - a @ x)
    return x[..., 0] if b.ndim == 1 else x


def _change(residual: Any) -> Any:
    """Zero, with the residual's derivatives. So the result keeps the solver's own bits."""
    return residual - _detached(residual)


def _inverse(a: Any) -> Any:
    x = first = solving.inverse(_detached(a := inexact(a)))
    for _ in _orders():
        x = x - first @ _change(a @ x)
    return x


def _log_growth(a: Any) -> Any:
    """The series of `log(det(a) / det(detached a))`."""
    step = power = solving.inverse(_detached(a)) @ _change(a)
    total = xp.trace(step, axis1=-2, axis2=-1)
    for order in _orders()[1:]:
        power = -(power @ step)
        total = total + xp.trace(power, axis1=-2, axis2=-1) / order
    return total


def _determinant(a: Any) -> Any:
    return solving.determinant(_detached(a := inexact(a))) * xp.exp(_log_growth(a))


def _signed_log_determinant(a: Any) -> Any:
    result = solving.signed_log_determinant(_detached(a := inexact(a)))
    return type(result)(result.sign, result.logabsdet + _log_growth(a))


def _cholesky(a: Any, /, *, upper: Any = False) -> Any:
    a = inexact(a)
    factor = solving.cholesky(_detached(a), upper=upper)
    # Only one triangle is read.
    a, first = (a.mT, factor.mT) if upper else (a, factor)
    symmetric, inverse, lower = xp.tril(a) + xp.tril(a, -1).mT, solving.inverse(first), first
    for _ in _orders():
        step = inverse @ _change(symmetric - lower @ lower.mT) @ inverse.mT
        lower = lower + first @ ((xp.tril(step) + xp.tril(step, -1)) / 2)
    return lower.mT if upper else lower


_FORMS: dict[Any, Callable[..., Any]] = {
    np.linalg.solve: _solve,
    np.linalg.inv: _inverse,
    np.linalg.det: _determinant,
    np.linalg.slogdet: _signed_log_determinant,
    np.linalg.cholesky: _cholesky,
}


def differentiable_form(function: Any, operands: list[Any]) -> Callable[..., Any] | None:
    """None if the usual one will do, as it does for operands that do not vary."""
    builder = current().builder
    if not builder.recordings or function not in _FORMS:
        return None
    is_holomorphic = function not in (np.linalg.slogdet, np.linalg.cholesky)
    if not is_holomorphic and any(operand(x).dtype.kind == "c" for x in operands):
        return None
    return _FORMS[function] if any(builder.may_vary(operand(x).node) for x in operands) else None
