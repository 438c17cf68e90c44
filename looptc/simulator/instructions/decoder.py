"""Takes an instruction's modifiers and operands one by one. Whatever is left over is an error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from looptc.simulator.actions import Action
from looptc.simulator.instructions.special import SPECIAL_REGISTERS
from looptc.simulator.state import Effect, Reader, Threads, Writer
from looptc.simulator.syntax import (
    DTYPES,
    Address,
    Array,
    Immediate,
    Instruction,
    InvalidPtx,
    Name,
    Operand,
    OperandGroup,
    PtxVariable,
    Register,
    Symbol,
    unsigned,
)

BITS = ("b16", "b32", "b64")
SIGNED = ("s16", "s32", "s64")
INTEGERS = ("u16", "u32", "u64", *SIGNED)
FLOATS = ("f16", "f16x2", "f32", "f64")

Operation: TypeAlias = Callable[..., Any]


class Decoder:
    """It notes the registers that the instruction reads and writes, and the variables that it names."""

    def __init__(self, instruction: Instruction, kernel_parameters: Sequence[PtxVariable]) -> None:
        self.kernel_parameters = kernel_parameters
        self.instruction, self.opcode = instruction, instruction.opcode
        self.modifiers = list(instruction.modifiers)
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        self.variables: set[PtxVariable] = set()
        # Whether it writes memory that other threads may see.
        self.stores = False

    def take(self, *choices: str) -> str | None:
        """Removes the first modifier that is one of these."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def need(self, *choices: str) -> str:
        if modifier := self.take(*choices):
            return modifier
        raise InvalidPtx(f"`{self.opcode}` needs one of {', '.join('.' + choice for choice in choices)} here")

    def operands(self, count: int) -> tuple[Operand, ...]:
        operands = self.instruction.operands
        if len(operands) != count:
            raise InvalidPtx(f"expected {count} operands, not {len(operands)}")
        return operands

    def source(self, operand: Operand, type: str, wider: bool = False) -> Reader:
        """If `wider`, a register may have more bits than the type, and the low ones are read."""
        dtype = DTYPES[type]
        match operand:
            case Register(name, held, negated):
                self.reads.add(name)
                if _is_wider(operand, type, wider):
                    whole, low = unsigned(DTYPES[held]), unsigned(dtype)
                    return lambda threads: threads[name].view(whole).astype(low).view(dtype)
                if negated:
                    return lambda threads: ~threads[name]
                return lambda threads: threads[name].view(dtype)
            case Immediate():
                constant = operand.of_type(type)
                return lambda threads: constant
            case Symbol(variable, offset) if type in (*BITS, *INTEGERS) and dtype.itemsize >= 4:
                self.variables.add(variable)
                return lambda threads: np.array(
                    [threads.wave.region(variable, threads.depth).base + offset]
                ).astype(dtype)
            case Name(text) if text in SPECIAL_REGISTERS and dtype.kind in "iu":
                special = SPECIAL_REGISTERS[text]
                return lambda threads: np.array(special(threads), ndmin=1).astype(dtype)
        raise _unexpected(operand, f"a value of type .{type}")

    def target(self, operand: Operand, type: str, wider: bool = False) -> Writer:
        """If `wider`, a register may have more bits than the type, and the value is extended."""
        if operand == Name("_"):
            return lambda threads, values: None
        if not isinstance(operand, Register) or operand.negated:
            raise _unexpected(operand, "a register")
        name = operand.name
        self.writes.add(name)
        if _is_wider(operand, type, wider):
            narrow = DTYPES[type] if type[0] == "s" else unsigned(DTYPES[type])
            whole = unsigned(DTYPES[operand.type])
            return lambda threads, values: threads.__setitem__(name, values.view(narrow).astype(whole))
        return lambda threads, values: threads.__setitem__(name, values)

    def address(self, operand: Operand) -> Reader:
        """As int64s."""
        if not isinstance(operand, Address):
            raise _unexpected(operand, "an address in brackets")
        offset = np.array([operand.offset])
        if isinstance(operand.base, Register) and DTYPES[operand.base.type].itemsize == 4:
            short, wrapping = self.source(operand.base, "u32"), offset.astype(np.uint32)
            return lambda threads: (short(threads) + wrapping).astype(np.int64)
        base = self.source(operand.base, "s64")
        return (lambda threads: base(threads) + offset) if operand.offset else base

    def compute(self, operation: Operation, result: str, *types: str, wider: bool = False) -> Effect:
        """The effect that sets the first operand to a function of the others."""
        first, *others = self.operands(1 + len(types))
        write = self.target(first, result, wider)
        readers = [self.source(operand, type, wider) for operand, type in zip(others, types, strict=True)]
        if len(readers) == 2:
            left, right = readers
            return lambda threads: write(threads, operation(left(threads), right(threads)))
        return lambda threads: write(threads, operation(*[read(threads) for read in readers]))


Decoders: TypeAlias = dict[str, Callable[[Decoder], Action]]


def elements(operand: Operand, count: int) -> Sequence[Operand]:
    """The parts of a vector operand."""
    items = operand.items if isinstance(operand, OperandGroup) and operand.mark == "{" else (operand,)
    if len(items) != count:
        raise InvalidPtx(f"expected a vector of {count} elements, not {len(items)}")
    return items


def constant(operand: Operand) -> int:
    if not isinstance(operand, Immediate):
        raise InvalidPtx("expected a constant")
    return int(operand.value)


def pair(operand: Operand) -> tuple[Operand, Operand]:
    """The two sides of `a|b`, where the second is optional."""
    if isinstance(operand, OperandGroup) and operand.mark == "|" and len(operand.items) == 2:
        return operand.items[0], operand.items[1]
    return operand, Name("_")


def assign(threads: Threads, targets: Sequence[Writer], results: Sequence[Array]) -> None:
    for write, values in zip(targets, results, strict=True):
        write(threads, values)


def _is_wider(register: Register, type: str, allowed: bool) -> bool:
    extra = DTYPES[register.type].itemsize - DTYPES[type].itemsize
    is_predicate = register.type == "pred"
    if (
        is_predicate != (type == "pred")
        or extra < 0
        or (extra and not allowed)
        or register.negated > is_predicate
    ):
        raise InvalidPtx(f"`{register.name.partition('/')[0]}` is a .{register.type}, which is no .{type}")
    return extra > 0


def _unexpected(operand: Operand, expected: str) -> InvalidPtx:
    if isinstance(operand, Name):
        return InvalidPtx(f"`{operand.text}` is not declared, or not supported as {expected}")
    return InvalidPtx(f"expected {expected}")
