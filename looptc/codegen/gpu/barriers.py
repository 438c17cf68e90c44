"""Finds where the threads of a group must wait for each other."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, assert_never

from looptc.codegen.gpu.bound_loops import is_block_loop, is_thread_loop
from looptc.codegen.gpu.pipelines import Pipeline
from looptc.codegen.gpu.threads import Axes, axes_in
from looptc.errors import ScheduleError, explain
from looptc.ir.statements import Buffer, Define, Store, loads
from looptc.ir.syntax import Allocate, Body, For, If, Leavable, Run, Syntax, jumps_out, runs, walk


@dataclass(frozen=True)
class _Touch:
    buffer: Buffer
    writes: bool
    by_leader: bool

    def races_with(self, other: _Touch) -> bool:
        return (self.writes or other.writes) and not (self.by_leader and other.by_leader)


_Touches: TypeAlias = frozenset[_Touch]


def is_for_leader(node: Syntax, replicated: Collection[Buffer]) -> bool:
    """Whether a statement that a whole group reaches is run by its first thread alone."""
    if isinstance(node, Run) and isinstance(node.statement, Define):
        return False
    for part in walk([node]):
        match part:
            case For(loop) if loop.marks.bound:
                return False
            case Run(_, Store(target)) if target.buffer in replicated:
                return False
    return not jumps_out(node)


@dataclass
class Barriers:
    """It goes by whole buffers, which is safe. Those in `registers` never pass between threads."""

    registers: Collection[Buffer]
    replicated: Collection[Buffer]
    pipelines: Mapping[For, Pipeline]
    # The statements that a barrier precedes, and the groups that have one.
    before: set[Syntax] = field(default_factory=set)
    groups: set[Axes] = field(default_factory=set)

    def place(self, body: Body, group: Axes, pending: _Touches = frozenset()) -> _Touches:
        """`pending` is what may have been touched since the latest barrier. Returns the same for the end."""
        for node in body if group else ():
            if is_for_leader(node, self.replicated):
                pending = self._reach(node, group, pending, by_leader=True)
                continue
            match node:
                case For(loop, body=inner) if is_thread_loop(loop):
                    self.place(inner, axes_in(inner))
                    pending = self._reach(node, group, pending, by_leader=False)
                case For(loop, body=inner) if is_block_loop(loop) or loop.kind in ("let", "if"):
                    pending |= self.place(inner, group, pending)
                case For() if node in self.pipelines:
                    # It waits before it starts, and at the start of each trip.
                    self.groups.add(group)
                    pipeline = self.pipelines[node]
                    pending = self.place(pipeline.compute, group).union(
                        *(self._touches(part, by_leader=False) for part in pipeline.fetch)
                    )
                case For(loop, body=inner):
                    if loop.kind == "while":
                        cause = f"the threads of a block cannot share the `while` loop `{loop.name}`"
                        advice = "Bind the loops around it to threads too, or leave it to the host."
                        raise ScheduleError(explain(cause, advice, loop.blocks[0].where))
                    while not (after := self.place(inner, group, pending)) <= pending:
                        pending |= after
                case If(_, inner, otherwise):
                    pending = self.place(inner, group, pending) | self.place(otherwise, group, pending)
                case Allocate(_, inner):
                    pending = self.place(inner, group, pending)
                case Leavable(_, inner):
                    pending |= self.place(inner, group, pending) | self._touches(node, by_leader=False)
                case Run():
                    pending = self._reach(node, group, pending, by_leader=False)
                case unknown:
                    assert_never(unknown)
        return pending

    def _reach(self, node: Syntax, group: Axes, pending: _Touches, by_leader: bool) -> _Touches:
        touches = self._touches(node, by_leader)
        if any(old.buffer is new.buffer and old.races_with(new) for old in pending for new in touches):
            self.before.add(node)
            self.groups.add(group)
        return touches if node in self.before else pending | touches

    def _touches(self, node: Syntax, by_leader: bool) -> _Touches:
        found = []
        for run in runs([node]):
            found += [_Touch(element.buffer, False, by_leader) for element in loads(run.statement)]
            if isinstance(run.statement, Store):
                found.append(_Touch(run.statement.target.buffer, True, by_leader))
        return frozenset(touch for touch in found if touch.buffer not in self.registers)
