"""The for and if statements that are generated from a loop tree. These are printed and emitted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias, assert_never

from looptc.ir.loops import Block, Loop
from looptc.ir.statements import Buffer, Define, Exit, Statement, buffers_of, substitute
from looptc.symbolic.index import Index

# Holds if all members of any one alternative are at least 0.
Condition: TypeAlias = tuple[tuple[Index, ...], ...]
# The temporaries that are locals of each loop's body.
Allocations: TypeAlias = Mapping[str | None, Sequence[Buffer]]


@dataclass(frozen=True, eq=False)
class For:
    """`for loop.name in range(start, stop, step)`. One loop of the tree can become several of these."""

    loop: Loop
    start: Index
    stop: Index
    step: int
    body: Body


@dataclass(frozen=True, eq=False)
class If:
    condition: Condition
    body: Body
    otherwise: Body = ()


@dataclass(frozen=True, eq=False)
class Allocate:
    buffers: tuple[Buffer, ...]
    body: Body


@dataclass(frozen=True, eq=False)
class Run:
    """One iteration of a block, with the statement in terms of the enclosing `For` variables."""

    block: Block
    statement: Statement

    @cached_property
    def buffers(self) -> frozenset[Buffer]:
        return frozenset(buffers_of(self.statement))


@dataclass(frozen=True, eq=False)
class Leavable:
    """All that is left of the named loop, which an `Exit` inside can skip to the end of."""

    loop: str
    body: Body


Syntax: TypeAlias = For | If | Allocate | Leavable | Run
Body: TypeAlias = tuple[Syntax, ...]


def held_by(node: Syntax) -> Body:
    """The statements directly inside it."""
    return () if isinstance(node, Run) else node.body + node.otherwise if isinstance(node, If) else node.body


def with_locals(body: Body, loop: str, allocations: Allocations) -> Body:
    """The named loop's body, in the scope of the loop's temporaries."""
    return (Allocate(tuple(allocations[loop]), body),) if allocations.get(loop) else body


def walk(body: Sequence[Syntax]) -> Iterator[Syntax]:
    for node in body:
        yield node
        yield from walk(held_by(node))


def jumps_out(node: Syntax) -> bool:
    """Whether it holds an `Exit` from a loop around it."""
    parts = list(walk([node]))
    exits = {
        part.statement.loop for part in parts if isinstance(part, Run) and isinstance(part.statement, Exit)
    }
    return not exits <= {part.loop for part in parts if isinstance(part, Leavable)}


def map_bodies(node: Syntax, change: Callable[[Body], Body]) -> Syntax:
    """The statement with each body that it directly holds changed."""
    if isinstance(node, Run):
        return node
    if isinstance(node, If):
        return If(node.condition, change(node.body), change(node.otherwise))
    return replace(node, body=change(node.body))


def substituted(body: Body, values: Mapping[str, Index]) -> Body:
    """The statements with other values for the variables of loops around them."""

    def moved(node: Syntax) -> Syntax:
        match node:
            case Run(block, statement):
                return Run(block, substitute(statement, values))
            case If(condition):
                cases = tuple(tuple(bound.substitute(values) for bound in case) for case in condition)
                node = replace(node, condition=cases)
            case For(_, start, stop):
                node = replace(node, start=start.substitute(values), stop=stop.substitute(values))
            case Allocate() | Leavable():
                pass
            case unknown:
                assert_never(unknown)
        return map_bodies(node, lambda inner: substituted(inner, values))

    return tuple(map(moved, body)) if values else body


def runs(body: Sequence[Syntax]) -> Iterator[Run]:
    return (node for node in walk(body) if isinstance(node, Run))


def definition_of(node: For) -> Run:
    """The statement that gives a `let` or an `if` loop its one value."""
    return next(run for run in runs(node.body) if isinstance(run.statement, Define))


def touched(body: Sequence[Syntax]) -> set[Buffer]:
    return {buffer for run in runs(body) for buffer in run.buffers}


def control_variables(node: Syntax) -> frozenset[str]:
    """The variables in the node's own bounds or condition."""
    if isinstance(node, For):
        return node.start.variables | node.stop.variables
    bounds = [bound for case in node.condition for bound in case] if isinstance(node, If) else []
    return frozenset().union(*(bound.variables for bound in bounds))
