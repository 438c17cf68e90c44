"""Clauses that become an `if` on a flag: a loop's `else`, and the handlers of a `try`.

try: y = 1 / x                       try: <caught> = 0; y = 1 / x
except ZeroDivisionError: y = 0      except ZeroDivisionError: <caught> = 1
                                     if <caught> == 1: y = 0
"""

from __future__ import annotations

import ast

from looptc.frontend.python.syntax import assign, load, located

_CAUGHT = "<caught at "


def flag_clauses(definition: ast.FunctionDef) -> None:
    _LoopElse().generic_visit(definition)
    names = {x.id for x in ast.walk(definition) if isinstance(x, ast.Name)}
    _Handlers(names).generic_visit(definition)
    for loop in (x for x in ast.walk(definition) if isinstance(x, ast.While)):
        # As a statement of the body, the test may assign to a name.
        if any(isinstance(x, ast.NamedExpr) for x in ast.walk(loop.test)):
            leave = located(ast.If(loop.test, [ast.Pass()], [ast.Break()]), loop)
            loop.test, loop.body = located(ast.Constant(True), loop), [leave, *loop.body]


def flag_of(node: ast.Try) -> str | None:
    """The name that says which handler is to run, if they have been moved out."""
    match node.body[0]:
        case ast.Assign([ast.Name(name)]) if name.startswith(_CAUGHT):
            return name
    return None


class _LoopElse(ast.NodeTransformer):
    """Turns a loop's `else` into an `if` on a flag that each `break` clears."""

    def __init__(self) -> None:
        self._flag: str | None = None

    def visit_For(self, node: ast.For | ast.While) -> list[ast.stmt]:
        otherwise, node.orelse = node.orelse, []
        outer, flag = self._flag, f"<no break at {node.lineno}>"
        self._flag = flag if otherwise else None
        self.generic_visit(node)
        self._flag = outer
        if not otherwise:
            return [node]
        after = self.visit(ast.If(load(flag), otherwise, []))
        return [_set(flag, True, node), node, located(after, node)]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        return self.visit_For(node)

    def visit_Break(self, node: ast.Break) -> list[ast.stmt]:
        return [_set(self._flag, False, node), node] if self._flag else [node]


class _Handlers(ast.NodeTransformer):
    """`names` are all that the function uses, but as those of errors."""

    def __init__(self, names: set[str]) -> None:
        self._names = names

    def visit_Try(self, node: ast.Try) -> list[ast.stmt]:
        self.generic_visit(node)
        if not node.handlers or any(x.name in self._names or _uses_error(x) for x in node.handlers):
            return [node]
        flag, after = f"{_CAUGHT}{node.lineno}>", node.orelse
        for number, handler in reversed([*enumerate(node.handlers, 1)]):
            test = ast.Compare(load(flag), [ast.Eq()], [ast.Constant(number)])
            after = [located(ast.If(test, handler.body, after), handler)]
            handler.body = [_set(flag, number, handler)]
        inner = located(ast.Try([_set(flag, 0, node), *node.body], node.handlers, [], []), node)
        return (
            [located(ast.Try([inner, *after], [], [], node.finalbody), node)]
            if node.finalbody
            else [inner, *after]
        )

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        return node


def _uses_error(handler: ast.ExceptHandler) -> bool:
    """An error that it raises has the first for its context."""
    return any(
        isinstance(x, ast.Raise) or (isinstance(x, ast.keyword) and x.arg == "exc_info")
        for x in ast.walk(handler)
    )


def _set(flag: str, value: int, model: ast.AST) -> ast.stmt:
    return located(assign(flag, ast.Constant(value)), model)
