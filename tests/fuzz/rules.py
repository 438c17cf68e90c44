"""How far one step's compiled result may be from NumPy's, given equal operands.

Each rule is a sentence of docs/semantics.md. It looks at the data, so a sum that cannot round is exact.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

# Four for the compiled function and four for NumPy's. A complex function has twice as many.
FUNCTION_ULPS = 8


class Doubt(IntEnum):
    NONE = 0
    SIGN_OF_ZERO = 1
    ANY_VALUE = 2


@dataclass(frozen=True)
class Leeway:
    doubt: Doubt = Doubt.NONE
    bound: object = None


@dataclass(frozen=True)
class Evaluated:
    """A step with a floating-point result. `magnitude(f)` is its scale when `f` has mapped each operand."""

    result: np.ndarray
    operands: list
    magnitude: object
    is_strict: bool

    @property
    def is_complex(self):
        return any(np.iscomplexobj(x) for x in (self.result, *self.operands))

    @property
    def is_finite(self):
        return all(np.isfinite(x).all() for x in self.operands)

    @property
    def info(self):
        """That of the narrowest floats involved."""
        floats = [x.dtype for x in (self.result, *self.operands) if np.issubdtype(type_of(x), np.inexact)]
        return max(map(np.finfo, floats), key=lambda info: info.eps)

    @property
    def terms(self):
        """At least the number of roundings on the way to one element."""
        largest = max(np.size(x) for x in self.operands) // max(self.result.size, 1)
        return max(largest, float(np.nanmax(self.magnitude(lambda x: np.ones(np.shape(x))), initial=0))) + 2


ANYTHING = Leeway(Doubt.ANY_VALUE)


def exact(step):
    return Leeway()


def either_zero(step):
    return Leeway(Doubt.SIGN_OF_ZERO)


def clip(step):
    return ANYTHING if step.is_complex and not step.is_finite else either_zero(step)


def exact_if_real(step):
    return function(step) if step.is_complex else Leeway()


def only_real(step):
    return ANYTHING if step.is_complex else Leeway()


def function(step):
    info, size = np.finfo(step.result.dtype), larger_part(step.result)
    ulp = np.maximum(size * float(info.eps), float(info.smallest_subnormal))
    return Leeway(bound=ulp * FUNCTION_ULPS * (1 + step.is_complex))


def power(step):
    """A complex power's error grows with `y * log(x)`."""
    if not step.is_complex:
        return function(step)
    if not step.is_finite or not np.isfinite(step.result).all():
        return ANYTHING
    *base, exponent = (np.asarray(x, complex) for x in step.operands)
    growth = np.nan_to_num(abs(exponent * np.log(base[0] if base else 2)), posinf=0) + abs(exponent)
    return Leeway(bound=function(step).bound * (1 + growth))


def against_terms(step):
    """For `logaddexp`, and NumPy's complex `log1p` and `expm1`, which add terms that can cancel."""
    cancelled = _formula_bound(step, sum(map(sizes, step.operands)) + 1, 4)
    return Leeway(Doubt.SIGN_OF_ZERO, function(step).bound + cancelled)


def product(step):
    """An inexact product is NumPy's, but must be returned, or an addition may take it unrounded."""
    if step.is_complex:
        return total(step)
    return Leeway() if step.is_strict or _cannot_round(step, step.magnitude(sizes)) else Leeway(bound=0)


def total(step):
    """A sum of products, in any order: each side is within `terms * eps / 2` of the sum of the sizes."""
    magnitude = step.magnitude(sizes)
    if (step.is_complex and not step.is_finite) or not np.all(magnitude < step.info.max / 2):
        return ANYTHING
    if _cannot_round(step, magnitude):
        return Leeway(Doubt.SIGN_OF_ZERO)
    return Leeway(Doubt.SIGN_OF_ZERO, _formula_bound(step, magnitude, step.terms))


