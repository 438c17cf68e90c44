"""What tracing hands on: the graph, and how a call's arguments and results map onto it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from looptc.errors import Location
from looptc.graph.nodes import DType
from looptc.graph.program import Graph
from looptc.runtime.results import Finish
from looptc.symbolic.dims import Shape


class Placeholder:
    """An example argument that has a shape and a type, but no data. It can be traced, and not run."""


@dataclass(frozen=True)
class ArrayArgument:
    """An ndarray, or a NumPy scalar if `is_scalar`.

    Each entry of `shape` and `strides` is an int, which the argument must match, or a bare symbol. A
    symbol takes its value from the first place where it appears, and must match at the others.
    `strides` is as in `nodes.Input`; a C-contiguous argument has None.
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


Argument: TypeAlias = ArrayArgument | IntArgument | FloatArgument | StaticArgument


@dataclass(frozen=True)
class Trace:
    """`arguments` describes the call's flattened leaves, which `nodes.Input.position` counts.

    `finish(leaves, outputs)` makes the function's result from the leaves and the arrays of
    `graph.outputs`, with NumPy scalars at rank 0. It is None when the result is simply the one output,
    or, if `returns_tuple`, the tuple of them. `byte_views` are the places that show an array's bytes.
    `lines` are the user's lines that computed something, whether or not a result needs it.
    If `tests_identity`, the code has an `a is b`, and so can tell when one array is passed twice.
    """

    graph: Graph
    arguments: tuple[Argument, ...]
    finish: Finish | None
    returns_tuple: bool = False
    byte_views: tuple[Location | None, ...] = ()
    lines: tuple[Location, ...] = ()
    tests_identity: bool = False


def symbols_of(trace: Trace) -> tuple[str, ...]:
    symbols = []
    for argument in trace.arguments:
        if isinstance(argument, ArrayArgument):
            symbols += [
                str(dim) for dim in (*argument.shape, *(argument.strides or ())) if not isinstance(dim, int)
            ]
        elif isinstance(argument, IntArgument):
            symbols.append(argument.symbol)
    return tuple(dict.fromkeys(symbols))
