"""A graph's outputs, including those that only exist under a check or whose shapes depend on data."""

from __future__ import annotations

from collections.abc import Iterable

from looptc.frontend.tracer.context import current
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import Node, Release, Variable
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Index


class Outputs:
    """`symbols` gives the output that holds each scoped symbol which the result needs."""

    def __init__(self) -> None:
        self.symbols: dict[str, int] = {}
        self._sources: list[Node | Variable] = []

    def __len__(self) -> int:
        return len(self._sources)

    def add(self, node: Node) -> int:
        """An output's number. If its shape `is_scoped`, the output is a heap block's address."""
        builder = current().builder
        self.export(node.shape)
        if has_scoped_shape(node) or builder.scope.is_conditional:
            variable = Variable("result", node.dtype, None if has_scoped_shape(node) else node.shape)
            builder.store(builder.target(variable, node.shape), node)
            self._sources.append(variable)
        else:
            self._sources.append(node)
        return len(self) - 1

    def export(self, dims: Iterable[Dim]) -> None:
        """Makes outputs of the scoped symbols in them."""
        builder, shapes = current().builder, current().shapes
        for dim in dims:
            for name in sorted(Index.of(dim).variables.intersection(shapes.spans).difference(self.symbols)):
                self.symbols[name] = self.add(builder.size_value(shapes.simplify(Index.of(name))))

    def finish(self) -> tuple[Node, ...]:
        builder = current().builder
        builder.return_to_root()

        def at_root(source: Node | Variable) -> Node:
            if isinstance(source, Node):
                return source
            return (
                builder.node(Release(source), (), (), INT64) if source.shape is None else builder.read(source)
            )

        return tuple(map(at_root, self._sources))


def has_scoped_shape(node: Node) -> bool:
    return any(map(current().shapes.is_scoped, node.shape))
