"""Scalar expressions as LLVM values. A back end supplies the meaning of indices and of memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_
from typing import Protocol, TypeVar, assert_never

import numpy as np

from looptc.codegen.llvm.builder import Function, Value
from looptc.codegen.llvm.types import register_type
from looptc.codegen.maths import bodies
from looptc.codegen.maths.arithmetic import Types
from looptc.codegen.maths.integers import byte_dot
from looptc.graph import operations
from looptc.graph.dtypes import SHORT_FLOATS
from looptc.ir.statements import Apply, DType, Element, Expression, Holds, IndexValue, Number, Store, children
from looptc.support.walk import postorder
from looptc.symbolic.index import Index

IterationT = TypeVar("IterationT", contravariant=True)


class Reader(Protocol[IterationT]):
    """Serves one iteration, or one vector of them. A value that is the same in all lanes is a scalar."""

    function: Function

    def index(self, index: Index, copy: IterationT) -> Value: ...

    def load(self, element: Element, copy: IterationT, data: Sequence[Value]) -> Value: ...


def evaluate(expressions: Sequence[Expression], reader: Reader[IterationT], copy: IterationT) -> list[Value]:
    values: dict[Expression, Value] = {}
    for part in postorder(expressions, children):
        operands = [values[child] for child in children(part)]
        match part:
            case Number(number):
                values[part] = constant(reader.function, number)
            case IndexValue(index):
                values[part] = reader.index(index, copy)
            case Holds(guard):
                values[part] = holds(guard, lambda bound: reader.index(bound, copy))
            case Element():
                values[part] = reader.load(part, copy, operands)
            case Apply(name, sources, dtype):
                values[part] = apply(name, Types(sources[0].dtype, dtype), operands)
            case unknown:
                assert_never(unknown)
    return [values[expression] for expression in expressions]


def constant(function: Function, number: np.generic) -> Value:
    held = number.view(np.uint16) if number.dtype in SHORT_FLOATS else number
    return function.constant(register_type(number.dtype), held.item())


def holds(guard: Sequence[Index], index: Callable[[Index], Value]) -> Value:
    return reduce(and_, (index(bound) >= 0 for bound in guard))


def apply(name: str, types: Types, operands: Sequence[Value]) -> Value:
    lanes = max(operand.type.lanes for operand in operands)
    return bodies.apply(name, types, *(operand.splat(lanes) for operand in operands))


def update_factors(store: Store, contract: bool) -> list[Expression]:
    """What a reduction takes in: its value, or the two factors of a multiply that joins the add."""
    value = store.value
    if store.reduction == "sum" and isinstance(value, Apply) and value.name == "byte_dot":
        return [*value.operands]
    if contract and store.reduction == "sum" and value.dtype.kind == "f" and isinstance(value, Apply):
        return {"multiply": [*value.operands], "square": [*value.operands] * 2}.get(value.name, [value])
    return [value]


def updated(store: Store, old: Value, factors: Sequence[Value]) -> Value:
    """A reduction's next value, from the values of its `update_factors`."""
    assert store.reduction is not None
    if len(factors) == 2:
        return (Value.multiply_add if old.type.is_float else byte_dot)(factors[0], factors[1], old)
    return combine(store.reduction, store.target.dtype, old, factors[0])


def combine(reduction: str, dtype: DType, left: Value, right: Value) -> Value:
    if reduction in ("max", "min") and dtype.kind == "f":
        if left.function.module.has_nan_max and dtype == np.float32:
            return left.intrinsic(f"{reduction}imum", right)
        # A total's NaN may have any bits, and setting them all takes fewer instructions than a select.
        extreme = (right > left if reduction == "max" else right < left).select(right, left)
        bits = extreme.type.as_int()
        return (extreme.bitcast(bits) | right.is_nan().convert("sext", bits)).bitcast(extreme.type)
    return apply(operations.REDUCTIONS[reduction].combine, Types(dtype, dtype), [left, right])
