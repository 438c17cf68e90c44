"""Which local names a statement assigns, and which of them are read later.

Only a name that is both needs a variable; any other stays a plain value.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

Names: TypeAlias = frozenset[str]

_NONE: Names = frozenset()
COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes under the roots, short of the insides of functions, classes and comprehensions."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, COMPREHENSIONS):
            # Only `:=` assigns outside a comprehension.
            yield from (x.target for x in ast.walk(node) if isinstance(x, ast.NamedExpr))
        elif not isinstance(node, DEFINITIONS | ast.Lambda):
            pending += ast.iter_child_nodes(node)


def assigned(roots: Iterable[ast.AST]) -> Names:
    names = set()
    for node in own_nodes(roots):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                names.add(name)
            case ast.alias(name, other):
                names.add(other or name.partition(".")[0])
            case ast.MatchMapping(rest=str(name)):
                names.add(name)
            case _ if isinstance(node, DEFINITIONS | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
                names.update([node.name] if node.name else [])
    return frozenset(names)


def declared(body: Iterable[ast.stmt], kind: type[ast.Global | ast.Nonlocal]) -> Names:
    return frozenset(name for node in own_nodes(body) if isinstance(node, kind) for name in node.names)


def read(root: ast.AST) -> Names:
    """The names that it may take from the function around it."""
    match root:
        case ast.Name(name, ast.Load() | ast.Del()):
            return frozenset([name])
        case ast.Nonlocal(names):
            return frozenset(names)
        case ast.FunctionDef() | ast.Lambda():
            body = root.body if isinstance(root.body, list) else []
            own = (parameters(root) | assigned(body)) - declared(body, ast.Nonlocal)
            inside = read(root.body) if isinstance(root, ast.Lambda) else _NONE.union(*map(read, body))
            return (inside - own).union(*map(read, (root.args, *getattr(root, "decorator_list", ()))))
    found: set[str] = set()
    # An expression may be deeper than Python's stack.
    pending = list(ast.iter_child_nodes(root))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name | ast.Nonlocal | ast.FunctionDef | ast.Lambda | COMPREHENSIONS):
            found |= read(node)
        else:
            pending += ast.iter_child_nodes(node)
    if isinstance(root, COMPREHENSIONS):
        return frozenset(found) - assigned(x.target for x in root.generators) | read(root.generators[0].iter)
    return frozenset(found)


def captured(body: list[ast.stmt]) -> Names:
    """The names that a closure may read at any time. A generator that a call is given ends with the call."""
    nodes = list(own_nodes(body))
    consumed = {
        id(x) for call in nodes if isinstance(call, ast.Call) and _consumes(call.func) for x in call.args
    }
    closures = (x for x in nodes if isinstance(x, DEFINITIONS | ast.Lambda | COMPREHENSIONS))
    return _NONE.union(*(read(x) for x in closures if _escapes(x, consumed)))


def _consumes(function: ast.expr) -> bool:
    return isinstance(function, ast.Name) and function.id in (
        "sum",
        "min",
        "max",
        "any",
        "all",
        "list",
        "tuple",
    )


def _escapes(closure: ast.AST, consumed: set[int]) -> bool:
    if isinstance(closure, ast.GeneratorExp) and id(closure) not in consumed:
        return True
    parts = [x for x in ast.walk(closure) if x is not closure]
    return not isinstance(closure, COMPREHENSIONS) or any(
        isinstance(x, ast.Lambda | ast.GeneratorExp) for x in parts
    )


@dataclass(frozen=True)
class Exits:
    """What is live where `break` and `continue` lead, and wherever an error or a `return` may lead."""

    after: Names = _NONE
    head: Names = _NONE
    raised: Names = _NONE


class Liveness:
    """`after` has the live names after each statement, and `head` those at the start of each trip."""

    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.head: dict[ast.stmt, Names] = {}
        self.exits: dict[ast.stmt, Exits] = {}
        self.captured = captured(body)
        self.at_start = self._block(body, _NONE, Exits(), record=True)

    def _block(self, body: list[ast.stmt], live: Names, exits: Exits, record: bool) -> Names:
        for statement in reversed(body):
            live = self._statement(statement, live | exits.raised, exits, record)
        return live | exits.raised

    def _statement(self, statement: ast.stmt, live: Names, exits: Exits, record: bool) -> Names:
        if record:
            self.after[statement], self.exits[statement] = live | self.captured, exits
        match statement:
            case ast.If(test, body, otherwise):
                return read(test).union(
                    *(self._block(side, live, exits, record) for side in (body, otherwise))
                )
            case ast.For() | ast.While():
                return self._loop(statement, live, exits, record)
            case ast.Try() | ast.TryStar():
                return self._try(statement, live, exits, record)
            case ast.With(items, body):
                inside = self._block(body, live, replace(exits, raised=exits.raised | live), record)
                return inside.union(*map(read, items))
            case ast.Match(subject, cases):
                tests = [part for case in cases for part in (case.pattern, case.guard) if part]
                bodies = (self._block(case.body, live, exits, record) for case in cases)
                return live.union(*map(read, (subject, *tests)), *bodies)
            case ast.Break():
                return exits.after
            case ast.Continue():
                return exits.head
            case ast.Return() | ast.Raise():
                return read(statement)
            case ast.AugAssign(target):
                return live | read(statement) | assigned([target])
            case ast.AnnAssign(value=None):
                return live
        # A `:=` may be skipped.
        unsure = assigned(x.target for x in ast.walk(statement) if isinstance(x, ast.NamedExpr))
        return (live - (assigned([statement]) - unsure)) | read(statement)

    def _loop(self, loop: ast.For | ast.While, live: Names, exits: Exits, record: bool) -> Names:
        needed = self._block(loop.body, _NONE, Exits(raised=exits.raised), record=False)
        if isinstance(loop, ast.For):
            before, needed = read(loop.iter), (needed - assigned([loop.target])) | read(loop.target)
        else:
            before, needed = _NONE, needed | read(loop.test)
        head = live | needed | self._block(loop.orelse, live, exits, record)
        if record:
            self.head[loop] = head | self.captured
            self._block(loop.body, head, Exits(live, head, exits.raised), record)
        return before | head

    def _try(self, statement: ast.Try | ast.TryStar, live: Names, exits: Exits, record: bool) -> Names:
        last = self._block(statement.finalbody, live | exits.after | exits.head, exits, record)
        if statement.finalbody:
            live, exits = last, replace(exits, raised=last)
        handled = exits.raised.union(
            *(self._block(handler.body, live, exits, record) for handler in statement.handlers),
            *(read(handler.type) for handler in statement.handlers if handler.type),
        )
        live = self._block(statement.orelse, live, exits, record)
        return self._block(statement.body, live, replace(exits, raised=handled), record)


def parameters(function: ast.FunctionDef | ast.Lambda) -> Names:
    return frozenset(node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg))
