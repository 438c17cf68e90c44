"""Makes a constant of a small int argument that sets a size, such as a window's radius, until it changes.

Short loops of unknown length take several times as long as those that can be unrolled.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from looptc.frontend.python.state import Sightings
from looptc.graph.program import Graph
from looptc.graph.statements import ForRange, Repeat, walk
from looptc.runtime.signature import Argument, IntArgument
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Index

# A longer loop fills a few vectors, and repays its own set-up.
_LARGEST = 32


def specialise_small_sizes(graph: Graph, arguments: Sequence[Argument], sightings: Sightings) -> None:
    examples = graph.shapes.examples
    small = [
        argument.symbol
        for argument in arguments
        if isinstance(argument, IntArgument)
        and sightings.is_steady(("argument", argument.name), examples[argument.symbol])
        and 0 < examples[argument.symbol] <= _LARGEST
    ]
    used = {name for size in _sizes(graph) for name in Index.of(size).variables} if small else set()
    for symbol in small:
        if symbol in used:
            graph.shapes.concrete(Index.of(symbol))


def _sizes(graph: Graph) -> Iterator[Dim]:
    """The extents of arrays, and the lengths of inner loops. An outermost one may count time steps."""
    for node in graph.nodes():
        yield from node.shape
    for outer in walk(graph.statements):
        if isinstance(outer, ForRange | Repeat):
            yield from (inner.stop - inner.start for inner in walk(outer.body) if isinstance(inner, ForRange))
