"""The loops of the NumPy calls that visit elements in order: scatters, and finding a mask's true elements."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.flow.branches import branch
from looptc.frontend.flow.loops import Trip, loop
from looptc.frontend.flow.paths import Values
from looptc.frontend.flow.state import Rules
from looptc.frontend.tracer.array import Tracer, new_array
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.traced import NoGraphForm, call
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import Node
from looptc.symbolic.dims import Dim, Shape

_RULES = Rules("before the loop", "later in it", promotes=True)


def require_data(*operands: Node) -> None:
    """A loop's result is data, which Python cannot use. So what the tracer can know is left to NumPy."""
    context = current()
    if not context.in_kernel and not any(
        Provenance.DATA in context.evaluator.origin(node) or None in map(context.shapes.example, node.shape)
        for node in operands
    ):
        advice = "Make the call first, and then copy its result."
        raise NoGraphForm(explain("this loop over constants cannot write to array data", advice))


def carry(start: Dim, stop: Dim, first: Any, step: Callable[[Any, Any], Any]) -> Any:
    """The value after `value = step(counter, value)` for each counter."""

    def trip(this: Trip, values: Values) -> Values:
        return {"value": step(this.counter, values["value"])}

    return loop("item", (start, stop), {"value": first}, trip, _RULES)["value"]


def for_each(start: Dim, stop: Dim, body: Callable[[Any], None]) -> None:
    carry(start, stop, None, lambda counter, _: body(counter))


def for_points(shape: Shape, body: Callable[[tuple[Any, ...]], None], outer: tuple[Any, ...] = ()) -> None:
    """One loop for each axis, in C order."""
    if len(outer) == len(shape):
        body(outer)
    else:
        for_each(0, shape[len(outer)], lambda counter: for_points(shape, body, (*outer, counter)))


def only_if(condition: Any, body: Callable[[], None]) -> None:
    def side() -> Values:
        body()
        return {}

    branch(condition, side, dict, _RULES)


def scatter(
    array: Tracer,
    subscripts: Mapping[int, Tracer],
    place: int,
    values: Node,
    update: Callable[[Any, Any], Any] | None,
    flags: Node | None = None,
) -> None:
    """Writes `values` where `gathers.gather` would read them. A later one wins, or is `update(old, new)`.

    The subscripts have one shape. With `flags` of that shape, those whose flag is false are skipped.
    """
    require_data(array.node, values, *(subscript.node for subscript in subscripts.values()), flags or values)
    current().builder.has_statements = True  # From here on, an integer that is data can be a position.
    rank = max(subscript.ndim for subscript in subscripts.values())
    # The write may change the arrays that these came from.
    source, positions = new_array(values), {axis: new_array(x.node) for axis, x in subscripts.items()}

    def visit(point: tuple[Any, ...]) -> None:
        outer, at = point[:place], point[place:]

        def store() -> None:
            inner = (positions[k][at] if k in positions else slice(None) for k in range(place, array.ndim))
            key, value = (*outer, *inner), source[point]
            array[key] = value if update is None else update(array[key], value)

        only_if(flags is None or new_array(flags)[at], store)

    # The axes before the subscripts get the outer loops, where they can run in parallel.
    for_points(values.shape[: place + rank], visit)


def true_positions(mask: Tracer) -> Tracer:
    """`np.flatnonzero`. One mask gives one length, so that `x[mask] + y[mask]` needs no test."""
    context, node = current(), mask.node
    known = context.true_positions.get(node)
    if known is None or not known[1].is_open:
        flags = new_array(node).ravel()
        found = call(np.zeros, flags.shape, INT64)

        def step(counter: Any, count: Any) -> Any:
            found[count] = counter
            return count + flags[counter].astype(INT64)

        count = carry(0, flags.dims[0], np.int64(0), step)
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
