"""Lowers the call of a C routine, which works on its arrays where they lie if their strides suit it."""

from __future__ import annotations

from dataclasses import dataclass
from types import UnionType

from looptc.fusion import elements
from looptc.graph import nodes, statements
from looptc.graph.nodes import Node, root_of
from looptc.ir.loops import Nest
from looptc.ir.lowering.assignments import Assigner
from looptc.ir.lowering.enclosure import Enclosure
from looptc.ir.lowering.lets import block_at
from looptc.ir.statements import Buffer, BufferPart, Element, IndexValue, Invoke
from looptc.symbolic.dims import element_count
from looptc.symbolic.index import ZERO, Index, product, total
from looptc.symbolic.ranges import Ranges

_REARRANGEMENTS = nodes.Broadcast | nodes.TransposeView | nodes.ReshapeView


@dataclass(frozen=True)
class _Array:
    """An array's first element in `buffer`, and its steps in bytes."""

    buffer: Buffer
    first: Element
    strides: list[Index]


class CallLowering:
    def __init__(self, assigner: Assigner, call: statements.Call, where: Enclosure) -> None:
        self.assigner, self.leaves, self.call, self.where = assigner, assigner.leaves, call, where
        self.before: list[Nest] = []
        self.after: list[Nest] = []

    def nests(self) -> list[Nest]:
        call = self.call
        targets = [self._target(node, k < call.changed) for k, node in enumerate(call.targets)]
        written = {array.buffer for array in targets}
        table, *sources = (self._source(node, written) for node in (call.addresses, *call.operands))
        arrays = [*sources, *targets]
        steps = [array.strides[0] for array in arrays] + [s for array in arrays for s in array.strides[1:]]
        count, *sizes = map(IndexValue, (*map(self.where.index, call.dims), *steps))
        invoke = Invoke(
            count,
            call.callee,
            tuple(sizes),
            len(call.dims),
            tuple(array.first for array in (table, *sources, *targets[: call.changed])),
            tuple(array.first for array in targets),
            call.changed,
        )
        name = targets[-1].buffer.name if targets else self.leaves.buffer_names.fresh("call")
        return [*self.before, (block_at(name, invoke, self.where, call.where),), *self.after]

    def _source(self, node: Node, written: set[Buffer]) -> _Array:
        base = self._under(node, nodes.View)
        if base in self.leaves.of or base in self.leaves.buffers or not base.inputs:
            (leaf,) = self.leaves.subgraph([base], (), self.where).outputs
            buffer = self.leaves.buffers.get(leaf)
            if buffer and buffer not in written and (array := self._seen(node, base, buffer)):
                return array
        # What a broadcast repeats is stored once, and a reshape is left to the routine's steps.
        bases = self._under(node, _REARRANGEMENTS), self._under(node, nodes.ReshapeView)
        # Anything else is stored in the routine's order, so that its rows are contiguous.
        for base in bases[element_count(bases[0].shape) == element_count(node.shape) :]:
            buffer, place = self.leaves.temporary("operand", base, self.where)
            if array := self._seen(node, base, buffer):
                self.before += self.assigner.compute(base, place, self.where)
                return array
        return self._copy(node, is_read=True)[0]

    def _target(self, node: Node, is_read: bool) -> _Array:
        base = nodes.read_under(node)
        buffer = self.leaves.buffers[self.leaves.variable(root_of(node), node, self.where)]
        if array := self._seen(node, base, buffer):
            return array
        array, leaf = self._copy(node, is_read)
        back = Node(nodes.ReshapeView(), (leaf,), node.shape, node.dtype, node.where)
        self.after += self.assigner.assign(statements.Assign((node,), (back,), self.call.where), self.where)
        return array

    def _copy(self, node: Node, is_read: bool) -> tuple[_Array, Node]:
        """A vector, since the rows of a temporary may have room to spare."""
        flat = Node(nodes.ReshapeView(), (node,), (element_count(node.shape),), node.dtype, node.where)
        buffer, place = self.leaves.temporary("operand", flat, self.where)
        self.before += self.assigner.compute(flat, place, self.where) if is_read else []
        first = place.at((IndexValue(ZERO),))
        return _Array(buffer, first, self._dense(node)), self.leaves.leaf(buffer, flat)

    def _under(self, node: Node, views: type | UnionType) -> Node:
        while node not in self.leaves.of and isinstance(node.operation, views):
            node = node.inputs[0]
        return node

    def _seen(self, view: Node, base: Node, buffer: Buffer) -> _Array | None:
        """`view` of `base`, which the buffer holds. None if the routine cannot step through it."""
        shapes, names = self.where.shapes, [f"#{k}" for k in range(len(view.shape))]
        extents = elements.extents_of(view.shape, shapes)
        ranges = Ranges(dict(zip(names, extents, strict=True)), shapes.sizes)
        index = tuple(ZERO if n == 1 else Index.of(name) for name, n in zip(names, extents, strict=True))
        element = elements.NodeElement(view, index)
        while element.node is not base:
            (element,) = elements.operands(element, shapes, ranges)
        subscripts = [at.substitute(self.where.names) for at in element.subscripts]
        steps = self._dense(base) if buffer.role == "growable" else buffer.byte_strides
        address = total(at * step for at, step in zip(subscripts, steps, strict=True)).recombined()
        strides = []
        for name, extent, dense in zip(names, extents, self._dense(view), strict=True):
            stride = dense if extent == 1 else address.slope(name)
            if stride is None or (stride != dense and not self.call.callee.takes_strides):
                return None
            strides.append(stride)
        place = self.leaves.places.get(buffer) or BufferPart(buffer)
        origin = dict.fromkeys(names, ZERO)
        first = place.at(tuple(IndexValue(at.substitute(origin)) for at in subscripts))
        return _Array(buffer, first, strides)

    def _dense(self, node: Node) -> list[Index]:
        extents = [*map(self.where.index, node.shape)]
        return [product(extents[k + 1 :]) * node.dtype.itemsize for k in range(len(extents))]
