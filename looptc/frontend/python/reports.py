"""Splits a `print` or a call of a logger into what compiled code computes, and the text that Python makes.

print(f"{i}: {x.sum():.2f}", end="")   ->   lambda f, a, b, c: f(f"{a}: {b:.2f}", end=c)
"""

from __future__ import annotations

import ast

from looptc.frontend.python.syntax import load, parameter_list

NAMES = {"print", "debug", "info", "warning", "error", "critical", "log"}


def as_report(node: ast.expr) -> tuple[ast.Lambda, list[ast.expr], set[int]] | None:
    """A function that has no free names, and its arguments. The first is the callee.

    The set has the positions of those that Python formats ahead of a call, which might change them.
    """
    if (
        not isinstance(node, ast.Call)
        or getattr(node.func, "id", getattr(node.func, "attr", "")) not in NAMES
    ):
        return None
    parts: list[ast.expr] = []
    formatted: list[range] = []

    def computed(part: ast.expr) -> ast.expr:
        parts.append(part)
        return load(f"<{len(parts)}>")

    def call(part: ast.Call, function: ast.expr) -> ast.expr:
        arguments = [*map(text, part.args)]
        return ast.Call(function, arguments, [ast.keyword(x.arg, text(x.value)) for x in part.keywords])

    def text(part: ast.expr) -> ast.expr:
        start, new = len(parts), split(part)
        if not isinstance(new, ast.Name | ast.Starred):
            formatted.append(range(start, len(parts)))
        return new

    def split(part: ast.expr) -> ast.expr:
        match part:
            case ast.Constant():
                return part
            case ast.Starred(value):
                return ast.Starred(computed(value), ast.Load())
            case ast.JoinedStr(values):
                return ast.JoinedStr([*map(text, values)])
            case ast.FormattedValue(value, conversion, specification):
                return ast.FormattedValue(text(value), conversion, specification and text(specification))
            case ast.BinOp(left, operator, right) if _is_text(part):
                return ast.BinOp(text(left), operator, text(right))
            case ast.Call(ast.Attribute(ast.Constant(str()), "format") as method):
                return call(part, method)
            case ast.Call(ast.Name("str" | "repr") as function) | ast.Call(
                ast.Name("round") as function, [_, _]
            ):
                return call(part, computed(function))
        return computed(part)

    body = call(node, computed(node.func))
    calls = [any(isinstance(x, ast.Call) for x in ast.walk(part)) for part in parts]
    early = {
        k for own in formatted for k in own if any(calls[own.stop :]) and not any(calls[k + 1 : own.stop])
    }
    return ast.Lambda(parameter_list(*(f"<{k + 1}>" for k in range(len(parts)))), body), parts, early


def _is_text(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, _, right):
            return _is_text(left) or _is_text(right)
        case ast.Constant(str()) | ast.JoinedStr() | ast.Call(ast.Name("str" | "repr")):
            return True
    return False
