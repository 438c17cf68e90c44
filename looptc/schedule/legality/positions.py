"""Reads a position, such as "2 * t + i - 1", from text."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from looptc.errors import ScheduleError, explain
from looptc.schedule.legality.draft import Draft
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index, maximum, minimum


def parse_position(draft: Draft, text: object, axes: Sequence[str]) -> Index:
    used = {name for block in draft.program.blocks for name in polyhedra.symbols(block.domain)}
    symbols = {name: label for name, label in draft.program.shapes.labels.items() if name in used}
    known = {name: name for name in symbols} | {label: name for name, label in symbols.items()}
    known |= {axis: axis for axis in axes}
    advice = f"Use + and -, with *, // and % by ints, on: {', '.join([*axes, *symbols.values()])}."
    error = ScheduleError(explain(f"{text!r} is not an affine position", advice))

    def read(node: ast.expr) -> Index:
        match node:
            case ast.Constant(int(value)) if not isinstance(value, bool):
                return Index.of(value)
            case ast.UnaryOp(ast.USub(), operand):
                return -read(operand)
            case ast.BinOp(left, ast.Add(), right):
                return read(left) + read(right)
            case ast.BinOp(left, ast.Sub(), right):
                return read(left) - read(right)
            case ast.BinOp(left, ast.Mult(), right):
                return read(left) * read(right)
            case ast.BinOp(left, ast.FloorDiv() | ast.Mod() as operator, ast.Constant(int(by))) if by > 0:
                return read(left) % by if isinstance(operator, ast.Mod) else read(left) // by
            case ast.Call(ast.Name("min" | "max" as name), [left, right], []):
                return (minimum if name == "min" else maximum)(read(left), read(right))
        if (variable := ast.unparse(node)) not in known:
            raise error
        return Index.of(known[variable])

    if not isinstance(text, str | int):
        raise error
    try:
        position = read(ast.parse(str(text).strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        raise error from None
    if not polyhedra.is_affine([position], axes):
        raise error
    return position
