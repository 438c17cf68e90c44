"""Says in words why a call does not fit a trace. It decides exactly as the native guards do."""

from __future__ import annotations

import reprlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, assert_never

import numpy as np

from looptc.errors import Error, Location, ShapeError, TraceError, explain
from looptc.graph.dtypes import byte_order_error
from looptc.runtime.dispatch import INT_ARGUMENT_RANGE
from looptc.runtime.gpu.views import DeviceView, side_by_side
from looptc.runtime.signature import (
    Argument,
    ArrayArgument,
    FloatArgument,
    IntArgument,
    Placeholder,
    StaticArgument,
    Trace,
)
from looptc.support.weak import strong
from looptc.symbolic.dims import Dim, show_shape

# Deciding overlap exactly can take exponential time. Views made by slicing need far fewer steps than this.
OVERLAP_SEARCH_STEPS = 100_000


@dataclass(frozen=True)
class Mismatch:
    error: type[Error]
    cause: str
    where: Location | None = None


def find_mismatch(trace: Trace, leaves: Sequence[Any]) -> Mismatch | None:
    """The first difference in type, shape, layout or value. The two checks below cover the rest."""
    symbols = _Symbols(trace)
    for argument, leaf in zip(trace.arguments, leaves, strict=True):
        mismatch = _compare_kind(argument, leaf) or symbols.bind(argument, leaf)
        if mismatch:
            return mismatch
    return symbols.broken_condition()


def check_arrays(trace: Trace, leaves: Sequence[Any]) -> None:
    """Raises if a written argument is read-only or overlaps itself, or swapped bytes would be converted."""
    for argument, leaf in zip(trace.arguments, leaves, strict=True):
        if not (isinstance(argument, ArrayArgument) and isinstance(leaf, np.ndarray | DeviceView)):
            continue
        if argument.written and not (
            leaf.is_writable if isinstance(leaf, DeviceView) else leaf.flags.writeable
        ):
            cause = f"assignment destination is read-only: `{trace.graph.name}` writes to `{argument.name}`"
            raise ValueError(explain(cause, "Pass a writable copy."))
        if argument.written and overlaps_itself(leaf.layout if isinstance(leaf, DeviceView) else leaf):
            cause = f"`{trace.graph.name}` writes to `{argument.name}`, whose elements overlap in memory"
            advice = "Pass a copy, or pass the array behind this sliding window or broadcast and index that."
            raise TraceError(explain(cause, advice))
        if trace.byte_views and not leaf.dtype.isnative:
            raise byte_order_error(f"`{argument.name}`", trace.byte_views[0])


def check_overlap(trace: Trace, leaves: Sequence[Any]) -> None:
    """Raises if the function writes to an argument that overlaps another."""
    for position, (argument, leaf) in enumerate(zip(trace.arguments, leaves, strict=True)):
        if not (isinstance(argument, ArrayArgument) and argument.written):
            continue
        for other_position, other in enumerate(leaves):
            if other_position != position and share_memory(leaf, other):
                name = trace.arguments[other_position].name
                cause = f"`{trace.graph.name}` writes to `{argument.name}`, which overlaps `{name}` in memory"
                advice = f"Pass a copy of `{name}`, or pass one array and slice it inside the function."
                raise TraceError(explain(cause, advice))


def share_memory(first: object, second: object) -> bool:
    """Exact, except that a pair of arrays which is too hard to decide counts as overlapping."""
    if isinstance(first, DeviceView) and isinstance(second, DeviceView):
        (low, high), (other_low, other_high) = first.span, second.span
        return low < other_high and other_low < high and share_memory(*side_by_side([first, second]))
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return False
    return bool(np.may_share_memory(first, second, max_work=OVERLAP_SEARCH_STEPS))  # type: ignore[arg-type]


def overlaps_itself(array: np.ndarray[Any, Any]) -> bool:
    """Whether two subscripts reach one byte. If so, they also do with 0 up to the first axis that differs."""
    if array.flags.forc:
        return False
    parts = (array[(0,) * axis] for axis in range(array.ndim))
    return any(share_memory(part[:1], part[1:]) for part in parts)


