"""Lets `x *= y` on an argument store into the caller's array, with no fresh array and no copy back."""

from __future__ import annotations

from collections.abc import Mapping

from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.storage import Storage
from looptc.graph import nodes
from looptc.graph.nodes import Node, Variable
from looptc.support.walk import postorder


def write_in_place(storages: Mapping[int, Storage]) -> None:
    """Assigns all written arguments in one statement, if each element depends only on those in its own place.

    It is for a function with no other results, since those would no longer fuse with the writes.
    """
    context = current()
    builder = context.builder
    written = {context.inputs[at]: storage for at, storage in storages.items() if storage.written}
    # A check may read an argument, and comes after every statement.
    if (
        builder.has_statements
        or builder.checks
        or not all(storage.contiguous for storage in written.values())
    ):
        return
    values = [storage.read(builder) for storage in written.values()]
    changing = set(written)
    for node in postorder(values, _inputs):
        # A wide concatenation or a chain of updates is assembled well only in a graph without statements.
        if isinstance(node.operation, nodes.Concatenate | nodes.Update):
            return
        if not changing.isdisjoint(node.inputs):
            if not isinstance(node.operation, nodes.Elementwise):
                return
            changing.add(node)
    stores = []
    for (argument, storage), value in zip(written.items(), values, strict=True):
        storage.variable = Variable(storage.name, value.dtype, value.shape, argument)
        stores.append((builder.target(storage.variable), value))
    builder.assign(stores)


def _inputs(node: Node) -> tuple[Node, ...]:
    return node.inputs
