"""Bounds on Python's ints, which prove most of their arithmetic to be in range with no check.

An int that a loop carries is *small* if it starts within 2**60 and each trip adds little to it. It then stays
within `CARRIED`, so `count += 1` needs no check, and is still a reduction.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.overflow import fits_int64, largest
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import ONE, ZERO, Index, product

_START, _CARRIED, _LIMIT = 2**60, 2**61, 2**63
# What the additions at one place may come to. A few places may have the larger share.
_SHARE, _LARGE_SHARE, _LARGE_SUMS = 2**52, 2**55, 24
# No statement runs more often in one call: at a nanosecond each, that is three days.
_MOST_TRIPS = 2**48


@dataclass(frozen=True)
class Magnitude:
    """At most `carried * CARRIED + rest`. A symbol in `rest` stands for its absolute value."""

    rest: Index
    carried: Fraction = Fraction(0)

    @staticmethod
    def of(dim: Dim) -> Magnitude:
        return Magnitude(Index({monomial: abs(factor) for monomial, factor in Index.of(dim).terms.items()}))

    def __add__(self, other: Magnitude) -> Magnitude:
        return Magnitude(self.rest + other.rest, self.carried + other.carried)

    def __mul__(self, other: Magnitude) -> Magnitude:
        for left, right in ((self, other), (other, self)):
            if not right.carried and right.rest.constant is not None:
                return Magnitude(left.rest * right.rest.offset, left.carried * right.rest.offset)
        return Magnitude(self._flat * other._flat)

    def __floordiv__(self, divisor: int) -> Magnitude:
        """A floor may round away from zero, but never past the dividend."""
        terms = {monomial: -(-factor // divisor) for monomial, factor in self.rest.terms.items()}
        return Magnitude(Index(terms), self.carried / divisor)

    def __or__(self, other: Magnitude) -> Magnitude:
        """What holds for either."""
        monomials = {**self.rest.terms, **other.rest.terms}
        terms = {m: max(self.rest.terms.get(m, 0), other.rest.terms.get(m, 0)) for m in monomials}
        return Magnitude(Index(terms), max(self.carried, other.carried))

    @property
    def _flat(self) -> Index:
        return self.rest + int(self.carried * _CARRIED)

    def fits(self) -> bool:
        """Whether an int64 holds it."""
        return _is_within(self.rest, _LIMIT - 1 - int(self.carried * _CARRIED))

    def is_exact_as_float(self) -> bool:
        return not self.carried and _is_within(self.rest, 2**53)

    def is_small(self) -> bool:
        """Whether a loop around this place may carry it as a small int."""
        if not self.carried or self.carried > 1:
            return not self.carried and _is_within(self.rest, _START)
        context = current()
        if largest(context.shapes, self.rest) * _MOST_TRIPS <= _SHARE:
            return True
        spans = [context.shapes.spans.get(body.counter, (ZERO, ONE)) for body in context.builder.scope.loops]
        added = self.rest * product(Magnitude.of(last - first + 1).rest for first, last in spans)
        if largest(context.shapes, added) <= _SHARE:
            return True
        context.large_sums += 1
        return context.large_sums <= _LARGE_SUMS and _is_within(added, _LARGE_SHARE)


SMALL = Magnitude(ZERO, Fraction(1))
ANY = Magnitude(Index.of(_LIMIT))


def _is_within(bound: Index, limit: int) -> bool:
    """A variant may get generous conditions on its sizes for this. A snapshot must serve every size."""
    shapes = current().shapes
    if largest(shapes, bound) <= limit:
        return True
    return bound.constant is None and limit > 0 and current().is_variant and fits_int64(shapes, bound, limit)
