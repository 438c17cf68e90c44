"""Python numbers whose values are left to run time until Python needs them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from looptc.errors import IntOverflow, TraceError, explain
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.magnitudes import ANY, Magnitude
from looptc.frontend.tracer.traced import Traced, call
from looptc.frontend.tracer.truth import Truth
from looptc.graph.dtypes import BOOL, COMPLEX128, INT64
from looptc.graph.nodes import Node
from looptc.graph.recorder import Scope
from looptc.symbolic.dims import Dim

N = TypeVar("N", bound="SymbolicNumber")

OUTGROWN = "a Python int has outgrown the 64 bits of compiled code"


class SymbolicNumber(Traced):
    # The constants that it is one of, if it is a loop's first value, and that loop's body. See `flow.mixing`.
    stands_for: tuple[frozenset[Any], Scope] | None = None
    # Where paths have met, whether a float is really an int, or an int a bool.
    is_narrower: Node | None = None

    def concrete(self) -> Any:
        """The value. The program then holds for that value only."""
        if is_run_time(self):
            cause = f"Python needs this {self.__class__.__name__}, whose value changes as the function runs"
            advice = "Index an array with it, and not a list. Use it in a function that has source."
            raise TraceError(explain(cause, advice))
        return self.context.evaluator.value(number_node(self)).item()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        return getattr(self.concrete(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.concrete(), dtype)

    def __hash__(self) -> int:
        return hash(self.concrete())

    def __int__(self) -> int:
        return int(self.concrete())

    def __float__(self) -> float:
        return float(self.concrete())

    def __complex__(self) -> complex:
        return complex(self.concrete())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.concrete(), digits)

    def __trunc__(self) -> Any:
        return math.trunc(self.concrete())

    def __bool__(self) -> bool:
        return bool(operator.ne(self, 0))

    def __pos__(self) -> Any:
        return self

    @property
    def real(self) -> Any:
        return +self

    @property
    def imag(self) -> Any:
        return 0.0 if isinstance(self, float) else 0

    def __copy__(self) -> SymbolicNumber:
        return self

    def __deepcopy__(self, memo: object) -> SymbolicNumber:
        return self

    def shown(self) -> Any:
        return self.concrete()


class SymbolicInt(SymbolicNumber):
    """A symbolic size, an int argument, or arithmetic on them."""

    def __init__(self, dim: Dim) -> None:
        super().__init__()
        self._dim, self.magnitude = dim, Magnitude.of(dim)

    @property
    def dim(self) -> Dim:
        self.check_alive()
        return self.context.shapes.simplify(self._dim)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def concrete(self) -> int:
        return self.context.shapes.concrete(self.dim)

    __index__ = concrete

    def __neg__(self) -> int | SymbolicInt:
        return python_int(-self.dim)

    def __invert__(self) -> int | SymbolicInt:
        return python_int(-self.dim - 1)

    def __abs__(self) -> int | SymbolicInt:
        return python_int(self.context.shapes.maximum(self.dim, -self.dim))

    def placeholder(self) -> str:
        return self.context.shapes.show(self._dim)


class _ComputedNumber(SymbolicNumber):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node

    @property
    def node(self) -> Node:
        self.check_alive()
        return self._node

    def __neg__(self) -> Self:
        return self._as_narrow(type(self)(call(np.negative, self).node))

    def __abs__(self) -> SymbolicNumber:
        return self._as_narrow(python_number(call(np.absolute, self).node))

    def _as_narrow(self, result: N) -> N:
        result.is_narrower = self.is_narrower
        return result

    def placeholder(self) -> str:
        return f"<traced {self.__class__.__name__}>"


class SymbolicFloat(_ComputedNumber):
    """A float argument, or arithmetic on it. Like any Python float, it is weak beside an array."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def with_imaginary_part(self, imag: SymbolicFloat) -> SymbolicComplex:
        return SymbolicComplex(self.context.builder.from_parts(self.node, imag.node))