def _compare_kind(argument: Argument, leaf: Any) -> Mismatch | None:
    match argument:
        case ArrayArgument(is_scalar=True, dtype=dtype):
            fits = isinstance(leaf, np.generic) and type(leaf) is leaf.dtype.type and leaf.dtype == dtype
            wanted = "" if fits else f"a NumPy {dtype} scalar"
        case ArrayArgument(dtype=dtype):
            fits = type(leaf) is np.ndarray and leaf.dtype == dtype
            # Naming a type is slow, and every call on a GPU comes this way.
            wanted = "" if fits else f"an array of {dtype}"
        case IntArgument():
            fits, wanted = type(leaf) is int and leaf in INT_ARGUMENT_RANGE, "an int that fits in 32 bits"
        case FloatArgument(pinned=None):
            fits, wanted = type(leaf) is float, "a float"
        case FloatArgument(pinned=pinned):
            fits = type(leaf) is float and struct.pack("d", leaf) == struct.pack("d", pinned)
            wanted = repr(pinned)
        case StaticArgument(value=held):
            value = strong(held)
            fits = type(leaf) is type(value) and bool(leaf is value or leaf == value)
            wanted = _describe(value)
        case unknown:
            assert_never(unknown)
    return None if fits else Mismatch(TraceError, f"`{argument.name}` is {_describe(leaf)}, not {wanted}")


def _describe(leaf: object) -> str:
    if isinstance(leaf, Placeholder):
        return "an `lt.tensor`, which has no data"
    return f"an array of {leaf.dtype}" if type(leaf) is np.ndarray else reprlib.repr(leaf)


class _Symbols:
    """The values that a call gives to a trace's symbols, and where each came from."""

    def __init__(self, trace: Trace) -> None:
        self._shapes = trace.graph.shapes
        self._values: dict[str, int] = {}
        self._origins: dict[str, str] = {}

    def bind(self, argument: Argument, leaf: Any) -> Mismatch | None:
        if isinstance(argument, IntArgument):
            origin = f"`{argument.name}` is {leaf}"
            if not self._bind_symbol(argument.symbol, leaf, origin):
                return Mismatch(ShapeError, f"{origin}, but {self._origins[argument.symbol]}")
        if isinstance(argument, ArrayArgument) and not argument.is_scalar:
            if argument.strides is None and argument.shape == leaf.shape and leaf.flags.c_contiguous:
                return None
            return self._bind_shape(argument, leaf) or self._bind_layout(argument, leaf)
        return None

    def broken_condition(self) -> Mismatch | None:
        for condition in self._shapes.conditions:
            if not condition.holds(condition.value.evaluate(self._values.__getitem__)):
                names = condition.value.variables
                facts = dict.fromkeys(origin for name, origin in self._origins.items() if name in names)
                cause = f"{condition.text} does not hold: {' and '.join(facts)}"
                return Mismatch(ShapeError, cause, condition.where)
        return None

    def _bind_symbol(self, name: str, value: int, origin: str) -> bool:
        self._origins.setdefault(name, origin)
        return self._values.setdefault(name, value) == value

    def _bind_dim(self, dim: Dim, value: int, origin: str) -> bool:
        return dim == value if isinstance(dim, int) else self._bind_symbol(dim.name, value, origin)

    def _bind_shape(self, argument: ArrayArgument, array: np.ndarray[Any, Any]) -> Mismatch | None:
        origin = f"`{argument.name}` has shape {array.shape}"
        wrong = next(
            (
                dim
                for dim, n in zip(argument.shape, array.shape, strict=False)
                if not self._bind_dim(dim, n, origin)
            ),
            None,
        )
        if wrong is None and array.ndim == len(argument.shape):
            return None
        cause = f"{origin}, not {show_shape(tuple(map(self._shapes.show, argument.shape)))}"
        if wrong is not None and not isinstance(wrong, int):
            cause += f", where {self._shapes.show(wrong)} is {self._values[wrong.name]}"
            cause += f" because {self._origins[wrong.name]}"
        return Mismatch(ShapeError, cause)

    def _bind_layout(self, argument: ArrayArgument, array: np.ndarray[Any, Any]) -> Mismatch | None:
        origin = f"`{argument.name}` has strides {array.strides}"
        if argument.strides is None:
            return (
                None
                if array.flags.c_contiguous
                else Mismatch(TraceError, f"{origin}, not a C-contiguous layout")
            )
        pairs = zip(argument.strides, array.strides, strict=True)
        if not array.flags.c_contiguous and all(self._bind_dim(dim, step, origin) for dim, step in pairs):
            return None
        wanted = show_shape(tuple(dim if isinstance(dim, int) else "any" for dim in argument.strides))
        return Mismatch(TraceError, f"{origin}, not a non-contiguous layout with strides {wanted}")
