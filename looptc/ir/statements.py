"""Buffers, scalar expressions, and the statements that blocks run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal, TypeAlias, assert_never

import numpy as np

from looptc.graph.callees import Callee
from looptc.graph.operations import TESTS
from looptc.support.walk import postorder
from looptc.symbolic.index import Index, product, total

DType: TypeAlias = np.dtype[Any]


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array in memory, C-contiguous unless `strides` gives its steps in bytes.

    A "growable" one has variables for its shape, which `Resize` sets. `scope` is the GPU memory that a
    schedule asked for.
    """

    name: str
    dtype: DType
    shape: tuple[Index, ...]
    role: Literal["input", "constant", "output", "temporary", "growable"] = "temporary"
    strides: tuple[Index, ...] | None = None
    scope: str | None = None

    @property
    def bytes(self) -> Index:
        return product(self.shape) * self.dtype.itemsize

    @cached_property
    def byte_strides(self) -> tuple[Index, ...]:
        dense = (product(self.shape[k + 1 :]) * self.dtype.itemsize for k in range(len(self.shape)))
        return self.strides or tuple(dense)


@dataclass(frozen=True, eq=False)
class Number:
    value: np.generic
    # As `nodes.Literal.is_unset`.
    is_unset: bool = False

    @property
    def dtype(self) -> DType:
        return self.value.dtype


@dataclass(frozen=True, eq=False)
class IndexValue:
    index: Index
    dtype: DType = field(default=np.dtype(np.int64), init=False)


@dataclass(frozen=True, eq=False)
class Holds:
    """Whether every member of `guard` is at least 0."""

    guard: tuple[Index, ...]
    dtype: DType = field(default=np.dtype(np.bool_), init=False)


@dataclass(frozen=True, eq=False)
class Element:
    """An element of a buffer. Where `guard` fails it is not touched, and its value is unspecified."""

    buffer: Buffer
    subscripts: tuple[Index | Expression, ...]
    guard: tuple[Index, ...] = ()

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def indices(self) -> list[Index]:
        """The subscripts that are not data."""
        return [at for at in self.subscripts if isinstance(at, Index)]

    @property
    def is_gather(self) -> bool:
        return len(self.indices) < len(self.subscripts)

    @property
    def moving_shape(self) -> tuple[Index, ...]:
        """Without the leading axes at which it is fixed, as that of the layer in `weights[3, i, j]`."""
        fixed = list(takewhile(lambda at: isinstance(at, Index) and not at.variables, self.subscripts))
        return self.buffer.shape[len(fixed) :]

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset().union(*(at.variables for at in self.indices))

    @cached_property
    def address(self) -> Index:
        """The offset in bytes, without the share of the subscripts that are data."""
        steps = zip(self.subscripts, self.buffer.byte_strides, strict=True)
        return total(at * stride for at, stride in steps if isinstance(at, Index)).recombined()


@dataclass(frozen=True, eq=False)
class Apply:
    """A primitive of `operations.PRIMITIVES`."""

    name: str
    operands: tuple[Expression, ...] = field(repr=False)
    dtype: DType


Expression: TypeAlias = Number | IndexValue | Holds | Element | Apply
Subscripts: TypeAlias = tuple[Index | Expression, ...]


@dataclass(frozen=True)
class BufferPart:
    """Part of a buffer, seen as an array: `locate` turns the array's subscripts into the buffer's."""

    buffer: Buffer
    locate: Callable[[Subscripts], Subscripts] = tuple

    def at(self, subscripts: Subscripts, guard: tuple[Index, ...] = ()) -> Element:
        return Element(self.buffer, self.locate(subscripts), guard)


@dataclass(frozen=True, eq=False)
class Store:
    """`target = value`, or with `reduction` an update whose order is free: a key of `REDUCTIONS`."""

    target: Element
    value: Expression
    reduction: str | None = None


@dataclass(frozen=True, eq=False)
class Check:
    """Makes the call raise IndexError unless `-extent <= value < extent`."""

    value: Expression
    extent: Index
    axis: int