class SymbolicComplex(_ComputedNumber):
    """A Python complex, which is weak too."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return complex

    @property
    def real(self) -> SymbolicFloat:
        return SymbolicFloat(self.context.builder.parts(self.node)[0])

    @property
    def imag(self) -> SymbolicFloat:
        return SymbolicFloat(self.context.builder.parts(self.node)[1])

    def conjugate(self) -> SymbolicNumber:
        return python_number(call(np.conjugate, self).node)


class DataInt(_ComputedNumber):
    """A Python int that is no index arithmetic, such as one that a loop carries.

    It is `wrapped` to 64 bits. Where that may have changed it, `differs` says so, and a use of `node` checks
    that. Until then `& mask` can still take the exact low bits, and `% m` can redo its `terms`.
    """

    def __init__(
        self,
        node: Node,
        magnitude: Magnitude = ANY,
        differs: Node | None = None,
        terms: tuple[str, Any, Any] | None = None,
    ) -> None:
        super().__init__(node)
        self.magnitude, self.differs, self.terms = magnitude, differs, terms
        # For an array's extent that is data. To make it a symbol takes a statement, and so ends fusion.
        self.as_size: Callable[[], Dim] | None = None

    @property
    def wrapped(self) -> Node:
        return super().node

    @property
    def node(self) -> Node:
        node = self.wrapped
        if self.differs is not None:
            self.context.builder.fail_if(self.differs, IntOverflow, explain(OUTGROWN))
        return node

    def __neg__(self) -> Any:
        return 0 - self  # type: ignore[operator]

    def __abs__(self) -> DataInt:
        builder, negated = self.context.builder, -self
        return DataInt(builder.apply("maximum", self.node, negated.node), self.magnitude)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __index__(self) -> int:
        return int(self.concrete())

    def __invert__(self) -> Any:
        return -1 - self  # type: ignore[operator]


class SymbolicBool(SymbolicNumber):
    """A comparison of Python numbers. It is a bool beside an array, and an int beside a number."""

    def __init__(self, truth: Truth) -> None:
        super().__init__()
        self._truth = truth

    @property
    def truth(self) -> Truth:
        self.check_alive()
        return self._truth

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return bool

    def __bool__(self) -> bool:
        truth = self.truth
        if truth.data is None and not is_run_time(self):
            decide = self.context.shapes.decide
            return any(all(decide(dim, ">=", 0) for dim in dims) for dims in truth.if_true)
        return bool(self.concrete())

    def __index__(self) -> int:
        return int(bool(self))

    def __pos__(self) -> Any:
        return as_int(self)

    __abs__ = __pos__

    def __neg__(self) -> Any:
        return -as_int(self)

    def __invert__(self) -> Any:
        return ~as_int(self)

    def placeholder(self) -> str:
        return "<traced bool>"


def require_exact(number: Node, *conditions: Node | None) -> None:
    """For a float that stands for an int where the conditions hold."""
    builder = current().builder
    size = builder.apply("absolute", builder.parts(number)[0] if number.dtype.kind == "c" else number)
    is_rounded = builder.fold(
        "bitwise_and", [builder.apply("greater_equal", size, 2**53), *filter(None, conditions)]
    )
    builder.fail_if(
        is_rounded, IntOverflow, explain("an int has outgrown the float that it shares a name with")
    )


def is_run_time(value: object) -> bool:
    """Whether it is a Python number that no condition on the arguments can fix."""
    if isinstance(value, SymbolicInt):
        return value.context.shapes.is_scoped(value.dim)
    return isinstance(value, SymbolicNumber) and Provenance.DATA in current().evaluator.origin(
        number_node(value)
    )


def python_bool(truth: Truth) -> bool | SymbolicBool:
    settled = truth.settled()
    return SymbolicBool(truth) if settled is None else settled


def python_number(node: Node) -> SymbolicNumber:
    """A bool, an int64, a float64 or a complex128 at rank 0 as a Python number."""
    if node.dtype == COMPLEX128:
        return SymbolicComplex(node)
    if node.dtype == BOOL:
        return SymbolicBool(Truth(node))
    return DataInt(node) if node.dtype == INT64 else SymbolicFloat(node)


def python_int(dim: Dim) -> int | SymbolicInt:
    """The dimension as the traced function sees it."""
    dim = current().shapes.simplify(dim)
    return dim if isinstance(dim, int) else SymbolicInt(dim)


def concrete_number(value: Any) -> Any:
    return value.concrete() if isinstance(value, SymbolicNumber) else value


def number_node(value: SymbolicNumber) -> Node:
    """The value as a bool, an int64, a float64 or a complex128."""
    if isinstance(value, SymbolicInt):
        return value.context.builder.size_value(value.dim)
    if isinstance(value, SymbolicBool):
        return value.truth.node
    assert isinstance(value, _ComputedNumber)
    return value.node


def as_int(value: Any) -> Any:
    """A bool as the int that it is in arithmetic."""
    if isinstance(value, SymbolicBool):
        return DataInt(current().builder.cast(value.truth.node, INT64), Magnitude.of(1))
    return int(value) if type(value) is bool else value


def magnitude_of(value: Any) -> Magnitude:
    if isinstance(value, DataInt | SymbolicInt):
        return value.magnitude
    return Magnitude.of(1 if isinstance(value, bool) else int(value))
