"""Turns fused groups into the loop tree."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from looptc.fusion.elements import extents_of
from looptc.fusion.fuse import Fused
from looptc.fusion.groups import Group
from looptc.fusion.shared_loops import SharedLoop
from looptc.fusion.stages import Stage
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.ir import polyhedra
from looptc.ir.bodies import stage_value
from looptc.ir.loops import Block, Loop, LoopProgram, Names, Nest, Tree, wrap
from looptc.ir.statements import Buffer, Check, Element, Number, Statement, Store, substitute
from looptc.operations import REDUCTIONS
from looptc.shapes.index import Index, maximum

_LOOP_LETTERS = "ijklm"


def lower(fused: Fused) -> LoopProgram:
    return _Lowering(fused).run()


@dataclass(frozen=True)
class _Scope:
    """The loops around a point, and what each stage's axes are in terms of them."""

    loops: tuple[str, ...]
    positions: dict[Stage, dict[str, Index]]

    def inside(self, name: str, shared: SharedLoop) -> _Scope:
        positions = {
            stage: {**self.positions.get(stage, {}), axis: Index.of(name) + lead}
            for stage, (axis, lead) in shared.axes.items()
        }
        return _Scope((*self.loops, name), positions)


class _Lowering:
    def __init__(self, fused: Fused) -> None:
        self.fused, self.graph, self.shapes = fused, fused.graph, fused.graph.shapes
        self.buffer_names, self.block_names = Names(), Names(separator=".")
        # Loops print beside arguments and dimensions, so they avoid those names.
        arguments = (node.operation for node in self.graph.inputs)
        taken = [argument.name for argument in arguments if isinstance(argument, nodes.Input)]
        self.loop_names = Names([*taken, *self.shapes.labels.values()])
        self.buffers: dict[Stage | Node, Buffer] = {}

    def run(self) -> LoopProgram:
        inputs = tuple(self._input(node) for node in self.graph.inputs)
        constants = {}
        for node in self.graph.nodes():
            if isinstance(node.operation, nodes.Constant):
                shape = extents_of(node.shape, self.shapes)
                self.buffers[node] = Buffer(self.buffer_names.fresh("table"), node.dtype, shape, "constant")
                constants[self.buffers[node]] = node.operation.array
        stages = list(self.fused.refinements)
        outputs = sorted((stage.output, k) for k, stage in enumerate(stages) if stage.output is not None)
        for stage in (*(stages[k] for _, k in outputs), *(stage for stage in stages if stage.output is None)):
            self.buffers[stage] = self._buffer(stage)
        nests: list[Nest] = []
        for group in self.fused.groups:
            nest = self._group(group, _Scope((), {}))
            # Scalar work is not a nest of its own.
            if nests and not (_has_loop(nest) and _has_loop(nests[-1])):
                nests[-1] += nest
            else:
                nests.append(nest)
        results = tuple(self.buffers[stages[k]] for _, k in outputs)
        graph = self.graph
        return LoopProgram(graph.name, tuple(nests), inputs, constants, results, self.shapes, graph.strict_fp)

    def _input(self, node: Node) -> Buffer:
        assert isinstance(node.operation, nodes.Input)
        name, strides = self.buffer_names.fresh(node.operation.name), node.operation.strides
        steps = None if strides is None else extents_of(strides, self.shapes)
        self.buffers[node] = Buffer(name, node.dtype, extents_of(node.shape, self.shapes), "input", steps)
        return self.buffers[node]

    def _buffer(self, stage: Stage) -> Buffer:
        shape = tuple(stage.extents[axis] for axis in stage.kept)
        if stage.output is not None:
            return Buffer(self.buffer_names.fresh("out"), stage.node.dtype, shape, "output")
        match stage.node.operation:
            case nodes.Reduce(name):
                stem = {"max": "highest", "min": "lowest", "sum": "total", "prod": "product"}[name]
            case nodes.CheckSubscripts():
                stem = "check"
            case _:
                stem = "t"
        return Buffer(self.buffer_names.fresh(stem), stage.node.dtype, shape)

    def _group(self, group: Group, scope: _Scope, taken: int = 0) -> Nest:
        """The trees of a group, from its loop number `taken` inwards."""
        if taken == len(group.loops):
            if not group.inner:
                return (self._compute(group.stages[0], scope),)
            return tuple(tree for inner in group.inner for tree in self._group(inner, scope))
        shared = group.loops[taken]
        reducing = [stage for stage, (axis, _) in shared.axes.items() if axis in stage.reduced]
        starts: list[Tree] = []
        for stage in reducing:
            if scope.positions.get(stage, {}).keys().isdisjoint(stage.reduced):
                starts += self._initialise(stage, scope)
        name = self._loop_name(scope, len(reducing) == len(shared.axes))
        start = -max(lead for _, lead in shared.axes.values())
        stop = reduce(maximum, (stage.extents[axis] - lead for stage, (axis, lead) in shared.axes.items()))
        body = self._group(group, scope.inside(name, shared), taken + 1)
        return (*starts, Loop(name, stop - start, body, Index.of(start)))

    def _loop_name(self, scope: _Scope, reduces: bool) -> str:
        depth = sum(not name.startswith("r") for name in scope.loops)
        return self.loop_names.fresh("r" if reduces else _LOOP_LETTERS[min(depth, len(_LOOP_LETTERS) - 1)])

    def _initialise(self, stage: Stage, scope: _Scope) -> Nest:
        loops = []
        for axis in stage.kept:
            if axis not in scope.positions.get(stage, {}):
                loops.append(Loop(self._loop_name(scope, reduces=False), stage.extents[axis], ()))
                scope = scope.inside(loops[-1].name, SharedLoop({stage: (axis, 0)}))
        assert stage.reduction is not None
        statement = Store(self._target(stage), Number(REDUCTIONS[stage.reduction].identity(stage.node.dtype)))
        return wrap(loops, [self._block(f"{self.buffers[stage].name}.init", stage, scope, statement)])

    def _compute(self, stage: Stage, scope: _Scope) -> Block:
        value = stage_value(stage, self.fused.refinements[stage], self.buffers, self.shapes)
        statement: Statement = Store(self._target(stage), value, stage.reduction)
        if isinstance(check := stage.node.operation, nodes.CheckSubscripts):
            statement = Check(value, extents_of((check.extent,), self.shapes)[0], check.axis)
        return self._block(self.buffers[stage].name, stage, scope, statement)

    def _target(self, stage: Stage) -> Element:
        return Element(self.buffers[stage], tuple(map(Index.of, stage.kept)))

    def _block(self, name: str, stage: Stage, scope: _Scope, statement: Statement) -> Block:
        positions = scope.positions.get(stage, {})
        bounds = [bound for axis, at in positions.items() for bound in (at, stage.extents[axis] - 1 - at)]
        domain = polyhedra.where(bounds, scope.loops)
        name = self.block_names.fresh(name)
        return Block(name, scope.loops, domain, substitute(statement, positions), stage.node.where)


def _has_loop(nest: Nest) -> bool:
    return any(isinstance(tree, Loop) for tree in nest)