@dataclass(frozen=True, eq=False)
class Raise:
    """Makes the call raise an error, if `value` is true."""

    value: Expression
    error: type[Exception]
    message: str


@dataclass(frozen=True, eq=False)
class Define:
    """Sets the variable of the "let" or "if" around it."""

    value: Expression


@dataclass(frozen=True, eq=False)
class Exit:
    """Leaves the named loop, if `value` is true."""

    value: Expression
    loop: str


@dataclass(frozen=True, eq=False)
class Resize:
    """Gives a growable buffer a new shape, of `value` elements. Its contents are lost.

    If it `keeps` them instead, only the first extent may change. It never shrinks, and it grows by doubling.
    """

    value: Expression
    buffer: Buffer
    shape: tuple[Expression, ...]
    keeps: bool = False


@dataclass(frozen=True, eq=False)
class HandOver:
    """Stores a growable buffer's address in the element `value`, for the caller to free."""

    value: Expression
    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Prefetch:
    """A hint to fetch the cache line `value` bytes into the buffer. It may lie outside."""

    value: IndexValue
    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Invoke:
    """Calls a C routine. `value` is its first dimension, and `sizes` are the others and then its steps.

    Each array is given by its first element, whose subscripts are data, so that it may be any other too.
    The routine's addresses lead the `reads`. The last `changed` of those are also the first `writes`.
    """

    value: Expression
    callee: Callee
    sizes: tuple[Expression, ...]
    dimension_count: int
    reads: tuple[Element, ...]
    writes: tuple[Element, ...]
    changed: int

    @property
    def arrays(self) -> tuple[Element, ...]:
        return (*self.reads[1:], *self.writes[self.changed :])


Statement: TypeAlias = Store | Check | Raise | Define | Exit | Resize | HandOver | Prefetch | Invoke


def cast_to(value: Expression, dtype: DType) -> Expression:
    return value if value.dtype == dtype else Apply("cast", (value,), dtype)


def applied(name: str, first: Expression, *others: Expression | float) -> Apply:
    """A test, or a primitive that keeps its first operand's type. A number gets that type."""
    rest = (Number(first.dtype.type(x)) if isinstance(x, int | float) else x for x in others)
    return Apply(name, (first, *rest), np.dtype(np.bool_) if name in TESTS else first.dtype)


def choice(condition: Expression, chosen: Expression, other: Expression) -> Expression:
    return Apply("where", (condition, chosen, other), chosen.dtype)


def factors_of(statement: Statement) -> list[Element]:
    """`[c, a, b]` for `c += a * b`, where `a` and `b` may be cast. It is empty for any other statement."""
    match statement:
        case Store(target, Apply("multiply", pair), "sum"):
            inner = (x.operands[0] if isinstance(x, Apply) and x.name == "cast" else x for x in pair)
            factors = [x for x in inner if isinstance(x, Element)]
            return [target, *factors] if len(factors) == len(pair) else []
    return []


def rounds_of(statement: Statement) -> tuple[Index, ...] | None:
    """For a store that is marked `once`: the indices that must change before it repeats an element."""
    match statement:
        case Store(target, Apply("once", (_, IndexValue(place), *others)), None) if place.variables:
            if place in target.indices and all(isinstance(x, IndexValue | Number) for x in others):
                return tuple(x.index for x in others if isinstance(x, IndexValue))
    return None


def is_same_element(part: Expression, element: Element) -> bool:
    return (
        isinstance(part, Element) and part.buffer is element.buffer and part.subscripts == element.subscripts
    )


def children(expression: Expression) -> list[Expression]:
    match expression:
        case Apply(_, operands):
            return list(operands)
        case Element(_, subscripts):
            return [at for at in subscripts if not isinstance(at, Index)]
        case Number() | IndexValue() | Holds():
            return []
        case unknown:
            assert_never(unknown)


