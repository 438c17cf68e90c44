"""Which local names a statement assigns, and which of them are read later.

Only a name that is both needs a variable; any other stays a plain value.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

Names: TypeAlias = frozenset[str]

_NONE: Names = frozenset()
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes under the roots, short of the insides of functions and comprehensions."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, ast.FunctionDef | ast.Lambda | _COMPREHENSIONS):
            pending += ast.iter_child_nodes(node)


def assigned(roots: Iterable[ast.AST]) -> Names:
    names = set()
    for node in own_nodes(roots):
        match node:
            case ast.Name(name, ast.Store()) | ast.FunctionDef(name):
                names.add(name)
            case ast.alias(name, other):
                names.add(other or name.partition(".")[0])
    return frozenset(names)


def _read(root: ast.AST) -> Names:
    return frozenset(
        node.id for node in ast.walk(root) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    )


@dataclass(frozen=True)
class _Exits:
    """What is live where `break` and `continue` lead."""

    after: Names = _NONE
    head: Names = _NONE


class Liveness:
    """`after` has the live names after each `if` and loop, and `head` those at the start of each trip."""

    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.head: dict[ast.stmt, Names] = {}
        # A closure may read a name at any time.
        closures = [
            x for x in own_nodes(body) if isinstance(x, ast.FunctionDef | ast.Lambda | ast.GeneratorExp)
        ]
        self._always = _NONE.union(*(_read(x) - _own_names(x) for x in closures))
        self._block(body, _NONE, _Exits(), record=True)

    def _block(self, body: list[ast.stmt], live: Names, exits: _Exits, record: bool) -> Names:
        for statement in reversed(body):
            live = self._statement(statement, live, exits, record)
        return live

    def _statement(self, statement: ast.stmt, live: Names, exits: _Exits, record: bool) -> Names:
        if record:
            self.after[statement] = live | self._always
        match statement:
            case ast.If(test, body, otherwise):
                return _read(test).union(
                    *(self._block(side, live, exits, record) for side in (body, otherwise))
                )
            case ast.For(target, source, body):
                needed = self._block(body, _NONE, _Exits(), record=False) - assigned([target])
                return _read(source) | self._loop(statement, live, needed | _read(target), record)
            case ast.While(test, body):
                needed = self._block(body, _NONE, _Exits(), record=False)
                return self._loop(statement, live, needed | _read(test), record)
            case ast.Break():
                return exits.after
            case ast.Continue():
                return exits.head
            case ast.Return() | ast.Raise():
                return _read(statement)
            case ast.AugAssign(target):
                return live | _read(statement) | assigned([target])
            case ast.AnnAssign(value=None):
                return live
        return (live - assigned([statement])) | _read(statement)

    def _loop(self, loop: ast.For | ast.While, live: Names, needed: Names, record: bool) -> Names:
        head = live | needed
        if record:
            self.head[loop] = head | self._always
            self._block(loop.body, head, _Exits(live, head), record)
        return head


def parameters(function: ast.FunctionDef | ast.Lambda) -> Names:
    return frozenset(node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg))


def _own_names(closure: ast.FunctionDef | ast.Lambda | ast.GeneratorExp) -> Names:
    if isinstance(closure, ast.GeneratorExp):
        return assigned(part.target for part in closure.generators)
    return parameters(closure) | assigned(closure.body if isinstance(closure, ast.FunctionDef) else ())