def mean(step):
    if total(step) == ANYTHING or not all(sizes(x).sum() < step.info.max / 2 for x in step.operands):
        return ANYTHING
    return Leeway(Doubt.SIGN_OF_ZERO, _formula_bound(step, step.magnitude(sizes), step.terms))


def many_factors(step):
    """A product in any order, unless some order overflows or underflows."""
    widest = step.magnitude(lambda x: np.exp2(abs(np.log2(np.where(sizes(x) == 0, 1, sizes(x))))))
    if (step.is_complex and not step.is_finite) or not np.all(widest < 1 / step.info.tiny):
        return ANYTHING
    return Leeway(Doubt.SIGN_OF_ZERO, _formula_bound(step, step.magnitude(sizes), step.terms))


def formula(step):
    """Another formula for the same value, on operands whose cubes are far from overflow and underflow."""
    limit = float(step.info.max) ** (1 / 4)
    is_tame = all(np.all((x == 0) | ((1 / limit < x) & (x < limit))) for x in map(sizes, step.operands))
    if not (step.is_finite and is_tame and np.isfinite(step.result).all()):
        return ANYTHING
    return Leeway(Doubt.SIGN_OF_ZERO, _formula_bound(step, step.magnitude(sizes), 2 * step.terms))


def normwise(step):
    """For a transform or a well-conditioned system, whose errors are small beside the largest number."""
    largest = max(sizes(x).max(initial=0) for x in (step.result, *step.operands))
    if not (step.is_finite and np.isfinite(step.result).all() and largest < step.info.max**0.5):
        return ANYTHING
    return Leeway(Doubt.SIGN_OF_ZERO, _formula_bound(step, largest, 32))


def _formula_bound(step, magnitude, roundings):
    step_size = magnitude * float(step.info.eps) + float(step.info.smallest_subnormal)
    return roundings * (1 + step.is_complex) * step_size


def _cannot_round(step, magnitude):
    """Whether every partial result is a multiple of one power of two, and has few enough bits."""
    grain = np.prod([_grain(x) for x in step.operands])
    return grain >= step.info.tiny and np.all(
        magnitude <= min(grain / float(step.info.eps), float(step.info.max))
    )


def _grain(x):
    """A power of two, at most 1, that divides every finite element. 0 if there is no large one."""
    parts = np.nan_to_num(np.array([np.real(x), np.imag(x)], float), posinf=0, neginf=0)
    return next((grain for grain in (1, 2**-2, 2**-4, 2**-8) if not np.fmod(parts, grain).any()), 0)


def type_of(x):
    return getattr(x, "dtype", object)


def sizes(x):
    """At least `abs(x)`, in float64, and 0 in place of a NaN or an infinity."""
    parts = np.nan_to_num(np.array([np.real(x), np.imag(x)], float), posinf=0, neginf=0)
    return abs(parts).sum(axis=0)


def larger_part(x):
    """An infinity counts as the largest float."""
    return np.maximum(abs(np.nan_to_num(x.real)), abs(np.nan_to_num(x.imag))).astype(float)


def mismatches(actual, expected, leeway):
    """Where two arrays of one shape and type differ by more than the leeway."""
    if leeway.doubt == Doubt.ANY_VALUE:
        return np.zeros(expected.shape, bool)
    if expected.dtype.kind == "c":
        return mismatches(actual.real, expected.real, leeway) | mismatches(actual.imag, expected.imag, leeway)
    if expected.dtype.kind != "f":
        return actual != expected
    is_close = actual == expected
    if leeway.bound is not None:
        is_close |= abs(np.nan_to_num(actual).astype(float) - np.nan_to_num(expected)) <= leeway.bound
    if leeway.doubt == Doubt.NONE:
        is_close &= (actual != expected) | (np.signbit(actual) == np.signbit(expected))
    return np.where(np.isnan(actual) | np.isnan(expected), np.isnan(actual) != np.isnan(expected), ~is_close)
