"""Differentiates what a recorder is given between two points, and records the result in the same one.

So the reverse run is fused and scheduled with all that is around it, and can itself be differentiated.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from looptc.graph import nodes
from looptc.graph.gradients.activity import active_items
from looptc.graph.gradients.checkpoints import Checkpoints, checkpoints_for
from looptc.graph.gradients.outline import ForwardOutline
from looptc.graph.gradients.raising import with_slices
from looptc.graph.gradients.sweep import Sweep
from looptc.graph.nodes import Node
from looptc.graph.recorder import Recorder
from looptc.graph.standalone import Loops
from looptc.graph.statements import Call, Loop, Statement, sides, walk
from looptc.symbolic.index import Index


class Recording:
    def __init__(self, builder: Recorder, takes_checkpoints: bool = True) -> None:
        self._builder, self._takes_checkpoints = builder, takes_checkpoints
        self._scope, self._first = builder.scope, len(builder.scope.entries)
        builder.scope.entries.append([])
        self._inputs: list[Node] = []
        self._outer, builder.substitute = builder.substitute, self._as_loops
        self._depth = len(builder.recordings)
        builder.recordings.append(self._inputs)
        self.effects: list[Call] = []

    def input(self, node: Node) -> Node:
        """The same values in a node that nothing else is, or folds away."""
        names = tuple(f"i{axis}" for axis in range(len(node.shape)))
        self._inputs.append(self._builder.unshared(nodes.Reindex(names, tuple(map(Index.of, names))), node))
        return self._inputs[-1]

    def stop(self) -> None:
        self._builder.substitute = self._outer
        del self._builder.recordings[self._depth :]

    def _as_loops(self, node: Node) -> Node | None:
        """Scans, scatters and long products need no rules, since their loops can be differentiated."""
        is_product = isinstance(node.operation, nodes.Reduce) and node.operation.name == "prod"
        if node.dtype.kind in "biu" or not (is_product or isinstance(node.operation, nodes.Standalone)):
            return None
        return Loops(self._builder).compute(node, in_place=False) if self._builder.may_vary(node) else None

    def finish(self, outputs: Sequence[Node]) -> Callable[[Sequence[Node]], list[Node]]:
        """Gives what records the inputs' cotangents for the outputs'."""
        self.stop()
        # A check puts the statements after it in a scope of their own. All of these lie on the way here.
        scopes = [(scope, self._first if scope is self._scope else 0) for scope in self._scope.chain()]
        parts = [with_slices(scope.own_statements(first), self._builder.shapes) for scope, first in scopes]
        for (scope, first), part in zip(scopes, parts, strict=True):
            scope.entries[first:] = part
        outline = ForwardOutline(tuple(statement for part in parts for statement in part))
        self.effects = [x for x in walk(outline.body) if isinstance(x, Call) and x.callee.has_effect]
        new_sweep = partial(
            Sweep,
            self._builder,
            outline,
            active_items(outline.body, self._inputs, outputs, self._builder.transposes),
            outputs,
        )
        sweep = new_sweep()
        if any(map(sides, outline.body)):
            self._rehearse(sweep, outputs)
            if checkpoints := self._checkpoints(sweep):
                sweep = new_sweep()
                sweep.special = {loop: own.reverse for loop, own in checkpoints.items()}
                self._rehearse(sweep, outputs)
            saving = {loop: own.saving() for loop, own in checkpoints.items()}
            first_steps = sum((own.preparation() for own in checkpoints.values()), sweep.memory.preparation())
            for (scope, first), part in zip(scopes, parts, strict=True):
                preparation = first_steps if scope is self._scope else ()
                scope.entries[first:] = (*preparation, *sweep.memory.instrumented(part, saving))
        return lambda cotangents: sweep.run(self._inputs, [*zip(outputs, cotangents, strict=True)])

    def _rehearse(self, sweep: Sweep, outputs: Sequence[Node]) -> None:
        """Finds what the forward run must keep. What it records is dropped."""
        with self._builder.nested(is_conditional=False):
            sweep.run(self._inputs, [(output, output) for output in outputs])

    def _checkpoints(self, sweep: Sweep) -> dict[Statement, Checkpoints]:
        loops = [x for x in walk(sweep.outline.body) if isinstance(x, Loop) and self._takes_checkpoints]
        record = partial(Recording, self._builder, takes_checkpoints=False)
        return {loop: own for loop in loops if (own := checkpoints_for(sweep, loop, record))}
