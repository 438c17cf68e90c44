"""Turns fused groups into loop nests, inside whatever loops enclose them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from looptc.fusion.elements import extents_of
from looptc.fusion.fuse import Fused
from looptc.fusion.groups import Group
from looptc.fusion.shared_loops import SharedLoop
from looptc.fusion.stages import Stage
from looptc.graph import nodes
from looptc.graph.nodes import Node
from looptc.graph.operations import REDUCTIONS
from looptc.ir.loops import Block, Loop, Nest, Tree, wrap
from looptc.ir.lowering.bodies import stage_value
from looptc.ir.lowering.enclosure import Enclosure
from looptc.ir.lowering.lets import Lets
from looptc.ir.statements import Buffer, Check, Element, Number, Raise, Statement, Store, substitute
from looptc.symbolic.index import Index, maximum

_LOOP_LETTERS = "ijklm"
_REDUCTION_NAMES = {"max": "highest", "min": "lowest", "sum": "total", "prod": "product"}


def stage_stem(stage: Stage) -> str:
    """What to call a stage's buffer."""
    match stage.node.operation:
        case _ if stage.name is not None:
            return stage.name
        case nodes.Reduce(name):
            return _REDUCTION_NAMES.get(name, "bits")
        case nodes.CheckSubscripts():
            return "check"
    return "t"


@dataclass(frozen=True)
class _Scope:
    """The group's own loops around a point, and what each stage's axes are in terms of them."""

    loops: tuple[str, ...]
    positions: dict[Stage, dict[str, Index]]

    def inside(self, name: str, shared: SharedLoop) -> _Scope:
        positions = {
            stage: {**self.positions.get(stage, {}), axis: Index.of(name) + lead}
            for stage, (axis, lead) in shared.axes.items()
        }
        return _Scope((*self.loops, name), positions)


@dataclass(frozen=True)
class Lowering:
    """`buffers` has every array and stage. `aliases` gives the variable of each extent that isl cannot hold.

    Blocks are named after their buffers, and may so far share a name.
    """

    fused: Fused
    enclosure: Enclosure
    buffers: Mapping[Stage | Node, Buffer]
    aliases: Mapping[Index, Index]
    lets: Lets

    def nests(self) -> list[Nest]:
        return [self._group(group, _Scope((), {})) for group in self.fused.groups]

    def _extent(self, stage: Stage, axis: str) -> Index:
        extent = stage.extents[axis].substitute(self.enclosure.names)
        return self.aliases.get(extent, extent)

    def _group(self, group: Group, scope: _Scope, taken: int = 0) -> Nest:
        """The trees of a group, from its loop number `taken` inwards."""
        if taken == len(group.loops):
            if not group.inner:
                return (self._compute(group.stages[0], scope),)
            return tuple(tree for inner in group.inner for tree in self._group(inner, scope))
        shared = group.loops[taken]
        reducing = [stage for stage, (axis, _) in shared.axes.items() if axis in stage.reduced]
        name = self._loop_name(scope, shared, len(reducing) == len(shared.axes))
        start = -max(lead for _, lead in shared.axes.values())
        stop = reduce(
            maximum, (self._extent(stage, axis) - lead for stage, (axis, lead) in shared.axes.items())
        )
        body = self._group(group, scope.inside(name, shared), taken + 1)
        starts: list[Tree] = []
        for stage in group.stages:
            # A named reduction starts in loops of its own, which leaves the user's loops perfectly nested.
            begun = not scope.positions.get(stage, {}).keys().isdisjoint(stage.reduced)
            if stage.reduced and (not scope.loops if stage.name else stage in reducing and not begun):
                starts += self._initialise(stage, scope)
        return (*starts, Loop(name, self.enclosure.room(stop - start), body, Index.of(start)))

    def _loop_name(self, scope: _Scope, shared: SharedLoop, reduces: bool) -> str:
        depth = sum(not name.startswith("r") for name in (*self.enclosure.axes, *scope.loops))
        name = self.lets.loop_names.fresh(
            "r" if reduces else _LOOP_LETTERS[min(depth, len(_LOOP_LETTERS) - 1)]
        )
        for stage, (axis, _) in shared.axes.items():
            if stage.labels.get(axis, "").isidentifier():
                self.lets.labels[name] = stage.labels[axis]
        return name

    def _initialise(self, stage: Stage, scope: _Scope) -> Nest:
        loops = []
        for axis in stage.kept:
            if axis not in scope.positions.get(stage, {}):
                extent = self.enclosure.room(self._extent(stage, axis))
                own = SharedLoop({stage: (axis, 0)})
                loops.append(Loop(self._loop_name(scope, own, reduces=False), extent, ()))
                scope = scope.inside(loops[-1].name, own)
        assert stage.reduction is not None
        statement = Store(self._target(stage), Number(REDUCTIONS[stage.reduction].identity(stage.node.dtype)))
        return wrap(loops, [self._block(f"{self.buffers[stage].name}.init", stage, scope, statement)])

    def _compute(self, stage: Stage, scope: _Scope) -> Block:
        shapes = self.enclosure.shapes
        value = stage_value(stage, self.fused.refinements[stage], self.buffers, shapes)
        statement: Statement = Store(self._target(stage), value, stage.reduction)
        if isinstance(check := stage.node.operation, nodes.CheckSubscripts):
            extent = extents_of((check.extent,), shapes)[0]
            statement = Raise(value, *check.failure) if check.failure else Check(value, extent, check.axis)
        return self._block(self.buffers[stage].name, stage, scope, statement)

    def _target(self, stage: Stage) -> Element:
        return Element(self.buffers[stage], tuple(map(Index.of, stage.kept)))

    def _block(self, name: str, stage: Stage, scope: _Scope, statement: Statement) -> Block:
        positions = scope.positions.get(stage, {})
        bounds = [
            bound for axis, at in positions.items() for bound in (at, self._extent(stage, axis) - 1 - at)
        ]
        domain = self.enclosure.points(scope.loops, bounds)
        statement = substitute(statement, {**self.enclosure.names, **positions})
        return Block(name, (*self.enclosure.axes, *scope.loops), domain, statement, stage.node.where)
