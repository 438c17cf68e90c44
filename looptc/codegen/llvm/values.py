"""SSA values with Python's operators. A number or a scalar beside a vector is repeated in every lane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from looptc.codegen.llvm.types import BOOL, I32, I64, POINTER, Type

if TYPE_CHECKING:
    from looptc.codegen.llvm.builder import Function

Operand: TypeAlias = "Value | int | float"


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """Integer operators are signed and wrap. Float comparisons are false for NaN, except `ne`."""

    function: Function
    type: Type
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("an LLVM value has no truth while code is being written")

    def like(self, number: float) -> Value:
        """A constant of this value's type."""
        return self.function.constant(self.type, number)

    def binary(self, opcode: str, other: Operand) -> Value:
        left, right = unify(self, other)
        return self.function.pure(left.type, f"{opcode} {left}, {right.name}")

    def compare(self, predicate: str, other: Operand) -> Value:
        left, right = unify(self, other)
        opcode = "fcmp" if self.type.is_float else "icmp"
        return self.function.pure(
            BOOL.with_lanes(left.type.lanes), f"{opcode} {predicate} {left}, {right.name}"
        )

    def _pick(self, for_float: str, for_int: str) -> str:
        return for_float if self.type.is_float else for_int

    def __add__(self, other: Operand) -> Value:
        return self.binary(self._pick("fadd", "add"), other)

    def __sub__(self, other: Operand) -> Value:
        return self.binary(self._pick("fsub", "sub"), other)

    def __mul__(self, other: Operand) -> Value:
        return self.binary(self._pick("fmul", "mul"), other)

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("fdiv", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self.function.pure(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.binary("ashr", other)

    def __lt__(self, other: Operand) -> Value:
        return self.compare(self._pick("olt", "slt"), other)

    def __le__(self, other: Operand) -> Value:
        return self.compare(self._pick("ole", "sle"), other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare(self._pick("ogt", "sgt"), other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare(self._pick("oge", "sge"), other)

    def eq(self, other: Operand) -> Value:
        return self.compare(self._pick("oeq", "eq"), other)

    def ne(self, other: Operand) -> Value:
        return self.compare(self._pick("une", "ne"), other)

    def is_nan(self) -> Value:
        return self.compare("uno", self)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """Chooses by this condition, lane by lane. At least one choice is a `Value`."""
        yes, no = unify(if_true, if_false)
        lanes = max(self.type.lanes, yes.type.lanes)
        yes, no = yes.splat(lanes), no.splat(lanes)
        return self.function.pure(yes.type, f"select {self}, {yes}, {no}")

    def convert(self, opcode: str, to: Type) -> Value:
        """One of LLVM's casts (`sext`, `sitofp`, ...), to `to`'s element type in this value's lanes."""
        to = to.with_lanes(self.type.lanes)
        return self if to == self.type else self.function.pure(to, f"{opcode} {self} to {to}")

    def bitcast(self, to: Type) -> Value:
        return self if to == self.type else self.function.pure(to, f"bitcast {self} to {to}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """An intrinsic such as `fabs` or `smin`, whose operands and result have one type."""
        operands = unify(self, *others)
        kind = operands[0].type
        return self.function.call(f"llvm.{name}.{kind.suffix}", kind, *operands, pure=True)

    def multiply_add(self, factor: Operand, addend: Operand) -> Value:
        """`self * factor + addend`, rounded once if the target has the instruction and twice if not."""
        if self.function.module.has_fma:
            return self.intrinsic("fma", factor, addend)
        return self * factor + addend

    def opaque(self) -> Value:
        """The same integer, about which LLVM knows nothing."""
        return self.function.pure(self.type, f'call {self.type} asm "", "=r,0"({self}) nounwind memory(none)')

    def splat(self, lanes: int) -> Value:
        if lanes == self.type.lanes:
            return self
        assert self.type.lanes == 1, f"{self} cannot have {lanes} lanes"
        vector = self.type.with_lanes(lanes)
        if not self.name.startswith(("%", "@")):
            return Value(self.function, vector, f"splat ({self})")
        first = self.function.pure(vector, f"insertelement {vector} poison, {self}, i32 0")
        mask = I32.with_lanes(lanes)
        return self.function.pure(vector, f"shufflevector {first}, {vector} poison, {mask} zeroinitializer")

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """The given lanes of this vector followed by `other`."""
        if len(lanes) == 1 and other is None:
            return self.lane(lanes[0])
        mask = self.function.vector(I32, lanes)
        second = f"{self.type} poison" if other is None else other
        return self.function.pure(self.type.with_lanes(len(lanes)), f"shufflevector {self}, {second}, {mask}")

    def lane(self, position: Value | int) -> Value:
        if self.type.lanes == 1:
            return self
        at = self.function.operand(I64, position)
        return self.function.pure(self.type.with_lanes(1), f"extractelement {self}, {at}")

    def with_lane(self, position: Value | int, value: Value) -> Value:
        if self.type.lanes == 1:
            return value
        at = self.function.operand(I64, position)
        return self.function.pure(self.type, f"insertelement {self}, {value}, {at}")

    def any(self) -> Value:
        """Whether any lane of this condition is true."""
        return self if self.type.lanes == 1 else self.bitcast(Type("int", self.type.lanes)).ne(0)

    def at(self, byte_offset: Value | int) -> Value:
        """This pointer moved by some bytes. A vector of offsets gives a vector of pointers."""
        offset = self.function.operand(I64, byte_offset)
        result = POINTER.with_lanes(max(self.type.lanes, offset.type.lanes))
        return self.function.pure(result, f"getelementptr i8, {self}, {offset}")

    def load(self, kind: Type, align: int = 1) -> Value:
        return self.function.instruction(kind, f"load {kind}, {self}, align {align}")

    def store(self, value: Value, align: int = 1) -> None:
        self.function.statement(f"store {value}, {self}, align {align}")


def unify(*operands: Operand) -> list[Value]:
    """The operands as values of one type."""
    widest = max((o for o in operands if isinstance(o, Value)), key=lambda value: value.type.lanes)
    return [o.splat(widest.type.lanes) if isinstance(o, Value) else widest.like(o) for o in operands]
