"""Quantities, to about three digits."""

from __future__ import annotations


def giga(rate: float) -> str:
    return _digits(rate / 1e9)


def amount(count: int, unit: str = "") -> str:
    power = min((len(str(count)) - 1) // 3, 4)
    number = _digits(count / 1000**power) if power else count
    return f"{number} {('', 'k', 'M', 'G', 'T')[power]}{unit}".strip()


def duration(seconds: float) -> str:
    for scale, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")):
        if seconds >= scale:
            return f"{_digits(seconds / scale)} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def _digits(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
