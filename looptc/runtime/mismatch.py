"""Says in words why a call does not fit a trace. It follows the same guards as the native entry."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, assert_never

import numpy as np

from looptc.errors import Error, Location, ShapeError, TraceError, explain
from looptc.graph.dtypes import byte_order_error
from looptc.runtime.gpu.views import DeviceView, side_by_side
from looptc.runtime.guards import GuardKind, Measure, SizeGuard, TypeGuard
from looptc.runtime.signature import (
    Argument,
    ArrayArgument,
    IntArgument,
    Placeholder,
    Trace,
)
from looptc.support.weak import strong
from looptc.symbolic.dims import show_shape

# Deciding overlap exactly can take exponential time. Views made by slicing need far fewer steps than this.
OVERLAP_SEARCH_STEPS = 100_000


@dataclass(frozen=True)
class Mismatch:
    error: type[Error]
    cause: str
    where: Location | None = None


def find_mismatch(trace: Trace, leaves: Sequence[Any]) -> Mismatch | None:
    """The first difference in type, shape, layout or value. The two checks below cover the rest."""
    for argument, typed, sizes, leaf in zip(
        trace.arguments, trace.type_guards, trace.size_guards, leaves, strict=True
    ):
        if not typed.admits(leaf):
            return Mismatch(TraceError, f"`{argument.name}` is {_describe(leaf)}, not {_wanted(typed)}")
        if mismatch := _compare_sizes(trace, argument, sizes, leaves, leaf):
            return mismatch
    for condition in trace.graph.shapes.conditions:
        if not condition.holds(condition.value.evaluate(lambda name: trace.symbols[name].read(leaves))):
            guards = [guard for name, guard in trace.symbols.items() if name in condition.value.variables]
            facts = " and ".join(dict.fromkeys(_fact(trace, guard, leaves) for guard in guards))
            return Mismatch(ShapeError, f"{condition.text} does not hold: {facts}", condition.where)
    return None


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
    for first, second in trace.overlap_guard.pairs():
        if share_memory(leaves[first], leaves[second]):
            written, other = trace.arguments[first].name, trace.arguments[second].name
            cause = f"`{trace.graph.name}` writes to `{written}`, which overlaps `{other}` in memory"
            advice = f"Pass a copy of `{other}`, or pass one array and slice it inside the function."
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


def _wanted(guard: TypeGuard) -> str:
    match guard.kind:
        case GuardKind.ARRAY:
            return f"an array of {guard.expected}"
        case GuardKind.SCALAR:
            return (
                f"a {guard.types[0].__name__}"
                if guard.expected is None
                else f"a NumPy {guard.expected} scalar"
            )
        case GuardKind.INT:
            return "an int that fits in 32 bits"
        case GuardKind.PINNED_FLOAT | GuardKind.STATIC | GuardKind.IDENTICAL:
            return _describe(strong(guard.expected))
        case unknown:
            assert_never(unknown)


def _describe(leaf: object) -> str:
    if isinstance(leaf, Placeholder):
        return "an `lt.tensor`, which has no data"
    return f"an array of {leaf.dtype}" if type(leaf) is np.ndarray else reprlib.repr(leaf)


def _fact(trace: Trace, guard: SizeGuard, leaves: Sequence[Any]) -> str:
    name, leaf = trace.arguments[guard.position].name, leaves[guard.position]
    is_int = guard.measure == "value"
    return f"`{name}` is {leaf}" if is_int else f"`{name}` has {guard.measure} {getattr(leaf, guard.measure)}"


def _compare_sizes(
    trace: Trace, argument: Argument, guards: Sequence[SizeGuard], leaves: Sequence[Any], leaf: Any
) -> Mismatch | None:
    def first_broken(measure: Measure) -> SizeGuard | None:
        for guard in guards:
            if guard.measure == measure and not guard.binds and guard.axis < getattr(leaf, "ndim", 1):
                expected = guard.expected
                wanted = expected if isinstance(expected, int) else trace.symbols[expected].read(leaves)
                if guard.read(leaves) != wanted:
                    return guard
        return None

    if isinstance(argument, IntArgument) and (broken := first_broken("value")):
        earlier = _fact(trace, trace.symbols[argument.symbol], leaves)
        return Mismatch(ShapeError, f"{_fact(trace, broken, leaves)}, but {earlier}")
    if not isinstance(argument, ArrayArgument) or argument.is_scalar:
        return None
    if argument.strides is None and argument.shape == leaf.shape and leaf.flags.c_contiguous:
        return None
    show = trace.graph.shapes.show
    if (broken := first_broken("shape")) or leaf.ndim != len(argument.shape):
        cause = (
            f"`{argument.name}` has shape {leaf.shape}, not {show_shape(tuple(map(show, argument.shape)))}"
        )
        if broken and isinstance(broken.expected, str):
            binder = trace.symbols[broken.expected]
            cause += f", where {show(argument.shape[broken.axis])} is {binder.read(leaves)}"
            cause += f" because {_fact(trace, binder, leaves)}"
        return Mismatch(ShapeError, cause)
    if leaf.flags.c_contiguous == (argument.strides is None) and not first_broken("strides"):
        return None
    layout = "a C-contiguous layout"
    if argument.strides is not None:
        wanted = tuple(dim if isinstance(dim, int) else "any" for dim in argument.strides)
        layout = f"a non-contiguous layout with strides {show_shape(wanted)}"
    return Mismatch(TraceError, f"`{argument.name}` has strides {leaf.strides}, not {layout}")
