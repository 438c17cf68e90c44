"""NumPy calls that visit elements in order, which `lt.kernel` compiles as loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.array import Tracer, new_array
from looptc.frontend.context import current
from looptc.frontend.dtypes import INT64
from looptc.frontend.flow.loops import Trip, loop
from looptc.frontend.flow.paths import Values
from looptc.frontend.flow.state import Rules
from looptc.frontend.operands import as_array, as_axis
from looptc.frontend.registry import implements
from looptc.frontend.slicing import along
from looptc.frontend.traced import Unsupported, call
from looptc.graph.nodes import Node
from looptc.shapes.dims import Dim

_RULES = Rules("before the loop", "later in it", promotes=True)


def require_kernel(what: str, advice: str = "") -> None:
    if not current().in_kernel:
        raise Unsupported(
            explain(f"{what} cannot be compiled in `lt.jit`", f"{advice}`lt.kernel` compiles it.")
        )


def for_each(start: Dim, stop: Dim, body: Callable[[Any], None]) -> None:
    def trip(this: Trip, values: Values) -> Values:
        body(this.counter)
        return values

    loop("item", (start, stop), {}, trip, _RULES)


def scatter(
    array: Tracer, subscripts: Mapping[int, Tracer], place: int, values: Node, combine: np.ufunc | None
) -> None:
    """Writes `values` where `gathers.gather` would read them. A later one wins, or is combined."""
    rank = max(subscript.ndim for subscript in subscripts.values())
    common = values.shape[place : place + rank]
    # The write may change the arrays that these came from.
    source = new_array(values)
    positions = {axis: new_array(current().builder.cast(x.node, INT64)) for axis, x in subscripts.items()}

    def visit(point: tuple[Any, ...]) -> None:
        if len(point) < rank:
            return for_each(0, common[len(point)], lambda counter: visit((*point, counter)))
        key = tuple(positions[k][point] if k in positions else slice(None) for k in range(array.ndim))
        value = source[(*[slice(None)] * place, *point)]
        if combine is None:
            array[key] = value
        else:
            array[key] = call(combine, array[key], value)
        return None

    visit(())


def true_positions(mask: Tracer) -> Tracer:
    """`np.flatnonzero`. One mask gives one length, so that `x[mask] + y[mask]` needs no test."""
    context, node = current(), mask.node
    known = context.true_positions.get(node)
    if known is None or not known[1].is_open:
        flags = new_array(node).ravel()
        found = call(np.zeros, flags.shape, INT64)

        def trip(this: Trip, values: Values) -> Values:
            found[values["count"]] = this.counter
            return {"count": values["count"] + flags[this.counter].astype(INT64)}

        count = loop("item", (0, flags.dims[0]), {"count": np.int64(0)}, trip, _RULES)["count"]
        known = context.true_positions[node] = found[:count].node, context.builder.scope
    return new_array(known[0])


def true_subscripts(mask: Tracer) -> list[Any]:
    """`np.nonzero`."""
    rest: Any = true_positions(mask)
    subscripts = []
    for extent in reversed(mask.shape[1:]):
        subscripts.append(rest % extent)
        rest = rest // extent
    return [rest, *reversed(subscripts)]


def _accumulate(ufunc: np.ufunc, a: Any, axis: Any, dtype: Any) -> Any:
    require_kernel("a running sum or product")
    array = as_array(a)
    if axis is None or not array.ndim:
        array, axis = array.ravel(), axis or 0
    axis = as_axis(axis, array.ndim)
    result = array.astype(call(np.sum, array, dtype=dtype).dtype)

    def step(counter: Any) -> None:
        here, before = along(axis, counter), along(axis, counter - 1)
        result[here] = call(ufunc, result[before], result[here])

    for_each(1, result.dims[axis], step)
    return result


@implements(np.cumsum, np.ndarray.cumsum)
def running_sum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _accumulate(np.add, a, axis, dtype)


@implements(np.cumprod, np.ndarray.cumprod)
def running_product(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _accumulate(np.multiply, a, axis, dtype)
