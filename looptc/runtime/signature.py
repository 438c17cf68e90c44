"""What tracing hands on: the graph, and how a call's arguments and results map onto it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, assert_never

import numpy as np

from looptc.errors import Location
from looptc.graph.nodes import DType, Input
from looptc.graph.program import Graph
from looptc.runtime.guards import (
    INT_ARGUMENT_RANGE,
    GuardKind,
    Measure,
    OverlapGuard,
    SizeGuard,
    TypeGuard,
    scalar_types,
)
from looptc.runtime.results import Finish
from looptc.runtime.state import StateReads
from looptc.support.weak import METHODS, Weak
from looptc.symbolic.dims import Dim, Shape


class Placeholder:
    """An example argument that has a shape and a type, but no data. It can be traced, and not run."""


@dataclass(frozen=True)
class ArrayArgument:
    """An ndarray, or a NumPy scalar if `is_scalar`.

    Each entry of `shape` and `strides` is an int or a bare symbol. `strides` is as in `nodes.Input`; a
    C-contiguous argument has None.
    """

    name: str
    dtype: DType
    shape: Shape
    strides: Shape | None = None
    is_scalar: bool = False
    written: bool = False


@dataclass(frozen=True)
class IntArgument:
    """A Python int that fits in 32 bits. It gives its value to a symbol."""

    name: str
    symbol: str


@dataclass(frozen=True)
class FloatArgument:
    """A Python float, read as a float64 at rank 0. If the trace needed its value, it is `pinned` to it."""

    name: str
    pinned: float | None = None


@dataclass(frozen=True)
class StaticArgument:
    """Any other hashable value (None, a bool, a str, a function). It must be of the same type and equal.

    `value` is a `Weak` for an object that equals only itself.
    """

    name: str
    value: object


@dataclass(frozen=True)
class ObjectArgument:
    """Any object of this class. The trace's `state` guards what was read from it."""

    name: str
    kind: type


Argument: TypeAlias = ArrayArgument | IntArgument | FloatArgument | StaticArgument | ObjectArgument


def type_guard(argument: Argument) -> TypeGuard:
    match argument:
        case ArrayArgument(is_scalar=True, dtype=dtype):
            return TypeGuard(GuardKind.SCALAR, scalar_types(dtype), dtype)
        case ArrayArgument(dtype=dtype):
            return TypeGuard(GuardKind.ARRAY, (np.ndarray,), dtype)
        case IntArgument():
            return TypeGuard(GuardKind.INT, (int,), INT_ARGUMENT_RANGE)
        case FloatArgument(pinned=None):
            return TypeGuard(GuardKind.SCALAR, (float,))
        case FloatArgument(pinned=pinned):
            return TypeGuard(GuardKind.PINNED_FLOAT, (float,), pinned)
        case ObjectArgument(kind=kind):
            return TypeGuard(GuardKind.SCALAR, (kind,))
        case StaticArgument(value=Weak(kind=kind) as weak):
            # A bound method is made anew at each look-up, so it has no identity.
            return TypeGuard(
                GuardKind.STATIC if issubclass(kind, METHODS) else GuardKind.IDENTICAL, (kind,), weak
            )
        case StaticArgument(value=value):
            return TypeGuard(GuardKind.STATIC, (type(value),), value)
        case unknown:
            assert_never(unknown)


def size_guards(arguments: Sequence[Argument]) -> list[list[SizeGuard]]:
    """Those of each argument. Every reader of symbols follows these too."""
    bound: set[int | str] = set()

    def guard(position: int, measure: Measure, axis: int, dim: Dim | str) -> SizeGuard:
        expected = dim if isinstance(dim, int) else str(dim)
        binds = isinstance(expected, str) and expected not in bound
        bound.add(expected)
        return SizeGuard(position, measure, axis, expected, binds)

    guards: list[list[SizeGuard]] = [[] for _ in arguments]
    for position, (own, argument) in enumerate(zip(guards, arguments, strict=True)):
        if isinstance(argument, IntArgument):
            own.append(guard(position, "value", 0, argument.symbol))
        elif isinstance(argument, ArrayArgument):
            own += [guard(position, "shape", *pair) for pair in enumerate(argument.shape)]
            own += [guard(position, "strides", *pair) for pair in enumerate(argument.strides or ())]
    return guards


def binders(arguments: Sequence[Argument]) -> dict[str, SizeGuard]:
    """Where each symbol takes its value from, in the order in which a kernel takes the symbols."""
    return {str(guard.expected): guard for own in size_guards(arguments) for guard in own if guard.binds}


@dataclass(frozen=True)
class Trace:
    """`arguments` describes the call's flattened leaves, which `nodes.Input.position` counts.

    `finish(leaves, outputs)` makes the function's result from the leaves and the arrays of
    `graph.outputs`, with NumPy scalars at rank 0. It is None when the result is simply the one output,
    or, if `returns_tuple`, the tuple of them. `byte_views` are the places that show an array's bytes.
    `lines` are the user's lines that computed something, whether or not a result needs it.
    If `tests_identity`, the code has an `a is b`, and so can tell when one array is passed twice.

    `state` guards what was read from outside the leaves, and finds the arguments that follow those.
    After a failure in `restarts_on`, the `backed_up` arguments are put back and Python makes the call again.
    The arguments at `locks` are held during a call. Code that `needs_gil` lets go of it only briefly.
    """

    graph: Graph
    arguments: tuple[Argument, ...]
    finish: Finish | None
    returns_tuple: bool = False
    byte_views: tuple[Location | None, ...] = ()
    lines: tuple[Location, ...] = ()
    tests_identity: bool = False
    state: StateReads | None = None
    restarts_on: tuple[type[Exception], ...] = ()
    backed_up: tuple[int, ...] = ()
    locks: tuple[int, ...] = ()
    needs_gil: bool = False

    def with_state(self, leaves: Sequence[Any]) -> Sequence[Any] | str:
        """A value for each of `arguments`, or else the name of what has changed since the trace."""
        return leaves if self.state is None else self.state.extended(leaves)

    def result_of(self, leaves: Sequence[Any], outputs: Sequence[Any]) -> Any:
        if self.finish is not None:
            return self.finish(leaves, outputs)
        return tuple(outputs) if self.returns_tuple else outputs[0]

    @cached_property
    def native_finish(self) -> Finish | None:
        """`finish`, for outputs of which the native entry has made Python's numbers."""
        return self.finish and self.finish.for_native_entry(self.graph.outputs)

    @cached_property
    def used_arguments(self) -> frozenset[int]:
        """The positions of the arrays and floats that anything is computed from."""
        return frozenset(x.operation.position for x in self.graph.nodes() if isinstance(x.operation, Input))

    @cached_property
    def type_guards(self) -> list[TypeGuard]:
        return [type_guard(argument) for argument in self.arguments]

    @cached_property
    def overlap_guard(self) -> OverlapGuard:
        arrays = {k: x for k, x in enumerate(self.arguments) if isinstance(x, ArrayArgument)}
        return OverlapGuard.among({k: x.written for k, x in arrays.items() if not x.is_scalar})

    @cached_property
    def size_guards(self) -> list[list[SizeGuard]]:
        return size_guards(self.arguments)

    @cached_property
    def symbols(self) -> dict[str, SizeGuard]:
        return binders(self.arguments)
