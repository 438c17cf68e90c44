"""Reads declarations, and the operands that refer to them."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field

import numpy as np

from looptc.simulator.syntax import (
    DTYPES,
    Address,
    Array,
    Immediate,
    InvalidPtx,
    Name,
    Operand,
    OperandGroup,
    PtxVariable,
    Register,
    Symbol,
)

NAME = r"[A-Za-z_$%][\w$]*"
_ITEM = r"\s*(\{[^{}]*\}(?:\s*\|[^,]*)?|\([^()]*\)|[^,{}]+)\s*"
_ITEMS = re.compile(rf"{_ITEM}(?:,(?=.)|$)", re.DOTALL)
_DECLARATION = re.compile(
    r"(?P<linkage>(?:\.(?:visible|extern|weak|common)\s+)*)\.(?P<space>reg|global|const|shared|local|param)\b"
    r"(?P<qualifiers>(?:\s*\.align\s+\d+|\s*\.\w+)+)\s+(?P<names>[^=]+)(?:=(?P<initial>.*))?",
    re.DOTALL,
)
_DECLARED = re.compile(rf"({NAME})\s*(?:<(\d+)>|((?:\[\s*\d*\s*\]\s*)*))")
_INTEGER = re.compile(r"([-+]?)\s*(?:(0[xX][\da-fA-F]+|0[bB][01]+|[1-9]\d*)|(0[0-7]*))U?")
_FLOAT_BITS = re.compile(r"(-?)0(?:[fF]([\da-fA-F]{8})|[dD]([\da-fA-F]{16}))")
_DECIMAL = re.compile(r"[-+]?(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?")
_SUM = re.compile(r"([^-+]+?)\s*(?:\+\s*|(?=-))(-?\s*\w+)")


def _split(text: str) -> list[str]:
    """The parts between the commas that are outside brackets."""
    text, parts, position = text.strip(), [], 0
    while position < len(text):
        if not (match := _ITEMS.match(text, position)):
            raise InvalidPtx(f"cannot read `{text[position:][:40]}`")
        parts.append(match[1].strip())
        position = match.end()
    return parts


def _number(text: str) -> Immediate | None:
    if match := _INTEGER.fullmatch(text):
        size = int(match[2], 0) if match[2] else int(match[3], 8)
        return Immediate(-size if match[1] == "-" else size)
    if match := _FLOAT_BITS.fullmatch(text):
        digits = match[2] or match[3]
        value = np.frombuffer(bytes.fromhex(digits), f">f{len(digits) // 2}")[0]
        return Immediate(-value if match[1] else value)
    return Immediate(np.float64(text)) if _DECIMAL.fullmatch(text) else None


@dataclass
class NameScope:
    """The names between one pair of braces. `ranges` holds those declared as `%r<count>`."""

    number: int
    outer: NameScope | None
    names: dict[str, Operand] = field(default_factory=dict)
    ranges: dict[str, tuple[int, str]] = field(default_factory=dict)

    @property
    def numbers(self) -> tuple[int, ...]:
        return (self.number, *(self.outer.numbers if self.outer else ()))

    def declare(self, text: str) -> list[PtxVariable]:
        """Adds the names of a declaration, and returns those that are in memory."""
        if not (match := _DECLARATION.fullmatch(text.strip())):
            raise InvalidPtx("this is not a directive or declaration that it knows")
        # What follows `.ptr` describes the memory that a parameter points to.
        qualifiers = match["qualifiers"].partition(".ptr")[0]
        shape = re.fullmatch(r"\s*(?:\.align\s+([1-9]\d*)\s*)?(?:\.v([24])\s*)?\.(\w+)\s*", qualifiers)
        if not shape or shape[3] not in DTYPES or (shape[2] and match["space"] == "reg"):
            raise InvalidPtx(f"the type `{qualifiers.strip()}` is not supported")
        type, variables = shape[3], []
        for item in match["names"].split(","):
            if not (declared := _DECLARED.fullmatch(item.strip())):
                raise InvalidPtx(f"cannot read `{item.strip()}`")
            name, count, extents = declared.groups()
            if match["space"] != "reg":
                initial = self._initial(match["initial"] or "", type)
                element = DTYPES[type].itemsize * int(shape[2] or 1)
                size = _size(element, extents or "", len(initial) * DTYPES[type].itemsize)
                if size is None and match["space"] != "shared":
                    raise InvalidPtx(f"`{name}` has no size")
                variable = PtxVariable(name, match["space"], type, size, int(shape[1] or element), initial)
                variables.append(variable)
                self.names[name] = Symbol(variable)
            elif count:
                self.ranges[name] = int(count), type
            else:
                self.names[name] = self._register(name, type)
        return variables

    def _initial(self, text: str, type: str) -> tuple[Array | Symbol, ...]:
        values: list[Array | Symbol] = []
        for item in filter(None, re.split(r"[{},\s]+", text)):
            match self.operand(re.sub(r"generic\((.*)\)", r"\1", item)):
                case Immediate() as number:
                    values.append(number.of_type(type))
                case Symbol(variable, offset) if type in ("u64", "b64"):
                    values.append(Symbol(variable, offset, generic=item.startswith("generic(")))
                case _:
                    raise InvalidPtx(f"the initial value `{item}` is not supported")
        return tuple(values)

    def _register(self, name: str, type: str) -> Register:
        return Register(f"{name}/{self.number}.{type}", type)

    def _find(self, name: str) -> Operand | None:
        if name in self.names:
            return self.names[name]
        stem = name.rstrip("0123456789")
        if stem != name and stem in self.ranges and int(name[len(stem) :]) < self.ranges[stem][0]:
            self.names[name] = self._register(name, self.ranges[stem][1])
            return self.names[name]
        return self.outer._find(name) if self.outer else None

    def operands(self, text: str) -> tuple[Operand, ...]:
        return tuple(self.operand(item) for item in _split(text))

    def operand(self, text: str) -> Operand:
        if found := self._find(text) or _number(text):
            return found
        if "|" in text:
            return OperandGroup("|", tuple(self.operand(item.strip()) for item in text.split("|")))
        if text[:1] + text[-1:] in ("{}", "()"):
            return OperandGroup(text[0], self.operands(text[1:-1]))
        if text[:1] + text[-1:] == "[]":
            return Address(*self._sum(text[1:-1].strip()))
        if text[:1] == "!" and isinstance(negated := self._find(text[1:].strip()), Register):
            return Register(negated.name, negated.type, negated=True)
        if re.fullmatch(rf"{NAME}(?:\.[xyz])?", text):
            return Name(text)
        if _SUM.fullmatch(text):
            base, offset = self._sum(text)
            if isinstance(base, Symbol):
                return Symbol(base.variable, offset)
        raise InvalidPtx(f"cannot read the operand `{text}`")

    def _sum(self, text: str) -> tuple[Operand, int]:
        match = _SUM.fullmatch(text)
        if not match:
            return self.operand(text), 0
        offset = _number(match[2])
        if not offset or not isinstance(offset.value, int) or not -(2**31) <= offset.value < 2**32:
            raise InvalidPtx(f"`{match[2]}` is not a 32-bit offset")
        return self.operand(match[1]), offset.value


def _size(element: int, extents: str, initial: int) -> int | None:
    lengths = re.findall(r"\[\s*(\d*)\s*\]", extents)
    if "" in lengths:
        return initial or None
    size = element * math.prod(map(int, lengths))
    if initial > size:
        raise InvalidPtx("there are more initial values than elements")
    return size
