"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import NeedsPython, TraceError, explain
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.namespace import has_shape, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_int
from looptc.frontend.tracer.scalars import python_int
from looptc.frontend.tracer.traced import NoGraphForm, call


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    if isinstance(x, np.poly1d):
        raise NoGraphForm(explain("polynomials cannot be composed in compiled code", "Nest `np.polyval`."))
    points = operand(x)
    result = xp.zeros_like(points)
    for coefficient in operand(p):
        result = result * points + coefficient
    return result


def _aligned(*polynomials: Any) -> list[Any]:
    vectors = [xp.atleast_1d(p) for p in polynomials]
    if any(vector.ndim > 1 for vector in vectors):
        raise NoGraphForm(explain("only vectors of coefficients compile"))
    length = python_int(current().shapes.maximum(*(vector.dims[0] for vector in vectors)))
    return [xp.pad(vector, (length - vector.shape[0], 0)) for vector in vectors]


@implements(np.polyadd)
def polyadd(a1: Any, a2: Any) -> Any:
    return xp.add(*_aligned(a1, a2))


@implements(np.polysub)
def polysub(a1: Any, a2: Any) -> Any:
    return xp.subtract(*_aligned(a1, a2))


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    points, values, count = operand(x) + 0.0, operand(y) + 0.0, as_int(deg) + 1
    weights = xp.ones(points.shape, bool) if w is None else operand(w) + 0.0
    if count < 1:
        raise ValueError(explain("the degree of np.polyfit cannot be negative"))
    is_table = points.ndim == 1 and values.ndim in (1, 2) and has_shape(points, values.shape[:1])
    if not (is_table and has_shape(weights, points.shape)):
        raise TraceError(explain("np.polyfit needs a vector of points, and a value or a row for each"))
    fail_where(xp.equal(points.size, 0), TypeError, "np.polyfit needs at least one point")
    powers = xp.vander(points, count)
    powers *= weights[:, None]
    values *= weights if values.ndim == 1 else weights[:, None]
    # Columns of one length are better conditioned.
    lengths = xp.sqrt((powers * powers).sum(0))
    cutoff = points.shape[0] * operand(np.finfo(points.dtype).eps) if rcond is None else rcond
    solution, _, rank, _ = call(np.linalg.lstsq, powers / lengths, values, cutoff)
    if current().can_restart:
        fail_where(rank != count, NeedsPython, "np.polyfit has a RankWarning to give")
    return (solution.T / lengths).T