def with_children(expression: Expression, new: Iterable[Expression]) -> Expression:
    remaining = iter(new)
    match expression:
        case Apply(name, _, dtype):
            return Apply(name, tuple(remaining), dtype)
        case Element(buffer, subscripts, guard) if expression.is_gather:
            moved = tuple(at if isinstance(at, Index) else next(remaining) for at in subscripts)
            return Element(buffer, moved, guard)
        case Element() | Number() | IndexValue() | Holds():
            return expression
        case unknown:
            assert_never(unknown)


def subexpressions(expression: Expression) -> list[Expression]:
    """Each once, operands first. Expressions share parts, and can be thousands deep."""
    return postorder([expression], children)


def _parts(statement: Statement) -> list[Expression]:
    """The `subexpressions` of the value, and of a call's arguments."""
    others = (*statement.sizes, *elements(statement)) if isinstance(statement, Invoke) else ()
    return postorder([statement.value, *others], children)


def loads(statement: Statement) -> list[Element]:
    if isinstance(statement, Invoke):
        return list(statement.reads)
    return [part for part in subexpressions(statement.value) if isinstance(part, Element)]


def elements(statement: Statement) -> list[Element]:
    """Everything that the statement reads, and then what it writes."""
    if isinstance(statement, Invoke):
        return [*statement.reads, *statement.writes]
    return [*loads(statement), *([statement.target] if isinstance(statement, Store) else [])]


def buffers_of(statement: Statement) -> set[Buffer]:
    resized = [statement.buffer] if isinstance(statement, Resize | HandOver | Prefetch) else []
    return {*(element.buffer for element in elements(statement)), *resized}


def rewrite(statement: Statement, rule: Callable[[Expression], Expression]) -> Statement:
    """Applies `rule` to every expression, operands first, and to a store's target."""
    new: dict[Expression, Expression] = {}
    for part in _parts(statement):
        new[part] = rule(with_children(part, [new[child] for child in children(part)]))
    if isinstance(statement, Resize):
        return replace(statement, value=new[statement.value], shape=tuple(map(rule, statement.shape)))
    if isinstance(statement, Invoke):
        sizes = tuple(new[size] for size in statement.sizes)
        reads, writes = (
            tuple(_element(new[x]) for x in some) for some in (statement.reads, statement.writes)
        )
        return replace(statement, value=new[statement.value], sizes=sizes, reads=reads, writes=writes)
    if isinstance(statement, Check):
        return Check(
            new[statement.value], _index_value(rule(IndexValue(statement.extent))).index, statement.axis
        )
    if isinstance(statement, Prefetch):
        return Prefetch(_index_value(new[statement.value]), statement.buffer)
    if not isinstance(statement, Store):
        return replace(statement, value=new[statement.value])
    return Store(_element(rule(statement.target)), new[statement.value], statement.reduction)


def map_elements(statement: Statement, change: Callable[[Element], Expression]) -> Statement:
    return rewrite(statement, lambda part: change(part) if isinstance(part, Element) else part)


def _element(expression: Expression) -> Element:
    assert isinstance(expression, Element)
    return expression


def _index_value(expression: Expression) -> IndexValue:
    assert isinstance(expression, IndexValue)
    return expression


def map_indices(statement: Statement, change: Callable[[Index], Index]) -> Statement:
    def rule(part: Expression) -> Expression:
        match part:
            case IndexValue(index):
                return IndexValue(change(index))
            case Holds(guard):
                return Holds(tuple(map(change, guard)))
            case Element(buffer, subscripts, guard):
                moved = tuple(change(at) if isinstance(at, Index) else at for at in subscripts)
                return Element(buffer, moved, tuple(map(change, guard)))
            case Number() | Apply():
                return part
            case unknown:
                assert_never(unknown)

    return rewrite(statement, rule)


def substitute(statement: Statement, values: Mapping[str, Index]) -> Statement:
    return map_indices(statement, lambda index: index.substitute(values))


def free_indices(statement: Statement) -> list[Index]:
    """The index expressions that are not subscripts: values, guards and a check's extent."""
    found = [statement.extent] if isinstance(statement, Check) else []
    for part in _parts(statement):
        if isinstance(part, IndexValue):
            found.append(part.index)
        elif isinstance(part, Holds | Element):
            found += part.guard
    return found
