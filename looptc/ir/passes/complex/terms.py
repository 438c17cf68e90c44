"""Real expressions with Python's operators, and pairs of them, for writing formulas."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from looptc.ir.statements import Apply, DType, Expression, Number

BOOL = np.dtype(np.bool_)
INF, NAN = float("inf"), float("nan")

Operand: TypeAlias = "Term | float"


@dataclass(frozen=True, eq=False)
class Term:
    """A float or a bool. A Python number beside it takes its type."""

    expression: Expression

    @property
    def dtype(self) -> DType:
        return self.expression.dtype

    @property
    def limits(self) -> np.finfo[Any]:
        return np.finfo(self.dtype)

    @property
    def constant(self) -> float | None:
        return float(self.expression.value.item()) if isinstance(self.expression, Number) else None

    def like(self, value: Operand) -> Term:
        return value if isinstance(value, Term) else Term(Number(self.dtype.type(value)))

    def apply(self, primitive: str, *others: Operand, dtype: DType | None = None) -> Term:
        operands = (self.expression, *(self.like(other).expression for other in others))
        return Term(Apply(primitive, operands, self.dtype if dtype is None else dtype))

    def cast(self, dtype: DType) -> Term:
        return self if dtype == self.dtype else self.apply("cast", dtype=dtype)

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth while a formula is being written")

    def __add__(self, other: Operand) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> Term:
        return self.apply("subtract", other)

    def __mul__(self, other: Operand) -> Term:
        return self.apply("multiply", other)

    def __truediv__(self, other: Operand) -> Term:
        return self.apply("divide", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __neg__(self) -> Term:
        return self.apply("negative")

    def __abs__(self) -> Term:
        return self.apply("absolute")

    def __and__(self, other: Term) -> Term:
        return self.apply("bitwise_and", other)

    def __or__(self, other: Term) -> Term:
        return self.apply("bitwise_or", other)

    def __invert__(self) -> Term:
        return self.apply("invert")

    def __lt__(self, other: Operand) -> Term:
        return self.apply("less", other, dtype=BOOL)

    def __le__(self, other: Operand) -> Term:
        return self.apply("less_equal", other, dtype=BOOL)

    def __gt__(self, other: Operand) -> Term:
        return self.apply("greater", other, dtype=BOOL)

    def __ge__(self, other: Operand) -> Term:
        return self.apply("greater_equal", other, dtype=BOOL)

    def eq(self, other: Operand) -> Term:
        return self.apply("equal", other, dtype=BOOL)

    def is_nan(self) -> Term:
        return self.apply("isnan", dtype=BOOL)

    def is_inf(self) -> Term:
        return self.apply("isinf", dtype=BOOL)

    def is_finite(self) -> Term:
        return self.apply("isfinite", dtype=BOOL)

    def with_sign(self, sign: Term) -> Term:
        return self.apply("copysign", sign)

    def select(self, if_true: Operand, if_false: Operand) -> Term:
        """Chooses by this condition. At least one choice is a `Term`."""
        model = if_true if isinstance(if_true, Term) else if_false
        assert isinstance(model, Term)
        return self.apply("where", model.like(if_true), model.like(if_false), dtype=model.dtype)


@dataclass(frozen=True, eq=False)
class Pair:
    real: Term
    imag: Term

    def like(self, value: complex) -> Pair:
        return Pair(self.real.like(value.real), self.imag.like(value.imag))

    def scaled(self, factor: Operand) -> Pair:
        return Pair(self.real * factor, self.imag * factor)

    def swapped(self) -> Pair:
        """`1j * conj(z)`. It turns an odd hyperbolic function into its trigonometric twin, and back."""
        return Pair(self.imag, self.real)

    def is_nan(self) -> Term:
        return self.real.is_nan() | self.imag.is_nan()

    def is_inf(self) -> Term:
        return self.real.is_inf() | self.imag.is_inf()

    def is_zero(self) -> Term:
        return self.real.eq(0) & self.imag.eq(0)

    def larger_size(self) -> Term:
        """The larger magnitude of the two parts. An infinity prevails over a NaN, as in `hypot`."""
        return self.is_inf().select(INF, abs(self.real).apply("maximum", abs(self.imag)))


def choose(condition: Term, if_true: Pair, if_false: Pair) -> Pair:
    return Pair(condition.select(if_true.real, if_false.real), condition.select(if_true.imag, if_false.imag))
