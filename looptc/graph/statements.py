"""Control flow and assignment around the tensor graph: what `lt.kernel` and `lt.while_loop` record.

Nodes stay pure values. A node may be used only in the list of statements that made it, or in one nested in
that list, so a value leaves a loop or a branch only through a `Variable`. A loop's counter is a symbol,
which shapes and subscripts may use like any other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias, assert_never

from looptc.errors import Location
from looptc.graph.callees import Callee
from looptc.graph.nodes import Node
from looptc.symbolic.dims import Dim


@dataclass(frozen=True, eq=False)
class Made:
    """The nodes that were made at this point. They may be computed later, if that gives the same value."""

    nodes: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Assign:
    """Computes all values, and then stores each in its target, which has its shape and type.

    A target is a `Read` node, bare or under slices, transposes and reshapes, and stands for that part
    of the variable. A shapeless variable takes the shape of a bare target.
    """

    targets: tuple[Node, ...]
    values: tuple[Node, ...]
    where: Location | None


@dataclass(frozen=True, eq=False)
class Call:
    """An opaque call of a C routine, whose address and context are in the constant `addresses`.

    It reads `operands`, and fills `targets`, which are as those of an `Assign`. It reads the first `changed`
    of those too. The first axis of each array is the batch, whose extent is the first of `dims`.
    """

    callee: Callee
    addresses: Node
    operands: tuple[Node, ...]
    targets: tuple[Node, ...]
    changed: int
    dims: tuple[Dim, ...]
    where: Location | None


@dataclass(frozen=True, eq=False)
class Verify:
    """Runs a `CheckSubscripts` node. After a failure, no `Repeat` takes another trip."""

    check: Node


@dataclass(frozen=True, eq=False)
class Fail:
    """Makes the call raise `error(message)`. The statements after it may still run, and must be safe."""

    error: type[Exception]
    message: str


@dataclass(frozen=True, eq=False)
class Let:
    """Gives a symbol the value of an int64 at rank 0, for the rest of this list of statements."""

    symbol: str
    value: Node


@dataclass(frozen=True, eq=False)
class ForRange:
    """`for symbol in range(start, stop)`."""

    symbol: str
    start: Dim
    stop: Dim
    body: Statements


@dataclass(frozen=True, eq=False)
class Repeat:
    """`for symbol in itertools.count()`."""

    symbol: str
    body: Statements


@dataclass(frozen=True, eq=False)
class Leave:
    """Ends the enclosing loop that `symbol` counts, if the bool at rank 0 is true."""

    symbol: str
    condition: Node


@dataclass(frozen=True, eq=False)
class Branch:
    """`condition` is a bool at rank 0, or a test of symbols.

    A test holds if, in any one of its alternatives, every dimension is at least 0. Loops can be
    restructured across a test exactly, so it is the better form where there is a choice.
    """

    condition: Node | tuple[tuple[Dim, ...], ...]
    body: Statements
    otherwise: Statements


Loop: TypeAlias = ForRange | Repeat
Statement: TypeAlias = Made | Assign | Call | Verify | Fail | Let | ForRange | Repeat | Leave | Branch
Statements: TypeAlias = tuple[Statement, ...]


def operands(statement: Statement) -> tuple[Node, ...]:
    """The values that the statement itself uses."""
    match statement:
        case Assign(_, values):
            return values
        case Call(_, addresses, values):
            return (addresses, *values)
        case Verify(node) | Let(_, node) | Leave(_, node) | Branch(Node() as node):
            return (node,)
        case Made() | Fail() | ForRange() | Repeat() | Branch():
            return ()
        case unknown:
            assert_never(unknown)


def sides(statement: Statement) -> list[tuple[bool, Statements]]:
    """The lists of statements that it holds, each with whether it is the `body`."""
    if isinstance(statement, Branch):
        return [(True, statement.body), (False, statement.otherwise)]
    return [(True, statement.body)] if isinstance(statement, Loop) else []


def held_by(statement: Statement) -> list[Statement]:
    return [inner for _, body in sides(statement) for inner in body]


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        yield from walk(held_by(statement))


def rebuilt(
    statement: Statement, node_for: Callable[[Node], Node], body_for: Callable[[Statements], Statements]
) -> Statement:
    match statement:
        case Made(made):
            return Made(tuple(map(node_for, made)))
        case Assign(targets, values, where):
            return Assign(targets, tuple(map(node_for, values)), where)
        case Call(_, addresses, values):
            return replace(statement, addresses=node_for(addresses), operands=tuple(map(node_for, values)))
        case Verify(check):
            return Verify(node_for(check))
        case Let(symbol, value) | Leave(symbol, value):
            return type(statement)(symbol, node_for(value))
        case ForRange() | Repeat():
            return replace(statement, body=body_for(statement.body))
        case Branch(test, body, otherwise):
            return Branch(
                node_for(test) if isinstance(test, Node) else test, body_for(body), body_for(otherwise)
            )
        case Fail():
            return statement
        case unknown:
            assert_never(unknown)
