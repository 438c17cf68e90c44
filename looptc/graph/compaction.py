"""Writes a `Compress` as one scan of its flags, and stores that may all run at once.

for item:
    if flags[item]: result[count] = values[item]
    count += flags[item]
"""

from __future__ import annotations

from looptc.graph import nodes
from looptc.graph.dtypes import INT64
from looptc.graph.loop_writer import LoopWriter
from looptc.graph.nodes import Node
from looptc.symbolic.dims import Dim


def is_count_of(node: Node, flags: Node) -> bool:
    if node.operation != nodes.Reduce("sum", (0,)) or node.dtype != INT64:
        return False
    return node.inputs[0].operation == nodes.Elementwise("cast") and node.inputs[0].inputs[0] is flags


class ScanCompaction(LoopWriter):
    def compute(self, node: Node) -> tuple[Node, Node]:
        """The result, and how many parts were chosen."""
        assert isinstance(node.operation, nodes.Compress)
        builder, axis, (values, flags) = self._builder, node.operation.axis, node.inputs
        whole, dtype = (
            self._variable(nodes.UNNAMED, node.dtype, node.shape),
            self._type_of_places(flags.shape[0]),
        )
        count, places = self._variable("count", dtype, ()), self._variable("places", dtype, flags.shape)
        builder.store(count, builder.filled(count, 0))
        with self._points(flags.shape) as point:
            if len(values.shape) == 1:
                # Outside the branch, it can share its load with the flag.
                builder.store(value := self._variable("value", values.dtype, ()), builder.at(values, point))
                self._keep(whole, point, 0, builder.at(flags, point), self._now(count), self._now(value))
            else:
                builder.store(builder.at(places, point), self._now(count))
            step = builder.cast(builder.at(flags, point), dtype)
            builder.store(count, builder.apply("add", self._now(count), step))
        if len(values.shape) > 1:
            with self._points(values.shape) as point:
                flag, place = (builder.at(x, [point[axis]]) for x in (flags, self._now(places)))
                self._keep(whole, point, axis, flag, place, builder.at(values, point))
        return self._now(whole), builder.cast(self._now(count), INT64)

    def _keep(self, whole: Node, point: list[Dim], axis: int, flag: Node, place: Node, value: Node) -> None:
        builder = self._builder
        with builder.only_if(flag):
            position = builder.let(builder.cast(place, INT64), "position", 0, whole.shape[axis] - 1)
            line = builder.at(whole, [None if k == axis else at for k, at in enumerate(point)])
            self._store_once(line, position, value)
