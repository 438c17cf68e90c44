"""The functions of `scipy.special` that are short formulas, and so fuse and run on every target.

They are found by name, since SciPy is imported only if the user's program has done so.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.numpy.differentiable import with_slopes
from looptc.frontend.numpy.namespace import inexact, is_empty, xp
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.traced import NoGraphForm, call


def _scipy(name: str) -> Any:
    return getattr(sys.modules.get("scipy.special"), name, None)


def _times_logarithm(x: Any, y: Any, logarithm: Any) -> Any:
    return with_slopes(xp.where((x == 0) & ~xp.isnan(y), 0, x * logarithm), lambda: x * logarithm)


def _logit(x: Any) -> Any:
    """Around 1/2, where the result is near 0, `2 x - 1` is exact."""
    return xp.where(x < 0.25, xp.log(x / (1 - x)), xp.log1p((2 * x - 1) / (1 - x)))


# Each takes real operands of the result's type.
_UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: getattr(xp, name) for name in ("log1p", "expm1", "exp2", "cbrt")},
    "logit": _logit,
    "log_expit": lambda x: with_slopes(
        xp.minimum(x, -0.0) - xp.log1p(xp.exp(-abs(x))), lambda: -xp.logaddexp(0, -x)
    ),
    "ndtr": lambda x: call(_scipy("erfc"), x.astype(np.float64) * -(0.5**0.5)) / 2,
    "xlogy": lambda x, y: _times_logarithm(x, y, xp.log(y)),
    "xlog1py": lambda x, y: _times_logarithm(x, y, xp.log1p(y)),
    "entr": lambda x: xp.where(x < 0, -np.inf, _times_logarithm(-x, x, xp.log(x))),
}


def _real_values(a: Any) -> Any:
    array = inexact(a)
    if array.dtype.kind == "c" or not array.ndim or is_empty(array.size):
        raise NoGraphForm(explain("this function of SciPy's compiles for real arrays that are not empty"))
    return array


def _log_sum_exp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """The largest terms are counted apart, so that a result near 0 keeps its digits."""
    array = _real_values(a)
    largest = array.max(axis, keepdims=True)
    is_largest = array == largest
    count = is_largest.sum(axis, array.dtype, keepdims=True)
    rest = xp.where(is_largest, 0, xp.exp(array - largest)).sum(axis, keepdims=True)
    total = xp.log1p(rest / count) + xp.log(count) + largest
    total = with_slopes(total, lambda: xp.log(xp.exp(array - largest).sum(axis, keepdims=True)) + largest)
    return total if keepdims else xp.squeeze(total, axis).copy()[()]


def _softmax(x: Any, axis: Any = None) -> Any:
    _real_values(x)
    array = xp.asarray(x)
    terms = xp.exp(array - array.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    _real_values(x)
    array = xp.asarray(x)
    largest = array.max(axis, keepdims=True)
    shifted = array - xp.where(xp.isfinite(largest), largest, 0)
    return shifted - xp.log(xp.exp(shifted).sum(axis, keepdims=True))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "logsumexp": _log_sum_exp,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
}


def formula_of(function: Any) -> Callable[..., Any] | None:
    name = getattr(function, "__name__", "")
    return (_UFUNCS.get(name) or _FUNCTIONS.get(name)) if _scipy(name) is function else None


def require_quiet(ufunc: np.ufunc) -> None:
    """Generated code reports no error to SciPy, and the pool's threads do not have the caller's settings."""
    if _scipy(ufunc.__name__) is ufunc:
        if not _is_quiet():
            raise NoGraphForm(explain("a `scipy.special.errstate` that acts on errors cannot be compiled"))
        current().conditions[_is_quiet] = "scipy.special.geterr()"


def _is_quiet() -> bool:
    actions = sys.modules["scipy.special"].geterr()
    # Running out of memory raises by default.
    actions["memory"] = "ignore"
    return {*actions.values()} == {"ignore"}


def is_thread_safe(ufunc: np.ufunc) -> bool:
    """SciPy's other loops may warn or raise, which only the caller's thread can pass on."""
    return getattr(sys.modules.get("scipy.special._special_ufuncs"), ufunc.__name__, None) is ufunc
