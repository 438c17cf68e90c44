"""C structures that Python fills through ctypes and generated code reads, from one description."""

from __future__ import annotations

import ctypes

from looptc.codegen.llvm.builder import Function
from looptc.codegen.llvm.types import I64, POINTER, Type
from looptc.codegen.llvm.values import Operand, Value

WORD_BYTES = 8


class Record:
    """The fields of a structure at `pointer`. Integer fields are read as int64."""

    def __init__(self, layout: type[ctypes.Structure], pointer: Value) -> None:
        self.layout = layout
        self.pointer = pointer

    def address(self, name: str) -> Value:
        return self.pointer.at(getattr(self.layout, name).offset)

    def neighbour(self, position: Value) -> Record:
        """The structure `position` places on, in an array of them."""
        return Record(self.layout, self.pointer.at(position * ctypes.sizeof(self.layout)))

    def __getitem__(self, name: str) -> Value:
        kind = self._type(name)
        value = self.address(name).load(kind, kind.bits // 8)
        return value if kind == POINTER else value.convert("sext", I64)

    def __setitem__(self, name: str, value: Operand) -> None:
        self.address(name).store(self.pointer.function.operand(self._type(name), value), WORD_BYTES)

    def _type(self, name: str) -> Type:
        declared = next(field[1] for field in self.layout._fields_ if field[0] == name)
        is_pointer = declared in (ctypes.c_void_p, ctypes.py_object)
        return POINTER if is_pointer else Type("int", 8 * ctypes.sizeof(declared))


def word(pointer: Value, position: Value | int) -> Value:
    """The address of an item in an array of int64s or pointers."""
    return pointer.at(position * WORD_BYTES)


def imported(function: Function, name: str) -> Value:
    """The address of data that the linker supplies."""
    function.module.globals[name] = f"@{name} = external global i8"
    return function.address_of(name)
