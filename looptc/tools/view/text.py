"""Loop programs as text that reads like Python."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

from looptc.errors import Location
from looptc.graph.operations import PRIMITIVES
from looptc.ir.generation.generate import generate
from looptc.ir.loops import Block, Loop, LoopProgram, Marks, Nest
from looptc.ir.passes.storage_folding import StoredProgram, plan_storage
from looptc.ir.statements import (
    Apply,
    Buffer,
    Check,
    Define,
    Element,
    Exit,
    Expression,
    HandOver,
    Holds,
    IndexValue,
    Invoke,
    Number,
    Prefetch,
    Raise,
    Resize,
    Statement,
    Store,
    children,
    subexpressions,
)
from looptc.ir.syntax import Allocate, Body, Condition, For, If, Leavable, Run
from looptc.symbolic.index import Index

# A longer part of an expression gets a line of its own.
_LONGEST_PART = 60

_PRECEDENCE = {"|": 2, "^": 3, "&": 4, "<<": 5, ">>": 5, "+": 6, "-": 6, "*": 7, "/": 7, "//": 7, "%": 7}
_ASSIGNMENTS = {None: "=", "sum": "+=", "prod": "*="}
_ASSIGNMENTS |= {"bitwise_and": "&=", "bitwise_or": "|=", "bitwise_xor": "^="}
_COMPARISON, _UNARY, _ATOM = 1, 8, 9


@dataclass(frozen=True)
class Line:
    """`block` is the block that the line is part of, and `notes` say how its loop runs."""

    code: str
    depth: int = 0
    block: Block | None = None
    notes: tuple[str, ...] = ()
    where: Location | None = None
    # The loop that the line opens.
    loop: Loop | None = None

    def __str__(self) -> str:
        return "    " * self.depth + self.code + (f"  # {', '.join(self.notes)}" if self.notes else "")


def program_text(program: LoopProgram) -> str:
    return "\n".join(map(str, Printer(plan_storage(program)).program()))


def indented(lines: Iterable[Line]) -> list[Line]:
    return [replace(line, depth=line.depth + 1) for line in lines]


def definition(name: str, parameters: Iterable[str], body: list[Line], results: str) -> list[Line]:
    head = f"def {name if name.isidentifier() else 'function'}({', '.join(parameters)}):"
    return [Line(head), *indented([*body, Line(f"return {results}".strip())])]


class Printer:
    def __init__(self, stored: StoredProgram) -> None:
        self.stored = stored
        self._numbers = itertools.count()

    def program(self) -> list[Line]:
        program = self.stored.program
        buffers = (*program.outputs, *self.stored.allocations.get(None, ()))
        body = [line for buffer in buffers for line in self.declare(buffer)]
        body += [line for nest in program.nests for line in self.lines(nest)]
        parameters = (f"{buffer.name}: {self.type(buffer)}" for buffer in program.inputs)
        return definition(program.name, parameters, body, ", ".join(x.name for x in program.outputs))

    def nest(self, nest: Nest) -> list[str]:
        return list(map(str, self.lines(nest)))

    def lines(self, nest: Nest) -> list[Line]:
        return list(self._body(generate(nest, self.stored.allocations, self.stored.program.shapes)))

    def statement(self, block: Block) -> list[str]:
        return list(self._statement(block.statement, block.axes))

    def type(self, buffer: Buffer) -> str:
        return buffer.dtype.name + (f"[{', '.join(map(self._index, buffer.shape))}]" if buffer.shape else "")

    def declare(self, buffer: Buffer) -> list[Line]:
        return [Line(f"{buffer.name}: {self.type(buffer)}")] if buffer.shape else []

    def _index(self, index: Index) -> str:
        text = self.stored.program.shapes.show(index)
        return text[1:-1] if index.atom is not None and text.startswith("(") else text

    def _body(self, body: Body) -> Iterator[Line]:
        for node in body:
            match node:
                case For(loop) if loop.kind in ("let", "if"):
                    yield from self._body(node.body)
                case For(loop) if loop.kind == "while":
                    yield Line(f"for {loop.name} in count():", loop=loop)
                    yield from indented(self._body(node.body))
                case Leavable():
                    yield from self._body(node.body)
                case For(loop, start, stop, step):
                    bounds = [start] * (start != 0 or step != 1) + [stop] + [Index.of(step)] * (step != 1)
                    listed = ", ".join(map(self._index, bounds))
                    yield Line(f"for {loop.name} in range({listed}):", notes=_notes(loop.marks), loop=loop)
                    yield from indented(self._body(node.body))
                case If(condition, _, otherwise):
                    yield Line(f"if {self._condition(condition)}:")
                    yield from indented(self._body(node.body))
                    if otherwise:
                        yield Line("else:")
                        yield from indented(self._body(otherwise))
                case Allocate(buffers):
                    yield from (line for buffer in buffers for line in self.declare(buffer))
                    yield from self._body(node.body)
                case Run(block, statement):
                    yield from (
                        Line(code, block=block, where=block.where)
                        for code in self._statement(statement, block.axes)
                    )
                case unknown:
                    assert_never(unknown)

    def _condition(self, condition: Condition) -> str:
        return " or ".join(" and ".join(self._comparisons(case)) for case in condition)

    def _comparisons(self, bounds: Sequence[Index]) -> Iterator[str]:
        for position, bound in enumerate(bounds):
            if -bound in bounds[:position]:
                continue
            left = Index(
                {monomial: factor for monomial, factor in bound.terms.items() if monomial and factor > 0}
            )
            relation = "==" if -bound in bounds else ">="
            if left == 0:
                left, bound, relation = bound.offset - bound, -bound, relation.replace(">", "<")
            yield f"{self._index(left)} {relation} {self._index(left - bound)}"

    def _statement(self, statement: Statement, axes: Sequence[str]) -> Iterator[str]:
        parts = subexpressions(statement.value)
        uses = Counter(child for part in parts for child in children(part))
        texts: dict[Expression, tuple[str, int]] = {}
        for part in parts:
            text, _ = texts[part] = self._expression(part, texts)
            if isinstance(part, Apply) and (uses[part] > 1 or (uses[part] and len(text) > _LONGEST_PART)):
                texts[part] = f"v{next(self._numbers)}", _ATOM
                yield f"{texts[part][0]} = {text}"
        value = texts[statement.value][0]
        match statement:
            case Store(target, _, reduction):
                left = self._expression(target, texts)[0]
                if reduction in _ASSIGNMENTS:
                    yield f"{left} {_ASSIGNMENTS[reduction]} {value}"
                else:
                    yield f"{left} = {reduction}({left}, {value})"
            case Check(_, extent):
                yield f"check_subscript({value}, {self._index(extent)})"
            case Raise(condition, error):
                yield f"if {value}: " * (not isinstance(condition, Number)) + f"raise {error.__name__}"
            case Define():
                yield f"{axes[-1]} = {value}"
            case Exit(_, loop):
                yield f"if {value}: break  # out of {loop}"
            case Resize(_, buffer, shape, keeps):
                extents = ", ".join(self._expression(e, texts)[0] for e in shape)
                yield (
                    f"reserve({buffer.name}, [{extents}])" if keeps else f"{buffer.name} = empty([{extents}])"
                )
            case Prefetch(_, buffer):
                yield f"prefetch({buffer.name}, bytes_in={value})"
            case Invoke(_, callee, reads=reads, writes=writes):
                sources, results = (", ".join(x.buffer.name for x in some) for some in (reads[1:], writes))
                yield (
                    f"{results}{' = ' * bool(writes)}{callee.name}({sources})"
                    + "  # in a library" * callee.is_in_library
                )
            case HandOver(_, buffer):
                yield f"{value} = {buffer.name}"
            case unknown:
                assert_never(unknown)

    def _expression(self, part: Expression, texts: dict[Expression, tuple[str, int]]) -> tuple[str, int]:
        """The text, and how tightly it binds."""

        def operand(child: Expression, lowest: int = 0) -> str:
            text, precedence = texts[child]
            return text if precedence >= lowest else f"({text})"

        match part:
            case Number(value, is_unset):
                return "unset" if is_unset else str(value), _UNARY
            case IndexValue(index):
                return self._index(index), _ATOM if isinstance(index.atom, str) else _PRECEDENCE["+"]
            case Holds(guard):
                return self._condition((guard,)), 0
            case Element(buffer, subscripts):
                listed = ", ".join(
                    self._index(at) if isinstance(at, Index) else operand(at) for at in subscripts
                )
                return buffer.name + (f"[{listed}]" if subscripts else ""), _ATOM
        symbol, operands = PRIMITIVES[part.name].symbol, part.operands
        if symbol is None:
            name = part.dtype.name if part.name == "cast" else part.name
            return f"{name}({', '.join(map(operand, operands))})", _ATOM
        if len(operands) == 1:
            return symbol + operand(operands[0], _ATOM), _UNARY
        level = _PRECEDENCE.get(symbol, _COMPARISON)
        left = operand(operands[0], level + (level == _COMPARISON))
        return f"{left} {symbol} {operand(operands[1], level + 1)}", level


def _notes(marks: Marks) -> tuple[str, ...]:
    notes = {
        "parallel": marks.parallel,
        f"vector of {marks.lanes}": marks.lanes > 1,
        f"{marks.jam} at a time": marks.jam > 1,
        "unrolled": marks.unrolled,
        f"{marks.stages} stages": marks.stages > 1,
        str(marks.bound): marks.bound is not None,
    }
    return tuple(note for note, applies in notes.items() if applies)
