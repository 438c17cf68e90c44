"""Converts the int64s of datetime64 and timedelta64 between units. The least int64 is NaT in every unit."""

from __future__ import annotations

from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, TraceError, explain
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.tracer.traced import call
from looptc.graph.nodes import DType

NAT = np.int64(-(2**63))
_MONTHS = {"Y": 12, "M": 1}
_SECONDS = {"W": Fraction(7 * 86400), "D": Fraction(86400), "h": Fraction(3600), "m": Fraction(60)} | {
    unit: Fraction(1, 1000**k) for k, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))
}
# The calendar repeats after an era of 400 years. Its years start in March here, so that a leap day is last.
_ERA_DAYS, _EPOCH_DAY, _EPOCH_MONTH = 146097, 719468, 1970 * 12 - 2


def unless_nat(result: Any, *operands: Any, instead: Any = NAT) -> Any:
    for values in operands:
        result = xp.where(values == NAT, instead, result)
    return operand(result if operand(result).ndim else result[()])


@cache
def _raises_on_overflow() -> bool:
    try:
        np.full(1, 2**62, "m8[s]") * 4
    except OverflowError:
        return True
    return False


def check_overflow(estimate: Any) -> None:
    """Counts wrap before NumPy 2.5. A later one is left to decide for itself near an overflow."""
    if _raises_on_overflow():
        fail_where(abs(estimate) > 0.999 * 2.0**63, NeedsPython, "a date or a duration may overflow")


def exact(ufunc: np.ufunc, left: Any, right: Any, *dates: Any) -> Any:
    check_overflow(unless_nat(call(ufunc, left * 1.0, right * 1.0), *dates, instead=0.0))
    return unless_nat(call(ufunc, left, right), *dates)


def converted(values: Any, source: DType, target: DType) -> Any:
    (old, old_count), (new, new_count) = np.datetime_data(source), np.datetime_data(target)
    if (old, old_count) == (new, new_count) or "generic" in (old, new) or source.kind != target.kind:
        return values
    if (old in _MONTHS) == (new in _MONTHS):
        sizes = _MONTHS if old in _MONTHS else _SECONDS
        return _scaled(values, Fraction(sizes[old] * old_count) / (sizes[new] * new_count))
    if source.kind == "m":
        raise TraceError(explain(f"a conversion from {source} to {target} cannot be compiled"))
    days, months = np.dtype("M8[D]"), np.dtype("M8[M]")
    if old in _MONTHS:
        return converted(unless_nat(_first_day(converted(values, source, months)), values), days, target)
    return converted(unless_nat(_month(converted(values, source, days)), values), months, target)


def _scaled(values: Any, factor: Fraction) -> Any:
    if max(factor.numerator, factor.denominator) >= 2**63:
        raise TraceError(explain("these units of time are too far apart"))
    if factor.numerator != 1:
        values = exact(np.multiply, values, np.int64(factor.numerator), values)
    return values if factor.denominator == 1 else unless_nat(values // factor.denominator, values)


def _first_day(months: Any) -> Any:
    year, month = (months + _EPOCH_MONTH) // 12, (months + _EPOCH_MONTH) % 12
    return year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - _EPOCH_DAY


def _month(days: Any) -> Any:
    era, day = (days + _EPOCH_DAY) // _ERA_DAYS, (days + _EPOCH_DAY) % _ERA_DAYS
    year = (day - day // 1460 + day // 36524 - day // (_ERA_DAYS - 1)) // 365
    month = (5 * (day - (365 * year + year // 4 - year // 100)) + 2) // 153
    return (400 * era + year) * 12 + month - _EPOCH_MONTH
