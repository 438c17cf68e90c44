"""`break`, `continue` and `return`: paths that end early, and are taken up again at a target."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from looptc.frontend.flow.carriers import merge
from looptc.frontend.flow.fields import Fields, restored
from looptc.frontend.flow.paths import Path, Values, end_path
from looptc.frontend.flow.state import Rules
from looptc.frontend.tracer.context import current
from looptc.graph.dtypes import BOOL
from looptc.graph.nodes import Variable
from looptc.graph.recorder import DeadEnd, Scope
from looptc.graph.statements import Branch, Leave
from looptc.symbolic.facts import ALWAYS


class JumpTarget:
    """The end of the scope that it is made at the start of."""

    def __init__(self) -> None:
        builder = current().builder
        self.scope = builder.scope
        self._start = builder.mark()
        self._flag: Variable | None = None
        self._flagged: set[Path] = set()
        self._holders = len(current().part(Fields).holders)

    def path_with(self, values: Values) -> Path:
        return end_path(current().part(Fields).added_to(values, self._holders))

    def jump(self, values: Values) -> NoReturn:
        context = current()
        path = self.path_with(values)
        loop = next((body for body in context.builder.scope.loops if body.depth > self.scope.depth), None)
        if loop is not None:
            context.builder.add(Leave(loop.counter, context.builder.literal(np.True_)))
        context.part(PendingJumps).append(Jump(self, path, loop))
        raise DeadEnd

    def take_paths(self) -> list[Path]:
        """The paths that have jumped here, which are then forgotten."""
        jumps = current().part(PendingJumps)
        paths = [jump.path for jump in jumps if jump.target is self]
        jumps[:] = [jump for jump in jumps if jump.target is not self]
        return paths

    def skip_rest_after(self, paths: list[Path]) -> None:
        """Makes the rest of the present scope run only if none of these jumps was taken."""
        builder = current().builder
        if self._flag is None:
            self._flag = Variable("jumped", BOOL, ())
            self._set_flag(self._start, False)
        for path in paths:
            if path not in self._flagged:
                self._flagged.add(path)
                self._set_flag(path.end, True)
        jumped = builder.target(self._flag)
        builder.continue_if(ALWAYS, lambda rest: (Branch(jumped, (), rest),))

    def _set_flag(self, scope: Scope, value: bool) -> None:
        builder = current().builder
        assert self._flag is not None
        with builder.visit(scope):
            builder.store(self._flag, builder.literal(np.bool_(value)))


@dataclass(frozen=True, eq=False)
class Jump:
    """It has left `loop`, so only the statements after that loop need to be skipped."""

    target: JumpTarget
    path: Path
    loop: Scope | None


class PendingJumps(list[Jump]):
    """The jumps whose targets have not been reached yet."""


def skip_rest_after_jumps(earlier: int) -> None:
    """Call it after a loop or a branch. `earlier` is the number of jumps from before that."""
    arriving = [
        jump for jump in current().part(PendingJumps)[earlier:] if jump.loop is None or not jump.loop.is_open
    ]
    for target in dict.fromkeys(jump.target for jump in arriving):
        target.skip_rest_after([jump.path for jump in arriving if jump.target is target])


def block(body: Callable[[JumpTarget], Values], rules: Rules) -> Values:
    """Runs a body that may jump to its own end, and gives the values of whichever path arrives there."""
    context = current()
    builder, earlier, failures = context.builder, len(context.part(PendingJumps)), context.builder.failures
    builder.count_operation()
    with builder.nested(is_conditional=False) as scope:
        target = JumpTarget()
        with suppress(DeadEnd):
            target.jump(body(target))
    paths = target.take_paths()
    if len(paths) == 1 and paths[0].end.parent is scope.chain()[-1]:
        builder.resume(scope)
        return restored(paths[0].values)
    if not paths:
        builder.attach(scope.statements, scope)
        raise DeadEnd
    carriers, sharing = merge(paths, rules, may_fail=builder.failures > failures)
    builder.attach(scope.statements, scope)
    skip_rest_after_jumps(earlier)
    return restored(carriers.load(sharing))
